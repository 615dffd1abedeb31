"""What the user may say about two versions from git, checked."""

import os
import shutil
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from caseflip._base.errors import EvalError, suggestion
from caseflip._investigate.git import Repository


@dataclass(frozen=True)
class Remedies:
    prepare: str | None = None
    python: str | None = None
    old_target: str | None = None
    assume_same: tuple[str, ...] = ()

    @classmethod
    def of(cls, prepare: Any, python: Any, old_target: Any, assume_same: Any) -> "Remedies":
        if prepare is not None and not (isinstance(prepare, str) and prepare.strip()):
            raise EvalError(f'prepare must be a shell command, such as "make index", not {prepare!r}.')
        if old_target is not None and not (isinstance(old_target, str) and old_target.strip()):
            raise EvalError(f'old_target must be a text, such as "agent.py:graph", not {old_target!r}.')
        is_one = isinstance(assume_same, str) or not isinstance(assume_same, Iterable)
        paths = tuple(_text("assume_same", path) for path in ([assume_same] if is_one else assume_same))
        return cls(prepare, None if python is None else _interpreter(_text("python", python)), old_target, paths)

    def refuse_without_revision(self, **others: Any) -> None:
        if given := [name for name, value in (vars(self) | others).items() if value]:
            raise EvalError(f'{given[0]} needs a git revision, such as against="main". Two graphs have no files.')

    def assumed_in(self, repository: Repository, commit: str) -> list[str]:
        """`assume_same` from the repository's root. `commit` is the old version."""
        files = {*repository.tracked(), *repository.stored(commit)} if self.assume_same else set()
        known = {str(folder) for name in files for folder in PurePosixPath(name).parents}.union(files)
        return sorted({_from_root(path, repository.root, known) for path in self.assume_same})


def _text(option: str, path: Any) -> str:
    if not (isinstance(path, str | os.PathLike) and os.fspath(path)):
        raise EvalError(f"{option} takes a path, not {path!r}.")
    return os.path.expanduser(path)


def _interpreter(path: str) -> str:
    """Not resolved: an environment's Python is a link, and is that environment's only under its own name."""
    inside = os.pathsep.join(os.path.join(path, folder) for folder in ("bin", "Scripts", ""))
    if found := shutil.which("python", path=inside) if os.path.isdir(path) else shutil.which(path):
        return os.path.abspath(found)
    raise EvalError(
        f'There is no Python at "{path}". Name an environment or its program, such as .venv-old/bin/python.'
    )


def _from_root(path: str, root: Path, known: Collection[str]) -> str:
    """A shell completes a path from the working folder, and a verdict gives it from the root."""
    given = Path(os.path.abspath(path))
    for place in (given.parent.resolve() / given.name, Path(os.path.normpath(root / path))):
        if place.is_relative_to(root) and ((name := place.relative_to(root).as_posix()) in known or place.exists()):
            return name
    raise EvalError(f'assume_same names "{path}", which neither version has.{suggestion(path, known)}')
