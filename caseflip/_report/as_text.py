"""A comparison as plain text, for the terminal and for pytest: the verdict and why, then the names."""

from collections import Counter
from collections.abc import Iterable, Iterator

from caseflip._base.errors import counted, listing
from caseflip._base.jsonform import canonical
from caseflip._base.text import one_line, visible
from caseflip._compare.comparison_data import ComparisonData
from caseflip._compare.pairs import Pair
from caseflip._compare.verdict.verdict import Verdict
from caseflip._report.edits import ShownEdit
from caseflip._report.notes import passes
from caseflip._report.overview import LEADING, CaseList, Overview
from caseflip._report.terminal import printable
from caseflip._summary.node_counts import bad_endings
from caseflip._summary.picks import why_retired
from caseflip._summary.sentences import (
    CAUSES_HEADING,
    amount,
    answer_or_ending,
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
_MOST_NODES = 6
_MESSAGE_WIDTH = 300


def summary(comparison: ComparisonData, verdict: Verdict) -> str:
    overview = Overview(comparison, verdict)
    sections: list[Iterable[str]] = [
        [overview.title, *(f"  {reason}" for reason in verdict.reasons)],
        *([f"{blame.sentence}:", *_patches(blame.edits, "  ")] for blame in overview.blames),
        _causes(comparison),
        _patches(overview.edits[:_MOST_GROUPS], ""),
        *(_cases(overview, cases) for cases in overview.lists(*LEADING, "retired", "added")),
        _troubles(overview),
        _figures(overview),
    ]
    texts = ("\n".join(visible(line, keep="\t") for line in lines) for lines in sections)
    return printable("\n\n".join(filter(None, texts)))


def _patches(edits: list[ShownEdit], indent: str) -> Iterator[str]:
    for edit in edits:
        yield indent + edit.title
        yield from (f"{indent}  {line}" for line in edit.lines)


def _causes(comparison: ComparisonData) -> Iterator[str]:
    if comparison.causes:
        yield CAUSES_HEADING
    for cause in comparison.causes[:_MOST_GROUPS]:
        yield f"  {counted(len(cause.ids), 'case')}: {cause_sentence(cause)}"
        yield f"    {rates_sentence(cause)}"
        yield f'    In "{cause.example}"{in_turn(cause)}: {where_they_differ(*cause_values(cause))}'
    if rest := comparison.causes[_MOST_GROUPS:]:
        yield f"  and {counted(sum(len(cause.ids) for cause in rest), 'case')} in {counted(len(rest), 'smaller group')}"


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
            yield where_they_differ(*map(answer_or_ending, pair.shown_repeats()))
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
    unlisted = [trouble for trouble in overview.troubles if not listed.issuperset(trouble.ids)]
    if unlisted:
        yield "Errors and timeouts"
    for run, ending, message, results, ids in unlisted[:_MOST_GROUPS]:
        yield f"  {run}, {counted(results, 'time')}: {ending}: {one_line(message, _MESSAGE_WIDTH)}"
        yield f"    In {listing(ids, _MOST_GROUPS)}"
    if rest := unlisted[_MOST_GROUPS:]:
        yield f"  and {counted(len(rest), 'other message')}; --json and --out list them all"


def _figures(overview: Overview) -> Iterator[str]:
    comparison = overview.comparison
    yield overview.set
    yield from overview.sentences
    if not comparison.shared:
        return
    yield (
        f"Still passing {len(comparison.still_passing):,}, still failing {len(comparison.still_failing):,}. "
        f"{counted(len(comparison.path_changes), 'case')} took a different path."
    )
    yield from overview.costs.sentences()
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
