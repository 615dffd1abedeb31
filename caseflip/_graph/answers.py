"""The answer of a graph whose Target names none: what the agent ended on."""

import json
from functools import cached_property
from typing import Any

from caseflip._base.jsonform import ABSENT, Json
from caseflip._graph.structure import Graph
from caseflip._model.messages import last_ai_text, messages_in, text_of

_STRUCTURED = "structured_response"


class DefaultAnswer:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def find(self, state: Json, given: list[str]) -> Json:
        """ABSENT where the graph added no reply. `given` are the texts of the messages that went in."""
        messages = messages_in(state)
        text = last_ai_text(messages, given)
        if text is None:
            return ABSENT
        last = messages[-1]
        ends_on_tool = last.get("role", last.get("type")) == "tool"
        if ends_on_tool and last.get("name") in self._direct_tools:
            return text_of(last)
        structured = state.get(_STRUCTURED) if isinstance(state, dict) else None
        if structured is not None and (ends_on_tool or not text or _is_json_object(text)):
            return structured
        return text_of(last) if ends_on_tool and not text else text

    @cached_property
    def _direct_tools(self) -> set[str]:
        graphs = [self._graph, *(inner for _, inner in self._graph.get_subgraphs(recurse=True))]
        nodes = [node.bound for graph in graphs for node in getattr(graph, "nodes", {}).values()]
        tools = [tool for node in nodes for tool in getattr(node, "tools_by_name", {}).values()]
        return {tool.name for tool in tools if tool.return_direct}


def held_messages(state: Any) -> list[Any]:
    """The messages of a state, as the graph holds them."""
    held = state.get("messages") if isinstance(state, dict) else state
    return list(held) if isinstance(held, list) else []


def added_since(earlier: list[Any], state: Any) -> dict[str, Any]:
    """The part of a state that can hold this turn's answer."""
    messages = held_messages(state)
    # By id where there are ids, since a graph may trim or summarise its earlier messages.
    if ids := {getattr(message, "id", None) for message in earlier} - {None}:
        messages = [message for message in messages if getattr(message, "id", None) not in ids]
        earlier = [message for message in earlier if getattr(message, "id", None) is None]
    if messages[: len(earlier)] == earlier:
        messages = messages[len(earlier) :]
    return {"messages": messages, _STRUCTURED: state.get(_STRUCTURED) if isinstance(state, dict) else None}


def _is_json_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except (ValueError, RecursionError):
        return False
