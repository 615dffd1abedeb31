"""Replies to and from their stored form. A whole reply can be played as a stream, and a stream as a whole."""

import json
from collections.abc import Mapping
from typing import Any

from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, ChatMessage, ChatMessageChunk
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult

from caseflip._base.jsonform import JsonObject
from caseflip._model.messages import text_of
from caseflip._replay.store.failures import without_headers
from caseflip._replay.store.values import keeping_bytes, with_bytes

_INFO = "generation_info"


def result_form(result: ChatResult) -> JsonObject:
    form: JsonObject = {"reply": [generation_form(generation) for generation in result.generations]}
    if result.llm_output:
        form["llm_output"] = without_headers(keeping_bytes(result.llm_output))
    return form


def generation_form(generation: ChatGeneration) -> JsonObject:
    """Taken before LangChain sees the reply, since it then writes ids and metadata into it."""
    fields = {"content": None, **dict(generation.message), _INFO: generation.generation_info}
    # A chunk works its tool calls out from their pieces.
    derived = ("tool_calls", "invalid_tool_calls") if fields.get("tool_call_chunks") else ()
    form = {
        name: keeping_bytes(value)
        for name, value in fields.items()
        if name == "content" or (value and name not in ("type", *derived))
    }
    return form | {name: without_headers(form[name]) for name in ("response_metadata", _INFO) if name in form}


def pack_chunks(chunks: list[JsonObject]) -> list[JsonObject | str]:
    """A chunk that differs from the one before it only in its text is stored as that text."""
    return [
        chunk["content"]
        if before and isinstance(chunk["content"], str) and chunk == before | {"content": chunk["content"]}
        else chunk
        for before, chunk in zip([None, *chunks], chunks, strict=False)
    ]


def as_result(call: JsonObject, options: Mapping[str, Any]) -> ChatResult:
    if "chunks" in call:
        return generate_from_stream(iter(as_chunks(call, options)))
    generations = [_generation(form) for form in call["reply"]]
    for generation in generations:
        _parse_again([generation.message], options)
    return ChatResult(generations=generations, llm_output=with_bytes(call.get("llm_output")))


def as_chunks(call: JsonObject, options: Mapping[str, Any]) -> list[ChatGenerationChunk]:
    forms: list[JsonObject] = []
    for stored in call.get("chunks", ()):
        forms.append(forms[-1] | {"content": stored} if isinstance(stored, str) else stored)
    if call.get("reply"):
        forms = [_as_one_chunk(call["reply"][0], call.get("llm_output", {}))]
    chunks = [_chunk(form) for form in forms]
    _parse_again([chunk.message for chunk in chunks], options)
    return chunks


def _generation(form: JsonObject) -> ChatGeneration:
    fields = with_bytes(form)
    info = fields.pop(_INFO, None)
    message = ChatMessage(**fields) if "role" in fields else AIMessage(**fields)
    return ChatGeneration(message=message, generation_info=info)


def _chunk(form: JsonObject) -> ChatGenerationChunk:
    fields = with_bytes(form)
    info = fields.pop(_INFO, None)
    message = ChatMessageChunk(**fields) if "role" in fields else AIMessageChunk(**fields)
    message.response_metadata = (info or {}) | message.response_metadata
    return ChatGenerationChunk(message=message, generation_info=info)


def _as_one_chunk(form: JsonObject, llm_output: JsonObject) -> JsonObject:
    calls = [(call, json.dumps(call["args"], ensure_ascii=False)) for call in form.get("tool_calls", ())]
    calls += [(call, call["args"]) for call in form.get("invalid_tool_calls", ())]
    chunk = {name: value for name, value in form.items() if name not in ("tool_calls", "invalid_tool_calls")}
    chunk["response_metadata"] = llm_output | form.get(_INFO, {}) | form.get("response_metadata", {})
    if calls:
        chunk["tool_call_chunks"] = [
            tool_call_chunk(name=call["name"], args=arguments, id=call["id"], index=index)
            for index, (call, arguments) in enumerate(calls)
        ]
    return chunk


def _parse_again(parts: list[BaseMessage], options: Mapping[str, Any]) -> None:
    """OpenAI's client hands over an instance of the output schema, of which JSON keeps only the fields."""
    schema: Any = options.get("response_format")
    for part in parts:
        if hasattr(schema, "model_validate_json") and (stored := part.additional_kwargs.get("parsed")):
            # From the text, as the client does: the fields have been through the validators once already.
            text = "".join(text_of({"content": each.content}) for each in parts)
            try:
                part.additional_kwargs["parsed"] = schema.model_validate_json(text)
            except ValueError:
                part.additional_kwargs["parsed"] = schema.model_validate(stored)
