"""Reading chat messages in their JSON form."""

import json
from typing import Any

from caseflip._base.jsonform import Json

_CHARACTERS_PER_TOKEN = 4


def messages_in(state: Json) -> list[dict[str, Any]]:
    """The messages of a state: its `messages`, or the state itself where that is a list."""
    held = state.get("messages") if isinstance(state, dict) else state
    if not isinstance(held, list):
        return []
    return [{"role": item[0], "content": item[1]} if _is_pair(item) else item for item in held if is_message(item)]


def is_message(form: Json) -> bool:
    return _is_pair(form) or (isinstance(form, dict) and "content" in form and ("type" in form or "role" in form))


def _is_pair(form: Json) -> bool:
    return isinstance(form, list) and len(form) == 2 and form[0] in ("ai", "assistant", "human", "user", "system")


def text_of(message: dict[str, Any]) -> str:
    content = message["content"]
    if not isinstance(content, list):
        return str(content or "")
    return "".join(
        block if isinstance(block, str) else str(block.get("text", ""))
        for block in content
        if isinstance(block, str) or (isinstance(block, dict) and block.get("type") == "text")
    )


def texts_in(state: Json) -> list[str]:
    return [text_of(message) for message in messages_in(state)]


def last_ai_text(state: Json, given: list[str]) -> str | None:
    """`given` are the texts of the conversation that went in. An AI turn among them is no answer."""
    known = len(given) if texts_in(state)[: len(given)] == given else 0
    for message in reversed(messages_in(state)[known:]):
        if message.get("role", message.get("type")) in ("ai", "assistant"):
            return text_of(message)
    return None


def estimate_tokens(state: Json) -> int | None:
    messages = messages_in(state)
    if not messages:
        return None
    characters = 0
    for message in messages:
        characters += len(text_of(message))
        for call in message.get("tool_calls") or ():
            if isinstance(call, dict):
                characters += len(str(call.get("name", ""))) + len(json.dumps(call.get("args", {}), ensure_ascii=False))
    return characters // _CHARACTERS_PER_TOKEN
