"""Reading a model's answer off the wire: the JSON of the whole reply, also where it came as a stream."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from caseflip._base.jsonform import Json, JsonObject
from caseflip._llm.shapes import dict_at, dicts_at
from caseflip._llm.transport.outgoing import Answer, Outgoing

_LINE_END = re.compile(r"\r\n|\r|\n")
_LAST_OF_A_RESPONSE = ("response.completed", "response.incomplete", "response.failed")


class ProviderError(Exception):
    """A failure as the wire shows it, with the attributes that an SDK's own error has."""

    def __init__(self, request: Outgoing, status: int, body: Json) -> None:
        said = dict_at(body, "error").get("message") or (body if isinstance(body, str) else json.dumps(body))
        super().__init__(f"status {status}: {said}")
        self.status_code, self.body = status, body
        self.request = SimpleNamespace(headers=request.headers)


def events_in(answer: Answer) -> list[JsonObject]:
    """One for a whole reply. A stream has one on each line: server-sent events, or Ollama's bare JSON."""
    text = answer.body.decode(errors="replace")
    with suppress(ValueError):
        whole = json.loads(text)
        return dicts_at(whole if isinstance(whole, list) else [whole])
    return dicts_at(list(_lines_of_json(text)))


def _lines_of_json(text: str) -> Iterator[Json]:
    for line in _LINE_END.split(text):
        # Names of events, comments, "[DONE]" and a last line that was cut.
        with suppress(ValueError):
            yield json.loads(line.removeprefix("data:"))


def failure_in(request: Outgoing, answer: Answer, events: list[JsonObject]) -> Exception | None:
    """Also for an error that came under the status 200."""
    if answer.status is not None and answer.status >= 300:
        return ProviderError(request, answer.status, events[0] if events else answer.body.decode(errors="replace"))
    for event in events:
        for body in (event, dict_at(event, "response"), *dicts_at(event, "choices")):
            if body.get("error") or body.get("type") == "error":
                return ProviderError(request, 200, body)
    return answer.error


def whole_reply(api: str, answer: Answer, events: list[JsonObject]) -> JsonObject | None:
    """None for a stream that was left before its end, since the counts on the way are not the last."""
    # Gemini has no last event of its own, and gives its counts so far in each.
    if not events or (api == "content" and not answer.whole and b'"finishReason"' not in answer.body):
        return None
    return _JOINERS.get(api, _last)(events)


def _last(events: list[JsonObject]) -> JsonObject | None:
    return events[-1]


def _chat(events: list[JsonObject]) -> JsonObject | None:
    choices = [choice for event in events for choice in dicts_at(event, "choices")[:1] if not choice.get("index")]
    if any("message" in choice and "delta" not in choice for choice in choices):
        return events[-1]
    reasons = [reason for choice in choices if (reason := choice.get("finish_reason"))]
    # Groq sends a stream's usage under a key of its own.
    reply = {key: value for event in events for key, value in (event | dict_at(event, "x_groq")).items() if value}
    if not reasons and dicts_at(events[-1], "choices"):
        return None
    deltas = [dict_at(choice, "delta") for choice in choices]
    calls: dict[Any, JsonObject] = {}
    for piece in (piece for delta in deltas for piece in dicts_at(delta, "tool_calls")):
        call = calls.setdefault(piece.get("index", len(calls)), {"id": piece.get("id"), "function": {}})
        _extend(call["function"], dict_at(piece, "function"))
    message = {"refusal": "".join(delta.get("refusal") or "" for delta in deltas), "tool_calls": list(calls.values())}
    return reply | {"choices": [{"message": message, "finish_reason": reasons[-1] if reasons else None}]}


def _extend(joined: JsonObject, piece: JsonObject) -> None:
    for key, text in piece.items():
        if isinstance(text, str) and key != "type":
            joined[key] = (joined.get(key) or "") + text


def _responses(events: list[JsonObject]) -> JsonObject | None:
    if not str(events[0].get("type")).startswith("response."):
        return events[-1]
    return next((dict_at(event, "response") for event in events if event.get("type") in _LAST_OF_A_RESPONSE), None)


def _messages(events: list[JsonObject]) -> JsonObject | None:
    kinds = {event.get("type") for event in events}
    if "message_delta" not in kinds:
        return None if "message_start" in kinds else events[-1]
    reply: JsonObject = {}
    blocks: dict[Any, JsonObject] = {}
    for event in events:
        if event.get("type") == "content_block_start":
            blocks[event.get("index")] = dict(dict_at(event, "content_block"))
        elif event.get("type") == "content_block_delta":
            _extend(blocks.setdefault(event.get("index"), {}), dict_at(event, "delta"))
        else:
            reply |= dict_at(event, "message") | dict_at(event, "delta")
            counts = {name: count for name, count in dict_at(event, "usage").items() if count is not None}
            reply["usage"] = dict_at(reply, "usage") | counts
    return reply | {"content": list(blocks.values())}


def _content(events: list[JsonObject]) -> JsonObject | None:
    reply = {key: value for event in events for key, value in event.items()}
    pieces = [piece for event in events for piece in dicts_at(event, "candidates")[:1]]
    candidate = {key: value for piece in pieces for key, value in piece.items()}
    parts = [part for piece in pieces for part in dicts_at(piece, "content", "parts")]
    return reply | {"candidates": [candidate | {"content": {"parts": parts}}]}


def _ollama(events: list[JsonObject]) -> JsonObject | None:
    calls = [call for event in events for call in dicts_at(event, "message", "tool_calls")]
    return events[-1] | {"message": {"tool_calls": calls}}


_JOINERS: dict[str, Callable[[list[JsonObject]], JsonObject | None]] = {
    "chat": _chat,
    "responses": _responses,
    "messages": _messages,
    "content": _content,
    "ollama": _ollama,
}
