"""When an answer is the expected value."""

import json
from typing import Any

from caseflip._base.errors import listing
from caseflip._base.jsonform import Json, json_form
from caseflip._model.case import Case
from caseflip._model.messages import reply_text
from caseflip._model.result import Result
from caseflip._model.score import Score
from caseflip._scorers.builtin import Builtin
from caseflip._scorers.expectations import PARTS
from caseflip._sets.cells import list_in
from caseflip._sets.records import clean


def same(expected: Json, found: Json) -> bool:
    """Equal, with texts cleaned, and with a text equal to the number, truth value or JSON that it spells."""
    if isinstance(expected, str) and isinstance(found, str):
        return expected == found or clean(expected) == clean(found)
    if isinstance(expected, str):
        return _spells(expected, found)
    if isinstance(found, str):
        return _spells(found, expected)
    if isinstance(expected, list) and isinstance(found, list):
        return len(expected) == len(found) and all(map(same, expected, found))
    if isinstance(expected, dict) and isinstance(found, dict):
        return expected.keys() == found.keys() and all(same(expected[key], found[key]) for key in expected)
    # In Python, True == 1.
    return isinstance(expected, bool) == isinstance(found, bool) and bool(expected == found)


def _spells(text: str, value: Json) -> bool:
    if isinstance(value, bool):
        return text.strip().lower() == str(value).lower()
    if isinstance(value, list):
        return isinstance(items := list_in(text.strip()), list) and same(items, value)
    try:
        spelled = json.loads(text)
    except (ValueError, RecursionError):
        return False
    return spelled is not None and not isinstance(spelled, str) and same(spelled, value)


def _expected_answer(case: Case) -> Any:
    expected = case.expected
    if isinstance(expected, dict) and "answer" in expected and PARTS.issuperset(expected):
        return expected["answer"]
    return expected


def _score(case: Case, result: Result) -> bool | Score:
    if _is_exact(case, result):
        return True
    expected = _expected_answer(case)
    if not isinstance(expected, dict) or isinstance(result.answer, dict):
        return False
    # Such an expectation may have been meant as parts for several scorers, and then no case can pass.
    if "answer" in expected:
        why = f"no built-in scorer reads {listing([key for key in expected if key not in PARTS], 5)}"
    else:
        why = 'it has no "answer"'
    return Score(0.0, passed=False, note=f"the answer is no dict, and all of the expected dict is compared: {why}")


def _is_exact(case: Case, result: Result) -> bool:
    if _is_expected(case, result.answer):
        return True
    text = None if isinstance(result.answer, str) else reply_text(result.answer)
    return text is not None and _is_expected(case, text)


def _is_expected(case: Case, answer: Json) -> bool:
    if type(answer) is str and type(case.expected) is str:
        return answer == case.expected or clean(answer) == clean(case.expected)
    if isinstance(answer, dict) and same(json_form(case.expected), answer):
        return True
    expected = json_form(_expected_answer(case))
    if same(expected, answer):
        return True
    one_of = isinstance(expected, list) and not isinstance(answer, list)
    return one_of and any(same(choice, answer) for choice in expected)


def _lacks(case: Case) -> str | None:
    expected = _expected_answer(case)
    if expected is None:
        return "an expected value"
    if isinstance(expected, dict) and expected and expected.keys() <= {"expected_points", "must_cite"}:
        return "an expected answer (expected_points and must_cite are for other scorers, such as citations)"
    return None


exact = Builtin("exact", 1, {}, _score, _lacks)
# Its class is frozen, and `help` would otherwise show the text of that.
vars(exact)["__doc__"] = "Passes when the answer equals the expected value. Texts are trimmed, and letter case matters."
