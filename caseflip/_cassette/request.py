"""A request as a cassette stores it. Two requests match when these forms are equal."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage

from caseflip._cassette.settings import describe
from caseflip._jsonform import Json, json_form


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
        form["content"] = [_without_index(block) for block in form["content"]]
    if legacy_call := message.additional_kwargs.get("function_call"):
        form["function_call"] = json_form(legacy_call)
    return form


def _without_index(block: Json) -> Json:
    """Streaming numbers the blocks of a reply, and changes nothing else by that."""
    return {key: item for key, item in block.items() if key != "index"} if isinstance(block, dict) else block
