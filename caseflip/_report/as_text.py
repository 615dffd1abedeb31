"""A comparison as plain text, for the terminal and for pytest: the verdict and why, then the names."""

from collections import Counter
from collections.abc import Iterator

from caseflip._base.errors import counted
from caseflip._base.jsonform import Json, canonical
from caseflip._base.text import as_text, excerpts, one_line, visible
from caseflip._compare.comparison import Comparison
from caseflip._compare.lookalikes import told_apart
from caseflip._compare.pairs import Pair
from caseflip._compare.picks import why_retired
from caseflip._compare.sentences import (
    accuracy_sentence,
    amount,
    cause_sentence,
    cause_values,
    caveats,
    pass_counts,
    rates_sentence,
    why_it_failed,
)
from caseflip._compare.verdict import Verdict
from caseflip._report.terminal import printable

_LISTED = ("newly_broken", "unmeasured", "changed", "missing", "newly_fixed", "flaky", "retired", "added")
_MOST_CASES = 20
_MOST_CAUSES = 5
_MOST_NODES = 6
_VALUE_WIDTH = 60
_LEAD_IN = 20


def summary(comparison: Comparison, verdict: Verdict) -> str:
    old, new = comparison._names
    sections = [
        [f"{verdict.status.upper()}: {old} → {new}", *(f"  {reason}" for reason in verdict.reasons)],
        list(_causes(comparison)),
        *(list(_cases(comparison, outcome)) for outcome in _LISTED),
        list(_figures(comparison)),
    ]
    return printable("\n\n".join("\n".join(map(visible, lines)) for lines in sections if lines))


def _causes(comparison: Comparison) -> Iterator[str]:
    if comparison.causes:
        yield "Where the runs first part (a lead, not a proof)"
    for cause in comparison.causes[:_MOST_CAUSES]:
        yield f"  {counted(len(cause.ids), 'case')}: {cause_sentence(cause)}"
        yield f"    {rates_sentence(cause)}"
        yield f'    In "{cause.example}": {where_they_differ(*cause_values(cause))}'
    if rest := comparison.causes[_MOST_CAUSES:]:
        yield f"  and {counted(sum(len(cause.ids) for cause in rest), 'case')} in {counted(len(rest), 'smaller group')}"


def where_they_differ(old: Json, new: Json) -> str:
    """Two values, each cut to the stretch where they begin to differ."""
    old_text, new_text = map(as_text, told_apart([old, new]))
    return " → ".join(text or '""' for text in excerpts(old_text, new_text, _VALUE_WIDTH, _LEAD_IN))


def _cases(comparison: Comparison, outcome: str) -> Iterator[str]:
    pairs = comparison._by_outcome[outcome]
    if pairs:
        yield f"{outcome.replace('_', ' ').capitalize()} ({len(pairs):,})"
    for pair in pairs[:_MOST_CASES]:
        yield f"  {pair.id}"
        yield from (f"    {line}" for line in _details(comparison, pair) if line)
    if len(pairs) > _MOST_CASES:
        yield f"  and {len(pairs) - _MOST_CASES:,} more; --json and --out list them all"


def _details(comparison: Comparison, pair: Pair) -> Iterator[str]:
    if pair.outcome == "retired":
        yield why_retired(comparison, pair.id)
    elif pair.outcome == "unmeasured":
        yield from next(filter(None, (result.unmeasured for result in pair.new + pair.old))).split("\n")
    elif pair.outcome == "added":
        yield "passes" if pair.new_rate == 1 else "fails"
    elif pair.outcome == "changed":
        old_case, new_case = (
            {"input": case.input, "expected": case.expected, **case.extra} for case in (r.case for r in pair.telling())
        )
        for part in {**old_case, **new_case}:
            if canonical(old_case.get(part)) != canonical(new_case.get(part)):
                yield f"{part}: {where_they_differ(old_case.get(part), new_case.get(part))}"
    elif pair.outcome != "missing":
        old, new = pair.telling()
        yield f"passed {pass_counts(pair)}" if comparison._repeated else ""
        if pair.outcome != "flaky":
            yield where_they_differ(
                *(result.answer if result.status == "ok" else f"({result.status})" for result in (old, new))
            )
            reason = why_it_failed(new)
            yield one_line(reason, 300)


def _figures(comparison: Comparison) -> Iterator[str]:
    yield accuracy_sentence(comparison)
    yield from caveats(comparison)
    if not comparison._shared:
        return
    yield (
        f"Still passing {len(comparison.still_passing):,}, still failing {len(comparison.still_failing):,}. "
        f"{counted(len(comparison.path_changes), 'case')} took a different path."
    )
    costs = [
        f"{counter} {amount(cost['old'])} → {amount(cost['new'])}"
        + ("" if cost["delta"] is None else f" ({amount(cost['delta'], signed=True)})")
        for counter, cost in comparison.cost.items()
        if counter == "calls" or (cost["old"], cost["new"]) != (0, 0)
    ]
    yield f"Cost: {', '.join(costs)}."
    if moved := _calls_moved(comparison):
        shown = [f"{node} {amount(by, signed=True)}" for node, by in moved[:_MOST_NODES]]
        rest = f", and {len(moved) - _MOST_NODES:,} more" if len(moved) > _MOST_NODES else ""
        yield f"Calls by node: {', '.join(shown)}{rest}."


def _calls_moved(comparison: Comparison) -> list[tuple[str, float]]:
    """An equal total can hide one node's rise behind another's fall."""
    moved: dict[str, float] = {}
    for sign, cases in (
        (-1, [pair.old for pair in comparison._shared]),
        (1, [pair.new for pair in comparison._shared]),
    ):
        calls = Counter((node, len(results)) for results in cases for result in results for node in result.path)
        for (node, repeats), count in calls.items():
            moved[node] = moved.get(node, 0) + sign * (count if repeats == 1 else count / repeats)
    changes = [(node, by) for node, by in moved.items() if round(by, 1)]
    return sorted(changes, key=lambda change: (-abs(change[1]), -change[1], change[0]))
