"""How far the scorers agree with a person, in words."""

from collections.abc import Iterator

from caseflip._base.errors import counted
from caseflip._base.text import one_line
from caseflip._review.verdicts import Verdict

_WORD = {True: "pass", False: "fail"}


def report(verdicts: list[Verdict]) -> Iterator[str]:
    decided = sorted((v for v in verdicts if v.passed is not None), key=lambda verdict: verdict.result.id)
    overall = [(verdict.result.passed, bool(verdict.passed)) for verdict in decided]
    yield f"The scorers agree with the reader on {_agreement(overall)}."
    if blank := len(verdicts) - len(decided):
        yield f"Left out, with no verdict yet: {counted(blank, 'row')}."
    yield "A sheet balances passing and failing cases, so this is not the share for the whole run."
    yield ""
    yield from _table(decided, overall)
    disagreements = [verdict for verdict in decided if verdict.result.passed != verdict.passed]
    if disagreements:
        yield ""
        yield "Disagreements:"
    for verdict in disagreements:
        yield from _disagreement(verdict)


def _agreement(pairs: list[tuple[bool, bool]]) -> str:
    agreed = sum(scorer == reader for scorer, reader in pairs)
    return f"{agreed:,} of {len(pairs):,} ({agreed / len(pairs):.0%})"


def _table(decided: list[Verdict], overall: list[tuple[bool, bool]]) -> Iterator[str]:
    by_scorer: dict[str, list[tuple[bool, bool]]] = {}
    for verdict in decided:
        for name, score in verdict.result.scores.items():
            by_scorer.setdefault(name, []).append((score.passed, bool(verdict.passed)))
    # The name comes last: it may be in any script, and so of any width.
    yield f"{'agrees':<22}{'too lenient':<14}{'too strict':<13}scorer"
    for name, pairs in [*by_scorer.items(), ("(all together)", overall)]:
        yield f"{_agreement(pairs):<22}{pairs.count((True, False)):<14}{pairs.count((False, True)):<13}{name}"


def _disagreement(verdict: Verdict) -> Iterator[str]:
    result = verdict.result
    yield f'  "{result.id}": the scorers say {_WORD[result.passed]}, the reader {_WORD[bool(verdict.passed)]}'
    yield f"    answer: {one_line(result.answer, 100)}"
    for name, score in result.scores.items():
        if not score.passed:
            yield f"    {name}: {one_line(score.note or 'failed', 100)}"
    if verdict.note:
        yield f"    reader: {one_line(verdict.note, 300)}"
