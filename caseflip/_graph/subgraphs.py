"""Which graph a node has just started. It may have been built or chosen a moment ago."""

import inspect
from weakref import WeakKeyDictionary

from langgraph.pregel import Pregel

from caseflip._graph.structure import Graph, Structure

# From here to the graph, through the handler and the callback manager. Further up is the graph around the node.
_FRAMES_TO_THE_GRAPH = 6

_structures: WeakKeyDictionary[Graph, Structure] = WeakKeyDictionary()


def starting_graph() -> Structure | None:
    """For an inline `on_chain_start`. LangGraph tells it only a name, but the graph itself is the caller."""
    frame = inspect.currentframe()
    for _ in range(_FRAMES_TO_THE_GRAPH):
        if frame is None:
            break
        if frame.f_code.co_name in ("stream", "astream") and isinstance(graph := frame.f_locals.get("self"), Pregel):
            if graph not in _structures:
                _structures[graph] = Structure.of(graph)
            return _structures[graph]
        frame = frame.f_back
    return None
