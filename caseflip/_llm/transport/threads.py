"""Following a case into the threads that its code starts, which begin with an empty context."""

import functools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import Context, ContextVar, copy_context
from typing import Any

from langchain_core.runnables.config import ContextThreadPoolExecutor

from caseflip._base.patching import patched
from caseflip._model.active import active_case

# Kept beside the thread's own context. To run the thread in it would show the agent a config that it never has.
_carried: ContextVar[Context | None] = ContextVar("caseflip_carried", default=None)


def case_context() -> Context:
    """A copy of the context in which the calling code, or the code that started its thread, runs for a case."""
    carried = None if active_case.get() else _carried.get()
    return copy_context() if carried is None else carried.copy()


def thread_patches() -> Iterator[AbstractContextManager[None]]:
    start = threading.Thread.start
    submit: Callable[..., Any] = ThreadPoolExecutor.submit

    @functools.wraps(start)
    def starting(thread: threading.Thread) -> None:
        if (context := case_context()).get(active_case):
            _carry_into(thread, context)
        start(thread)

    @functools.wraps(submit)
    def submitting(pool: ThreadPoolExecutor, work: Any, /, *arguments: Any, **named: Any) -> Any:
        if isinstance(pool, ContextThreadPoolExecutor):
            # LangGraph's own, which runs the work in the caller's context.
            return submit(pool, work, *arguments, **named)
        # A pool's thread serves whoever comes next, so work that is no case's is marked as well.
        return submit(pool, functools.partial(_run_for, case_context(), work), *arguments, **named)

    yield patched(threading.Thread, "start", starting)
    yield patched(ThreadPoolExecutor, "submit", submitting)


def _carry_into(thread: threading.Thread, context: Context) -> None:
    run = thread.run

    # A partial would take the new thread one page deeper into its stack, which is a page fault for each tool call.
    def running() -> None:
        # Left on the thread, this would be a cycle that holds the case's whole state until a full collection.
        vars(thread).pop("run", None)
        token = _carried.set(context)
        try:
            run()
        finally:
            _carried.reset(token)

    vars(thread)["run"] = running


def _run_for(context: Context, work: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
    token = _carried.set(context)
    try:
        return work(*arguments, **named)
    finally:
        _carried.reset(token)
