"""The routes that cases took, and how they changed."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import takewhile
from typing import NamedTuple

from caseflip._compare.comparison_data import ComparisonData
from caseflip._compare.pairs import Pair, changed_path
from caseflip._model.result_data import ResultData
from caseflip._model.step import is_call


class Stop(NamedTuple):
    """A call on a route. It is `parallel` when it shares its superstep with an earlier call."""

    node: str
    parallel: bool

    @property
    def joint(self) -> str:
        return " + " if self.parallel else " → "


Route = tuple[Stop, ...]


@dataclass(frozen=True)
class RouteChange:
    """The cases that left one route for another."""

    old: Route
    new: Route
    pairs: list[Pair]

    @property
    def outcomes(self) -> Counter[str]:
        return Counter(pair.outcome for pair in self.pairs)

    def differing(self) -> tuple[set[int], set[int]]:
        """The places on each route that the other lacks."""
        # The common start is set aside, or a loop's extra turns would be marked before the routes part.
        pairs = zip(self.old, self.new, strict=False)
        start = len(list(takewhile(lambda stops: stops[0] == stops[1], pairs)))
        old, new = set(range(start, len(self.old))), set(range(start, len(self.new)))
        matcher = SequenceMatcher(None, self.old[start:], self.new[start:], autojunk=False)
        for block in matcher.get_matching_blocks():
            old -= {start + block.a + offset for offset in range(block.size)}
            new -= {start + block.b + offset for offset in range(block.size)}
        return old, new


def route_of(result: ResultData) -> Route:
    stops = []
    supersteps: list[int] = []
    for step in result.outlines:
        if is_call(step.node):
            depth = step.depth
            stops.append(Stop(step.node, supersteps[depth : depth + 1] == [step.superstep]))
            supersteps[depth:] = [step.superstep]
    return tuple(stops)


def route_text(route: Route, marked: Collection[int] = ()) -> str:
    return "".join(
        (stop.joint if place else "") + (f"[{stop.node}]" if place in marked else stop.node)
        for place, stop in enumerate(route)
    )


def route_changes(comparison: ComparisonData) -> list[RouteChange]:
    """Those that broke the most cases come first."""
    moved = {change.id for change in comparison.path_changes}
    groups: dict[tuple[Route, Route], list[Pair]] = {}
    for pair in comparison.shared:
        if pair.id in moved and (results := changed_path(pair)):
            groups.setdefault((route_of(results[0]), route_of(results[1])), []).append(pair)
    found = [RouteChange(old, new, pairs) for (old, new), pairs in groups.items()]
    return sorted(found, key=lambda route_change: (-route_change.outcomes["newly_broken"], -len(route_change.pairs)))
