"""Storing what a node wrote as an edit of what was written before.

A node that returns the whole conversation plus one message would otherwise make a run file grow with the
square of the conversation.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from caseflip._base.jsonform import Json, canonical
from caseflip._model.stored import StoredStep

# Below this many characters, a value takes less room than the edit that would describe it.
_WORTH_EDITING = 64


class History:
    """The writes of one case so far, in stored order. Packing and unpacking walk it alike."""

    def __init__(self) -> None:
        self._by_node: dict[str, dict[str, Json]] = defaultdict(dict)
        self._by_key: dict[str, Json] = {}

    def pack(self, step: StoredStep) -> None:
        """Move the values of a stored step that are better told as edits from `wrote` to `edits`."""
        own, wrote = self._by_node[step["node"]], step["wrote"]
        for key in filter(self._by_key.__contains__, wrote):
            # The node's own last write comes first: in a loop, others may write just a fragment in between.
            if (edit := _edit(own.get(key) or self._by_key[key], wrote[key])) is not None:
                step.setdefault("edits", {})[key] = edit
        own |= wrote
        self._by_key |= wrote
        for key in step.get("edits", ()):
            del wrote[key]

    def unpack(self, step: StoredStep) -> dict[str, Json]:
        own, wrote = self._by_node[step["node"]], dict(step.get("wrote", ()))
        for key, edit in step.get("edits", {}).items():
            wrote[key] = _apply(own.get(key) or self._by_key.get(key), edit)
        own |= wrote
        self._by_key |= wrote
        return wrote


def _edit(old: Json, new: Json) -> Json:
    """`[kept at the start, the new middle, kept at the end]`, the changed keys of a dict, or None."""
    kind = type(new)
    if kind is not type(old):
        return None
    if kind is dict:
        return _edit_dict(old, new)
    if kind is not list and (kind is not str or len(new) < _WORTH_EDITING):
        return None
    if kind is list and (not new or (old[:1] != new[:1] and old[-1:] != new[-1:])):
        return None
    start = _shared_start(old, new)
    end = _shared_start(old[start:][::-1], new[start:][::-1])
    kept = canonical([new[:start], new[len(new) - end :]])
    # Python holds 1, 1.0 and True equal, and an edit must not turn one into another.
    if len(kept) < _WORTH_EDITING or kept != canonical([old[:start], old[len(old) - end :]]):
        return None
    return [start, new[start : len(new) - end], end]


def _edit_dict(old: dict[str, Json], new: dict[str, Json]) -> Json:
    """Only a dict that keeps its keys, and may add more, is told as an edit: by the keys that changed."""
    if not old or list(new)[: len(old)] != list(old):
        return None
    changes: dict[str, Json] = {}
    kept = 0
    for key, value in new.items():
        if key in old and old[key] == value and (text := canonical(value)) == canonical(old[key]):
            kept += len(key) + len(text)
        elif (edit := _edit(old.get(key), value)) is not None:
            changes[key] = {"edit": edit}
            kept += _WORTH_EDITING
        else:
            changes[key] = {"value": value}
    return changes if kept >= _WORTH_EDITING else None


def _shared_start(old: Sequence[Any], new: Sequence[Any]) -> int:
    # Halving compares slices in C, where a loop would take a long text one character at a time.
    low, high = 0, min(len(old), len(new))
    while low < high:
        middle = (low + high + 1) // 2
        if old[low:middle] == new[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low


def _apply(old: Json, edit: Json) -> Json:
    if isinstance(edit, list):
        start, middle, end = edit
        return old[:start] + middle + old[len(old) - end :]
    return old | {
        key: _apply(old[key], change["edit"]) if "edit" in change else change["value"] for key, change in edit.items()
    }
