"""Telling the user's own code, which changes between runs, from what is installed."""

import functools
import os
import sys
import sysconfig
from pathlib import Path

# Loaded a second time, their classes would no longer be the ones that caseflip knows.
_NEVER_RELOADED = ("caseflip", "langgraph", "langchain_core", "__main__", "__mp_main__")
PACKAGE = Path(__file__).parents[1]
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


# Asked for each of some thousand modules, several times in a run.
@functools.cache
def is_installed(file: str) -> bool:
    path = Path(file)
    return (
        file.startswith("<frozen")
        or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
        or path.is_relative_to(_STANDARD_LIBRARY)
        or path.is_relative_to(PACKAGE)
    )


def own_modules() -> list[str]:
    """The imported modules of the user's that can be imported afresh."""
    return [name for name, module in list(sys.modules.items()) if _is_reloadable(name, module)]


def _is_reloadable(name: str, module: object) -> bool:
    held = getattr(module, "__dict__", {})
    if not (place := held.get("__file__")):
        # A folder with no __init__.py has no file, and would hand out the modules that it remembers.
        place = next(iter(getattr(held.get("__spec__"), "submodule_search_locations", None) or ()), None)
    if not isinstance(place, str) or is_installed(place) or name.partition(".")[0] in _NEVER_RELOADED:
        return False
    return os.path.isabs(place) and (not held.get("__file__") or place.endswith(".py"))
