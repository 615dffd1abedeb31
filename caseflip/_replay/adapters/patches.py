"""The patches that lead a case's outside calls to its Player, and do nothing for any other caller."""

import asyncio
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from typing import Any

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool

from caseflip._llm.scripted import ScriptedModel
from caseflip._replay.adapters.chat_models import Exchange
from caseflip._replay.adapters.counting import CLIENTS, COUNTERS, patched_counter, unseen_count
from caseflip._replay.adapters.embeddings import METHODS, patched_embedding
from caseflip._replay.adapters.tools import BODIES, patched_body
from caseflip._replay.context import current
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
    def patched(*arguments: Any, **named: Any) -> Any:
        exchange = Exchange(player, model, *arguments, **named)
        return _TAPS[name](exchange, lambda: found(*arguments, **named))

    return patched


def _tool_attribute(tool: BaseTool, name: str) -> Any:
    found = super(BaseTool, tool).__getattribute__(name)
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
    def patched(thread: threading.Thread) -> Any:
        if isinstance(caller := current.get(), Caller):
            vars(thread)["run"] = _carrying(caller, thread.run)
        return start(thread)

    return patched


def _submitting(submit: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(submit)
    def patched(pool: ThreadPoolExecutor, work: Any, /, *arguments: Any, **named: Any) -> Any:
        if not isinstance(caller := current.get(), Caller):
            return submit(pool, work, *arguments, **named)
        # The work belongs to the case. A thread that the pool starts for it will serve others too.
        token = current.set(None)
        try:
            return submit(pool, _carrying(caller, work), *arguments, **named)
        finally:
            current.reset(token)

    return patched


def _creating(create_task: Callable[..., Any]) -> Callable[..., Any]:
    """Tasks start in the same order on every run, and reach their models in any."""

    @functools.wraps(create_task)
    def patched(*arguments: Any, **named: Any) -> Any:
        task = create_task(*arguments, **named)
        if isinstance(player := current.get(), Player):
            with suppress(NotRecorded), player.own_work():
                player.sites.adopt(task)
        return task

    return patched


@contextmanager
def _patched(owner: type, name: str, replacement: Any) -> Iterator[None]:
    original = vars(owner).get(name)
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        # A library that has since patched over ours still calls it, and must not lose its own patch.
        if vars(owner).get(name) is replacement:
            setattr(owner, name, original) if original else delattr(owner, name)


class _Patches:
    """In place for as long as anyone holds them."""

    def __init__(self) -> None:
        self._holders = 0
        self._lock = threading.RLock()
        self._patches = ExitStack()

    def acquire(self) -> None:
        with self._lock:
            self._holders += 1
            if self._holders == 1:
                for patch in (
                    _patched(BaseChatModel, "__getattribute__", _attribute),
                    _patched(BaseTool, "__getattribute__", _tool_attribute),
                    _patched(Embeddings, "__getattribute__", _embeddings_attribute),
                    _patched(threading.Thread, "start", _starting(threading.Thread.start)),
                    _patched(ThreadPoolExecutor, "submit", _submitting(ThreadPoolExecutor.submit)),
                    _patched(asyncio.BaseEventLoop, "create_task", _creating(asyncio.BaseEventLoop.create_task)),
                ):
                    self._patches.enter_context(patch)

    def release(self) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._patches.close()

    @contextmanager
    def held(self) -> Iterator[None]:
        self.acquire()
        try:
            yield
        finally:
            self.release()


patches = _Patches()
