"""Noticing that cases write to a store that they share."""

from collections.abc import Iterable
from typing import Any

from langgraph.store.base import PutOp

from caseflip._base.errors import warn

_WRITES = ("put", "aput", "delete", "adelete")


class SharedStore:
    """Stands in for the graph's store, and hands everything on to it."""

    def __init__(self, store: Any) -> None:
        self._store = store
        self._written = False
        self._warned = False
        self._cases = 0

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # A tool's schema checks the class of the store that it is given.
        return type(self._store)

    def __getattr__(self, name: str) -> Any:
        self._written |= name in _WRITES
        return getattr(vars(self)["_store"], name)

    def batch(self, operations: Iterable[Any]) -> Any:
        return self._store.batch(self._noted(operations))

    def abatch(self, operations: Iterable[Any]) -> Any:
        return self._store.abatch(self._noted(operations))

    def _noted(self, operations: Iterable[Any]) -> list[Any]:
        listed = list(operations)
        self._written |= any(isinstance(operation, PutOp) for operation in listed)
        return listed

    def case_ended(self) -> None:
        """Warns here and not in the node, where a warning that is turned into an error would fail the case."""
        self._cases += 1
        if self._written and self._cases > 1 and not self._warned:
            self._warned = True
            warn(
                "Cases write to a store that they share, so a result may depend on the cases before it. "
                'Give each its own: Target(setup=lambda case, repeat: {"store": InMemoryStore()}).'
            )
