"""Finding mail addresses, phone numbers, card numbers and keys in a text."""

import re
from collections.abc import Iterator
from typing import NamedTuple

MAIL, PHONE, CARD, KEY, PATTERN = "mail address", "phone number", "card number", "key", "match of your patterns"

# Korean and Chinese put words right beside a value, so only ASCII marks its ends. An escape such as \n ends one too.
_START = r"(?:(?<=\\[nrt])|(?<![A-Za-z0-9_\\]))"
_NUMBER_START = rf"{_START}(?<![0-9][.,])(?<![0-9A-Za-z]-)(?<![$€£¥₩])"
_NUMBER_END = r"(?![A-Za-z0-9_]|[.:-][0-9])"

_MAIL = re.compile(
    rf"{_START}[A-Za-z0-9_][\w.+'-]{{0,63}}(?:@|%40)"
    r"(?:[A-Za-z0-9-]{1,63}\.){1,8}[A-Za-z]{2,24}",
    re.ASCII,
)
_CARD = re.compile(
    rf"{_NUMBER_START}(?=[2-6])(?:\d{{13,19}}|\d{{4}}([ .-])\d{{4}}\1\d{{4}}\1\d{{4}}"
    r"|\d{4}([ -])\d{6}\2\d{4,5})(?![A-Za-z0-9_])",
    re.ASCII,
)
_PHONE = re.compile(
    rf"""{_NUMBER_START}(?:
        \+\d(?:[ .()-]{{0,2}}\d){{7,14}}                                # +82 10-1234-5678
      | (?:1[ .-])?(?:\(\d{{3}}\)[ ]?|\d{{3}}[ .-])\d{{3}}[ .-]\d{{4}}  # (415) 555-2671
      | \(?0\d{{1,4}}\)?[ .-]\d{{3,4}}[ .-]?\d{{3,4}}                   # 010-1234-5678, 020 7946 0958
      | 0\d(?:[ .]\d\d){{4}}                                            # 06 12 34 56 78
      | 1[3-9]\d[ -]?\d{{4}}[ -]?\d{{4}} | 0[1-9]\d{{8,9}}              # mobiles in China, and elsewhere
    ){_NUMBER_END}""",
    re.ASCII | re.VERBOSE,
)
# Digits alone could be an order's number, unless the words before them say otherwise.
_NAMED_PHONE = re.compile(
    r"(?:phone|mobile|(?<![a-z])(?:tel|cell|fax|call|text me|reach me)(?![a-z])|whatsapp"
    r"|전화|연락처|휴대폰|电话|手机|電話)"
    r"[^\d\n]{0,24}?(?<![A-Za-z0-9_#])(?!\d{4}-\d\d-\d\d)(?P<value>\d(?:[ .()-]{0,2}\d){6,14})(?![A-Za-z0-9_])",
    re.IGNORECASE,
)
_KEY = re.compile(
    rf"""{_START}(?P<prefix>
        sk-(?:proj-|ant-)? | [spr]k[_-](?:live_|test_|lf-) | lsv2_(?:pt|sk)_ | gh[pousr]_ | github_pat_ | glpat- | hf_
      | xox[abeprs]- | whsec_ | gsk_ | tvly- | AKIA | ASIA | AIza | ya29\. | eyJ
    )(?=[\w.-]{{0,200}}[0-9A-Z])[\w-]{{12,}}(?:\.[\w-]{{8,}}){{0,2}}
    | (?P<opening>-----BEGIN[A-Z ]*PRIVATE[ ]KEY-----)[^-]{{16,}}""",
    re.ASCII | re.VERBOSE,
)
_NAMED_KEY = re.compile(
    r"(?:(?:(?:api|access|secret|private)[ _-]?key|token|secret|password|passwd)(?:[\"']?\s?[:=]|\sis)\s?[\"']?"
    r"|Bearer\s|://[^/\s:@]{1,64}:(?=[^/\s@]{1,128}@))"
    r"(?P<value>(?=[\w.~+/=!#$%^*-]{0,200}\d)[\w.~+/=!#$%^*-]{7,}[\w=!])",
    re.ASCII | re.IGNORECASE,
)
_SHORTEST_PHONE = 7


class Found(NamedTuple):
    start: int
    end: int
    kind: str


def private_values(text: str) -> Iterator[Found]:
    """The surest first. They may overlap."""
    for found in _KEY.finditer(text):
        # The prefix says what kind of key it is, and is no secret.
        yield Found(found.end("prefix" if found["prefix"] else "opening"), found.end(), KEY)
    if "@" in text or "%40" in text:
        yield from (Found(*found.span(), MAIL) for found in _MAIL.finditer(text))
    yield from (Found(*found.span("value"), KEY) for found in _NAMED_KEY.finditer(text))
    yield from (Found(*found.span(), CARD) for found in _CARD.finditer(text) if passes_luhn(digits_in(found[0])))
    for found in _PHONE.finditer(text):
        if len(digits_in(found[0])) >= _SHORTEST_PHONE:
            yield Found(*found.span(), PHONE)
    yield from (Found(*found.span("value"), PHONE) for found in _NAMED_PHONE.finditer(text))


def digits_in(text: str) -> str:
    return re.sub(r"\D", "", text)


def passes_luhn(digits: str) -> bool:
    doubled = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return sum(sum(divmod(number, 10)) for number in doubled) % 10 == 0
