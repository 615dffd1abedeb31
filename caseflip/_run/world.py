"""What a Target's `setup` gives one case."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from langgraph.store.base import BaseStore

from caseflip._base.errors import EvalError, listing, suggestion
from caseflip._graph.target import Target

_SETTINGS = ("config", "context", "replies", "user")
_KEYS = (*_SETTINGS, "store", "observe")


class World(NamedTuple):
    # With the case's own settings in place of the usual ones.
    target: Target
    store: Any = None
    observe: Callable[[], Any] | None = None


def world_of(given: Any, target: Target) -> World:
    """A slip in what `setup` returns is the same for every case, so it ends the run."""
    if given is None:
        return World(target)
    if not isinstance(given, Mapping):
        raise EvalError(
            f"setup must return a dict, or a context manager of one, not {type(given).__name__}. "
            "A function that yields needs @contextmanager or @asynccontextmanager."
        )
    if unknown := [key for key in given if key not in _KEYS]:
        raise EvalError(
            f"setup returned the key {listing(unknown)}. Its keys may be {listing(_KEYS)}."
            + suggestion(str(unknown[0]), _KEYS)
        )
    store, observe = given.get("store"), given.get("observe")
    if not (store is None or isinstance(store, BaseStore)):
        raise EvalError(f'The "store" from setup must be a LangGraph store, not {type(store).__name__}.')
    if not (observe is None or callable(observe)):
        raise EvalError(f'The "observe" from setup must be a function of no arguments, not {type(observe).__name__}.')
    return World(dataclasses.replace(target, **{key: given[key] for key in _SETTINGS if key in given}), store, observe)
