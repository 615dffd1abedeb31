"""What a copy gets beside its version's own files: what git ignores, and what links lead to."""

import itertools
import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from caseflip._base.errors import EvalError
from caseflip._investigate.versions.roles import is_environment, is_litter
from caseflip._investigate.versions.tree import Entry, Folder, Link, entry_of, folders_of

# An ignored file or folder up to this size is copied, so that what one version writes there does not reach the other.
_MOST_COPIED_BYTES = 20 * 10**6
_MOST_COPIED_FILES = 500

Entries = dict[str, Entry]


class Surroundings:
    """With a `command` to prepare each copy, nothing in a copy links out of it, since no guard stops that command.

    `taken` holds the names of both versions' files and of the investigation's outputs.
    """

    def __init__(self, root: Path, ignored: Collection[str], taken: Collection[str], command: str | None) -> None:
        self._root, self._command, self._taken = root, command, taken
        self._split = {folder for name in taken for folder in folders_of(name)}
        self.environments: set[str] = set()
        tops = set(ignored)
        self.tops = {name for name in tops if tops.isdisjoint(folders_of(name))}
        self.ignored: Entries = dict(found for name in sorted(self.tops) for found in self._ignored(name))

    def placed(self, files: Mapping[str, Entry]) -> Entries:
        """A version's files, with each link leading where it would from the working tree."""
        return dict(found for name, entry in files.items() for found in self._placed(name, entry))

    def _ignored(self, name: str) -> Iterator[tuple[str, Entry]]:
        source = self._root / name
        if is_litter(name) or (name in self._taken and (source.is_symlink() or not source.is_dir())):
            return
        if is_environment(source):
            yield from self._environment(name)
        elif source.is_symlink():
            yield from self._placed(name, entry_of(source))
        elif not (os.access(source, os.R_OK) and (source.is_dir() or source.is_file())):
            # The agent could not read it either.
            return
        elif not (self._command or name in self._split or _is_small(source)) and os.name != "nt":
            yield name, Link(str(source))
        elif source.is_dir():
            yield name, Folder()
            for inner in source.iterdir():
                yield from self._ignored(f"{name}/{inner.name}")
        else:
            yield name, source

    def _environment(self, name: str) -> Iterator[tuple[str, Entry]]:
        self.environments.add(name)
        if not self._command:
            yield name, Link(str(self._root / name))
        elif f"{Path(name).name}/" in self._command.replace("\\", "/"):
            # Its own links lead to the interpreter, which finds its library from there.
            source = self._root / name
            inside = (path for path in source.rglob("*") if path.is_symlink() or path.is_file())
            yield from ((f"{name}/{path.relative_to(source).as_posix()}", entry_of(path)) for path in inside)

    def _placed(self, name: str, entry: Entry) -> Iterator[tuple[str, Entry]]:
        folder = (self._root / name).parent
        if not isinstance(entry, Link) or _stays_inside(name, entry.target):
            yield name, entry
            return
        place = Path(os.path.normpath(folder / entry.target))
        if not place.is_relative_to(self._root):
            place = Path(os.path.realpath(place))
        if place.is_relative_to(self._root):
            yield name, Link(os.path.relpath(place, folder))
        elif self._command:
            yield from self._followed(name, place, ())
        else:
            yield name, Link(str(place))

    def _followed(self, name: str, source: Path, above: tuple[Path, ...]) -> Iterator[tuple[str, Entry]]:
        source = Path(os.path.realpath(source))
        if self._root.is_relative_to(source) or source in above:
            raise EvalError(
                f"{name} is a link to {source}, which holds the link itself. With --prepare, what a link leads to is "
                "copied, so that the command cannot write there. Point the link at a smaller folder."
            )
        if source.is_file():
            yield name, source
        elif source.is_dir() and not is_litter(name):
            yield name, Folder()
            for inner in source.iterdir():
                yield from self._followed(f"{name}/{inner.name}", inner, (*above, source))


def beside(files: Entries, ignored: Entries) -> Entries:
    """A version's files, and the ignored ones that are not in their way."""
    return {name: entry for name, entry in ignored.items() if files.keys().isdisjoint(folders_of(name))} | files


def _stays_inside(name: str, target: str) -> bool:
    lands = Path(os.path.normpath(os.path.join(os.path.dirname(name), target)))
    return not (lands.is_absolute() or lands.parts[:1] == ("..",))


def _is_small(path: Path) -> bool:
    entries = [path, *itertools.islice(path.rglob("*"), _MOST_COPIED_FILES)] if path.is_dir() else [path]
    return len(entries) <= _MOST_COPIED_FILES and sum(entry.lstat().st_size for entry in entries) <= _MOST_COPIED_BYTES
