"""Finding dates and times in a text, and telling whether one was "now" when a call was made."""

import functools
import logging
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta, timezone

_HOUR = 3600
_DAY = 24 * _HOUR
# The clock may have been read at import. `logging` is among the first modules that any agent loads.
_STARTED = time.monotonic() - logging.makeLogRecord({}).relativeCreated / 1000
_SLACK = 60
# The offsets from UTC that places use.
_ZONES = frozenset(
    int(hours * _HOUR) for hours in (*range(-11, 15), -9.5, -3.5, -2.5, 3.5, 4.5, 5.5, 5.75, 6.5, 9.5, 10.5)
)

_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()  # noqa: SIM905
_NUMBERS = {
    name: number
    for names in (_MONTHS, _WEEKDAYS, "월화수목금토일", "一二三四五六日")
    for number, whole in enumerate(names, 1)
    for name in (whole, whole[:3], whole.upper(), whole[:3].upper())
} | {"Sept": 9, "天": 7}


def _any_of(names: list[str]) -> str:
    return "|".join(spelling for name in names for spelling in (name, name.upper(), name[:3], name[:3].upper()))


_YEAR = r"(?P<year>20\d\d)"
_MONTH = rf"(?P<month>Sept\b|{_any_of(_MONTHS)})(?![A-Za-z])"
_NTH = r"(?P<day>\d\d?)(?:st|nd|rd|th)?(?![\d:])"
_HALF = "(?:(?P<half>오전|오후|上午|下午|晚上|早上|凌晨|中午) ?)?"
_AFTERNOON = ("pm", "p.m.", "오후", "下午", "晚上", "中午")
# A date and its time are found apart, and then joined. The first that fits is taken.
_SPELLINGS = {
    "year-month-day": rf"{_YEAR}(?:[-/]|\. ?)(?P<month>\d\d?)(?:[-/]|\. ?)(?P<day>\d\d?)(?!\d)",
    "year-month": rf"{_YEAR}-(?P<month>0[1-9]|1[0-2])(?![\d-])",
    "yearmonthday": rf"{_YEAR}(?P<month>0[1-9]|1[0-2])(?P<day>[0-3]\d)"
    r"(?:[T_-]?(?P<hour>[0-2]\d)(?P<minute>[0-5]\d)(?:(?P<second>[0-5]\d)(?:[.,]\d+)?)?(?P<offset>Z|[+-][01]\d[034][05])?)?"
    r"(?![\dA-Za-z])",
    "year년": rf"{_YEAR} ?[년年] ?(?P<month>\d\d?) ?[월月](?: ?(?P<day>\d\d?) ?[일日号])?",
    "month월": r"(?P<month>\d\d?) ?[월月] ?(?P<day>\d\d?) ?[일日号]",
    "day/month/year": rf"(?P<either>\d\d?)[-/.](?P<other>\d\d?)[-/.]{_YEAR}(?!\d)",
    "day month year": rf"{_NTH}(?: of |[ -]){_MONTH}(?:\.?,?[ -]{_YEAR}(?!\d))?",
    "month day year": rf"{_MONTH}\.? +{_NTH}(?:,? {_YEAR}(?!\d))?",
    "month year": rf"{_MONTH},? {_YEAR}(?!\d)",
    "weekday": rf"(?P<weekday>{_any_of(_WEEKDAYS)})(?![A-Za-z])",
    "요일": r"(?P<weekday>[월화수목금토일])(?:요일|(?<=\(.)(?=\)))",
    "星期": r"(?:星期|礼拜|[周週])(?P<weekday>[一二三四五六日天])",
    "time": rf"{_HALF}(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?(?!\d)"
    r"(?: ?(?P<latin_half>[AaPp](?:[Mm]\b|\.m\.)))?"
    r"(?: ?(?:UTC|GMT)?(?P<offset>Z\b|[+-](?:0\d|1[0-4]):?[034][05](?!\d))| (?:UTC|[A-Z]{1,3}[SDM]T|CET|EET)\b)?"
    rf"(?: {_YEAR}(?![\d/.년年-]))?",
    "hour시": rf"{_HALF}(?P<hour>\d\d?) ?[시时時点](?: ?(?P<minute>\d\d?) ?[분分](?: ?(?P<second>\d\d?) ?[초秒])?)?",
    "unix time": r"(?P<unix>(?:1[7-9]|2\d)\d{8})(?:\d{3}|\.\d+)?(?![\dA-Za-z])",
}
_PATTERNS = {kind: re.compile(pattern) for kind, pattern in _SPELLINGS.items()}
_ANY = re.compile("|".join(re.sub(r"\?P<\w+>", "?:", pattern) for pattern in _SPELLINGS.values()))
# The start of a number or of a word. Trying every spelling at every place is slow on long tool results.
_POSSIBLE_START = re.compile(
    r"[\dJFMASONDTW오上下晚早凌中星礼周週월화수목금토일](?:(?<=\d)(?<![\dA-SU-Za-z].)|(?<=[A-Z])(?<![A-Za-z].)|(?<![\dA-Z]))"
)
_BETWEEN = re.compile(r"[\s,.()（）T_|-]{0,4}|,? (?:at|on|the) ")
_NOW_WORD = re.compile(r"\b(?:now|today|current\w*|time|date|day|timestamp)\b|현재|지금|오늘|现在|現在|当前|今天", re.I)
_NEARBY = 40
_CLOCK_FIELDS = ("hour", "minute", "second")


@dataclass(frozen=True)
class Moment:
    """When a call was made. Its code may have read the clock at any time `since`."""

    since: float
    at: float
    local_zone: int

    @classmethod
    def now(cls) -> "Moment":
        at = time.time()
        age = min(max(time.monotonic() - _STARTED, 0) + _SLACK, _DAY)
        return cls(at - age, at, time.localtime(at).tm_gmtoff)

    def stored(self) -> str:
        zone = timezone(timedelta(seconds=self.local_zone))
        return "/".join(datetime.fromtimestamp(int(end), zone).isoformat() for end in (self.since, self.at))

    @classmethod
    def from_stored(cls, stored: str) -> "Moment":
        since, at = map(datetime.fromisoformat, stored.split("/"))
        return cls(since.timestamp(), at.timestamp() + 1, int((at.utcoffset() or timedelta()).total_seconds()))


@dataclass(frozen=True)
class Stamp:
    """A date, a time or both, as one text spells it."""

    start: int
    end: int
    kinds: tuple[str, ...]
    fields: dict[str, str]
    # Whether a word such as "today" leads up to it.
    announced: bool

    def zones(self, moment: Moment) -> set[int]:
        """The offsets from UTC at which a clock showed this during `moment`."""
        if unix := self.fields.get("unix"):
            return set(_ZONES) if moment.since - 1 <= int(unix) <= moment.at else set()
        found = set()
        own = _seconds(self.fields["offset"]) if "offset" in self.fields else None
        # It is tomorrow somewhere at most hours, so a bare date that moved by a day is more likely an edit.
        zones = _ZONES if self.announced or "hour" in self.fields else {0}
        for start, length in self._spans(moment):
            for zone in {*zones, moment.local_zone}:
                first = start - (zone if own is None else own)
                if first <= moment.at and first + length > moment.since:
                    found.add(zone)
        return found

    def _spans(self, moment: Moment) -> Iterator[tuple[float, int]]:
        """For each day near `moment` that it may name, its start as if in UTC, and its length."""
        hour, minute, second = (int(self.fields.get(name, 0)) for name in _CLOCK_FIELDS)
        if half := self.fields.get("half") or self.fields.get("latin_half"):
            hour = hour % 12 + 12 * (half.lower() in _AFTERNOON and not (half == "中午" and hour == 11))
        lengths = [length for name, length in zip(_CLOCK_FIELDS, (_HOUR, 60, 1), strict=True) if name in self.fields]
        for number in range(int(moment.since // _DAY) - 1, int(moment.at // _DAY) + 2):
            if self._names(datetime.fromtimestamp(number * _DAY, UTC).date()):
                yield number * _DAY + hour * _HOUR + minute * 60 + second, min(lengths, default=_DAY)

    def _names(self, day: date) -> bool:
        fields = self.fields
        if "either" in fields and sorted((int(fields["either"]), int(fields["other"]))) != sorted((day.day, day.month)):
            return False
        parts = {"year": day.year, "month": day.month, "day": day.day, "weekday": day.isoweekday()}
        return all((_NUMBERS.get(fields[name]) or int(fields[name])) == parts[name] for name in parts if name in fields)


def are_both_now(old: Stamp, then: Moment, new: Stamp, now: Moment) -> bool:
    """Whether one clock, in one place or in each machine's own, can have shown both."""
    if old.kinds != new.kinds:
        return False
    before, after = old.zones(then), new.zones(now)
    # A place's offset moves by an hour with the seasons.
    shifts = (0, _HOUR, -_HOUR) if abs(now.at - then.at) > _DAY else (0,)
    in_one_place = any(zone + shift in after for zone in before for shift in shifts)
    return in_one_place or (then.local_zone in before and now.local_zone in after)


@functools.lru_cache(maxsize=512)
def stamps(text: str) -> tuple[Stamp, ...]:
    joined: list[Stamp] = []
    for piece in _pieces(text):
        last = joined[-1] if joined else None
        if last and _BETWEEN.fullmatch(text, last.end, piece.start) and last.fields.keys().isdisjoint(piece.fields):
            joined[-1] = replace(last, end=piece.end, kinds=last.kinds + piece.kinds, fields=last.fields | piece.fields)
        else:
            joined.append(piece)
    return tuple(one for at, one in enumerate(joined) if _may_be_now(one, joined[max(0, at - 1) : at + 2]))


def between(text: str) -> list[str]:
    """What is left of `text` around its stamps."""
    edges = [0, *(edge for stamp in stamps(text) for edge in (stamp.start, stamp.end)), len(text)]
    return [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]


def _pieces(text: str) -> Iterator[Stamp]:
    place = 0
    while start := _POSSIBLE_START.search(text, place):
        place = start.end()
        if not _ANY.match(text, start.start()):
            continue
        kind, found = next((k, m) for k, pattern in _PATTERNS.items() if (m := pattern.match(text, start.start())))
        place = found.end()
        fields = {name: value for name, value in found.groupdict().items() if value}
        announced = len(found[0]) == len(text) or _NOW_WORD.search(text, max(0, found.start() - _NEARBY), found.start())
        yield Stamp(found.start(), place, (kind,), fields, bool(announced))


def _may_be_now(stamp: Stamp, neighbours: list[Stamp]) -> bool:
    """Opening hours and days of the week are too often "now" by chance."""
    near = range(stamp.start - _NEARBY, stamp.end + _NEARBY)
    dated = (other for other in neighbours if other.fields.keys() & {"month", "either", "unix"})
    if any(other is stamp or other.start in near or other.end in near for other in dated):
        return True
    return stamp.announced


def _seconds(offset: str) -> int:
    digits = offset.replace(":", "")
    return 0 if offset == "Z" else int(f"{digits[0]}1") * (int(digits[1:3]) * _HOUR + int(digits[3:]) * 60)
