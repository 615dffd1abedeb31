"""Storing each long value of a run once.

A message is in the final state, in the step that wrote it and in the tool log, and a prompt or a document is in many
cases. Each copy after the first is stored as null, and the line's `copies` says where its value is.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from caseflip._base.jsonform import Json

Place = tuple[str | int, ...]

# A shorter text takes less room than the two places that would stand for it.
_LONG_TEXT = 100
# A list or a dict with more items is taken as one value, such as a table's column, and is not searched.
_MANY_ITEMS = 200
# Left as they are: a reader checks these before it restores anything, and a person looks for the case here.
_KEPT_WHOLE = frozenset({"id", "case", "microseconds", "copies"})
_CONTAINERS = frozenset({dict, list})
# To encode one of these is quicker than to walk it, and shows that it holds no long text.
_MOSTLY_SHORT = frozenset({"tool_calls", "arguments"})
# In each event of these lists, the other fields are names and counts.
_WORDED = {"steps": ("wrote", "edits", "error"), "tools": ("arguments",), "tool_log": ("arguments", "output")}
_SHARED_FIELDS = ("prompt", "tools")


class CopyFinder:
    """Finds the copies in one line. `encode` gives equal bytes for equal values, and tells 1 from 1.0 and True."""

    def __init__(self, encode: Callable[[Json], bytes]) -> None:
        self._encode = encode
        self._first: dict[Hashable, Place] = {}
        self._texts: dict[tuple[int, str], str] = {}
        self._copies: list[list[Json]] = []

    def packed(self, record: Mapping[str, Json], share: Callable[[Json], int]) -> dict[str, Json]:
        """`record` stays as it is. `share` gives the number under which the whole run keeps a value."""
        packed = {}
        # First, so that a document in the state is a copy of the shared text.
        retrievals = [self._retrieval(found, at, share) for at, found in enumerate(record.get("retrievals", ()))]
        for name, value in record.items():
            if name == "retrievals":
                packed[name] = retrievals
            elif name in _WORDED:
                packed[name] = self._events(name, value)
            elif name == "model_setups":
                packed[name] = [self._setup(setup, (name, index), share) for index, setup in enumerate(value)]
            else:
                packed[name] = value if name in _KEPT_WHOLE else self._walk(value, (name,))
        return packed | {"copies": self._copies} if self._copies else packed

    def _events(self, name: str, events: list[dict[str, Json]]) -> list[dict[str, Json]]:
        packed = list(map(dict, events))
        for at, event in enumerate(packed):
            for field in _WORDED[name]:
                if field in event:
                    event[field] = self._walk(event[field], (name, at, field))
        return packed

    def _setup(self, setup: dict[str, Json], place: Place, share: Callable[[Json], int]) -> dict[str, Json]:
        names = [name for name in _SHARED_FIELDS if setup.get(name)]
        self._copies += [[[*place, name], share(setup[name])] for name in names]
        return setup | dict.fromkeys(names)

    def _retrieval(self, found: dict[str, Json], at: int, share: Callable[[Json], int]) -> dict[str, Json]:
        documents = list(found["documents"])
        for number, document in enumerate(documents):
            if len(text := document["text"]) >= _LONG_TEXT:
                place = ("retrievals", at, "documents", number, "text")
                self._first.setdefault(self._key_of(text), place)
                self._copies.append([place, share(text)])
                documents[number] = document | {"text": None}
        return found | {"documents": documents}

    def _walk(self, value: Json, place: Place) -> Json:
        if type(value) is str:
            return None if len(value) >= _LONG_TEXT and self._is_copy(self._key_of(value), place) else value
        if type(value) not in _CONTAINERS or (place[-1] in _MOSTLY_SHORT and len(self._encode(value)) < _LONG_TEXT):
            return value
        is_dict = type(value) is dict
        # A step and the state mostly hold the very same object, which is quicker to know than an equal one.
        if len(value) > _MANY_ITEMS and (is_dict or not _is_message(value[0])):
            return None if self._is_copy(id(value), place) or self._is_copy(self._encode(value), place) else value
        if is_dict and "content" in value and self._is_known_message(value, place):
            return None
        packed = value.copy()
        for key, item in value.items() if is_dict else enumerate(value):
            if len(item) >= _LONG_TEXT if type(item) is str else type(item) in _CONTAINERS:
                packed[key] = self._walk(item, (*place, key))
        return packed

    def _is_known_message(self, message: dict[str, Json], place: Place) -> bool:
        if (first := self._first.get(id(message))) is None:
            if type(content := message["content"]) is str and len(content) >= _LONG_TEXT:
                key: Hashable = self._key_of(content), self._encode(message | {"content": 0})
            else:
                key = self._encode(message)
            first = self._first[id(message)] = self._first.setdefault(key, place)
        if first is not place:
            self._copies.append([place, first])
        return first is not place

    def _key_of(self, text: str) -> Hashable:
        """Its length and its start, unless another text has taken these: hashing a whole tool result is slow."""
        outline = len(text), text[:_LONG_TEXT]
        return outline if self._texts.setdefault(outline, text) == text else text

    def _is_copy(self, key: Hashable, place: Place) -> bool:
        first = self._first.setdefault(key, place)
        if first is not place:
            self._copies.append([place, first])
        return first is not place


def _is_message(value: Json) -> bool:
    return type(value) is dict and "content" in value


def restore_copies(record: dict[str, Json], shared: Sequence[Json]) -> None:
    """Raises a LookupError, a TypeError or a ValueError where `copies` does not fit the record."""
    for (*around, last), first in record.pop("copies"):
        value = shared[first] if type(first) is int else _at(record, first)
        holder = _at(record, around)
        # A value that held itself would make every later walk endless.
        if holder[last] is not None or (type(first) is list and around[: len(first)] == first):
            raise ValueError
        holder[last] = value


def _at(record: Any, place: Sequence[str | int]) -> Any:
    for part in place:
        record = record[part]
    return record
