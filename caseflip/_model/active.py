"""The case that the calling code is running for. It follows threads and tasks that LangGraph starts."""

import threading
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from caseflip._model.case import Case

# For each node that the caller is inside, outermost first: its name, superstep and index among Sends.
Position = tuple[tuple[str, int, tuple[int, ...]], ...]


@dataclass(eq=False)
class ActiveCase:
    """One execution of one case: its graph first, then its scorers."""

    case: Case
    repeat: int
    # Where in the graph the caller is, the same on every run. Empty outside any node.
    position: Callable[[], Position] = tuple
    # Whether a cassette answers or records its model calls.
    has_cassette: bool = False
    # The scorer that is running, or None while the graph is.
    scorer: str | None = None
    # Set by whoever learns that the result cannot be trusted, even if the graph swallows their exception.
    unmeasured: str | None = None
    # Set by whoever learns that the case has failed, even if the graph swallows their exception.
    error: str | None = None
    # Given each HTTP request of the case before it is sent, as an `Outgoing`. It raises to stop the request.
    on_request: Callable[[Any], None] | None = None
    # State that lives as long as this execution, such as how far a script has been played.
    scratch: dict[str, Any] = field(default_factory=dict)


active_case: ContextVar[ActiveCase | None] = ContextVar("caseflip_active_case", default=None)

# Set once this process has walked away from a case, whose node may never return.
work_abandoned = threading.Event()


class Abandoned(BaseException):
    """Ends a case that nobody waits for any more. Not an Exception, so that no retry or fallback catches it."""
