"""Hiding the parts of a value that differ on every run: fresh ids and the clock."""

import re

from caseflip._base.jsonform import Json, canonical

_FRESH = re.compile(
    r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b[0-9a-f]{16,}\b|\b0x[0-9a-f]{8,}\b"
    r"|\b[a-z]{2,8}[_-](?=[a-z]*\d)[a-z0-9]{14,}\b"
    r"|\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?|\b\d\d?:\d\d:\d\d(?:\.\d+)?\b"
    r"|\b1[6-9]\d{8}(?:\d{3}|\.\d+)?\b",
    re.IGNORECASE,
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"\b\d{{4}}[-/.]\d\d?[-/.]\d\d?\b|\b\d\d?[-/.]\d\d?[-/.]\d{{4}}\b|\b\d\d?:\d\d(?: ?[ap]m)?\b"
    rf"|\b{_MONTH} \d\d?(?:st|nd|rd|th)?,? \d{{4}}\b|\b\d\d? {_MONTH},? \d{{4}}\b"
    r"|\b(?:mon|tues|wednes|thurs|fri|satur|sun)day\b",
    re.IGNORECASE,
)


def steady_text(value: Json) -> str:
    """Without generated ids and timestamps. A date alone stays, since in a tool's result it is usually data."""
    return _FRESH.sub("…", value if isinstance(value, str) else canonical(value))


def steady_prompt(prompt: str) -> str:
    """In a system prompt, a date is usually today's."""
    return _DATE.sub("…", steady_text(prompt))
