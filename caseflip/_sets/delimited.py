"""CSV, TSV and other text with commas, semicolons or tabs between the cells."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from caseflip._base.errors import EvalError, warn
from caseflip._sets.source import CONFLICT_MARKER, MAX_BYTES, unmerged, without_inner_marks
from caseflip._sets.tables import TOP_ROWS, HeaderScore, Row, filled_rows, is_prose, likeliest_header

_SEPARATORS = "\t;,"
# For a file of one column, whose texts may hold all three.
_NO_SEPARATOR = "\x1f"
_SAMPLE_CHARACTERS = 100_000
_QUOTED_AMONG_TABS = re.compile(r'(?:^|\t) *"[^"]*(?:""[^"]*)*"(?=\t|$)', re.MULTILINE)


def delimited_rows(text: str, source: str, score: HeaderScore, columns: Sequence[str] | None) -> list[Row]:
    text = without_inner_marks(text)
    usual_limit = csv.field_size_limit(MAX_BYTES)
    try:
        separator = _separator(text[:_SAMPLE_CHARACTERS], score, columns)
        _refuse_conflicts(text, separator, source)
        if separator == "\t" and not _QUOTED_AMONG_TABS.search(text):
            # Most programs write tab-separated text with no quoting: there a quote is a character like any.
            return list(filled_rows(line.split("\t") for line in text.split("\n")))
        rows = list(_strict_rows(text, separator, source))
        _check_for_swallowed_rows(rows, separator, source)
        return list(filled_rows(rows))
    finally:
        csv.field_size_limit(usual_limit)


def _separator(sample: str, score: HeaderScore, columns: Sequence[str] | None) -> str:
    """The separator that brings out a header, or else as many cells as there are columns."""

    def fit(separator: str) -> tuple[int, int]:
        reader = csv.reader(io.StringIO(sample), delimiter=separator, skipinitialspace=True)
        rows = list(islice(filled_rows(reader), TOP_ROWS))
        widths = [len(cells) for _, cells in rows]
        if columns:
            return widths.count(len(columns)), sum(width > 1 for width in widths)
        best, index = likeliest_header(rows, score)
        if best and widths[index] == 1 and _is_table(rows[index + 1 :]):
            # Not one column, but a title such as "Prompt" above a table.
            return best, widths[index + 1]
        return best, widths[index] if best else sum(width > 1 for width in widths)

    return max(_NO_SEPARATOR + _SEPARATORS, key=fit)


def _is_table(rows: list[Row]) -> bool:
    """Whether the first row could name the columns of the others."""
    if len(rows) < 2 or any(map(is_prose, rows[0][1])):
        return False
    return 2 * sum(len(cells) == len(rows[0][1]) for _, cells in rows[1:]) > len(rows) - 1


def _refuse_conflicts(text: str, separator: str, source: str) -> None:
    """A marker in a quoted cell is part of a text, and so is one that has other cells beside it."""
    markers = {found[0] for found in CONFLICT_MARKER.finditer(text)}
    if separator == _NO_SEPARATOR:
        markers.discard("=======")
    if markers:
        for number, row in enumerate(
            csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True), start=1
        ):
            if len(row) == 1 and row[0] in markers:
                raise unmerged(f"{source}, row {number}", row[0])


def _check_for_swallowed_rows(rows: list[list[str]], separator: str, source: str) -> None:
    """A quote that opens one cell and an inch mark that ends a later one make a single cell of all between."""
    width = max(map(len, rows), default=0)
    for number, row in enumerate(rows, start=1):
        if not any("\n" in cell and separator in cell for cell in row):
            continue
        lines = [line.split(separator) for line in separator.join(row).split("\n") if line.strip()]
        if not all(cells[0] and 1 < len(cells) <= width for cells in lines):
            continue
        where = f"{source}, row {number}: double quotes make one row of {len(lines)} lines that each look like a row"
        remedy = 'If they are rows, put each cell that holds a quote in double quotes, and write that quote twice ("").'
        if separator == "\t":
            raise EvalError(f"{where}. {remedy} If they are one, save the table with commas, or as .xlsx.")
        # Here quoting is the standard, so the file is read by it. In prose, white space follows the mark.
        if not any(re.search(rf"{separator}\s", cell) for cell in row):
            warn(f"{where}. {remedy}")


def _strict_rows(text: str, separator: str, source: str) -> Iterator[list[str]]:
    rows_read = 0
    try:
        for row in csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True):
            rows_read += 1
            yield row
    except csv.Error:
        raise EvalError(
            f"{source}, row {rows_read + 1}: a cell opens with a double quote and does not end with one. "
            'Put the whole cell in double quotes, and write each quote inside it twice ("").'
        ) from None
