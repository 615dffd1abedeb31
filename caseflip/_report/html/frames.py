"""Any DataFrame as a table in which nothing is cut off or taken for markup."""

from numbers import Real
from typing import Any

import pandas as pd

from caseflip._base.jsonform import json_form
from caseflip._report.html.case_rows import is_named_by
from caseflip._report.html.room import excerpt
from caseflip._report.html.sheets import Cell, Sheet, number
from caseflip._summary.lookalikes import told_apart


def frame_sheet(frame: pd.DataFrame, most_rows: int) -> Sheet:
    if _repeats_its_ids(frame):
        frame = frame.drop(columns="input")
    # A plain count of rows says nothing.
    has_index = any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index)
    levels = list(frame.index.names) if has_index else []
    columns = [_heading(column) for column in frame.columns]
    numbers = [pd.api.types.is_any_real_numeric_dtype(kind) for kind in frame.dtypes]
    prefix = f"{frame.columns.name}: " if frame.columns.name else ""

    def row(index: Any, *values: Any) -> list[Cell]:
        labels = (index if len(levels) > 1 else [index])[: len(levels)]
        texts = iter(told_apart([value for value in values if isinstance(value, str) and value]))
        values = tuple(next(texts) if isinstance(value, str) and value else value for value in values)
        return [
            *(excerpt(json_form(label)) for label in labels),
            *(
                number(None if pd.isna(value) else value, column) if is_number else _cell(value)
                for value, column, is_number in zip(values, columns, numbers, strict=True)
            ),
        ]

    return Sheet(
        [*map(_heading, levels), *(prefix + column for column in columns)],
        [False] * len(levels) + numbers,
        (row(*values) for values in frame.head(most_rows).itertuples(name=None)),
        0 if frame.empty else len(frame),
        "the DataFrame itself",
    )


def _repeats_its_ids(frame: pd.DataFrame) -> bool:
    if frame.index.name != "id" or list(frame.columns).count("input") != 1:
        return False
    return all(isinstance(input, str) and is_named_by(str(id), input) for id, input in frame["input"].items())


def _heading(name: Any) -> str:
    return "" if name is None else " ".join(map(str, name)) if isinstance(name, tuple) else str(name)


def _cell(value: Any) -> Cell:
    if value is None or value is pd.NA or (isinstance(value, Real) and value != value):
        return "–"
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return value or "–"
    form = json_form(value)
    return "" if form == "" else excerpt(form)
