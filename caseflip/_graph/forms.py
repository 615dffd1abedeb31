"""Converting users' values to their JSON form: each message once, and in time that is ours and not the case's."""

import threading
from time import perf_counter
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from caseflip._base.jsonform import Json, json_form

_SMALL = 2**53
_MESSAGES = frozenset({AIMessage, HumanMessage, SystemMessage, ToolMessage})


class _Stopwatch:
    """Runs while any thread converts. One for the process: a conversion holds up the other cases too."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._converting = 0
        self._since = 0.0
        self._seconds = 0.0

    def form(self, value: Any) -> Json:
        with self._lock:
            self._converting += 1
            if self._converting == 1:
                self._since = perf_counter()
        try:
            return json_form(value)
        finally:
            with self._lock:
                self._converting -= 1
                if not self._converting:
                    self._seconds += perf_counter() - self._since

    def seconds(self) -> float:
        with self._lock:
            return self._seconds + (perf_counter() - self._since if self._converting else 0)


_stopwatch = _Stopwatch()
timed_form = _stopwatch.form
seconds_spent = _stopwatch.seconds


class StateForms:
    """For one case. A message is in the step that wrote it, in the state, and in each subgraph's output on the way."""

    def __init__(self, is_timed: bool) -> None:
        # Only a case with a time limit asks how much of the time was ours.
        self._convert = timed_form if is_timed else json_form
        # The message is held so that its id stays its own.
        self._known: dict[int, tuple[Any, Json]] = {}

    def form(self, state: Any) -> Json:
        if not isinstance(state, dict) or type(messages := state.get("messages")) is not list:
            return self._convert(state)
        form = self._convert({**state, "messages": ""}) if len(state) > 1 else {}
        form["messages"] = list(map(self._message_form, messages))
        return form

    def _message_form(self, message: Any) -> Json:
        if type(message) not in _MESSAGES:
            return timed_form([message])[0]
        known = self._known.get(id(message))
        if known is None or not _still_fits(known[1], vars(message)):
            known = self._known[id(message)] = message, _usual_form(message) or timed_form(message)
        return known[1]


def _usual_form(message: Any) -> Json:
    """As `json_form` gives it, in a third of the time. None for a message that holds more than a text and calls."""
    fields = vars(message)
    is_unusual = message.__pydantic_extra__ or fields.get("invalid_tool_calls") or fields.get("artifact") is not None
    if is_unusual or type(fields["content"]) is not str:
        return None
    form = {"type": fields["type"], "content": fields["content"]}
    if fields["name"]:
        form["name"] = fields["name"]
    if calls := fields.get("tool_calls"):
        form["tool_calls"] = [{"name": call["name"], "args": arguments_form(call["args"], 1)} for call in calls]
    if fields.get("status") == "error":
        form["status"] = "error"
    return form


def arguments_form(arguments: Any, depth: int = 0) -> Json:
    """Most are a few texts and numbers. Below the top, a dict that looks like a message loses its ids."""
    if type(arguments) is dict and not (depth and ("role" in arguments or "type" in arguments)):
        for name, value in arguments.items():
            if type(name) is not str or not (type(value) is str or (type(value) is int and abs(value) < _SMALL)):
                break
        else:
            return arguments.copy()
    return timed_form([arguments])[0] if depth else timed_form(arguments)


def _still_fits(form: Json, fields: dict[str, Any]) -> bool:
    """A node may change a message in place, as when a person edits a tool call."""
    calls = fields.get("tool_calls")
    return bool(
        form["content"] == fields["content"]
        and form.get("name") == fields["name"]
        and ("status" in form) == (fields.get("status") == "error")
        and (fields.get("artifact") is None and "artifact" not in form)
        and not (fields.get("invalid_tool_calls") or "invalid_tool_calls" in form)
        and form.get("tool_calls")
        == ([{"name": call["name"], "args": call["args"]} for call in calls] if calls else None)
    )
