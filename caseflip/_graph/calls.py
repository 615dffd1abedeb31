"""The tree of node calls that one case made."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from caseflip._base.jsonform import Json
from caseflip._graph.meter import ModelCall
from caseflip._graph.retrievals import Search
from caseflip._graph.structure import Structure
from caseflip._graph.tool_log import AskedCalls, ToolRun
from caseflip._model.active import Position
from caseflip._model.step import START


@dataclass(slots=True, eq=False)
class Invocation:
    """One run of one graph. `order` places it among the graphs that the same node ran."""

    structure: Structure | None
    order: tuple[str, int]


class NodeCall:
    """One scheduled execution of a node, over all its attempts. The case itself is the nameless root.

    Most calls keep most of these defaults. A dataclass would copy each one into every call.
    """

    index: tuple[int, ...] = ()
    # For the root, the turn that is under way.
    turn = 0
    # The graph that this node belongs to, where that is known.
    structure: Structure | None = None
    # The graph that this node started last.
    latest_graph: Invocation | None = None
    # By the id of the call, what the tool messages that it wrote say.
    answers: dict[str, Json] | None = None
    # The tool whose code started this node's graph.
    within: ToolRun | None = None
    # For an error handler, the node that failed. Empty where a Send had started it.
    handles: str | None = None
    attempts = 0
    microseconds = 0
    started = 0
    thread = 0
    is_task = False
    handed_over = False
    inputs: Any = None
    wrote: dict[str, Json] | None = None
    route: tuple[str, ...] = ()
    error: str | None = None
    raised: BaseException | None = None
    # The error of a provider's client that the node used without LangChain's models.
    outage: str | None = None

    def __init__(
        self, name: str, namespace: str | None, parent: "NodeCall | None", invocation: Invocation, step: int
    ) -> None:
        self.name, self.namespace, self.parent = name, namespace, parent
        self.invocation, self.step = invocation, step
        self.children: list[NodeCall] = []
        # Lists, not counters: a node's own threads may report at the same moment, and appending is atomic.
        self.models: list[ModelCall] = []
        self.tools: list[AskedCalls | ToolRun] = []
        self.searches: list[Search] = []
        structure = invocation.structure
        if structure and (name in structure.nodes or name == START):
            self.structure = structure
        if parent is not None:
            self.turn = parent.turn
            parent.children.append(self)

    @property
    def path(self) -> str:
        return "/".join(name for name, _, _ in self.position())

    def position(self) -> Position:
        return () if self.parent is None else (*self.parent.position(), (self.name, self.step, self.index))

    def place(self) -> tuple[Any, ...]:
        # By name within a superstep: parallel nodes start and finish in any order, and a path must not show which.
        # A node's error handler runs in the superstep of the node, but after it.
        is_handler = self.handles is not None
        return self.turn, self.invocation.order, self.step, is_handler, self.name, self.handles, self.index

    def descendants(self) -> Iterator["NodeCall"]:
        for child in self.children:
            yield child
            yield from child.descendants()

    def runs(self) -> list[ToolRun]:
        return [event for event in self.tools if isinstance(event, ToolRun)]
