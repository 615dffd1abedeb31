"""Placing a directed graph in layers, from the top down. It needs no Graphviz.

As in Sugiyama's method, an edge holds a place in each layer that it crosses, so it never runs through a node.
Every second layer holds edges alone, which gives each edge room for its label.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from graphlib import TopologicalSorter
from itertools import pairwise
from statistics import fmean

Edge = tuple[str, str]
Point = tuple[float, float]
# A node, or an edge in one layer.
_Item = str | tuple[Edge, int]

_GAP = 14
_SWEEPS = 8


@dataclass(frozen=True)
class Layout:
    """Points are `(x, layer)`. Those of an edge run from its source to its target."""

    nodes: dict[str, Point]
    edges: dict[Edge, list[Point]]
    labels: dict[Edge, Point]
    width: float
    layers: int


def lay_out(nodes: Mapping[str, float], edges: Mapping[Edge, float], last: str) -> Layout:
    """`nodes` and `edges` give the widths of boxes and labels. The first node goes on top, `last` below."""
    backward = _backward(list(nodes), list(edges))
    downward = {edge: (edge[1], edge[0]) if edge in backward else edge for edge in edges}
    layer_of: dict[_Item, int] = dict(_layers(list(nodes), list(downward.values()), last).items())
    widths: dict[_Item, float] = dict(nodes.items())
    chains: dict[Edge, list[_Item]] = {}
    for edge, (upper, lower) in downward.items():
        between = [(edge, layer) for layer in range(layer_of[upper] + 1, layer_of[lower])]
        layer_of |= {item: item[1] for item in between}
        widths.update(dict.fromkeys(between, 0))
        widths[between[0]] = edges[edge]
        chains[edge] = [upper, *between, lower]
    x = _spread(layer_of, widths, list(chains.values()))
    left = min(x[item] - widths[item] / 2 for item in x)
    points = {item: (x[item] - left, float(layer_of[item])) for item in x}
    return Layout(
        nodes={node: points[node] for node in nodes},
        edges={e: [points[item] for item in chain[:: -1 if e in backward else 1]] for e, chain in chains.items()},
        labels={edge: points[chain[1]] for edge, chain in chains.items()},
        width=max(points[item][0] + widths[item] / 2 for item in x),
        layers=max(layer_of.values()) + 1,
    )


def _backward(nodes: list[str], edges: list[Edge]) -> set[Edge]:
    """The edges that close a loop, in a walk from the first node."""
    following = defaultdict(list)
    for source, target in edges:
        following[source].append(target)
    found, seen = set(), set()
    for root in nodes:
        trail = {} if root in seen else {root: iter(following[root])}
        while trail:
            node = next(reversed(trail))
            seen.add(node)
            if (ahead := next(trail[node], None)) is None:
                del trail[node]
            elif ahead in trail:
                found.add((node, ahead))
            elif ahead not in seen:
                trail[ahead] = iter(following[ahead])
    return found


def _layers(nodes: list[str], edges: list[Edge], last: str) -> dict[str, int]:
    above: dict[str, list[str]] = {node: [] for node in nodes}
    for upper, lower in edges:
        above[lower].append(upper)
    layers: dict[str, int] = {}
    for node in TopologicalSorter(above).static_order():
        layers[node] = max((layers[upper] + 2 for upper in above[node]), default=0 if node == nodes[0] else 2)
    if last in layers:
        layers[last] = max(layer for node, layer in layers.items() if node != last) + 2
    return {node: layers[node] for node in nodes}


def _spread(layer_of: dict[_Item, int], widths: dict[_Item, float], chains: list[list[_Item]]) -> dict[_Item, float]:
    """Each item moves toward its neighbours above and below by turns, and at last toward both."""
    rows: dict[int, list[_Item]] = defaultdict(list)
    for item, layer in layer_of.items():
        rows[layer].append(item)
    above, below = defaultdict(list), defaultdict(list)
    for upper, lower in (link for chain in chains for link in pairwise(chain)):
        above[lower].append(upper)
        below[upper].append(lower)
    both = {item: above[item] + below[item] for item in layer_of}
    x = dict.fromkeys(layer_of, 0.0)
    for near in [above, below] * _SWEEPS + [above] + [both] * _SWEEPS:
        for layer in sorted(rows, reverse=near is below):
            wanted = {item: fmean([x[other] for other in near[item] or [item]]) for item in rows[layer]}
            if near is not both:
                rows[layer].sort(key=wanted.__getitem__)
            x |= _apart(rows[layer], wanted, widths)
    return x


def _apart(row: list[_Item], wanted: dict[_Item, float], widths: dict[_Item, float]) -> dict[_Item, float]:
    """Near the wanted places and with no overlap: halfway between pushing right and pushing left."""
    gaps = [(widths[left] + widths[right]) / 2 + _GAP for left, right in pairwise(row)]
    rightward, leftward = [wanted[item] for item in row], [wanted[item] for item in row]
    for place, gap in enumerate(gaps):
        rightward[place + 1] = max(rightward[place + 1], rightward[place] + gap)
    for place, gap in reversed(list(enumerate(gaps))):
        leftward[place] = min(leftward[place], leftward[place + 1] - gap)
    return {item: (right + left) / 2 for item, right, left in zip(row, rightward, leftward, strict=True)}
