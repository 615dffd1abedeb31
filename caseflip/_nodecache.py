"""A node cache that lasts for one case, and reports its hits: they fire no callback.

Needs a langgraph that has node caching; 0.2.60 has none.
"""

from collections.abc import Sequence
from typing import Any

from langgraph.cache.memory import InMemoryCache
from langgraph.types import Send

from caseflip._calls import NodeCall
from caseflip._jsonform import json_form
from caseflip._recorder import Recorder
from caseflip._records import RETURNED

_GO_TO = "branch:to:"


class CaseCache(InMemoryCache[Any]):
    def __init__(self, recorder: Recorder, serde: Any) -> None:
        super().__init__(serde=serde)
        self._recorder = recorder

    def get(self, keys: Sequence[Any]) -> dict[Any, Any]:
        parent = self._recorder.caller()
        hits = {
            key: writes
            for key, writes in super().get(keys).items()
            if _was_given_a_cache(parent, _is_task(key))
        }
        # The cache is asked once a superstep, before its nodes start, so the latest call is of the one before.
        latest = parent.children[-1] if parent.children else parent
        for key, writes in hits.items():
            _note_hit(parent, latest, key, writes)
        return hits


def _is_task(key: Any) -> bool:
    """A key's namespace ends with the node's name, or for a @task with the function's."""
    return len(key[0]) == 2


def _was_given_a_cache(parent: NodeCall, is_task: bool) -> bool:
    """This cache reaches every subgraph, but a cache policy does nothing in one compiled without a cache."""
    blueprint = parent.invocation.blueprint if is_task else parent.inner_blueprint
    return blueprint is None or blueprint.caches


def _note_hit(parent: NodeCall, latest: NodeCall, key: Any, writes: Any) -> None:
    name = key[0][-1].rpartition(".")[2] if _is_task(key) else key[0][-1]
    call = NodeCall(name, None, parent, latest.invocation, latest.step + (not _is_task(key)))
    call.wrote = json_form(
        {channel: value for channel, value in writes if channel == RETURNED or _is_state(channel)}
    )
    route = [value.node for _, value in writes if isinstance(value, Send)]
    route += [channel.removeprefix(_GO_TO) for channel, _ in writes if channel.startswith(_GO_TO)]
    fixed = call.blueprint.fixed_edges.get(name, []) if call.blueprint else []
    call.route = tuple(node for node in route if node not in fixed)


def _is_state(channel: str) -> bool:
    return not channel.startswith((_GO_TO, "__pregel", "join:"))
