"""Nodes that fail without raising: LangGraph cancels one that runs past its timeout, and raises outside it."""

from typing import Any

from caseflip._graph.calls import NodeCall

_HANDLER_IN_PATH = "node_error_handler"
# LangGraph's own text holds the elapsed time, which is new on each run.
_TIMED_OUT = "NodeTimeoutError: The node ran past its own timeout."


def is_node_timeout(error: BaseException) -> bool:
    # By name, since older versions have no such class.
    return type(error).__name__ == "NodeTimeoutError"


def note_timeout(parent: NodeCall, error: Any) -> None:
    """The error has reached the graph that `parent` runs. It is reported again at each level above."""
    if not any(inner.raised is error for inner in parent.descendants()):
        unfinished = [call for call in parent.children if call.name == error.node and _never_ended(call)]
        if call := min(unfinished, key=lambda call: call.started, default=None):
            call.raised, call.error = error, _TIMED_OUT


def is_handler(path: Any) -> bool:
    return _HANDLER_IN_PATH in path[2:]


def note_handler(handler: NodeCall, parent: NodeCall, path: Any) -> None:
    """An error handler's path begins with that of the node that failed. If that raised nothing, it timed out."""
    handler.handles = path[1] if isinstance(path[1], str) else ""
    for call in parent.children:
        beside = (call.invocation, call.step, call.index) == (handler.invocation, handler.step, handler.index)
        if beside and call.handles is None and handler.handles in ("", call.name) and _never_ended(call):
            call.raised, call.error = TimeoutError(), _TIMED_OUT


def _never_ended(call: NodeCall) -> bool:
    return call.wrote is None and call.raised is None
