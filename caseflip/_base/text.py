"""Users' text, made safe to print: it cannot move the cursor, recolour the screen or fake a line."""

import json
import os
import re

# Controls, line separators, direction overrides, lone surrogates, and the two code points that XML forbids.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


class Quoted(str):
    """Within a Sentence, text of the user's, such as a list of ids."""


class Sentence(str):
    """One of our messages that knows its parts, so that a report can set the user's text apart without parsing."""

    parts: tuple[str, ...]

    def __new__(cls, *parts: str) -> "Sentence":
        sentence = super().__new__(cls, "".join(parts))
        sentence.parts = tuple(inner for part in parts for inner in parts_of(part))
        return sentence


def parts_of(text: str) -> tuple[str, ...]:
    return text.parts if isinstance(text, Sentence) else (text,)


def code_spans(words: str) -> list[tuple[str, bool]]:
    """Our own words in stretches, each with whether it stood between backticks."""
    return [(part, at % 2 == 1) for at, part in enumerate(re.split(r"`([\w .=-]+)`", words)) if part]


def visible(text: str, keep: str = "") -> str:
    """`text` with each unprintable character spelled as its escape, except those in `keep`."""
    return UNPRINTABLE.sub(
        lambda found: found[0] if found[0] in keep else found[0].encode("unicode_escape").decode(), text
    )


def as_text(value: object) -> str:
    """A text as it is, and any other JSON value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def one_line(value: object, width: int = 80) -> str:
    """A JSON value on one printable line of at most `width` characters."""
    line = visible(as_text(value)[: width + 1])
    return line if len(line) <= width else line[: width - 1] + "…"


def excerpt_start(old: str, new: str, lead_in: int) -> int:
    """Where to start two long texts so that their first difference is in sight, after `lead_in` characters."""
    return max(0, len(os.path.commonprefix([old, new])) - lead_in)


def excerpts(old: str, new: str, width: int, lead_in: int) -> tuple[str, str]:
    """Each text on one printable line. Of long ones, the `width` characters in which they begin to differ."""
    start = excerpt_start(old, new, lead_in) if max(len(old), len(new)) > width else 0

    def cut(text: str) -> str:
        return ("…" if start else "") + visible(text[start : start + width]) + ("…" if text[start + width :] else "")

    return cut(old), cut(new)


def not_a_formula(cell: str) -> str:
    return f"'{cell}" if re.match(r"\s*[=+\-@＝＋－＠]|\t", cell) else cell
