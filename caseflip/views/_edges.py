"""Which nodes and edges the cases reached, and how often."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from itertools import chain, groupby, pairwise
from typing import Any

import pandas as pd

from caseflip._compare.comparison import Comparison
from caseflip._compare.tally import Repeats, by_case, one_pass
from caseflip._model.result import Result
from caseflip._model.run import Run
from caseflip._model.step import END, START, Outline, is_call
from caseflip.views._frames import CHANGE, Source, change, frame, require, sides

Edge = tuple[str, str]


def edges(source: Source) -> pd.DataFrame:
    """Every edge that the graph declares or a case took, with how often it was taken."""
    taken = sides(source)
    rows: list[dict[str, Any]]
    if isinstance(source, Run):
        counts = traffic(source, taken["run"])
        rows = [{"source": edge[0], "target": edge[1], "traffic": counts[edge]} for edge in sorted(counts)]
        return frame(rows, ["source", "target", "traffic"], numbers=["traffic"])
    old, new = traffic(source.old, taken["old"]), traffic(source.new, taken["new"])
    rows = [
        {"source": edge[0], "target": edge[1]} | change(old.get(edge, 0), new.get(edge, 0))
        for edge in sorted({*old, *new})
    ]
    return frame(rows, ["source", "target", *CHANGE], numbers=CHANGE)


def coverage(source: Source) -> pd.DataFrame:
    """The nodes and edges that no case reached. For a comparison, the new run's, added ones first."""
    require(source, Run, Comparison)
    run = source if isinstance(source, Run) else source.new
    unreached = [part for part, reached in _parts(run).items() if not reached]
    if isinstance(source, Run):
        return frame(({"kind": kind, "name": name} for kind, name in unreached), ["kind", "name"])
    before = _parts(source.old) if unreached else {}
    rows = [
        {"kind": kind, "name": name, "added": (kind, name) not in before}
        | {"reached_before": before.get((kind, name), False)}
        for kind, name in unreached
    ]
    rows.sort(key=lambda row: (not row["added"], not row["reached_before"]))
    return frame(rows, ["kind", "name", "added", "reached_before"], flags=["added", "reached_before"])


def _parts(run: Run) -> dict[tuple[str, str], bool]:
    """Each node and edge, and whether any case of the run reached it."""
    called = {step.node for result in run.results for step in result._outlines}
    counts = traffic(run, by_case(run).values())
    return {("node", node): node in called for node in run._header.graph.nodes} | {
        ("edge", " → ".join(edge)): bool(counts[edge]) for edge in sorted(counts)
    }


def traffic(run: Run, cases: Iterable[Repeats]) -> dict[Edge, int | float]:
    """For one pass over `cases`. An edge that the graph declares is there even with no traffic."""
    fixed: dict[str, list[str]] = {}
    counts: dict[Edge, Counter[int]] = defaultdict(Counter)
    for source, target, chosen in run._header.graph.edges:
        counts[source, target] = Counter()
        if not chosen:
            fixed.setdefault(source, []).append(target)
    for results in cases:
        for result in results:
            for edge in chain(_taken(result, fixed), _inferred(result, run._header.graph.nodes)):
                counts[edge][len(results)] += 1
    return {edge: one_pass(by_repeats) for edge, by_repeats in counts.items()}


def _taken(result: Result, fixed: dict[str, list[str]]) -> Iterator[Edge]:
    steps = result._outlines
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


def _inferred(result: Result, declared: Container[str]) -> Iterator[Edge]:
    """A subgraph that LangGraph could not find beforehand declares no edges, so its order stands in."""
    steps = result._outlines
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
