"""Sending cases to other processes in chunks, and bringing each result back exactly once."""

import tempfile
import traceback
import uuid
from collections.abc import Iterable
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from typing import TYPE_CHECKING, Any

import cloudpickle
from langgraph.pregel import Pregel

from caseflip._base.errors import EvalError
from caseflip._base.jsonform import describe_error
from caseflip._graph.built import BuiltTarget
from caseflip._model.active import ActiveCase
from caseflip._model.draft import Draft
from caseflip._model.result_data import ResultData
from caseflip._run.parallel import worker
from caseflip._run.parallel.backlog import Backlog
from caseflip._run.parallel.spool import Finished, drain
from caseflip._run.runner import STOP_CHECK_SECONDS, Deliver, Job, Plan
from caseflip._run.scoring import score

if TYPE_CHECKING:
    from caseflip._replay.recordings import Embedder

# Long enough to hide the cost of sending, short enough that a crash loses nothing that was dear.
_CHUNK_SECONDS = 0.25
_LARGEST_CHUNK = 500
# A plan larger than this, such as a builder that closes over a trained model, goes only to workers that ask.
_ALWAYS_SENT_BYTES = 100_000
_CHUNKS_IF_WORKERS_UNKNOWN = 64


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
        self._spool = ""
        self._chunk_size = plan.concurrency
        self._backlog = Backlog(())
        self._sent: dict[Future[worker.Done | None], list[Job]] = {}
        # A result may come twice: through the spool, and with its chunk.
        self._awaited: dict[tuple[str, int], Job] = {}
        self._stopped = False

    def sharing(self, built: BuiltTarget, embedder: "Embedder | None") -> "Dispatcher":
        """Let an executor's threads use the graph that this process has already built."""
        self._packed = worker.share(self._token, self._plan, built, self._packed_plan, embedder)
        return self

    def stop(self) -> None:
        self._stopped = True

    def run_all(self, jobs: Iterable[Job], deliver: Deliver) -> None:
        self._backlog = Backlog(jobs)
        try:
            with tempfile.TemporaryDirectory(prefix="caseflip-", ignore_cleanup_errors=True) as self._spool:
                while self._top_up(deliver) and not self._stopped:
                    done, _ = wait(self._sent, STOP_CHECK_SECONDS, FIRST_COMPLETED)
                    self._accept(drain(self._spool), deliver)
                    # Failures last, so that what came back at the same moment is kept whatever happens next.
                    for future in sorted(done, key=lambda one: one.cancelled() or one.exception() is not None):
                        self._collect(future, deliver)
        finally:
            for future in self._sent:
                future.cancel()
            worker.stop_sharing(self._token)

    def _top_up(self, deliver: Deliver) -> bool:
        """Send what can be sent, and say whether anything is out."""
        if not self._sent:
            for job in self._backlog.move_on():
                deliver(job, self._fatal(job))
        workers = getattr(self._executor, "_max_workers", None)
        room = 2 * workers if workers else _CHUNKS_IF_WORKERS_UNKNOWN
        while len(self._sent) < room and (chunk := self._backlog.take(self._chunk_size)):
            self._awaited.update(((job.case.id, job.repeat), job) for job in chunk)
            self._send(chunk, with_plan=len(self._packed) <= _ALWAYS_SENT_BYTES)
        return bool(self._sent)

    def _send(self, chunk: list[Job], with_plan: bool) -> None:
        # Dask answers a call with equal arguments from the earlier one, failure included, so no two are equal.
        packed = _pack((uuid.uuid4().hex, self._spool, chunk), "the cases")
        try:
            future = self._executor.submit(worker.run_chunk, self._token, self._packed if with_plan else None, packed)
        except RuntimeError as error:
            # Reported like any other failure, after the chunks that did come back.
            future = Future()
            future.set_exception(_Unusable(describe_error(error)))
        self._sent[future] = chunk

    def _accept(self, finished: Iterable[Finished], deliver: Deliver) -> None:
        for id, repeat, recordings, result in finished:
            if job := self._awaited.pop((id, repeat), None):
                deliver(Job(job.case, repeat, recordings), result)

    def _unfinished(self, chunk: list[Job]) -> list[Job]:
        return [job for job in chunk if self._awaited.pop((job.case.id, job.repeat), None)]

    def _collect(self, future: "Future[worker.Done | None]", deliver: Deliver) -> None:
        chunk = self._sent.pop(future)
        try:
            done = future.result()
        except EvalError:
            raise
        except Exception as error:
            self._recover(chunk, error)
            return
        if done is None:
            self._send(chunk, with_plan=True)
            return
        self._accept(done.finished, deliver)
        self._backlog.give_back(self._unfinished(chunk))
        fitting = int(_CHUNK_SECONDS * len(done.finished) / max(done.seconds, 1e-6))
        self._chunk_size = max(self._plan.concurrency, min(fitting, 4 * len(chunk), _LARGEST_CHUNK))

    def _recover(self, chunk: list[Job], error: Exception) -> None:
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
        self._backlog.lose(self._unfinished(chunk))

    def _fatal(self, job: Job) -> ResultData:
        draft = Draft()
        draft.set_ending("error", "The worker process died on this case, and again when it ran alone.")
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
