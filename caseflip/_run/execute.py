"""Turning cases into stored results, in this process."""

import asyncio
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from contextlib import nullcontext, suppress
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config

from caseflip._base.jsonform import ABSENT, describe_error, json_form
from caseflip._graph.calls import write_steps
from caseflip._graph.driver import BuiltTarget, Drive
from caseflip._graph.recorder import Recorder, recording
from caseflip._graph.target import Target
from caseflip._model.active import Abandoned, ActiveCase, active_case, work_abandoned
from caseflip._model.case import Case
from caseflip._model.draft import Draft
from caseflip._model.messages import estimate_tokens
from caseflip._model.result import Result
from caseflip._run.scoring import score
from caseflip._run.waiting import HeldUp, OutOfTime, await_within, call_within, in_thread
from caseflip._scorers.builtin import Scorer

STOP_CHECK_SECONDS = 0.2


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
Deliver = Callable[[Job, Result], None]


class Runner:
    def __init__(self, plan: Plan, built: BuiltTarget, loop: asyncio.AbstractEventLoop | None = None) -> None:
        self._plan = plan
        self._built = built
        self._loop = loop
        self._under_way: set[Drive] = set()
        self.stopped = False

    def run_all(self, jobs: Iterable[Job], deliver: Deliver) -> None:
        """Run up to `concurrency` jobs at once. `deliver` is called by one thread at a time."""
        waiting = iter(jobs)
        lock = threading.Lock()

        def lane() -> None:
            while not self.stopped:
                with lock:
                    job = next(waiting, None)
                if job is None:
                    return
                result = self._run_unhindered(job)
                with lock:
                    if not self.stopped:
                        deliver(job, result)

        try:
            if self._plan.concurrency == 1 and self._loop is None:
                lane()
            else:
                self._wait_for({in_thread(lane) for _ in range(self._plan.concurrency)})
        finally:
            # Under the lock, so that no lane is still delivering when the caller closes its files.
            with lock:
                self.stop()

    def _wait_for(self, lanes: "set[Future[None]]") -> None:
        while lanes and not self.stopped:
            finished, lanes = wait(lanes, STOP_CHECK_SECONDS, FIRST_EXCEPTION)
            for lane in finished:
                lane.result()

    def stop(self) -> None:
        """Start no further case, node or model call."""
        self.stopped = True
        for drive in list(self._under_way):
            drive.abandon()
            work_abandoned.set()

    def _run_unhindered(self, job: Job) -> Result:
        while not self.stopped:
            # Each hung case blocks one loop and does not run again, so this ends.
            with suppress(HeldUp):
                # A context of its own, so that nothing that one case sets is seen by the next.
                return copy_context().run(self._run, job)
        raise Abandoned

    def _run(self, job: Job) -> Result:
        recorder = Recorder(self._built.structure, self._built.is_async)
        active = ActiveCase(job.case, job.repeat, recorder.position, has_cassette=job.recordings is not None)
        active_case.set(active)
        # Evaluating from inside another graph's node must not make this graph its subgraph.
        var_child_runnable_config.set(None)
        with job.recordings.playing() if job.recordings else nullcontext():
            draft = self._drive(active, recorder)
            if active.unmeasured:
                # No scorer can fix this, so rescoring must keep it.
                draft.mark_untrusted()
            score(draft, active, self._plan.scorers, self._plan.timeout)
        return draft.result

    def _drive(self, active: ActiveCase, recorder: Recorder) -> Draft:
        draft = Draft()
        drive = Drive(self._built, active.case, recorder)
        self._under_way.add(drive)
        token = recording.set(recorder)
        try:
            self._run_to_its_end(drive, draft)
        finally:
            # From here on, what is left of a hung case stops at its next node or model call.
            recorder.abandoned = True
            recording.reset(token)
            self._under_way.discard(drive)
        result = draft.result
        if active.error and result.status in ("ok", "paused"):
            draft.set_ending("error", active.error)
        draft.set_state(state := json_form(recorder.state))
        if result.status == "ok":
            find_answer(draft, self._built, recorder.state, drive.given_texts)
        write_steps(recorder.root, draft)
        if not result.input_tokens and (estimate := estimate_tokens(state)) is not None:
            draft.set_estimated_tokens(estimate)
        return draft

    def _run_to_its_end(self, drive: Drive, draft: Draft) -> None:
        timeout = self._plan.timeout
        try:
            if self._built.is_async:
                await_within(drive.arun(), timeout, self._loop)
            else:
                call_within(drive.run, timeout)
        except (KeyboardInterrupt, Abandoned, HeldUp):
            raise
        except OutOfTime:
            draft.set_ending("timeout", f"No answer within {timeout:g} s.")
            draft.mark_unsteady()
        except BaseException as error:
            draft.set_ending("error", describe_error(error))
        else:
            if drive.pause:
                draft.set_ending("paused", drive.pause)


def find_answer(draft: Draft, built: BuiltTarget, state: Any, given: list[str]) -> None:
    try:
        answer = built.io.answer_in(state, draft.result.state, given)
    except Exception as error:
        draft.set_ending("error", f"The answer function raised {describe_error(error)}")
    else:
        draft.set_answer(None if answer is ABSENT else answer, found=answer is not ABSENT)
