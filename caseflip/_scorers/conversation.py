"""Scorers for an agent's dealings with a person: the turns of a conversation, and pauses for approval."""

import copy
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

from caseflip._base.errors import EvalError, counted, listing
from caseflip._base.jsonform import Json
from caseflip._base.wrapping import inner
from caseflip._model.case import Case
from caseflip._model.events import Turn
from caseflip._model.result import Result
from caseflip._model.result_data import ResultData
from caseflip._model.score import Score
from caseflip._scorers.builtin import Builtin, Scorer, Unmeasured, tags_of
from caseflip._scorers.expectations import part, part_or_whole
from caseflip._scorers.returned import check_shape, checked
from caseflip._sets.cells import list_in


class TurnData(ResultData):
    """One turn as a result of its own. A judge also needs what was said before it."""

    __slots__ = ("earlier", "whole")

    def __init__(self, whole: ResultData, number: int, earlier: list[Turn]) -> None:
        super().__init__(whole.of_turn(number).stored)
        self.earlier, self.whole = earlier, whole


def dialogue(result: ResultData) -> list[dict[str, Json]]:
    """For a judge, what was said up to this result's answer. Empty where that is one input and its answer."""
    earlier = result.earlier if isinstance(result, TurnData) else []
    turns = earlier + result.turns if earlier or result.is_conversation else []
    return [{"user": turn.input, "assistant": turn.answer} for turn in turns]


def each_turn(scorer: Scorer) -> Builtin:
    """Apply `scorer` to each turn. The case expects a list with one item for each turn, where None skips one.

    The list is `expected["turns"]`, or the whole expected value. The score is the mean over the scored turns.
    """
    check_shape("each_turn", scorer)

    def score(case: Case, result: Result) -> Any:
        expected = _expectations(case)
        returned = _returned(scorer, case, result, expected)
        found: dict[int, Score] = {}
        for number, value in returned:
            if inspect.isawaitable(value):
                return finish(found, (number, value), returned, expected, result)
            found[number] = _as_score(number, value)
        return _together(found, expected, len(result.turns))

    async def finish(
        found: dict[int, Score],
        first: tuple[int, Any],
        rest: Iterator[tuple[int, Any]],
        expected: list[Json],
        result: Result,
    ) -> Score:
        for number, value in chain([first], rest):
            found[number] = _as_score(number, await value if inspect.isawaitable(value) else value)
        return _together(found, expected, len(result.turns))

    def lacks(case: Case) -> str | None:
        expected = _expectations(case)
        if all(item is None for item in expected):
            return "a list with an expectation for each turn (null skips a turn)"
        for number, item in enumerate(expected, start=1):
            if item is not None and isinstance(scorer, Builtin) and (need := scorer.lacks(_of_turn(case, None, item))):
                return f"{need} for turn {number}"
        return None

    return Builtin("each_turn", 1, {}, score, lacks, inner=scorer, tags=tags_of(scorer))


def _expectations(case: Case) -> list[Json]:
    listed = list_in(part_or_whole(case, "turns"))
    return listed if isinstance(listed, list) else []


def _of_turn(case: Case, input: Json, expected: Json) -> Case:
    # A shallow copy keeps the very `extra` that the run handed over.
    one = copy.copy(case)
    vars(one).update(input=input, expected=expected)
    return one


def _returned(scorer: Scorer, case: Case, result: Result, expected: list[Json]) -> Iterator[tuple[int, Any]]:
    turns = result.turns
    for number, (turn, item) in enumerate(zip(turns, expected, strict=False)):
        if item is not None:
            with _naming(number):
                returned = scorer(
                    _of_turn(case, turn.input, item), Result(TurnData(inner(result), number, turns[:number]))
                )
            yield number, returned


@contextmanager
def _naming(number: int) -> Iterator[None]:
    try:
        yield
    except Unmeasured as error:
        raise Unmeasured(f"in turn {number + 1}, {error}") from error


def _as_score(number: int, returned: Any) -> Score:
    with _naming(number):
        found = checked(returned)
    return Score(float(found), passed=found) if isinstance(found, bool) else found


def _together(found: dict[int, Score], expected: list[Json], turns: int) -> Score:
    notes = [f"turn {number + 1}: {score.note or 'failed'}" for number, score in found.items() if not score.passed]
    wanted = [number for number, item in enumerate(expected) if item is not None]
    if wanted[-1] >= turns:
        notes.append(f"turn {wanted[len(found)] + 1}: the conversation ended after {counted(turns, 'turn')}")
    elif turns > len(expected):
        notes.append(f"turn {len(expected) + 1}: the case expects only {counted(len(expected), 'turn')}")
    value = sum(score.value for score in found.values()) / (len(wanted) + max(0, turns - len(expected)))
    return Score(value, passed=not notes, note="; ".join(notes))


def pauses(times: int = 1) -> Builtin:
    """The graph paused for a person exactly `times` times. A case may give its own number as `expected["pauses"]`."""
    if type(times) is not int or times < 0:
        raise EvalError(f"pauses takes a whole number, 0 or more, not {times!r}.")

    def wanted(case: Case) -> int | None:
        own = part(case, "pauses")
        return times if own is None else int(own) if str(own).isdecimal() else None

    def score(case: Case, result: Result) -> Score:
        if (found := result.pauses) is None:
            raise Unmeasured("this run was stored before pauses were recorded. Run the graph again.")
        if len(found) == wanted(case):
            return Score(1.0, passed=True)
        nodes = f" (in {listing(dict.fromkeys(pause.node for pause in found), 5)})" if found else ""
        return Score(0.0, passed=False, note=f"paused {counted(len(found), 'time')}{nodes}, not {wanted(case)}")

    def lacks(case: Case) -> str | None:
        return 'a whole number as expected["pauses"]' if wanted(case) is None else None

    return Builtin("pauses", 1, {"times": times}, score, lacks)
