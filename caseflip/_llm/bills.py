"""Reading what a reply says of its own cost. A call through LangChain and one through an SDK give the same Bill."""

import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from caseflip._base.jsonform import Json, JsonObject
from caseflip._llm.providers import OLLAMA
from caseflip._model.stored import Bill

# By a key of its usage, whose format a reply has, and genai-prices' name for that format.
_FORMATS = {
    "promptTokenCount": ("google", "default"),
    "inputTokens": ("aws", "default"),
    "completion_tokens": ("openai", "chat"),
    "prompt_tokens": ("openai", "embeddings"),
    "input_tokens_details": ("openai", "responses"),
    "input_tokens": ("anthropic", "default"),
}
# By how LangChain's names end. OpenAI's begin with the service tier, as in "priority_cache_read".
_DETAILS = {
    "input_token_details": {
        "cache_read_tokens": ("cache_read",),
        "cache_write_tokens": ("cache_creation",),
        "cache_write_5m_tokens": ("5m_input_tokens",),
        "cache_write_1h_tokens": ("1h_input_tokens",),
        "input_audio_tokens": ("audio",),
    },
    "output_token_details": {"output_reasoning_tokens": ("reasoning",), "output_audio_tokens": ("audio",)},
}
# The tools that a provider charges for, by the type or the name of their block. The list prices only some.
_TOOLS = {
    "web_search": "web_searches",
    "x_search": "social_searches",
    "file_search": "storage_searches",
    "code_interpreter": "code_executions",
    "code_execution": "code_executions",
    "bash_code_execution": "code_executions",
    "text_editor_code_execution": "code_executions",
    "image_generation": "image_generations",
}
# Each way of billing that a reply may name, and genai-prices' name for it.
_TERMS = {
    "service_tier": "service_tier",
    "serviceTier": "service_tier",
    "trafficType": "service_tier",
    "speed": "speed",
    "performanceConfig": "speed",
    "inference_geo": "inference_geo",
}
_USUAL = re.compile(r"default|standard|auto|on_demand|global|not_available|.*unspecified|")
_TOTALS = ("input_tokens", "output_tokens")


def bill_of_reply(reply: Json, provider: str | None) -> Bill | None:
    """For the JSON that a provider sent, or that its stream adds up to. None where it shows no usage."""
    if not isinstance(reply, dict) or not (tokens := _tokens_in_reply(reply, provider)):
        return None
    return _bill(tokens, reply, provider, _dicts(reply.get("content")) + _dicts(reply.get("output")))


def bill_of_message(message: Any, output: Mapping[str, Any] | None, provider: str | None) -> Bill | None:
    """For a LangChain model's message, which a text model lacks, and its `llm_output`."""
    said = {**(output or {}), **getattr(message, "response_metadata", {})}
    said["usage"] = said.get("token_usage") or said.get("usage")
    usage = getattr(message, "usage_metadata", None)
    if not (tokens := _tokens_in_message(usage) if usage else _tokens_in_reply(said, provider)):
        return None
    blocks = _dicts(getattr(message, "content", None))
    return _bill(tokens, said, provider, blocks + _dicts(getattr(message, "additional_kwargs", {}).get("tool_outputs")))


def _bill(tokens: dict[str, int], reply: JsonObject, provider: str | None, blocks: list[JsonObject]) -> Bill:
    usage, model = _usage_in(reply), _once(reply.get("model_name") or reply.get("model") or reply.get("modelVersion"))
    terms = _terms_in(reply | usage)
    # Anthropic leaves these out of its totals. An advisor is another model, whose price would apply.
    for turn in _dicts(usage.get("iterations")):
        if turn.get("type") in ("compaction", "advisor_message"):
            more = _tokens_in_reply({"usage": turn}, None)
            tokens = {unit: tokens.get(unit, 0) + more.get(unit, 0) for unit in tokens | more}
        if turn.get("type") not in ("message", "compaction"):
            terms["iterations"] = str(turn.get("type"))
    units = _tools_in(blocks) | _searches_in(reply, usage, model) | tokens
    bill: Bill = {"units": {unit: units[unit] for unit in sorted(units) if units[unit] or unit in _TOTALS}}
    if provider := OLLAMA if reply.get("system_fingerprint") == "fp_ollama" else provider:
        bill["provider"] = provider
    if model:
        bill["model"] = model
    if terms:
        bill["terms"] = terms
    return bill


def _usage_in(reply: JsonObject) -> JsonObject:
    if isinstance(usage := reply.get("usage"), dict) or isinstance(usage := reply.get("usageMetadata"), dict):
        return usage
    return {}


def _tokens_in_reply(reply: JsonObject, provider: str | None) -> dict[str, int]:
    usage = _usage_in(reply)
    # Ollama's own API. It leaves out a count of zero.
    if "prompt_eval_count" in reply or "eval_count" in reply:
        return {"input_tokens": reply.get("prompt_eval_count") or 0, "output_tokens": reply.get("eval_count") or 0}
    if not (format := next((format for key, format in _FORMATS.items() if usage.get(key) is not None), None)):
        return {}
    # Here, since its list is slow to load.
    from genai_prices.data_snapshot import get_snapshot

    maker, flavor = format
    # A provider's own reader comes first, since some count reasoning or citations apart from the output.
    for reader, its_flavor in [(provider, flavor), (provider, "default"), (maker, flavor)] if provider else [format]:
        with suppress(LookupError, ValueError):
            found = get_snapshot().find_provider(None, reader, None)
            _, units = found.extract_usage({"usage": usage, "usageMetadata": usage}, api_flavor=its_flavor)
            return {"output_tokens": 0} | {unit: int(count) for unit, count in vars(units).items()}
    return {}


def _tokens_in_message(usage: Mapping[str, Any]) -> dict[str, int]:
    tokens = {unit: usage[unit] for unit in _TOTALS if usage.get(unit) is not None}
    for side, units in _DETAILS.items():
        if details := usage.get(side):
            tokens |= {
                unit: sum(count or 0 for name, count in details.items() if name.endswith(endings))
                for unit, endings in units.items()
            }
    # Anthropic's writes are given either as a whole or by how long they last.
    if timed := tokens.get("cache_write_5m_tokens", 0) + tokens.get("cache_write_1h_tokens", 0):
        tokens["cache_write_tokens"] = max(timed, tokens["cache_write_tokens"])
    return tokens


def _tools_in(blocks: list[JsonObject]) -> dict[str, int]:
    return dict(Counter(filter(None, map(_unit_of_tool, blocks)))) if blocks else {}


def _unit_of_tool(block: JsonObject) -> str | None:
    kind = str(block.get("type"))
    action = block.get("action") or block.get("args")
    # OpenAI charges for a search, and not for reading a page that it found.
    if isinstance(action, dict) and action.get("type") in ("open_page", "find", "find_in_page"):
        return None
    if kind in ("server_tool_use", "server_tool_call"):
        return _TOOLS.get(str(block.get("name")))
    return _TOOLS.get(kind.removesuffix("_call")) if kind.endswith("_call") else None


def _searches_in(reply: JsonObject, usage: JsonObject, model: str) -> dict[str, int]:
    """The provider's own count, which leaves out a search that failed."""
    if isinstance(counted := usage.get("server_tool_use"), dict):
        return {"web_searches": counted.get("web_search_requests") or 0}
    if "grounding_metadata" not in reply and "candidates" not in reply:
        return {}
    groundings = [
        reply.get("grounding_metadata"),
        *(one.get("groundingMetadata") for one in _dicts(reply.get("candidates"))),
    ]
    queries = sum(len(one.get("web_search_queries") or one.get("webSearchQueries") or ()) for one in _dicts(groundings))
    # Google charges for each grounded prompt up to Gemini 2, and for each query since.
    return {"web_searches": 1 if re.search(r"gemini-[12]\b", model) else queries} if queries else {}


def _terms_in(said: JsonObject) -> dict[str, str]:
    terms = {}
    for key in _TERMS.keys() & said.keys():
        # Bedrock wraps each, as in {"type": "priority"}.
        value = next(iter(said[key].values()), None) if isinstance(said[key], dict) else said[key]
        if not _USUAL.fullmatch(term := _once(value).lower().removeprefix("on_demand_")):
            terms[_TERMS[key]] = term
    return dict(sorted(terms.items()))


def _once(text: Any) -> str:
    """LangChain joins the texts of a stream's chunks, also where several name the same model or tier."""
    return text[: (text + text).find(text, 1)] if isinstance(text, str) else ""


def _dicts(items: Any) -> list[JsonObject]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
