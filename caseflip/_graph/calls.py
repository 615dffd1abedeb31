"""The tree of node calls that one case made, and the steps that it is stored as."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from caseflip._base.jsonform import Json, json_form
from caseflip._graph.structure import Structure
from caseflip._model.active import Position
from caseflip._model.edits import History
from caseflip._model.messages import messages_in
from caseflip._model.result import END, RETURNED, START, Row, total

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
    tools: list[Row] = field(default_factory=list)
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


class Flattened:
    """A tree of calls as the fields of a stored result."""

    def __init__(self, root: NodeCall) -> None:
        self._steps: list[Row] = []
        self._microseconds: list[int] = []
        self._models: list[ModelCall] = list(root.models)
        self._tools: list[Row] = list(root.tools)
        self._history = History()
        self._fanned_out = False
        self._any_error = False
        self._caught_beside_others = False
        self._add_children(root, "", 0)

    def fields(self, ended_well: bool) -> Row:
        fields: Row = {"steps": self._steps, "microseconds": self._microseconds}
        if self._tools:
            fields["tools"] = self._tools
        calls, input_tokens, output_tokens = _usage(self._models) if self._models else (0, 0, 0)
        if calls:
            fields |= {"model_calls": calls, "input_tokens": input_tokens, "output_tokens": output_tokens}
        if self._caught_beside_others or (self._fanned_out and self._any_error and not ended_well):
            # How far the other branches had come when one failed is down to timing.
            fields["unsteady"] = True
        return fields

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
        step: Row = {"node": prefix + call.name, "superstep": superstep}
        if depth:
            step["depth"] = depth
        if call.is_task:
            step["asked"] = list(call.index)
        if call.attempts != 1:
            step["attempts"] = call.attempts
        if call.wrote:
            step["wrote"] = _state_writes(call, call.wrote)
            self._history.pack(step)
        if call.route:
            step["route"] = sorted([prefix + node for node in call.route] if prefix else call.route)
        if call.error:
            step["error"] = call.error
        elif call.wrote is None and call.name != START:
            step["cut_short"] = True
        if paid := call.models and [model for model in call.models if not model.cached]:
            self._models += paid
            names = sorted({model.model for model in paid})
            step["models"] = {name: _usage([model for model in paid if model.model == name]) for name in names}
        if call.tools:
            tools = _in_requested_order(call)
            self._tools += tools
            step["tool_calls"] = len(tools)
        self._steps.append(step)
        self._microseconds.append(call.microseconds)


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


def _usage(calls: list[ModelCall]) -> list[int | None]:
    """Calls, input tokens and output tokens. A call that the provider refused has no usage to be unknown."""
    paid = [call for call in calls if not call.cached]
    answered = [call for call in paid if not call.failed] or paid
    return [
        len(paid),
        total([call.input_tokens for call in answered]),
        total([call.output_tokens for call in answered]),
    ]


def _in_requested_order(call: NodeCall) -> list[Row]:
    """A tool node starts its tools in threads, so only the model's request has an order that holds."""
    tools = list(call.tools)
    messages = messages_in(json_form(call.inputs)) if len(tools) > 1 else []
    requested = [
        {"name": request.get("name"), "arguments": request.get("args")}
        for request in (messages[-1].get("tool_calls") or () if messages else ())
        if isinstance(request, dict)
    ]
    ordered = []
    for request in requested:
        if request in tools:
            ordered.append(tools.pop(tools.index(request)))
    return ordered + tools
