"""How a finding looks. Users' text stays text, and each colour suits a light and a dark page."""

import io
from collections.abc import Iterable
from dataclasses import dataclass

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import Image
from markupsafe import Markup
from matplotlib.axes import Axes

WORSE, BETTER, NOTABLE, GREY = "#e0553d", "#3d8fdd", "#e0a800", "#808080"
# A mid grey on no background can be read in both themes.
CHART_STYLE = {
    "figure.figsize": (5, 2.8),
    "figure.constrained_layout.use": True,
    "axes.prop_cycle": plt.cycler(color=[GREY + "99", BETTER]),
    "font.size": 12,
    "axes.titlesize": 12,
    **dict.fromkeys(["text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"], GREY),
    **dict.fromkeys(["axes.spines.left", "axes.spines.top", "axes.spines.right", "legend.frameon"], False),
    "text.parse_math": False,
}
_LETTERS_ACROSS = 36
_TEXT_STYLE = "max-width: 54em; font-size: 15px; line-height: 1.5; word-break: keep-all; overflow-wrap: anywhere"


class Mistake(ValueError):
    """Something for the reader to fix. Jupyter shows the message with no traceback."""

    def _render_traceback_(self) -> list[str]:
        return [str(self)]


@dataclass(frozen=True)
class Shown:
    """A cell's output, as HTML and as plain text."""

    html: str
    text: str

    def _repr_html_(self) -> str:
        # Without these classes, MathJax takes "$20, not $100" for a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{self.html}</div>'

    def __repr__(self) -> str:
        return self.text


def finding(headline: str, *details: str, tone: str = GREY, size: int = 16) -> Shown:
    """What this run shows: one sentence in bold, then a paragraph for each detail that is not empty."""
    lines = [headline, *filter(None, details)]
    frame = f"{_TEXT_STYLE}; margin: 6px 0; padding: 8px 12px; border-left: 4px solid {tone}; background: {tint(tone)}"
    paragraphs = [Markup('<p style="margin: 0; font-size: {}px"><strong>{}</strong></p>').format(size, headline)]
    paragraphs += [Markup('<p style="margin: 4px 0 0">{}</p>').format(line) for line in lines[1:]]
    return Shown(f'<div class="finding" style="{frame}">{"".join(paragraphs)}</div>', "\n".join(lines))


def labelled(chart: Axes, calls: pd.DataFrame) -> Image:
    """The bar chart of `calls`, with each bar's number, each version's total, and text for those who cannot see it."""
    for bars in chart.containers:
        chart.bar_label(bars, padding=2)
    totals = [f"{version}: {total} calls" for version, total in calls.sum().items()]
    chart.figure.legend(chart.containers, totals, ncols=2, loc="outside lower center")
    chart.set(xlabel="", yticks=[], ylim=(0, 1.15 * max(calls.max(axis=None), 1)))
    if len("".join(calls.index)) > _LETTERS_ACROSS:
        chart.set_xticks(chart.get_xticks(), calls.index, rotation=40, ha="right", rotation_mode="anchor")
        chart.figure.set_figheight(3.4)
    counts = "; ".join(f"{name} {old} and {new}" for name, old, new in calls.itertuples())
    alt = f"Bar chart. {chart.get_title()}, in v1 and v2: {counts}."
    png = io.BytesIO()
    chart.figure.savefig(png, format="png", dpi=200, transparent=True, metadata={"Software": None})
    plt.close(chart.figure)
    return Image(png.getvalue(), width=round(chart.figure.get_figwidth() * 100), alt=alt)


def change(what: str, old: int, new: int) -> str:
    """A change in cost, with its sign and its baseline."""
    share = f" ({new / old - 1:+.0%})" if old and new != old else ""
    return f"{what}: {f'{new - old:+,}' if new != old else '±0'}{share}, from {old:,} in v1 to {new:,} in v2."


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{f'{number:,}' if number else 'no'} {noun}s"


def listed(words: Iterable[str], most: int = 5) -> str:
    """`a, b and c`, or `a, b and 7 more`."""
    words = list(words)
    *first, last = [*words[:most], f"{len(words) - most:,} more"] if len(words) > most else words
    return f"{', '.join(first)} and {last}" if first else last


def tint(colour: str, strength: float = 0.1) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red}, {green}, {blue}, {strength})"
