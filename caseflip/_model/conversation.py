"""Stored messages as LangChain's objects. They lost their ids, so each tool result is tied to its call anew."""

import json
from collections import deque
from collections.abc import Iterator
from typing import Any

from caseflip._base.jsonform import Json, JsonObject, copied

# For each tool result, the number of the call that it answers, counted over the conversation. None for no call.
Pairing = list[int | None]

_CALL_FIELDS = ("tool_calls", "invalid_tool_calls")
# Content blocks that repeat a tool call, with the key that holds its id.
_CALL_BLOCKS = {"tool_use": "id", "tool_call": "id", "invalid_tool_call": "id", "function_call": "call_id"}


def likely_pairing(messages: list[JsonObject]) -> Pairing:
    """A result answers the first open call of its name, in the latest message that has calls."""
    pairing: Pairing = []
    waiting: dict[int, str] = {}
    count = 0
    for message in messages:
        if calls := _calls(message):
            waiting = {count + place: _name(call) for place, call in enumerate(calls)}
            count += len(calls)
        elif _speaker(message) == "tool":
            named = (number for number, name in waiting.items() if name == message.get("name"))
            pairing.append(number := next(named, next(iter(waiting), None)))
            waiting.pop(-1 if number is None else number, None)
    return pairing


def true_pairing(messages: list[Any]) -> Pairing:
    """For messages that still have their ids, as objects or as dicts."""
    pairing: Pairing = []
    numbers: dict[Any, deque[int]] = {}
    count = 0
    for message in messages:
        fields = message if isinstance(message, dict) else getattr(message, "__dict__", {})
        calls = _calls(fields)
        # An id may be used again, by a later message or even within one.
        numbers |= {call.get("id"): deque() for call in calls}
        for number, call in enumerate(calls, count):
            numbers[call.get("id")].append(number)
        count += len(calls)
        if "tool_call_id" in fields or _speaker(fields) == "tool":
            unanswered = numbers.get(fields.get("tool_call_id"))
            pairing.append(unanswered.popleft() if unanswered else None)
    return pairing


def as_objects(messages: list[JsonObject], pairing: Pairing | None) -> list[Any]:
    # Here, since comparing runs must not import LangChain.
    from langchain_core import messages as kinds

    answered = iter(likely_pairing(messages) if pairing is None else pairing)
    call_ids = (f"call_{number}" for number in range(1, 1 + sum(len(_calls(message)) for message in messages)))
    objects: list[Any] = []
    for place, message in enumerate(copied(messages), start=1):
        speaker = _speaker(message)
        common = {"content": _content(message["content"]), "name": message.get("name"), "id": f"message_{place}"}
        if speaker in ("ai", "assistant"):
            objects.append(kinds.AIMessage(**common, **_identified(message, common["content"], call_ids)))
        elif speaker == "tool":
            number = next(answered, None)
            call_id = f"no_call_{place}" if number is None else f"call_{number + 1}"
            outcome = {key: message[key] for key in ("status", "artifact") if key in message}
            objects.append(kinds.ToolMessage(**common, tool_call_id=call_id, **outcome))
        elif speaker in ("human", "user"):
            objects.append(kinds.HumanMessage(**common))
        elif speaker in ("system", "developer"):
            objects.append(kinds.SystemMessage(**common))
        else:
            objects.append(kinds.ChatMessage(**common, role=str(speaker)))
    return objects


def _identified(message: JsonObject, content: Json, ids: Iterator[str]) -> JsonObject:
    """The message's valid and invalid calls, with ids. The blocks of `content` that repeat them get the same."""
    calls = [{"name": _name(call), "args": _arguments(call), "id": next(ids)} for call in _calls(message)]
    unclaimed = list(calls)
    for block in content if isinstance(content, list) else ():
        if isinstance(block, dict) and (key := _CALL_BLOCKS.get(str(block.get("type")))):
            call = next((call for call in unclaimed if call["name"] == block.get("name")), None)
            block[key] = unclaimed.pop(unclaimed.index(call))["id"] if call else ""
    return {
        "tool_calls": [call for call in calls if isinstance(call["args"], dict)],
        "invalid_tool_calls": [call | {"error": None} for call in calls if not isinstance(call["args"], dict)],
    }


def _speaker(message: JsonObject) -> Json:
    return message.get("role", message.get("type"))


def _calls(message: JsonObject) -> list[JsonObject]:
    return [call for field in _CALL_FIELDS for call in message.get(field) or () if isinstance(call, dict)]


def _name(call: JsonObject) -> str:
    return str(call.get("function", call).get("name") or "")


def _arguments(call: JsonObject) -> Json:
    if "function" not in call:
        return call.get("args", {})
    # OpenAI's own form, in which the arguments are a text.
    text = call["function"].get("arguments") or "{}"
    try:
        parsed = text if isinstance(text, dict) else json.loads(text)
    except ValueError:
        return text
    return parsed if isinstance(parsed, dict) else text


def _content(content: Json) -> Json:
    if isinstance(content, str) or (isinstance(content, list) and all(isinstance(b, str | dict) for b in content)):
        return content
    return "" if content is None else json.dumps(content, ensure_ascii=False)
