"""The calls that a model or a recorded tool makes itself. A replay skips them, yet must count them."""

from collections.abc import Callable
from itertools import takewhile
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler, CallbackManager
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.outputs import ChatGeneration, ChatResult, LLMResult
from langchain_core.runnables import ensure_config

from caseflip._base.jsonform import JsonObject, canonical, exact_json_form
from caseflip._graph.meter import ModelCall, first_message
from caseflip._graph.recorder import recording
from caseflip._graph.retrievals import Search, Searches
from caseflip._llm.outages import is_outage
from caseflip._llm.settings import describe_tools
from caseflip._llm.transport.as_langchain import SDK_CALL
from caseflip._llm.transport.threads import case_context

_FAILED = "This call failed when it was recorded."


class InnerCalls(BaseCallbackHandler):
    """Listens while one call is under way."""

    run_inline = True

    def __init__(self, with_tools: bool) -> None:
        self._with_tools = with_tools
        self._calls: dict[UUID, JsonObject] = {}
        self._models: dict[UUID, ModelCall] = {}
        self._searches = Searches()
        self._searched: list[Search] = []

    def stored(self) -> list[JsonObject]:
        """Failures first, so that a retry still overcomes its outage."""
        found = [
            {"query": one.query, "documents": one.documents} for one in self._searched if one.documents is not None
        ]
        return sorted([*self._calls.values(), *found], key=lambda call: (not call.get("failed"), canonical(call)))

    def on_llm_start(
        self, serialized: Any, prompts: Any, *, run_id: UUID, metadata: JsonObject | None = None, **_: Any
    ) -> None:
        call = self._models[run_id] = ModelCall.starting(serialized, metadata)
        self._calls[run_id] = {"model": call.model} | ({"sdk": call.by_sdk} if call.by_sdk else {})

    def on_chat_model_start(self, serialized: Any, messages: Any, **details: Any) -> None:
        self.on_llm_start(serialized, messages, **details)
        # What a run keeps of a request.
        leading = takewhile(lambda message: message.type == "system", messages[0] if messages else ())
        told = {
            "system": [exact_json_form(message.content) for message in leading],
            "tools": describe_tools((details.get("invocation_params") or {}).get("tools")),
        }
        self._calls[details["run_id"]] |= {name: value for name, value in told.items() if value}

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        message = first_message(response)
        self._models[run_id].read(message, response.llm_output)
        usage = {
            "reading": self._models[run_id].reading(),
            "usage": getattr(message, "usage_metadata", None),
            "token_usage": (response.llm_output or {}).get("token_usage"),
        }
        self._calls[run_id] |= {name: exact_json_form(value) for name, value in usage.items() if value}

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._calls[run_id]["failed"] = isinstance(error, Exception)
        if is_outage(error):
            self._calls[run_id]["outage"] = True

    def on_tool_start(self, serialized: Any, input_str: str, *, run_id: UUID, inputs: Any = None, **_: Any) -> None:
        if self._with_tools:
            arguments = input_str if inputs is None else exact_json_form(inputs)
            self._calls[run_id] = {"tool": serialized["name"], "arguments": arguments}

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        self._calls.get(run_id, {})["output"] = exact_json_form(getattr(output, "content", output))

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._calls.get(run_id, {})["failed"] = True

    def on_retriever_start(
        self, serialized: Any, query: str, *, run_id: UUID, parent_run_id: UUID | None = None, **_: Any
    ) -> None:
        if search := self._searches.start(query, run_id, parent_run_id):
            self._searched.append(search)

    def on_retriever_end(self, documents: Any, *, run_id: UUID, **_: Any) -> None:
        self._searches.end(run_id, documents)

    def on_retriever_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._searches.end(run_id)


def announce(calls: list[JsonObject]) -> None:
    """Tell whoever counts calls in this context."""
    for call in calls:
        (_announce_tool if "tool" in call else _announce_search if "query" in call else announce_model)(call)


def announce_model(call: JsonObject, error: BaseException | None = None) -> None:
    metadata = {"ls_model_name": call["model"]} | ({SDK_CALL: call["sdk"]} if "sdk" in call else {})
    manager = CallbackManager.configure(inheritable_metadata=metadata)
    told: list[Any] = [SystemMessage(content) for content in call.get("system", ())]
    (run,) = manager.on_chat_model_start({}, [told], invocation_params={"tools": call.get("tools")})
    if error or call.get("failed"):
        run.on_llm_error(error or (ConnectionError if call.get("outage") else RuntimeError)(_FAILED))
    else:
        reply = ChatGeneration(message=AIMessage("", usage_metadata=call.get("usage")))
        result = LLMResult(generations=[[reply]], llm_output={"token_usage": call.get("token_usage")})
        run.on_llm_end(result, reading=call.get("reading"))


def announce_if_unheard(model: Any, reply: Callable[[], ChatResult]) -> None:
    """LangChain tells nobody of a call in a node's own thread. Its request counts instead, but a replay sends none."""
    if recording.get() or not (recorder := (context := case_context()).get(recording)) or recorder.abandoned:
        return
    name = getattr(model, "model_name", None) or getattr(model, "model", None)
    manager = context.run(CallbackManager.configure, inheritable_metadata={"ls_model_name": name, SDK_CALL: "model"})
    (run,) = context.run(manager.on_chat_model_start, {}, [[]])
    run.on_llm_end(LLMResult(generations=[[*reply().generations]]))


def _manager_here() -> CallbackManager:
    config = ensure_config()
    return CallbackManager.configure(config.get("callbacks"), inheritable_metadata=config.get("metadata"))


def _announce_search(call: JsonObject) -> None:
    documents = [Document(one["text"], metadata=one["metadata"]) for one in call["documents"]]
    _manager_here().on_retriever_start(None, call["query"]).on_retriever_end(documents)


def _announce_tool(call: JsonObject) -> None:
    manager, arguments = _manager_here(), call["arguments"]
    inputs = arguments if isinstance(arguments, dict) else None
    run = manager.on_tool_start({"name": call["tool"]}, str(arguments), inputs=inputs)
    if call.get("failed"):
        run.on_tool_error(RuntimeError(_FAILED))
    else:
        run.on_tool_end(call.get("output"))
