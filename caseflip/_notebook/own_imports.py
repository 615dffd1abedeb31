"""Importing a user's files afresh in a kernel that has imported them before."""

import contextlib
import importlib
import os
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

# Loaded a second time, their classes would no longer be the ones that caseflip knows.
_NEVER_RELOADED = ("caseflip", "langgraph", "langchain_core", "__main__", "__mp_main__")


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
        importlib.invalidate_caches()
        try:
            yield
        finally:
            self._modules, self._search_path = _swap_own_modules(modules), list(sys.path)
            sys.path[:], sys.dont_write_bytecode = settings


def _swap_own_modules(incoming: dict[str, ModuleType]) -> dict[str, ModuleType]:
    own = [name for name, module in list(sys.modules.items()) if _is_own(name, module)]
    outgoing = {name: sys.modules.pop(name) for name in own}
    sys.modules.update(incoming)
    return outgoing


def _is_own(name: str, module: object) -> bool:
    held = getattr(module, "__dict__", {})
    # A folder with no __init__.py has no file, and would hand out the modules that it remembers.
    folders = getattr(held.get("__spec__"), "submodule_search_locations", None)
    place = held.get("__file__") or next(iter(folders or ()), None)
    if not isinstance(place, str) or not os.path.isabs(place) or name.partition(".")[0] in _NEVER_RELOADED:
        return False
    if held.get("__file__") and not place.endswith(".py"):
        return False
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(place).parts)
    return not is_installed and not Path(place).is_relative_to(sysconfig.get_path("stdlib"))
