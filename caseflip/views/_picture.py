"""The graph, drawn with each edge's traffic. All lengths are in points."""

import io
import warnings
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path

from caseflip._base.text import one_line
from caseflip._compare.comparison import Comparison
from caseflip._compare.pairs import tidy
from caseflip._model.run import Run
from caseflip._model.run_data import RunData
from caseflip._model.step import END, START, is_call
from caseflip._summary.coverage import edge_traffic
from caseflip._summary.sentences import amount
from caseflip.views import _canvas
from caseflip.views._frames import Source, SourceData, require
from caseflip.views._layout import Edge, Layout, Point, lay_out

_FONT, _LABEL_FONT = 10, 8.5
_BOX_HEIGHT, _LAYER, _MARGIN, _LOOP = 22, 31, 16, 22
_INK, _PAPER = "#1d2530", "#ffffff"


def plot_graph(source: Source, *, ax: Axes | None = None) -> Axes:
    """The graph with each edge's traffic, and for a comparison its change. Subgraphs stand to the right."""
    data = require(source, Run, Comparison)
    picture = Picture(data)
    if ax is None:
        ax = _canvas.axes(None, picture.width / 72, picture.height / 72, layout="none")
        ax.set_position((0, 0, 1, 1))
    picture.draw(ax)
    return ax


@dataclass(frozen=True)
class _Flow:
    traffic: float
    delta: float

    @property
    def label(self) -> str:
        return amount(tidy(self.traffic)) + (f" ({amount(tidy(self.delta), signed=True)})" if self.delta else "")

    @property
    def color(self) -> str:
        return _canvas.RISE if self.delta > 0 else _canvas.FALL if self.delta else _canvas.QUIET


class Picture:
    def __init__(self, source: SourceData) -> None:
        self.flows = {edge: _Flow(its[-1], its[-1] - its[0]) for edge, its in edge_traffic(source).items()}
        runs = [source] if isinstance(source, RunData) else [source.old, source.new]
        called = [{node for result in run.results for node in result.path} for run in runs]
        known = [{*run.header.graph.nodes, *its} for run, its in zip(runs, called, strict=True)]
        self._reached = called[-1]
        self._notes = dict.fromkeys(known[-1] - known[0], " (new)")
        self._notes |= dict.fromkeys(known[0] - known[-1], " (removed)")
        self._parents = {node: up or "" for run in runs for node, up in run.header.graph.nodes.items()}
        self.nodes = sorted({*known[0], *known[-1], *(node for edge in self.flows for node in edge)})

    @cached_property
    def _layouts(self) -> list[Layout]:
        levels: dict[str, list[str]] = defaultdict(list)
        for node in self.nodes:
            levels[self._parents.get(node, node.rpartition("/")[0])].append(node)
        return [self._lay_out(parent, nodes) for parent, nodes in sorted(levels.items())]

    @property
    def width(self) -> float:
        return sum(layout.width + _MARGIN for layout in self._layouts) + _MARGIN

    @property
    def height(self) -> float:
        return max(((layout.layers - 1) * _LAYER for layout in self._layouts), default=0) + 2 * _MARGIN

    def _lay_out(self, parent: str, nodes: list[str]) -> Layout:
        prefix = f"{parent}/" if parent else ""
        start = prefix + START
        widths = {node: self._box_width(node) + 2 * self._loop_width(node) for node in [start, *nodes]}
        labels = {
            edge: _label_width(flow)
            for edge, flow in self.flows.items()
            if edge[0] != edge[1] and edge[0] in widths and edge[1] in widths
        }
        return lay_out(widths, labels, last=prefix + END)

    def _name(self, node: str) -> str:
        if node.endswith(END):
            return "end"
        if not is_call(node):
            return one_line(f"start of {node.removesuffix('/' + START)}", 60) if node != START else "start"
        own = node.removeprefix(f"{self._parents[node]}/") if self._parents.get(node) else node
        return one_line(own, 40) + self._notes.get(node, "")

    def _box_width(self, node: str) -> float:
        return _canvas.text_width(self._name(node), _FONT) + 18

    def _loop_width(self, node: str) -> float:
        return _LOOP + _label_width(self.flows[node, node]) if (node, node) in self.flows else 0

    def svg(self) -> bytes:
        """With its text left to the viewer's fonts, and no background, so that it suits any theme."""
        figure = Figure(figsize=(self.width / 72, self.height / 72))
        # The axes fill the figure, whatever layout the user has made the default.
        figure.set_layout_engine("none")
        self.draw(figure.add_axes((0, 0, 1, 1)))
        file = io.BytesIO()
        settings: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "caseflip", "savefig.bbox": None}
        with rc_context(settings), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure.savefig(file, format="svg", transparent=True, metadata={"Date": None, "Creator": None})
        return file.getvalue()

    def draw(self, ax: Axes) -> None:
        ax.set(xlim=(0, self.width), ylim=(self.height, 0), aspect="equal")
        ax.set_axis_off()
        ax.apply_aspect()
        scale = ax.bbox.width * 72 / ax.figure.dpi / self.width
        pen = _Pen(ax, scale, _canvas.literal(map(self._name, self.nodes)))
        busiest = max((flow.traffic for flow in self.flows.values()), default=0) or 1
        left: float = _MARGIN
        for layout in self._layouts:
            pen.origin = (left, _MARGIN)
            for edge, points in self._between_rims(layout).items():
                pen.edge(_curve(points), _at(layout.labels[edge]), self.flows[edge], busiest)
            for node, point in layout.nodes.items():
                self._draw_node(pen, node, _at(point), busiest)
            left += layout.width + _MARGIN

    def _between_rims(self, layout: Layout) -> dict[Edge, list[Point]]:
        """The edges that meet one side of a box are spread along it, so that none hides another's head."""
        lines = {edge: list(map(_at, points)) for edge, points in layout.edges.items()}
        sides: dict[tuple[str, bool], list[tuple[float, Edge, int]]] = defaultdict(list)
        for edge, line in lines.items():
            for end, (x, y) in ((0, line[1]), (-1, line[-2])):
                sides[edge[end], y > line[end][1]].append((x, edge, end))
        for (node, below), meeting in sides.items():
            x, y = _at(layout.nodes[node])
            step, rim = self._box_width(node) / (len(meeting) + 1), _BOX_HEIGHT / (2 if below else -2)
            for place, (_, edge, end) in enumerate(sorted(meeting)):
                lines[edge][end] = x + step * (place - (len(meeting) - 1) / 2), y + rim
        return lines

    def _draw_node(self, pen: "_Pen", node: str, point: Point, busiest: float) -> None:
        is_terminal = node.endswith((START, END))
        width = self._box_width(node)
        pen.box(point, width, self._name(node), terminal=is_terminal, reached=is_terminal or node in self._reached)
        if flow := self.flows.get((node, node)):
            x, y = point[0] + width / 2, point[1]
            loop = [(x, y - 6), (x + _LOOP, y - 16), (x + _LOOP, y + 16), (x, y + 6)]
            pen.edge(loop, (x + _LOOP + _label_width(flow) / 2, y), flow, busiest)


def _label_width(flow: _Flow) -> float:
    return _canvas.text_width(flow.label, _LABEL_FONT) + 4


def _at(point: Point) -> Point:
    return point[0], point[1] * _LAYER


def _curve(places: list[Point]) -> list[Point]:
    """The control points of a smooth curve through `places`."""
    # At each point the curve heads from the point before to the point after.
    around = zip([places[0], *places[:-1]], [*places[1:], places[-1]], strict=True)
    slopes = [(after[0] - before[0]) / (after[1] - before[1]) for before, after in around]
    # Steeper at a box, or the arrowhead would lie along its rim.
    slopes[0], slopes[-1] = slopes[0] / 3, slopes[-1] / 3
    controls = places[:1]
    for ((x, y), slope), ((next_x, next_y), next_slope) in pairwise(zip(places, slopes, strict=True)):
        third = (next_y - y) / 3
        controls += [(x + slope * third, y + third), (next_x - next_slope * third, next_y - third)]
        controls.append((next_x, next_y))
    return controls


@dataclass
class _Pen:
    ax: Axes
    scale: float
    text: dict[str, Any]
    origin: Point = (0, 0)

    def _moved(self, point: Point) -> Point:
        return point[0] + self.origin[0], point[1] + self.origin[1]

    def _write(self, point: Point, text: str, size: float, **look: Any) -> None:
        x, y = self._moved(point)
        self.ax.text(x, y, text, size=size * self.scale, ha="center", va="center_baseline", **self.text, **look)

    def box(self, center: Point, width: float, name: str, *, terminal: bool, reached: bool) -> None:
        corner = self._moved((center[0] - width / 2, center[1] - _BOX_HEIGHT / 2))
        fill, rim = ("#e6effa", _canvas.NEW) if reached and not terminal else ("#f1f3f5", _canvas.QUIET)
        shape = f"round,pad=0,rounding_size={_BOX_HEIGHT / 2 if terminal else 4}"
        self.ax.add_patch(
            FancyBboxPatch(
                corner,
                width,
                _BOX_HEIGHT,
                boxstyle=shape,
                fc=fill,
                ec=rim,
                lw=0.9 * self.scale,
                ls="-" if reached else "--",
                zorder=2,
            )
        )
        self._write(center, name, _FONT, color=_INK)

    def edge(self, controls: list[Point], label_at: Point, flow: _Flow, busiest: float) -> None:
        path = Path(list(map(self._moved, controls)), [Path.MOVETO] + [Path.CURVE4] * (len(controls) - 1))
        self.ax.add_patch(
            FancyArrowPatch(
                path=path,
                arrowstyle="-|>",
                mutation_scale=9 * self.scale,
                color=flow.color,
                lw=(0.8 + 1.8 * flow.traffic / busiest) * self.scale,
                ls="-" if flow.traffic else ":",
            )
        )
        chip = {"boxstyle": "round,pad=0.25", "fc": _PAPER, "ec": flow.color, "lw": 0.6 * self.scale}
        self._write(label_at, flow.label, _LABEL_FONT, color=_INK, bbox=chip)
