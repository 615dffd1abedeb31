"""A temporary copy of the project: first the old version, and later any mix of the old and today's."""

import filecmp
import itertools
import os
import shutil
from collections.abc import Iterable, Sequence, Set
from contextlib import suppress
from pathlib import Path, PurePosixPath

from caseflip._base.errors import EvalError
from caseflip._base.fingerprint import file_digest
from caseflip._investigate.edits import ChangedFile, Edit
from caseflip._investigate.git import Repository

# An ignored file or folder up to this size is copied, so that what one version writes there does not reach the other.
_MOST_COPIED_BYTES = 20 * 10**6
_MOST_COPIED_FILES = 500
# What a run leaves behind is no edit, even where git does not ignore it.
_LITTER = (".pyc", ".log", ".out", ".partial", ".lock")


class Workspace:
    """`outputs` are the files that the investigation itself writes."""

    def __init__(self, repository: Repository, commit: str, scratch: Path, outputs: Sequence[Path]) -> None:
        self.root = repository.root
        self.copy = scratch / "copy" / self.root.name
        self._kept = scratch / "kept"
        self._outputs = outputs
        self._old = set(repository.copy_out(commit, self.copy))
        self._new = {name for name in repository.working_files() if name in self._old or not self._is_litter(name)}
        self._ignored = [name for name in repository.ignored() if not self._is_litter(name)]
        self._tracked = self._old | set(repository.tracked())
        names = (name for name in self._old | self._new if self.root / name not in outputs)
        self._changed = sorted(name for name in names if not self._is_same(name))
        self.adopted: list[str] = []
        self._shown: dict[str, bytes | Path | None] = {}
        for name in self._ignored:
            self._share(name)

    @property
    def is_unchanged(self) -> bool:
        return not self._changed

    def lacks(self, name: str) -> bool:
        return not os.path.lexists(self.copy / name)

    def adopt(self, names: Iterable[str]) -> None:
        """Give every version today's form of these files: they belong to the eval, and not to the agent."""
        for name in set(names) & set(self._changed) & self._new:
            _place(self.root / name, self.copy / name)
            self._changed.remove(name)
            self.adopted.append(name)

    def old_form_of(self, path: Path) -> Path | None:
        """Where the old version has other contents for a file of the working tree."""
        name = path.relative_to(self.root).as_posix() if path.is_relative_to(self.root) else None
        return self.copy / name if name and name in self._old and not self._is_same(name) else None

    def digests(self) -> dict[str, str | None]:
        """Of each of today's files that differs from the old one."""
        return {name: _entry_digest(self.root / name) for name in [*self._changed, *self.adopted]}

    def may_be_made_by_a_run(self) -> list[str]:
        return [name for name in self._changed if name not in self._tracked and not name.endswith(".py")]

    def settings_digests(self) -> dict[str, str | None]:
        """Of the ignored .env files, which often name the model."""
        names = [name for name in self._ignored if PurePosixPath(name).name.startswith(".env")]
        return {name: _entry_digest(self.root / name) for name in names}

    def changed_files(self) -> list[ChangedFile]:
        """Both forms of each are set aside now, since the user may go on editing and the copy will be rewritten."""
        return [
            ChangedFile(
                name,
                self._keep(self.copy, name, "old") if name in self._old else None,
                self._keep(self.root, name, "new") if name in self._new else None,
            )
            for name in self._changed
        ]

    def show(self, files: Sequence[ChangedFile], undone: Set[Edit]) -> None:
        """Make the copy today's version with these edits undone."""
        contents = {file.name: file.without(undone) for file in files}
        # Removals first: a file may take the place of a folder.
        for name in sorted(contents, key=lambda name: contents[name] is not None):
            if name not in self._shown or self._shown[name] != contents[name]:
                self._write(self.copy / name, contents[name])
        self._shown = contents

    def _write(self, path: Path, content: bytes | Path | None) -> None:
        if content is None:
            with suppress(OSError):
                path.unlink()
                # Python would take an empty folder for a package.
                for folder in itertools.takewhile(lambda folder: folder != self.copy, path.parents):
                    folder.rmdir()
            return
        if not path.parent.resolve().is_relative_to(self.copy):
            raise EvalError(f"{path.parent.relative_to(self.copy)} is a link out of the copy.")
        if isinstance(content, Path):
            _place(content, path)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

    def _keep(self, folder: Path, name: str, side: str) -> Path:
        _place(folder / name, kept := self._kept / side / name)
        return kept

    def _is_litter(self, name: str) -> bool:
        is_output = self.root / name in self._outputs
        return is_output or name.endswith(_LITTER) or "__pycache__" in PurePosixPath(name).parts

    def _is_same(self, name: str) -> bool:
        old, new = self.copy / name, self.root / name
        if name not in self._old or name not in self._new:
            # A file that git has stopped tracking, and now ignores, was not deleted.
            return name in self._old and new.is_file()
        if old.is_symlink() or new.is_symlink():
            return _entry_digest(old) == _entry_digest(new)
        return filecmp.cmp(old, new, shallow=False)

    def _share(self, name: str) -> None:
        source, target = self.root / name, self.copy / name
        if os.path.lexists(target):
            if source.is_dir() and target.is_dir() and not target.is_symlink():
                for inner in source.iterdir():
                    self._share(f"{name}/{inner.name}")
            return
        # A link in the old version may lead back into the working tree, where nothing may be made.
        if not target.parent.resolve().is_relative_to(self.copy) or not (source.is_file() or source.is_dir()):
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_symlink() or not _is_small(source):
            # Windows lets few users make links.
            with suppress(OSError):
                target.symlink_to(source, target_is_directory=source.is_dir())
                return
        # What cannot be read here, the agent cannot read either.
        with suppress(OSError):
            if source.is_dir():
                shutil.copytree(source, target, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
            else:
                shutil.copy2(source, target)


def _is_small(path: Path) -> bool:
    entries = [path, *itertools.islice(path.rglob("*"), _MOST_COPIED_FILES)] if path.is_dir() else [path]
    return len(entries) <= _MOST_COPIED_FILES and sum(entry.lstat().st_size for entry in entries) <= _MOST_COPIED_BYTES


def _place(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    # Never written through: the target may be a link.
    target.unlink(missing_ok=True)
    shutil.copy2(source, target, follow_symlinks=False)


def _entry_digest(path: Path) -> str | None:
    return os.readlink(path) if path.is_symlink() else file_digest(path)
