"""The rows of the table of cases, for `views.cases` and for cases.csv."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean
from typing import Any

from caseflip._base.jsonform import ABSENT, look_up
from caseflip._compare.comparison_data import ComparisonData
from caseflip._compare.pairs import COUNTERS, Pair
from caseflip._model.result_data import ResultData
from caseflip._model.run_data import RunData
from caseflip._summary.node_counts import Repeats, by_case
from caseflip._summary.picks import mean, mean_count, mean_score, shown_repeat, shown_results, why_retired
from caseflip._summary.routes import route_of, route_text
from caseflip._summary.sentences import cause_sentence, endings_in_words, why_it_failed

_CASE = ("input", "expected", "tags", "reason")


def run_columns(run: RunData, fields: Sequence[str]) -> tuple[list[str], list[str]]:
    """All the columns, and those of them that hold numbers."""
    measures, numbers = _measure_columns(list(run.header.scorers), fields)
    return ["id", "passed", *_CASE[:2], *measures, *_CASE[2:]], numbers


def run_rows(run: RunData, fields: Sequence[str]) -> Iterator[dict[str, Any]]:
    scorers = list(run.header.scorers)
    for id, results in by_case(run).items():
        row = {"id": id, "passed": all(result.passed for result in results)} | _case_columns(results[0])
        yield row | _measures(results, shown_repeat(results), scorers, fields)


def pair_columns(comparison: ComparisonData, fields: Sequence[str] = ()) -> tuple[list[str], list[str]]:
    """All the columns, and those of them that hold numbers."""
    measures, numbers = (
        [f"{side}_{name}" for name in names for side in ("old", "new")]
        for names in _measure_columns(list(comparison.new.header.scorers), fields)
    )
    return ["id", "outcome", *_CASE[:2], *measures, "path_changed", "cause", "worsened", *_CASE[2:]], numbers


def pair_rows(
    comparison: ComparisonData, pairs: Iterable[Pair], fields: Sequence[str] = ()
) -> Iterator[dict[str, Any]]:
    scorers = list(comparison.new.header.scorers)
    moved = {change.id for change in comparison.path_changes}
    shared = {pair.id for pair in comparison.shared}
    causes = {id: str(cause_sentence(cause)) for cause in comparison.causes for id in cause.ids}
    for pair in pairs:
        row: dict[str, Any] = {"id": pair.id, "outcome": pair.outcome, "cause": causes.get(pair.id)}
        row["worsened"] = str(pair.how) or None
        row["path_changed"] = pair.id in moved if pair.id in shared else None
        sides = zip(("old", "new"), (pair.old, pair.new), shown_results(pair), strict=True)
        for side, results, shown in sides:
            if shown is not None:
                row |= _case_columns(shown)
                measures = _measures(results, shown, scorers, fields)
                row |= {f"{side}_{name}": value for name, value in measures.items()}
        if pair.outcome == "retired":
            row["new_why"] = why_retired(comparison, pair.id)
        yield row


def _case_columns(result: ResultData) -> dict[str, Any]:
    case = result.case
    return {"input": case.input, "expected": case.expected, "tags": list(case.tags), "reason": case.reason}


def _measure_columns(scorers: list[str], fields: Sequence[str]) -> tuple[list[str], list[str]]:
    numbers = ["pass_rate", *(f"score_{name}" for name in scorers), *COUNTERS, "estimated_tokens"]
    return ["answer", "status", "why", "endings", "path", *numbers, *(f"state_{field}" for field in fields)], numbers


def _measures(results: Repeats, shown: ResultData, scorers: list[str], fields: Sequence[str]) -> dict[str, Any]:
    found = {f"state_{field}": look_up(shown.state, field) for field in fields}
    return {
        "answer": shown.answer,
        "status": shown.status,
        "why": why_it_failed(shown),
        "endings": endings_in_words(results),
        "path": route_text(route_of(shown)),
        "pass_rate": fmean([result.passed for result in results]),
        **{f"score_{name}": mean_score(results, name) for name in scorers},
        **{counter: mean_count(results, counter) for counter in COUNTERS},
        "estimated_tokens": mean([result.estimated_tokens for result in results]),
        **{name: None if value is ABSENT else value for name, value in found.items()},
    }
