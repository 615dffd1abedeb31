"""Naming a run's scorers, and applying them to one result."""

import inspect
import math
from collections.abc import Iterable, Mapping
from functools import partial
from numbers import Real
from operator import itemgetter
from typing import Any

from caseflip._base.errors import EvalError, counted, listing
from caseflip._base.jsonform import describe_error, json_form
from caseflip._model.active import ActiveCase
from caseflip._model.case import Case
from caseflip._model.result import Result, Row, Score
from caseflip._run.waiting import OutOfTime, await_within, call_within
from caseflip._scorers.builtin import Builtin, Scorer, Unmeasured
from caseflip.scorers import exact

Scorers = Scorer | Iterable[Scorer] | Mapping[str, Scorer] | None

_PASSED = itemgetter("passed")


def name_scorers(scorers: Scorers) -> dict[str, Scorer]:
    if scorers is None or callable(scorers):
        scorers = [scorers or exact]
    if isinstance(scorers, str) or not isinstance(scorers, Iterable):
        raise EvalError(f"scorers must be a list or a dict of functions, not {type(scorers).__name__}.")
    named = {str(name): scorer for name, scorer in scorers.items()} if isinstance(scorers, Mapping) else _named(scorers)
    if not named:
        raise EvalError("There are no scorers, so every case would pass. Give at least one.")
    for name, scorer in named.items():
        _check_shape(name, scorer)
    return named


def _named(scorers: Iterable[Scorer]) -> dict[str, Scorer]:
    named: dict[str, Scorer] = {}
    for scorer in scorers:
        function = scorer.func if isinstance(scorer, partial) else scorer
        stem = (
            function.name if isinstance(function, Builtin) else getattr(function, "__name__", type(function).__name__)
        )
        name = stem = stem.strip("<>")
        number = 1
        while name in named:
            number += 1
            name = f"{stem}_{number}"
        named[name] = scorer
    return named


def _check_shape(name: str, scorer: Any) -> None:
    if getattr(scorer, "__module__", "").startswith("caseflip.") and inspect.isfunction(scorer):
        raise EvalError(f"scorers.{scorer.__name__} makes a scorer. Call it: scorers.{scorer.__name__}(...).")
    try:
        inspect.signature(scorer).bind(None, None)
    except (TypeError, ValueError):
        raise EvalError(f'The scorer "{name}" must be a function of (case, result).') from None


def check_cases(scorers: dict[str, Scorer], cases: list[Case]) -> None:
    for name, scorer in scorers.items():
        if isinstance(scorer, Builtin):
            lacking = {case.id: need for case in cases if (need := scorer.lacks(case))}
            if lacking:
                raise EvalError(
                    f'The scorer "{name}" needs {next(iter(lacking.values()))}, which is missing from '
                    f"{counted(len(lacking), 'case')}: {listing(lacking, 5)}. Add it, name its field "
                    "(expected=... or --expected-field), or choose other scorers."
                )


def score(row: Row, active: ActiveCase, scorers: dict[str, Scorer], timeout: float | None = None) -> None:
    """Fill in `scores`, `passed` and `unmeasured`."""
    scores: dict[str, Row] = {}
    if row["status"] != "ok":
        scores = {name: {"value": 0.0, "passed": False, "note": f"not scored: {row['status']}"} for name in scorers}
    elif not active.unmeasured:
        for name, scorer in scorers.items():
            active.scorer = name
            given = (active.case, Result(row)) if isinstance(scorer, Builtin) else _copies(active.case, row)
            try:
                returned = scorer(*given) if timeout is None else _ask(scorer, *given, timeout)
                scores[name] = _stored(returned)
            except (Exception, SystemExit) as error:
                active.unmeasured = active.unmeasured or _why_unmeasured(name, error)
    row["scores"] = scores
    row["passed"] = not active.unmeasured and all(map(_PASSED, scores.values()))
    if active.unmeasured:
        row["unmeasured"] = active.unmeasured


def _copies(case: Case, row: Row) -> tuple[Case, Result]:
    """A scorer that sorts or pops what it is given must not change the record, the set or the next scorer's view."""
    return Case(**_copied(vars(case))), Result(_copied(row))


def _copied(value: Any) -> Any:
    # Containers only: a case may hold a client or a lock, which cannot be copied.
    if type(value) is dict:
        return {key: _copied(item) for key, item in value.items()}
    if type(value) is list:
        return [_copied(item) for item in value]
    return set(value) if type(value) is set else value


def _ask(scorer: Scorer, case: Case, result: Result, timeout: float) -> Any:
    return call_within(lambda: _awaited(scorer(case, result)), timeout)


def _awaited(returned: Any) -> Any:
    return await_within(returned, None) if inspect.iscoroutine(returned) else returned


def _stored(returned: Any) -> Row:
    if type(returned) is not bool:
        returned = _awaited(returned)
        if isinstance(returned, Score):
            return _stored_score(returned)
        # NumPy's booleans become Python's here.
        if type(form := json_form(returned)) is not bool:
            raise Unmeasured(f"it returned {type(returned).__name__}, not True, False or a Score")
        returned = form
    return {"value": float(returned), "passed": returned}


def _stored_score(found: Score) -> Row:
    value, passed = json_form(found.value), json_form(found.passed)
    if not isinstance(value, Real) or not math.isfinite(value) or type(passed) is not bool:
        raise Unmeasured(f"a Score takes a finite number and passed=True or False, not {found!r}")
    return {"value": float(value), "passed": passed} | ({"note": str(found.note)} if found.note else {})


def _why_unmeasured(name: str, error: BaseException) -> str:
    if isinstance(error, OutOfTime):
        return f'The scorer "{name}" ran past the timeout.'
    if isinstance(error, Unmeasured):
        return f'The scorer "{name}" could not tell: {error}'
    return f'The scorer "{name}" raised {describe_error(error)}'
