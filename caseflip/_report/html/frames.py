"""A view's DataFrame as a table in which nothing is cut off or taken for markup."""

from numbers import Real
from typing import Any

import pandas as pd
from markupsafe import Markup

from caseflip._base.jsonform import json_form
from caseflip._compare.lookalikes import told_apart
from caseflip._report.html.case_tables import is_named_by
from caseflip._report.html.markup import Room, Table, fold, names, note, text

_UNFOLDED_NAMES = 3
_TEXT_COLUMNS_ON_A_PHONE = 2


def frame_table(frame: pd.DataFrame, room: Room, where: str, unfolded: int = 10) -> Markup:
    if frame.empty:
        return note("None.")
    if _repeats_its_ids(frame):
        frame = frame.drop(columns="input")
    # A plain count of rows says nothing.
    has_index = any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index)
    levels = list(frame.index.names) if has_index else []
    columns = [_heading(column) for column in frame.columns]
    numbers = [pd.api.types.is_any_real_numeric_dtype(kind) for kind in frame.dtypes]
    headings = [*map(_heading, levels), *columns]
    if frame.columns.name:
        headings[len(levels) :] = [f"{frame.columns.name}: {column}" for column in columns]
    table = Table(
        headings,
        frozenset(len(levels) + place for place, is_number in enumerate(numbers) if is_number),
        kind="stack" if len(headings) - sum(numbers) > _TEXT_COLUMNS_ON_A_PHONE else "",
        unfolded=unfolded,
    )

    def row(index: Any, *values: Any) -> list[str]:
        labels = (index if len(levels) > 1 else [index])[: len(levels)]
        texts = iter(told_apart([value for value in values if isinstance(value, str) and value]))
        values = tuple(next(texts) if isinstance(value, str) and value else value for value in values)
        return [
            *(text(json_form(label)) for label in labels),
            *(
                _number(value, column) if is_number else _value(value, room, where)
                for value, column, is_number in zip(values, columns, numbers, strict=True)
            ),
        ]

    rows = (row(*values) for values in frame.head(room.rows).itertuples(name=None))
    return table.of(rows, len(frame), room, where)


def _repeats_its_ids(frame: pd.DataFrame) -> bool:
    if frame.index.name != "id" or list(frame.columns).count("input") != 1:
        return False
    return all(isinstance(input, str) and is_named_by(str(id), input) for id, input in frame["input"].items())


def _heading(name: Any) -> str:
    return "" if name is None else " ".join(map(str, name)) if isinstance(name, tuple) else str(name)


def _number(value: Any, column: str) -> str:
    if pd.isna(value):
        return "unknown" if column.endswith(("tokens", "money")) else "–"
    sign = "+" if value and column in ("delta", "growth", "net") else ""
    if column == "growth" or column.endswith(("accuracy", "pass_rate")):
        return format(value, sign + ".1%")
    if float(value).is_integer():
        return format(int(value), sign + ",")
    return format(value, sign + (",.2f" if abs(value) >= 1 else ".3g"))


def _value(value: Any, room: Room, where: str) -> str:
    if value is None or value is pd.NA or (isinstance(value, Real) and value != value):
        return "–"
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        if len(value) > _UNFOLDED_NAMES:
            return fold(f"{len(value):,}", names(value, room, where))
        return Markup("<br>").join(map(text, value)) or "–"
    form = json_form(value)
    return "" if form == "" else text(form)
