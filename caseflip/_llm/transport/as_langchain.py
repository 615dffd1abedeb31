"""Telling a callback handler of an SDK's call as LangChain tells of its own, so that one code counts both."""

import hashlib
from collections.abc import Iterator
from contextvars import ContextVar
from functools import partial
from typing import Any, Protocol

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from langchain_core.outputs import ChatGeneration, LLMResult

from caseflip._base.jsonform import Json, JsonObject
from caseflip._llm.shapes import dict_at, dicts_at, parsed
from caseflip._llm.transport.outgoing import Answer, Outgoing
from caseflip._llm.transport.replies import events_in, failure_in, whole_reply

# In the metadata of a call that no LangChain model reported. It holds the kind: `model` or `embedding`.
SDK_CALL = "caseflip_sdk_call"


class _Reported(Protocol):
    @property
    def silent_since(self) -> float | None: ...


# The latest call that a LangChain model reported in this context. Until it hears back, the requests are its own.
reported_call: ContextVar[_Reported | None] = ContextVar("caseflip_reported_call", default=None)


def is_unreported(request: Outgoing) -> bool:
    """Whether it is a paid call to a model, of which LangChain has told no handler."""
    reported = request.context.get(reported_call)
    return bool(request.api and request.api.billed) and not (reported and reported.silent_since is not None)


def report(request: Outgoing, handler: BaseCallbackHandler) -> None:
    """Does nothing for any other request."""
    if not (request.api and is_unreported(request)):
        return
    body, run_id = dict_at(request.json), request.call_id
    request.context.run(
        handler.on_chat_model_start,
        {"kwargs": {"base_url": request.url}},
        [_told(body, request.body or b"")],
        run_id=run_id,
        metadata={"ls_model_name": request.model, SDK_CALL: request.kind},
        invocation_params={"tools": body.get("tools")},
    )
    request.on_first_bytes.append(partial(handler.on_llm_new_token, "", run_id=run_id))
    request.on_end.append(partial(_report_end, request, request.api.name, handler))


def _report_end(request: Outgoing, api: str, handler: BaseCallbackHandler, answer: Answer) -> None:
    events = events_in(answer)
    if error := failure_in(request, answer, events):
        handler.on_llm_error(error, run_id=request.call_id)
        return
    try:
        message = _as_message(whole_reply(api, answer, events) or {})
    except (TypeError, ValueError):
        # A reply that does not keep to its protocol is the node's to deal with. Its usage is unknown.
        message = AIMessage("")
    handler.on_llm_end(LLMResult(generations=[[ChatGeneration(message=message)]]), run_id=request.call_id)


def _told(body: JsonObject, sent: bytes) -> list[BaseMessage]:
    """The system prompt. Of the rest, a handler needs to know only whether it is the same again."""
    first = next(iter(dicts_at(body, "messages") or dicts_at(body, "input")), {})
    system = body.get("system") or body.get("instructions") or dict_at(body, "systemInstruction").get("parts")
    system = system or (first.get("content") if first.get("role") in ("system", "developer") else None)
    text = system if isinstance(system, str) else "".join(str(part.get("text", "")) for part in dicts_at(system))
    return [*([SystemMessage(text)] if text else []), HumanMessage(hashlib.sha256(sent).hexdigest())]


def _as_message(reply: JsonObject) -> AIMessage:
    """The whole reply is its metadata, with the first candidate's own fields beside the others."""
    first = next(iter(dicts_at(reply, "choices") or dicts_at(reply, "candidates")), {})
    said = dict_at(first, "message") or dict_at(reply, "message")
    blocks: list[Any] = dicts_at(reply, "content") + dicts_at(reply, "output") + dicts_at(first, "content", "parts")
    message = AIMessage(blocks, additional_kwargs={"refusal": said.get("refusal")}, response_metadata=first | reply)
    # Set afterwards, since LangChain would refuse arguments that are no JSON object.
    message.tool_calls = [
        {"id": id, "name": str(name), "args": parsed(arguments)} for id, name, arguments in _asked_for(said, blocks)
    ]
    return message


def _asked_for(said: JsonObject, blocks: list[JsonObject]) -> Iterator[tuple[str | None, Json, Json]]:
    for call in dicts_at(said, "tool_calls"):
        function = dict_at(call, "function")
        yield call.get("id"), function.get("name"), function.get("arguments")
    for block in blocks:
        if block.get("type") == "tool_use":
            yield block.get("id"), block.get("name"), block.get("partial_json") or block.get("input")
        elif block.get("type") == "function_call":
            yield block.get("call_id"), block.get("name"), block.get("arguments")
        elif call := dict_at(block, "functionCall"):
            yield call.get("id"), call.get("name"), call.get("args", {})
