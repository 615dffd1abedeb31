"""One way in which two results of a case differ."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from caseflip._base.jsonform import Json
from caseflip._base.volatile import steady_text

Kind = Literal["error", "timeout", "paused", "wrote", "route", "ran", "retrieved", "stopped"]
# What it is evidence of. `failure`: a new error. `result`: a tool's other result for the same input. `text`: the same,
# in free text that no model is known to have written. `value`: a node wrote something else. `choice`: another route,
# tool or argument. `wording`: free text in other words.
Nature = Literal["failure", "result", "text", "value", "choice", "wording"]

LOOP_ERROR = "GraphRecursionError"

# How far into a value its parts are told apart, so that a reworded note does not hide the label beside it.
_PART_DEPTH = 3
# Two words, or a run of a script that is written without spaces.
_FREE_TEXT = re.compile(r"\S\s+\S|[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]{6}")
_ERROR_TEXT = re.compile(r"\W{0,3}(?:\w*(?:error|exception)\s*[:(-]|error\b|traceback \()", re.IGNORECASE)


class Signature(NamedTuple):
    """What cases must share to show the same difference."""

    node: str
    kind: Kind
    # For a write, the state key and the path within it. For an error, its type. For a stop, how the reply ended.
    path: tuple[str, ...] = ()
    tool: str | None = None


@dataclass(frozen=True, slots=True)
class Difference:
    signature: Signature
    nature: Nature
    # For a write, the whole value of the key.
    old: Json
    new: Json
    turn: int
    # Differences of one call share this number.
    place: int
    # The conversations had already drifted apart, so the node or tool did not get the same input.
    drifted: bool = False


def differing_parts(old: Json, new: Json, path: tuple[str, ...]) -> dict[tuple[str, ...], bool]:
    """The path of each part that differs in more than ids and timestamps, and whether it is only reworded."""
    parts: dict[tuple[str, ...], bool] = {}
    for where, before, now in _leaves(old, new, path):
        part = where[: _PART_DEPTH + 1]
        parts[part] = parts.get(part, True) and is_free_text(before) and is_free_text(now)
    return dict(sorted(parts.items()))


def _leaves(old: Json, new: Json, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Json, Json]]:
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old.keys() | new.keys():
            if key in old and key in new:
                yield from _leaves(old[key], new[key], (*path, key))
            else:
                yield (*path, key), old.get(key), new.get(key)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for old_item, new_item in zip(old, new, strict=True):
            yield from _leaves(old_item, new_item, path)
    elif not (isinstance(old, str) and isinstance(new, str) and steady_text(old) == steady_text(new)):
        yield path, old, new


def is_free_text(value: Json) -> bool:
    if isinstance(value, list):
        return bool(value) and all(map(is_free_text, value))
    return isinstance(value, str) and bool(_FREE_TEXT.search(value))


def reads_as_error(value: Json) -> bool:
    """Many tools and nodes catch an exception and return its text."""
    if isinstance(value, dict):
        return bool(value.get("error"))
    return isinstance(value, str) and bool(_ERROR_TEXT.match(value))


def error_type(error: str) -> str:
    found = re.match(r"[\w.]+(?=:|$)", error)
    return found[0] if found else ""
