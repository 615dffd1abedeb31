"""Excel workbooks, read as the text that their cells show."""

import datetime
import io
import re
import warnings
import zipfile
from typing import Any

import openpyxl

from caseflip._errors import EvalError, listing
from caseflip._sets.source import MAX_BYTES, too_large
from caseflip._sets.tables import HeaderScore, Row, filled_rows, likeliest_header


def workbook_rows(content: bytes, source: str, score: HeaderScore) -> list[Row]:
    """The rows of the one visible sheet that holds the table. Others may hold notes."""
    try:
        with warnings.catch_warnings():
            # openpyxl warns of styles and extensions that it would drop on saving, and nothing is saved.
            warnings.filterwarnings("ignore", module="openpyxl")
            return _table(content, source, score)
    except EvalError:
        raise
    except Exception as error:
        # A damaged workbook raises whatever zipfile, the XML parser or openpyxl happens to meet.
        raise EvalError(
            f"{source} cannot be read as a workbook ({error}). Save it again as .xlsx, with no password."
        ) from error


def _table(content: bytes, source: str, score: HeaderScore) -> list[Row]:
    if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MAX_BYTES:
        raise too_large(f"{source}, unpacked,")
    blanks: dict[str, set[str]] = {}
    sheets = {}
    for sheet in _visible_sheets(content, values=True):
        empty = blanks[sheet.title] = set()
        if rows := list(filled_rows([_shown(cell, empty) for cell in row] for row in sheet.iter_rows())):
            sheets[sheet.title] = rows
    tables = [title for title, rows in sheets.items() if likeliest_header(rows, score)[0]] or list(sheets)
    if len(tables) > 1:
        raise EvalError(
            f"{source} has several sheets that could be the table: {listing(tables)}. "
            "Hide the others, or save the one as a file of its own."
        )
    if tables and blanks[tables[0]]:
        _refuse_uncomputed(content, source, tables[0], blanks[tables[0]])
    return sheets[tables[0]] if tables else []


def _visible_sheets(content: bytes, *, values: bool) -> list[Any]:
    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=values)
    sheets: list[Any] = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    for sheet in sheets:
        # Some programs state a smaller size than the sheet has, and the rows past it would be lost.
        sheet.reset_dimensions()
    return sheets


def _shown(cell: Any, blanks: set[str]) -> str:
    value = cell.value
    if value is None:
        if cell.data_type == "n" and hasattr(cell, "coordinate"):
            blanks.add(cell.coordinate)
        return ""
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
        return f"{value * 100 if percent else value:0{width}.{len(decimals)}f}{percent}"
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
