"""A value from a notebook's parameter cell, or from the environment variable that takes its place."""

import contextlib
import dataclasses
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from caseflip._base.errors import EvalError
from caseflip._notebook.kernel import launch_folder
from caseflip._usercode.loading import load_object
from caseflip._usercode.project import split_project


@dataclasses.dataclass(frozen=True)
class Parameter:
    """A value, and the folder that a relative path in it starts from."""

    name: str
    value: Any
    base: Path

    @classmethod
    def of(cls, name: str, given: Any) -> "Parameter":
        if typed := os.environ.get(f"CASEFLIP_{name}"):
            return cls(f"CASEFLIP_{name}", typed, launch_folder())
        return cls(name, given, Path.cwd())

    @property
    def is_text(self) -> bool:
        return isinstance(self.value, str | os.PathLike)

    @property
    def is_from_environment(self) -> bool:
        return self.name.startswith("CASEFLIP_")

    def shown(self, base: Path) -> str:
        """With any file's path starting from `base`."""
        if not self.is_text:
            return self.name
        text: str = os.fspath(self.value)
        if self.names_a_run or self.path.is_file():
            return shown_path(self.path, base)
        where, colon, name = text.rpartition(":")
        is_file = where.endswith((".py", ".json")) or os.sep in where
        return shown_path(dataclasses.replace(self, value=where).path, base) + colon + name if is_file else text

    @property
    def path(self) -> Path:
        return Path(self.base, os.path.expanduser(self.value)).resolve()

    @property
    def names_a_run(self) -> bool:
        """A path with no `:NAME` after it, other than a langgraph.json."""
        if not self.is_text or self._names_a_project:
            return False
        _, colon, name = os.fspath(self.value).rpartition(":")
        return not (colon and name.replace(".", "_").isidentifier()) and self.path.suffix != ".py"

    @property
    def _names_a_project(self) -> bool:
        # A run may be saved under any name, .json included.
        project = split_project(os.fspath(self.value))
        return project is not None and (project[1] is not None or project[0].name.startswith("langgraph"))

    def count(self) -> Any:
        """`evaluate` refuses whatever is no count."""
        return int(self.value) if isinstance(self.value, str) and self.value.isdecimal() else self.value

    def is_on(self) -> bool:
        word = str(self.value).lower()
        if word not in ("true", "1", "false", "0", "none"):
            raise EvalError(f"{self.name} must be True or False, not {self.value!r}.")
        return word in ("true", "1")

    def load_graph(self) -> Any:
        from caseflip._run.targets import target_named

        return self.load(target_named)

    def load(self, loader: Callable[[str], Any] = load_object) -> Any:
        if not self.is_text:
            return self.value
        with contextlib.chdir(self.base):
            try:
                return loader(os.path.expanduser(self.value))
            except EvalError as error:
                raise EvalError(f"{self.name}: {error}\nA relative path starts from {self.base}.") from error


def shown_path(path: Path, base: Path) -> str:
    # Relative, so that it can be pasted into a parameter, and holds no one's home folder.
    try:
        return Path(os.path.relpath(path, base)).as_posix()
    except ValueError:
        return str(path)
