"""Whether the recorder can be trusted on the installed LangGraph, whose private names it leans on."""

import functools
import re
import threading
from contextvars import Context
from importlib.metadata import version

from caseflip._base.errors import warn

# The newest that the tests have passed on. Raise them after `make test` passes on a later one.
TESTED = {"langgraph": "1.3.6", "langchain-core": "1.9.8"}

_checking = threading.Lock()


def distrust() -> str | None:
    """Why no record can be trusted in this process, or None."""
    with _checking:
        return _checked()


@functools.cache
def _checked() -> str | None:
    if not newer_than_tested():
        return None
    # Here, since it needs the recorder that asks.
    from caseflip._graph.canary import flaw_in_record

    # An empty context keeps the graph apart from the case that is under way.
    if (flaw := Context().run(flaw_in_record)) is None:
        return None
    reason = our_fault("records a known graph wrongly", flaw)
    warn(reason)
    return reason


def newer_than_tested() -> list[str]:
    return [f"{name} {version(name)}" for name, tested in TESTED.items() if _numbers(version(name)) > _numbers(tested)]


def our_fault(what: str, flaw: str) -> str:
    pins = " ".join(f'"{name}<={tested}"' for name, tested in TESTED.items())
    return (
        f"caseflip {what} on {' and '.join(newer_than_tested())}: {flaw}. The fault is caseflip's, not your "
        f"agent's. Upgrade caseflip, or run: pip install {pins}"
    )


def _numbers(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", release)[:3]]
