"""cases.csv: `views.cases`, for a spreadsheet."""

import csv
import io

from caseflip._base.jsonform import Json
from caseflip._base.text import as_text, not_a_formula, visible
from caseflip._compare.comparison_data import ComparisonData
from caseflip._summary.case_table import pair_columns, pair_rows
from caseflip._summary.picks import in_reading_order

_EXCEL_CELL, _ROOM_FOR_MARK = 32_767, 100


def cases_csv(comparison: ComparisonData) -> str:
    columns, _ = pair_columns(comparison)
    text = io.StringIO()
    # Without the byte-order mark, Excel reads the file in the system's own encoding.
    text.write("\ufeff")
    # Every text is quoted: where Excel splits at semicolons, one inside a bare text would start a new cell.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_cell, columns))
    for row in pair_rows(comparison, in_reading_order(comparison)):
        row["tags"] = ", ".join(row.get("tags", ()))
        writer.writerow([_cell(row.get(column)) for column in columns])
    return text.getvalue()


def _cell(value: Json) -> Json:
    if value is None or type(value) in (int, float):
        return value
    return _fitting(not_a_formula(visible(as_text(value).replace("\r\n", "\n"), keep="\n\t")))


def _fitting(text: str) -> str:
    """Excel spills a longer cell into the next row. It counts in UTF-16, where an emoji is two."""
    if 2 * len(text) <= _EXCEL_CELL or len(units := text.encode("utf-16-le")) <= 2 * _EXCEL_CELL:
        return text
    kept = units[: 2 * (_EXCEL_CELL - _ROOM_FOR_MARK)].decode("utf-16-le", "ignore")
    return f"{kept}… [cut: {len(text) - len(kept):,} more characters are in the run's file]"
