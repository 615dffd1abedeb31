"""Chat messages as libraries and vendors write them, in the one form that a case holds.

That form is `{"role", "content"}`, with `tool_calls` on an assistant's message and `tool_call_id` on a tool's.
"""

import json
from collections.abc import Iterator
from typing import Any

from caseflip._base.jsonform import Json
from caseflip._base.text import as_text

Message = dict[str, Any]

_ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model"), "assistant"),
    **dict.fromkeys(("tool", "function", "function_call_output"), "tool"),
    **dict.fromkeys(("system", "developer", "reasoning"), "system"),
    "function_call": "call",
    "remove": "remove",
}
_TEXTS = ("text", "input_text", "output_text")
_CALLS = ("tool_use", "tool_call")
_RESULTS = ("tool_result", "tool_call_response")
_MEDIA = ("image", "image_url", "input_image", "file", "input_file", "document", "audio", "input_audio", "video")


class Unreadable(Exception):
    """Why a turn, or a whole conversation, is skipped."""


def decoded(value: Json) -> Json:
    """What a text of JSON holds, however often it was encoded. Any other value comes back as it is."""
    while isinstance(value, str) and value.lstrip()[:1] in ("{", "[", '"'):
        try:
            value = json.loads(value)
        except ValueError:
            break
    return value


def is_message(item: Json) -> bool:
    return isinstance(item, dict | list) and _role(_fields(item)) is not None


def read_messages(held: Json) -> list[Message]:
    """The messages in a list, or the single one that a graph was given. System prompts are left out."""
    items = held if isinstance(held, list) and not is_message(held) else [held]
    messages: list[Message] = []
    for item in items:
        fields = _fields(item)
        role = _role(fields)
        if role is None:
            raise Unreadable("a message is of an unknown kind")
        if role == "call":
            # The Responses API lists each call of a reply as an item of its own.
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": ""})
            messages[-1].setdefault("tool_calls", []).append(_call(fields))
        elif role != "system":
            messages += _messages(role, fields)
    return messages


def text_in(message: Message) -> str:
    return _text(message["content"])


def _fields(item: Json) -> dict[str, Any]:
    if isinstance(item, str):
        return {"role": "user", "content": item}
    if isinstance(item, list):
        return {"role": item[0], "content": item[1]} if len(item) == 2 and isinstance(item[0], str) else {}
    if not isinstance(item, dict):
        return {}
    if "lc" in item and isinstance(item.get("kwargs"), dict) and isinstance(item.get("id"), list) and item["id"]:
        return {"type": item["id"][-1], "content": "", **item["kwargs"]}
    if isinstance(item.get("data"), dict) and "content" in item["data"]:
        return {"type": item.get("type"), **item["data"]}
    return item


def _role(fields: dict[str, Any]) -> str | None:
    for name in (fields.get("role"), fields.get("type")):
        if isinstance(name, str) and (role := _ROLES.get(name.removesuffix("Chunk").removesuffix("Message").lower())):
            has_body = role in ("system", "call", "remove") or not fields.keys().isdisjoint(_BODIES)
            return role if has_body else None
    # LangGraph JS gives a result the tool's name as its role.
    return "tool" if "tool_call_id" in fields and "content" in fields else None


_BODIES = ("content", "parts", "tool_calls", "function_call", "call_id")


def _messages(role: str, fields: dict[str, Any]) -> Iterator[Message]:
    content = fields.get("content") or fields.get("parts") or ""
    if role == "tool":
        yield _result(fields)
        return
    blocks = [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []
    # Anthropic and gen_ai put results inside the next message.
    if results := [_result(block) for block in blocks if block.get("type") in _RESULTS]:
        yield from results
        if not _text(content):
            return
    message = {"role": role, "content": _text(content), "id": fields.get("id")}
    if role == "user" and any(block.get("type") in _MEDIA for block in blocks):
        message["content"] = [block for block in blocks if block.get("type") not in _RESULTS]
    if calls := _listed_calls(fields) or [block for block in blocks if block.get("type") in _CALLS]:
        message["tool_calls"] = [_call(call) for call in calls]
    if role == "assistant" and fields.get("name"):
        message["name"] = fields["name"]
    yield message


def _listed_calls(fields: dict[str, Any]) -> list[Json]:
    for holder in (fields, fields.get("additional_kwargs") or {}):
        if calls := decoded(holder.get("tool_calls")) or holder.get("function_call"):
            return calls if isinstance(calls, list) else [calls]
    return []


def _call(call: Json) -> dict[str, Any]:
    fields = {**call, **(call.get("function") or {})} if isinstance(call, dict) else {}
    arguments = decoded(fields.get("args") or fields.get("arguments") or fields.get("input") or {})
    if not isinstance(fields.get("name"), str) or not isinstance(arguments, dict):
        # Only the turn that holds it is lost.
        return {"name": None, "args": {}, "id": fields.get("id")}
    return {"name": fields["name"], "args": arguments, "id": fields.get("call_id") or fields.get("id")}


def _result(fields: dict[str, Any]) -> Message:
    parts = [part for part in fields.get("parts") or () if isinstance(part, dict) and part.get("type") in _RESULTS]
    fields = parts[0] if parts else fields
    is_part = fields.get("type") == "tool_call_response"
    output = next((fields[key] for key in ("content", "output", "response", "result", "parts") if key in fields), "")
    result = {
        "role": "tool",
        "content": _text(output) if _is_text_blocks(output) else as_text("" if output is None else output),
        "tool_call_id": fields.get("id" if is_part else "tool_call_id")
        or fields.get("tool_use_id")
        or fields.get("call_id"),
        "name": fields.get("name"),
        "id": None if is_part else fields.get("id"),
    }
    if fields.get("status") == "error" or fields.get("is_error"):
        result["status"] = "error"
    if fields.get("artifact") is not None:
        result["artifact"] = fields["artifact"]
    return result


def _is_text_blocks(output: Json) -> bool:
    return isinstance(output, list) and any(isinstance(block, dict) and block.get("type") in _TEXTS for block in output)


def _text(content: Json) -> str:
    if not isinstance(content, list):
        return as_text(content)
    return "".join(map(_block_text, content))


def _block_text(block: Json) -> str:
    if not isinstance(block, dict):
        return as_text(block)
    return as_text(block.get("text") or block.get("content") or "") if block.get("type", "text") in _TEXTS else ""
