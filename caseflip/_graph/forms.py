"""Converting users' values to their JSON form: each message once, and in time that is ours and not the case's."""

import threading
from time import perf_counter
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from caseflip._base.jsonform import Json, json_form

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

    def __init__(self) -> None:
        # The message is held so that its id stays its own.
        self._known: dict[int, tuple[Any, Json]] = {}

    def form(self, state: Any) -> Json:
        if not isinstance(state, dict) or type(messages := state.get("messages")) is not list:
            return timed_form(state)
        form = timed_form({**state, "messages": ""})
        form["messages"] = [self._message_form(message) for message in messages]
        return form

    def _message_form(self, message: Any) -> Json:
        if type(message) not in _MESSAGES:
            return timed_form([message])[0]
        known = self._known.get(id(message))
        if known is None or not _still_fits(known[1], vars(message)):
            known = self._known[id(message)] = message, timed_form(message)
        return known[1]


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
