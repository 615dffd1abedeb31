"""Whether two answers say the same thing in any words, judged with no model."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator

from caseflip._base.jsonform import Json
from caseflip._base.text import as_text
from caseflip._model.messages import reply_text
from caseflip._scorers.equality import same

# The least cosine of two replies that are alike, and of two sentences that are about the same thing.
_ALIKE, _SAME_SUBJECT = 0.4, 0.7
# A shorter text within a structure is a value, such as a name, and must be equal.
_FREE_TEXT_WORDS = 5

# Kana, Han and Hangul. One such character says about as much as three letters.
_SYLLABLES = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3"
_SYLLABLE_RUN = re.compile(f"[{_SYLLABLES}]+")
_WORD = re.compile(rf"[{_SYLLABLES}]{{1,2}}|[^\W\d{_SYLLABLES}]{{2,}}")
_NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")
_SENTENCE_END = re.compile(r"[.!?]\s|[\n。!?]")
_NEGATION = re.compile(
    r"\b(?:no|not|never|cannot|unable|denied|declined|rejected|refused|failed|ineligible|unavailable)\b|n['’]t\b"
    r"|않|없|못|불가|거절|거부|실패|\b안\b|不|没|沒|未|无法|無法|拒绝|拒絕|失败|失敗|ません"
)
# Words that say nothing: those that only look like a denial, and the ending of every polite Korean sentence.
_COURTESY = re.compile(
    r"\bno (?:problem|worries)\b|\b(?:don['’]t|do not) hesitate|不客气|没问题|(?:되었|[했었았])?습니다"
)
_QUERY = re.compile(r"\s*(?:SELECT|INSERT|UPDATE|DELETE|WITH)\s|\s*(?:select .* from|delete from|insert into) ", re.S)

# All that was said around the two answers. A function, since most comparisons never need it.
Conversation = Callable[[], Json]


def answer_difference(old: Json, new: Json, conversation: Conversation) -> str:
    """How the new answer differs beyond wording, or nothing."""
    old, new = said(old), said(new)
    if same(old, new):
        return ""
    if isinstance(old, str) and isinstance(new, str):
        return _text_difference(old, new, conversation)
    return "has another value" if any(value_differences(old, new, conversation)) else ""


def said(answer: Json) -> Json:
    """The text of a reply, and any other answer as it is."""
    return answer if (text := reply_text(answer)) is None else text


def value_differences(
    old: Json, new: Json, conversation: Conversation, path: str = ""
) -> Iterator[tuple[str, Json, Json]]:
    """Each place where two values differ, as its dotted path with both values. A key that is null is absent."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from value_differences(old.get(key), new.get(key), conversation, f"{path}.{key}" if path else key)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for number, both in enumerate(zip(old, new, strict=True)):
            yield from value_differences(both[0], both[1], conversation, f"{path}[{number}]")
    elif not same(old, new):
        is_free_text = isinstance(old, str) and isinstance(new, str) and _is_prose(old)
        if not is_free_text or _text_difference(old, new, conversation):
            yield path, old, new


def _is_prose(text: str) -> bool:
    return len(_WORD.findall(text)) >= _FREE_TEXT_WORDS and not _QUERY.match(text)


def _text_difference(old: str, new: str, conversation: Conversation) -> str:
    old, new = _folded(old), _folded(new)
    if len(_WORD.findall(old)) <= 1 >= len(_WORD.findall(new)):
        # A label or a figure has no other wording.
        return "" if _bare(old) == _bare(new) else "says something else"
    if cosine(old, new) < _ALIKE:
        return "says something else"
    before, now = _numbers(old), _numbers(new)
    gone, come = before - now, now.keys() - before.keys()
    if gone and come and (unknown := come - _numbers(as_text(conversation())).keys()):
        return f"gives {min(unknown)} in place of {min(gone)}"
    return "says the opposite" if _is_negated(old, new) else ""


def _folded(text: str) -> str:
    return _COURTESY.sub("", unicodedata.normalize("NFKC", text).casefold())


def _bare(text: str) -> str:
    return text.strip().rstrip(".!。")


def cosine(first: str, second: str) -> float:
    return _cosine(_grams(first), _grams(second))


def _cosine(first: Counter[str], second: Counter[str]) -> float:
    lengths = math.hypot(*first.values()) * math.hypot(*second.values())
    return sum(first[gram] * second[gram] for gram in first.keys() & second.keys()) / lengths if lengths else 0.0


def _grams(text: str) -> Counter[str]:
    """Trigrams of letters. A syllable counts alone, and with the next."""
    runs = _SYLLABLE_RUN.findall(text)
    grams = Counter(run[at : at + size] for run in runs for size in (1, 2) for at in range(len(run) - size + 1))
    letters = " ".join(_SYLLABLE_RUN.sub(" ", text).split())
    grams.update(letters[at : at + 3] for at in range(len(letters) - 2))
    return grams


def _numbers(text: str) -> Counter[str]:
    """Without their formatting, so that 1,050.00 is 1050 and 05 is 5."""
    plain = (found.replace(",", "").partition(".") for found in _NUMBER.findall(text))
    return Counter(f"{whole.lstrip('0') or 0}.{fraction}".rstrip("0").rstrip(".") for whole, _, fraction in plain)


def _is_negated(old: str, new: str) -> bool:
    """Whether one text denies what a sentence of the other affirms."""
    before, now = ({part for part in _SENTENCE_END.split(text) if part.strip()} for text in (old, new))
    # Two texts of one sentence each are already known to be about the same thing.
    least = 0 if len(before) == len(now) == 1 else _SAME_SUBJECT
    for own, other in ((before - now, now), (now - before, before)):
        for denial in filter(_NEGATION.search, own):
            nearest, counterpart = max((cosine(_affirmed(denial), _affirmed(one)), one) for one in other)
            if nearest >= least and not _NEGATION.search(counterpart):
                return True
    return False


def _affirmed(sentence: str) -> str:
    return _NEGATION.sub("", sentence)
