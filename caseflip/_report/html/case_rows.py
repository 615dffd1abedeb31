"""A case as one row of a table: what went in, and what came out by which path."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from caseflip._base.jsonform import Json, JsonObject
from caseflip._base.text import as_text
from caseflip._compare.pairs import Pair
from caseflip._model.case import Case
from caseflip._model.messages import messages_in, text_of
from caseflip._model.result_data import ResultData
from caseflip._report.html.room import Excerpt, diverging, excerpt
from caseflip._report.notes import passes
from caseflip._report.overview import Overview
from caseflip._scorers.snapshot import SNAPSHOT, has_snapshot, snapshot
from caseflip._summary.lookalikes import told_apart
from caseflip._summary.node_counts import Repeats, bad_endings
from caseflip._summary.picks import shown_repeat, shown_results, why_retired
from caseflip._summary.routes import Route, RouteChange, route_of
from caseflip._summary.sentences import answer_or_ending, endings_in_words, why_it_failed


class RowSide(NamedTuple):
    """One version's side of the row. `marked` holds the places on `route` that the other version lacks."""

    result: ResultData
    answer: Excerpt
    notes: list[Excerpt]
    route: Route
    marked: Collection[int]


class CaseRow(NamedTuple):
    """`inputs` and `expected` have two values where the case was edited. A side that did not run has a text or None."""

    id: str
    inputs: list[Excerpt]
    notes: list[str]
    expected: list[Excerpt]
    sides: list[RowSide | str | None]


def pair_row(overview: Overview, pair: Pair) -> CaseRow:
    shown = shown_results(pair)
    ran = [result for result in shown if result]
    values = told_apart([*(result.answer if result else None for result in shown), *_expectations(ran)])
    routes = [route_of(result) if result else () for result in shown]
    differs = len(ran) == 2 and routes[0] != routes[1]
    marks = RouteChange(routes[0], routes[1], []).differing() if differs else (set(), set())
    answers = diverging(*values[:2]) if len(ran) == 2 else map(excerpt, values)
    sides: list[RowSide | str | None] = [
        _ending(result, answer, results, route, marked) if result else None
        for result, answer, results, route, marked in zip(
            shown, answers, (pair.old, pair.new), routes, marks, strict=False
        )
    ]
    if pair.outcome == "retired":
        sides[1] = why_retired(overview.comparison, pair.id) or "retired"
    notes = [pair.how, pair.why_changed, passes(pair) if pair.new_reruns or pair.open else ""]
    return CaseRow(pair.id, _inputs(pair.id, ran), list(filter(None, notes)), _distinct(values[2:]), sides)


def run_row(results: Repeats) -> CaseRow:
    shown = shown_repeat(results)
    expected, answer = told_apart([*_expectations([shown]), shown.answer])
    side = _ending(shown, excerpt(answer), results, route_of(shown), ())
    return CaseRow(shown.id, _inputs(shown.id, [shown]), [], _distinct([expected]), [side])


def is_named_by(id: str, input: Json) -> bool:
    """A case with no id of its own is named by its text, which need not stand there twice."""
    return as_text(input).split() == id.split()


def asked_in(case: Case) -> Json:
    """Of a recorded turn, only what the user said last. The case's own view has the whole conversation."""
    messages = messages_in(case.input) if has_snapshot(case) and isinstance(case.input, list) else []
    return (text_of(messages[-1]) if messages else "") or case.input


def _expectations(results: list[ResultData]) -> list[Json]:
    """A snapshot is given as its tools and its answer, unless that would hide an edit to it."""
    cases = [result.case for result in results]
    is_edited = any(case.expected != cases[0].expected for case in cases)
    if is_edited or any(not has_snapshot(case) or snapshot().lacks(case) for case in cases):
        return [case.expected for case in cases]
    return [_gist(case.expected[SNAPSHOT]) for case in cases]


def _gist(wanted: JsonObject) -> str:
    calls = ", ".join(call["name"] for call in wanted["tools"])
    return "\n".join(filter(None, [calls and f"Calls {calls}", as_text(wanted.get("answer") or "")]))


def _inputs(id: str, results: list[ResultData]) -> list[Excerpt]:
    is_edited = any(result.case.input != results[0].case.input for result in results)
    inputs = [result.case.input if is_edited else asked_in(result.case) for result in results]
    return [] if all(is_named_by(id, input) for input in inputs) else _distinct(told_apart(inputs))


def _distinct(values: Sequence[Json]) -> list[Excerpt]:
    return list(dict.fromkeys(map(excerpt, values))) if any(value is not None for value in values) else []


def _ending(shown: ResultData, answer: Excerpt, results: Repeats, route: Route, marked: Collection[int]) -> RowSide:
    notes = [why_it_failed(shown)]
    if len(results) > 1:
        count = f"passed {sum(result.passed for result in results)} of {len(results)}"
        notes = [count, "" if bad_endings([shown]) else notes[0], endings_in_words(results)]
    said = answer if shown.status == "ok" else excerpt(answer_or_ending(shown))
    return RowSide(shown, said, [excerpt(note) for note in notes if note], route, marked)
