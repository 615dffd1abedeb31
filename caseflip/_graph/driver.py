"""Taking one case through a graph: a fresh thread, the replies to its pauses, and how it ended."""

import asyncio
import copy
import inspect
import uuid
from collections import deque
from typing import Any

from langgraph.checkpoint.memory import MemorySaver
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.types import Command

from caseflip._base.errors import EvalError
from caseflip._base.jsonform import describe_error, json_form
from caseflip._base.text import one_line
from caseflip._graph.io import GraphIO
from caseflip._graph.recorder import Recorder
from caseflip._graph.structure import Graph, Structure, needs_async, sees_only_state
from caseflip._graph.target import Target, for_case
from caseflip._model.case import Case
from caseflip._model.messages import texts_in

# LangGraph's own default is 25 in one release and 10,007 in another, and an endless loop may be spending money.
RECURSION_LIMIT = 200
# create_agent binds this limit itself, so it is not the user's choice.
_PREBUILT_LIMIT = 9_999
_FINISHED = object()

_HAS_NODE_CACHE = hasattr(Pregel, "clear_cache")
if _HAS_NODE_CACHE:
    from caseflip._graph.nodecache import CaseCache


class BuiltTarget:
    """A Target with its graph built and studied, ready for any number of cases at once."""

    def __init__(self, target: Target) -> None:
        self.target = target
        graph = _build(target.graph)
        self.structure = Structure.of(graph)
        self.io = GraphIO(target, graph)
        self.is_async = needs_async(graph) if target.use_async is None else target.use_async
        self.has_static_pauses = bool(graph.interrupt_before_nodes or graph.interrupt_after_nodes)
        if not graph.checkpointer and (self.has_static_pauses or target.replies is not None):
            graph = graph.copy({"checkpointer": MemorySaver()})
        self.graph = graph
        # LangGraph copies a thread id into every task's metadata, which is 6% of a cheap graph's time.
        self.needs_thread = not sees_only_state(graph)
        if target.context is not None and "context" not in inspect.signature(graph.stream).parameters:
            raise EvalError("This langgraph has no run context. Upgrade it, or pass the values in config.")


def _build(source: Any) -> Graph:
    graph = source
    if callable(source) and not isinstance(source, Pregel):
        try:
            graph = source()
        except Exception as error:
            name = getattr(source, "__name__", "the builder")
            raise EvalError(f"Cannot build the graph: {name}() raised {describe_error(error)}") from error
    if isinstance(graph, StateGraph):
        raise EvalError("This StateGraph is not compiled. Pass the result of its .compile().")
    if not isinstance(graph, Pregel):
        if inspect.iscoroutine(graph):
            graph.close()
        raise EvalError(
            f"Expected a compiled LangGraph graph, or a plain function that returns one; got {type(graph).__name__}."
        )
    return graph


class Drive:
    """One case on its way. The graph is streamed with no mode: the recorder hears all, and `invoke` costs more."""

    def __init__(self, built: BuiltTarget, case: Case, recorder: Recorder) -> None:
        self._built = built
        self._case = case
        self._recorder = recorder
        # What the graph was waiting for, if it stayed paused.
        self.pause: str | None = None
        self.given_texts: list[str] = []
        self._task: asyncio.Task[Any] | None = None

    def abandon(self) -> None:
        """Safe from any thread. A sync node cannot be stopped, but nothing runs after it."""
        self._recorder.abandoned = True
        if self._task and not self._task.done():
            self._task.get_loop().call_soon_threadsafe(self._task.cancel)

    def run(self) -> None:
        graph = self._built.graph
        given = self._start()
        try:
            while given is not _FINISHED:
                for _ in graph.stream(given, self._config, **self._options):
                    pass
                given = self._go_on(graph.get_state(self._config) if self._built.has_static_pauses else None)
        finally:
            self._forget_thread()

    async def arun(self) -> None:
        self._task = asyncio.current_task()
        graph = self._built.graph
        given = self._start()
        try:
            while given is not _FINISHED:
                async for _ in graph.astream(given, self._config, **self._options):
                    pass
                given = self._go_on(await graph.aget_state(self._config) if self._built.has_static_pauses else None)
        finally:
            self._forget_thread()

    def _start(self) -> Any:
        target, graph = self._built.target, self._built.graph
        self._config = self._fresh_config(for_case(target.config, self._case) or {})
        replies = for_case(target.replies, self._case) or ()
        if not isinstance(replies, list | tuple):
            raise EvalError(f"replies must be a list, not {type(replies).__name__}.")
        self._replies = deque(copy.deepcopy(replies) if replies else ())
        self._options: dict[str, Any] = {"stream_mode": [], "output_keys": graph.output_channels}
        if target.context is not None:
            self._options["context"] = for_case(target.context, self._case)
        given = self._built.io.input_for(self._case)
        if target.answer is None:
            self.given_texts = texts_in(json_form(given))
        return given

    def _fresh_config(self, given: dict[str, Any]) -> dict[str, Any]:
        graph = self._built.graph
        bound = graph.config or {}
        # 0.2.60 drops the graph's bound values when the caller brings any.
        configurable = {**bound.get("configurable", {}), **given.get("configurable", {})}
        if self._built.needs_thread or "thread_id" in configurable or "thread_id" in given:
            configurable["thread_id"] = str(uuid.uuid4())
        if _HAS_NODE_CACHE:
            configurable["__pregel_cache"] = CaseCache(self._recorder, getattr(graph.cache, "serde", None))
        limit = given.get("recursion_limit") or bound.get("recursion_limit")
        if not limit or (limit == _PREBUILT_LIMIT and "recursion_limit" not in given):
            limit = RECURSION_LIMIT
        config = {**given, "configurable": configurable, "recursion_limit": limit}
        config.pop("thread_id", None)
        return config

    def _go_on(self, snapshot: Any) -> Any:
        """What to start the graph with next, or _FINISHED."""
        recorder = self._recorder
        if not recorder.paused and not (snapshot and snapshot.next):
            return _FINISHED
        questions = sorted(recorder.questions.values(), key=lambda asked: asked[0].position())
        recorder.paused, recorder.questions = False, {}
        if not self._replies:
            self.pause = _describe_pause(questions, snapshot)
            return _FINISHED
        if self._replies[0] is None or isinstance(self._replies[0], Command):
            return self._replies.popleft()
        return self._resume(questions)

    def _resume(self, questions: list[Any]) -> Any:
        answered = questions[: len(self._replies)]
        if answered and all(hasattr(question, "id") for _, question in answered):
            return Command(resume={question.id: self._replies.popleft() for _, question in answered})
        # On 0.2.60, a reply can be addressed only to a task of the top graph, by the id in its namespace.
        if len(questions) > 1 and all(call.parent is self._recorder.root for call, _ in questions):
            return Command(resume={call.namespace.rpartition(":")[2]: self._replies.popleft() for call, _ in answered})
        reply = self._replies.popleft()
        # It also refuses a falsy `resume`, but takes the same write as an update.
        return Command(update=[("__resume__", reply)]) if questions and not reply else Command(resume=reply)

    def _forget_thread(self) -> None:
        # An in-memory checkpointer would otherwise hold every case until the process ends.
        saver = self._built.graph.checkpointer
        if saver is not None and isinstance(saver, MemorySaver) and hasattr(saver, "delete_thread"):
            saver.delete_thread(self._config["configurable"]["thread_id"])


def _describe_pause(questions: list[Any], snapshot: Any) -> str:
    if questions:
        call, question = questions[0]
        node = "/".join(name for name, _, _ in call.position())
        where = f'"{node}" asks {one_line(json_form(question.value), 200)}'
    else:
        where = f'the graph waits before "{snapshot.next[0]}"' if snapshot and snapshot.next else "a subgraph waits"
    return f"Paused with no reply left: {where}. Add one to Target(replies=...)."
