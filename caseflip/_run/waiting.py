"""Waiting for users' code, for a limited time, from any thread: Jupyter's running loop included."""

import asyncio
import inspect
import os
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import copy_context
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from caseflip._model.active import active_case, work_abandoned

# The caller's event loop under `aevaluate`. None stands for our own.
Loop = asyncio.AbstractEventLoop | None

# How long a loop may take to answer, after a case on it timed out, before it counts as blocked.
_BLOCKED_AFTER_SECONDS = 1.0
_SHORTEST_WAIT = 0.01


class OutOfTime(Exception):
    """Not TimeoutError, which the code being waited for may raise for reasons of its own."""


class HeldUp(OutOfTime):
    """The time ran out because another case hangs in a blocking call on the event loop."""


def in_thread(function: Callable[..., Any], *arguments: Any, **named: Any) -> "Future[Any]":
    """Run in a daemon thread of its own, so that a call that hangs holds up neither other work nor the exit."""
    future: Future[Any] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function(*arguments, **named))
            except BaseException as error:
                future.set_exception(error)

    threading.Thread(target=copy_context().run, args=(run,), daemon=True).start()
    return future


class Clock:
    """A time limit, which several waits may use up together. `own_seconds` tells the time that was ours."""

    def __init__(self, seconds: float, own_seconds: Callable[[], float] = float) -> None:
        self.seconds = self._left = seconds
        self._own_seconds = own_seconds

    def wait_for(self, future: "Future[Any]") -> None:
        """Raises TimeoutError."""
        end = self._now() + self._left
        while True:
            with suppress(TimeoutError):
                future.exception(max(self._left, _SHORTEST_WAIT))
            self._left = end - self._now()
            if future.done():
                return
            if self._left <= 0:
                raise TimeoutError

    def _now(self) -> float:
        return time.perf_counter() - self._own_seconds()


def result_within(future: "Future[Any]", clock: Clock | None) -> Any:
    try:
        if clock:
            clock.wait_for(future)
        future.exception()
    except BaseException as error:
        if not future.done() or isinstance(error, KeyboardInterrupt):
            future.cancel()
            work_abandoned.set()
            if isinstance(error, TimeoutError):
                raise OutOfTime from None
            raise
    return future.result()


def call_within(function: Callable[[], Any], clock: Clock | None) -> Any:
    # With no limit the caller's thread does the work: debuggers and SQLite connections depend on that.
    return function() if clock is None else result_within(in_thread(function), clock)


class _ThreadPerCall(ThreadPoolExecutor):
    """asyncio's own pool has a few threads for sync nodes, which would cap concurrency and fill with hung ones."""

    def __init__(self, replaced: ThreadPoolExecutor | None = None, users: int = 0) -> None:
        super().__init__()
        self.replaced = replaced
        self.users = users

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> "Future[Any]":
        return in_thread(function, *arguments, **named)


@contextmanager
def unlimited_threads(loop: asyncio.AbstractEventLoop) -> Iterator[None]:
    """Lend the caller's loop a thread for each sync node, until the last evaluation on it ends."""
    # asyncio has a way to set the default executor, and none to get it.
    pool = getattr(loop, "_default_executor", None)
    if not isinstance(pool, _ThreadPerCall):
        pool = _ThreadPerCall(pool)
        loop.set_default_executor(pool)
    pool.users += 1
    try:
        yield
    finally:
        pool.users -= 1
        if not pool.users:
            loop.set_default_executor(pool.replaced or ThreadPoolExecutor())


class _SharedLoop:
    """One event loop for the life of the process: providers' clients keep connections that are tied to it."""

    def __init__(self) -> None:
        self._forget()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget)

    def _forget(self) -> None:
        self._lock = threading.Lock()
        self._loop: Loop = None
        self.dropped: WeakSet[asyncio.AbstractEventLoop] = WeakSet()
        self._cases: WeakKeyDictionary[asyncio.Task[Any], int] = WeakKeyDictionary()

    def get(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                self._loop.set_default_executor(_ThreadPerCall(users=1))
                threading.Thread(target=_serve, args=(self._loop,), daemon=True).start()
            return self._loop

    def note_tasks(self, loop: asyncio.AbstractEventLoop) -> None:
        """For `drop_if_blocked`. Only from the first time limit on, since it slows every task."""
        loop.set_task_factory(self._task_of_a_case)

    def _task_of_a_case(self, loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> "asyncio.Task[Any]":
        task = asyncio.Task(coroutine, loop=loop, **options)
        # Python 3.11 cannot give a task's context afterwards. The case itself could keep its task alive for ever.
        if (case := active_case.get()) is not None:
            self._cases[task] = id(case)
        return task

    def drop_if_blocked(self, loop: asyncio.AbstractEventLoop, seconds: float | None) -> None:
        """A blocking call inside an `async def` stops the whole loop. Later cases get a new one.

        Raises HeldUp if the call is another case's, and outlasts `seconds` more: one that is only slow would
        have every case paid for many times.
        """
        answer: Future[None] = Future()
        loop.call_soon_threadsafe(answer.set_result, None)
        if not wait([answer], _BLOCKED_AFTER_SECONDS).done:
            with self._lock:
                if self._loop is loop:
                    self._loop = None
                self.dropped.add(loop)
            blocking = asyncio.current_task(loop)
            anothers = blocking is not None and self._cases.get(blocking) not in (None, id(active_case.get()))
            if anothers and not wait([answer], seconds).done and asyncio.current_task(loop) is blocking:
                raise HeldUp


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        # A task that raises one of these stops the loop, and also hands the exception to whoever awaits it.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


_shared_loop = _SharedLoop()


def await_within(
    coroutine: Coroutine[Any, Any, Any], clock: Clock | None, loop: asyncio.AbstractEventLoop | None = None
) -> Any:
    """Run on `loop`, or on the shared one, and wait in this thread."""
    chosen = running_loop(loop)
    if loop is None and clock:
        _shared_loop.note_tasks(chosen)
    try:
        return result_within(asyncio.run_coroutine_threadsafe(coroutine, chosen), clock)
    except OutOfTime:
        if loop is None and clock:
            _shared_loop.drop_if_blocked(chosen, clock.seconds)
        raise


def ask(function: Callable[..., Any], arguments: tuple[Any, ...], seconds: float | None, loop: Loop) -> Any:
    """What a function of the user's returns, be it sync or async."""
    clock = None if seconds is None else Clock(seconds)
    returned = function(*arguments) if clock is None else result_within(in_thread(function, *arguments), clock)
    try:
        return await_within(returned, clock, loop) if inspect.iscoroutine(returned) else returned
    except HeldUp:
        raise OutOfTime from None


def running_loop(loop: Loop) -> asyncio.AbstractEventLoop:
    return loop or _shared_loop.get()


def is_in_use(loop: asyncio.AbstractEventLoop) -> bool:
    return loop.is_running() and loop not in _shared_loop.dropped
