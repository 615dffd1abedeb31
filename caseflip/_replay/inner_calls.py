"""The calls that a model makes to other models. A replay skips them, yet must count them."""

from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler, CallbackManager
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, LLMResult

from caseflip._base.jsonform import JsonObject, canonical, exact_json_form


class InnerCalls(BaseCallbackHandler):
    """Listens while one call to a provider is under way."""

    run_inline = True

    def __init__(self) -> None:
        self._calls: dict[UUID, JsonObject] = {}

    def stored(self) -> list[JsonObject]:
        return sorted(self._calls.values(), key=canonical)

    def on_llm_start(
        self, serialized: Any, prompts: Any, *, run_id: UUID, metadata: JsonObject | None = None, **_: Any
    ) -> None:
        name = (metadata or {}).get("ls_model_name") or (serialized or {}).get("name")
        self._calls[run_id] = {"model": name}

    def on_chat_model_start(self, serialized: Any, messages: Any, **details: Any) -> None:
        self.on_llm_start(serialized, messages, **details)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        first = next((generation for listed in response.generations for generation in listed), None)
        usage = {
            "usage": getattr(getattr(first, "message", None), "usage_metadata", None),
            "token_usage": (response.llm_output or {}).get("token_usage"),
        }
        self._calls[run_id] |= {name: exact_json_form(value) for name, value in usage.items() if value}

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._calls[run_id]["failed"] = isinstance(error, Exception)


def announce(calls: list[JsonObject]) -> None:
    """Tell whoever counts model calls in this context."""
    for call in calls:
        manager = CallbackManager.configure(inheritable_metadata={"ls_model_name": call["model"]})
        (run,) = manager.on_chat_model_start({}, [[]])
        if call.get("failed"):
            run.on_llm_error(RuntimeError("This call failed when it was recorded."))
        else:
            reply = ChatGeneration(message=AIMessage("", usage_metadata=call.get("usage")))
            run.on_llm_end(LLMResult(generations=[[reply]], llm_output={"token_usage": call.get("token_usage")}))
