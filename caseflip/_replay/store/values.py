"""What a tool returns, to and from JSON, with its types.

A class is looked for among those already loaded, and no constructor runs: a cassette is data.
"""

import base64
import dataclasses
import datetime
import enum
import math
import sys
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

from langgraph.types import Send
from pydantic import BaseModel

from caseflip._base.jsonform import MAX_DEPTH, Json, JsonObject, canonical, exact_json_form
from caseflip._replay.store.failures import class_name, loaded_classes
from caseflip._replay.store.stand_ins import Lost, only_text

_BYTES = "$bytes"
_FROM_TEXT: dict[str, tuple[type, Callable[[str], Any]]] = {
    "$float": (float, float),
    "$datetime": (datetime.datetime, datetime.datetime.fromisoformat),
    "$date": (datetime.date, datetime.date.fromisoformat),
    "$time": (datetime.time, datetime.time.fromisoformat),
    "$decimal": (Decimal, Decimal),
    "$uuid": (UUID, UUID),
    "$path": (type(Path()), Path),
}
_COLLECTIONS: dict[str, type] = {"$tuple": tuple, "$set": set, "$frozenset": frozenset}
_MARKERS = frozenset({_BYTES, *_FROM_TEXT, *_COLLECTIONS, "$dict", "$send", "$object", "$call_id", "$not_kept"})


def keeping_bytes(value: Any) -> Json:
    """The JSON form of a part of a model's reply. Providers hand out bytes that they want back."""
    if isinstance(value, bytes):
        return {_BYTES: base64.b64encode(value).decode()}
    if isinstance(value, list):
        return list(map(keeping_bytes, value))
    if isinstance(value, dict) and all(type(key) is str for key in value):
        form = {name: keeping_bytes(item) for name, item in value.items()}
        return {"$dict": list(map(list, form.items()))} if form.keys() in ({_BYTES}, {"$dict"}) else form
    return exact_json_form(value)


def with_bytes(form: Json) -> Any:
    """A copy, so that what the graph does to a reply does not reach the cassette."""
    if isinstance(form, list):
        return list(map(with_bytes, form))
    if not isinstance(form, dict):
        return form
    if form.keys() == {_BYTES}:
        return base64.b64decode(form[_BYTES])
    return {name: with_bytes(item) for name, item in (form["$dict"] if form.keys() == {"$dict"} else form.items())}


class Encoder:
    """The id of the tool's own call is marked, since the next run may give that call another."""

    def __init__(self, call_ids: list[str]) -> None:
        self._call_ids = call_ids
        self._within: list[int] = []

    def form(self, value: Any) -> Json:
        if value is None or type(value) in (str, int, bool) or (type(value) is float and math.isfinite(value)):
            return value
        if id(value) in self._within or len(self._within) > MAX_DEPTH:
            return {"$not_kept": type(value).__name__, "str": "...", "repr": "..."}
        self._within.append(id(value))
        try:
            return self._form(value)
        finally:
            self._within.pop()

    def _form(self, value: Any) -> Json:
        kind = type(value)
        if kind is list:
            return list(map(self.form, value))
        if isinstance(value, dict):
            if all(type(key) is str for key in value) and _MARKERS.isdisjoint(value):
                return self._fields(value)
            return {"$dict": [[self.form(key), self.form(item)] for key, item in value.items()]}
        if kind is bytes:
            return keeping_bytes(value)
        if marker := next((marker for marker, (known, _) in _FROM_TEXT.items() if kind is known), None):
            return {marker: str(value)}
        if marker := next((marker for marker, known in _COLLECTIONS.items() if kind is known), None):
            items = list(map(self.form, value))
            return {marker: items if kind is tuple else sorted(items, key=canonical)}
        if kind is Send:
            return {"$send": [value.node, self.form(value.arg)]}
        if (fields := _fields_of(value)) is not None:
            return {"$object": class_name(kind), "fields": self._fields(fields)}
        if plain := next((plain for plain in (float, int, list) if isinstance(value, plain)), None):
            return self.form(plain(value))
        if isinstance(value, str):
            return str.__str__(value)
        return {"$not_kept": kind.__name__, "str": str(value), "repr": repr(value)}

    def _fields(self, fields: dict[str, Any]) -> JsonObject:
        return {
            name: {"$call_id": item} if name == "tool_call_id" and item in self._call_ids else self.form(item)
            for name, item in fields.items()
        }


def _fields_of(value: Any) -> dict[str, Any] | None:
    if isinstance(value, enum.Enum):
        return {"value": value.value}
    if isinstance(value, BaseModel):
        declared = type(value).model_fields
        unset = {name for name in declared.keys() - value.model_fields_set if not declared[name].default_factory}
        return {name: item for name, item in value if name not in unset}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    return None


class Decoder:
    """`call_id` is today's id of the tool's call, if the tool is told it."""

    def __init__(self, call_id: str | None, lost: Lost) -> None:
        self._call_id = call_id
        self._lost = lost

    def value(self, form: Json) -> Any:
        if isinstance(form, list):
            return list(map(self.value, form))
        if not isinstance(form, dict):
            return form
        if marker := next((name for name in form if name in _MARKERS), None):
            return self._marked(marker, form)
        return {name: self.value(item) for name, item in form.items()}

    def _marked(self, marker: str, form: JsonObject) -> Any:
        held = form[marker]
        if marker in _FROM_TEXT:
            return _FROM_TEXT[marker][1](held)
        if marker in _COLLECTIONS:
            return _COLLECTIONS[marker](self.value(held))
        if marker == "$object":
            return _instance(_class_named(held), {name: self.value(item) for name, item in form["fields"].items()})
        if marker == "$not_kept":
            return only_text(held, form["str"], form["repr"], self._lost)
        if marker == "$call_id":
            return self._call_id or held
        if marker == "$send":
            return Send(*self.value(held))
        return dict(self.value(held)) if marker == "$dict" else with_bytes(form)


def _class_named(name: str) -> Any:
    module, _, last = name.rpartition(".")
    found = getattr(sys.modules.get(module), "__dict__", {}).get(last)
    if isinstance(found, type) or (found := loaded_classes(object).get(name)):
        return found
    raise LookupError(f"the class {name} is not loaded. Import it at the top of the tool's file")


def _instance(kind: Any, fields: dict[str, Any]) -> Any:
    if issubclass(kind, enum.Enum):
        return kind(fields["value"])
    if issubclass(kind, BaseModel):
        return kind.model_construct(**fields)
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return tuple.__new__(kind, [fields[name] for name in kind._fields])
    # Raises for any other class. A later release of LangGraph may add fields to Command.
    defaults = {one.name: one.default for one in dataclasses.fields(kind) if one.default is not dataclasses.MISSING}
    instance = object.__new__(kind)
    for field in dataclasses.fields(kind):
        object.__setattr__(instance, field.name, (defaults | fields)[field.name])
    return instance
