"""Reading chat messages in their JSON form."""

import json
from typing import Any

from caseflip._base.jsonform import Json
from caseflip._model.reasoning import after_reasoning

_CHARACTERS_PER_TOKEN = 4
_MODEL = ("ai", "assistant")
_SPEAKERS = (*_MODEL, "human", "user", "system", "developer", "tool", "function", "chat")
_TEXT_BLOCKS = ("text", "output_text")
# By name, since a user's own records may have a "type" too, and those are scored as JSON.
_WORDLESS_BLOCKS = ("reasoning", "thinking", "redacted_thinking", "tool_use", "tool_call", "function_call", "image_url")


def messages_in(state: Json) -> list[dict[str, Any]]:
    """The messages of a state: its `messages`, or the state itself where that is a list."""
    held = state.get("messages") if isinstance(state, dict) else state
    if not isinstance(held, list):
        return []
    messages = filter(is_message, held)
    return [item if isinstance(item, dict) else {"role": item[0], "content": item[1]} for item in messages]


def is_message(form: Json) -> bool:
    return "content" in form and ("type" in form or "role" in form) if isinstance(form, dict) else _is_pair(form)


def _is_pair(form: Json) -> bool:
    return isinstance(form, list) and len(form) == 2 and form[0] in ("ai", "assistant", "human", "user", "system")


def text_of(message: dict[str, Any]) -> str:
    return _said(message["content"])


def is_from_model(message: Json) -> bool:
    return _speaker(message) in _MODEL


def reply_text(answer: Json) -> str | None:
    """What the reply says, without its reasoning. None where the answer is no reply."""
    text = _whole_reply(answer)
    return text and after_reasoning(text)


def without_reasoning(answer: Json) -> Json:
    """An answer in the shape that it has. Any text in it may be a reply, except in another speaker's message."""
    if type(answer) is str:
        return after_reasoning(answer)
    if type(answer) is list:
        return list(map(without_reasoning, answer))
    if type(answer) is dict and _speaker(answer) in (None, *_MODEL):
        return {key: without_reasoning(value) for key, value in answer.items()}
    return answer


def _whole_reply(answer: Json) -> str | None:
    if _speaker(answer):
        return _said(answer["content"])
    items = answer if isinstance(answer, list) else [answer]
    if items and all(map(_speaker, items)):
        return next((_said(item["content"]) for item in reversed(items) if _speaker(item) in _MODEL), "")
    typed = all(isinstance(item, str) or _kind(item) for item in items)
    if typed and any(_is_text(item) or _kind(item) in _WORDLESS_BLOCKS for item in items):
        return _said(items)
    return None


def _kind(item: Json) -> Json:
    return item.get("type") if isinstance(item, dict) else None


def _speaker(item: Json) -> Json:
    if not isinstance(item, dict) or "content" not in item:
        return None
    return next((name for name in (item.get("role"), _kind(item)) if name in _SPEAKERS), None)


def _is_text(block: Json) -> bool:
    return _kind(block) in _TEXT_BLOCKS and isinstance(block.get("text"), str)


def _said(content: Json) -> str:
    if not isinstance(content, list):
        return str(content or "")
    return "".join(block if isinstance(block, str) else block["text"] if _is_text(block) else "" for block in content)


def texts_in(state: Json) -> list[str]:
    return [text_of(message) for message in messages_in(state)]


def last_ai_text(messages: list[dict[str, Any]], given: list[str]) -> str | None:
    """`given` are the texts of the conversation that went in. An AI turn among them is no answer."""
    known = len(given) if list(map(text_of, messages[: len(given)])) == given else 0
    for message in reversed(messages[known:]):
        if message.get("role", message.get("type")) in _MODEL:
            return after_reasoning(text_of(message))
    return None


def estimate_tokens(messages: list[dict[str, Any]]) -> int:
    characters = 0
    for message in messages:
        characters += len(text_of(message))
        for call in message.get("tool_calls") or ():
            if isinstance(call, dict):
                characters += len(str(call.get("name", ""))) + len(json.dumps(call.get("args", {}), ensure_ascii=False))
    return characters // _CHARACTERS_PER_TOKEN
