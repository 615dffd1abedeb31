"""The parts that displays are made of. A plain `str` is escaped wherever it goes in; only Markup is not."""

import functools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from importlib import resources
from itertools import islice

from markupsafe import Markup, escape

from caseflip._base.jsonform import Json
from caseflip._base.text import as_text, excerpt_start, visible

NOTHING = Markup()

_UNFOLDED_TEXT, _UNFOLDED_LINES, _LONGEST_TEXT = 240, 5, 10_000
_LEAD_IN = 60


@dataclass(frozen=True)
class Room:
    """How many rows, and characters of HTML, one list may take, and where all the cases are."""

    rows: int
    characters: int
    all_cases: str

    def for_background(self) -> "Room":
        """For a list that is not of flips, and that few will read to its end."""
        return replace(self, rows=self.rows // 5, characters=self.characters // 5)


def tag(name: str, *content: str, kind: str = "") -> Markup:
    classes = " ".join(f"cf-{word}" for word in kind.split())
    opening = f'<{name} class="{classes}">' if kind else f"<{name}>"
    return Markup(f"{opening}{join(content)}</{name}>")


def join(parts: Iterable[str]) -> Markup:
    return NOTHING.join(part if isinstance(part, Markup) else visible(part) for part in parts)


def display(*content: str) -> str:
    """One block, with its styles kept to itself, and MathJax kept out."""
    classes = "caseflip tex2jax_ignore mathjax_ignore"
    return f'<div class="{classes}"><style>{_styles()}</style>{join(content)}</div>'


@functools.cache
def _styles() -> str:
    rules = resources.files(__package__).joinpath("assets", "style.css").read_text(encoding="utf-8")
    return " ".join(re.sub(r"(?s)/\*.*?\*/", "", rules).replace("&", ".caseflip.caseflip").split())


def note(*content: str) -> Markup:
    return tag("p", *content, kind="note")


def fold(summary: str, *content: str, kind: str = "") -> Markup:
    return tag("details", tag("summary", summary), *content, kind=kind)


def text(value: Json, start: int = 0) -> Markup:
    """A user's value as it is. Of a long one, a stretch from `start` is shown and the whole is folded."""
    whole = as_text(value)
    if len(whole) <= _UNFOLDED_TEXT and whole.count("\n") < _UNFOLDED_LINES:
        return _verbatim(whole or '""')
    stretch = "\n".join(whole[start : start + _UNFOLDED_TEXT].split("\n")[:_UNFOLDED_LINES])
    shown = ("…" if start else "") + stretch + ("…" if start + len(stretch) < len(whole) else "")
    beyond = len(whole) - _LONGEST_TEXT
    cut = note(f"{beyond:,} more characters are in the run's file.") if beyond > 0 else NOTHING
    return _verbatim(shown) + fold(f"All {len(whole):,} characters", _verbatim(whole[:_LONGEST_TEXT]), cut)


def parting_point(old: Json, new: Json) -> int:
    """Where to `start` two long texts, such as conversations, so that their difference is in sight."""
    text = as_text(old)
    start = excerpt_start(text, as_text(new), _LEAD_IN)
    return start and max(start, text.rfind("\n", 0, start + _LEAD_IN) + 1)


def _verbatim(characters: str) -> Markup:
    safe = str(escape(visible(characters.replace("\r\n", "\n"), keep="\n\t")))
    # A long label should wrap between its words.
    return Markup(f'<span class="cf-text">{safe.replace("_", "_<wbr>")}</span>')


def fitting(items: Iterable[Markup], room: Room) -> list[Markup]:
    """As many as there is room for. The rest are never made."""
    kept, size = [], 0
    for item in islice(items, room.rows):
        kept.append(item)
        if (size := size + len(item)) > room.characters:
            break
    return kept


def left_out(count: int, where: str) -> Markup:
    return note(f"{count:,} more left out here. For all of them, see {where}.") if count else NOTHING


def names(ids: Sequence[Json], room: Room, where: str) -> Markup:
    items = fitting((tag("li", text(id)) for id in ids), room)
    return tag("ul", *items) + left_out(len(ids) - len(items), where)


@dataclass(frozen=True)
class Table:
    """On a phone, each row of `cards`, `figures` or a `stack` becomes a block, and any other table scrolls."""

    headings: Sequence[str]
    numbers: frozenset[int] = frozenset()
    kind: str = ""
    unfolded: int = 10

    def of(self, rows: Iterable[Sequence[str]], count: int, room: Room, where: str) -> Markup:
        kept = fitting(map(self._row, rows), room)
        # A fold that hides a row or two saves nothing.
        split = len(kept) if len(kept) <= self.unfolded + 2 or not self.unfolded else self.unfolded
        rest = fold(f"{len(kept) - split:,} more", self._table(kept[split:])) if kept[split:] else NOTHING
        return self._table(kept[:split]) + rest + left_out(count - len(kept), where)

    def _table(self, rows: list[Markup]) -> Markup:
        cells = (
            tag("th", heading, kind="number" if column in self.numbers else "")
            for column, heading in enumerate(self.headings)
        )
        table = tag("table", tag("thead", tag("tr", *cells)), tag("tbody", *rows), kind=self.kind)
        return tag("div", table, kind="scroll")

    def _row(self, cells: Sequence[str]) -> Markup:
        row = "".join(f"{td}{join([cell])}</td>" for td, cell in zip(self._openings, cells, strict=True))
        return Markup(f"<tr>{row}</tr>")

    @functools.cached_property
    def _openings(self) -> list[str]:
        return [
            "<td"
            + (' class="cf-number"' if column in self.numbers else "")
            + (f' data-heading="{join([heading])}">' if self.kind else ">")
            for column, heading in enumerate(self.headings)
        ]
