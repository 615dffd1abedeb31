"""Taking one case through a graph: a fresh thread, its turns, the replies to its pauses, and how it ended."""

import asyncio
import copy
import uuid
from typing import Any

from langgraph.checkpoint.memory import MemorySaver
from langgraph.pregel import Pregel
from langgraph.types import Command

from caseflip._base.jsonform import json_form
from caseflip._base.text import one_line
from caseflip._graph.built import BuiltTarget
from caseflip._graph.recorder import Recorder, question_id
from caseflip._graph.target import Target
from caseflip._graph.turn_state import approval, with_recorded_state
from caseflip._model.case import Case
from caseflip._model.messages import texts_in

_MOST_APPROVALS = 50
_FINISHED = object()

_HAS_NODE_CACHE = hasattr(Pregel, "clear_cache")
if _HAS_NODE_CACHE:
    from caseflip._graph.nodecache import CaseCache


class Drive:
    """One case on its way. The graph is streamed with no mode: the recorder hears all, and `invoke` costs more.

    `target` holds this case's settings. Call `run` or `arun` for each turn, and `close` at the end.
    """

    def __init__(self, built: BuiltTarget, target: Target, store: Any, case: Case, recorder: Recorder) -> None:
        self._built = built
        self._target = target
        self._case = case
        self._recorder = recorder
        self.graph = built.graph_for(target, store, case)
        # What the graph was waiting for, if it stayed paused.
        self.pause: str | None = None
        # The texts of the messages that went in with the latest turn.
        self.given_texts: list[str] = []
        self._config: dict[str, Any] = {}
        self._approvals = 0
        self._task: asyncio.Task[Any] | None = None

    @property
    def has_started(self) -> bool:
        return bool(self._config)

    def abandon(self) -> None:
        """Safe from any thread. A sync node cannot be stopped, but nothing runs after it."""
        self._recorder.abandoned = True
        if self._task and not self._task.done():
            self._task.get_loop().call_soon_threadsafe(self._task.cancel)

    def run(self, turn: Case) -> None:
        """`turn` is the case with this turn's input."""
        graph = self.graph
        given = self._start(turn)
        while given is not _FINISHED:
            for _ in graph.stream(given, self._config, **self._options):
                pass
            given = self._go_on(graph.get_state(self._config) if self._built.has_static_pauses else None)

    async def arun(self, turn: Case) -> None:
        self._task = asyncio.current_task()
        graph = self.graph
        given = self._start(turn)
        while given is not _FINISHED:
            async for _ in graph.astream(given, self._config, **self._options):
                pass
            given = self._go_on(await graph.aget_state(self._config) if self._built.has_static_pauses else None)

    def close(self) -> None:
        # An in-memory checkpointer would otherwise hold every case until the process ends.
        saver = self.graph.checkpointer
        if saver is not None and self._config and isinstance(saver, MemorySaver) and hasattr(saver, "delete_thread"):
            saver.delete_thread(self._config["configurable"]["thread_id"])

    def _start(self, turn: Case) -> Any:
        is_first = not self._config
        if is_first:
            self._open_thread()
        self._config = self._built.config_for_turn(self._config)
        given = self._built.io.input_for(turn)
        if is_first and self._case.recorded_tools is not None:
            given = with_recorded_state(self._case, self.graph, self._config, given, self._built.io.input_keys)
        if self._target.answer is None:
            self.given_texts = texts_in(self._recorder.form(given))
        return given

    def _open_thread(self) -> None:
        opening = self._built.opening(self._target, self._case, self.graph)
        self._replies = list(copy.deepcopy(opening.replies)) if opening.replies else []
        self._options = opening.options
        configurable = opening.config["configurable"].copy()
        if opening.needs_thread:
            configurable["thread_id"] = str(uuid.uuid4())
        if _HAS_NODE_CACHE:
            configurable["__pregel_cache"] = CaseCache(self._recorder, self.graph.cache)
        self._config = {**opening.config, "configurable": configurable}

    def _go_on(self, snapshot: Any) -> Any:
        """What to start the graph with next, or _FINISHED."""
        recorder = self._recorder
        if not recorder.paused and not (snapshot and snapshot.next):
            return _FINISHED
        questions = sorted(recorder.questions.values(), key=lambda asked: asked[0].position())
        recorder.paused, recorder.questions = False, {}
        if not self._replies and self._case.recorded_tools is not None:
            self._approve([question.value for _, question in questions], snapshot)
        if not self._replies:
            self.pause = _describe_pause(questions, snapshot)
            self._note_pauses(questions, [None] * max(len(questions), 1), snapshot)
            return _FINISHED
        waiting = list(self._replies)
        given = self._resume(questions)
        self._note_pauses(questions, waiting[: len(waiting) - len(self._replies)], snapshot)
        return given

    def _approve(self, questions: list[Any], snapshot: Any) -> None:
        """A trace seldom keeps the reply. To approve a tool that will not run does no harm."""
        # Each approval starts the recursion limit afresh.
        if self._approvals < _MOST_APPROVALS:
            self._approvals += 1
            self._replies += approval(questions, snapshot, self._target.live_tools)

    def _resume(self, questions: list[Any]) -> Any:
        if self._replies[0] is None or isinstance(self._replies[0], Command):
            return self._replies.pop(0)
        answered = questions[: len(self._replies)]
        # 0.4 and 0.5 forget an addressed reply when its node asks again, so there a lone question gets a plain one.
        addressed = len(questions) > 1 or any(hasattr(question, "id") for _, question in questions)
        if addressed and all(question_id(question) for _, question in answered):
            return Command(resume={question_id(question): self._replies.pop(0) for _, question in answered})
        # On 0.2.60, a reply can be addressed only to a task of the top graph, by the id in its namespace.
        if len(questions) > 1 and all(call.parent is self._recorder.root for call, _ in questions):
            return Command(resume={call.namespace.rpartition(":")[2]: self._replies.pop(0) for call, _ in answered})
        reply = self._replies.pop(0)
        # It also refuses a falsy `resume`, but takes the same write as an update.
        return Command(update=[("__resume__", reply)]) if questions and not reply else Command(resume=reply)

    def _note_pauses(self, questions: list[Any], replies: list[Any], snapshot: Any) -> None:
        """A question that gets no reply now is asked again, and is noted then."""
        asked = [(call.path, question.value, call) for call, question in questions]
        for (node, question, call), reply in zip(
            asked or [(self._static_pause(snapshot), None, None)], replies, strict=False
        ):
            resumes = isinstance(reply, Command) and reply.resume is not None
            self._recorder.add_pause(node, question, reply.resume if resumes else reply, call)

    def _static_pause(self, snapshot: Any) -> str:
        """The node that an `interrupt_before` or `interrupt_after` names. For one within a subgraph, the subgraph's."""
        before, after = self.graph.interrupt_before_nodes, self.graph.interrupt_after_nodes
        ran = [call.name for call in reversed(self._recorder.root.children)]
        named = [node for node in (snapshot.next if snapshot else ()) if before == "*" or node in before]
        named += [node for node in ran[:1] if after == "*" or node in after]
        return str(next(iter([*named, *ran]), ""))


def _describe_pause(questions: list[Any], snapshot: Any) -> str:
    if questions:
        call, question = questions[0]
        where = f'"{call.path}" asks {one_line(json_form(question.value), 200)}'
    else:
        where = f'the graph waits before "{snapshot.next[0]}"' if snapshot and snapshot.next else "a subgraph waits"
    return f"Paused with no reply left: {where}. Add one to Target(replies=...) or --replies."
