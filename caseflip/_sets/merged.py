"""Merged cells of a sheet. The file holds their value once, in the first of them."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Any

from openpyxl.worksheet.cell_range import CellRange
from openpyxl.xml.functions import iterparse

from caseflip._base.errors import EvalError
from caseflip._sets.tables import Row


def fill_merged(sheet: Any, header: list[str], body: list[Row], source: str) -> None:
    """Give each row of `body` the value of any cell that is merged down into it."""
    numbers = [number for number, _ in body]
    for merged in _merged_ranges(sheet):
        rows = body[bisect_left(numbers, merged.min_row) : bisect_right(numbers, merged.max_row)]
        column = merged.min_col - 1
        if not rows or rows[0][0] != merged.min_row or not (value := "".join(rows[0][1][column : column + 1])):
            continue
        if sum(map(bool, header[column : merged.max_col])) > 1:
            raise EvalError(
                f"{source}, row {merged.min_row}: the cells {merged.coord} are merged across columns, so their text "
                "could belong to any of them. Unmerge them, or delete the row if it is a heading."
            )
        for _, cells in rows[1:]:
            cells.extend([""] * (column + 1 - len(cells)))
            cells[column] = value


def _merged_ranges(sheet: Any) -> Iterator[Any]:
    # openpyxl lists them only outside its read-only mode, where it builds an object for every cell they cover.
    with sheet._get_source() as xml:
        for _, element in iterparse(xml):
            if element.tag.endswith("}mergeCell"):
                yield CellRange(element.get("ref"))
            element.clear()
