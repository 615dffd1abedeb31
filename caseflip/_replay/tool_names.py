"""Catching a name in a cassette's `tools` that is mistyped or a plain function's, before that runs for real."""

import gc
from collections.abc import Collection, Iterable
from typing import Any

from langchain_core.tools import BaseTool

from caseflip._base.errors import EvalError, listing, suggestion

MAKE_IT_A_TOOL = "A cassette cannot stand in for a plain function. Give it @tool, and call it with invoke()."


def in_tool_nodes(graph: Any) -> set[str]:
    graphs = [graph, *(inner for _, inner in graph.get_subgraphs(recurse=True))]
    runnables = [node.bound for one in graphs for node in getattr(one, "nodes", {}).values()]
    # A tool node with fallbacks is wrapped.
    nodes = (getattr(runnable, "__dict__", {}).get("runnable", runnable) for runnable in runnables)
    return {name for node in nodes for name in getattr(node, "tools_by_name", ())}


def in_this_process() -> dict[str, list[BaseTool]]:
    """By name. A node may call a tool itself, and then only the garbage collector knows of it."""
    tools: dict[str, list[BaseTool]] = {}
    for held in gc.get_objects():
        if BaseTool in type(held).__mro__:
            tools.setdefault(str(vars(held).get("name")), []).append(held)
    return tools


def no_such_tool(names: Iterable[str], known: Collection[str], advice: str = "") -> EvalError:
    first = min(names)
    offered = f" The tools are {listing(sorted(known))}.{suggestion(first, known)}" if known else ""
    return EvalError(f'The cassette is to record the tool "{first}", and no tool has that name.{offered}{advice}')
