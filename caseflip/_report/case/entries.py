"""An entry is one thing that happened in a case, with its values put into words."""

import json
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from caseflip._base.jsonform import Json
from caseflip._base.text import visible
from caseflip._model.messages import is_message, messages_in, text_of

Kind = Literal["user", "model", "system", "call", "result", "documents", "write", "step", "pause", "error", "fact"]
# Each has a label, which is empty for a plain text.
Fields = tuple[tuple[str, str], ...]

_OPENED_DEPTH = 2
_ONE_LINE = 100
# They have no shape, so two texts that differ by one would look the same.
_UNSEEN = re.compile("[\u00ad\u200b\u2060\ufeff]")
_LOOKS_TYPED = re.compile(r"-?\d+(\.\d+)?|true|false|null|\[\]|\{\}|\s.*|.*\s|", re.DOTALL)
_HEADINGS = {
    "model": "Model",
    "system": "System",
    "call": "Calls {name}",
    "result": "{name} returns",
    "documents": "Retrieves",
    "write": "Writes",
    "step": "Writes nothing",
    "pause": "Pauses",
    "error": "{name}",
    "fact": "{name}",
}


class Entry(NamedTuple):
    """`route` is what a router chose after the step that ends with this entry. `turn` counts from 1, or is 0."""

    kind: Kind
    name: str = ""
    fields: Fields = ()
    failed: bool = False
    node: str = ""
    route: tuple[str, ...] = ()
    turn: int = 0

    @property
    def content(self) -> tuple[Kind, str, Fields, bool]:
        return self.kind, self.name, self.fields, self.failed

    @property
    def subject(self) -> tuple[Kind, str, bool]:
        """Two entries are compared word by word only where this is equal."""
        return self.kind, self.name, self.failed

    @property
    def heading(self) -> str:
        if self.kind == "user":
            return f"User, turn {self.turn}" if self.turn else self.name or "User"
        if self.kind == "result" and self.failed:
            return f"{self.name} fails"
        return _HEADINGS[self.kind].format(name=self.name)

    @property
    def place(self) -> str:
        return visible(self.node + (f" → {', '.join(self.route)}" if self.route else ""))


def readable(text: str) -> str:
    shown = visible(text.replace("\r\n", "\n"), keep="\n\t")
    return shown if shown.isascii() else _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], shown)


def said(text: str) -> Fields:
    return (("", readable(text)),)


def fields_of(value: Json) -> Fields:
    """A text as it is. A dict by its keys, and a list of records by their numbers."""
    return said(value or '""') if isinstance(value, str) else tuple(_opened("", value, 0))


def output_fields(output: Json) -> Fields:
    """A tool's result reaches the model as text, which is usually JSON."""
    if isinstance(output, str) and output.startswith(("{", "[")):
        try:
            return fields_of(json.loads(output))
        except (ValueError, RecursionError):
            return said(output)
    return fields_of(output)


def _opened(label: str, value: Json, depth: int) -> Iterator[tuple[str, str]]:
    parts = _parts(value)
    if depth and is_message(value) and isinstance(value, dict):
        yield label, readable(text_of(messages_in([value])[0]))
    elif parts and (not depth or (depth < _OPENED_DEPTH and len(_in_words(value)) > _ONE_LINE)):
        for key, item in parts:
            yield from _opened(f"{label}.{visible(key)}" if label else visible(key) or '""', item, depth + 1)
    else:
        yield label, readable(_in_words(value))


def _parts(value: Json) -> list[tuple[str, Json]]:
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        return [(str(number), item) for number, item in enumerate(value)]
    return []


def _in_words(value: Json) -> str:
    """Like JSON, with quotes only where a text could be taken for something else."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_in_words(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(f'"{item}"' if _has_comma(item) else _in_words(item) for item in value) + "]"
    if isinstance(value, str):
        return f'"{value}"' if _LOOKS_TYPED.fullmatch(value) else value
    return json.dumps(value)


def _has_comma(value: Json) -> bool:
    return isinstance(value, str) and "," in value
