"""Rows of text cells with a header somewhere near the top."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from caseflip._errors import EvalError, counted
from caseflip._sets.fields import plain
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
    numbered: list[tuple[object, Record]] = []
    for number, cells in body:
        if len(cells) > len(names):
            raise EvalError(
                f"{source}, row {number} has {counted(len(cells), 'cell')}, but only "
                f"{counted(len(names), 'column')} with a name. Name every column, and put double quotes "
                "around a text that holds the separator."
            )
        # Files that were joined end to end repeat their header.
        if cells != header or len(header) == 1:
            numbered.append((number, {name: cell for name, cell in zip(names, cells, strict=False) if cell}))
    return Records(source, "row", names, numbered, advice)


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
