"""One row for each case."""

from collections.abc import Sequence

import pandas as pd

from caseflip._base.errors import EvalError, listing, suggestion
from caseflip._base.jsonform import ABSENT, Json, look_up
from caseflip._base.memory import collector_paused
from caseflip._compare.comparison import Comparison
from caseflip._compare.comparison_data import ComparisonData
from caseflip._compare.pairs import COUNTERS, Pair
from caseflip._model.run import Run
from caseflip._model.run_data import RunData
from caseflip._summary.case_table import pair_columns, pair_rows, run_columns, run_rows
from caseflip._summary.picks import cheaper_pairs, differently_failing_pairs, in_reading_order, rerouted_pairs
from caseflip.views._frames import Source, frame, require, require_choice


def cases(source: Source, *, state: str | Sequence[str] = ()) -> pd.DataFrame:
    """Every case of a run, in the set's order, or of a comparison, with the newly broken ones first.

    `state` names keys or dotted paths of the final state to add as columns.
    """
    data = require(source, Run, Comparison)
    fields = [state] if isinstance(state, str) else list(state)
    runs = [data] if isinstance(data, RunData) else [data.old, data.new]
    _check_fields(fields, [result.state for run in runs for result in run.results if fields])
    if isinstance(data, RunData):
        return _run_cases(data, fields)
    return _pair_cases(data, in_reading_order(data), fields)


def rerouted(comparison: Comparison) -> pd.DataFrame:
    """The cases that gave the same answer by a different path."""
    data = require(comparison, Comparison)
    return _pair_cases(data, rerouted_pairs(data))


def failing_differently(comparison: Comparison) -> pd.DataFrame:
    """The cases that still fail, but with another answer or status."""
    data = require(comparison, Comparison)
    return _pair_cases(data, differently_failing_pairs(data))


def cheaper_and_broken(comparison: Comparison, *, counter: str = "calls") -> pd.DataFrame:
    """The newly broken cases that also spent less: a saving that may be work left undone."""
    data = require(comparison, Comparison)
    require_choice("counter", counter, COUNTERS)
    return _pair_cases(data, cheaper_pairs(data, counter))


def _run_cases(run: RunData, fields: list[str]) -> pd.DataFrame:
    columns, numbers = run_columns(run, fields)
    with collector_paused():
        return frame(run_rows(run, fields), columns, index="id", numbers=numbers, flags=["passed"])


def _pair_cases(comparison: ComparisonData, pairs: list[Pair], fields: Sequence[str] = ()) -> pd.DataFrame:
    columns, numbers = pair_columns(comparison, fields)
    with collector_paused():
        rows = pair_rows(comparison, pairs, fields)
        return frame(rows, columns, index="id", numbers=numbers, flags=["path_changed"])


def _check_fields(fields: list[str], states: list[Json]) -> None:
    for field in fields:
        if states and all(look_up(state, str(field)) is ABSENT for state in states):
            keys = sorted({key for state in states if isinstance(state, dict) for key in state})
            raise EvalError(
                f'No final state has "{field}". Their keys are {listing(keys, 30)}.{suggestion(str(field), keys)}'
            )
