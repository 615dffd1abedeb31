"""The JSON form of any value: the same for equal values, in every process and on every run."""

import base64
import dataclasses
import datetime
import enum
import hashlib
import json
import math
import pickle
import re
import sys
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping, Set, ValuesView
from contextvars import ContextVar
from decimal import Decimal
from fractions import Fraction
from functools import partial
from pathlib import PurePath
from typing import Any
from uuid import UUID

Json = Any
JsonObject = dict[str, Json]

ABSENT: Any = object()

MAX_DEPTH = 100
# An unknown object may be a client that reaches half the process, so it is opened only this far.
_MAX_OBJECT_DEPTH = 3
# Python refuses to write or read a longer integer in decimal.
_MAX_INT_BITS = 14_000
_SMALL = 2**53
_MANY_ROWS = 200
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_SECRET_NAME = re.compile(r"(^|_)(key|apikey|token|secret|password|credentials?|auth|headers)$", re.IGNORECASE)
_ROLES = ("user", "human", "assistant", "ai", "system", "developer", "tool")
_TEXT = frozenset({str})
_CONTAINERS = frozenset({dict, list, set})
_FRESH_IDS = frozenset({"id", "tool_call_id", "tool_use_id", "call_id"})

_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode

# Set to an empty dict for each case. A table is in its step, in the final state and perhaps in the answer.
known_tables: ContextVar[dict[tuple[bytes, bool], Json] | None] = ContextVar("caseflip_known_tables", default=None)


def json_form(value: Any) -> Json:
    """A copy of `value` made of JSON's types alone. Messages lose their ids, which are new on each run."""
    # The outermost dict is the state itself, whatever its keys are called.
    return _entries(value, (id(value),), 0, True) if type(value) is dict else _convert(value, (), 0, True)


def exact_json_form(value: Any) -> Json:
    """As `json_form`, for what a person wrote: a dict keeps every key, even where it looks like a message."""
    return _convert(value, (), 0, False)


def canonical(form: Json) -> str:
    """A text that is the same for two JSON forms exactly when they hold the same, in any key order."""
    return _canonical(form)


def digest(form: Json) -> str:
    return hashlib.blake2b(_canonical(form).encode(), digest_size=8).hexdigest()


def without_addresses(text: str) -> str:
    return _ADDRESS.sub("", text)


def describe_error(error: BaseException) -> str:
    try:
        text = without_addresses(str(error))
    except Exception:
        text = ""
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def _convert(value: Any, within: tuple[int, ...], objects: int, drop_ids: bool) -> Json:
    kind = type(value)
    if kind is list and _TEXT.issuperset(map(type, value)) and len(within) < MAX_DEPTH:
        return value.copy()
    if kind is str or kind is bool or value is None:
        return value
    if kind is int:
        return value if value.bit_length() < _MAX_INT_BITS else hex(value)
    if kind is float:
        return value if math.isfinite(value) else json.dumps(value)
    if id(value) in within:
        return "<cycle>"
    if len(within) >= MAX_DEPTH:
        return "<nested too deeply>"
    within = (*within, id(value))
    if kind is list or kind is tuple:
        if len(value) > _MANY_ROWS and type(value[0]) in (dict, list, tuple):
            return _once(value, partial(_items, value, within, objects, drop_ids), drop_ids)
        return _items(value, within, objects, drop_ids)
    if kind is dict:
        form = _entries(value, within, objects, drop_ids)
        if drop_ids and _is_plain_message(form):
            return _without_ids(form)
        return form
    try:
        if is_instance(value, "pandas", "DataFrame") or is_instance(value, "pandas", "Series"):
            return _once(value, partial(_frame, value, within, objects, drop_ids), drop_ids)
        simpler = _simplify(value)
        if simpler is NotImplemented:
            objects += 1
            simpler = _open_object(value, objects)
    except Exception:
        # A property or __repr__ that raises is no reason to lose the case.
        return f"<{kind.__name__}>"
    if isinstance(simpler, Set):
        return sorted(_items(simpler, within, objects, drop_ids), key=_set_order)
    return _convert(simpler, within, objects, drop_ids)


def _items(values: Iterable[Any], within: tuple[int, ...], objects: int, drop_ids: bool) -> list[Json]:
    # Texts and numbers are most of any state, and skipping the call for them is most of the time saved on a table.
    return [
        item
        if (kind := type(item)) is str or ((kind is float or kind is int) and -_SMALL < item < _SMALL)
        else _convert(item, within, objects, drop_ids)
        for item in values
    ]


def _entries(value: dict[Any, Any], within: tuple[int, ...], objects: int, drop_ids: bool) -> JsonObject:
    # A copy first, since a parallel node may be changing it.
    form = value.copy()
    if not _TEXT.issuperset(map(type, form)):
        return dict(zip(_key_names(list(form)), _items(form.values(), within, objects, drop_ids), strict=True))
    for key, item in form.items():
        if (kind := type(item)) is not str and not ((kind is float or kind is int) and -_SMALL < item < _SMALL):
            form[key] = _convert(item, within, objects, drop_ids)
    return form


def _frame(value: Any, within: tuple[int, ...], objects: int, drop_ids: bool) -> JsonObject:
    """As pandas' `to_dict`, which keeps only the last of the rows or columns that share a label."""
    rows = _key_names(list(value.index))

    def column(series: Any) -> JsonObject:
        plain = series.dtype.kind in "iufb" and not hasattr(series.dtype, "na_value")
        cells = series.tolist() if plain else series.reset_index(drop=True).to_dict().values()
        return dict(zip(rows, _items(cells, within, objects, drop_ids), strict=True))

    if value.ndim == 1:
        return column(value)
    return dict(zip(_key_names(list(value.columns)), (column(series) for _, series in value.items()), strict=True))


def _once(table: Any, convert: Callable[[], Json], drop_ids: bool) -> Json:
    if (known := known_tables.get()) is None:
        return convert()
    try:
        # By content, since a node may change a table in place. The bytes are hashed, and never stored or loaded.
        key = hashlib.sha256(pickle.dumps(table)).digest(), drop_ids
    except Exception:
        return convert()
    if key not in known:
        known[key] = convert()
    return known[key]


def _is_plain_message(form: dict[str, Json]) -> bool:
    return ("content" in form and form.get("role") in _ROLES) or form.get("type") == "tool_call"


def _key_names(keys: list[Any]) -> list[str]:
    """A text for each key, and no two alike: 1 and "1" are two keys, and an index may repeat."""
    texts = {key for key in keys if type(key) is str}
    names = [key if type(key) is str else _key_name(key, texts) for key in keys]
    taken = set(names)
    if len(taken) == len(names):
        return names
    seen: Counter[str] = Counter()
    for place, name in enumerate(names):
        seen[name] += 1
        if seen[name] > 1:
            while f"{name} ({seen[name]})" in taken:
                seen[name] += 1
            names[place] = f"{name} ({seen[name]})"
    return names


def _key_name(key: Any, texts: set[str]) -> str:
    form = str(key) if type(key) is int and -_SMALL < key < _SMALL else json_form(key)
    name = form if isinstance(form, str) else json.dumps(form, ensure_ascii=False)
    return f"{name} ({type(key).__name__})" if name in texts else name


def _set_order(form: Json) -> tuple[int, Any]:
    if isinstance(form, int | float):
        return 0, form
    return (1, form) if isinstance(form, str) else (2, canonical(form))


def _simplify(value: Any) -> Any:
    """One step nearer to JSON, or NotImplemented for an unknown kind of object."""
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, type):
        return repr(value)
    if is_instance(value, "langchain_core.messages.base", "BaseMessage"):
        return _message_form(value)
    if is_instance(value, "langchain_core.runnables.base", "Runnable"):
        return f"<{type(value).__name__}>"
    if is_instance(value, "pydantic.root_model", "RootModel"):
        return value.root
    if is_instance(value, "pydantic.main", "BaseModel") or is_instance(value, "pydantic.v1.main", "BaseModel"):
        return dict(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple | deque | ValuesView):
        return list(value)
    if isinstance(value, Set):
        return value
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta | Decimal | Fraction | complex | UUID | PurePath):
        return str(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return {"base64": base64.b64encode(value).decode()}
    if isinstance(value, BaseException):
        return describe_error(value)
    if hasattr(type(value), "tolist"):
        return value.tolist()
    return NotImplemented


def is_instance(value: Any, module: str, name: str) -> bool:
    # A library that was never imported has no instances, and comparing runs must not import it.
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _open_object(value: Any, depth: int) -> Any:
    kind: Any = type(value)
    if kind.__repr__ is not object.__repr__:
        return without_addresses(repr(value))
    names = [*getattr(value, "__dict__", ()), *getattr(kind, "__slots__", ())]
    # Without its attributes, every object of a class would equal every other and pass `exact`.
    attributes = {
        name: "<hidden>" if _SECRET_NAME.search(name) else getattr(value, name, None)
        for name in sorted(names)
        if not name.startswith("_")
    }
    if not attributes or depth > _MAX_OBJECT_DEPTH:
        return f"<{kind.__name__}>"
    return {"__class__": kind.__name__, **attributes}


def _message_form(message: Any) -> dict[str, Any]:
    # A streamed reply is the same reply, so a chunk takes the type of the whole message.
    kind = message.type.removesuffix("MessageChunk").lower()
    form = {"type": kind, "content": _each_without_ids(message.content)}
    if message.name:
        form["name"] = message.name
    for field in ("tool_calls", "invalid_tool_calls"):
        if calls := getattr(message, field, None):
            form[field] = [{"name": call["name"], "args": call["args"]} for call in calls]
    if getattr(message, "status", None) == "error":
        form["status"] = "error"
    for field in ("role", "artifact"):
        if (held := getattr(message, field, None)) is not None:
            form[field] = held
    return form


def _each_without_ids(blocks: Any) -> Any:
    if not isinstance(blocks, list):
        return blocks
    return [_without_ids(block) if isinstance(block, dict) else block for block in blocks]


def _without_ids(block: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _each_without_ids(item) if key in ("content", "tool_calls") else item
        for key, item in block.items()
        if key not in _FRESH_IDS
    }


def copied(value: Any) -> Any:
    """Containers only: a case may hold a client or a lock, which cannot be copied."""
    if type(value) is dict:
        return {key: copied(item) if type(item) in _CONTAINERS else item for key, item in value.items()}
    if type(value) is list:
        return [copied(item) if type(item) in _CONTAINERS else item for item in value]
    return set(value) if type(value) is set else value


def look_up(state: Json, path: str) -> Any:
    """The value under a key or a dotted path, or ABSENT."""
    if isinstance(state, dict) and path in state:
        return state[path]
    try:
        for part in path.split("."):
            state = state[int(part) if isinstance(state, list) else part]
    except (LookupError, TypeError, ValueError):
        return ABSENT
    return state
