"""What stands in for a tool in a recorded turn. LangChain still checks its arguments, and reports the call."""

import functools
import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, NamedTuple

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.types import Command

from caseflip._base.jsonform import Json, JsonObject, copied, exact_json_form
from caseflip._base.text import as_text
from caseflip._model.snapshot import no_record
from caseflip._replay.adapters.tools import BODIES, injected_names
from caseflip._replay.guard.guard import Guard, in_live_tool, setting

# A tool's own class may do its work in any of these.
METHODS = frozenset({"invoke", "ainvoke", "run", "arun", *BODIES})


class _Call(NamedTuple):
    tool: BaseTool
    # As the caller gave them. The body would get them parsed, with their defaults.
    arguments: Any
    id: str | None


_call: ContextVar[_Call | None] = ContextVar("caseflip_tool_call", default=None)


def stand_in(guard: Guard, tool: BaseTool, name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    if name in BODIES:
        # LangChain reads the signature, to see whether the body takes a config or a run manager.
        return functools.wraps(method)(_body(guard, tool, is_async=name == "_arun"))
    usual = functools.partial(getattr(BaseTool, name), tool)
    if "invoke" in name:
        return usual

    def calling(tool_input: Any = None, *_: Any, tool_call_id: str | None = None, **__: Any) -> Any:
        return setting(_call, _Call(tool, tool_input, tool_call_id))

    return _within(calling, usual, is_async=name == "arun")


def as_live(name: str, body: Callable[..., Any]) -> Callable[..., Any]:
    return functools.wraps(body)(_within(lambda *_, **__: setting(in_live_tool, True), body, is_async=name == "_arun"))


def _within(context: Callable[..., Any], method: Callable[..., Any], is_async: bool) -> Callable[..., Any]:
    def now(*arguments: Any, **named: Any) -> Any:
        with context(*arguments, **named):
            return method(*arguments, **named)

    async def later(*arguments: Any, **named: Any) -> Any:
        with context(*arguments, **named):
            return await method(*arguments, **named)

    return later if is_async else now


def _body(guard: Guard, tool: BaseTool, is_async: bool) -> Callable[..., Any]:
    def now(*_: Any, **__: Any) -> Any:
        if (call := _call.get()) is None or call.tool is not tool:
            guard.stop_plain_call(tool.name)
        output, artifact = _answer(guard, call)
        return (output, artifact) if tool.response_format == "content_and_artifact" else output

    async def later(*_: Any, **__: Any) -> Any:
        return now()

    return later if is_async else now


def _answer(guard: Guard, call: _Call) -> tuple[Any, Json]:
    tool = call.tool
    guard.answered[tool.name] = tool
    found = guard.outputs.take(tool.name, _own_arguments(call))
    record: JsonObject = copied(found) if found else {"output": no_record(tool.name), "status": "error"}
    output, artifact = record.get("output"), record.get("artifact")
    if call.id is None:
        return _as_returned(tool, output), artifact
    status = "error" if record.get("status") == "error" else "success"
    message = ToolMessage(as_text(output), name=tool.name, tool_call_id=call.id, status=status, artifact=artifact)
    # A node that runs tools by hand makes its own writes.
    if record.get("update") and tool.name in guard.known.in_tool_nodes:
        return Command(update={**record["update"], "messages": [message]}), None
    return message, None


def _own_arguments(call: _Call) -> Json:
    if not isinstance(call.arguments, dict):
        return exact_json_form(call.arguments)
    injected = injected_names(call.tool)
    return exact_json_form({name: value for name, value in call.arguments.items() if name not in injected})


def _as_returned(tool: BaseTool, output: Json) -> Json:
    """For a node that invokes the tool itself. The record holds the text that LangChain made of what it returned."""
    function = vars(tool).get("func") or vars(tool).get("coroutine") or type(tool)._run  # noqa: SLF001
    declared = getattr(inspect.unwrap(function), "__annotations__", {}).get("return", str)
    if isinstance(output, str) and declared not in (str, "str"):
        with suppress(ValueError):
            return json.loads(output)
    return output
