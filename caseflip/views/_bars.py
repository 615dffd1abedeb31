"""Bar charts of the tables."""

import re
from collections.abc import Sequence
from numbers import Integral

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.container import BarContainer

from caseflip._base.errors import EvalError
from caseflip._base.text import one_line
from caseflip._base.wrapping import inner
from caseflip._compare.comparison import Comparison
from caseflip._summary.sentences import amount
from caseflip.views import _canvas
from caseflip.views._costs import by_node
from caseflip.views._frames import require_choice
from caseflip.views._outcomes import by_label, by_tag

# Narrow enough, in inches, to be read when a phone shrinks it. The other lengths are in points.
_WIDTH = 5.2
_NAME_WIDTH, _NAME_FONT, _COUNT_FONT = 185, 10, 9
_MOST_LINES, _LONGEST_NAME = 3, 84


def plot_by_node(comparison: Comparison, *, counter: str = "calls", top: int = 20, ax: Axes | None = None) -> Axes:
    """`by_node` as two bars for each node, old and new."""
    table = by_node(comparison, counter=counter)
    ax, shown = _rows(ax, table, top, f"{_words(counter)} per node", row_height=0.5)
    names = [one_line(name, 30) for name in inner(comparison).names]
    bars = [
        _bars(ax, _numbers(shown[side]), offset=offset, height=0.38, color=color)
        for side, offset, color in (("old", -0.2, _canvas.OLD), ("new", 0.2, _canvas.NEW))
    ]
    _legend(ax, bars, names)
    _make_room(ax, bars)
    return ax


def plot_node_changes(comparison: Comparison, *, counter: str = "calls", top: int = 20, ax: Axes | None = None) -> Axes:
    """`by_node` as one bar for each node: new minus old."""
    table = by_node(comparison, counter=counter)
    ax, shown = _rows(ax, table, top, f"Change in {_words(counter).lower()} per node", row_height=0.34)
    deltas = _numbers(shown["delta"])
    labels = [
        amount(delta, signed=True) + (f" ({growth:+.0%})" if growth else "")
        for delta, growth in zip(deltas, _numbers(shown["growth"]), strict=True)
    ]
    colors = [_canvas.RISE if delta and delta > 0 else _canvas.FALL for delta in deltas]
    _make_room(ax, [_bars(ax, deltas, labels=labels, color=colors or None)])
    _mark_zero(ax)
    return ax


def plot_flips(comparison: Comparison, *, by: str = "label", top: int = 15, ax: Axes | None = None) -> Axes:
    """The rows of `by_label` or `by_tag` that have a flip: broken to the left, fixed to the right."""
    require_choice("by", by, ("label", "tag"))
    table = by_label(comparison) if by == "label" else by_tag(comparison)
    table = table[table["newly_broken"] + table["newly_fixed"] > 0]
    ax, shown = _rows(ax, table, top, f"Broken and fixed by {by}", row_height=0.32)
    bars = []
    for column, sign, color in (("newly_broken", -1, _canvas.WORSE), ("newly_fixed", 1, _canvas.BETTER)):
        counts = shown[column].tolist()
        labels = [amount(count) if count else "" for count in counts]
        bars.append(_bars(ax, [sign * count for count in counts], labels=labels, color=color))
    _legend(ax, bars, ["broken", "fixed"])
    _make_room(ax, bars)
    _mark_zero(ax)
    return ax


def _words(counter: str) -> str:
    return {"ms": "Milliseconds", "written": "Keys written", "failing": "Failing cases"}.get(
        counter, counter.replace("_", " ").capitalize()
    )


def _numbers(column: "pd.Series[float]") -> list[float | None]:
    return [None if pd.isna(value) else value for value in column.tolist()]


def _rows(ax: Axes | None, table: pd.DataFrame, top: int, title: str, row_height: float) -> tuple[Axes, pd.DataFrame]:
    if not isinstance(top, Integral) or top < 1:
        raise EvalError(f"top is a number of rows, 1 or more, not {top!r}.")
    shown = table.head(top)
    names = [_wrapped(one_line(name, _LONGEST_NAME)) or '""' for name in shown.index]
    row_height = max([row_height, *(0.19 * len(name.splitlines()) for name in names)])
    ax = _canvas.axes(ax, _WIDTH, 0.9 + row_height * max(len(shown), 1))
    ax.set_yticks(range(len(shown)), names, **_canvas.literal(names))
    ax.set(xticks=[], ylim=(max(len(shown), 1) - 0.4, -0.6))
    ax.tick_params(length=0, pad=9)
    ax.spines[:].set_visible(False)
    ax.margins(x=0.15)
    left_out = f": the first {len(shown):,} of {len(table):,}" if len(shown) < len(table) else ""
    ax.set_title(title + (left_out if len(table) else ": none"), loc="left", fontweight="bold", fontsize=11, wrap=True)
    return ax, shown


def _wrapped(name: str) -> str:
    """By width and not by count, and between words where it can be, those of a snake_case label included."""
    lines = [""]
    for word in re.findall("[^ _/]+[ _/]?|.", name):
        for piece in [word] if _fits(word) else word:
            if not _fits(lines[-1] + piece):
                lines.append("")
            lines[-1] += piece
    return "\n".join(line.rstrip() for line in lines[:_MOST_LINES]) + ("…" if lines[_MOST_LINES:] else "")


def _fits(line: str) -> bool:
    return _canvas.text_width(line, _NAME_FONT) <= _NAME_WIDTH


def _bars(
    ax: Axes,
    values: Sequence[float | None],
    *,
    color: str | list[str] | None,
    labels: list[str] | None = None,
    offset: float = 0,
    height: float = 0.66,
) -> BarContainer:
    places = [row + offset for row in range(len(values))]
    bars = ax.barh(places, [value or 0 for value in values], height=height, color=color)
    ax.bar_label(bars, labels or list(map(amount, values)), padding=3, fontsize=_COUNT_FONT)
    return bars


def _legend(ax: Axes, bars: list[BarContainer], names: list[str]) -> None:
    if len(bars[0]):
        columns = 2 if _fits("".join(names)) else 1
        # The names are set afterwards, since a legend drops one that starts with an underscore.
        legend = ax.legend(bars, "ab", loc="upper center", bbox_to_anchor=(0.5, 0), ncols=columns, frameon=False)
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set(text=name, **_canvas.literal([name]))


def _make_room(ax: Axes, bars: list[BarContainer]) -> None:
    """Widen the axis until the counts at the ends of the bars are inside it, clear of the names."""
    lengths = [0, *(bar.get_width() for group in bars for bar in group)]
    low, high = min(lengths), max(lengths)
    ax.figure.canvas.figure.draw_without_rendering()
    label = 8 + max((_canvas.text_width(count.get_text(), _COUNT_FONT) for count in ax.texts), default=0)
    share = min(label / (ax.bbox.width * 72 / ax.figure.dpi), 0.4)
    margin = ((high - low) or 1) * share / (1 - share * (2 if low else 1))
    ax.set_xlim(low - margin if low else 0, high + margin)


def _mark_zero(ax: Axes) -> None:
    ax.axvline(0, color=_canvas.QUIET, linewidth=0.8, clip_on=False)
