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
    if _is_evaluation(returned):
        return _from_evaluator(returned)
    if isinstance(returned, list) and returned and all(map(_is_evaluation, returned)):
        return _from_several(returned)
    # NumPy's booleans become Python's here.
    if not isinstance(form := json_form(returned), bool):
        raise Unmeasured(f"it returned {type(returned).__name__}, not True, False or a Score")
    return form


def _checked_score(found: Score) -> Score:
    value, passed = json_form(found.value), json_form(found.passed)
    if not isinstance(value, Real) or not math.isfinite(value) or type(passed) is not bool:
        raise Unmeasured(f"a Score takes a finite number and passed=True or False, not {found!r}")
    return Score(float(value), passed=passed, note=str(found.note or ""))


def _is_evaluation(returned: Any) -> bool:
    return isinstance(returned, Mapping) and "score" in returned


def _from_evaluator(returned: Mapping[str, Any]) -> Score:
    """What an evaluator of agentevals or openevals returns."""
    found = json_form(returned["score"])
    # Its JSON match gives the share that matches. Any other number may be a grade, of which 1 is the worst.
    is_share = str(returned.get("key")).startswith("json_match:") and isinstance(found, Real) and 0 <= float(found) <= 1
    if not isinstance(found, bool) and not is_share:
        raise Unmeasured(
            f'its "score" is {found!r}, not True or False. For a number, return Score(value, passed=...), '
            "which says where the threshold is"
        )
    return Score(float(found), passed=found == 1, note=str(returned.get("comment") or ""))


def _from_several(returned: list[Mapping[str, Any]]) -> Score:
    scores = list(map(_from_evaluator, returned))
    notes = [
        f"{one.get('key', 'a result')}: {score.note or 'failed'}"
        for one, score in zip(returned, scores, strict=True)
        if not score.passed
    ]
    return Score(sum(score.value for score in scores) / len(scores), passed=not notes, note="; ".join(notes))
