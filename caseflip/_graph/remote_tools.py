"""Tool calls that ran elsewhere: at a model's provider, or in a deployed agent whose messages a node hands on."""

from collections.abc import Collection
from contextlib import suppress
from itertools import takewhile
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage, convert_to_messages

from caseflip._graph.calls import NodeCall
from caseflip._graph.forms import arguments_form
from caseflip._graph.meter import ModelCall
from caseflip._graph.tool_log import ToolRun


def runs_of_provider(node: NodeCall, call: ModelCall, within: ToolRun | None) -> list[ToolRun]:
    # A model that wraps another gives the reply of a call that began after its own.
    if any(later.provider_runs == call.provider_runs and later.model != call.model for later in _after(node, call)):
        return []
    return [
        ToolRun(run.name, run.arguments, None, within, "error" if run.failed else "ok", run.output, remote=True)
        for run in call.provider_runs
    ]


def _after(node: NodeCall, call: ModelCall) -> list[ModelCall]:
    return node.models[node.models.index(call) + 1 :]


def runs_among(call: NodeCall, written: list[Any], heard: Collection[str | None]) -> list[ToolRun]:
    """Those that arrive with their results. `heard` holds the ids of the calls that a model here asked for."""
    latest = _latest_turn(written)
    asked = [(place, each) for place, message in enumerate(latest) for each in getattr(message, "tool_calls", ())]
    if not (asked := [(place, each) for place, each in asked if each["id"] not in heard]):
        return []
    given = [each for message in _latest_turn(given_messages(call)) for each in getattr(message, "tool_calls", ())]
    known = [run for node in (call, *call.descendants()) for run in node.runs()]
    runs = []
    for place, each in asked:
        answers = (one for one in latest[place:] if isinstance(one, ToolMessage) and one.tool_call_id == each["id"])
        run = ToolRun(each["name"], arguments_form(each["args"]), each["id"], call.within, remote=True)
        is_known = any(one.name == run.name and one.id in (run.id, None) for one in known)
        if (answer := next(answers, None)) and each not in given and not is_known:
            run.end(answer)
            runs.append(run)
    return runs


def given_messages(call: NodeCall) -> list[Any]:
    state = call.inputs
    given = state.get("messages") if isinstance(state, dict) else getattr(state, "messages", None)
    return given if isinstance(given, list) else []


def _latest_turn(held: list[Any]) -> list[BaseMessage]:
    """What comes before the user's last message is history."""
    messages = filter(None, map(_as_message, reversed(held)))
    return list(takewhile(lambda message: not isinstance(message, HumanMessage), messages))[::-1]


def _as_message(held: Any) -> BaseMessage | None:
    """A deployed agent's messages arrive as dicts."""
    if isinstance(held, BaseMessage):
        return held
    with suppress(ValueError, TypeError, LookupError, NotImplementedError):
        return convert_to_messages([held])[0]
    return None
