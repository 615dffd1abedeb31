"""A comparison as plain text, for the terminal and for pytest: the verdict, the edit, the cases, the next step."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from caseflip._base.errors import counted, listing
from caseflip._base.jsonform import canonical
from caseflip._base.text import one_line, visible
from caseflip._compare.answers import AnswerChange
from caseflip._compare.causes.causes import CountedCause
from caseflip._compare.comparison_data import ComparisonData
from caseflip._compare.pairs import Pair
from caseflip._compare.verdict.verdict import Verdict
from caseflip._report.edits import ShownEdit
from caseflip._report.next_steps import next_steps, opening_step
from caseflip._report.notes import passes
from caseflip._report.overview import LEADING, CaseList, Overview, Proof
from caseflip._report.terminal import printable
from caseflip._summary.node_counts import bad_endings
from caseflip._summary.picks import why_retired
from caseflip._summary.sentences import (
    ANSWERS_HEADING,
    CAUSES_HEADING,
    accuracy_sentence,
    amount,
    both_answers,
    cause_sentence,
    cause_values,
    endings_in_words,
    in_turn,
    rates_sentence,
    where_they_differ,
    why_it_failed,
)

_MOST_CASES = 20
_MOST_GROUPS = 5
_MOST_ANSWERS = 3
_MOST_NODES = 6
_MESSAGE_WIDTH = 300


def summary(comparison: ComparisonData, verdict: Verdict, runs: Sequence[str] | None = None) -> str:
    """`runs` is given on the command line alone: the two runs' files, or none where they were not kept."""
    overview = Overview(comparison, verdict)
    steps = [*opening_step(overview, runs), *next_steps(overview, in_python=runs is None)]
    sections: list[Iterable[str]] = [
        [overview.title, *(f"  {line}" for line in (*verdict.reasons, overview.answers_sentence) if line)],
        *(_proof(proof, comparison) for proof in overview.proofs),
        _leads(overview.leads),
        _patches(overview.suspect_edits[:_MOST_GROUPS], ""),
        *(_cases(overview, cases) for cases in overview.lists(*LEADING, "retired", "added")),
        _answers(overview.other_answers),
        _troubles(overview),
        _figures(overview),
        [f"{step.purpose}: {step.command}" for step in steps],
    ]
    texts = ("\n".join(visible(line, keep="\t") for line in lines) for lines in sections)
    return printable("\n\n".join(filter(None, texts)))


def _patches(edits: list[ShownEdit], indent: str) -> Iterator[str]:
    for edit in edits:
        yield indent + edit.title
        yield from (f"{indent}  {line}" for line in edit.lines)


def _proof(proof: Proof, comparison: ComparisonData) -> Iterator[str]:
    yield f"{proof.blame.sentence}:"
    yield from _patches(proof.blame.edits, "  ")
    if proof.blame.ids and proof.blame.ids != comparison.newly_broken:
        yield f"  It concerns {listing(proof.blame.ids, _MOST_GROUPS)}."
    for cause in proof.effects[:_MOST_GROUPS]:
        yield f"  With it, {cause_sentence(cause)}."
        yield _example(cause)


def _leads(causes: list[CountedCause]) -> Iterator[str]:
    if causes:
        yield CAUSES_HEADING
    for cause in causes[:_MOST_GROUPS]:
        yield f"  {counted(len(cause.ids), 'case')}: {cause_sentence(cause)}"
        yield f"    {rates_sentence(cause)}"
        yield _example(cause)
    if rest := causes[_MOST_GROUPS:]:
        yield f"  and {counted(sum(len(cause.ids) for cause in rest), 'case')} in {counted(len(rest), 'smaller group')}"


def _example(cause: CountedCause) -> str:
    return f'    In "{cause.example}"{in_turn(cause)}: {where_they_differ(*cause_values(cause))}'


def _answers(changes: list[AnswerChange]) -> Iterator[str]:
    if changes:
        yield f"{ANSWERS_HEADING} ({len(changes):,})"
    for change in changes[:_MOST_ANSWERS]:
        yield f"  {change.id}"
        yield f"    {where_they_differ(change.old, change.new)}"
    if len(changes) > _MOST_ANSWERS:
        yield f"  and {len(changes) - _MOST_ANSWERS:,} more; --json and --out list them all"


def _cases(overview: Overview, cases: CaseList) -> Iterator[str]:
    yield cases.title
    for pair in cases.pairs[:_MOST_CASES]:
        yield f"  {pair.id}"
        details = [pair.how, _why(pair)] if cases.outcome == "worsened" else _details(overview, pair)
        yield from (f"    {line}" for line in details if line)
    if len(cases.pairs) > _MOST_CASES:
        yield f"  and {len(cases.pairs) - _MOST_CASES:,} more; --json and --out list them all"


def _details(overview: Overview, pair: Pair) -> Iterator[str]:
    if pair.outcome == "retired":
        yield why_retired(overview.comparison, pair.id)
    elif pair.outcome == "unmeasured":
        yield from next(filter(None, (result.unmeasured for result in pair.new + pair.old))).split("\n")
    elif pair.outcome == "added":
        yield "passes" if pair.new_rate == 1 else "fails"
        yield one_line(endings_in_words(pair.new), _MESSAGE_WIDTH)
    elif pair.outcome == "changed":
        yield pair.why_changed
        yield from _edited_fields(pair)
    elif pair.outcome != "missing":
        yield passes(pair)
        if pair.outcome != "flaky":
            yield both_answers(*pair.shown_repeats())
        yield from _endings(overview, pair)


def _endings(overview: Overview, pair: Pair) -> Iterator[str]:
    """With repeats, each way in which one ended badly; and why the one that is shown failed, if that says more."""
    repeated = len(pair.old) > 1 or len(pair.new) > 1
    if pair.outcome != "flaky" and not (repeated and bad_endings([pair.shown_repeats()[1]])):
        yield _why(pair)
    for name, results in zip(overview.names, (pair.old, pair.new), strict=True):
        if (repeated or pair.outcome == "flaky") and (endings := endings_in_words(results)):
            yield f"{name}: {one_line(endings, _MESSAGE_WIDTH)}"


def _why(pair: Pair) -> str:
    return one_line(why_it_failed(pair.shown_repeats()[1]), _MESSAGE_WIDTH)


def _edited_fields(pair: Pair) -> Iterator[str]:
    old, new = ({"input": c.input, "expected": c.expected, **c.extra} for c in (r.case for r in pair.shown_repeats()))
    for part in old | new:
        if canonical(old.get(part)) != canonical(new.get(part)):
            yield f"{part}: {where_they_differ(old.get(part), new.get(part))}"


def _troubles(overview: Overview) -> Iterator[str]:
    """Only what the lists above leave out: they give the endings of their own cases."""
    listed = {pair.id for cases in overview.lists(*LEADING, "added") for pair in cases.pairs[:_MOST_CASES]}
    unlisted = [trouble for trouble in overview.troubles if trouble.in_reruns or not listed.issuperset(trouble.ids)]
    if unlisted:
        yield "Errors and timeouts"
    for it in unlisted[:_MOST_GROUPS]:
        yield f"  {it.where}, {counted(it.results, 'time')}: {it.ending}: {one_line(it.message, _MESSAGE_WIDTH)}"
        yield f"    In {listing(it.ids, _MOST_GROUPS)}"
    if rest := unlisted[_MOST_GROUPS:]:
        yield f"  and {counted(len(rest), 'other message')}; --json and --out list them all"


def _figures(overview: Overview) -> Iterator[str]:
    comparison = overview.comparison
    yield accuracy_sentence(comparison)
    yield from overview.sentences
    if not comparison.shared:
        return
    if comparison.path_changes:
        yield f"{counted(len(comparison.path_changes), 'case')} took a different path."
    yield from overview.costs.changes()
    if moved := _calls_moved(comparison):
        shown = [f"{node} {amount(by, signed=True)}" for node, by in moved[:_MOST_NODES]]
        rest = f", and {len(moved) - _MOST_NODES:,} more" if len(moved) > _MOST_NODES else ""
        yield f"Calls by node: {', '.join(shown)}{rest}."


def _calls_moved(comparison: ComparisonData) -> list[tuple[str, float]]:
    """An equal total can hide one node's rise behind another's fall."""
    moved: dict[str, float] = {}
    for sign, cases in (
        (-1, [pair.old for pair in comparison.shared]),
        (1, [pair.new for pair in comparison.shared]),
    ):
        calls = Counter((node, len(results)) for results in cases for result in results for node in result.path)
        for (node, repeats), count in calls.items():
            moved[node] = moved.get(node, 0) + sign * (count if repeats == 1 else count / repeats)
    changes = [(node, by) for node, by in moved.items() if round(by, 1)]
    return sorted(changes, key=lambda change: (-abs(change[1]), -change[1], change[0]))
