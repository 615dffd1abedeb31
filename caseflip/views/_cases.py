"""One row for each case."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean
from typing import Any

import pandas as pd

from caseflip._base.errors import EvalError, listing, suggestion
from caseflip._base.jsonform import Json, canonical
from caseflip._compare.comparison import Comparison
from caseflip._compare.pairs import COUNTERS, Count, Pair, count
from caseflip._compare.sentences import cause_sentence, why_it_failed
from caseflip._compare.tally import Repeats, by_case, tidy
from caseflip._model.result import Result
from caseflip._model.run import Run, collector_paused
from caseflip.views._frames import Source, frame, require, require_choice
from caseflip.views._routes import route_of, route_text

_CASE = ("input", "expected", "tags", "reason")
_ABSENT = object()


def cases(source: Source, *, state: str | Sequence[str] = ()) -> pd.DataFrame:
    """Every case of a run, in the set's order, or of a comparison, with the newly broken ones first.

    `state` names keys or dotted paths of the final state to add as columns.
    """
    require(source, Run, Comparison)
    fields = [state] if isinstance(state, str) else list(state)
    runs = [source] if isinstance(source, Run) else [source.old, source.new]
    _check_fields(fields, [result.state for run in runs for result in run.results if fields])
    if isinstance(source, Run):
        return _run_cases(source, fields)
    return _pair_cases(source, in_reading_order(source), fields)


def rerouted(comparison: Comparison) -> pd.DataFrame:
    """The cases that gave the same answer by a different path."""
    require(comparison, Comparison)
    return _pair_cases(comparison, rerouted_pairs(comparison))


def failing_differently(comparison: Comparison) -> pd.DataFrame:
    """The cases that still fail, but with another answer or status."""
    require(comparison, Comparison)
    return _pair_cases(comparison, differently_failing_pairs(comparison))


def cheaper_and_broken(comparison: Comparison, *, counter: str = "calls") -> pd.DataFrame:
    """The newly broken cases that also spent less: a saving that may be work left undone."""
    require(comparison, Comparison)
    require_choice("counter", counter, COUNTERS)
    return _pair_cases(comparison, cheaper_pairs(comparison, counter))


def in_reading_order(comparison: Comparison) -> list[Pair]:
    return [pair for pairs in comparison._by_outcome.values() for pair in pairs]


def rerouted_pairs(comparison: Comparison) -> list[Pair]:
    moved = {change.id for change in comparison.path_changes}
    return [
        pair
        for pair in in_reading_order(comparison)
        if pair.id in moved and _ending(_usual(pair.old)) == _ending(new := _usual(pair.new)) and new.status == "ok"
    ]


def differently_failing_pairs(comparison: Comparison) -> list[Pair]:
    """With repeats, the usual ending of one run must never occur in the other, or chance alone would be a change."""
    return [
        pair
        for pair in comparison._by_outcome["still_failing"]
        if _ending(_usual(pair.old)) not in map(_ending, pair.new)
        or _ending(_usual(pair.new)) not in map(_ending, pair.old)
    ]


def cheaper_pairs(comparison: Comparison, counter: str) -> list[Pair]:
    def is_cheaper(pair: Pair) -> bool:
        old, new = _mean_count(pair.old, counter), _mean_count(pair.new, counter)
        return old is not None and new is not None and new < old

    return list(filter(is_cheaper, comparison._by_outcome["newly_broken"]))


def _ending(result: Result) -> tuple[str, str]:
    return result.status, canonical(result.answer)


def _usual(results: Repeats) -> Result:
    """A repeat with the commonest ending. The order of the repeats does not decide a tie."""
    if len(results) == 1:
        return results[0]
    counts = Counter(map(_ending, results))
    return min(results, key=lambda result: (-counts[_ending(result)], _ending(result), result.passed))


def shown_repeat(results: Repeats) -> Result:
    """The repeat that needs a look: one that could not be measured, else one that failed, else the first."""
    return min(results, key=lambda result: (not result.unmeasured, result.passed))


def shown_results(pair: Pair) -> tuple[Result | None, Result | None]:
    if pair.old and pair.new and pair.outcome != "unmeasured":
        return (_usual(pair.old), _usual(pair.new)) if pair.old_rate == pair.new_rate else pair.telling()
    return shown_repeat(pair.old) if pair.old else None, shown_repeat(pair.new) if pair.new else None


def why_retired(comparison: Comparison, id: str) -> str:
    return str(comparison.new._header["retired"].get(id) or comparison.old._header["retired"].get(id, ""))


def _run_cases(run: Run, fields: list[str]) -> pd.DataFrame:
    scorers = list(run._header["scorers"])
    rows = (
        {"id": id, **results[0]._row["case"], "passed": all(result.passed for result in results)}
        | _tags_and_reason(results[0])
        | _measures(results, shown_repeat(results), scorers, fields)
        for id, results in by_case(run).items()
    )
    measures, numbers = _measure_columns(scorers, fields)
    columns = ["id", "passed", *_CASE[:2], *measures, *_CASE[2:]]
    with collector_paused():
        return frame(rows, columns, index="id", numbers=numbers, flags=["passed"])


def _pair_cases(comparison: Comparison, pairs: list[Pair], fields: Sequence[str] = ()) -> pd.DataFrame:
    columns, numbers = pair_columns(comparison, fields)
    with collector_paused():
        rows = pair_rows(comparison, pairs, fields)
        return frame(rows, columns, index="id", numbers=numbers, flags=["path_changed"])


def pair_columns(comparison: Comparison, fields: Sequence[str] = ()) -> tuple[list[str], list[str]]:
    """All the columns, and those of them that hold numbers."""
    measures, numbers = (
        [f"{side}_{name}" for name in names for side in ("old", "new")]
        for names in _measure_columns(list(comparison.new._header["scorers"]), fields)
    )
    return ["id", "outcome", *_CASE[:2], *measures, "path_changed", "cause", *_CASE[2:]], numbers


def pair_rows(comparison: Comparison, pairs: Iterable[Pair], fields: Sequence[str] = ()) -> Iterator[dict[str, Any]]:
    scorers = list(comparison.new._header["scorers"])
    moved = {change.id for change in comparison.path_changes}
    shared = {pair.id for pair in comparison._shared}
    causes = {id: cause_sentence(cause) for cause in comparison.causes for id in cause.ids}
    for pair in pairs:
        row: dict[str, Any] = {"id": pair.id, "outcome": pair.outcome, "cause": causes.get(pair.id)}
        row["path_changed"] = pair.id in moved if pair.id in shared else None
        sides = zip(("old", "new"), (pair.old, pair.new), shown_results(pair), strict=True)
        for side, results, shown in sides:
            if shown is not None:
                row |= shown._row["case"] | _tags_and_reason(shown)
                measures = _measures(results, shown, scorers, fields)
                row |= {f"{side}_{name}": value for name, value in measures.items()}
        if pair.outcome == "retired":
            row["new_why"] = why_retired(comparison, pair.id)
        yield row


def _tags_and_reason(result: Result) -> dict[str, Any]:
    case = result._row["case"]
    return {"tags": list(case.get("tags", ())), "reason": case.get("reason", "")}


def _measure_columns(scorers: list[str], fields: Sequence[str]) -> tuple[list[str], list[str]]:
    numbers = ["pass_rate", *(f"score_{name}" for name in scorers), *COUNTERS, "estimated_tokens"]
    return ["answer", "status", "why", "path", *numbers, *(f"state_{field}" for field in fields)], numbers


def _measures(results: Repeats, shown: Result, scorers: list[str], fields: Sequence[str]) -> dict[str, Any]:
    found = {f"state_{field}": _look_up(shown.state, field) for field in fields}
    return {
        "answer": shown.answer,
        "status": shown.status,
        "why": why_it_failed(shown),
        "path": route_text(route_of(shown)),
        "pass_rate": fmean([result.passed for result in results]),
        **{f"score_{name}": mean_score(results, name) for name in scorers},
        **{counter: _mean_count(results, counter) for counter in COUNTERS},
        "estimated_tokens": _mean([result.estimated_tokens for result in results]),
        **{name: None if value is _ABSENT else value for name, value in found.items()},
    }


def mean_score(results: list[Result], scorer: str) -> float | None:
    """A result that did not end `ok` counts as 0. One that could not be measured does not count."""
    values = [
        result._row.get("scores", {}).get(scorer, {}).get("value", 0) if result.status == "ok" else 0
        for result in results
        if not result.unmeasured
    ]
    return fmean(values) if values else None


def _mean_count(results: Repeats, counter: str) -> Count:
    return _mean([count(result._row, counter) for result in results])


def _mean(counts: list[int | None]) -> Count:
    return None if None in counts else tidy(sum(filter(None, counts)) / len(counts))


def _look_up(state: Json, path: str) -> Any:
    if isinstance(state, dict) and path in state:
        return state[path]
    try:
        for part in path.split("."):
            state = state[int(part) if isinstance(state, list) else part]
    except (LookupError, TypeError, ValueError):
        return _ABSENT
    return state


def _check_fields(fields: list[str], states: list[Json]) -> None:
    for field in fields:
        if states and all(_look_up(state, str(field)) is _ABSENT for state in states):
            keys = sorted({key for state in states if isinstance(state, dict) for key in state})
            raise EvalError(
                f'No final state has "{field}". Their keys are {listing(keys, 30)}.{suggestion(str(field), keys)}'
            )
