"""An open cassette: it hands each execution its recordings, and stores those that come back."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from caseflip._base.errors import EvalError, counted, listing, warn
from caseflip._base.locking import sole_writer
from caseflip._model.run_data import RunData
from caseflip._replay import Cassette, tool_names
from caseflip._replay.adapters.embeddings import Digests, Vectors
from caseflip._replay.player import Rules
from caseflip._replay.recordings import CaseRecordings, Embedder, refuse_if_missed
from caseflip._replay.store import storage
from caseflip._replay.store.calls import Call
from caseflip._replay.store.merging import Ending, playable
from caseflip._replay.store.pending import PendingCalls, with_pending
from caseflip._replay.store.storage import Execution, Recordings

_open: ContextVar["Session | None"] = ContextVar("caseflip_session", default=None)


class Session:
    def __init__(self, cassette: Cassette, whole: Path, recordings: Recordings, pending: PendingCalls | None) -> None:
        self.cassette = cassette
        # Whether the cassette answers every model call, and the tools that it stands in for.
        self.replayed = pending is None
        self.replayed_tools = list(cassette.tools) if cassette.tools and cassette.mode != "record" else None
        self.closed = False
        self._finished = False
        self._whole = whole
        self._recordings = recordings
        self._rules = Rules(str(cassette.path), cassette.tools, cassette.ignore, pending, recordings.predates_sdk_calls)
        vectors = Vectors({} if cassette.mode == "record" else recordings.embedded, cassette.ignore, pending)
        calls = [call for calls in recordings.calls.values() for call in calls]
        is_old = recordings.old or (bool(calls) and all(call.old for call in calls) and not recordings.embedded)
        self._embedder = Embedder(self._rules, vectors, is_old)
        self._recorded_tools = {name for call in calls if (name := call.request.tool)}
        self._tools_unseen: set[str] = set()
        self._outside_tool_nodes: set[str] = set()
        self._played: dict[Execution, list[Call]] = {}
        self._vectors_used: set[Digests] = set()
        self._crashed: set[str] = set()
        self._warned: set[str] = set()

    @contextmanager
    def opened(self) -> Iterator["Session"]:
        token = _open.set(self)
        try:
            with self._embedder.building() as self._builder:
                yield self
            if self.cassette.mode == "prune" and not self._finished:
                warn(f"Nothing was dropped from {self.cassette.path}: only a run of the graph can prune it.")
        finally:
            self.closed = True
            _open.reset(token)

    def for_workers(self) -> Embedder:
        return self._embedder

    def start(self, graph: Any) -> None:
        """When the graph is built, and before any case runs."""
        refuse_if_missed(self._builder)
        if self.cassette.mode != "record" and (live := self._recorded_tools - set(self.cassette.tools)):
            warn(
                f"{self.cassette.path} has recordings of {listing(sorted(live))}, but a tool runs for real unless it "
                "is named in tools, or --cassette-tools."
            )
        if not self.cassette.tools:
            return
        known = tool_names.in_tool_nodes(graph)
        self._outside_tool_nodes = set(self.cassette.tools) - known
        self._tools_unseen = self._outside_tool_nodes - self._recorded_tools
        self._tools_unseen -= set(tool_names.in_this_process()) if self._tools_unseen else set()
        # A graph that shows no tool makes them all while it runs, so there the check must wait.
        if self._tools_unseen and (known := known or self._recorded_tools):
            advice = " If a node makes this tool while it runs, make one at the top of its file too."
            raise tool_names.no_such_tool(self._tools_unseen, known, advice)

    def recordings(self, case_id: str, repeat: int, scoring_only: bool = False) -> CaseRecordings:
        recorded = playable(self._recordings.calls.get((case_id, repeat), []), self.cassette.mode)
        vectors = self._embedder.vectors.token
        return CaseRecordings(self._rules, (case_id, repeat), scoring_only, recorded, vectors, self._recordings.old)

    def keep(self, done: CaseRecordings) -> None:
        for warning in sorted((self._builder.warnings | done.warnings) - self._warned):
            self._warned.add(warning)
            warn(warning)
        self._tools_unseen -= done.tools_seen
        self._vectors_used |= done.vectors_used
        if self.cassette.mode == "prune" and not done.scoring_only:
            calls, unplayed = self._recordings.calls.get(done.execution, []), set(done.unplayed)
            if done.crashed:
                # It may not have reached its calls, nor the texts that it embeds.
                self._crashed |= {done.execution[0]} if unplayed else set()
                self._vectors_used |= self._recordings.embedded.keys()
                unplayed.clear()
            self._played[done.execution] = [call for index, call in enumerate(calls) if index not in unplayed]
        if pending := self._rules.pending:
            # Those of this process are on disk already, and a distant worker's are not.
            self._embedder.vectors.add([call for call in done.embedded if not self._embedder.vectors.holds(call)])
            pending.add_finished(done.execution, done.made, Ending(done.scoring_only, done.left_waiting, done.crashed))

    def finish(self, run: RunData) -> None:
        """When `run` is whole and saved."""
        self._finished = True
        if self._tools_unseen:
            raise tool_names.no_such_tool(self._tools_unseen, (), " No case ran one, or showed one to a model.")
        if self._outside_tool_nodes and (bypassed := self._outside_tool_nodes & run.tools_only_asked_for()):
            warn(
                f"A model asked for {listing(sorted(bypassed))}, which never ran as a LangChain tool. If a node calls "
                f"its function directly, that call was real and is not in the cassette. {tool_names.MAKE_IT_A_TOOL}"
            )
        if self.cassette.mode == "prune":
            self._prune(run)

    def _prune(self, run: RunData) -> None:
        unsure = [
            result.id
            for result in run.results
            if result.unmeasured or result.status == "timeout" or (result.id, result.repeat) not in self._played
        ]
        if unsure:
            cases = listing(dict.fromkeys(unsure), 5)
            warn(f"Nothing was dropped from {self.cassette.path}: this run did not replay {cases} to the end.")
            return
        used = self._vectors_used | self._embedder.vectors.hand_over()[1]
        kept = Recordings(
            {execution: calls for execution, calls in self._played.items() if calls},
            {key: call for key, call in self._recordings.embedded.items() if key in used},
            predates_sdk_calls=self._recordings.predates_sdk_calls,
        )
        if kept != self._recordings:
            storage.write(self._whole, kept)
        if self._crashed:
            warn(f"Kept all recordings of the cases that ended in an error: {listing(sorted(self._crashed), 5)}.")
        if gone := sorted({id for id, _ in self._recordings.calls} - {id for id, _ in self._played}):
            warn(f"Dropped all recordings of {counted(len(gone), 'case')} that this run left out: {listing(gone, 5)}.")


@contextmanager
def open_session(cassette: Cassette) -> Iterator[Session]:
    """The command line opens a cassette before it loads the graph, and `evaluate` then shares that session."""
    outer = _open.get()
    if outer and outer.cassette is cassette and not outer.closed:
        yield outer
        return
    path = cassette.path
    # Resolved now, since a node may change the working folder.
    whole = Path(os.path.realpath(path))
    partial = Path(f"{whole}.partial")
    if cassette.mode in ("replay", "prune") and not (os.path.exists(path) or os.path.exists(partial)):
        raise EvalError(f'There is no cassette {path}. Record it first: mode="record", or --record.')
    if cassette.mode == "replay":
        with Session(cassette, whole, with_pending(storage.read(path), partial), None).opened() as session:
            yield session
        return
    with sole_writer(path, "recording to"):
        recordings = _settle(whole, storage.read(path), partial)
        with (
            _pending(cassette, whole, recordings, partial) as pending,
            Session(cassette, whole, recordings, pending).opened() as session,
        ):
            yield session


@contextmanager
def _pending(cassette: Cassette, whole: Path, recordings: Recordings, partial: Path) -> Iterator[PendingCalls | None]:
    if cassette.mode == "prune":
        yield None
        return
    pending = PendingCalls(partial, cassette.mode)
    pending.start()
    try:
        yield pending
    except BaseException:
        # The first error is the one to tell. The pending calls stay, for the next run to take up.
        with suppress(EvalError):
            _settle(whole, recordings, partial)
        raise
    _settle(whole, recordings, partial)
    if not whole.exists():
        storage.write(whole, Recordings())


def _settle(path: Path, recordings: Recordings, partial: Path) -> Recordings:
    merged = with_pending(recordings, partial)
    if merged != recordings:
        storage.write(path, merged)
        merged.old = False
    partial.unlink(missing_ok=True)
    return merged
