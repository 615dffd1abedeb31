"""The sheet that a person fills in. It shows no automatic verdict, which would sway them."""

import csv
import io
import re
import unicodedata
from pathlib import Path

from caseflip._base.errors import EvalError
from caseflip._base.files import replacing, write_text
from caseflip._base.jsonform import Json
from caseflip._base.text import as_text, not_a_formula, visible
from caseflip._model.result_data import ResultData
from caseflip._review.ratings import is_untouched
from caseflip._review.sample import key_of

_WIDTHS = {"id": 22, "input": 45, "expected": 35, "answer": 60, "verdict": 10, "note": 35, "key": 20}
# Excel holds 32,767 UTF-16 units in a cell.
_MOST_UNITS = 32_000
_POINTS_PER_LINE = 16
_TALLEST_ROW = 409


def write_sheet(results: list[ResultData], path: Path) -> None:
    kind = path.suffix.lower()
    if kind not in (".xlsx", ".csv"):
        raise EvalError(f"A sheet is written as .xlsx or .csv, and {path} is neither.")
    if path.exists() and not is_untouched(path):
        raise EvalError(f"{path} exists and may hold someone's work. Choose another name, or delete it.")
    rows = [list(_WIDTHS)]
    for result in results:
        shown = (result.id, result.case.input, result.case.expected, result.answer)
        rows.append([*map(_cell, shown), "", "", key_of(result)])
    if kind == ".xlsx":
        _write_workbook(rows, path)
    else:
        _write_csv(rows, path)


def _cell(value: Json) -> str:
    if isinstance(value, dict) and value:
        value = "\n".join(f"{key}: {as_text(item)}" for key, item in value.items())
    text = "" if value is None else visible(as_text(value).replace("\r\n", "\n"), keep="\n\t")
    units = text.encode("utf-16-le")
    if len(units) <= 2 * _MOST_UNITS:
        return text
    return units[: 2 * _MOST_UNITS].decode("utf-16-le", "ignore") + "… [cut: the run holds the rest]"


def _write_csv(rows: list[list[str]], path: Path) -> None:
    # Without the byte-order mark, Excel reads the file in the system's own encoding.
    text = io.StringIO()
    text.write("\ufeff")
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(not_a_formula, row) for row in rows)
    write_text(path, text.getvalue())


def _write_workbook(rows: list[list[str]], path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font
    from openpyxl.worksheet.datavalidation import DataValidation

    book = Workbook()
    sheet = book.worksheets[0]
    sheet.title = "review"
    wrapped = Alignment(wrap_text=True, vertical="top")
    for number, row in enumerate(rows, start=1):
        for column, text in enumerate(row, start=1):
            # Excel reads _x0041_ as "A" unless its first sign is escaped.
            cell = sheet.cell(number, column, re.sub("_(?=x[0-9A-Fa-f]{4}_)", "_x005F_", text) or None)
            cell.data_type, cell.alignment = "s", wrapped
            # As if typed after an apostrophe: the text stays a text even when someone edits the cell.
            cell.quotePrefix = bool(text)
        sheet.row_dimensions[number].height = _height(row)
    letters = dict(zip(_WIDTHS, "ABCDEFG", strict=True))
    for name, letter in letters.items():
        sheet.column_dimensions[letter].width = _WIDTHS[name]
        sheet[f"{letter}1"].font = Font(name="Calibri", size=11, bold=True)
    choices = DataValidation(type="list", formula1='"pass,fail"', allow_blank=True)
    choices.add(f"{letters['verdict']}2:{letters['verdict']}{len(rows)}")
    sheet.add_data_validation(choices)
    sheet.freeze_panes = "A2"
    with replacing(path) as file:
        book.save(file)


def _height(row: list[str]) -> int:
    """Room for the wrapped text, in points: not every spreadsheet fits its rows on opening."""
    lines = max(
        sum(_span(line) // width + 1 for line in text.split("\n"))
        for text, width in zip(row, _WIDTHS.values(), strict=True)
    )
    return min(lines * _POINTS_PER_LINE + 6, _TALLEST_ROW)


def _span(line: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in line)
