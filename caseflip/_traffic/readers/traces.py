"""Spans, of any tracer, become invocations of the graph."""

import ast
import marshal
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO

from caseflip._base.jsonform import ABSENT, Json, JsonObject, look_up
from caseflip._base.text import as_text
from caseflip._traffic.messages import Message, Unreadable, decoded, is_message, read_messages
from caseflip._traffic.metadata import configurable_in, thread_in
from caseflip._traffic.turns import (
    CUT_OFF,
    FAILED,
    HIDDEN,
    NO_MESSAGES,
    PAUSED,
    REMOVED,
    Invocation,
    ToolRun,
    place_of,
    user_places,
)


@dataclass
class Span:
    trace: str | None
    id: str | None
    parent: str | None
    # "tool", "model" or None.
    kind: str | None
    name: str | None
    time: str | None
    input: Json = None
    output: Json = None
    metadata: JsonObject = field(default_factory=dict)
    error: Json = None
    thread: str | None = None
    feedback: JsonObject = field(default_factory=dict)

    @property
    def matters(self) -> bool:
        """Of what happens inside a graph, its output tells all but what the tools did."""
        return self.kind == "tool" or not self.parent or "langgraph_node" not in self.metadata


def object_in(value: Json) -> JsonObject:
    held = decoded(value)
    return held if isinstance(held, dict) else {}


@dataclass
class _Trace:
    thread: str | None = None
    time: str = ""
    # The offset and the size of each span in the spool.
    places: list[tuple[int, int]] = field(default_factory=list)


class Traces:
    """Spans come in any order, and there may be more than the memory holds. So they wait in `spool`."""

    def __init__(self, spool: IO[bytes], messages_key: str) -> None:
        self._spool = spool
        self._messages_key = messages_key
        self._traces: defaultdict[object, _Trace] = defaultdict(_Trace)

    def add(self, span: Span) -> None:
        trace = self._traces[span.trace or len(self._traces)]
        trace.thread = trace.thread or (thread_in(span.metadata) if "thread_id" in span.metadata else None)
        if span.matters:
            trace.time = min(filter(None, (trace.time, span.time)), default="")
            trace.places.append((self._spool.tell(), self._spool.write(marshal.dumps(vars(span)))))

    def invocations(self) -> Iterator[Invocation]:
        threads = defaultdict(list)
        for id, trace in self._traces.items():
            threads[trace.thread or (id,)].append(trace)
        for traces in threads.values():
            thread = _Thread(self._messages_key)
            for trace in sorted(traces, key=lambda trace: trace.time):
                yield from thread.add(self._spans(trace), trace.thread)
            if thread.latest:
                yield thread.latest

    def _spans(self, trace: _Trace) -> list[Span]:
        by_id: dict[object, JsonObject] = {}
        for offset, size in trace.places:
            self._spool.seek(offset)
            fields = marshal.loads(self._spool.read(size))
            # A tracer sends a run's start and its end apart.
            by_id.setdefault(fields["id"] or offset, fields).update({k: v for k, v in fields.items() if v})
        return sorted((Span(**fields) for fields in by_id.values()), key=lambda span: span.time or "")


class _Thread:
    """One thread's traces, oldest first. An invocation is held back until the next shows whether it was resumed."""

    def __init__(self, messages_key: str) -> None:
        self._key = messages_key
        self._state: JsonObject = {}
        self.latest: Invocation | None = None

    def add(self, spans: list[Span], thread: str | None) -> Iterator[Invocation]:
        thread = thread or next((span.thread or thread_in(span.metadata) for span in spans if _has_thread(span)), None)
        graphs = self._graph_spans(spans)
        for graph, after in zip(graphs, [*graphs[1:], None], strict=False):
            found = Invocation(thread=thread or graph.trace, time=graph.time, config=configurable_in(graph.metadata))
            found.feedback = {name: score for span in spans for name, score in span.feedback.items()} or None
            try:
                found.tool_runs = _tool_runs(spans, graph, after, self._key)
                self._read(graph, found)
            except Unreadable as reason:
                found.flaw = str(reason)
            if self.latest and self._resumes(graph):
                found = _resumed(self.latest, found, object_in(graph.input))
            elif self.latest:
                yield self.latest
            self.latest = found
        # Some instrumentation traces the building of a graph too, which is no turn.
        if not graphs and (flaw := _why_empty(spans)):
            yield Invocation(flaw=flaw)

    def _graph_spans(self, spans: list[Span]) -> list[Span]:
        """The outermost spans that take or give a state. With none, the last model call has the conversation."""
        for span in spans:
            span.input = decoded(span.input)
            span.output = span.output if span.kind == "tool" else decoded(span.output)
        chains = [span for span in spans if span.kind is None]
        states = [span for span in chains if self._held(span.output) is not ABSENT]
        states = states or [span for span in chains if self._held(span.input) is not ABSENT]
        if roots := [span for span in states if not span.parent]:
            return [max(roots, key=lambda span: span.id != "trace")]
        ids = {span.id for span in states}
        models = [span for span in spans if span.kind == "model" and span.input]
        return [span for span in states if span.parent not in ids] or models[-1:]

    def _held(self, state: Json) -> Json:
        return look_up(state, self._key) if isinstance(state, dict) else ABSENT

    def _resumes(self, graph: Span) -> bool:
        """Its input is a Command, or nothing."""
        if graph.kind == "model" or self._held(graph.input) is not ABSENT:
            return False
        given = graph.input.get("input", graph.input) if isinstance(graph.input, dict) else graph.input
        return not given or "resume" in str(given)[:2000]

    def _read(self, graph: Span, found: Invocation) -> None:
        if graph.error:
            raise Unreadable(FAILED)
        if graph.kind == "model":
            found.messages, found.tool_runs = _model_messages(graph.input) + _model_messages(graph.output), []
            found.asked = max(user_places(found.messages), default=None)
            return
        if self._held(graph.output) is ABSENT:
            raise Unreadable(_why_empty([graph]) or CUT_OFF)
        found.messages = read_messages(self._held(graph.output))
        given = [] if self._held(graph.input) is ABSENT else read_messages(self._held(graph.input))
        found.asked = max(user_places(found.messages), default=None)
        found.state = self._state | _other_keys(object_in(graph.input), self._key)
        self._state = _other_keys(graph.output, self._key)
        if places := user_places(given):
            found.asked = place_of(given[places[-1]], found.messages)
            if found.asked is None:
                found.messages = []
                raise Unreadable(REMOVED)
        if graph.output.get("__interrupt__"):
            raise Unreadable(PAUSED)


def _has_thread(span: Span) -> bool:
    return bool(span.thread or thread_in(span.metadata))


def _other_keys(state: JsonObject, messages_key: str) -> JsonObject:
    return {key: value for key, value in state.items() if key != messages_key and not key.startswith("__")}


def _why_empty(spans: list[Span]) -> str | None:
    payloads = [payload for span in spans for payload in (span.input, span.output)]
    if any(span.error and not span.parent for span in spans):
        return FAILED
    if all(span.parent for span in spans):
        return CUT_OFF
    if any(isinstance(payload, str) and payload.lstrip('"').startswith(("{", "[")) for payload in payloads):
        return CUT_OFF
    if "__REDACTED__" in payloads or all(not payload for payload in payloads):
        return HIDDEN if len(spans) > 1 or any(payload is not None for payload in payloads) else None
    return NO_MESSAGES if any(span.output for span in spans) else CUT_OFF


def _resumed(first: Invocation, rest: Invocation, command: JsonObject) -> Invocation:
    asked = None if first.asked is None else place_of(first.messages[first.asked], rest.messages)
    rest.asked = rest.asked if asked is None else asked
    rest.time, rest.state = first.time, first.state
    rest.feedback = (first.feedback or {}) | (rest.feedback or {}) or None
    rest.tool_runs = first.tool_runs + rest.tool_runs
    rest.replies = [*first.replies, object_in(command.get("input", command)).get("resume")]
    return rest


def _model_messages(payload: Json) -> list[Message]:
    """What a model call took or gave, out of the wrappers of LangChain and the vendors."""
    for path in ("messages", "generations.0.0.message", "choices.0.message"):
        if isinstance(payload, dict) and (held := look_up(payload, path)) is not ABSENT:
            payload = held
    if isinstance(payload, list) and len(payload) == 1 and not is_message(payload[0]):
        payload = payload[0]
    if not payload or isinstance(payload, str):
        raise Unreadable(HIDDEN if payload == "__REDACTED__" else CUT_OFF)
    # Langfuse lists the tools' definitions as messages of theirs.
    listed = read_messages(payload)
    return [m for m in listed if m["role"] != "tool" or m["tool_call_id"] or '"function"' not in m["content"]]


def _tool_runs(spans: list[Span], graph: Span, after: Span | None, messages_key: str) -> list[ToolRun]:
    start, end = graph.time or "", (after and after.time) or "z"
    tools = [span for span in spans if span.kind == "tool" and start <= (span.time or start) < end]
    ids = {span.id for span in tools}
    tasks = tuple(f"{_namespace(span)}|" for span in tools)
    runs = []
    # A tool that paused runs again, and the messages have what a failed one told the model.
    for span in tools:
        if not span.error and span.name:
            result, update = _returned(span.output, messages_key)
            nested = span.parent in ids or _namespace(span).startswith(tasks)
            runs.append(ToolRun(span.name, _arguments(span.input), result, update, nested))
    return runs


def _namespace(span: Span) -> str:
    return str(span.metadata.get("langgraph_checkpoint_ns"))


def _arguments(given: Json) -> Json:
    if isinstance(given, dict) and list(given) == ["input"]:
        given = given["input"]
    if isinstance(given, str) and given.startswith("{"):
        # Older tracers write them in Python's notation.
        with suppress(ValueError, SyntaxError, TypeError):
            given = ast.literal_eval(given)
    return given if isinstance(given, dict) else {"input": given}


def _returned(output: Json, messages_key: str) -> tuple[Message, JsonObject]:
    """A tool's message, and the rest of its Command's update."""
    held = decoded(output)
    if isinstance(held, dict) and list(held) == ["output"]:
        output = held["output"]
        held = decoded(output)
    update = held.get("update") if isinstance(held, dict) else None
    if not (isinstance(update, dict) and messages_key in update):
        update = {messages_key: [held] if is_message(held) else []}
    results = [message for message in read_messages(update[messages_key]) if message["role"] == "tool"]
    result = results[-1] if results else {"content": as_text(output), "tool_call_id": None}
    return result, _other_keys(update, messages_key)
