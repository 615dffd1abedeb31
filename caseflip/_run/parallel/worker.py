"""The worker's side of a run on several processes: building the graph once, and running chunks of cases."""

import os
import pickle
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING

from caseflip._base.errors import EvalError, listing
from caseflip._base.fingerprint import Fingerprint, file_digest
from caseflip._base.jsonform import describe_error
from caseflip._base.ownership import own_modules
from caseflip._graph.built import BuiltTarget
from caseflip._graph.tracing import tracing_allowed
from caseflip._run.building import built_for_good
from caseflip._run.parallel.spool import Finished, spooling
from caseflip._run.runner import Job, Plan, Runner
from caseflip._usercode.code_parts import own_files
from caseflip._usercode.fresh import forget_modules
from caseflip._usercode.loading import SourceFile, loaded_files

if TYPE_CHECKING:
    from caseflip._replay.recordings import Embedder

# A chunk is sized by the cases before it. Where its own prove slower, the rest goes back to be shared out.
_LAST_START_SECONDS = 0.5
_PLANS_KEPT = 4

# What this process has built, by evaluation. A worker serves many chunks, and a cluster many evaluations.
# The process id is in the key: a forked worker must not use the connections of its parent's graph.
_prepared: dict[tuple[str, int], tuple[Plan, BuiltTarget]] = {}
_preparing = threading.Lock()
_imported_before_us: dict[int, set[str]] = {}


@dataclass
class Done:
    """A job of the chunk that is not among `finished` was never started."""

    finished: list[Finished]
    seconds: float


def share(token: str, plan: Plan, built: BuiltTarget, packed_plan: bytes, embedder: "Embedder | None") -> bytes:
    """Let this process's own threads use its graph, and return what any other process needs to build one."""
    _prepared[token, os.getpid()] = plan, built
    return pickle.dumps((list(loaded_files.values()), _own_files(but=[]), packed_plan, embedder))


def stop_sharing(token: str) -> None:
    _prepared.pop((token, os.getpid()), None)


def run_chunk(token: str, packed_plan: bytes | None, packed_jobs: bytes) -> Done | None:
    """None asks for the plan."""
    key = token, os.getpid()
    with _preparing:
        if key not in _prepared:
            if packed_plan is None:
                return None
            for oldest in list(_prepared)[: 1 - _PLANS_KEPT]:
                del _prepared[oldest]
            _prepared[key] = _prepare(packed_plan)
        plan, built = _prepared[key]
    _, spool, jobs = pickle.loads(packed_jobs)
    started = time.perf_counter()
    with tracing_allowed(plan.tracing), spooling(spool) as finished:
        Runner(plan, built).run_all(
            _while_early(jobs, plan.concurrency, started),
            lambda job, result: finished.append(Finished(job.case.id, job.repeat, job.recordings, result)),
        )
    return Done(finished, time.perf_counter() - started)


def _while_early(jobs: list[Job], lanes: int, started: float) -> Iterator[Job]:
    for number, job in enumerate(jobs):
        if number >= lanes and time.perf_counter() - started > _LAST_START_SECONDS:
            return
        yield job


def _prepare(packed_plan: bytes) -> tuple[Plan, BuiltTarget]:
    files, sources, packed, embedder = pickle.loads(packed_plan)
    # An import or a builder may fill a vector store.
    with embedder.building() if embedder else nullcontext():
        plan = _load(files, packed)
        with tracing_allowed(plan.tracing):
            built = built_for_good(plan.target)
    if stale := sorted(_own_files(but=files).differences(sources)):
        raise EvalError(f"A worker has another version of {listing(stale)}. Put the same files on every worker.")
    return plan, built


def _load(files: list[SourceFile], packed: bytes) -> Plan:
    try:
        _forget_own_modules()
        for file in files:
            file.load()
        plan: Plan = pickle.loads(packed)
    except Exception as error:
        raise EvalError(
            f"A worker cannot load the builder or the scorers: {describe_error(error)}. "
            "Install the same packages and modules on every worker."
        ) from error
    return plan


def _forget_own_modules() -> None:
    """A cluster outlives an edit, and its workers would go on running the code that they first imported."""
    already_there = _imported_before_us.setdefault(os.getpid(), set(sys.modules))
    forget_modules(set(own_modules()) - already_there)


def _own_files(but: list[SourceFile]) -> Fingerprint:
    """Without the files whose text was sent along."""
    sent = {vars(sys.modules[file.module]).get("__file__") for file in but if file.module in sys.modules}
    return Fingerprint.of_those_seen(
        {name: file_digest(path) for name, path in own_files().items() if str(path) not in sent}
    )
