"""Scorers that look at the wording of the answer."""

import re
import unicodedata
from collections.abc import Iterable

from caseflip._base.errors import EvalError, listing
from caseflip._base.text import as_text, one_line
from caseflip._model.case import Case
from caseflip._model.messages import reply_text
from caseflip._model.result import Result
from caseflip._model.score import Score
from caseflip._scorers.builtin import Builtin
from caseflip._scorers.expectations import as_texts, part_or_whole

_SENTENCE_ENDS = ".!?…。！？．｡؟।"


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def answer_text(result: Result) -> str:
    text = reply_text(result.answer)
    answer = result.answer if text is None else text
    return "" if answer is None else composed(as_text(answer))


def share_found(wanted: list[str], absent: list[str], complaint: str) -> Score:
    if not absent:
        return Score(1.0, passed=True)
    return Score(1 - len(absent) / len(wanted), passed=False, note=f"{complaint} {listing(absent)}")


def absent_from(text: str, wanted: list[str], ignore_case: bool = False) -> list[str]:
    fold = str.casefold if ignore_case else str
    folded = fold(text)
    return [item for item in wanted if fold(composed(item)) not in folded]


def compiled(pattern: str | re.Pattern[str], scorer: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, TypeError) as error:
        raise EvalError(f"{scorer}: {pattern!r} is not a regular expression ({error}).") from None


def identity(pattern: re.Pattern[str]) -> list[object]:
    return [pattern.pattern, pattern.flags]


def well_formed(*, endings: Iterable[str] = _SENTENCE_ENDS) -> Builtin:
    """The trimmed answer is not empty and ends with one of `endings`.

    Each character of a text is one ending. Give a list for longer ones.
    """
    allowed = as_texts(list(endings))
    if not allowed:
        raise EvalError('well_formed: endings= takes characters, such as ".!?", or a list of texts.')
    ends = tuple(sorted(set(map(composed, allowed))))

    def score(case: Case, result: Result) -> Score:
        text = answer_text(result).strip()
        if text.endswith(ends):
            return Score(1.0, passed=True)
        note = f'ends with "{text[-12:]}", not with {listing(ends)}' if text else "the answer is empty"
        return Score(0.0, passed=False, note=note)

    return Builtin("well_formed", 1, {"endings": list(ends)}, score)


def contains(texts: str | Iterable[str] | None = None, *, ignore_case: bool = False) -> Builtin:
    """The share of the expected texts that the answer holds. It passes when all are there.

    They are `texts` if given, and otherwise the case's `expected["contains"]` or its whole expected value.
    """
    fixed = None if texts is None else as_texts([texts] if isinstance(texts, str) else list(texts))
    if texts is not None and not fixed:
        raise EvalError("contains takes a text or a list of texts, none of them blank.")

    def wanted(case: Case) -> list[str]:
        return fixed or as_texts(part_or_whole(case, "contains")) or []

    def score(case: Case, result: Result) -> Score:
        needed = wanted(case)
        return share_found(needed, absent_from(answer_text(result), needed, ignore_case), "lacks")

    def lacks(case: Case) -> str | None:
        return None if wanted(case) else 'an expected text, or texts as expected["contains"]'

    return Builtin("contains", 1, {"texts": fixed, "ignore_case": ignore_case}, score, lacks)


def matches(pattern: str | re.Pattern[str] | None = None) -> Builtin:
    """A regular expression is found somewhere in the answer. Anchor it to match the whole.

    It is `pattern` if given, and otherwise the case's `expected["matches"]` or its whole expected value.
    """
    fixed = None if pattern is None else compiled(pattern, "matches")

    def score(case: Case, result: Result) -> Score:
        wanted = fixed or re.compile(composed(part_or_whole(case, "matches")))
        if wanted.search(answer_text(result)):
            return Score(1.0, passed=True)
        return Score(0.0, passed=False, note=f"does not match {one_line(wanted.pattern)}")

    def lacks(case: Case) -> str | None:
        if fixed:
            return None
        wanted = part_or_whole(case, "matches")
        if not isinstance(wanted, str) or not wanted:
            return 'a regular expression as its expected value, or as expected["matches"]'
        try:
            re.compile(wanted)
        except re.error as error:
            return f"a valid regular expression ({error})"
        return None

    return Builtin("matches", 1, {"pattern": fixed and identity(fixed)}, score, lacks)
