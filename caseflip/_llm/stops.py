"""Why a reply ended, where it was cut off, filtered or refused."""

from collections.abc import Iterator

from langchain_core.messages import BaseMessage

from caseflip._base.jsonform import Json, JsonObject
from caseflip._llm.shapes import dict_at, dicts_at
from caseflip._model.events import Stop

# The providers' words, in lower case.
_ENDINGS = {
    "cut off": ("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded", "model_length"),
    "filtered": (
        *("content_filter", "guardrail_intervened", "safety", "image_safety", "recitation", "blocklist"),
        *("prohibited_content", "spii", "model_armor"),
    ),
    "refused": ("refusal",),
    "malformed": (
        "malformed_function_call",
        "malformed_tool_use",
        "malformed_model_output",
        "schema_enforcement_failed",
    ),
}
_REASONS = ("finish_reason", "stop_reason", "done_reason", "stopReason", "finishReason")


def stop_of(message: BaseMessage) -> Stop | None:
    """None for a reply that the model finished."""
    said = message.response_metadata
    reason = next(filter(None, _reasons(said)), "")
    if refusal := _refusal(message):
        return Stop("refused", reason, refusal)
    feedback = dict_at(said, "prompt_feedback") | dict_at(said, "promptFeedback")
    if blocked := feedback.get("block_reason") or feedback.get("blockReason"):
        return None if "UNSPECIFIED" in str(blocked) else Stop("filtered", str(getattr(blocked, "name", blocked)))
    # By their start, since LangChain joins the texts of a stream's chunks.
    return next((Stop(ended, reason) for ended, words in _ENDINGS.items() if reason.lower().startswith(words)), None)


def _reasons(said: JsonObject) -> Iterator[str | None]:
    found = [dict_at(said, "incomplete_details").get("reason"), *map(said.get, _REASONS)]
    return (reason if isinstance(reason, str) else None for reason in found)


def _refusal(message: BaseMessage) -> str:
    blocks = dicts_at(message.content)
    inner = [part for block in blocks for part in (*dicts_at(block, "content"), dict_at(block, "value"))]
    texts: list[Json] = [message.additional_kwargs.get("refusal"), *(block.get("refusal") for block in blocks + inner)]
    texts.append(dict_at(message.response_metadata, "stop_details").get("explanation"))
    if not any(texts) and message.response_metadata.get("normalized_finish_reason") == "refusal":
        return "(its text was not kept)"
    return next((text for text in texts if text and isinstance(text, str)), "")
