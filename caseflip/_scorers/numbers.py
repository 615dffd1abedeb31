"""A scorer for answers that are numbers, however they are written."""

import math
import re
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

from caseflip._base.errors import EvalError
from caseflip._base.jsonform import Json
from caseflip._base.text import as_text, one_line
from caseflip._model.case import Case
from caseflip._model.result import Result
from caseflip._model.score import Score
from caseflip._scorers.builtin import Builtin
from caseflip._scorers.expectations import part_or_whole
from caseflip._scorers.texts import answer_text

_SCALES = {"k": 10**3, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_PLAIN_MARKS = str.maketrans("−－％．\xa0\u202f\u2009", "--%.   ")
_FOOTNOTE = re.compile(r"(?<=[^\s\[]) ?\[\d+\]")
# Digits that are joined by any mark are taken together, so that no part of a date or a range passes for a number.
_WRITTEN = re.compile(
    r"(?<![a-z\d_])(?<![a-z\d]-)(?P<minus>-[$€£¥₩₹]?)?"
    r"(?P<digits>\d{1,3}(?: \d{3})+(?!\d)(?:[.,]\d+)?|(?:(?<!\.)\.)?\d+(?:[.,:/–-]\d+)*(?:e[-+]?\d+)?)"
    rf"(?: ?(?:(?P<percent>%|per ?cent\b)|(?P<scale>(?!(?<= )k){'|'.join(_SCALES)})\b))?",
    re.IGNORECASE,
)
_DECIMAL = re.compile(r"(\d*|[1-9]\d{0,2}(?:(?:,\d\d)*(?:,\d{3})+|(?: \d{3})+))(\.\d+)?(e[-+]?\d{1,3})?", re.IGNORECASE)
_FRACTION = re.compile(r"\d+/[1-9]\d*")
_MOST_DIGITS = 400


@dataclass(frozen=True)
class _Number:
    text: str
    # None where the digits are no single number, as in "1,5" or "10-20".
    value: Fraction | None
    percent: bool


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


def _expected(case: Case) -> _Number | None:
    expected = part_or_whole(case, "answer")
    found = _numbers_in(expected, as_text(expected))
    return found[0] if len(found) == 1 and found[0].value is not None else None


def _numbers_in(value: Json, text: str) -> list[_Number]:
    # At 15 digits, 0.1 + 0.2 is 0.3.
    text = f"{value:.15g}" if isinstance(value, float) else _FOOTNOTE.sub("", text.translate(_PLAIN_MARKS))
    return [_Number(found[0], _value(found), bool(found["percent"])) for found in _WRITTEN.finditer(text)]


def _value(found: re.Match[str]) -> Fraction | None:
    digits = found["digits"]
    if len(digits) > _MOST_DIGITS:
        return None
    if _DECIMAL.fullmatch(digits):
        size = Fraction(Decimal(re.sub("[, ]", "", digits)))
    elif _FRACTION.fullmatch(digits):
        size = Fraction(digits)
    else:
        return None
    return size * (-1 if found["minus"] else 1) * _SCALES.get((found["scale"] or "").lower(), 1)


def _readings(found: _Number, wanted: _Number) -> list[Fraction]:
    """What `found` may stand for, in the unit of `wanted`."""
    if found.value is None or wanted.value is None:
        return []
    if found.percent == wanted.percent:
        return [found.value]
    as_share, bare = (found.value / 100, wanted.value) if found.percent else (found.value * 100, found.value)
    # Beside a percentage, 20 has left out its sign, but 0.2 is a share.
    return [as_share, found.value] if abs(bare) >= 1 else [as_share]


def _complaint(found: list[_Number], wanted: _Number) -> str:
    if not found:
        return "the answer holds no number"
    last = one_line(found[-1].text, 40)
    if found[-1].value is None:
        return f'"{last}" is not one number with a point for its decimals'
    return f"{'the last number is' if len(found) > 1 else 'is'} {last}, not {wanted.text}"
