"""Answering the model calls of one execution from its recordings, and taking down those that go out."""

import threading
from collections.abc import Callable
from itertools import takewhile
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler

from caseflip._base.jsonform import JsonObject
from caseflip._graph.recorder import recording
from caseflip._llm.secrets import Secrets
from caseflip._model.active import ActiveCase
from caseflip._replay.call_site import CallSite, CallSites
from caseflip._replay.journal import Journal, match_key
from caseflip._replay.live_call import LiveCall
from caseflip._replay.misses import why_missed
from caseflip._replay.stand_ins import Lost


class NotRecorded(LookupError):
    """A LookupError, which LangGraph's default retry policy does not wait on."""


class Player(BaseCallbackHandler):
    """`on_idle` is called once, when the execution has ended and no replayed call is under way."""

    run_inline = True
    raise_error = True
    ignore_chain = True

    def __init__(
        self,
        active: ActiveCase,
        cassette: str,
        recorded: list[JsonObject],
        journal: Journal | None,
        on_idle: Callable[[], None],
    ) -> None:
        self.places = CallSites(active)
        self.replaying = journal is None
        self.ended = False
        self._active = active
        self._cassette = cassette
        self._recorded = recorded
        self._journal = journal
        self._on_idle: Callable[[], None] | None = on_idle
        self._unused: dict[tuple[bool, str], list[JsonObject]] = {}
        for call in recorded:
            self._unused.setdefault(match_key(call), []).append(call)
        self._takes: list[LiveCall] = []
        self._under_way: set[UUID] = set()
        # Reentrant: the garbage collector may close a forgotten stream at any moment.
        self._lock = threading.RLock()

    def find(self, asked: JsonObject, streaming: bool) -> JsonObject | None:
        """The recording that answers `asked`, or None where the provider must. Each is played once."""
        with self._lock:
            self._refuse_if_late()
            unused = self._unused.get(match_key(asked), [])
            if fitting := [call for call in unused if streaming or not call.get("cut_short")]:
                found = max(fitting, key=lambda call: _nearness(call, asked))
                unused.remove(found)
                return found
            if not self.replaying:
                return None
            kind = "scorer" in asked
            recorded = [call for call in self._recorded if ("scorer" in call) == kind]
            left = [call for key, calls in self._unused.items() if key[0] == kind for call in calls]
        why = why_missed(asked, recorded, left)
        raise self.miss(asked, f'has no recording of this request.\n{why}\nRecord it with mode="update", or --update.')

    def miss(self, asked: JsonObject, complaint: str) -> NotRecorded:
        where = [f'Case "{self._active.case.id}"']
        where += [f"repeat {self._active.repeat}"] if self._active.repeat else []
        where += [f'{kind} "{asked[kind]}"' for kind in ("scorer", "node") if kind in asked]
        message = f"{', '.join(where)}: {self._cassette} {complaint}"
        # Noted on the side, since a fallback or an `except` may swallow the exception.
        self._active.unmeasured = self._active.unmeasured or message
        return NotRecorded(message.partition("\n")[0])

    def lost(self, asked: JsonObject) -> Lost:
        return lambda name: self.miss(
            asked, f"does not keep `{name}` of what the provider sent, and the code reads it."
        )

    def take(self, place: CallSite, asked: JsonObject, secrets: Secrets) -> LiveCall:
        take = LiveCall(place, asked, secrets, self._save, self.lost(asked))
        self._takes.append(take)
        return take

    def _save(self, call: JsonObject) -> None:
        if self._journal:
            self._journal.add_call(self._active.case.id, self._active.repeat, call)

    def end(self) -> list[JsonObject]:
        """The calls that went out, in an order that timing does not change."""
        for take in self._takes:
            take.cut_short()
        with self._lock:
            self.ended = True
            self._release_if_idle()
        return [take.call for take in sorted(self._takes, key=lambda take: take.place.order()) if take.call]

    def left_waiting(self) -> bool:
        """Whether a call went out and has had no outcome."""
        return any(take.call is None for take in self._takes)

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **_: Any) -> None:
        """A thread that outlives its case may outlive the patches too, but not this callback."""
        with self._lock:
            self._refuse_if_late()
            if self.replaying:
                self._under_way.add(run_id)

    def on_llm_end(self, response: Any, *, run_id: UUID, **_: Any) -> None:
        with self._lock:
            self._under_way.discard(run_id)
            self._release_if_idle()

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self.on_llm_end(None, run_id=run_id)

    def _refuse_if_late(self) -> None:
        if self.ended and self.replaying:
            raise NotRecorded(
                f'The replay of case "{self._active.case.id}" is over, and a thread that it started may not '
                "call a model."
            )

    def _release_if_idle(self) -> None:
        if self.ended and not self._under_way and (release := self._on_idle):
            self._on_idle = None
            release()


def _nearness(call: JsonObject, asked: JsonObject) -> tuple[int, ...]:
    scorer, node, send, thread = (call.get(key) == asked.get(key) for key in ("scorer", "node", "send", "thread"))
    # Work that only one run started, such as a tracer's, shifts the later numbers and leaves the first ones.
    pairs = zip(call.get("thread", ()), asked.get("thread", ()), strict=False)
    shared_start = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
    return scorer, node, _node_is_gone(call), send, thread, shared_start


def _node_is_gone(call: JsonObject) -> bool:
    """A renamed node takes the recording of its old name, and leaves those that other nodes will ask for."""
    recorder = recording.get()
    structure = recorder and recorder.root.invocation.structure
    node = call.get("node", "") + "/"
    return bool(structure and not any(node.startswith(f"{name}/") for name in structure.nodes))
