"""Naming a run's scorers, and applying them to one result."""

import inspect
import math
from collections.abc import Iterable, Mapping
from functools import partial
from numbers import Real
from typing import Any

from caseflip._base.errors import EvalError, counted, listing
from caseflip._base.jsonform import copied, describe_error, json_form
from caseflip._model.active import ActiveCase
from caseflip._model.case import Case
from caseflip._model.draft import Draft
from caseflip._model.result import Result, Score
from caseflip._run.waiting import OutOfTime, await_within, call_within
from caseflip._scorers.builtin import Builtin, Scorer, Unmeasured
from caseflip._scorers.equality import exact

Scorers = Scorer | Iterable[Scorer] | Mapping[str, Scorer] | None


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


def score(draft: Draft, active: ActiveCase, scorers: dict[str, Scorer], timeout: float | None = None) -> None:
    """Fill in `scores`, `passed` and `unmeasured`."""
    result = draft.result
    scores: dict[str, Score | bool] = {}
    if result.status != "ok":
        scores = dict.fromkeys(scorers, Score(0.0, passed=False, note=f"not scored: {result.status}"))
    elif not active.unmeasured:
        for name, scorer in scorers.items():
            active.scorer = name
            given = (active.case, result) if isinstance(scorer, Builtin) else _copies(active.case, result)
            try:
                returned = scorer(*given) if timeout is None else _ask(scorer, *given, timeout)
                scores[name] = returned if type(returned) is bool else _checked(_awaited(returned))
            except (Exception, SystemExit) as error:
                active.unmeasured = active.unmeasured or _why_unmeasured(name, error)
    draft.set_scores(scores, active.unmeasured)


def _copies(case: Case, result: Result) -> tuple[Case, Result]:
    """A scorer that sorts or pops what it is given must not change the record, the set or the next scorer's view."""
    return Case(**copied(vars(case))), result._copy()


def _ask(scorer: Scorer, case: Case, result: Result, timeout: float) -> Any:
    return call_within(lambda: _awaited(scorer(case, result)), timeout)


def _awaited(returned: Any) -> Any:
    return await_within(returned, None) if inspect.iscoroutine(returned) else returned


def _checked(returned: Any) -> Score | bool:
    if isinstance(returned, Score):
        return _checked_score(returned)
    # NumPy's booleans become Python's here.
    if not isinstance(form := json_form(returned), bool):
        raise Unmeasured(f"it returned {type(returned).__name__}, not True, False or a Score")
    return form


def _checked_score(found: Score) -> Score:
    value, passed = json_form(found.value), json_form(found.passed)
    if not isinstance(value, Real) or not math.isfinite(value) or type(passed) is not bool:
        raise Unmeasured(f"a Score takes a finite number and passed=True or False, not {found!r}")
    return Score(float(value), passed=passed, note=str(found.note or ""))


def _why_unmeasured(name: str, error: BaseException) -> str:
    if isinstance(error, OutOfTime):
        return f'The scorer "{name}" ran past the timeout.'
    if isinstance(error, Unmeasured):
        return f'The scorer "{name}" could not tell: {error}'
    return f'The scorer "{name}" raised {describe_error(error)}'
