"""What a case's graph is started with, besides its input."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from caseflip._base.errors import EvalError
from caseflip._graph.structure import Graph

# LangGraph's own default is 25 in one release and 10,007 in another, and an endless loop may be spending money.
RECURSION_LIMIT = 200
# create_agent binds this limit itself, so it is not the user's choice.
_PREBUILT_LIMIT = 9_999


@dataclass(frozen=True, slots=True)
class Opening:
    """Cases may share one, so nothing in it is changed."""

    config: dict[str, Any]
    # The other arguments of `stream`.
    options: dict[str, Any]
    replies: Sequence[Any]
    needs_thread: bool

    @classmethod
    def of(cls, graph: Graph, given: dict[str, Any], context: Any, replies: Any, reads_config: bool) -> "Opening":
        if not isinstance(replies, list | tuple):
            raise EvalError(f"replies must be a list, not {type(replies).__name__}.")
        bound = graph.config or {}
        # 0.2.60 drops the graph's bound values when the caller brings any.
        configurable = {**bound.get("configurable", {}), **given.get("configurable", {})}
        limit = given.get("recursion_limit") or bound.get("recursion_limit")
        if not limit or (limit == _PREBUILT_LIMIT and "recursion_limit" not in given):
            limit = RECURSION_LIMIT
        config = {**given, "configurable": configurable, "recursion_limit": limit}
        config.pop("thread_id", None)
        options: dict[str, Any] = {"stream_mode": [], "output_keys": graph.output_channels}
        if context is not None:
            options["context"] = context
        needs_thread = reads_config or bool(graph.checkpointer) or "thread_id" in configurable or "thread_id" in given
        return cls(config, options, replies, needs_thread)
