"""Charging each call of a model, a tool or a retriever to the node that made it."""

from typing import Any
from uuid import UUID

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import GraphInterrupt, ParentCommand

from caseflip._base.jsonform import Json, describe_error
from caseflip._graph.calls import Invocation, NodeCall
from caseflip._graph.forms import arguments_form, timed_form
from caseflip._graph.meter import Metadata, Meter, ModelCall
from caseflip._graph.remote_tools import given_messages, runs_among, runs_of_provider
from caseflip._graph.retrievals import Searches
from caseflip._graph.structure import Structure
from caseflip._graph.tool_log import AskedCalls, ToolRun, last_messages
from caseflip._llm.outages import is_clients_outage
from caseflip._model.active import Abandoned, Position

NAMESPACE = "langgraph_checkpoint_ns"


class WorkRecorder(Meter):
    """The part of the Recorder that listens to models, tools and retrievers."""

    def __init__(self, structure: Structure) -> None:
        super().__init__()
        invocation = Invocation(structure, ("", 0))
        self.root = NodeCall("", None, None, invocation, 0)
        self.root.latest_graph = invocation
        self.abandoned = False
        self._owners: dict[int, NodeCall] = {}
        self._by_namespace: dict[Any, NodeCall] = {}
        # For the run of a tool, and each run inside it, that tool.
        self._within: dict[int, ToolRun] = {}
        self._paused_tools: list[tuple[NodeCall, ToolRun]] = []
        self._asked_ids: set[str | None] = set()
        self._searches = Searches()

    def caller(self) -> NodeCall:
        """The node whose code is running in this context."""
        metadata = (var_child_runnable_config.get() or {}).get("metadata") or {}
        return self._by_namespace.get(metadata.get(NAMESPACE), self.root)

    def position(self) -> Position:
        return self.caller().position()

    def _owner(self, parent_run_id: UUID | None, metadata: Metadata) -> NodeCall:
        if self.abandoned:
            raise Abandoned
        if not self._by_namespace:
            return self.root
        # A runnable that is given its own callbacks loses its parent run, but not its context.
        return (
            (self._owners.get(parent_run_id.int) if parent_run_id else None)
            or self._by_namespace.get((metadata or {}).get(NAMESPACE))
            or self.caller()
        )

    def _enclosing_tool(self, parent_run_id: UUID | None) -> ToolRun | None:
        if parent_run_id is None:
            parent_run_id = getattr((var_child_runnable_config.get() or {}).get("callbacks"), "parent_run_id", None)
        return self._within.get(parent_run_id.int) if parent_run_id else None

    def _forget_attempt(self, call: NodeCall) -> None:
        """The node starts anew. What its models asked for was never acted on, and its outages are being retried."""
        ran = {run.id for run in call.runs()}
        call.tools = [each for each in call.tools if isinstance(each, ToolRun) or each.calls[0][0] in ran]
        for retried in (call, *call.descendants()):
            retried.outage = None
            for model in retried.models:
                model.outage = None

    def _started(self, call: ModelCall, run: int, parent_run_id: UUID | None, metadata: Metadata) -> None:
        owner = self._owners[run] = self._owner(parent_run_id, metadata)
        owner.models.append(call)
        self._models.append(call)
        if self._within and (tool := self._enclosing_tool(parent_run_id)):
            self._within[run] = tool

    def _replied(self, run: int, message: Any, call: ModelCall) -> None:
        owner = self._owners[run]
        if call.provider_runs:
            owner.tools += runs_of_provider(owner, call, self._within.get(run))
        if request := AskedCalls.of(message, self._within.get(run)):
            self._asked_ids.update(id for id, _, _ in request.calls)
            latest = owner.tools[-1] if owner.tools else None
            # A model that wraps another gives the same reply twice.
            if not call.structured and not (isinstance(latest, AskedCalls) and latest.calls == request.calls):
                owner.tools.append(request)

    def _note_messages(self, call: NodeCall, wrote: dict[Any, Any]) -> None:
        """A node may answer a call without running a tool, and ask for one without a model that we can hear."""
        # A call and its result take two messages.
        if type(written := wrote["messages"]) is list and written[1:]:
            call.tools += runs_among(call, written, self._asked_ids)
        messages = last_messages(wrote)
        if answers := {each.tool_call_id: _content(each) for each in messages if isinstance(each, ToolMessage)}:
            call.answers = answers
        if messages and isinstance(asking := messages[0], AIMessage) and asking.tool_calls:
            heard = asking.tool_calls[0]["id"] in self._asked_ids
            if (
                not heard
                and not _ran_elsewhere(call, asking)
                and not _was_given(call, asking)
                and (request := AskedCalls.of(asking, call.within))
            ):
                self._asked_ids.update(id for id, _, _ in request.calls)
                call.tools.insert(0, request)

    def on_tool_start(
        self,
        serialized: Any,
        input_str: str,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        metadata: Metadata = None,
        inputs: dict[str, Any] | None = None,
        tool_call_id: str | None = None,
        **_: Any,
    ) -> None:
        try:
            owner = self._owners[run_id.int] = self._owner(parent_run_id, metadata)
            name = (serialized or {}).get("name") or "tool"
            arguments = input_str if inputs is None else _own_arguments(owner, name, inputs)
            run = ToolRun(name, arguments, tool_call_id, self._enclosing_tool(parent_run_id))
            self._within[run_id.int] = self._resumed(owner, run) or run
            if self._within[run_id.int] is run:
                owner.tools.append(run)
        except Exception as fault:
            self.fault = self.fault or fault

    def _resumed(self, owner: NodeCall, run: ToolRun) -> ToolRun | None:
        """A tool that paused to ask is run again with the reply, and is still one call."""
        for asker, paused in list(self._paused_tools):
            if asker is owner and (paused.name, paused.arguments) == (run.name, run.arguments):
                self._paused_tools.remove((asker, paused))
                paused.status = run.status
                return paused
        return None

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        try:
            if run := self._within.get(run_id.int):
                run.end(output)
        except Exception as fault:
            self.fault = self.fault or fault

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        try:
            if run := self._within.get(run_id.int):
                self._note_tool_error(self._owners[run_id.int], run, error)
        except Exception as fault:
            self.fault = self.fault or fault

    def on_retriever_start(
        self,
        serialized: Any,
        query: str,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        metadata: Metadata = None,
        **_: Any,
    ) -> None:
        try:
            owner = self._owners[run_id.int] = self._owner(parent_run_id, metadata)
            if search := self._searches.start(query, run_id, parent_run_id):
                tool = self._enclosing_tool(parent_run_id)
                search.follows, search.in_tool = tool or next(reversed(owner.runs()), None), tool is not None
                owner.searches.append(search)
        except Exception as fault:
            self.fault = self.fault or fault

    def on_retriever_end(self, documents: Any, *, run_id: UUID, **_: Any) -> None:
        try:
            self._searches.end(run_id, documents)
        except Exception as fault:
            self.fault = self.fault or fault

    def on_retriever_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._searches.end(run_id)

    def _note_tool_error(self, owner: NodeCall, run: ToolRun, error: BaseException) -> None:
        if isinstance(error, GraphInterrupt):
            run.status = "not_run"
            self._paused_tools.append((owner, run))
        elif isinstance(error, ParentCommand):
            run.end(error.args[0])
        elif isinstance(error, Exception):
            self.errors.append(error)
            run.fail(error)
            run.outage = describe_error(error) if is_clients_outage(error) else None


def _own_arguments(owner: NodeCall, tool: str, inputs: dict[str, Any]) -> Json:
    injected = owner.structure.injected.get((owner.name, tool), ()) if owner.structure else ()
    return arguments_form({key: value for key, value in inputs.items() if key not in injected})


def _content(message: ToolMessage) -> Json:
    return message.content if type(message.content) is str else timed_form(message)["content"]


def _was_given(call: NodeCall, message: AIMessage) -> bool:
    return any(getattr(each, "tool_calls", None) == message.tool_calls for each in given_messages(call))


def _ran_elsewhere(call: NodeCall, message: AIMessage) -> bool:
    runs = (run for node in (call, *call.descendants()) for run in node.runs())
    return any(run.remote and run.id == message.tool_calls[0]["id"] for run in runs)
