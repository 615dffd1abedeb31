"""A node cache that lasts for one case, and reports its hits: they fire no callback.

Needs a langgraph that has node caching; 0.2.60 has none.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from langgraph.cache.base import BaseCache
from langgraph.cache.memory import InMemoryCache
from langgraph.types import Send

from caseflip._base.jsonform import json_form
from caseflip._graph.calls import Invocation, NodeCall
from caseflip._graph.recorder import Recorder
from caseflip._model.step import RETURNED

_GO_TO = "branch:to:"


class CaseCache(BaseCache[Any]):
    """Stands in for the graph's cache. Every case gets one, so it makes nothing until it is used."""

    def __init__(self, recorder: Recorder, replaced: Any) -> None:
        self._recorder = recorder
        self._replaced = replaced

    @cached_property
    def _entries(self) -> InMemoryCache[Any]:
        return InMemoryCache(serde=getattr(self._replaced, "serde", None))

    def get(self, keys: Sequence[Any]) -> dict[Any, Any]:
        parent = self._recorder.caller()
        found = self._entries.get(keys)
        hits = {key: writes for key, writes in found.items() if _was_given_a_cache(parent, _is_task(key))}
        # The cache is asked once a superstep, before its nodes start, so the latest call is of the one before.
        graph = parent.latest_graph or Invocation(None, ("", -1))
        step = next((child.step for child in reversed(parent.children) if child.invocation is graph), 0)
        for key, writes in hits.items():
            if _is_task(key):
                beside = next((child for child in reversed(parent.children) if child.is_task), None)
                invocation, its_step = (beside.invocation, beside.step) if beside else (Invocation(None, ("", -1)), 0)
                # Tasks share a superstep, and this one was asked for after all those so far.
                index = max((child.index for child in parent.children), default=())
                call = NodeCall(key[0][-1].rpartition(".")[2], None, parent, invocation, its_step)
                call.index, call.is_task = index, True
            else:
                call = NodeCall(key[0][-1], None, parent, graph, step + 1)
            _note_hit(call, writes)
        return hits

    def set(self, pairs: Mapping[Any, Any]) -> None:
        self._entries.set(pairs)

    def clear(self, namespaces: Sequence[Any] | None = None) -> None:
        self._entries.clear(namespaces)

    async def aget(self, keys: Sequence[Any]) -> dict[Any, Any]:
        return self.get(keys)

    async def aset(self, pairs: Mapping[Any, Any]) -> None:
        self.set(pairs)

    async def aclear(self, namespaces: Sequence[Any] | None = None) -> None:
        self.clear(namespaces)


def _is_task(key: Any) -> bool:
    """A key's namespace ends with the node's name, or for a @task with the function's."""
    return len(key[0]) == 2


def _was_given_a_cache(parent: NodeCall, is_task: bool) -> bool:
    """This cache reaches every subgraph, but a cache policy does nothing in one compiled without a cache."""
    graph = parent.invocation if is_task else parent.latest_graph
    return graph is None or graph.structure is None or graph.structure.caches


def _note_hit(call: NodeCall, writes: Any) -> None:
    call.wrote = json_form({channel: value for channel, value in writes if channel == RETURNED or _is_state(channel)})
    route = [value.node for _, value in writes if isinstance(value, Send)]
    route += [channel.removeprefix(_GO_TO) for channel, _ in writes if channel.startswith(_GO_TO)]
    fixed = call.structure.fixed_edges.get(call.name, []) if call.structure else []
    call.route = tuple(node for node in route if node not in fixed)


def _is_state(channel: str) -> bool:
    return not channel.startswith((_GO_TO, "__pregel", "join:"))
