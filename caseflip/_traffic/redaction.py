"""Replacing private values. Each gets one stand-in of its shape, so that arguments still match results."""

import json
import random
import re
import string
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from caseflip._base.errors import EvalError
from caseflip._base.jsonform import Json
from caseflip._traffic.private import CARD, KEY, MAIL, PATTERN, PHONE, Found, digits_in, passes_luhn, private_values

# A phone number is known by its last digits, which are the same with or without a country's code.
_PHONE_DIGITS = 8
_DIGITS = re.compile(r"(?<![A-Za-z0-9])\d(?:[ .()-]{0,2}\d){6,18}(?![A-Za-z0-9])", re.ASCII)
_ALPHABETS = (
    string.ascii_lowercase,
    string.ascii_uppercase,
    "123456789",
    "가나다라마바사아자차카타파하",
    "甲乙丙丁戊己庚辛壬癸",
)


class Redactor:
    """Show it every value with `learn` first: a number that is plainly a phone's in one place is one everywhere."""

    def __init__(self, patterns: Iterable[str | re.Pattern[str]] = ()) -> None:
        self._patterns = [_compiled(pattern) for pattern in patterns]
        # By kind and by the value's plainest spelling.
        self._stand_ins: dict[tuple[str, str], str] = {}
        self._taken: set[str] = set()
        self._literals: dict[str, str] = {}
        self._literal_pattern: re.Pattern[str] | None = None
        # Not derived from the value: there are few enough phone numbers to try them all against a hash.
        self._dice = random.Random(0)
        # A thread's messages come again in each of its turns.
        self._learned: set[tuple[str, str]] = set()
        self._redacted: dict[str, str] = {}

    @property
    def counts(self) -> Counter[str]:
        """How many different values of each kind were replaced."""
        return Counter(kind for kind, _ in self._stand_ins)

    def learn(self, value: Json) -> Json:
        return _walk(value, "", self._learn)

    def redact(self, value: Json) -> Json:
        if self._literals and self._literal_pattern is None:
            longest_first = map(re.escape, sorted(self._literals, key=len, reverse=True))
            self._literal_pattern = re.compile(f"(?<![A-Za-z0-9])(?:{'|'.join(longest_first)})(?![A-Za-z0-9])")
        return _walk(value, "", self._redact)

    def masked(self, text: str) -> str:
        """The text without its private values, whatever else was imported with it."""
        return _replaced(text, self._found(text), lambda kind, value: " ")

    def _found(self, text: str) -> Iterator[Found]:
        yield from private_values(text)
        for pattern in self._patterns:
            yield from (Found(*found.span(), PATTERN) for found in pattern.finditer(text) if found[0])

    def _learn(self, text: str, name: str) -> str:
        if (text, name) not in self._learned:
            self._learned.add((text, name))
            _replaced(text, self._found(text), self._stand_in)
            # A field's name says as much as the words before a value do.
            if name and len(text) < 500:
                named = f"{name}: {text}"
                in_value = (found for found in private_values(named) if found.start > len(name))
                _replaced(named, in_value, self._stand_in)
        return text

    def _redact(self, text: str, name: str) -> str:
        if text not in self._redacted:
            self._redacted[text] = _replaced(text, [*self._found(text), *self._known(text)], self._stand_in)
        return self._redacted[text]

    def _known(self, text: str) -> Iterator[Found]:
        if self._literal_pattern:
            yield from (
                Found(*found.span(), self._literals[found[0]]) for found in self._literal_pattern.finditer(text)
            )
        for found in _DIGITS.finditer(text):
            for kind in (CARD, PHONE):
                if (kind, _plainest(kind, found[0])) in self._stand_ins:
                    yield Found(*found.span(), kind)

    def _stand_in(self, kind: str, value: str) -> str:
        plainest = _plainest(kind, value)
        if (kind, plainest) not in self._stand_ins:
            self._stand_ins[kind, plainest] = self._invent(kind, plainest)
            if kind == KEY or (kind == PATTERN and len(value) > 3):
                self._literals[value] = kind
        stand_in = self._stand_ins[kind, plainest]
        if kind in (CARD, PHONE):
            digits = iter(digits_in(value)[: -len(stand_in)] + stand_in)
            return re.sub(r"\d", lambda _: next(digits), value)
        return stand_in.replace("@", "%40") if kind == MAIL and "@" not in value else stand_in

    def _invent(self, kind: str, value: str) -> str:
        self._taken.add(value)
        # A very short value has few stand-ins of its shape, so after some tries it gets a longer one.
        for tries in range(10**6):
            made = "".join(map(self._another, value + "x" * (tries // 500)))
            if kind == CARD:
                made = next(card for last in string.digits if passes_luhn(card := value[0] + made[1:-1] + last))
            elif kind == MAIL:
                made = f"{made.rpartition('.')[0]}.invalid"
            if made not in self._taken:
                break
        self._taken.add(made)
        return made

    def _another(self, character: str) -> str:
        if not character.isalnum():
            return character
        lower, upper, digits, hangul, chinese = _ALPHABETS
        if character.isdigit():
            return self._dice.choice(digits)
        if character.islower() or character.isupper():
            return self._dice.choice(lower if character.islower() else upper)
        return self._dice.choice(hangul if "가" <= character <= "힣" else chinese)


def _compiled(pattern: str | re.Pattern[str]) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, TypeError) as error:
        raise EvalError(f"The pattern to redact, {pattern!r}, is not a regular expression: {error}.") from None


def _plainest(kind: str, value: str) -> str:
    if kind == MAIL:
        return value.replace("%40", "@").lower()
    if kind in (CARD, PHONE):
        return digits_in(value)[-_PHONE_DIGITS if kind == PHONE else 0 :]
    return value


def _replaced(text: str, found: Iterable[Found], stand_in: Callable[[str, str], str]) -> str:
    """Where two values overlap, the first to start is replaced, and then what is left of the other."""
    pieces, done = [], 0
    for start, end, kind in sorted(found, key=lambda value: (value.start, -value.end)):
        if start >= done:
            pieces += [text[done:start], stand_in(kind, text[start:end])]
        elif end > done:
            pieces.append(stand_in(PATTERN if kind == PATTERN else KEY, text[done:end]))
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def _walk(value: Json, name: str, change: Callable[[str, str], str]) -> Json:
    if isinstance(value, dict):
        return {change(key, ""): _walk(item, key, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_walk(item, name, change) for item in value]
    if type(value) is int:
        changed = change(str(value), name)
        return int(changed) if changed.lstrip("-").isdigit() else changed
    if not isinstance(value, str) or value.startswith("data:") and ";base64," in value[:100]:
        return value
    if value[:1] in ("{", "["):
        # A tool's output is often JSON, in which escapes would hide a value.
        try:
            held = json.loads(value)
        except ValueError:
            return change(value, name)
        changed = _walk(held, name, change)
        return value if changed == held else json.dumps(changed, ensure_ascii=False)
    return change(value, name)
