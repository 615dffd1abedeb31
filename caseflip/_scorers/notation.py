"""Finding the numbers in a text. Each is taken whole, and has no value where its notation is not understood."""

import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

_WORDS = {"dozen": 12, "hundred": 100, "thousand": 10**3, "grand": 10**3, "lakh": 10**5, "crore": 10**7}
_WORDS |= dict.fromkeys(["million", "mn", "mln", "mio"], 10**6) | dict.fromkeys(["billion", "bn", "bln"], 10**9)
_WORDS |= dict.fromkeys(["trillion", "tn"], 10**12) | {"quadrillion": 10**15}
_SIGNS = {
    sign: 10**power
    for power, signs in {1: "십十", 2: "백百", 3: "천千", 4: "만万萬", 8: "억亿億", 12: "조兆"}.items()
    for sign in signs
}
_LETTERS = {"k": 10**3, "m": 10**6, "mm": 10**6, "mil": 10**6, "b": 10**9, "t": 10**12}
_MOST_DIGITS = 400

_PLAIN_MARKS = str.maketrans("−－％．／⁄＄￦￥’٫٬\xa0\u202f\u2009", "--%.//$₩¥'.,   ")
_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
# Other ways to write what `_WRITTEN` reads.
_REWRITES = [
    (re.compile(pattern), plain)
    for pattern, plain in [
        (r"(?<=\d)(?:\{,\}|\\,|[，'_])(?=\d{3}(?!\d))", ","),
        (r"\\(?=[%$])", ""),
        (r"(?<![\w%])(?<![\d%] )–(?=\d)", "-"),
        (r"(?<=\d)(?= ?[¼-¾⅐-⅞]| ?\\[dt]?frac) ?", " "),
        (r"[¼-¾⅐-⅞]", lambda found: unicodedata.normalize("NFKC", found[0]).replace("⁄", "/")),
        (r"\\[dt]?frac\{(-?[\d.]+)\}\{([\d.]+)\}", r"\1/\2"),
        (r"(?<!\d)(\d+) ?(?:분의|分之|分の) ?(\d+)", r"\2/\1"),
        (r"百分之(\d+(?:\.\d+)?)", r"\1%"),
        (r"(?<=\d) / (?=\d)", "/"),
        (r"(?<=\d) and a half\b", " 1/2"),
        (r"(?<=\d)⁻?[⁰¹²³⁴-⁹]+", lambda found: "^" + found[0].translate(_RAISED)),
        (r"(?<=\d)(?:\*\*| ?\^ ?)[{(]?([-+]?\d+)[})]?", r"^\1"),
        (r"(?<=\d) ?(?:[x×*·]|\\times|\\cdot) ?10\^", "e"),
    ]
]
_FOOTNOTE = re.compile(r"(?<=[^\s\[=])(?<!\bis)(?<!\bequals)(?<!answer:) ?\[\d+\]", re.IGNORECASE)

_CURRENCY = r"(?:[$€£¥₩₹]|(?:USD|EUR|GBP|Rs\.?)(?![a-z]))"
# Each of the words that are left out only begins like a unit, as the kilo of 千克 does.
_UNIT = rf"(?:{'|'.join(_WORDS)})(?=s?\b)|(?!만큼|만점|조[각건]|백분|千[克米瓦卡焦帕赫字]|百分)[{''.join(_SIGNS)}]"
# Digits that are joined by any mark are taken together, so that no part of a date or a range passes for a number.
_WRITTEN = re.compile(
    r"(?P<lead>(?:√|\\sqrt\{|sqrt\(|\}\{|[\^/]\{?"
    r"|[일이삼사오육칠팔구一二两三四五六七八九][십백천만억十百千万萬亿億] ?))?"
    r"(?<![a-z\d_])(?<![a-z\d]-)(?<!\d[.,])"
    r"(?P<minus>-|(?<!\d )(?<!or )(?:minus|negative) |마이너스 ?|[负負])?"
    rf"(?P<currency>{_CURRENCY} ?(?P<late_minus>-)?)?"
    r"(?:(?P<whole>\d{1,3}(?:,\d{3})*)(?: | and |[와과] ?|又)(?=\d+/\d))?"
    r"(?P<digits>\d{1,3}(?: \d{3})+(?!\d)(?:[.,]\d+)?"
    r"|(?:(?<!\.)\.)?\d+(?:(?:[.,:/–~～〜'_-]|\^[-+]?)\d+)*(?:e[-+]?\d+)?)"
    rf"(?P<units>(?:[ -]?(?:{_UNIT})s?)*)"
    rf"(?:(?P<letter> ?(?:{'|'.join(_LETTERS)}))(?![a-z\d²³/])(?P<late_currency> ?{_CURRENCY})?)?"
    r"(?P<percent> ?(?:%|per ?cent\b|퍼센트))?"
    r"(?P<tail>(?<=\b0)[xob][\da-f]+\b|[‰π^√]|/[a-zπ]\b(?<![hsdgml])|\\(?:pi|sqrt)| and a half\b"
    rf"|(?<=[{''.join(_SIGNS)}])(?:[一二两三四五六七八九](?![个次份件人])| ?[일이삼사오육칠팔구]?[십백천]))?",
    re.IGNORECASE,
)
_DECIMAL = re.compile(r"(\d*|[1-9]\d{0,2}(?:(?:,\d\d)*(?:,\d{3})+|(?: \d{3})+))(\.\d+)?(e[-+]?\d{1,3})?", re.IGNORECASE)
_FRACTION = re.compile(r"\d+/[1-9]\d*")
_POWER = re.compile(r"([1-9]\d{0,5})\^([-+]?\d{1,2})")


@dataclass(frozen=True)
class Number:
    text: str
    # None where it is no single number, as "1,5" or "10-20".
    value: Fraction | None
    percent: bool


def numbers_in(text: str) -> list[Number]:
    text = text.translate(_PLAIN_MARKS)
    for pattern, plain in _REWRITES:
        text = pattern.sub(plain, text)  # type: ignore[call-overload]
    if found := _numbers(_FOOTNOTE.sub("", text)):
        return found
    # A number in brackets is a footnote only beside another number.
    return found if len(bracketed := _numbers(text)) > 1 else bracketed


def _numbers(text: str) -> list[Number]:
    groups: list[list[re.Match[str]]] = []
    for term in _WRITTEN.finditer(text):
        if groups and _continues(groups[-1][-1], term):
            groups[-1].append(term)
        else:
            groups.append([term])
    return [
        Number(text[terms[0].start() : terms[-1].end()], _value(terms), bool(terms[-1]["percent"])) for terms in groups
    ]


def _continues(last: re.Match[str], term: re.Match[str]) -> bool:
    """Whether `term` is the rest of a number such as "3만 5000" or "1 million 200 thousand"."""
    if not last["units"] or term["currency"] or term["percent"]:
        return False
    gap = last.string[last.end() : term.start()]
    return gap in ("", " ", "零", "~") if last["units"][-1] in _SIGNS else gap == " " and bool(term["units"])


def _value(terms: list[re.Match[str]]) -> Fraction | None:
    # Each part with its largest unit. A unit multiplies all the smaller parts before it, as in "2천5백만".
    parts: list[tuple[Fraction, int]] = []
    for term in terms:
        size = _size(term)
        if size is None or term["lead"] or term["tail"] or (parts and (term["minus"] or _is_short_form(term))):
            return None
        parts.append((size, 1))
        for unit in _units(term):
            smaller = [parts.pop() for _ in range(sum(scale < unit for _, scale in parts))][::-1]
            if not smaller or not _descend(smaller):
                return None
            parts.append((sum(value for value, _ in smaller) * Fraction(unit), unit))
    sign = -1 if terms[0]["minus"] or terms[0]["late_minus"] else 1
    return sum(value for value, _ in parts) * Fraction(sign) if _descend(parts) else None


def _descend(parts: list[tuple[Fraction, int]]) -> bool:
    return all(value < scale for (_, scale), (value, _) in zip(parts, parts[1:], strict=False))


def _is_short_form(term: re.Match[str]) -> bool:
    """In Chinese, "3万5" is 35,000. In Japanese it is 30,005."""
    return len(term["digits"]) == 1 and not term["units"] and term.string[term.start() - 1] in "百千万萬亿億"


def _units(term: re.Match[str]) -> list[int]:
    units = [_SIGNS.get(name) or _WORDS[name.casefold()] for name in re.findall(_UNIT, term["units"].casefold())]
    letter = term["letter"] or ""
    # Away from money, "5m" is a length and "300 K" a temperature.
    if letter and (term["currency"] or term["late_currency"] or letter in ("k", "K", "M", "B", "T")):
        units.append(_LETTERS[letter.strip().casefold()])
    return units


def _size(term: re.Match[str]) -> Fraction | None:
    digits = term["digits"]
    if len(term[0]) > _MOST_DIGITS:
        return None
    if _FRACTION.fullmatch(digits):
        share = Fraction(digits)
        return share if not term["whole"] else int(term["whole"].replace(",", "")) + share if share < 1 else None
    if power := _POWER.fullmatch(digits):
        return Fraction(power[1]) ** int(power[2])
    return Fraction(Decimal(re.sub("[, ]", "", digits))) if _DECIMAL.fullmatch(digits) else None
