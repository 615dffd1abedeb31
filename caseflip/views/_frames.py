"""What all the views share: checking their arguments, and making DataFrames that keep values as they are."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, overload

import pandas as pd

from caseflip._base.errors import EvalError, listing, suggestion
from caseflip._compare.comparison import Comparison
from caseflip._compare.comparison_data import ComparisonData
from caseflip._model.run import Run
from caseflip._model.run_data import RunData
from caseflip._summary.node_counts import Repeats
from caseflip._summary.picks import covered_cases

Source = Run | Comparison
SourceData = RunData | ComparisonData
CHANGE = ("old", "new", "delta", "growth")


@overload
def require(given: Run, kind: type[Run], /) -> RunData: ...
@overload
def require(given: Comparison, kind: type[Comparison], /) -> ComparisonData: ...
@overload
def require(given: Source, kind: type[Run], other_kind: type[Comparison], /) -> SourceData: ...
def require(given: Source, *kinds: type) -> SourceData:
    """The inner object of `given`, which must be of one of `kinds`."""
    if not isinstance(given, kinds):
        wanted = " or ".join(f"a {kind.__name__}" for kind in kinds)
        raise EvalError(
            f"This view takes {wanted}, not {type(given).__name__}. Run.load(path) reads a run, "
            "compare(old, new) makes a comparison, and a comparison's runs are .old and .new."
        )
    return given.__inner__()


def require_runs(runs: Iterable[Run], view: str) -> Iterator[RunData]:
    """One at a time, so that a generator can load them as they are needed."""
    is_empty = True
    for run in runs if isinstance(runs, Iterable) and not isinstance(runs, str) else ():
        is_empty = False
        yield require(run, Run)
    if is_empty:
        raise EvalError(f"{view} takes a list of Runs, with the oldest first. Run.load(path) reads one.")


def require_choice(name: str, given: object, choices: Collection[str]) -> None:
    if not isinstance(given, str) or given not in choices:
        raise EvalError(f"{name} is one of {listing(choices, 20)}, not {given!r}.{suggestion(str(given), choices)}")


def frame(
    rows: Iterable[Mapping[str, Any]],
    columns: Sequence[str],
    *,
    index: str | None = None,
    numbers: Collection[str] = (),
    flags: Collection[str] = (),
) -> pd.DataFrame:
    """Columns outside `numbers` and `flags` hold objects, or pandas would turn the answer 3 into 3.0."""
    rows = list(rows)
    table = {}
    for column in columns:
        values = [row.get(column) for row in rows]
        kind = _number_type(values) if column in numbers else "boolean" if column in flags else "object"
        table[column] = pd.Series(values, dtype=kind)
    return pd.DataFrame(table).set_index(index) if index else pd.DataFrame(table)


def _number_type(values: list[Any]) -> str:
    kinds = set(map(type, values))
    plain = "float64" if float in kinds else "int64"
    # Capitalised, these types can hold <NA>, which is how an unknown count shows.
    return plain.capitalize() if type(None) in kinds else plain


def change(old: float | None, new: float | None) -> dict[str, float | None]:
    if old is None or new is None:
        return {"old": old, "new": new, "delta": None, "growth": None}
    return {"old": old, "new": new, "delta": new - old, "growth": new / old - 1 if old else None}


def sides(source: Source) -> dict[str, list[Repeats]]:
    return covered_cases(require(source, Run, Comparison))
