"""Which nodes and edges the cases reached, and how often."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from itertools import chain, groupby, pairwise
from typing import NamedTuple

from caseflip._compare.comparison_data import ComparisonData
from caseflip._model.result_data import ResultData
from caseflip._model.run_data import RunData
from caseflip._model.step import END, START, Outline, is_call
from caseflip._summary.node_counts import Repeats, by_case, one_pass
from caseflip._summary.picks import covered_cases

Edge = tuple[str, str]


class Unreached(NamedTuple):
    """A `node` or an `edge` that no case reached. The last two fields are about the old run, where there is one."""

    kind: str
    name: str
    added: bool
    reached_before: bool


def edge_traffic(source: RunData | ComparisonData) -> dict[Edge, list[int | float]]:
    """For every edge that a graph declares or a case took, in order, its traffic in each run."""
    runs = [source] if isinstance(source, RunData) else [source.old, source.new]
    counts = list(map(_traffic, runs, covered_cases(source).values()))
    return {edge: [its.get(edge, 0) for its in counts] for edge in sorted(set().union(*counts))}


def unreached(source: RunData | ComparisonData) -> list[Unreached]:
    """For a comparison, in the new run, with the added ones first."""
    now = _parts(source if isinstance(source, RunData) else source.new)
    before = now if isinstance(source, RunData) or all(now.values()) else _parts(source.old)
    found = [Unreached(*part, part not in before, before.get(part, False)) for part in now if not now[part]]
    return sorted(found, key=lambda one: (not one.added, not one.reached_before))


def _parts(run: RunData) -> dict[tuple[str, str], bool]:
    """Each node and edge, and whether any case of the run reached it."""
    called = {step.node for result in run.results for step in result.outlines}
    counts = _traffic(run, by_case(run).values())
    return {("node", node): node in called for node in run.header.graph.nodes} | {
        ("edge", " → ".join(edge)): bool(counts[edge]) for edge in sorted(counts)
    }


def _traffic(run: RunData, cases: Iterable[Repeats]) -> dict[Edge, int | float]:
    """For one pass over `cases`. An edge that the graph declares is there even with no traffic."""
    fixed: dict[str, list[str]] = {}
    counts: dict[Edge, Counter[int]] = defaultdict(Counter)
    for source, target, chosen in run.header.graph.edges:
        counts[source, target] = Counter()
        if not chosen:
            fixed.setdefault(source, []).append(target)
    for results in cases:
        for result in results:
            for edge in chain(_taken(result, fixed), _inferred(result, run.header.graph.nodes)):
                counts[edge][len(results)] += 1
    return {edge: one_pass(by_repeats) for edge, by_repeats in counts.items()}


def _taken(result: ResultData, fixed: dict[str, list[str]]) -> Iterator[Edge]:
    steps = result.outlines
    # A case that was cut short holds steps that never ended, and only what ran after them shows which did.
    last_call = None if result.status == "ok" else {step.node: place for place, step in enumerate(steps)}
    yield from ((START, target) for target in fixed.get(START, ()) if last_call is None or target in last_call)
    for place, step in enumerate(steps):
        node = step.node
        if place + 1 < len(steps) and steps[place + 1].depth > step.depth:
            yield from ((f"{node}/{START}", target) for target in fixed.get(f"{node}/{START}", ()))
        if step.error:
            continue
        yield from ((node, target) for target in step.route)
        for target in () if node.endswith(START) else fixed.get(node, ()):
            if last_call is None or last_call.get(target, -1) > place or _left_by(step, target):
                yield node, target


def _left_by(step: Outline, target: str) -> bool:
    """The end of a graph is no call, so there a step's writes are the sign that it ended."""
    return target.endswith(END) and bool(step.keys)


def _inferred(result: ResultData, declared: Container[str]) -> Iterator[Edge]:
    """A subgraph that LangGraph could not find beforehand declares no edges, so its order stands in."""
    steps = result.outlines
    inner: dict[int, list[Outline]] = {}
    enclosing: list[int] = []
    for place, step in enumerate(steps):
        enclosing[step.depth :] = [place]
        if len(enclosing) > 1 and step.node not in declared and is_call(step.node):
            inner.setdefault(enclosing[-2], []).append(step)
    for place, calls in inner.items():
        outer = steps[place].node
        stages = [
            [(step.node, bool(step.route)) for step in stage]
            for _, stage in groupby(calls, key=lambda step: step.superstep)
        ]
        # An entry router is a step of its own, and has named its route.
        entry = steps[place + 1]
        first = (f"{outer}/{START}", False) if is_call(entry.node) else (entry.node, bool(entry.route))
        last = [[(f"{outer}/{END}", False)]] if result.status == "ok" else []
        for before, after in pairwise([[first], *stages, *last]):
            sources = [node for node, has_route in before if not has_route]
            targets = sorted({node for node, _ in after})
            # Between several nodes and several, the order cannot tell which led to which.
            if len(targets) == 1 or len({node for node, _ in before}) == 1:
                yield from ((source, target) for source in sources for target in targets)
