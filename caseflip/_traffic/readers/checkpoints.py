"""One thread's checkpoints become invocations of the graph."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from caseflip._base.jsonform import Json, JsonObject
from caseflip._traffic.messages import Message, Unreadable, is_message, read_messages
from caseflip._traffic.metadata import configurable_in, utc_time
from caseflip._traffic.turns import (
    CUT_OFF,
    FAILED,
    NO_MESSAGES,
    PAUSED,
    Invocation,
    ToolRun,
    place_of,
    user_places,
)

_NO_TASK = "00000000-0000-0000-0000-000000000000"
_REMOVE_ALL = "__remove_all__"


@dataclass(frozen=True)
class Saved:
    """One checkpoint. Each holds the whole thread, so only those that are needed are loaded."""

    id: str
    parent: str | None
    namespace: str
    metadata: JsonObject
    load: Callable[[], JsonObject]
    # What the next superstep wrote: the task, the channel and the value.
    writes: list[tuple[str, str, Any]]


def invocations_in(thread: str, checkpoints: list[Saved], messages_key: str) -> Iterator[Invocation]:
    reader = _Reader(checkpoints, messages_key)
    found: dict[object, Invocation] = {}
    for part in _parts(sorted(checkpoints, key=lambda saved: saved.id)):
        invocation = Invocation(thread=thread)
        try:
            reader.read(part, invocation, is_first=not found)
        except Unreadable as reason:
            invocation.flaw = str(reason)
        # A turn that was resumed or tried again counts once, as it ended.
        asked = invocation.messages[user_places(invocation.messages)[-1]] if user_places(invocation.messages) else {}
        key = asked.get("id") or part[0].id
        if key in found and part[0].metadata.get("source") != "input":
            first = found[key]
            invocation.state, invocation.time = first.state, first.time
            invocation.replies = first.replies + invocation.replies
        found[key] = invocation
    return iter(found.values())


def _parts(checkpoints: list[Saved]) -> list[list[Saved]]:
    """Each invocation's checkpoints, with its subgraphs'. One that saved only on exit leaves a gap in the steps."""
    parts: list[list[Saved]] = []
    step = None
    for saved in checkpoints:
        if not saved.namespace:
            follows = step is not None and saved.metadata.get("step") == step + 1
            if not follows or saved.metadata.get("source") == "input":
                parts.append([])
            step = saved.metadata.get("step")
        if parts:
            parts[-1].append(saved)
    return parts


class _Reader:
    def __init__(self, checkpoints: list[Saved], messages_key: str) -> None:
        self._by_id = {saved.id: saved for saved in checkpoints}
        self._key = messages_key
        self._messages: dict[str, list[Message]] = {}
        self._loaded: dict[str, JsonObject] = {}

    def read(self, part: list[Saved], found: Invocation, is_first: bool) -> None:
        steps = [saved for saved in part if not saved.namespace]
        first, last = steps[0], steps[-1]
        # The input is among the state's values one checkpoint later.
        has_input = first.metadata.get("source") == "input" and len(steps) > 1
        start = steps[1] if has_input else self._by_id.get(first.parent or "")
        found.time = utc_time(self._checkpoint(first).get("ts"))
        found.config = configurable_in(first.metadata)
        found.state = self._state(start) if start else {}
        found.messages = self._messages_at(last)
        if not found.messages:
            raise Unreadable(NO_MESSAGES)
        if has_input and (places := user_places(given := self._messages_at(steps[1]))):
            is_new = len(given) != len(self._messages_at(first)) or given[-1]["role"] == "user"
            self._find_turn(found, given[: places[-1] + 1] if is_new else [], steps[1:])
        elif has_input or not is_first:
            found.asked = max(user_places(found.messages), default=None)
        if found.asked is not None:
            found.tool_runs = list(self._tool_runs(part))
            found.replies = [reply for saved in steps for reply in _replies(saved)]
        found.flaw = self._flaw(last)

    def _find_turn(self, found: Invocation, given: list[Message], steps: list[Saved]) -> None:
        if not given:
            # The user's words came under another key, and a node made a message of them.
            found.asked = max(user_places(found.messages), default=None)
            return
        asked = place_of(given[-1], found.messages)
        if asked is not None:
            replies = found.messages[asked + 1 :]
        else:
            # A summary or a trim took the turn's start, which the earlier checkpoints still have.
            seen = {message["id"]: message for saved in steps for message in self._messages_at(saved)}
            known = {message["id"] for message in given}
            replies = [message for id, message in seen.items() if id not in known]
        found.messages, found.asked = given + replies, len(given) - 1

    def _checkpoint(self, saved: Saved) -> JsonObject:
        if saved.id not in self._loaded:
            self._loaded[saved.id] = saved.load()
        return self._loaded[saved.id]

    def _state(self, saved: Saved) -> JsonObject:
        checkpoint = self._checkpoint(saved)
        nodes = checkpoint.get("versions_seen", {})
        return {
            key: value
            for key, value in checkpoint["channel_values"].items()
            if self._is_state_key(key) and not (key in nodes and isinstance(value, str) and value == key)
        }

    def _is_state_key(self, channel: str) -> bool:
        return channel != self._key and not channel.startswith("__") and ":" not in channel and channel != "jump_to"

    def _messages_at(self, saved: Saved) -> list[Message]:
        """A DeltaChannel stores its value only now and then, and the writes since then are added to it."""
        unsaved: list[Saved] = []
        base: Saved | None = saved
        while base and base.id not in self._messages:
            held = self._checkpoint(base)["channel_values"].get(self._key)
            if held is not None:
                self._messages[base.id] = read_messages(held)
                break
            unsaved.append(base)
            base = self._by_id.get(base.parent or "") if len(unsaved) <= len(self._by_id) else None
        messages = self._messages[base.id] if base else []
        for step in reversed(unsaved):
            for _, channel, value in base.writes if base else ():
                if channel == self._key:
                    messages = _added(messages, value)
            self._messages[step.id], base = messages, step
        return messages

    def _flaw(self, last: Saved) -> str | None:
        written = {channel for _, channel, _ in last.writes}
        if "__error__" in written:
            return FAILED
        if "__interrupt__" in written:
            return PAUSED
        values = self._checkpoint(last)["channel_values"]
        has_next = values.get("__pregel_tasks") or any(key.startswith(("branch:to:", "__start__")) for key in values)
        return CUT_OFF if has_next else None

    def _tool_runs(self, part: list[Saved]) -> Iterator[ToolRun]:
        calls: dict[str, Json] = {}
        runs: list[tuple[str, str, Message, JsonObject]] = []
        for saved in part:
            tasks = defaultdict(list)
            for task, channel, value in saved.writes:
                tasks[task].append((channel, value))
            for task, writes in tasks.items():
                messages = [message for channel, value in writes for message in _messages_in(value, channel, self._key)]
                calls |= {call["id"]: call for message in messages for call in message.get("tool_calls", ())}
                if messages and all(message["role"] == "tool" for message in messages):
                    # Before LangGraph 0.3 a node also writes its own name to a channel of that name.
                    update = {key: value for key, value in writes if self._is_state_key(key) and value != key}
                    runs += [(saved.namespace, task, m, update if m is messages[-1] else {}) for m in messages]
        for namespace, _, result, update in runs:
            if (call := calls.get(result["tool_call_id"])) and call["name"]:
                nested = any(f":{task}" in namespace for _, task, _, _ in runs)
                yield ToolRun(call["name"], call["args"], result, update, nested)


def _messages_in(value: Any, channel: str, messages_key: str) -> list[Message]:
    """A subgraph may keep its messages under a key of its own."""
    if channel not in (messages_key, "messages") and not channel.endswith("_messages"):
        return []
    items = value if isinstance(value, list) else [value]
    return read_messages([item for item in items if is_message(item)])


def _replies(saved: Saved) -> list[Json]:
    """Each task lists the replies that it has had. One meant for a subgraph is noted with no task."""
    resumes = [(task, value) for task, channel, value in saved.writes if channel == "__resume__"]
    listed = [reply for task, value in resumes if task != _NO_TASK and isinstance(value, list) for reply in value]
    return listed or [value for _, value in resumes]


def _added(messages: list[Message], write: Any) -> list[Message]:
    """As LangGraph's `add_messages`."""
    if isinstance(write, dict) and "__overwrite__" in write:
        return read_messages(write["__overwrite__"] or [])
    by_id: dict[object, Message] = {message["id"] or place: message for place, message in enumerate(messages)}
    for message in read_messages(write):
        if message["role"] != "remove":
            by_id[message["id"] or object()] = message
        elif message["id"] == _REMOVE_ALL:
            by_id.clear()
        else:
            by_id.pop(message["id"], None)
    return list(by_id.values())
