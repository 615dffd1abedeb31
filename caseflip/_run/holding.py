"""Holding open what a builder or a setup returns: a value, a coroutine or a context manager, sync or async."""

import asyncio
import inspect
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack, contextmanager, nullcontext
from contextvars import Context, copy_context
from typing import Any

from caseflip._run.waiting import Loop, is_in_use, running_loop

_CHECK_SECONDS = 1.0


def held(made: Any, loop: Loop) -> AbstractContextManager[Any]:
    if inspect.iscoroutine(made) or isinstance(made, AbstractAsyncContextManager):
        return _held_on(running_loop(loop), made)
    return _left_cleanly(made) if isinstance(made, AbstractContextManager) else nullcontext(made)


@contextmanager
def _left_cleanly(manager: AbstractContextManager[Any]) -> Iterator[Any]:
    """Told of no exception, so that the lines after a bare `yield` run after Ctrl-C too."""
    value = manager.__enter__()
    try:
        yield value
    finally:
        manager.__exit__(None, None, None)


@contextmanager
def _held_on(loop: asyncio.AbstractEventLoop, made: Any) -> Iterator[Any]:
    entered: Future[tuple[Any, Context]] = Future()
    released = asyncio.Event()
    holder = asyncio.run_coroutine_threadsafe(_hold(made, entered, released), loop)
    try:
        either: list[Future[Any]] = [entered, holder]
        wait(either, return_when=FIRST_COMPLETED)
        if not entered.done():
            holder.result()
    except BaseException:
        holder.cancel()
        raise
    value, context = entered.result()
    # What it set is for the graph to read, and the graph runs in other tasks.
    for variable, setting in context.items():
        variable.set(setting)
    try:
        yield value
    finally:
        loop.call_soon_threadsafe(released.set)
        # A loop that was given up is blocked by a hung node, and would never answer.
        while not holder.done() and is_in_use(loop):
            wait([holder], _CHECK_SECONDS)
        if holder.done():
            holder.result()


async def _hold(made: Any, entered: "Future[tuple[Any, Context]]", released: asyncio.Event) -> None:
    """One task enters and leaves, as anyio demands, and with it MCP's clients."""
    async with AsyncExitStack() as stack:
        value = await made if inspect.iscoroutine(made) else made
        if isinstance(value, AbstractAsyncContextManager):
            value = await stack.enter_async_context(value)
        elif isinstance(value, AbstractContextManager):
            value = stack.enter_context(value)
        entered.set_result((value, copy_context()))
        await released.wait()
