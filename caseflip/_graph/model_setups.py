"""What each node told its models, besides the conversation: the system prompt and the tools."""

import re
from contextlib import suppress
from typing import Any

from langchain_core.utils.function_calling import convert_to_openai_tool

from caseflip._base.jsonform import Json, exact_json_form, json_form
from caseflip._graph.meter import ModelCall
from caseflip._llm.secrets import HIDDEN, is_schema, is_secret
from caseflip._model.events import ModelSetup
from caseflip._model.messages import text_of

# A prompt that quotes the conversation is new at every call, and would fill the run file.
MOST_PER_NODE = 4
_DIGITS = re.compile(r"\d+")


class ModelSetups:
    """Prompts that differ only in their numbers, as with the time of day, count as one."""

    def __init__(self) -> None:
        self.found: list[ModelSetup] = []
        self._by_node: dict[str, list[tuple[str, str | None, Any]]] = {}

    def add(self, node: str, call: ModelCall) -> None:
        known = self._by_node.setdefault(node, [])
        prompt = _system_prompt(call.request)
        if (call.model, prompt, call.tools) in known or len(known) >= MOST_PER_NODE:
            return
        alike = (earlier for model, earlier, tools in known if model == call.model and tools == call.tools)
        if not any(_without_digits(earlier) == _without_digits(prompt) for earlier in alike):
            known.append((call.model, prompt, call.tools))
            self.found.append(ModelSetup(node, call.model, prompt, _tools_form(call.tools)))


def _without_digits(prompt: str | None) -> str:
    return _DIGITS.sub("", prompt or "")


def _system_prompt(request: Any) -> str | None:
    texts = []
    for message in request:
        if getattr(message, "type", None) != "system":
            break
        texts.append(message.content if type(message.content) is str else text_of(json_form(message)))
    return "\n\n".join(texts) if texts else None


def _tools_form(tools: Any) -> Json:
    if isinstance(tools, dict):
        tools = tools.get("tools")
    return [_tool_form(tool) for tool in tools] if isinstance(tools, list | tuple) else []


def _tool_form(tool: Any) -> Json:
    if callable(tool) or hasattr(tool, "args_schema"):
        # What is no tool is still known by its JSON form.
        with suppress(Exception):
            tool = convert_to_openai_tool(tool)
    form = exact_json_form(tool)
    if not isinstance(form, dict):
        return form
    # A tool that the provider runs, such as a remote MCP server, carries its credentials.
    return {name: HIDDEN if _may_give_access(name, value) else value for name, value in form.items()}


def _may_give_access(name: str, value: Json) -> bool:
    return name != "function" and not is_schema(name) and (is_secret(name, value) or name.endswith("url"))
