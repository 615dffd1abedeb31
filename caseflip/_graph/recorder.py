"""Following one case through an unmodified graph, by LangChain's callbacks."""

import asyncio
from collections.abc import Iterator
from contextvars import ContextVar
from threading import get_ident
from time import perf_counter_ns
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tracers.context import register_configure_hook
from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand

from caseflip._base.jsonform import canonical, describe_error, json_form
from caseflip._graph import returns
from caseflip._graph.calls import Invocation, ModelCall, NodeCall
from caseflip._graph.structure import ROOT_STATE, Structure
from caseflip._graph.subgraphs import starting_graph
from caseflip._model.active import Abandoned, Position
from caseflip._model.events import ToolCall
from caseflip._model.step import RETURNED, START

Metadata = dict[str, Any] | None

_NAMESPACE = "langgraph_checkpoint_ns"
_FIRST_IN_NODE = "seq:step:1"
# What a lambda or a partial is called in a sync run. In an async one it has no name.
_NAMELESS = "RunnableCallable"


class Recorder(BaseCallbackHandler):
    """Builds the tree of node calls under `root`. Runs are keyed by their id's integer, which hashes faster."""

    run_inline = True
    raise_error = True
    # Asked before every event, and a property in the base class.
    ignore_chain = False

    def __init__(self, structure: Structure, is_async: bool) -> None:
        invocation = Invocation(structure, ("", 0))
        self.root = NodeCall("", None, None, invocation, 0, latest_graph=invocation)
        self.abandoned = False
        # What the graph returned; until then, the state as the latest node was given it.
        self.state: Any = None
        self._graph_run: int | None = None
        # Since the graph was last started or resumed: whether it paused, and each question with its asker.
        self.paused = False
        self.questions: dict[Any, tuple[NodeCall, Any]] = {}
        self._is_async = is_async
        self._owners: dict[int, NodeCall] = {}
        self._by_namespace: dict[Any, NodeCall] = {}
        self._invocations: dict[int, Invocation] = {}
        self._open_nodes: dict[int, NodeCall] = {}
        self._open_routers: dict[int, tuple[NodeCall, dict[Any, str]]] = {}
        self._open_models: dict[int, ModelCall] = {}
        self._open_tools: dict[int, tuple[NodeCall, ToolCall]] = {}
        self._paused_tools: list[tuple[NodeCall, ToolCall]] = []

    def caller(self) -> NodeCall:
        """The node whose code is running in this context."""
        metadata = (var_child_runnable_config.get() or {}).get("metadata") or {}
        return self._by_namespace.get(metadata.get(_NAMESPACE), self.root)

    def position(self) -> Position:
        return self.caller().position()

    def _owner(self, parent_run_id: UUID | None, metadata: Metadata) -> NodeCall:
        if self.abandoned:
            raise Abandoned
        # A runnable that is given its own callbacks loses its parent run, but not its context.
        return (
            (self._owners.get(parent_run_id.int) if parent_run_id else None)
            or self._by_namespace.get((metadata or {}).get(_NAMESPACE))
            or self.caller()
        )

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
        owner = self._owner(parent_run_id, metadata)
        if parent_run_id and metadata:
            name = name or _NAMELESS
            # Routers and inner runnables carry their node's metadata, and may share its name.
            if name == metadata.get("langgraph_node") and metadata.get(_NAMESPACE) != owner.namespace:
                call = self._by_namespace.get(metadata[_NAMESPACE])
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

    def _new_call(self, name: str, parent: NodeCall, graph_run: int, metadata: dict[str, Any]) -> NodeCall:
        invocation = parent.invocation
        if parent is not self.root:
            # A @task starts straight under its caller, with no graph between them.
            invocation = self._invocations.setdefault(graph_run, Invocation(None, ("", len(self._invocations))))
        path = metadata["langgraph_path"]
        index = () if isinstance(path[-1], str) and len(path) == 2 else tuple(_numbers(path))
        call = NodeCall(name, metadata[_NAMESPACE], parent, invocation, metadata["langgraph_step"], index)
        if index and isinstance(path[1], tuple | list):
            call.is_task = True
        self._by_namespace[call.namespace] = call
        return call

    def _note_subgraph(self, parent: NodeCall, run: int, structure: Structure, inputs: Any) -> None:
        if parent is not self.root:
            # Subgraphs that a node runs on a thread pool start in any order, so their inputs order them.
            pooled = not self._is_async and get_ident() != parent.thread
            order = canonical(json_form(inputs)) if pooled else "", len(self._invocations)
            parent.latest_graph = self._invocations[run] = Invocation(structure, order)

    def _attempt(self, call: NodeCall, run: int, inputs: Any) -> None:
        # After a Command to the parent graph, the parent's writers run under the node's name without its body.
        if call.handed_over:
            return
        self._open_nodes[run] = call
        call.attempts += 1
        if call.attempts > 1:
            call.error, call.raised, call.route = None, None, ()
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
        run = run_id.int
        if call := self._open_nodes.pop(run, None):
            call.microseconds += (perf_counter_ns() - call.started) // 1000
            _note_return(call, outputs)
        elif router := self._open_routers.pop(run, None):
            router[0].route += returns.destinations(outputs, router[1])
        elif run == self._graph_run:
            self.state, self._graph_run = outputs, None

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        call = self._open_nodes.pop(run_id.int, None)
        if call is None:
            return
        call.microseconds += (perf_counter_ns() - call.started) // 1000
        if isinstance(error, GraphInterrupt):
            self.paused |= call.parent is self.root
            for question in error.args[0] if error.args else ():
                # Each enclosing node reports the same question, after the one that asked it.
                self.questions.setdefault(getattr(question, "id", id(question)), (call, question))
        elif isinstance(error, ParentCommand):
            _note_handover(call, error.args[0])
        elif not isinstance(error, GraphBubbleUp | asyncio.CancelledError | Abandoned):
            call.raised = error
            if not any(inner.raised is cause for cause in _causes(error) for inner in call.descendants()):
                call.error = describe_error(error)

    def on_llm_start(
        self,
        serialized: Any,
        prompts: Any,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        metadata: Metadata = None,
        **_: Any,
    ) -> None:
        name = (metadata or {}).get("ls_model_name") or (serialized or {}).get("name") or "model"
        model = self._open_models[run_id.int] = ModelCall(str(name))
        self._owner(parent_run_id, metadata).models.append(model)

    def on_chat_model_start(self, serialized: Any, messages: Any, **details: Any) -> None:
        self.on_llm_start(serialized, messages, **details)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        if model := self._open_models.pop(run_id.int, None):
            _note_usage(model, response)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if model := self._open_models.pop(run_id.int, None):
            # A stream that its reader left was answered, and paid for.
            model.failed = isinstance(error, Exception)

    def on_tool_start(
        self,
        serialized: Any,
        input_str: str,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        metadata: Metadata = None,
        inputs: dict[str, Any] | None = None,
        **_: Any,
    ) -> None:
        owner = self._owners[run_id.int] = self._owner(parent_run_id, metadata)
        name = (serialized or {}).get("name") or "tool"
        injected = owner.structure.injected.get((owner.name, name), ()) if owner.structure else ()
        given = input_str if inputs is None else {key: value for key, value in inputs.items() if key not in injected}
        tool = ToolCall(name, json_form(given))
        self._open_tools[run_id.int] = owner, tool
        # A tool that paused to ask is run again with the reply, and is still one call.
        if (owner, tool) in self._paused_tools:
            self._paused_tools.remove((owner, tool))
        else:
            owner.tools.append(tool)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if isinstance(error, GraphInterrupt) and run_id.int in self._open_tools:
            self._paused_tools.append(self._open_tools[run_id.int])


def _note_return(call: NodeCall, returned: Any) -> None:
    if type(returned) is not dict:
        for command in returns.commands(returned):
            call.route += returns.destinations(command.goto, {})
    if call.name == START:
        return
    structure = call.structure
    if call.is_task or (structure and structure.state_keys is None):
        wrote = None
    elif structure and ROOT_STATE in (structure.state_keys or ()) and not returns.commands(returned):
        wrote = {} if returned is None else {ROOT_STATE: returned}
    else:
        wrote = returns.updates(returned)
    # Converted now: a later node may change these objects in place.
    call.wrote = json_form({RETURNED: returned} if wrote is None else wrote)


def _note_handover(call: NodeCall, command: Any) -> None:
    """A Command for the parent graph passes through the node that returned it, then the node that takes it."""
    call.handed_over = True
    call.wrote = json_form(returns.updates(command))
    if command.graph != command.PARENT:
        call.route = returns.destinations(command.goto, {})


def _note_usage(model: ModelCall, response: LLMResult) -> None:
    first = response.generations[0][0] if response.generations and response.generations[0] else None
    # Every candidate of one reply repeats the usage of the whole call.
    usage = getattr(getattr(first, "message", None), "usage_metadata", None)
    if usage:
        model.cached = usage.get("total_cost") == 0
        model.input_tokens, model.output_tokens = usage.get("input_tokens"), usage.get("output_tokens")
    elif isinstance(usage := (response.llm_output or {}).get("token_usage"), dict):
        model.input_tokens, model.output_tokens = usage.get("prompt_tokens"), usage.get("completion_tokens")


def _numbers(path: Any) -> Iterator[int]:
    for part in path:
        if isinstance(part, tuple | list):
            yield from _numbers(part)
        elif type(part) is int:
            yield part


def _causes(error: BaseException) -> list[BaseException]:
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    return chain


# A handler passed in the config would replace the graph's own on 0.2.60, and would miss a model that has its own.
recording: ContextVar[Recorder | None] = ContextVar("caseflip_recorder", default=None)
register_configure_hook(recording, inheritable=True)
