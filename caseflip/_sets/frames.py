"""DataFrames. Texts are cleaned as in any table; other values keep their types."""

from typing import Any

import pandas as pd

from caseflip._base.errors import EvalError, listing
from caseflip._sets.records import Record, Records, clean


def frame_records(frame: pd.DataFrame) -> Records:
    if not isinstance(frame, pd.DataFrame):
        raise EvalError(f"from_frame takes a pandas DataFrame, not {type(frame).__name__}.")
    labels = list(frame.index)
    if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(named)
    names = [clean(str(column)) for column in frame.columns]
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise EvalError(f"The frame has several columns called {listing(repeated)}. Give each its own name.")
    numbered: list[tuple[object, Record]] = []
    for label, row in zip(labels, frame.itertuples(index=False, name=None), strict=True):
        cells = zip(names, map(_cell, row), strict=True)
        if record := {name: cell for name, cell in cells if cell is not None}:
            numbered.append((label, record))
    return Records("The frame", "row", names, numbered)


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return clean(value) or None
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return None
    return value.tolist() if hasattr(value, "tolist") else value
