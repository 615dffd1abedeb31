"""CSV, TSV and other text with commas, semicolons or tabs between the cells."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import islice

from caseflip._errors import EvalError
from caseflip._sets.source import MAX_BYTES
from caseflip._sets.tables import TOP_ROWS, HeaderScore, Row, filled_rows, likeliest_header

_SEPARATORS = "\t;,"
# For a file of one column, whose texts may hold all three.
_NO_SEPARATOR = "\x1f"
_SAMPLE_CHARACTERS = 100_000


def delimited_rows(text: str, source: str, score: HeaderScore, columns: Sequence[str] | None) -> list[Row]:
    usual_limit = csv.field_size_limit(MAX_BYTES)
    try:
        separator = _separator(text[:_SAMPLE_CHARACTERS], score, columns)
        try:
            return list(filled_rows(_strict_rows(text, separator, source)))
        except EvalError:
            if separator != "\t":
                raise
            # Most programs write tab-separated text with no quoting: there a quote is a character like any.
            return list(filled_rows(line.split("\t") for line in text.split("\n")))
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
        return best, widths[index] if best else sum(width > 1 for width in widths)

    return max(_NO_SEPARATOR + _SEPARATORS, key=fit)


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
