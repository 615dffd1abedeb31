"""The environment variables of the programs that run in a copy."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from caseflip._investigate.versions.recipe import Recipe
from caseflip._investigate.versions.relocating import Relocation
from caseflip._investigate.versions.roles import is_environment


def with_python(environment: Mapping[str, str], python: str) -> dict[str, str]:
    """As if its environment were activated."""
    programs = Path(python).parent
    if not is_environment(programs.parent):
        return dict(environment)
    path = os.pathsep.join(filter(None, [str(programs), environment.get("PATH")]))
    return {**environment, "PATH": path, "VIRTUAL_ENV": str(programs.parent)}


def preparing_environment(recipe: Recipe, python: str | None, root: Path, copy: Path) -> dict[str, str]:
    """A path into the working tree leads into the copy, and so does an import of the installed project."""
    relocation = Relocation(root, copy)

    def moved(value: str) -> str:
        is_a_path = os.path.isabs(value) and os.pathsep not in os.path.splitdrive(value)[1]
        is_ours = is_a_path and not any(map(is_environment, [Path(value), *Path(value).parents]))
        return relocation.moved(value) if is_ours else value

    own = [place for place in recipe.own_search_path if place] + list(map(str, relocation.sources(recipe.entry)))
    environment = {name: moved(value) for name, value in recipe.environment.items()}
    environment |= {"PYTHONPATH": relocation.python_path(recipe.environment, own), "PWD": str(copy)}
    return with_python(environment, python or sys.executable)
