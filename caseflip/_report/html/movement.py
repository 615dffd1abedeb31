"""Where the work and the failures moved between two runs: by node, and by path."""

from collections.abc import Iterator
from dataclasses import replace

from markupsafe import Markup

from caseflip._compare.comparison import Comparison
from caseflip._compare.pairs import SHARED, Count
from caseflip._compare.routes import Detour, Route, detours
from caseflip._compare.sentences import amount
from caseflip._compare.tally import node_changes
from caseflip._report.html.figures import graph_picture
from caseflip._report.html.markup import NOTHING, Room, Table, fold, join, left_out, names, note, tag

_HEADINGS = {
    "calls": "Calls",
    "failing": "Failing cases through it",
    "errors": "Errors",
    "model_calls": "Model calls",
    "tool_calls": "Tool calls",
    "tokens": "Tokens",
}
_UNFOLDED_STOPS, _MOST_STOPS = 16, 500


def node_section(comparison: Comparison, room: Room) -> Iterator[Markup]:
    changes = node_changes(comparison._shared, list(_HEADINGS))
    counters = [name for name in _HEADINGS if name == "calls" or set(changes[name].values()) - {(0, 0)}]
    table = Table(
        ["Node", *(_HEADINGS[counter] for counter in counters)],
        frozenset(range(1, len(counters) + 1)),
        kind="figures" if len(counters) > 2 else "",
    )
    # A failing case passes through innocent nodes too, so only a cause makes that count worth stressing.
    suspects = {cause.node for cause in comparison.causes}

    def row(node: str) -> list[str]:
        figures = (
            where_they_differ(*changes[name][node], name, node in suspects or name != "failing") for name in counters
        )
        return [tag("mark", node) if node in suspects else node, *figures]

    rows = map(row, sorted(changes["calls"], key=lambda node: node not in suspects))
    yield tag("h3", "What moved, node by node")
    yield note(
        "A total can hide one node's rise behind another's fall. Edges show new traffic and its change.",
        " The runs first part at a marked node." if suspects & changes["calls"].keys() else "",
    )
    yield tag(
        "div",
        graph_picture(comparison),
        tag("div", table.of(rows, len(changes["calls"]), room, "caseflip.views.by_node")),
        kind="beside",
    )


def where_they_differ(old: Count, new: Count, counter: str, stressed: bool) -> Markup:
    if old == new:
        return join([amount(new)])
    figures = tag("div", f"{amount(old)} → {amount(new)}", kind="note")
    if old is None or new is None or not stressed:
        return figures
    tone = ("worse" if new > old else "better") if counter in ("failing", "errors") else ""
    growth = f" ({new / old - 1:+.0%})" if old else ""
    return tag("b", amount(new - old, signed=True) + growth, kind=tone) + figures


def path_section(comparison: Comparison, room: Room) -> Iterator[Markup]:
    found = detours(comparison)
    if not found:
        return
    present = {pair.outcome for detour in found for pair in detour.pairs}
    outcomes = [outcome for outcome in SHARED if outcome in present]
    headings = [
        *comparison._names,
        *(outcome.removeprefix("newly_").replace("_", " ").capitalize() for outcome in outcomes),
    ]
    table = Table([*headings, "Cases"], frozenset(range(2, len(headings))), kind="stack", unfolded=5)
    background = room.for_background()
    rows = (_detour(detour, outcomes, background) for detour in found)
    yield tag("h3", f"Changed paths ({len(comparison.path_changes):,})")
    yield table.of(rows, len(found), replace(room, rows=background.rows), "caseflip.views.paths")


def _detour(detour: Detour, outcomes: list[str], room: Room) -> list[str]:
    (old_marks, new_marks), counts = detour.differing(), detour.outcomes
    tones = {"newly_broken": "worse", "newly_fixed": "better"}
    ids = [pair.id for pair in detour.pairs]
    return [
        _route(detour.old, old_marks),
        _route(detour.new, new_marks),
        *(tag("span", f"{counts[o]:,}", kind=tones.get(o, "")) if counts[o] else NOTHING for o in outcomes),
        fold(f"{len(ids):,}", names(ids, room, "caseflip.views.paths")),
    ]


def _route(route: Route, marked: set[int]) -> Markup:
    stops = [
        join([stop.joint if place else "", tag("mark", stop.node) if place in marked else stop.node])
        for place, stop in enumerate(route[:_MOST_STOPS])
    ]
    if len(route) <= _UNFOLDED_STOPS:
        return join(stops or ["(no node ran)"])
    start = max(min(min(marked, default=0), len(stops) - 1) - 2, 0)
    beyond = left_out(len(route) - len(stops), "caseflip.views.paths")
    excerpt = join(["…" if start else "", *stops[start : start + _UNFOLDED_STOPS // 2], " …"])
    return excerpt + fold(f"All {len(route):,} calls", *stops, beyond)
