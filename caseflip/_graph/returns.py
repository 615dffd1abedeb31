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
        if _is_record(returned.update):
            return updates(returned.update)
        return dict(returned._update_as_tuples())
    if commands(returned):
        merged: dict[Any, Any] = {}
        for part in returned:
            for key, value in (updates(part) or {}).items():
                # A tool node returns one Command per tool, and each adds to the same `messages`.
                both_lists = isinstance(merged.get(key), list) and isinstance(value, list)
                merged[key] = merged[key] + value if both_lists else value
        return merged
    if _is_record(returned):
        # Which unset fields count as written differs by version, so ask LangGraph. 0.2.60 cannot say, and
        # writes those that are not None.
        asked = dict(Command(update=returned)._update_as_tuples())
        if ROOT_STATE not in asked:
            return asked
        return {key: value for key in _field_names(returned) if (value := getattr(returned, key)) is not None}
    return None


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
