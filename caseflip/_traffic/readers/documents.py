"""The values of a JSON or JSON Lines file, one at a time: an export may be larger than the memory."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import orjson

from caseflip._base.errors import EvalError
from caseflip._base.jsonform import Json

_CHUNK = 2**24
_BETWEEN_VALUES = re.compile(r"[\s,\]\ufeff]*")


def values_in(path: Path, skipped: Counter[str]) -> Iterator[Json]:
    """Each line, or each item of a list. Lines that are cut off are counted in `skipped`."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            first = next((line for line in iter(lambda: file.readline(_CHUNK), "") if line.strip()), "")
            file.seek(0)
            yield from _lines(file, path, skipped) if _parsed(first) is not None else _items(file, path)
    except UnicodeError:
        raise EvalError(f"{path} is neither a SQLite file nor text in UTF-8. Unpack it, or save it as UTF-8.") from None


def _parsed(line: str) -> Json:
    try:
        return orjson.loads(line)
    except ValueError:
        pass
    try:
        # Python writes NaN and halves of surrogate pairs, and only its own parser reads them.
        return json.loads(line.removeprefix("\ufeff"))
    except ValueError:
        return None


def _lines(file: TextIO, path: Path, skipped: Counter[str]) -> Iterator[Json]:
    for line in file:
        if (value := _parsed(line)) is not None:
            yield value
        elif line.strip():
            skipped[f"a line of {path.name} is cut off, or is not JSON"] += 1


def _items(file: TextIO, path: Path) -> Iterator[Json]:
    decode = json.JSONDecoder().raw_decode
    text, lines_before = file.read(_CHUNK), 0
    at = opening.end() if (opening := re.match(r"\s*\[", text)) else 0
    while True:
        at = between.end() if (between := _BETWEEN_VALUES.match(text, at)) else at
        try:
            value, at = decode(text, at)
        except json.JSONDecodeError as error:
            # An error far from the end of what was read is not for want of more. A text may be of any length.
            wants_more = error.pos > len(text) - 16 or error.msg.startswith("Unterminated")
            if more := wants_more and file.read(max(_CHUNK, len(text) - at)):
                text, lines_before, at = text[at:] + more, lines_before + text.count("\n", 0, at), 0
                continue
            if at == len(text):
                return
            fault = "cut off, or not JSON" if wants_more else "not JSON"
            raise EvalError(
                f"{path}, line {lines_before + error.lineno}: this is {fault} "
                f"({error.msg.removesuffix(' at')}). Export the traffic again, as JSON or JSON Lines."
            ) from None
        yield value
