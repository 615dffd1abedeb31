"""What counts as a scorer, and as something that a scorer may return."""

import inspect
import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

from caseflip._base.errors import EvalError
from caseflip._base.jsonform import json_form
from caseflip._model.score import Score
from caseflip._scorers.builtin import Unmeasured


def check_shape(name: str, scorer: Any) -> None:
    if getattr(scorer, "__module__", "").startswith("caseflip.") and inspect.isfunction(scorer):
        raise EvalError(f"scorers.{scorer.__name__} makes a scorer. Call it: scorers.{scorer.__name__}(...).")
    try:
        inspect.signature(scorer).bind(None, None)
    except (TypeError, ValueError):
        raise EvalError(f'The scorer "{name}" must be a function of (case, result).') from None


def checked(returned: Any) -> Score | bool:
    if isinstance(returned, Score):
        return _checked_score(returned)
    if isinstance(returned, Mapping) and "score" in returned:
        return _from_evaluator(returned)
    # NumPy's booleans become Python's here.
    if not isinstance(form := json_form(returned), bool):
        raise Unmeasured(f"it returned {type(returned).__name__}, not True, False or a Score")
    return form


def _checked_score(found: Score) -> Score:
    value, passed = json_form(found.value), json_form(found.passed)
    if not isinstance(value, Real) or not math.isfinite(value) or type(passed) is not bool:
        raise Unmeasured(f"a Score takes a finite number and passed=True or False, not {found!r}")
    return Score(float(value), passed=passed, note=str(found.note or ""))


def _from_evaluator(returned: Mapping[str, Any]) -> Score:
    """What an evaluator of agentevals or openevals returns."""
    if not isinstance(passed := json_form(returned["score"]), bool):
        raise Unmeasured(
            f'its "score" is {passed!r}, not True or False. For a number, return Score(value, passed=...), '
            "which says where the threshold is"
        )
    return Score(float(passed), passed=passed, note=str(returned.get("comment") or ""))
