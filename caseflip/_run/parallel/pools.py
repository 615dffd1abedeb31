"""The executors behind `--workers` and `--dask`."""

import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager
from typing import Any

from caseflip._base.errors import EvalError, warn
from caseflip._base.jsonform import describe_error

_DASK_CONNECT_SECONDS = 10
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


class LocalPool(Executor):
    """loky's process pool, started anew when a worker dies: one death breaks a pool for good."""

    def __init__(self, workers: int) -> None:
        if workers < 1:
            raise EvalError(f"--workers must be 1 or more, not {workers}.")
        self._max_workers = workers
        self._pool = self._start()
        # The parent only piles up results, and searching them for cycles was half of the CPU that it took
        # from the workers.
        self._usual_threshold = gc.get_threshold()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)

    def _start(self) -> Any:
        import loky

        return loky.ProcessPoolExecutor(self._max_workers, initializer=_serve, initargs=(os.getpid(),))

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> "Future[Any]":
        try:
            future: Future[Any] = self._pool.submit(function, *arguments, **named)
        except BrokenExecutor:
            self._pool = self._start()
            return self.submit(function, *arguments, **named)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        gc.set_threshold(*self._usual_threshold)
        # Killed, since a worker that walked away from a hung node would never exit.
        self._pool.shutdown(wait=wait, kill_workers=True)


def _serve(parent: int) -> None:
    """Prepare a worker: Ctrl-C is the parent's to handle, and a parent that was killed leaves no orphan."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # What a graph prints is no result, so it does not belong on stdout.
    os.dup2(2, 1)
    # Unlike stdout, it spells out a character that the console lacks, where a node's print would raise.
    sys.stdout = sys.stderr

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise EvalError('--dask needs Dask. Install it: pip install "dask[distributed]".') from None
    try:
        client: Any = Client(address, timeout=_DASK_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise EvalError(f"Cannot reach a Dask scheduler at {address}: {describe_error(error)}") from error
    with client:
        if not client.nthreads():
            warn(f"The Dask cluster at {address} has no workers yet. The run waits for one.")
        yield client.get_executor(pure=False)
