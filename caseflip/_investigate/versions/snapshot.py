"""The files of both versions, set aside once at the start. Nothing runs here, and the user may go on editing."""

import filecmp
import hashlib
import os
from collections.abc import Collection
from pathlib import Path

from caseflip._base.errors import EvalError
from caseflip._base.fingerprint import file_digest
from caseflip._base.git import GitFailed
from caseflip._investigate.edits import is_executable
from caseflip._investigate.git import EXECUTABLE, LINK, SUBMODULE, Repository, Stored, renames
from caseflip._investigate.versions.roles import is_left_by_a_run, is_litter
from caseflip._investigate.versions.tree import Text, Tree, covers, entry_of
from caseflip._sets.source import is_lfs_pointer

_LONGEST_POINTER = 1024


class Snapshot:
    """`old` and `new` say where each file lies. An unchanged file lies in the same place for both.

    `outputs` are the names that the investigation itself writes. What cannot be rebuilt is refused, unless it is
    `assumed`: the old version then has today's.
    """

    def __init__(
        self,
        repository: Repository,
        commit: str,
        scratch: Path,
        outputs: Collection[str],
        assumed: Collection[str],
    ) -> None:
        self._scratch, self._assumed = scratch, assumed
        self._old_tree, self._new_tree = Tree(scratch / "old"), Tree(scratch / "new")
        self._root = repository.root
        self._old_tree.show({})
        self.tracked = set(repository.tracked())
        self.ignored = [name for name in repository.ignored() if not is_litter(name)]
        self.old: dict[str, Path] = {}
        self.new: dict[str, Path] = {}
        for name in repository.working_files():
            if name in self.tracked or not (name in outputs or is_litter(name) or is_left_by_a_run(name)):
                self._take_today(name)
        self._take_old(repository, commit, "")
        names = (self.old.keys() | self.new.keys()).difference(outputs)
        self.changed = sorted(name for name in names if self.old.get(name) != self.new.get(name))
        # For each file of today's that had another name, that name.
        self.renamed = renames(self._only(self.old, self.new), self._only(self.new, self.old), scratch / "renames")

    def digest(self, name: str) -> str | None:
        """Of today's form."""
        if (path := self.new.get(name)) is None:
            return None
        return os.readlink(path) if path.is_symlink() else f"{file_digest(path)}{'x' * is_executable(path)}"

    def _only(self, side: dict[str, Path], other: dict[str, Path]) -> dict[str, Path]:
        return {name: side[name] for name in self.changed if name not in other and not side[name].is_symlink()}

    def _take_today(self, name: str) -> None:
        source = self._root / name
        if not (source.is_symlink() or os.access(source, os.R_OK)):
            raise EvalError(f"Cannot read {source}, and each version needs a copy of it. Make it readable.")
        self.new[name] = self._new_tree.put(name, entry_of(source))
        if not source.is_symlink():
            # As after a checkout, so that `make` takes it for newer than anything built from it.
            self._new_tree.touch(name)

    def _take_old(self, repository: Repository, commit: str, prefix: str) -> None:
        left_out, has_modes = repository.left_out(), repository.tracks_modes()
        unlike: dict[str, Stored] = {}
        for path, stored in repository.stored(commit).items():
            name = prefix + path
            if path in left_out:
                continue
            if stored.mode == SUBMODULE:
                self._take_submodule(repository.nested(path), stored.id, name)
                continue
            # A file that git has stopped tracking, and now ignores, was not deleted.
            if name not in self.new and repository.holds(path):
                self._take_today(name)
            if name in self.new and _is_stored_as(self.new[name], stored, has_modes):
                self.old[name] = self.new[name]
            else:
                unlike[path] = stored
        self._check_out(repository, commit, prefix, unlike)

    def _take_submodule(self, inner: Repository | None, commit: str, name: str) -> None:
        if inner and inner.has(commit):
            self._take_old(inner, commit, f"{name}/")
        else:
            remedy = f"Fetch it with `git -C {name} fetch`" if inner else f"Clone it into {name}"
            self._cannot_rebuild(name, f"It is a submodule, and its commit {commit[:12]} is not here. {remedy}")

    def _check_out(self, repository: Repository, commit: str, prefix: str, files: dict[str, Stored]) -> None:
        folder, index = self._old_tree.root / prefix, self._scratch / "index"
        # Where the working tree was not given the content, the old version is not given it either.
        pointers = {path for path in files if _is_pointer(self.new.get(prefix + path)) and files[path].mode != LINK}
        for path in pointers:
            self._old_tree.put(prefix + path, Text(repository.blob(files[path].id), files[path].mode == EXECUTABLE))
        failures = _checked_out(repository, commit, sorted(files.keys() - pointers), folder, index)
        for path, stored in files.items():
            if path in failures:
                self._cannot_rebuild(prefix + path, f"{failures[path]}\nMend that")
            else:
                self._settle(prefix + path, stored)

    def _settle(self, name: str, stored: Stored) -> None:
        """Git may have changed the line ends, or the file, on its way into either tree."""
        old, new = self._old_tree.root / name, self.new.get(name)
        if not new or old.is_symlink() or new.is_symlink():
            self.old[name] = old
        elif _is_pointer(old) and not _is_pointer(new):
            self._cannot_rebuild(name, "Git LFS holds it, and gave only its pointer. Run `git lfs install`")
        elif filecmp.cmp(old, new, shallow=False) and is_executable(old) == is_executable(new):
            self.old[name] = new
        else:
            if _has_crlf(old) and not _has_crlf(new):
                plain = old.read_bytes().replace(b"\r\n", b"\n")
                if _blob_id(plain, stored) == stored.id:
                    self._old_tree.put(name, Text(plain, is_executable(old)))
            self.old[name] = old

    def _cannot_rebuild(self, name: str, why: str) -> None:
        if not covers(self._assumed, name):
            raise EvalError(f"Cannot rebuild {name} as the old version had it. {why}, or add --assume-same {name}.")
        self.old |= {one: path for one, path in self.new.items() if covers([name], one)}


def _checked_out(repository: Repository, commit: str, paths: list[str], folder: Path, index: Path) -> dict[str, str]:
    """Returns what git said of each file that it could not write."""
    try:
        repository.check_out(commit, paths, folder, index)
    except GitFailed as error:
        # Without the index, no file is at fault: the disk may be full.
        if not (paths and index.exists()):
            raise
        if len(paths) == 1:
            return {paths[0]: str(error)}
        first, second = paths[: len(paths) // 2], paths[len(paths) // 2 :]
        return _checked_out(repository, commit, first, folder, index) | _checked_out(
            repository, commit, second, folder, index
        )
    return {}


def _is_stored_as(path: Path, stored: Stored, has_modes: bool) -> bool:
    if path.is_symlink():
        return stored.mode == LINK and _blob_id(os.fsencode(os.readlink(path)), stored) == stored.id
    if stored.mode == LINK or (has_modes and is_executable(path) != (stored.mode == EXECUTABLE)):
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: _hasher(path.stat().st_size, stored)).hexdigest() == stored.id


def _blob_id(content: bytes, like: Stored) -> str:
    (hasher := _hasher(len(content), like)).update(content)
    return hasher.hexdigest()


def _hasher(size: int, like: Stored) -> "hashlib._Hash":  # noqa: SLF001
    return hashlib.new("sha1" if len(like.id) == 40 else "sha256", b"blob %d\0" % size, usedforsecurity=False)


def _is_pointer(path: Path | None) -> bool:
    if path is None or path.is_symlink() or path.stat().st_size > _LONGEST_POINTER:
        return False
    return is_lfs_pointer(path.read_bytes())


def _has_crlf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.readline(2**20).endswith(b"\r\n")
