"""Sending cases to other processes in chunks, and bringing each result back exactly once."""

import hashlib
import importlib
import os
import pickle
import sys
import threading
import time
import traceback
import uuid
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import cloudpickle
from langgraph.pregel import Pregel

from caseflip._base.errors import EvalError, listing
from caseflip._base.jsonform import describe_error
from caseflip._base.ownership import own_modules
from caseflip._graph.driver import BuiltTarget
from caseflip._graph.tracing import tracing_allowed
from caseflip._model.active import ActiveCase
from caseflip._model.draft import Draft
from caseflip._model.result import Result
from caseflip._run.execute import STOP_CHECK_SECONDS, Deliver, Job, Plan, Runner
from caseflip._run.scoring import score
from caseflip._usercode.loading import loaded_files

# Long enough to hide the cost of sending, short enough that a crash loses nothing that was dear. A slow case
# therefore travels alone, and is on disk as soon as it ends.
_CHUNK_SECONDS = 0.25
_LARGEST_CHUNK = 500
# A plan larger than this, such as a builder that closes over a trained model, goes only to workers that ask.
_ALWAYS_SENT_BYTES = 100_000
_CHUNKS_IF_WORKERS_UNKNOWN = 64
_PLANS_KEPT = 4

# What this process has built, by evaluation. A worker serves many chunks, and a cluster many evaluations.
# The process id is in the key: a forked worker must not use the connections of its parent's graph.
_prepared: dict[tuple[str, int], tuple[Plan, BuiltTarget]] = {}
_preparing = threading.Lock()
_imported_before_us: dict[int, set[str]] = {}


@dataclass
class _Done:
    results: list[Result]
    recordings: list[Any]
    seconds: float


class Dispatcher:
    def __init__(self, plan: Plan, executor: Executor) -> None:
        if isinstance(plan.target.graph, Pregel):
            raise EvalError(
                "A compiled graph cannot be sent to workers. Pass its builder instead: "
                "the function of no arguments that returns the graph."
            )
        self._plan = plan
        self._executor = executor
        self._token = uuid.uuid4().hex
        # Before the builder first runs, and perhaps fills a global with what cannot be sent.
        self._packed_plan = _pack(plan, "the builder and the scorers")
        self._packed = b""
        self._chunk_size = plan.concurrency
        self._sent: dict[Future[_Done | None], list[Job]] = {}
        # Jobs that were out when a worker died. One of them may be the cause, so each goes again on its own.
        self._suspects: deque[Job] = deque()
        self._on_trial: Job | None = None
        self._stopped = False

    def sharing(self, built: BuiltTarget) -> "Dispatcher":
        """Let an executor's threads use the graph that this process has already built."""
        _prepared[self._token, os.getpid()] = self._plan, built
        self._packed = pickle.dumps((list(loaded_files.values()), _own_sources(), self._packed_plan))
        return self

    def stop(self) -> None:
        self._stopped = True

    def run_all(self, jobs: Iterable[Job], deliver: Deliver) -> None:
        waiting = iter(jobs)
        try:
            while self._top_up(waiting) and not self._stopped:
                done, _ = wait(self._sent, STOP_CHECK_SECONDS, FIRST_COMPLETED)
                # Failures last, so that what came back at the same moment is kept whatever happens next.
                for future in sorted(done, key=lambda one: one.cancelled() or one.exception() is not None):
                    self._collect(future, deliver)
        finally:
            for future in self._sent:
                future.cancel()
            _prepared.pop((self._token, os.getpid()), None)

    def _top_up(self, waiting: Iterator[Job]) -> bool:
        """Send what can be sent, and say whether anything is out."""
        if self._suspects or self._on_trial:
            if not self._sent:
                self._on_trial = self._suspects.popleft()
                self._send([self._on_trial], with_plan=True)
            return True
        workers = getattr(self._executor, "_max_workers", None)
        room = 2 * workers if workers else _CHUNKS_IF_WORKERS_UNKNOWN
        while len(self._sent) < room and (chunk := list(islice(waiting, self._chunk_size))):
            self._send(chunk, with_plan=len(self._packed) <= _ALWAYS_SENT_BYTES)
        return bool(self._sent)

    def _send(self, chunk: list[Job], with_plan: bool) -> None:
        # Dask answers a call with equal arguments from the earlier one, failure included, so no two are equal.
        packed = _pack((uuid.uuid4().hex, chunk), "the cases")
        try:
            future = self._executor.submit(_run_chunk, self._token, self._packed if with_plan else None, packed)
        except RuntimeError as error:
            # Reported like any other failure, after the chunks that did come back.
            future = Future()
            future.set_exception(_Unusable(describe_error(error)))
        self._sent[future] = chunk

    def _collect(self, future: "Future[_Done | None]", deliver: Deliver) -> None:
        chunk = self._sent.pop(future)
        try:
            done = future.result()
        except EvalError:
            raise
        except Exception as error:
            self._recover(chunk, error, deliver)
            return
        if done is None:
            self._send(chunk, with_plan=True)
            return
        if self._on_trial is chunk[0]:
            self._on_trial = None
        for job, result, recordings in zip(chunk, done.results, done.recordings, strict=True):
            deliver(Job(job.case, job.repeat, recordings), result)
        fitting = int(_CHUNK_SECONDS * len(chunk) / max(done.seconds, 1e-6))
        self._chunk_size = max(self._plan.concurrency, min(fitting, 4 * len(chunk), _LARGEST_CHUNK))

    def _recover(self, chunk: list[Job], error: Exception, deliver: Deliver) -> None:
        if _lost_on_arrival(error):
            self._send(chunk, with_plan=True)
            return
        # Dask's KilledWorker is known by name, since Dask is an extra.
        if not (isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker"):
            cause = str(error) if isinstance(error, _Unusable) else describe_error(error)
            raise EvalError(
                f"The workers cannot go on: {cause.partition(chr(10))[0].rstrip('.')}. With an output file, the "
                "finished cases are kept: use resume=True, or --resume, with working ones."
            ) from error
        if self._on_trial is chunk[0]:
            self._on_trial = None
            deliver(chunk[0], self._fatal(chunk[0]))
        else:
            self._suspects.extend(chunk)

    def _fatal(self, job: Job) -> Result:
        draft = Draft()
        draft.set_ending("error", "The worker process died on this case, twice.")
        draft.mark_unsteady()
        score(draft, ActiveCase(job.case, job.repeat), self._plan.scorers)
        return draft.result


class _Unusable(Exception):
    """The executor takes no more work."""


def _lost_on_arrival(error: Exception) -> bool:
    """When a worker dies while its result is being fetched, Dask's executor trips over that result and drops it."""
    frames = traceback.extract_tb(error.__traceback__)
    return isinstance(error, TypeError) and frames[-1].name == "_cascade_future" and "cannot unpack" in str(error)


def _pack(value: Any, what: str) -> bytes:
    # cloudpickle, so that any executor can carry a lambda or a function from a notebook.
    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:
        raise EvalError(
            f"Cannot send {what} to workers: {describe_error(error)}. "
            "Make clients, connections and compiled graphs inside the builder."
        ) from error


def _run_chunk(token: str, packed_plan: bytes | None, packed_jobs: bytes) -> _Done | None:
    """Runs in the worker. None asks for the plan."""
    key = token, os.getpid()
    with _preparing:
        if key not in _prepared:
            if packed_plan is None:
                return None
            for oldest in list(_prepared)[: 1 - _PLANS_KEPT]:
                del _prepared[oldest]
            _prepared[key] = _prepare(packed_plan)
        plan, built = _prepared[key]
    _, jobs = pickle.loads(packed_jobs)
    results: dict[int, Result] = {}
    started = time.perf_counter()
    with tracing_allowed(plan.tracing):
        Runner(plan, built).run_all(jobs, lambda job, result: results.update({id(job): result}))
    return _Done([results[id(job)] for job in jobs], [job.recordings for job in jobs], time.perf_counter() - started)


def _prepare(packed_plan: bytes) -> tuple[Plan, BuiltTarget]:
    try:
        files, sources, packed = pickle.loads(packed_plan)
        _forget_own_modules()
        for file in files:
            file.load()
        plan: Plan = pickle.loads(packed)
    except Exception as error:
        raise EvalError(
            f"A worker cannot load the builder or the scorers: {describe_error(error)}. "
            "Install the same packages and modules on every worker."
        ) from error
    with tracing_allowed(plan.tracing):
        built = BuiltTarget(plan.target)
    here = _own_sources()
    sent = {file.module for file in files}
    if stale := sorted(name for name in here.keys() & sources.keys() - sent if here[name] != sources[name]):
        raise EvalError(f"A worker has another version of {listing(stale)}. Put the same files on every worker.")
    return plan, built


def _forget_own_modules() -> None:
    """A cluster outlives an edit, and its workers would go on running the code that they first imported."""
    already_there = _imported_before_us.setdefault(os.getpid(), set(sys.modules))
    for name in set(own_modules()) - already_there:
        del sys.modules[name]
    importlib.invalidate_caches()


def _own_sources() -> dict[str, str]:
    sources = {}
    for name in own_modules():
        with suppress(OSError, TypeError):
            text = Path(vars(sys.modules[name]).get("__file__")).read_bytes()  # type: ignore[arg-type]
            sources[name] = hashlib.sha256(text.replace(b"\r\n", b"\n")).hexdigest()
    return sources
