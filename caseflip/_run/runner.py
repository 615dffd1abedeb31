"""Turning cases into stored results, in this process."""

import functools
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from contextlib import nullcontext
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config

from caseflip._base.jsonform import known_tables
from caseflip._base.patching import Patches, patched
from caseflip._graph.built import BuiltTarget
from caseflip._graph.target import Target
from caseflip._llm.transport.watch import watching
from caseflip._model.active import Abandoned, active_case, work_abandoned
from caseflip._model.case import Case
from caseflip._model.result_data import ResultData
from caseflip._run.execution import Execution, StaleConnection
from caseflip._run.masking import hide_echoed_keys
from caseflip._run.scoring import score
from caseflip._run.waiting import HeldUp, Loop, in_thread
from caseflip._scorers.builtin import Scorer

STOP_CHECK_SECONDS = 0.2
# How long an interrupted run waits for its cases to be torn down.
_TEARDOWN_SECONDS = 10
# A client drops one connection of another event loop with each failure, and may hold several.
_STALE_CONNECTIONS = 5

# LangGraph makes a pool for each case and each step of tools. Before Python 3.13, each reads this count from a file.
_counting_once = Patches(lambda: [patched(os, "cpu_count", functools.cache(os.cpu_count))])


@dataclass(frozen=True)
class Plan:
    """All that a process needs to run cases. With a builder for a graph, it can be sent to another."""

    target: Target
    scorers: dict[str, Scorer]
    concurrency: int
    timeout: float | None
    tracing: bool


@dataclass(slots=True)
class Job:
    """One repeat of one case. `recordings` is its part of the cassette."""

    case: Case
    repeat: int
    recordings: Any = None


# The result holds what happened. The case itself is added where the run is kept.
Deliver = Callable[[Job, ResultData], None]


class Runner:
    def __init__(self, plan: Plan, built: BuiltTarget, loop: Loop = None) -> None:
        self._plan = plan
        self._built = built
        self._loop = loop
        self._under_way: set[Execution] = set()
        self.stopped = False

    def run_all(self, jobs: Iterable[Job], deliver: Deliver) -> None:
        """Run up to `concurrency` jobs at once. `deliver` is called by one thread at a time."""
        waiting = iter(jobs)
        lock = threading.Lock()
        shared_store = self._built.shared_store

        def lane() -> None:
            with lock:
                job = next(waiting, None)
            while job is not None and not self.stopped:
                result = self._run_unhindered(job)
                # One turn at the lock for both: lanes that queue for it hand the GIL back and forth.
                with lock:
                    if self.stopped:
                        return
                    deliver(job, result)
                    if shared_store:
                        shared_store.case_ended()
                    job = next(waiting, None)

        lanes: set[Future[None]] = set()
        watching.acquire()
        _counting_once.acquire()
        try:
            if self._plan.concurrency == 1 and self._loop is None:
                lane()
            else:
                lanes.update(in_thread(lane) for _ in range(self._plan.concurrency))
                self._wait_for(lanes)
        finally:
            # Under the lock, so that no lane is still delivering when the caller closes its files.
            with lock:
                self.stop()
            _counting_once.release()
            watching.release()
            if self._plan.target.setup:
                wait(lanes, _TEARDOWN_SECONDS)

    def _wait_for(self, lanes: "set[Future[None]]") -> None:
        while lanes and not self.stopped:
            finished, lanes = wait(lanes, STOP_CHECK_SECONDS, FIRST_EXCEPTION)
            for lane in finished:
                lane.result()

    def stop(self) -> None:
        """Start no further case, node or model call."""
        self.stopped = True
        for execution in list(self._under_way):
            execution.abandon()
            work_abandoned.set()

    def _run_unhindered(self, job: Job) -> ResultData:
        retries = _STALE_CONNECTIONS
        while not self.stopped:
            try:
                # A context of its own, so that nothing that one case sets is seen by the next.
                return copy_context().run(self._run, job, retries > 0)
            except HeldUp:
                # Each hung case blocks one loop and does not run again, so this ends.
                continue
            except StaleConnection:
                retries -= 1
        raise Abandoned

    def _run(self, job: Job, may_retry: bool) -> ResultData:
        plan = self._plan
        execution = Execution(self._built, job.case, job.repeat, plan.timeout, self._loop)
        active = execution.active
        active.has_cassette = job.recordings is not None
        active_case.set(active)
        known_tables.set({})
        if var_child_runnable_config.get():
            # Evaluating from inside another graph's node must not make this graph its subgraph.
            var_child_runnable_config.set(None)
        with job.recordings.playing() if job.recordings else nullcontext():
            self._under_way.add(execution)
            try:
                draft = execution.run(may_retry)
            finally:
                self._under_way.discard(execution)
            if job.recordings:
                job.recordings.crashed = draft.result.status in ("error", "timeout") or bool(active.unmeasured)
            errors = score(draft, active, plan.scorers, plan.timeout, self._loop)
        if errors := execution.errors + errors:
            hide_echoed_keys(draft, errors)
        return draft.result
