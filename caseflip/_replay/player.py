"""Answering the calls of one execution from its recordings, and keeping those that go out."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import TYPE_CHECKING, Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult

from caseflip._base.jsonform import JsonObject, describe_error
from caseflip._graph.recorder import recording
from caseflip._model.active import ActiveCase
from caseflip._replay.match.call_site import CallSite, CallSites
from caseflip._replay.match.matching import Ignore, Unused
from caseflip._replay.match.misses import why_missed
from caseflip._replay.request import Requests
from caseflip._replay.store.calls import Call, Request
from caseflip._replay.store.clock import Moment
from caseflip._replay.store.failures import as_error, classes_of_clients
from caseflip._replay.store.pending import PendingCalls, PendingWriter
from caseflip._replay.store.stand_ins import Lost
from caseflip._replay.tool_names import MAKE_IT_A_TOOL, in_this_process

if TYPE_CHECKING:
    from caseflip._replay.adapters.embeddings import Vectors
    from caseflip._replay.adapters.live_call import LiveCall


class NotRecorded(LookupError):
    """A LookupError, which LangGraph's default retry policy does not wait on."""


@dataclass(frozen=True)
class Rules:
    """What holds for every case. With no `pending` it is a replay."""

    cassette: str
    tools: tuple[str, ...]
    ignore: Ignore
    pending: PendingCalls | None
    predates_sdk_calls: bool = False


class Caller(BaseCallbackHandler):
    """The user's code as the cassette sees it. A plain Caller is the code that builds the graph."""

    run_inline = True
    ignore_chain = True

    def __init__(self, rules: Rules, vectors: "Vectors", predates_embeddings: bool) -> None:
        self.rules = rules
        self.vectors = vectors
        self.predates_embeddings = predates_embeddings
        self.ended = False
        self.first_miss: str | None = None
        # Of what a replay let go out. The session gives each once.
        self.warnings: set[str] = set()

    def takes_calls(self) -> bool:
        return not self.ended

    def site(self) -> JsonObject:
        return {}

    def miss(self, site: JsonObject, complaint: str) -> NotRecorded:
        message = f"While the graph was built: {self.rules.cassette} {complaint}"
        self.first_miss = self.first_miss or message
        return NotRecorded(message)

    @contextmanager
    def own_work(self) -> Iterator[None]:
        """What goes wrong here is not the graph's failure, and must not count as a broken case."""
        try:
            yield
        except NotRecorded:
            raise
        except Exception as error:
            complaint = f"cannot take this call. The fault is caseflip's, not your agent's: {describe_error(error)}"
            raise self.miss({}, complaint) from error


class Player(Caller):
    """`on_idle` is called once, when the execution has ended and no replayed call is under way."""

    raise_error = True

    def __init__(
        self, active: ActiveCase, rules: Rules, vectors: "Vectors", recorded: list[Call], on_idle: Callable[[], None]
    ) -> None:
        super().__init__(rules, vectors, predates_embeddings=bool(recorded) and all(call.old for call in recorded))
        self.sites = CallSites(active)
        self.requests = Requests()
        self.replaying = rules.pending is None
        self.has_old_calls = any(call.old for call in recorded)
        self.live_calls: list[LiveCall] = []
        # The named tools that this execution has run or shown to a model.
        self.tools_seen: set[str] = set()
        self._active = active
        self._recorded = recorded
        self._unused = Unused(recorded, rules.ignore)
        self._writer = rules.pending and PendingWriter(rules.pending)
        self._on_idle: Callable[[], None] | None = on_idle
        self._under_way: set[UUID] = set()
        # Reentrant: the garbage collector may close a forgotten stream at any moment.
        self._lock = threading.RLock()

    def takes_calls(self) -> bool:
        return self.replaying or not self.ended

    def site(self) -> JsonObject:
        return self.sites.here().stored()

    def asking(self, site: CallSite, request: Request) -> Call:
        self.tools_seen.update(_tools_in(request).intersection(self.rules.tools))
        is_dated = any(part.has_stamps for part in request.parts)
        return Call(site.stored(), request, Moment.now() if is_dated else None)

    def find(self, asked: Call, in_format_1: Call | None = None, streaming: bool = False) -> Call | None:
        """The recording that answers `asked`, or None where the call must go out. Each is played once."""
        with self._lock:
            self._refuse_if_late()
            fitting = self._fitting(asked, False, streaming)
            fitting = fitting or (self._fitting(in_format_1, True, streaming) if in_format_1 else [])
            if fitting:
                found = max(fitting, key=lambda call: ("paused" in call.outcome, _nearness(call.site, asked.site)))
                self._unused.remove(found)
                return found
            if not self.replaying:
                return None
            left = self._unused.left()
        compared = in_format_1 if in_format_1 and self.predates_embeddings else asked
        why = why_missed(compared, self._recorded, left, self.rules.ignore)
        what = f'this call to the tool "{asked.request.tool}"' if asked.request.tool else "this request"
        raise self.miss(asked.site, f"has no recording of {what}.\n{why}")

    def holds(self, asked: Call) -> bool:
        with self._lock:
            return bool(self._fitting(asked, False, True))

    def _fitting(self, asked: Call, old: bool, streaming: bool) -> list[Call]:
        return self._unused.fitting(
            asked, lambda call: call.old == old and (streaming or "cut_short" not in call.outcome)
        )

    def miss(self, site: JsonObject, complaint: str) -> NotRecorded:
        where = [f'Case "{self._active.case.id}"']
        where += [f"repeat {self._active.repeat}"] if self._active.repeat else []
        where += [f'{kind} "{site[kind]}"' for kind in ("scorer", "node") if kind in site]
        message = f"{', '.join(where)}: {self.rules.cassette} {complaint}"
        # Noted on the side, since a fallback or an `except` may swallow the exception.
        self._active.unmeasured = self._active.unmeasured or message
        return NotRecorded(message.partition("\n")[0])

    def miss_of_the_rest(self, site: JsonObject) -> NotRecorded:
        return self.miss(site, 'has only the start of this stream. Record the case again: mode="record", or --record.')

    def lost(self, site: JsonObject) -> Lost:
        return lambda name: self.miss(site, f"does not keep `{name}` of what came back, and the code reads it.")

    @contextmanager
    def playing(self, call: Call) -> Iterator[None]:
        try:
            yield
        except NotRecorded:
            raise
        except Exception as error:
            raise self.miss(call.site, f"has a reply that cannot be played: {describe_error(error)}") from error

    def error_of(self, call: Call, callee: Any) -> Exception:
        with self.playing(call):
            form = call.outcome["error"]
            return as_error(form, self.lost(call.site), classes_of_clients(callee, form))

    def save(self, call: Call) -> None:
        # A distant worker cannot reach the file. The call also comes back with its recordings.
        with suppress(OSError):
            if self._writer:
                self._writer.add([call], execution=(self._active.case.id, self._active.repeat))

    def end(self) -> None:
        for live in self.live_calls:
            live.cut_short()
        with self._lock:
            self.ended = True
            self._release_if_idle()

    def made(self) -> list[Call]:
        """The calls that went out and came back, in an order that timing does not change."""
        return [live.call for live in sorted(self.live_calls, key=lambda live: live.site.order()) if live.call.outcome]

    def unplayed(self) -> list[int]:
        left = set(self._unused.left())
        return [index for index, call in enumerate(self._recorded) if call in left]

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **_: Any) -> None:
        """A thread that outlives its case may outlive the patches too, but not this callback."""
        with self._lock:
            self._refuse_if_late()
            if self.replaying:
                self._under_way.add(run_id)

    def on_tool_start(self, serialized: Any, input_str: str, *, run_id: UUID, **_: Any) -> None:
        if (serialized or {}).get("name") in self.rules.tools:
            self.on_chat_model_start(serialized, None, run_id=run_id)

    def _on_end(self, outcome: Any, /, *, run_id: UUID, **_: Any) -> None:
        with self._lock:
            self._under_way.discard(run_id)
            self._release_if_idle()

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        self._on_end(response, run_id=run_id)
        if self.replaying and self.rules.tools:
            self._refuse_plain_functions(response)

    def _refuse_plain_functions(self, response: LLMResult) -> None:
        """The reply is the last thing that passes here before a node would call such a function."""
        messages = (getattr(one, "message", None) for candidates in response.generations for one in candidates)
        asked = {call["name"] for message in messages for call in getattr(message, "tool_calls", ())}
        unrecorded = asked.intersection(self.rules.tools).difference(call.request.tool for call in self._recorded)
        if unrecorded and (plain := unrecorded.difference(in_this_process())):
            raise self.miss(self.site(), f'cannot replay "{min(plain)}", which is no LangChain tool. {MAKE_IT_A_TOOL}')

    on_llm_error = on_tool_end = on_tool_error = _on_end  # type: ignore[assignment]

    def _refuse_if_late(self) -> None:
        if self.ended and self.replaying:
            raise NotRecorded(
                f'The replay of case "{self._active.case.id}" is over, and a thread that it started may not '
                "call a model or a recorded tool."
            )

    def _release_if_idle(self) -> None:
        if self.ended and not self._under_way and (release := self._on_idle):
            self._on_idle = None
            release()


def _tools_in(request: Request) -> set[str]:
    shown = (
        tool.get("function", tool) for tool in (request.tools.form if request.tools else ()) if isinstance(tool, dict)
    )
    return {request.tool or "", *(str(tool.get("name")) for tool in shown if isinstance(tool, dict))}


def _nearness(recorded: JsonObject, asked: JsonObject) -> tuple[int, ...]:
    scorer, node, send, thread = (recorded.get(key) == asked.get(key) for key in ("scorer", "node", "send", "thread"))
    # Work that only one run started, such as a tracer's, shifts the later numbers and leaves the first ones.
    pairs = zip(recorded.get("thread", ()), asked.get("thread", ()), strict=False)
    shared_start = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
    return scorer, node, _node_is_gone(recorded), send, thread, shared_start


def _node_is_gone(site: JsonObject) -> bool:
    """A renamed node takes the recording of its old name, and leaves those that other nodes will ask for."""
    recorder = recording.get()
    structure = recorder and recorder.root.invocation.structure
    node = site.get("node", "") + "/"
    return bool(structure and not any(node.startswith(f"{name}/") for name in structure.nodes))
