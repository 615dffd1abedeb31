"""Users' text, made safe to print: it cannot move the cursor, recolour the screen or fake a line."""

import json
import re

# Controls, line separators, direction overrides, lone surrogates, and the two code points that XML forbids.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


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


def not_a_formula(cell: str) -> str:
    return f"'{cell}" if re.match(r"\s*[=+\-@＝＋－＠]|\t", cell) else cell
