"""The tree of node calls that one case made, and the steps that it is stored as."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from caseflip._base.jsonform import Json, json_form
from caseflip._graph.structure import Structure
from caseflip._model.active import Position
from caseflip._model.draft import Draft
from caseflip._model.events import ToolCall
from caseflip._model.messages import messages_in
from caseflip._model.step import END, RETURNED, START, Usage, total

# A node's error handler runs in the superstep of the node, but after it.
_ERROR_HANDLER = "__error_handler__"


@dataclass(slots=True)
class ModelCall:
    model: str
    input_tokens: int | None = None
    output_tokens: int | None = None
    failed: bool = False
    cached: bool = False


@dataclass(slots=True, eq=False)
class Invocation:
    """One run of one graph. `order` places it among the graphs that the same node ran."""

    structure: Structure | None
    order: tuple[str, int]


@dataclass(slots=True, eq=False, repr=False)
class NodeCall:
    """One scheduled execution of a node, over all its attempts. The case itself is the nameless root."""

    name: str
    namespace: str | None
    parent: "NodeCall | None"
    invocation: Invocation
    step: int
    index: tuple[int, ...] = ()
    # The graph that this node belongs to, where that is known.
    structure: Structure | None = None
    # The graph that this node started last.
    latest_graph: Invocation | None = None
    children: list["NodeCall"] = field(default_factory=list)
    # Lists, not counters: a node's own threads may report at the same moment, and appending is atomic.
    models: list[ModelCall] = field(default_factory=list)
    tools: list[ToolCall] = field(default_factory=list)
    attempts: int = 0
    microseconds: int = 0
    started: int = 0
    thread: int = 0
    is_task: bool = False
    handed_over: bool = False
    inputs: Any = None
    wrote: dict[str, Json] | None = None
    route: tuple[str, ...] = ()
    error: str | None = None
    raised: BaseException | None = None

    def __post_init__(self) -> None:
        structure = self.invocation.structure
        if structure and (self.name in structure.nodes or self.name == START):
            self.structure = structure
        if self.parent is not None:
            self.parent.children.append(self)

    def position(self) -> Position:
        return () if self.parent is None else (*self.parent.position(), (self.name, self.step, self.index))

    def descendants(self) -> Iterator["NodeCall"]:
        for child in sorted(self.children, key=_place):
            yield child
            yield from child.descendants()


def _place(call: NodeCall) -> tuple[Any, ...]:
    # By name within a superstep: parallel nodes start and finish in any order, and a path must not show which.
    return call.invocation.order, call.step, call.name.startswith(_ERROR_HANDLER), call.name, call.index


def write_steps(root: NodeCall, draft: Draft) -> None:
    """The steps, tool calls and usage of a case whose ending the draft already holds."""
    _StepWriter(root, draft).finish()


class _StepWriter:
    def __init__(self, root: NodeCall, draft: Draft) -> None:
        self._draft = draft
        self._models: list[ModelCall] = list(root.models)
        self._tools: list[ToolCall] = list(root.tools)
        self._fanned_out = False
        self._any_error = False
        self._caught_beside_others = False
        self._add_children(root, "", 0)

    def finish(self) -> None:
        draft = self._draft
        if self._tools:
            draft.set_tools(self._tools)
        if self._models and (usage := _usage(self._models)).calls:
            draft.set_usage(usage)
        if self._caught_beside_others or (self._fanned_out and self._any_error and draft.result.status != "ok"):
            # How far the other branches had come when one failed is down to timing.
            draft.mark_unsteady()

    def _add_children(self, parent: NodeCall, prefix: str, depth: int) -> None:
        superstep, last, fanned_out, failed = 0, None, False, False
        # Taken apart as it is read, so that no cycle is left for the collector to find.
        calls, parent.children = sorted(parent.children, key=_place), []
        for call in calls:
            moment = call.invocation.order, call.step, call.name.startswith(_ERROR_HANDLER)
            if call.name != START:
                fanned_out |= moment == last
                superstep += moment != last
                last = moment
            if call.raised is not None:
                self._any_error = True
                failed |= not call.is_task
            if call.name != START or call.route or call.models or call.tools or call.error:
                self._add(call, prefix, depth, superstep)
            if call.children:
                self._add_children(call, f"{prefix}{call.name}/", depth + 1)
        if self._any_error:
            fanned_out = fanned_out or any(map(_fans_out, calls))
            self._fanned_out |= fanned_out
            # A subgraph's error ends that subgraph even when the node around it carries on.
            self._caught_beside_others |= depth > 0 and fanned_out and failed

    def _add(self, call: NodeCall, prefix: str, depth: int, superstep: int) -> None:
        models = None
        if paid := call.models and [model for model in call.models if not model.cached]:
            self._models += paid
            names = sorted({model.model for model in paid})
            models = {name: _usage([model for model in paid if model.model == name]) for name in names}
        if call.tools:
            self._tools += _in_requested_order(call)
        self._draft.add_step(
            prefix + call.name,
            superstep,
            call.microseconds,
            depth=depth,
            asked=call.index if call.is_task else None,
            attempts=call.attempts,
            wrote=_state_writes(call, call.wrote) if call.wrote else None,
            route=[prefix + node for node in call.route] if prefix else call.route,
            error=call.error,
            cut_short=call.wrote is None and call.name != START,
            models=models,
            tool_calls=len(call.tools),
        )


def _fans_out(call: NodeCall) -> bool:
    structure = call.invocation.structure
    following = (*call.route, *(structure.fixed_edges.get(call.name, ()) if structure else ()))
    return call.is_task or len(following) - following.count(END) > 1


def _state_writes(call: NodeCall, returned: dict[str, Json]) -> dict[str, Json]:
    """LangGraph drops the keys that a node returns and the state does not have."""
    known = call.structure.state_keys if call.structure else None
    if known is None or known.issuperset(returned):
        return returned
    return {key: value for key, value in returned.items() if key in known or key == RETURNED}


def _usage(calls: list[ModelCall]) -> Usage:
    """A call that the provider refused has no usage to be unknown."""
    paid = [call for call in calls if not call.cached]
    answered = [call for call in paid if not call.failed] or paid
    return Usage(
        len(paid),
        total([call.input_tokens for call in answered]),
        total([call.output_tokens for call in answered]),
    )


def _in_requested_order(call: NodeCall) -> list[ToolCall]:
    """A tool node starts its tools in threads, so only the model's request has an order that holds."""
    tools = list(call.tools)
    messages = messages_in(json_form(call.inputs)) if len(tools) > 1 else []
    requested = [
        ToolCall(request.get("name", ""), request.get("args"))
        for request in (messages[-1].get("tool_calls") or () if messages else ())
        if isinstance(request, dict)
    ]
    ordered = []
    for request in requested:
        if request in tools:
            ordered.append(tools.pop(tools.index(request)))
    return ordered + tools
