"""The display of a comparison: the verdict, where the runs part, what moved, and then the cases."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd
from markupsafe import Markup

from caseflip import views
from caseflip._base.errors import counted
from caseflip._compare.causes import Cause
from caseflip._compare.comparison import Comparison
from caseflip._compare.groups import NO_LABEL, NO_TAG
from caseflip._compare.lookalikes import told_apart
from caseflip._compare.pairs import COUNTERS, Pair
from caseflip._compare.picks import cheaper_pairs, covered_cases, differently_failing_pairs, rerouted_pairs
from caseflip._compare.sentences import (
    accuracy_sentence,
    amount,
    cause_sentence,
    cause_values,
    caveats,
    rates_sentence,
    repeats_sentence,
)
from caseflip._compare.verdict import Verdict
from caseflip._report.html.case_tables import is_named_by, pair_table
from caseflip._report.html.figures import ESTIMATED, estimated_tokens, section, tile
from caseflip._report.html.frames import frame_table
from caseflip._report.html.markup import Room, fold, left_out, note, parting_point, tag, text
from caseflip._report.html.movement import node_section, path_section

_UNFOLDED_CAUSES, _MOST_CAUSES = 4, 30
_UNFOLDED_CASES = 5
_OPEN = ("newly_broken", "unmeasured", "changed", "missing", "newly_fixed")
_FOLDED = ("flaky", "added", "retired", "still_failing", "still_passing")


def comparison_sections(comparison: Comparison, verdict: Verdict, room: Room) -> Iterator[Markup]:
    yield _verdict(comparison, verdict)
    if comparison._shared:
        yield tag("div", *_tiles(comparison), kind="tiles")
    if repeats := repeats_sentence(comparison):
        yield tag("p", repeats)
    yield note(accuracy_sentence(comparison))
    yield from (tag("p", caveat) for caveat in caveats(comparison))
    if comparison.causes:
        yield from _causes(comparison, room)
    if comparison._shared:
        yield from node_section(comparison, room)
        yield from path_section(comparison, room)
    for outcome in _OPEN:
        if pairs := comparison._by_outcome[outcome]:
            yield tag("h3", f"{_title(outcome)} ({len(pairs):,})")
            yield pair_table(comparison, pairs, room, _UNFOLDED_CASES)
    yield tag("h3", "More")
    yield from _breakdowns(comparison, room)
    for title, pairs in _further_cases(comparison):
        yield section(title, len(pairs), pair_table(comparison, pairs, room.for_background()))


def _title(outcome: str) -> str:
    return outcome.replace("_", " ").capitalize()


def _verdict(comparison: Comparison, verdict: Verdict) -> Markup:
    status = tag("strong", verdict.status.upper())
    title = tag("div", status, " ", " → ".join(comparison._names), kind="title")
    return tag("div", title, *map(_reason, verdict.reasons), kind=f"verdict {verdict.status}")


def _reason(reason: str) -> Markup:
    """The names that follow a finding are set back: they stand again below, each with its answers."""
    finding, colon, named = reason.partition(': "')
    return tag("p", finding, ": ", tag("span", '"', named, kind="note")) if colon else tag("p", reason)


def _tiles(comparison: Comparison) -> Iterator[Markup]:
    broken, fixed = len(comparison.newly_broken), len(comparison.newly_fixed)
    yield tile(f"{broken:,}", "newly broken", "worse" if broken else "")
    yield tile(f"{fixed:,}", "newly fixed", "better" if fixed else "")
    if comparison.flaky:
        yield tile(f"{len(comparison.flaky):,}", "flaky")
    yield tile(f"{comparison.old_accuracy:.1%} → {comparison.new_accuracy:.1%}", "accuracy")
    yield tile(f"{len(comparison.path_changes):,}", "changed path")
    for counter, cost in comparison.cost.items():
        if counter == "tokens" and (estimates := _estimates(comparison)):
            yield tile(estimates, ESTIMATED)
        elif counter == "calls" or (cost["old"], cost["new"]) != (0, 0):
            caption = "node calls" if counter == "calls" else counter.replace("_", " ")
            yield tile(f"{amount(cost['old'])} → {amount(cost['new'])}", caption)


def _estimates(comparison: Comparison) -> str:
    """Only where neither run has any real usage: the two are not alike."""
    old, new = (estimated_tokens(cases) for cases in covered_cases(comparison).values())
    return f"≈{old:,} → ≈{new:,}" if old and new else ""


def _causes(comparison: Comparison, room: Room) -> Iterator[Markup]:
    yield tag("h3", "Where the runs first part")
    yield note("The newly broken cases, by the first difference that sets them apart. A lead, not a proof.")
    broken = {pair.id: pair for pair in comparison._by_outcome["newly_broken"]}
    # The groups share the room of one list.
    shown = comparison.causes[:_MOST_CAUSES]
    share = replace(room, characters=room.characters // max(len(shown), _UNFOLDED_CAUSES))
    cards = [_cause(comparison, cause, broken, share) for cause in shown]
    yield from cards[:_UNFOLDED_CAUSES]
    if smaller := cards[_UNFOLDED_CAUSES:]:
        yield fold(counted(len(smaller), "smaller group"), *smaller)
    yield left_out(len(comparison.causes) - len(cards), "Comparison.causes or eval_report.json")


def _cause(comparison: Comparison, cause: Cause, broken: dict[str, Pair], room: Room) -> Markup:
    cases = counted(len(cause.ids), "case")
    share = Markup('<div style="width: {:.1%}"></div>').format(len(cause.ids) / len(broken))
    return tag(
        "div",
        tag("p", tag("span", cases, kind="worse"), ": ", tag("b", cause_sentence(cause))),
        tag("div", share, kind="share"),
        note(rates_sentence(cause)),
        _example(comparison, cause, broken[cause.example]),
        fold(f"Show {cases}", pair_table(comparison, [broken[id] for id in cause.ids], room)),
        kind="cause",
    )


def _example(comparison: Comparison, cause: Cause, pair: Pair) -> Markup:
    values = cause_values(cause)
    # The sentence above has already named a lone key.
    if cause.kind == "wrote" and len(cause.keys) == 1:
        values = cause.old[cause.keys[0]], cause.new[cause.keys[0]]
    old, new = told_apart(values)
    start = parting_point(old, new)
    input = pair.new[0].case.input
    lines = [] if is_named_by(pair.id, input) else [("input", text(input))]
    lines += zip(comparison._names, (text(old, start), text(new, start)), strict=True)
    return tag(
        "div",
        tag("div", "For example: ", text(pair.id), kind="note"),
        *(tag("div", tag("span", name, kind="note"), " ", tag("div", value)) for name, value in lines),
        kind="example",
    )


def _breakdowns(comparison: Comparison, room: Room) -> Iterator[Markup]:
    tags, labels = views.by_tag(comparison), views.by_label(comparison)
    # Expected values that hardly repeat are free text, and counting by them only lists the cases again.
    has_labels = bool(set(labels.index) - {NO_LABEL}) and 2 * len(labels) <= len(comparison._shared)
    groups = [("Tags", tags, "by_tag")] if set(tags.index) - {NO_TAG} else []
    for title, table, view in groups + [("Expected labels", labels, "by_label")] * has_labels:
        flipped = table[table["newly_broken"] + table["newly_fixed"] > 0]
        yield _view(f"{title} with a broken or fixed case, worst first", flipped, view, room)
    if has_labels:
        yield _view("Mistakes that became more or less common", views.mistakes(comparison), "mistakes", room)
    unreached = views.coverage(comparison)
    title = "Not reached by any case" + (", some of it new in this version" if unreached["added"].any() else "")
    yield _view(title, unreached, "coverage", room)
    yield _view("Edges", views.edges(comparison), "edges", room)


def _view(title: str, table: pd.DataFrame, view: str, room: Room) -> Markup:
    return section(title, len(table), frame_table(table, room.for_background(), f"caseflip.views.{view}"))


def _further_cases(comparison: Comparison) -> Iterator[tuple[str, list[Pair]]]:
    for counter in COUNTERS:
        yield f"Broken, with fewer {counter.replace('_', ' ')}", cheaper_pairs(comparison, counter)
    yield "Same answer by a different path", rerouted_pairs(comparison)
    yield "Still failing, with a different answer", differently_failing_pairs(comparison)
    yield from ((_title(outcome), comparison._by_outcome[outcome]) for outcome in _FOLDED)
