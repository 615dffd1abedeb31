"""A chat model that needs no provider: each case brings its own replies."""

import json
import threading
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

from langchain_core.caches import BaseCache
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables.config import RunnableConfig, get_config_list
from pydantic import Field

from caseflip._base.errors import EvalError
from caseflip._base.jsonform import describe_error
from caseflip._model.active import ActiveCase, active_case
from caseflip._model.script import Reply, ScriptError, replies_of

# Parallel branches of one case take replies from one list.
_taking = threading.Lock()


class ScriptedModel(BaseChatModel):
    """A chat model that plays the current case's `script`, one reply per call, whatever it is asked.

    It works while `evaluate` runs a case, and reports no token usage. All ScriptedModels in a graph play
    from the same script.
    """

    __module__ = "caseflip"

    # An LLM cache would give one case the reply of another that asks the same.
    cache: BaseCache | bool | None = Field(default=False, exclude=True)

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **options: Any) -> "ScriptedModel":
        """The script already names its tool calls, so the tools change nothing."""
        return self

    def batch(self, inputs: Any, config: Any = None, **options: Any) -> Any:
        return super().batch(inputs, _in_turn(inputs, config), **options)

    async def abatch(self, inputs: Any, config: Any = None, **options: Any) -> Any:
        return await super().abatch(inputs, _in_turn(inputs, config), **options)

    def batch_as_completed(self, inputs: Any, config: Any = None, **options: Any) -> Any:
        return super().batch_as_completed(inputs, _in_turn(inputs, config), **options)

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **options: Any
    ) -> ChatResult:
        return _whole(_next_reply())

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **options: Any
    ) -> ChatResult:
        return _whole(_next_reply())

    def _stream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **options: Any
    ) -> Iterator[ChatGenerationChunk]:
        yield _chunk(_next_reply())

    async def _astream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **options: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        yield _chunk(_next_reply())


def _in_turn(inputs: Sequence[Any], config: Any) -> list[RunnableConfig]:
    """One at a time, so that a batch's items get the script's replies in order."""
    return [{**each, "max_concurrency": 1} for each in get_config_list(config, len(inputs))]


def _next_reply() -> Reply:
    active = active_case.get()
    if active is None:
        raise EvalError(
            "ScriptedModel plays the script of the case that is running, and none is. "
            "Run the graph with caseflip.evaluate, and call the model from a node, not from a raw thread."
        )
    try:
        return _take_reply(active)
    except ScriptError as error:
        active.error = active.error or describe_error(error)
        raise


def _take_reply(active: ActiveCase) -> Reply:
    nodes = [name for name, *_ in active.position()]
    with _taking:
        if "unplayed" not in active.scratch:
            active.scratch["unplayed"] = replies_of(active.case)
        unplayed: list[Reply] = active.scratch["unplayed"]
        for index, reply in enumerate(unplayed):
            if reply.node is None or reply.node in nodes:
                return unplayed.pop(index)
    length = len(active.case.extra["script"])
    others = f", and the {len(unplayed)} left are for other nodes" if unplayed else ""
    raise ScriptError(
        f'The script of "{active.case.id}" ran out: the graph asked for another reply after '
        f"{length - len(unplayed)}{others}."
    )


def _whole(reply: Reply) -> ChatResult:
    return ChatResult(generations=[ChatGeneration(message=AIMessage(reply.text, tool_calls=reply.tool_calls))])


def _chunk(reply: Reply) -> ChatGenerationChunk:
    calls = [
        tool_call_chunk(name=call["name"], args=json.dumps(call["args"]), id=call["id"], index=index)
        for index, call in enumerate(reply.tool_calls)
    ]
    return ChatGenerationChunk(message=AIMessageChunk(content=reply.text, tool_call_chunks=calls))
