"""Reading what a node or a router returned."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from langgraph.types import Command, Send
from pydantic import BaseModel

from caseflip._graph.structure import ROOT_STATE


def updates(returned: Any) -> dict[Any, Any] | None:
    """The keys and values that a node asks to write, or None if what it returned is no kind of update."""
    if isinstance(returned, dict):
        return returned
    if returned is None:
        return {}
    if isinstance(returned, Command):
        return _command_update(returned.update)
    if commands(returned):
        merged: dict[Any, Any] = {}
        for part in returned:
            for key, value in (updates(part) or {}).items():
                # A tool node returns one Command per tool, and each adds to the same `messages`.
                both_lists = isinstance(merged.get(key), list) and isinstance(value, list)
                merged[key] = merged[key] + value if both_lists else value
        return merged
    return _record_update(returned) if _is_record(returned) else None


def _command_update(update: Any) -> dict[Any, Any]:
    if update is None or type(update) is dict:
        return update or {}
    if _is_record(update):
        return _record_update(update)
    if isinstance(update, dict):
        return update
    if isinstance(update, list | tuple) and all(map(_is_write, update)):
        return dict(update)
    return {ROOT_STATE: update}


def _is_write(item: Any) -> bool:
    return isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str)


def _record_update(record: Any) -> dict[Any, Any]:
    # Whether a field that is None counts as written differs by version, and only a private method tells.
    # 0.2.60 cannot say, and does not write it.
    as_writes = getattr(Command(update=record), "_update_as_tuples", None)
    if as_writes and ROOT_STATE not in (asked := dict(as_writes())):
        return asked
    return {key: value for key in _field_names(record) if (value := getattr(record, key)) is not None}


def commands(returned: Any) -> list[Any]:
    parts = returned if isinstance(returned, list | tuple) else [returned]
    return [part for part in parts if isinstance(part, Command)]


def destinations(chosen: Any, path_map: Mapping[Any, str]) -> tuple[str, ...]:
    """The nodes that a router's answer, or a Command's `goto`, leads to."""
    if type(chosen) is str:
        return (path_map.get(chosen, chosen),)
    names = []
    for choice in chosen if isinstance(chosen, list | tuple) else [chosen]:
        if isinstance(choice, Send):
            names.append(choice.node)
        elif choice.__hash__ is not None and isinstance(name := path_map.get(choice, choice), str):
            names.append(str.__str__(name))
    return tuple(names)


def _field_names(record: Any) -> list[str]:
    if isinstance(record, BaseModel):
        return list(type(record).model_fields)
    return [field.name for field in dataclasses.fields(record)]


def _is_record(value: Any) -> bool:
    return isinstance(value, BaseModel) or (dataclasses.is_dataclass(value) and not isinstance(value, type))
