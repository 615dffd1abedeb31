"""The patches that lead a case's outside calls to its Player, and do nothing for any other caller."""

import asyncio
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool

from caseflip._base.patching import Patches, patched
from caseflip._llm.scripted import ScriptedModel
from caseflip._llm.transport.watch import watching
from caseflip._replay.adapters import recorded_tools
from caseflip._replay.adapters.chat_models import Exchange
from caseflip._replay.adapters.counting import CLIENTS, COUNTERS, patched_counter, unseen_count
from caseflip._replay.adapters.embeddings import METHODS, patched_embedding
from caseflip._replay.adapters.tools import BODIES, patched_body
from caseflip._replay.context import current
from caseflip._replay.guard.guard import guard_here, refuse_for_no_case
from caseflip._replay.player import Caller, NotRecorded, Player

_TAPS = {
    "_generate": Exchange.generate,
    "_agenerate": Exchange.agenerate,
    "_stream": Exchange.stream,
    "_astream": Exchange.astream,
}
_OVERRIDES = {
    # A hit would never be recorded, and a replayed reply would be cached for callers outside the evaluation.
    "cache": False,
    "rate_limiter": None,
    # Without these, LangChain streams its events through `_stream` and `_astream`.
    "_stream_chat_model_events": None,
    "_astream_chat_model_events": None,
}
_WATCHED = frozenset({*_TAPS, *_OVERRIDES, *COUNTERS, *CLIENTS})


def _attribute(model: BaseChatModel, name: str) -> Any:
    """The lookup covers every subclass, whenever it is defined, and `super()` does not meet it again."""
    found = super(BaseChatModel, model).__getattribute__(name)
    if name not in _WATCHED or not isinstance(player := current.get(), Player):
        return found
    if isinstance(model, ScriptedModel) or not player.takes_calls():
        return found
    if name in _OVERRIDES:
        return _OVERRIDES[name]
    if name in COUNTERS:
        return patched_counter(model, name, found)
    if name in CLIENTS:
        if player.replaying and (caller := sys._getframe(1).f_code.co_name) in COUNTERS:
            raise unseen_count(player, caller)
        return found

    # LangChain reads the signature, to see whether the method takes a run manager.
    @functools.wraps(found)
    def replacement(*arguments: Any, **named: Any) -> Any:
        exchange = Exchange(player, model, *arguments, **named)
        return _TAPS[name](exchange, lambda: found(*arguments, **named))

    return replacement


def _tool_attribute(tool: BaseTool, name: str) -> Any:
    found = super(BaseTool, tool).__getattribute__(name)
    if name not in recorded_tools.METHODS:
        return found
    if not (guard := guard_here()):
        if name in BODIES:
            refuse_for_no_case(tool.name)
    elif tool.name not in guard.live:
        return recorded_tools.stand_in(guard, tool, name, found)
    elif name in BODIES:
        found = recorded_tools.as_live(name, found)
    if name in BODIES and isinstance(player := current.get(), Player) and tool.name in player.rules.tools:
        with player.own_work():
            return patched_body(player, tool, name, found) if player.takes_calls() else found
    return found


def _embeddings_attribute(model: Embeddings, name: str) -> Any:
    found = super(Embeddings, model).__getattribute__(name)
    return patched_embedding(model, name, found) if name in METHODS and isinstance(current.get(), Caller) else found


def _carrying(caller: Caller, work: Callable[..., Any]) -> Callable[..., Any]:
    """`work` for another thread, which starts with an empty context and would call the provider unseen."""
    at_site: AbstractContextManager[None] = nullcontext()
    if isinstance(caller, Player):
        with suppress(NotRecorded), caller.own_work():
            at_site = caller.sites.for_new_thread()

    def carried(*arguments: Any, **named: Any) -> Any:
        token = current.set(caller)
        try:
            with at_site:
                return work(*arguments, **named)
        finally:
            current.reset(token)

    return carried


def _starting(start: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(start)
    def replacement(thread: threading.Thread) -> Any:
        if isinstance(caller := current.get(), Caller):
            vars(thread)["run"] = _carrying(caller, thread.run)
        return start(thread)

    return replacement


def _submitting(submit: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(submit)
    def replacement(pool: ThreadPoolExecutor, work: Any, /, *arguments: Any, **named: Any) -> Any:
        if not isinstance(caller := current.get(), Caller):
            return submit(pool, work, *arguments, **named)
        # The work belongs to the case. A thread that the pool starts for it will serve others too.
        token = current.set(None)
        try:
            return submit(pool, _carrying(caller, work), *arguments, **named)
        finally:
            current.reset(token)

    return replacement


def _creating(create_task: Callable[..., Any]) -> Callable[..., Any]:
    """Tasks start in the same order on every run, and reach their models in any."""

    @functools.wraps(create_task)
    def replacement(*arguments: Any, **named: Any) -> Any:
        task = create_task(*arguments, **named)
        if isinstance(player := current.get(), Player):
            with suppress(NotRecorded), player.own_work():
                player.sites.adopt(task)
        return task

    return replacement


def _patches() -> Iterator[AbstractContextManager[None]]:
    # First, so that its patches of threads lie beneath these, and are the last to go.
    yield watching.held()
    yield patched(BaseChatModel, "__getattribute__", _attribute)
    yield tool_patch.held()
    yield patched(Embeddings, "__getattribute__", _embeddings_attribute)
    yield patched(threading.Thread, "start", _starting(threading.Thread.start))
    yield patched(ThreadPoolExecutor, "submit", _submitting(ThreadPoolExecutor.submit))
    yield patched(asyncio.BaseEventLoop, "create_task", _creating(asyncio.BaseEventLoop.create_task))


# Apart from the rest, since a recorded turn needs it with no cassette.
tool_patch = Patches(lambda: [patched(BaseTool, "__getattribute__", _tool_attribute)])
patches = Patches(_patches)
