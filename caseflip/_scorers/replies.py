"""The text of an answer that is a model's reply: a message, a list of them, or content blocks."""

from caseflip._base.jsonform import Json

_MODEL = ("ai", "assistant")
_SPEAKERS = (*_MODEL, "human", "user", "system", "developer", "tool", "function", "chat")
_TEXT_BLOCKS = ("text", "output_text")
# By name, since a user's own records may have a "type" too, and those are scored as JSON.
_WORDLESS_BLOCKS = ("reasoning", "thinking", "redacted_thinking", "tool_use", "tool_call", "function_call", "image_url")


def reply_text(answer: Json) -> str | None:
    """What the reply says, or None where the answer is no reply."""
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
