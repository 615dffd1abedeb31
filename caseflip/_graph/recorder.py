"""Following one case through an unmodified graph, by LangChain's callbacks."""

import asyncio
from contextvars import ContextVar
from threading import get_ident
from time import perf_counter_ns
from typing import Any
from uuid import UUID

from langchain_core.tracers.context import register_configure_hook
from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand

from caseflip._base.jsonform import canonical, describe_error
from caseflip._graph import failures, returns
from caseflip._graph.calls import Invocation, NodeCall
from caseflip._graph.forms import StateForms, seconds_spent, timed_form
from caseflip._graph.meter import Metadata, Meter
from caseflip._graph.node_work import NAMESPACE, WorkRecorder
from caseflip._graph.steps import StepWriter, path_and_tools
from caseflip._graph.structure import ROOT_STATE, Structure
from caseflip._graph.subgraphs import starting_graph
from caseflip._graph.versions import distrust
from caseflip._llm.outages import causes, is_clients_outage
from caseflip._llm.transport.as_langchain import is_unreported, report
from caseflip._llm.transport.outgoing import Outgoing
from caseflip._llm.transport.watch import watchers
from caseflip._model.active import Abandoned, ActiveCase
from caseflip._model.conversation import likely_pairing, true_pairing
from caseflip._model.draft import Draft
from caseflip._model.events import LoggedPause, ToolCall
from caseflip._model.messages import estimate_tokens, messages_in
from caseflip._model.step import RETURNED, START

_FIRST_IN_NODE = "seq:step:1"
# What a lambda or a partial is called in a sync run. In an async one it has no name.
_NAMELESS = "RunnableCallable"


class Recorder(WorkRecorder):
    """Builds the tree of node calls under `root`, and writes it into a result."""

    # How many calls to a model have come, in this process, from threads and tasks whose own case had ended.
    stray_calls = 0

    def __init__(self, structure: Structure, is_async: bool, is_timed: bool = False) -> None:
        super().__init__(structure)
        self._stray_calls_before = Recorder.stray_calls
        # What the graph returned; until then, the state as the latest node was given it.
        self.state: Any = None
        self._final_messages: list[dict[str, Any]] = []
        self._graph_run: int | None = None
        # Since the graph was last started or resumed: whether it paused, and each question with its asker.
        self.paused = False
        self.questions: dict[Any, tuple[NodeCall, Any]] = {}
        self._pauses: list[tuple[LoggedPause, NodeCall | None]] = []
        self._is_async = is_async
        self._invocations: dict[int, Invocation] = {}
        self._open_nodes: dict[int, NodeCall] = {}
        self._open_routers: dict[int, tuple[NodeCall, dict[Any, str]]] = {}
        self.form = StateForms(is_timed).form
        self._spent_before = seconds_spent() if is_timed else 0

    @property
    def turn(self) -> int:
        return self.root.turn

    def next_turn(self) -> None:
        self.root.turn += 1

    def latest_turn(self) -> tuple[list[str], list[ToolCall]]:
        """The path and the tool calls of the turn that has just ended."""
        return path_and_tools([call for call in self.root.children if call.turn == self.turn])

    def add_pause(self, node: str, question: Any, reply: Any, asker: NodeCall | None = None) -> None:
        pause = LoggedPause(node=node, question=timed_form(question), reply=timed_form(reply), turn=self.turn)
        self._pauses.append((pause, asker))

    def own_seconds(self) -> float:
        """The time that recording has taken since a timed case began."""
        return seconds_spent() - self._spent_before

    def write_state(self, draft: Draft) -> None:
        try:
            draft.set_state(form := self.form(self.state))
            if messages := messages_in(form):
                _note_pairing(draft, self.state, messages)
                self._final_messages = messages
        except Exception as fault:
            self.fault = self.fault or fault

    def write(self, draft: Draft, active: ActiveCase) -> list[int]:
        """Complete a draft that holds the case's state and ending. Returns the number of tool calls in each turn."""
        writer = StepWriter(self.root, draft)
        if Recorder.stray_calls != self._stray_calls_before:
            writer.watched["stray_calls"] = True
        try:
            writer.write(self._pauses)
            if outage := self.outage() or (writer.outages and min(writer.outages)):
                draft.set_unmet_call(outage)
            if self._final_messages and not draft.result.input_tokens:
                draft.set_estimated_tokens(estimate_tokens(self._final_messages))
        except Exception as fault:
            self.fault = self.fault or fault
        if self.fault is not None:
            active.unmeasured = (
                f"caseflip could not record this case ({describe_error(self.fault)}). The fault is caseflip's, not "
                "your agent's. Please report it, with your versions of langgraph and langchain-core."
            )
        active.unmeasured = distrust() or active.unmeasured
        return writer.tool_calls_by_turn

    def on_chain_start(
        self,
        serialized: Any,
        inputs: Any,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        tags: list[str] | None = None,
        metadata: Metadata = None,
        name: str | None = None,
        **_: Any,
    ) -> None:
        try:
            owner = self._owner(parent_run_id, metadata)
            if self._within and parent_run_id and (tool := self._within.get(parent_run_id.int)):
                self._within[run_id.int] = tool
            if parent_run_id and metadata:
                name = name or _NAMELESS
                # Routers and inner runnables carry their node's metadata, and may share its name.
                if name == metadata.get("langgraph_node") and metadata.get(NAMESPACE) != owner.namespace:
                    call = self._by_namespace.get(metadata[NAMESPACE])
                    owner = call or self._new_call(name, owner, parent_run_id.int, metadata)
                    self._attempt(owner, run_id.int, inputs)
                elif parent_run_id.int in self._open_nodes and _FIRST_IN_NODE not in (tags or ()):
                    self._note_router(owner, run_id.int, name, tags or [])
                elif structure := starting_graph():
                    self._note_subgraph(owner, run_id.int, structure, inputs)
            elif owner is self.root and self._graph_run is None:
                self._graph_run = run_id.int
            elif structure := starting_graph():
                self._note_subgraph(owner, run_id.int, structure, inputs)
            self._owners[run_id.int] = owner
        except Exception as fault:
            self.fault = self.fault or fault

    def _new_call(self, name: str, parent: NodeCall, graph_run: int, metadata: dict[str, Any]) -> NodeCall:
        invocation = parent.invocation
        if parent is not self.root:
            # A @task starts straight under its caller, with no graph between them.
            invocation = self._invocations.setdefault(graph_run, Invocation(None, ("", len(self._invocations))))
        path = metadata["langgraph_path"]
        call = NodeCall(name, metadata[NAMESPACE], parent, invocation, metadata["langgraph_step"])
        # The path of a node that an edge started is a marker and its name.
        if len(path) != 2 or not isinstance(path[1], str):
            call.index = _numbers(path)
            call.is_task = bool(call.index) and isinstance(path[1], tuple | list)
            if failures.is_handler(path):
                failures.note_handler(call, parent, path)
        if self._within:
            call.within = self._within.get(graph_run)
        self._by_namespace[call.namespace] = call
        return call

    def _note_subgraph(self, parent: NodeCall, run: int, structure: Structure, inputs: Any) -> None:
        if parent is not self.root:
            # Subgraphs that a node runs on a thread pool start in any order, so their inputs order them.
            pooled = not self._is_async and get_ident() != parent.thread
            order = canonical(timed_form(inputs)) if pooled else "", len(self._invocations)
            parent.latest_graph = self._invocations[run] = Invocation(structure, order)

    def _attempt(self, call: NodeCall, run: int, inputs: Any) -> None:
        # After a Command to the parent graph, the parent's writers run under the node's name without its body.
        if call.handed_over:
            return
        self._open_nodes[run] = call
        call.attempts += 1
        if call.attempts > 1:
            call.error, call.raised, call.route = None, None, ()
            self._forget_attempt(call)
        if call.parent is self.root and not call.index:
            self.state = inputs
        call.inputs = inputs
        call.thread = get_ident()
        call.started = perf_counter_ns()

    def _note_router(self, call: NodeCall, run: int, name: str, tags: list[str]) -> None:
        if structure := call.structure:
            path_map = structure.routers.get(call.name, {}).get(name)
        else:
            # With no path map to read, the router's own answer stands for the route.
            path_map = None if "langsmith:hidden" in tags or call.is_task or name == "_write" else {}
        if path_map is not None:
            self._open_routers[run] = call, path_map

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        try:
            run = run_id.int
            if call := self._open_nodes.pop(run, None):
                call.microseconds += (perf_counter_ns() - call.started) // 1000
                self._note_return(call, outputs)
            elif router := self._open_routers.pop(run, None):
                router[0].route += returns.destinations(outputs, router[1])
            elif run == self._graph_run:
                self.state, self._graph_run = outputs, None
        except Exception as fault:
            self.fault = self.fault or fault

    def _note_return(self, call: NodeCall, returned: Any) -> None:
        commands = () if type(returned) is dict else returns.commands(returned)
        for command in commands:
            if command.goto:
                call.route += returns.destinations(command.goto, {})
        if call.name == START:
            return
        structure = call.structure
        keys = structure.state_keys if structure else ()
        if call.is_task or keys is None:
            wrote = None
        elif ROOT_STATE in keys and not commands:
            wrote = {} if returned is None else {ROOT_STATE: returned}
        else:
            wrote = returns.updates(returned)
        # Converted now: a later node may change these objects in place.
        call.wrote = self.form({RETURNED: returned} if wrote is None else wrote)
        if wrote and "messages" in wrote:
            self._note_messages(call, wrote)
        # Only the order of several tools is still read from it, and a long case would hold every state that it had.
        if not call.tools[1:]:
            call.inputs = None

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        try:
            if failures.is_node_timeout(error) and (owner := self._owners.get(run_id.int)):
                failures.note_timeout(owner, error)
            if call := self._open_nodes.pop(run_id.int, None):
                call.microseconds += (perf_counter_ns() - call.started) // 1000
                self._note_raise(call, error)
        except Exception as fault:
            self.fault = self.fault or fault

    def _note_raise(self, call: NodeCall, error: BaseException) -> None:
        if isinstance(error, GraphInterrupt):
            self.paused |= call.parent is self.root
            for question in error.args[0] if error.args else ():
                # Each enclosing node reports the same question, after the one that asked it.
                self.questions.setdefault(question_id(question) or id(question), (call, question))
        elif isinstance(error, ParentCommand):
            _note_handover(call, error.args[0])
        elif not isinstance(error, GraphBubbleUp | asyncio.CancelledError | Abandoned):
            self.errors.append(error)
            call.raised = error
            if not any(inner.raised is cause for cause in causes(error) for inner in call.descendants()):
                call.error = describe_error(error)
                call.outage = call.error if is_clients_outage(error) else None


def question_id(question: Any) -> str | None:
    """What a reply to this interrupt is addressed to. langgraph 0.4 and 0.5 have another name for it, and 0.2 none."""
    return getattr(question, "id", None) or getattr(question, "interrupt_id", None)


def _note_pairing(draft: Draft, state: Any, forms: list[dict[str, Any]]) -> None:
    """Which call a tool result answers is stored only where the names and the order would mislead."""
    if any(len(form.get("tool_calls") or ()) > 1 or "invalid_tool_calls" in form for form in forms):
        held: Any = state.get("messages") if isinstance(state, dict) else getattr(state, "messages", state)
        likely, true = likely_pairing(forms), true_pairing(list(held))
        if true != likely and len(true) == len(likely):
            draft.set_pairing(true)


def _note_handover(call: NodeCall, command: Any) -> None:
    """A Command for the parent graph passes through the node that returned it, then the node that takes it."""
    call.handed_over = True
    call.wrote = timed_form(returns.updates(command))
    if command.graph != command.PARENT:
        call.route = returns.destinations(command.goto, {})


def _numbers(path: Any) -> tuple[int, ...]:
    numbers: tuple[int, ...] = ()
    for part in path:
        if type(part) is int:
            numbers += (part,)
        elif isinstance(part, tuple | list):
            numbers += _numbers(part)
    return numbers


# A handler passed in the config would replace the graph's own on 0.2.60, and would miss a model that has its own.
recording: ContextVar[Recorder | None] = ContextVar("caseflip_recorder", default=None)
register_configure_hook(recording, inheritable=True)
_metering: ContextVar[Meter | None] = ContextVar("caseflip_meter", default=None)
register_configure_hook(_metering, inheritable=True)


def _count(request: Outgoing) -> None:
    """A call that no LangChain model reports goes to the same handlers."""
    recorder = request.context.get(recording)
    if recorder and recorder.abandoned and not recorder.timed_out:
        # A worker that one case started may go on to serve the next, and must not be stopped.
        Recorder.stray_calls += is_unreported(request)
    elif meter := recorder or request.context.get(_metering):
        report(request, meter)


# First, so that a call is counted before a cassette answers it.
watchers.insert(0, _count)


class SideMeter(Meter):
    """Counts the model calls within its `with` apart from the agent's, as for a simulated user or a judge."""

    def __enter__(self) -> "SideMeter":
        self._recorded, self._counted = recording.set(None), _metering.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _metering.reset(self._counted)
        recording.reset(self._recorded)
