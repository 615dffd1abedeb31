"""Plain tables of names and numbers."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from caseflip._report.html.room import Excerpt, excerpt
from caseflip._report.notes import in_words

_TEXT_COLUMNS_ON_A_PHONE = 2

# Our own words or a number, a user's value, or a list of names.
Cell = str | Excerpt | list[str]


class Sheet(NamedTuple):
    """`rows` may stop short of `size`. A click on a row's first cell sets the filter `filters`, if there is one."""

    headings: list[str]
    numbers: list[bool]
    rows: Iterable[list[Cell]]
    size: int
    where: str
    filters: str = ""

    @property
    def stacks(self) -> bool:
        return self.numbers.count(False) > _TEXT_COLUMNS_ON_A_PHONE


def sheet(columns: Sequence[str], records: Sequence[Sequence[Any]], view: str, filters: str = "") -> Sheet:
    """`view` names the function of caseflip.views that has all the rows."""
    numbers = [not isinstance(value, str | bool) for value in records[0]] if records else []
    rows = ([_cell(value, column) for value, column in zip(record, columns, strict=True)] for record in records)
    return Sheet(list(map(in_words, columns)), numbers, rows, len(records), f"caseflip.views.{view}", filters)


def _cell(value: Any, column: str) -> Cell:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return excerpt(value) if isinstance(value, str) else number(value, column)


def number(value: float | None, column: str) -> str:
    if value is None:
        return "unknown" if column.endswith(("tokens", "money")) else "–"
    sign = "+" if value and column in ("delta", "growth", "net") else ""
    if column == "growth" or column.endswith(("accuracy", "pass_rate")):
        return format(value, sign + ".1%")
    if float(value).is_integer():
        return format(int(value), sign + ",")
    return format(value, sign + (",.2f" if abs(value) >= 1 else ".3g"))
