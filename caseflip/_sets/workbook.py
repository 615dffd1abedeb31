"""Excel workbooks, read as the text that their cells show."""

import datetime
import decimal
import io
import re
import warnings
import zipfile
from dataclasses import dataclass, field
from typing import Any

import openpyxl

from caseflip._base.errors import EvalError, listing
from caseflip._sets.merged import fill_merged
from caseflip._sets.source import MAX_BYTES, too_large
from caseflip._sets.tables import HeaderScore, Row, filled_rows, likeliest_header


@dataclass
class _OddCells:
    blanks: set[str] = field(default_factory=set)
    errors: list[str] = field(default_factory=list)


def workbook_rows(content: bytes, source: str, score: HeaderScore, *, has_header: bool) -> tuple[list[Row], str]:
    """The rows of the one visible sheet that holds the table, and any doubt that it is the right sheet."""
    try:
        with warnings.catch_warnings():
            # openpyxl warns of styles and extensions that it would drop on saving, and nothing is saved.
            warnings.filterwarnings("ignore", module="openpyxl")
            return _table(content, source, score, has_header)
    except EvalError:
        raise
    except Exception as error:
        # A damaged workbook raises whatever zipfile, the XML parser or openpyxl happens to meet.
        raise EvalError(
            f"{source} cannot be read as a workbook ({error}). Save it again as .xlsx, with no password."
        ) from error


def _table(content: bytes, source: str, score: HeaderScore, has_header: bool) -> tuple[list[Row], str]:
    if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MAX_BYTES:
        raise too_large(f"{source}, unpacked,")
    visible = {sheet.title: sheet for sheet in _visible_sheets(content, values=True)}
    odd = {title: _OddCells() for title in visible}
    sheets = {}
    for title, sheet in visible.items():
        if rows := list(filled_rows([_shown(cell, odd[title]) for cell in row] for row in sheet.iter_rows())):
            sheets[title] = rows
    tables = [title for title, rows in sheets.items() if likeliest_header(rows, score)[0]] or list(sheets)
    if len(tables) > 1:
        raise EvalError(
            f"{source} has several sheets that could be the table: {listing(tables)}. "
            "Hide the others, or save the one as a file of its own."
        )
    if not tables:
        return [], ""
    title, rows = tables[0], sheets.pop(tables[0])
    if odd[title].errors:
        raise EvalError(
            f"{source}, cell {odd[title].errors[0]}, which is a spreadsheet's error and no value. "
            "Fix the formula, or type an apostrophe in front if it is meant as text."
        )
    if odd[title].blanks:
        _refuse_uncomputed(content, source, title, odd[title].blanks)
    known, index = likeliest_header(rows, score)
    header, body = (rows[index][1], rows[index + 1 :]) if has_header else ([], rows)
    if known or not has_header:
        fill_merged(visible[title], header, body, source)
    rivals = [name for name, other in sheets.items() if _is_rival(other, rows, known)]
    doubt = f'{source}: the sheet "{title}" names an input, but {listing(rivals)} could be the table. Hide the notes.'
    return rows, doubt if rivals else ""


def _is_rival(other: list[Row], chosen: list[Row], known_names: int) -> bool:
    """Whether `other` may be the table, with names of its own, and `chosen` only notes that hold a usual name."""
    wide_rows = sum(len(cells) > 1 for _, cells in other)
    return wide_rows >= len(chosen) or (known_names == 1 and (wide_rows > 1 or len(other) >= len(chosen)))


def _visible_sheets(content: bytes, *, values: bool) -> list[Any]:
    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=values)
    sheets: list[Any] = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    for sheet in sheets:
        # Some programs state a smaller size than the sheet has, and the rows past it would be lost.
        sheet.reset_dimensions()
    return sheets


def _shown(cell: Any, odd: _OddCells) -> str:
    value = cell.value
    if value is None:
        if cell.data_type == "n" and hasattr(cell, "coordinate"):
            odd.blanks.add(cell.coordinate)
        return ""
    if cell.data_type == "e":
        odd.errors.append(f"{cell.coordinate} holds {value}")
    if isinstance(value, str):
        # Excel spells a carriage return this way, and openpyxl leaves it spelled.
        return re.sub(r"(_x000D_|\r)\n?", "\n", value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, int | float):
        return _number(value, cell.number_format or "")
    return str(value)


def _number(value: float, layout: str) -> str:
    if parts := re.fullmatch(r"0+(?:\.(0+))?(%?)", layout):
        decimals, percent = parts.groups("")
        width = len(layout) - len(percent)
        # A spreadsheet keeps 15 digits and rounds a half away from zero, where Python rounds it to even.
        with decimal.localcontext(decimal.Context(rounding=decimal.ROUND_HALF_UP)):
            size = decimal.Decimal(f"{abs(value):.15g}") * (100 if percent else 1)
            digits = f"{size:0{width}.{len(decimals)}f}"
        return f"{'-' if value < 0 and float(digits) else ''}{digits}{percent}"
    return str(int(value)) if value == int(value) else f"{value:.15g}"


def _refuse_uncomputed(content: bytes, source: str, title: str, blanks: set[str]) -> None:
    """A formula that no spreadsheet has computed yet has no value, and would pass for an empty cell."""
    sheet = next(sheet for sheet in _visible_sheets(content, values=False) if sheet.title == title)
    for row in sheet.iter_rows():
        for cell in row:
            if cell.data_type == "f" and cell.coordinate in blanks:
                raise EvalError(
                    f"{source}, cell {cell.coordinate} holds a formula with no value. "
                    "Open the workbook in a spreadsheet and save it, or store the cell as text."
                )
