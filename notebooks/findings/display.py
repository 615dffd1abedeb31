"""How a finding looks. Users' text stays text, and each colour suits a light and a dark page."""

import hashlib
import io
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import Image
from markupsafe import Markup
from matplotlib.figure import Figure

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
    frame = f"{_TEXT_STYLE}; margin: 6px 0; padding: 8px 12px; border-left: 4px solid {tone}; background: {_tint(tone)}"
    paragraphs = [Markup('<p style="margin: 0; font-size: {}px"><strong>{}</strong></p>').format(size, headline)]
    paragraphs += [Markup('<p style="margin: 4px 0 0">{}</p>').format(line) for line in lines[1:]]
    return Shown(f'<div class="finding" style="{frame}">{"".join(paragraphs)}</div>', "\n".join(lines))


def table(
    frame: pd.DataFrame, tones: dict[str, str] | None = None, index: bool = True, **formats: Callable[[float], str]
) -> Shown:
    """Every row and character. A cell that starts with a key of `tones` gets that colour."""
    formatted = {name: frame[name].map(form, na_action="ignore") for name, form in formats.items()}
    frame = frame.assign(**formatted).astype(object)
    frame = frame.where(frame.notna(), "–")
    text = frame.to_string(index=index)
    # The default id is random, so every run would change the saved notebook.
    style = frame.style.set_uuid(hashlib.sha256(ascii(text).encode()).hexdigest()[:8])
    style.format(_lines).format_index(_lines).format_index(_lines, axis="columns")
    if not index:
        style.hide()
    colours = {sign: f"background: {_tint(tone, 0.25)}; font-weight: 600" for sign, tone in (tones or {}).items()}
    style.map(lambda cell: colours.get(str(cell)[:1], ""))
    cell = "text-align: left; vertical-align: top; word-break: keep-all; padding: 6px 8px; font-size: 13px"
    rules = [{"selector": "th, td", "props": cell}, {"selector": "", "props": "margin: 6px 0; table-layout: auto"}]
    return Shown(style.set_table_styles(rules).to_html(), text)


def picture(figure: Figure, alt: str) -> Image:
    """The chart, with `alt` for those who cannot see it."""
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=200, transparent=True, metadata={"Software": None})
    plt.close(figure)
    return Image(png.getvalue(), width=round(figure.get_figwidth() * 100), alt=alt)


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{f'{number:,}' if number else 'no'} {noun}s"


def listed(words: Iterable[str], most: int = 5) -> str:
    """`a, b and c`, or `a, b and 7 more`."""
    words = list(words)
    *first, last = [*words[:most], f"{len(words) - most:,} more"] if len(words) > most else words
    return f"{', '.join(first)} and {last}" if first else last


def _lines(value: object) -> str:
    return str(Markup("<br>").join(str(value).split("\n")))


def _tint(colour: str, strength: float = 0.1) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red}, {green}, {blue}, {strength})"
