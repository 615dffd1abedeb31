"""The store that a served graph's factory is given. The factory runs once, and yet each case has a store of its own."""

import copy
from collections.abc import Iterable
from typing import Any, cast

from langgraph.store.base import BaseStore, PutOp
from langgraph.store.memory import InMemoryStore

from caseflip._model.active import active_case

_KEY = "served store"


class FactoryStore(BaseStore):
    """Within a case it is the running case's store. What the factory writes is there when each case starts."""

    def __init__(self) -> None:
        self._seeded = InMemoryStore()
        self._seeds: list[PutOp] = []

    def for_case(self, from_setup: BaseStore | None) -> BaseStore:
        """The running case's store, which this one stands for from now on."""
        if (store := from_setup) is None:
            store = InMemoryStore()
            store.batch(copy.deepcopy(self._seeds))
        if active := active_case.get():
            active.scratch[_KEY] = store
        return store

    def batch(self, operations: Iterable[Any]) -> list[Any]:
        operations = list(operations)
        return self._store_for(operations).batch(operations)

    async def abatch(self, operations: Iterable[Any]) -> list[Any]:
        operations = list(operations)
        return await self._store_for(operations).abatch(operations)

    def _store_for(self, operations: list[Any]) -> BaseStore:
        if (active := active_case.get()) and _KEY in active.scratch:
            return cast(BaseStore, active.scratch[_KEY])
        self._seeds += [operation for operation in operations if isinstance(operation, PutOp)]
        return self._seeded
