"""The tools that a provider ran itself while it wrote a reply, such as a web search."""

from collections.abc import Iterator
from typing import NamedTuple

from langchain_core.messages import BaseMessage

from caseflip._base.jsonform import Json, JsonObject, exact_json_form
from caseflip._llm.shapes import dict_at, dicts_at, parsed

# Anthropic's blocks, and LangChain's standard one. Each has its result in a block of its own.
_CALLS = ("server_tool_use", "mcp_tool_use", "server_tool_call", "server_tool_call_chunk")
# OpenAI's items, which hold their own result: where the arguments stand, and where the output does.
_ITEMS = {
    "web_search_call": ("action", "results"),
    "x_search_call": ("action", "results"),
    "file_search_call": ("queries", "results"),
    "code_interpreter_call": ("code", "outputs"),
    "image_generation_call": ("revised_prompt", ""),
    "mcp_call": ("arguments", "output"),
}


class ProviderRun(NamedTuple):
    name: str
    arguments: Json
    output: Json = None
    failed: bool = False


def provider_runs(message: BaseMessage) -> list[ProviderRun]:
    blocks = dicts_at(message.content) + dicts_at(message.additional_kwargs, "tool_outputs")
    runs = [run for place, block in enumerate(blocks) if (run := _run_in(block, blocks[place + 1 :]))]
    if not any(run.name == "web_search" for run in runs):
        runs += _google_searches(message.response_metadata)
    return [run._replace(arguments=_readable(run.arguments), output=_readable(run.output)) for run in runs]


def _run_in(block: JsonObject, later: list[JsonObject]) -> ProviderRun | None:
    kind = str(block.get("type"))
    if kind in _CALLS:
        return _with_its_result(block, later)
    if kind in _ITEMS:
        field, output = _ITEMS[kind]
        given = parsed(block.get(field)) if kind == "mcp_call" else block.get(field)
        arguments = given if isinstance(given, dict) else {} if given is None else {field: given}
        failed = block.get("status") == "failed" or bool(block.get("error"))
        name = block.get("name") or kind.removesuffix("_call")
        return ProviderRun(name, arguments, block.get("error") or block.get(output), failed)
    if code := dict_at(block, "executableCode").get("code") or block.get("executable_code"):
        result = later[0] if later else {}
        printed = dict_at(result, "codeExecutionResult").get("output") or result.get("code_execution_result")
        outcome = (dict_at(result, "codeExecutionResult") or result).get("outcome")
        return ProviderRun("code_execution", {"code": code}, printed, outcome not in (None, 1, "OUTCOME_OK"))
    return None


def _with_its_result(call: JsonObject, later: list[JsonObject]) -> ProviderRun:
    results = (block for block in later if (block.get("tool_use_id") or block.get("tool_call_id")) == call.get("id"))
    result = next(results, {})
    output = result.get("content", result.get("output"))
    failed = result.get("is_error") or result.get("status") == "error" or "error_code" in dict_at(output)
    name = dict_at(call, "extras").get("tool_name") or call.get("name")
    arguments = parsed(call.get("partial_json") or call.get("input") or call.get("args") or {})
    return ProviderRun(str(name), arguments, output, bool(failed))


def _google_searches(said: JsonObject) -> Iterator[ProviderRun]:
    grounding = dict_at(said, "grounding_metadata") | dict_at(said, "groundingMetadata")
    for query in grounding.get("web_search_queries") or grounding.get("webSearchQueries") or ():
        yield ProviderRun("web_search", {"query": query})


def _readable(value: Json) -> Json:
    """Without the pages that come back encrypted, which are long and new each time."""
    if isinstance(value, dict):
        kept = ((key, item) for key, item in value.items() if item is not None)
        return {key: _readable(item) for key, item in kept if not str(key).startswith("encrypted_")}
    return list(map(_readable, value)) if isinstance(value, list) else exact_json_form(value)
