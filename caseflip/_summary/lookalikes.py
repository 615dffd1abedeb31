"""Showing the difference between values that would look the same."""

import json
import re
import unicodedata
from collections.abc import Sequence

from caseflip._base.jsonform import Json
from caseflip._base.text import as_text

# Fillers and variation selectors: they have no shape, though Unicode files them with letters and marks.
_SHAPELESS = re.compile("[\u034f\u115f\u1160\u3164\ufe00-\ufe0f]")


def told_apart(values: Sequence[Json]) -> list[Json]:
    """Values that differ and yet would look alike become JSON, with the characters at fault spelled out."""
    looks = [_look(value) for value in values]
    shown = []
    for value, look in zip(values, looks, strict=True):
        twins = [other for other, its in zip(values, looks, strict=True) if its == look and other != value]
        shown.append(_spelled(value, twins) if twins else value)
    return shown


def _is_invisible(character: str) -> bool:
    return unicodedata.category(character) == "Cf" or bool(_SHAPELESS.match(character))


def _look(value: Json) -> list[str]:
    text = as_text(value)
    if not text.isascii():
        text = text.translate({ord(character): None for character in set(text) if _is_invisible(character)})
    return unicodedata.normalize("NFKC", text).split()


def _spelled(value: Json, twins: list[Json]) -> str:
    text = json.dumps(value, ensure_ascii=False)
    common = set(text).intersection(*map(as_text, twins))
    escapes = {
        ord(character): json.dumps(character)[1:-1]
        for character in set(text)
        if not character.isascii() and (character not in common or not character.isprintable())
    }
    return re.sub("(?<= ) ", r"\\u0020", text.translate(escapes))
