"""Rows of text cells with a header somewhere near the top."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from caseflip._base.errors import EvalError, counted, listing
from caseflip._sets.fields import KNOWN_NAMES, plain
from caseflip._sets.records import Record, Records, clean
from caseflip._sets.source import option

# A row's number as a spreadsheet shows it, and its cells up to the last one that is filled.
Row = tuple[int, list[str]]
# How much a row looks like the header; 0 for not at all.
HeaderScore = Callable[[list[str]], int]

TOP_ROWS = 30


def filled_rows(rows: Iterable[Iterable[str]]) -> Iterator[Row]:
    for number, row in enumerate(rows, start=1):
        cells = list(map(clean, row))
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells


def likeliest_header(rows: Iterable[Row], score: HeaderScore) -> tuple[int, int]:
    """The best score among the top rows, and the index of the first row that has it."""
    scores = [score(cells) for _, cells in islice(rows, TOP_ROWS)] or [0]
    return max(scores), scores.index(max(scores))


def is_prose(cell: str) -> bool:
    """Whether a cell reads more like a sentence than like the name of a column."""
    return len(cell.split()) > 3 or bool(re.search(r"[?!？！。]$|\w{4}\.$", cell))


def table_records(source: str, rows: list[Row], score: HeaderScore, columns: Sequence[str] | None) -> Records:
    """One record per row, without its empty cells."""
    if not rows:
        raise EvalError(f"{source} is empty.")
    if columns:
        header, body, advice = [clean(name) for name in columns], rows, ""
    else:
        index, advice = _find_header(rows, score)
        header, body = rows[index][1], rows[index + 1 :]
    names = [name or f"column {number}" for number, name in enumerate(header, start=1)]
    for name, count in Counter(map(plain, names)).items():
        if count > 1 and (columns or score(header)):
            raise EvalError(f'{source} has {count} columns called "{name}". Give each its own name.')
    if not columns and not score(header):
        # The rows cannot be judged against what may be no header at all.
        return Records(source, "row", names, [], advice)
    _refuse_wide_rows(source, body, len(names), "" if columns else f" If row {rows[index][0]} is a title, delete it.")
    body, doubt = _without_repeated_headers(source, header, body, score)
    doubt = "" if columns else doubt or _header_may_be_a_case(source, rows[index], body, score)
    numbered: list[tuple[object, Record]] = [
        (number, {name: cell for name, cell in zip(names, cells, strict=False) if cell}) for number, cells in body
    ]
    return Records(source, "row", names, numbered, advice, doubt)


def _refuse_wide_rows(source: str, body: list[Row], width: int, advice: str) -> None:
    for number, cells in body:
        if len(cells) > width:
            raise EvalError(
                f"{source}, row {number} has {counted(len(cells), 'cell')}, but only "
                f"{counted(width, 'column')} with a name. Name every column, and put double quotes "
                f"around a text that holds the separator.{advice}"
            )


def _without_repeated_headers(
    source: str, header: list[str], body: list[Row], score: HeaderScore
) -> tuple[list[Row], str]:
    """The rows that do not repeat the header, as joined files do, and a doubt if one looks like another header."""
    names = list(map(plain, header))
    known = KNOWN_NAMES.union(name.lower() for name in header if name)
    kept, doubt = [], ""
    for row in body:
        number, cells = row
        # A quick test first, since nearly every row is a case.
        if not known.isdisjoint(map(str.lower, cells)):
            own = list(map(plain, cells))
            if len(names) > 1 and own == names:
                continue
            if len(names) > 1 and sorted(own) == sorted(names):
                raise EvalError(
                    f"{source}, row {number} repeats the header in another order. "
                    "Give all rows one order of columns, and delete this row."
                )
            alone = len(names) == 1 and (own == names or row is body[0])
            if not doubt and score(cells) >= (1 if alone else max(2, sum(map(bool, cells)) / 2)):
                doubt = (
                    f"{source}, row {number} looks like a second header: {listing(cells)}. "
                    "Keep one header, and delete any title above it."
                )
        kept.append(row)
    return kept, doubt


def _header_may_be_a_case(source: str, header: Row, body: list[Row], score: HeaderScore) -> str:
    """A doubt where the one known name may be a label, such as "question", in a file with no header."""
    number, names = header
    if len(names) == 1 or score(names) > 1:
        return ""
    at = next((at for at, name in enumerate(names) if score([name])), 0)
    if not any(map(is_prose, names)) and not any(cells[at : at + 1] == [names[at]] for _, cells in body):
        return ""
    return (
        f"{source}, row {number} could be the header or a case: {listing(names)}. "
        f"If the file has no header, name its columns with {option('columns')}."
    )


def _find_header(rows: list[Row], score: HeaderScore) -> tuple[int, str]:
    """The header's index, and what to advise if it turns out to name no input."""
    widths = [sum(map(bool, cells)) for _, cells in rows[:TOP_ROWS]]
    best, index = likeliest_header(rows, score)
    # A title is narrower than the header. Otherwise a label such as "question" could pass for a header, and
    # the cases above it would be lost.
    if best and all(width < widths[index] for width in widths[:index]):
        return index, ""
    advice = f" If the file has no header, name its columns with {option('columns')}."
    if best:
        return 0, f" If the header is row {rows[index][0]}, delete the title above it.{advice}"
    first_wide = next((at for at, width in enumerate(widths) if width > 1), 0)
    return (
        first_wide,
        f" Row {rows[first_wide][0]} was read as the header; delete any title above it.{advice}",
    )
