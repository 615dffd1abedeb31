"""A scorer for answers that are numbers, however they are written."""

import math
from fractions import Fraction

from caseflip._base.errors import EvalError
from caseflip._base.jsonform import Json
from caseflip._base.text import as_text, one_line
from caseflip._model.case import Case
from caseflip._model.result import Result
from caseflip._model.score import Score
from caseflip._scorers.builtin import Builtin
from caseflip._scorers.expectations import part_or_whole
from caseflip._scorers.notation import Number, numbers_in
from caseflip._scorers.texts import answer_text


def number(*, abs_tol: float = 0, rel_tol: float = 0) -> Builtin:
    """The last number in the answer is the expected one: `expected["answer"]`, or the whole expected value.

    "1,000" is 1000, and "20%" is 0.2 or 20. It may be off by `abs_tol`, or by the fraction `rel_tol` of the
    expected number.
    """
    for name, tolerance in {"abs_tol": abs_tol, "rel_tol": rel_tol}.items():
        if isinstance(tolerance, bool) or not isinstance(tolerance, int | float) or not 0 <= tolerance < math.inf:
            raise EvalError(f"number: {name}= takes a number, 0 or more, not {tolerance!r}.")

    def score(case: Case, result: Result) -> Score:
        wanted, found = _expected(case), _numbers_in(result.answer, answer_text(result))
        assert wanted is not None and wanted.value is not None
        allowed = max(Fraction(str(abs_tol)), Fraction(str(rel_tol)) * abs(wanted.value))
        if found and any(abs(value - wanted.value) <= allowed for value in _readings(found[-1], wanted)):
            return Score(1.0, passed=True)
        return Score(0.0, passed=False, note=_complaint(found, wanted))

    def lacks(case: Case) -> str | None:
        return None if _expected(case) else 'one number as its expected value, such as 1,000.5 or "20%"'

    return Builtin("number", 1, {"abs_tol": float(abs_tol), "rel_tol": float(rel_tol)}, score, lacks)


def _expected(case: Case) -> Number | None:
    expected = part_or_whole(case, "answer")
    found = _numbers_in(expected, as_text(expected))
    return found[0] if len(found) == 1 and found[0].value is not None else None


def _numbers_in(value: Json, text: str) -> list[Number]:
    # At 15 digits, 0.1 + 0.2 is 0.3.
    return numbers_in(f"{value:.15g}" if isinstance(value, float) else text)


def _readings(found: Number, wanted: Number) -> list[Fraction]:
    """What `found` may stand for, in the unit of `wanted`."""
    if found.value is None or wanted.value is None:
        return []
    if found.percent == wanted.percent:
        return [found.value]
    as_share, bare = (found.value / 100, wanted.value) if found.percent else (found.value * 100, found.value)
    # Beside a percentage, 20 has left out its sign, but 0.2 is a share.
    return [as_share, found.value] if abs(bare) >= 1 else [as_share]


def _complaint(found: list[Number], wanted: Number) -> str:
    if not found:
        return "the answer holds no number"
    last = one_line(found[-1].text, 40)
    if found[-1].value is None:
        return f'"{last}" is not one number with a point for its decimals'
    return f"{'the last number is' if len(found) > 1 else 'is'} {last}, not {wanted.text}"
