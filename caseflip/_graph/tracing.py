"""Keeping cases off LangSmith, whatever the environment says."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import Context, copy_context
from typing import Any

import langsmith
from langsmith.utils import tracing_is_enabled

# With either of these set, LangChain raises on every call once tracing is off.
_LEGACY_VARIABLES = ("LANGCHAIN_TRACING", "LANGCHAIN_HANDLER")

_lock = threading.Lock()
_undo = ExitStack()
_users = 0


@contextmanager
def tracing_allowed(allowed: bool) -> Iterator[None]:
    if allowed:
        yield
    else:
        with _off_in_every_thread(), langsmith.tracing_context(enabled=False):
            yield


@contextmanager
def _off_in_every_thread() -> Iterator[None]:
    """A thread that a node starts has none of our context. Evaluations may overlap, so the last one restores."""
    global _users
    with _lock:
        _users += 1
        if _users == 1:
            _undo.callback(_set_default, _default())
            _undo.callback(
                os.environ.update, {name: os.environ.pop(name) for name in _LEGACY_VARIABLES if name in os.environ}
            )
            _set_default(False)
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _undo.close()


def _default() -> Any:
    """Only a private name tells "as the environment says" from on and off. Without it, keep what is in effect."""
    in_effect = Context().run(tracing_is_enabled)
    return getattr(sys.modules.get("langsmith._internal._context"), "_GLOBAL_TRACING_ENABLED", in_effect)


def _set_default(enabled: Any) -> None:
    # configure() also changes the caller's context, which is not ours to change.
    copy_context().run(langsmith.configure, enabled=enabled)
