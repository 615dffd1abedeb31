"""Starting a recorded turn where the real one started: with its state keys, configurable values and replies."""

import copy
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, get_type_hints

from langgraph.checkpoint.base import empty_checkpoint
from pydantic import TypeAdapter

from caseflip._base.jsonform import exact_json_form
from caseflip._graph.answers import held_messages
from caseflip._graph.structure import Graph
from caseflip._model.case import Case


def recorded(case: Case, name: str) -> Any:
    """A copy of the turn's `state`, `config` or `replies`. In any other case, such a field is the user's own."""
    return None if case.recorded_tools is None else copy.deepcopy(case.extra.get(name))


def with_recorded_config(
    case: Case, graph: Graph, config: Mapping[str, Any], context: Any, context_fields: Collection[str]
) -> tuple[dict[str, Any], Any]:
    """The turn's values only fill gaps. If one hid a value that the graph binds, an edit of that would pass."""
    given = {*config, *config.get("configurable", {}), *(graph.config or {}).get("configurable", {})}
    values = {name: value for name, value in (recorded(case, "config") or {}).items() if name not in given}
    if not values:
        return dict(config), context
    if isinstance(context, Mapping | None) and (fields := {n: values[n] for n in context_fields if n in values}):
        context = {**fields, **(context or {})}
    return {**config, "configurable": {**values, **config.get("configurable", {})}}, context


def with_recorded_state(case: Case, graph: Graph, config: Any, given: Any, input_keys: list[str] | None) -> Any:
    """The input, with the turn's state keys. Those that are no input keys go into the thread's first checkpoint."""
    if not (state := recorded(case, "state")) or not isinstance(given, dict) or input_keys is None:
        return given
    values = {key: _typed(graph, key, value) for key, value in state.items() if key in graph.channels}
    if carried := {key: value for key, value in values.items() if key not in input_keys}:
        saver = graph.checkpointer
        versions = dict.fromkeys(carried, saver.get_next_version(None, None))
        checkpoint = empty_checkpoint() | {"channel_values": carried, "channel_versions": versions}
        place = {"configurable": {"thread_id": config["configurable"]["thread_id"], "checkpoint_ns": ""}}
        saver.put(place, checkpoint, {"source": "update", "step": -1, "parents": {}}, versions)
    return {key: value for key, value in values.items() if key in input_keys} | given


def _typed(graph: Graph, key: str, value: Any) -> Any:
    """A set holds JSON, and a node may expect the dataclass or the date that its state declares."""
    # A type that pydantic does not know, or a value that does not fit it, leaves the value as it is.
    with suppress(Exception):
        declared = graph.builder.state_schema if hasattr(graph.builder, "state_schema") else graph.builder.schema
        typed = TypeAdapter(get_type_hints(declared)[key]).validate_python(value)
        # Plain data stays as it was: a TypedDict would lose the keys that it does not declare.
        return value if exact_json_form(typed) == typed else typed
    return value


def approval(questions: list[Any], snapshot: Any, live: Collection[str]) -> list[Any]:
    """The replies to a pause that plainly waits to run tools, none of them live. Otherwise none."""
    if questions:
        # The form of LangChain's HumanInTheLoopMiddleware.
        asked = [question.get("action_requests") if isinstance(question, dict) else None for question in questions]
    else:
        asked = [getattr(last, "tool_calls", None) for last in held_messages(snapshot and snapshot.values)[-1:]]
    if not all(isinstance(calls, list) and calls and all(_is_answered(c, live) for c in calls) for calls in asked):
        return []
    return [{"decisions": [{"type": "approve"} for _ in calls or ()]} if questions else None for calls in asked]


def _is_answered(call: Any, live: Collection[str]) -> bool:
    return isinstance(call, dict) and "name" in call and call["name"] not in live


def missing_key_advice(case: Case, graph: Graph, error: str) -> str:
    """A sentence, with a leading space, for an error that may come from a value that the source did not keep."""
    if case.recorded_tools is None or not (missing := re.fullmatch(r"KeyError: '([\w.-]+)'", error)):
        return ""
    key = missing[1]
    if key in graph.channels:
        return (
            f' The recorded turn has no state key "{key}". Give it with '
            f'Target(input=lambda case: {{"messages": case.input, "{key}": ...}}).'
        )
    return f' If the graph reads "{key}" from its config or context, give it with --config, --context or a setup.'
