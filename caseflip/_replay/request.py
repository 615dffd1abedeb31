"""Taking down what a chat model is asked."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage

from caseflip._base.jsonform import Json, copied, exact_json_form, json_form
from caseflip._llm.secrets import Secrets
from caseflip._llm.settings import describe
from caseflip._llm.shapes import dicts_at
from caseflip._replay.store.calls import Part, Request

# The entries of `additional_kwargs` that clients send. The rest is the user's bookkeeping, or a reply's.
_SENT = ("function_call", "name", "__openai_role__", "cache_control", "acknowledged_safety_checks")
_READ = ("content", "name", "role", "status", "tool_calls", "invalid_tool_calls", "additional_kwargs")
# These ids only tie a call to its result, and a node may make them up.
_TOOL_BLOCK = re.compile(r"(tool|function)_(use|call|result)")
# LangChain's own, and a UUID. No provider gave them out, so none can look anything up by them.
_MADE_HERE = re.compile(r"lc_.*|[0-9a-f]{8}(-?[0-9a-f]{4}){4}[0-9a-f]{8}")


class Requests:
    """Those of one execution. Each call sends the conversation again, and each message is converted once."""

    def __init__(self) -> None:
        self.has_block_ids = False
        self._parts: dict[str, Part] = {}
        self._messages: dict[tuple[Any, ...], tuple[list[Any], Part]] = {}

    def of(
        self,
        model: BaseChatModel,
        messages: Sequence[BaseMessage],
        options: Mapping[str, Any],
        secrets: Secrets,
        thorough: bool,
        block_ids: bool = True,
    ) -> Request:
        described = secrets.hide(describe(model, options, thorough=thorough))
        tools = described.pop("tools", None)
        conversation = self._conversation(messages, secrets, block_ids)
        return Request(self.part(described), tools and self.part(tools), conversation)

    def part(self, form: Json) -> Part:
        part = Part(form)
        return self._parts.setdefault(part.digest, part)

    def _conversation(self, messages: Sequence[BaseMessage], secrets: Secrets, block_ids: bool) -> tuple[Part, ...]:
        # Ids are fresh on each run, but which call a tool's message answers is part of the prompt.
        numbers: dict[str | None, int] = {}
        parts = []
        asked = 0
        for message in messages:
            fields = vars(message)
            for call in fields.get("tool_calls", ()):
                asked += 1
                numbers[call.get("id")] = asked
            answers = numbers.get(fields.get("tool_call_id")) if message.type == "tool" else None
            parts.append(self._message(message, (asked, answers), secrets, block_ids))
        return tuple(parts)

    def _message(
        self, message: BaseMessage, numbers: tuple[int, int | None], secrets: Secrets, block_ids: bool
    ) -> Part:
        # The key only finds a candidate: a node may have changed the message in place.
        read = list(map(vars(message).get, _READ))
        key = message.type, message.id, isinstance(read[0], str) and read[0], numbers, secrets.known, block_ids
        known = self._messages.get(key)
        if known is None or known[0] != read:
            form = _message_form(message) | ({"answers_call": numbers[1]} if numbers[1] else {})
            if block_ids and (ids := _sent_ids(message)):
                form["block_ids"], self.has_block_ids = ids, True
            known = self._messages[key] = copied(read), self.part(secrets.hide(form))
        return known[1]


def _message_form(message: BaseMessage) -> Json:
    form = json_form(message)
    # No model is shown an artifact.
    form.pop("artifact", None)
    if isinstance(form["content"], list):
        form["content"] = list(map(_block_form, form["content"], message.content))
    # Arguments keep their ids, even where they look like a message.
    for stored, call in zip(form.get("tool_calls", ()), getattr(message, "tool_calls", ()), strict=False):
        stored["args"] = exact_json_form(call["args"])
    sent = {name.strip("_"): json_form(value) for name in _SENT if (value := message.additional_kwargs.get(name))}
    return form | {name: value for name, value in sent.items() if name not in form}


def _sent_ids(message: BaseMessage) -> list[str]:
    """By these a provider finds what it keeps, such as an image that it made or its reasoning."""
    blocks = (block for block in dicts_at(message.content) if not _TOOL_BLOCK.search(str(block.get("type"))))
    return [id for block in blocks if isinstance(id := block.get("id"), str) and not _MADE_HERE.fullmatch(id)]


def _block_form(form: Json, block: Any) -> Json:
    if not isinstance(form, dict):
        return form
    # Streaming numbers the blocks of a reply, and changes nothing else by that.
    form.pop("index", None)
    # This id is not a fresh one: it says which of the provider's files or items the model is shown.
    if form.get("source_type") == "id" or form.get("type") == "item_reference":
        form["id"] = json_form(block.get("id"))
    return form
