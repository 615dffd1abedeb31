"""A request as a cassette stores it. Two requests match when these forms are equal."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage

from caseflip._base.jsonform import Json, exact_json_form, json_form
from caseflip._llm.settings import describe

# The entries of `additional_kwargs` that clients send. The rest is the user's bookkeeping, or a reply's.
_SENT = ("function_call", "name", "__openai_role__", "cache_control", "acknowledged_safety_checks")


def request_form(model: BaseChatModel, messages: Sequence[BaseMessage], options: Mapping[str, Any]) -> Json:
    # Ids are fresh on each run, but which call a tool's message answers is part of the prompt.
    numbers: dict[str | None, int] = {}
    forms = []
    asked = 0
    for message in messages:
        form = _message_form(message)
        for call in getattr(message, "tool_calls", ()):
            asked += 1
            numbers[call.get("id")] = asked
        if number := message.type == "tool" and numbers.get(getattr(message, "tool_call_id", None)):
            form["answers_call"] = number
        forms.append(form)
    return describe(model, options) | {"messages": forms}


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


def _block_form(form: Json, block: Any) -> Json:
    if not isinstance(form, dict):
        return form
    # Streaming numbers the blocks of a reply, and changes nothing else by that.
    form.pop("index", None)
    # This id is not a fresh one: it says which of the provider's files or items the model is shown.
    if form.get("source_type") == "id" or form.get("type") == "item_reference":
        form["id"] = json_form(block.get("id"))
    return form
