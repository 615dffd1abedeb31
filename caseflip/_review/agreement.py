"""How far the scorers agree with a person, in words."""

from collections.abc import Iterator

from caseflip._base.errors import counted
from caseflip._base.text import one_line
from caseflip._review.ratings import Rating

_WORD = {True: "pass", False: "fail"}


def report(ratings: list[Rating]) -> Iterator[str]:
    decided = sorted((one for one in ratings if one.passed is not None), key=lambda one: one.result.id)
    overall = [(rating.result.passed, bool(rating.passed)) for rating in decided]
    yield f"The scorers agree with the reader on {_agreement(overall)}."
    if blank := len(ratings) - len(decided):
        yield f"Left out, with no verdict yet: {counted(blank, 'row')}."
    yield "A sheet balances passing and failing cases, so neither this share nor kappa holds for the whole run."
    yield ""
    yield from _table(decided, overall)
    disagreements = [rating for rating in decided if rating.result.passed != rating.passed]
    if disagreements:
        yield ""
        yield "Disagreements:"
    for rating in disagreements:
        yield from _disagreement(rating)


def _agreement(pairs: list[tuple[bool, bool]]) -> str:
    agreed = sum(scorer == reader for scorer, reader in pairs)
    return f"{agreed:,} of {len(pairs):,} ({agreed / len(pairs):.0%})"


def _table(decided: list[Rating], overall: list[tuple[bool, bool]]) -> Iterator[str]:
    by_scorer: dict[str, list[tuple[bool, bool]]] = {}
    for rating in decided:
        for name, score in rating.result.scores.items():
            by_scorer.setdefault(name, []).append((score.passed, bool(rating.passed)))
    # The name comes last: it may be in any script, and so of any width.
    yield f"{'agrees':<22}{'too lenient':<14}{'too strict':<13}{'kappa':<8}scorer"
    for name, pairs in [*by_scorer.items(), ("(all together)", overall)]:
        lenient, strict = pairs.count((True, False)), pairs.count((False, True))
        yield f"{_agreement(pairs):<22}{lenient:<14}{strict:<13}{_kappa(pairs):<8}{name}"
    yield "Cohen's kappa is 1 for full agreement and 0 for chance. In a small sample, one row moves it far."


def _kappa(pairs: list[tuple[bool, bool]]) -> str:
    # It takes a second to load.
    from sklearn.metrics import cohen_kappa_score

    # Where both always gave one and the same verdict, chance agrees as well as they do.
    if len({verdict for pair in pairs for verdict in pair}) == 1:
        return "n/a"
    return f"{cohen_kappa_score(*zip(*pairs, strict=True)):z.2f}"


def _disagreement(rating: Rating) -> Iterator[str]:
    result = rating.result
    yield f'  "{result.id}": the scorers say {_WORD[result.passed]}, the reader {_WORD[bool(rating.passed)]}'
    yield f"    answer: {one_line(result.answer, 100)}"
    for name, score in result.scores.items():
        if not score.passed:
            yield f"    {name}: {one_line(score.note or 'failed', 100)}"
    if rating.note:
        yield f"    reader: {one_line(rating.note, 300)}"
