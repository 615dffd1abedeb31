"""A case's `script`: the replies that a ScriptedModel gives, in turn."""

from dataclasses import dataclass
from typing import Any

from caseflip._base.errors import listing
from caseflip._base.jsonform import Json, exact_json_form
from caseflip._model.case import Case

_REPLY_KEYS = ("text", "tool_calls", "node")
_CALL_KEYS = ("name", "arguments", "id")


class ScriptError(RuntimeError):
    """A script cannot be played. As a RuntimeError, it is not retried by LangGraph's default policy."""


@dataclass(frozen=True)
class Reply:
    text: str
    # In LangChain's form.
    tool_calls: list[dict[str, Any]]
    # The only node that gets this reply, or None for whichever asks next.
    node: str | None


def replies_of(case: Case) -> list[Reply]:
    """Fresh copies, since the graph may change what it is given."""
    script = exact_json_form(case.extra.get("script"))
    if not isinstance(script, list):
        raise ScriptError(f'The case "{case.id}" needs a "script": a list such as [{{"text": "Hello."}}].')
    return [_reply(item, case.id, number) for number, item in enumerate(script, start=1)]


def _reply(item: Json, id: str, number: int) -> Reply:
    where = f'Reply {number} in the script of "{id}"'
    reply = _checked({"text": item} if isinstance(item, str) else item, _REPLY_KEYS, where)
    text, calls = reply.get("text", ""), reply.get("tool_calls") or []
    if not isinstance(text, str | None) or not isinstance(calls, list):
        raise ScriptError(f'{where} must have a text as "text", and a list as "tool_calls".')
    tool_calls = [_tool_call(call, f"call_{number}_{at}", where) for at, call in enumerate(calls, start=1)]
    return Reply(text or "", tool_calls, reply.get("node"))


def _tool_call(item: Json, usual_id: str, where: str) -> dict[str, Any]:
    call = _checked(item, _CALL_KEYS, f"{where} has a tool call that")
    name, arguments = call.get("name"), call.get("arguments", {})
    if not isinstance(name, str) or not isinstance(arguments, dict):
        raise ScriptError(f'{where} has a tool call that needs a text as "name" and an object as "arguments".')
    return {"name": name, "args": arguments, "id": str(call.get("id") or usual_id)}


def _checked(item: Json, keys: tuple[str, ...], subject: str) -> dict[str, Any]:
    if not isinstance(item, dict):
        raise ScriptError(f"{subject} is not an object. Its keys may be {listing(keys)}.")
    if unknown := [key for key in item if key not in keys]:
        raise ScriptError(f"{subject} holds {listing(unknown)}. Its keys may be {listing(keys)}.")
    return item
