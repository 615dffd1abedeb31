"""The tree of node calls that one case made."""

from collections.abc import Iterator
from dataclasses import dataclass, field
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


@dataclass(slots=True, eq=False, repr=False)
class NodeCall:
    """One scheduled execution of a node, over all its attempts. The case itself is the nameless root."""

    name: str
    namespace: str | None
    parent: "NodeCall | None"
    invocation: Invocation
    step: int
    index: tuple[int, ...] = ()
    # For the root, the turn that is under way.
    turn: int = 0
    # The graph that this node belongs to, where that is known.
    structure: Structure | None = None
    # The graph that this node started last.
    latest_graph: Invocation | None = None
    children: list["NodeCall"] = field(default_factory=list)
    # Lists, not counters: a node's own threads may report at the same moment, and appending is atomic.
    models: list[ModelCall] = field(default_factory=list)
    tools: list[AskedCalls | ToolRun] = field(default_factory=list)
    searches: list[Search] = field(default_factory=list)
    # By the id of the call, what the tool messages that it wrote say.
    answers: dict[str, Json] | None = None
    # The tool whose code started this node's graph.
    within: ToolRun | None = None
    # For an error handler, the node that failed. Empty where a Send had started it.
    handles: str | None = None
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
    # The error of a provider's client that the node used without LangChain's models.
    outage: str | None = None

    def __post_init__(self) -> None:
        structure = self.invocation.structure
        if structure and (self.name in structure.nodes or self.name == START):
            self.structure = structure
        if self.parent is not None:
            self.turn = self.parent.turn
            self.parent.children.append(self)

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
