"""What can be known of a compiled graph without running it."""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from types import FunctionType, MethodType
from typing import Any

from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langgraph.pregel import Pregel

from caseflip._model.header import Edge, GraphShape
from caseflip._model.step import END, START

Graph = Any
ROOT_STATE = "__root__"
# What an agent is left to call when its middleware has only the async twin. Both just raise.
_MISSING_SYNC_HOOKS = ("AgentMiddleware.wrap_model_call", "AgentMiddleware.wrap_tool_call")


@dataclass(eq=False)
class Structure:
    """One graph's own nodes and edges. `state_keys` is None where there is no state, as for an @entrypoint."""

    nodes: list[str]
    caches: bool
    state_keys: frozenset[str] | None = None
    fixed_edges: dict[str, list[str]] = field(default_factory=dict)
    possible_edges: dict[str, list[str]] = field(default_factory=dict)
    # For each node, its routers by the name that their runs carry, each with its path map.
    routers: dict[str, dict[str, dict[Any, str]]] = field(default_factory=dict)
    # For each node whose router fires no callback, where that router may lead.
    silent_routes: dict[str, set[str]] = field(default_factory=dict)
    # By node and tool, the arguments that a ToolNode fills in itself. 0.2.60 reports them with the model's.
    injected: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    inner: dict[str, "Structure"] = field(default_factory=dict)

    @classmethod
    def of(cls, graph: Graph, outer: tuple[Graph, ...] = ()) -> "Structure":
        nodes = [name for name in graph.nodes if name != START]
        structure = cls(nodes, caches=getattr(graph, "cache", None) is not None)
        if hasattr(graph, "builder"):
            structure._read_builder(graph.builder)
        for name, subgraph in _subgraphs(graph).items():
            # A node may call the graph that it belongs to.
            if not any(subgraph is enclosing for enclosing in (*outer, graph)):
                structure.inner[name] = cls.of(subgraph, (*outer, graph))
        return structure

    def _read_builder(self, builder: Any) -> None:
        self.state_keys = frozenset(getattr(builder, "channels", [ROOT_STATE]))
        joins = {(source, target) for sources, target in getattr(builder, "waiting_edges", ()) for source in sources}
        for source, target in sorted(builder.edges | joins):
            self.fixed_edges.setdefault(source, []).append(target)
        for source, branches in builder.branches.items():
            for branch in branches.values():
                run_name = getattr(branch.path, "config", {}).get("run_name") or branch.path.get_name()
                self.routers.setdefault(source, {})[run_name] = branch.ends or {}
                self.possible_edges.setdefault(source, []).extend((branch.ends or {}).values())
                if getattr(branch.path, "trace", True) is False:
                    ends = (branch.ends or {}).values() or [*self.nodes, END]
                    self.silent_routes.setdefault(source, set()).update(ends)
        for name, node in builder.nodes.items():
            self.possible_edges.setdefault(name, []).extend(node.ends or ())
            for tool, arguments in getattr(node.runnable, "tool_to_state_args", {}).items():
                self.injected[name, tool] = [*arguments, node.runnable.tool_to_store_arg[tool]]

    def shape(self) -> GraphShape:
        nodes: dict[str, str | None] = {}
        edges: set[Edge] = set()
        for parent, graph in self.levels(None):
            prefix = f"{parent}/" if parent else ""
            nodes |= {prefix + name: parent for name in graph.nodes}
            for chosen, table in ((False, graph.fixed_edges), (True, graph.possible_edges)):
                edges |= {
                    Edge(prefix + source, prefix + target, chosen)
                    for source, targets in table.items()
                    for target in targets
                    if target == END or target in graph.nodes
                }
        return GraphShape(dict(sorted(nodes.items())), sorted(edges))

    def levels(self, parent: str | None) -> Iterator[tuple[str | None, "Structure"]]:
        yield parent, self
        for name, inner in self.inner.items():
            yield from inner.levels(f"{parent}/{name}" if parent else name)


def _subgraphs(graph: Graph) -> dict[str, Graph]:
    # get_subgraphs() finds those that a function calls, and passes over those compiled with checkpointer=False.
    found = dict(graph.get_subgraphs())
    found |= {name: node.bound for name, node in graph.nodes.items() if isinstance(node.bound, Pregel)}
    return {name: subgraph for name, subgraph in found.items() if isinstance(subgraph, Pregel)}


def sees_only_state(graph: Graph) -> bool:
    """Whether there is no checkpointer, and every node and router is a function of the state alone."""
    functions = [getattr(part, "func", None) or getattr(part, "afunc", None) for part in _parts(graph)]
    return not graph.checkpointer and all(
        isinstance(function, FunctionType) and len(inspect.signature(function).parameters) == 1
        for function in functions
    )


def needs_async(graph: Graph) -> bool:
    """Whether some part runs only under `ainvoke`. Trying one way and then the other would repeat side effects."""
    if type(graph.checkpointer).__name__.startswith("Async"):
        return True
    seen = {id(graph): graph}
    waiting = [graph]
    while waiting:
        part = waiting.pop()
        if _is_async_only(part):
            return True
        fresh = {id(inner): inner for inner in _parts(part) if id(inner) not in seen}
        seen |= fresh
        waiting += fresh.values()
    return False


def _is_async_only(part: Any) -> bool:
    if not isinstance(part, Runnable):
        return getattr(part, "__qualname__", "") in _MISSING_SYNC_HOOKS
    held = vars(part)
    if isinstance(part, Pregel):
        return any(getattr(node, "timeout", None) is not None for node in part.nodes.values())
    if isinstance(part, BaseTool):
        return held.get("coroutine") is not None and held.get("func") is None
    return held.get("afunc") is not None and held.get("func") is None


def _parts(part: Any) -> list[Any]:
    if isinstance(part, Pregel):
        branches = getattr(getattr(part, "builder", None), "branches", {})
        routers = [branch.path for named in branches.values() for branch in named.values()]
        return [*(node.bound for node in part.nodes.values()), *routers, *_subgraphs(part).values()]
    if not isinstance(part, Runnable):
        return _enclosed(part)
    parts = []
    for held in vars(part).values():
        items = held.values() if isinstance(held, dict) else held if isinstance(held, list | tuple) else [held]
        parts += [item for item in items if isinstance(item, Runnable | FunctionType | MethodType)]
    return parts


def _enclosed(function: Any) -> list[Any]:
    """create_agent keeps its middleware in nested closures, and nowhere else."""
    if not str(function.__module__).startswith("langchain."):
        return []
    held = []
    for cell in getattr(function, "__closure__", None) or ():
        with suppress(ValueError):
            held.append(cell.cell_contents)
    return [item for item in held if isinstance(item, FunctionType | MethodType)]
