"""How much a display may hold, and how long lists and texts are made to fit."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import quote

from caseflip._base.jsonform import Json
from caseflip._base.text import as_text, excerpt_start, visible
from caseflip._report.next_steps import in_a_notebook

_UNFOLDED_TEXT, _UNFOLDED_LINES, _LONGEST_TEXT = 240, 5, 10_000
_LEAD_IN = 60


@dataclass(frozen=True)
class Room:
    """How many rows, and characters of HTML, one list may take, and where all the cases are."""

    rows: int
    characters: int
    all_cases: str
    # The address of explore.html, from this page. None where there is no such file.
    explore: str | None = None
    # The run's notebook has the parameter cell that advice can name.
    has_parameter_cell: bool = False

    @property
    def is_notebook(self) -> bool:
        return self.explore is None

    def command(self, words: str) -> str:
        return in_a_notebook(words, self.has_parameter_cell) if self.is_notebook else words

    @property
    def background(self) -> "Room":
        """For a list that is not of flips, and that few will read to its end."""
        return replace(self, rows=self.rows // 5, characters=self.characters // 5)

    def shared_by(self, lists: int) -> "Room":
        return replace(self, characters=self.characters // lists)

    def fitting(self, items: Iterable[Any], render: Callable[[Any], str]) -> list[str]:
        """As many as there is room for. The rest are never made."""
        kept, size = [], 0
        for item in islice(items, self.rows):
            kept.append(render(item))
            if (size := size + len(kept[-1])) > self.characters:
                break
        return kept

    def address(self, key: str, value: object) -> str:
        """Of a case, or of a filter, in explore.html."""
        return f"{self.explore}#{key}={quote(visible(str(value)), safe='')}"


# A notebook keeps every display in its file, so it gets less than a page does.
NOTEBOOK = Room(rows=500, characters=250_000, all_cases="caseflip.views.cases")
PAGE = Room(rows=5_000, characters=4_000_000, all_cases="explore.html or cases.csv", explore="explore.html")
EXPLORE = Room(rows=100, characters=250_000, all_cases="the list of cases", explore="")


class Excerpt(NamedTuple):
    """A user's value. Of a long one, a stretch is shown and `whole` is folded, but for what is `beyond` any room."""

    shown: str
    whole: str = ""
    beyond: int = 0


def excerpt(value: Json, start: int = 0) -> Excerpt:
    whole = as_text(value).replace("\r\n", "\n")
    if len(whole) <= _UNFOLDED_TEXT and whole.count("\n") < _UNFOLDED_LINES:
        return Excerpt(whole or '""')
    stretch = "\n".join(whole[start : start + _UNFOLDED_TEXT].split("\n")[:_UNFOLDED_LINES])
    shown = ("…" if start else "") + stretch + ("…" if start + len(stretch) < len(whole) else "")
    return Excerpt(shown, whole[:_LONGEST_TEXT], max(len(whole) - _LONGEST_TEXT, 0))


def diverging(old: Json, new: Json) -> tuple[Excerpt, Excerpt]:
    """Two values, each shown from a little before their first difference."""
    text = as_text(old)
    start = excerpt_start(text, as_text(new), _LEAD_IN)
    start = start and max(start, text.rfind("\n", 0, start + _LEAD_IN) + 1)
    return excerpt(old, start), excerpt(new, start)
