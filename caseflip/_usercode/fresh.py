"""Importing a user's files afresh in a process that has imported them before."""

import contextlib
import importlib
import sys
from collections.abc import Iterable, Iterator
from types import ModuleType

from caseflip._base.ownership import own_modules


def forget_modules(names: Iterable[str]) -> dict[str, ModuleType]:
    """Make the next import of each read its file again. Returns the modules as they were."""
    forgotten = {name: sys.modules.pop(name) for name in names}
    importlib.invalidate_caches()
    return forgotten


class OwnImports:
    """One graph's copies of the modules that are not installed, and its import path.

    So an edit counts without a restart, and old/agent.py and new/agent.py each get their own prompts.py.
    """

    def __init__(self) -> None:
        self._modules: dict[str, ModuleType] = {}
        self._search_path = list(sys.path)

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        modules = _swap_own_modules(self._modules)
        settings = list(sys.path), sys.dont_write_bytecode
        # A compiled file is matched by the second and the size, so it would hide a quick, small edit.
        sys.path[:], sys.dont_write_bytecode = self._search_path, True
        try:
            yield
        finally:
            self._modules, self._search_path = _swap_own_modules(modules), list(sys.path)
            sys.path[:], sys.dont_write_bytecode = settings


def _swap_own_modules(incoming: dict[str, ModuleType]) -> dict[str, ModuleType]:
    outgoing = forget_modules(own_modules())
    sys.modules.update(incoming)
    return outgoing
