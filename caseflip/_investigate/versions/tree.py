"""A temporary folder of files. Every write and delete in a copy is made here, and none follows a link."""

import os
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from caseflip._base.errors import EvalError

# The time of last access that a file is given. The system moves it when anything reads the file.
_UNREAD = 10**9


@dataclass(frozen=True)
class Link:
    target: str


@dataclass(frozen=True)
class Text:
    content: bytes
    is_executable: bool


@dataclass(frozen=True)
class Folder:
    pass


# A path stands for a copy of that file.
Entry = Path | Link | Text | Folder
_Signature = tuple[int, ...]


class Tree:
    """Names are from `root`, with slashes."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._placed: dict[str, tuple[Entry, _Signature]] = {}

    def show(self, entries: Mapping[str, Entry]) -> None:
        """Hold these and nothing else, whatever was written here since. A name with others below it is a folder."""
        folders = {folder for name in entries for folder in folders_of(name)}
        wanted = {name: entry for name, entry in entries.items() if name not in folders}
        with self._guarded():
            self._make_folders([])
            intact = {}
            for name, found in list(_walk(self.root)):
                if name in wanted and self._placed.get(name) == (wanted[name], _signature(found)):
                    intact[name] = self._placed[name]
                elif not (name in folders and stat.S_ISDIR(found.st_mode)):
                    remove(self.root / name)
        self._placed = intact
        for name in sorted(wanted.keys() - intact.keys()):
            self.put(name, wanted[name])

    def put(self, name: str, entry: Entry) -> Path:
        """Whatever is in the way is removed: a link where a folder must be, or a folder where the file must be."""
        with self._guarded(name):
            path = self._cleared(name)
            _create(path, entry)
            self._placed[name] = entry, _signature(path.lstat())
            _mark_unread(path)
        return path

    def remove(self, name: str) -> None:
        with self._guarded(name):
            self._cleared(name)
        self._placed.pop(name, None)

    def _cleared(self, name: str) -> Path:
        if not {"", ".", ".."}.isdisjoint(name.replace(os.sep, "/").split("/")):
            raise EvalError(f'"{name}" is no path inside a repository.')
        self._make_folders(folders_of(name))
        remove(self.root / name)
        return self.root / name

    def touch(self, name: str) -> None:
        """Make a file that was put here count as written now."""
        with self._guarded(name):
            os.utime(self.root / name)

    def differences(self) -> set[str]:
        """The files and folders that were made, altered or removed by others since they were shown."""
        with self._guarded():
            found = {name: _signature(about) for name, about in _walk(self.root)}
        ours = {folder for name in self._placed for folder in folders_of(name)}
        altered = {name for name, (_, signature) in self._placed.items() if found.get(name) != signature}
        return altered | (found.keys() - self._placed.keys() - ours)

    def mark_unread(self) -> list[str]:
        """Start `accessed` afresh. Returns the names of all files and links."""
        with self._guarded():
            # A file that has a second name may be one of the user's.
            names = [name for name, found in _walk(self.root) if not stat.S_ISDIR(found.st_mode) and found.st_nlink < 2]
            for name in names:
                _mark_unread(self.root / name)
        return names

    def accessed(self, names: Iterable[str]) -> Iterator[str]:
        """Those that any process has read, or has followed if they are links. Only where `records_access`."""
        for name in names:
            with suppress(OSError):
                if os.lstat(os.path.join(self.root, name)).st_atime_ns != _UNREAD:
                    yield name

    def _make_folders(self, names: Iterable[str]) -> None:
        for folder in (self.root, *(self.root / name for name in names)):
            if folder.is_symlink() or not folder.is_dir():
                remove(folder)
                folder.mkdir(parents=folder == self.root)

    @contextmanager
    def _guarded(self, name: str = "the project") -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise EvalError(
                f"Cannot write a temporary copy of {name} in {self.root.parent}: {error.strerror or error}. "
                "TMPDIR chooses another place."
            ) from error


def records_access(scratch: Path) -> bool:
    """Whether this file system notes a read. Linux usually does."""
    tree = Tree(scratch / "probe")
    path = tree.put("file", Text(b".", False))
    was_unread = not any(tree.accessed(["file"]))
    path.read_bytes()
    return was_unread and any(tree.accessed(["file"])) and os.utime in os.supports_follow_symlinks


def remove(path: Path) -> None:
    """A file, a link or a whole folder. Of a link, only the link."""
    if not os.path.lexists(path):
        return
    if not stat.S_ISDIR(mode := path.lstat().st_mode):
        if os.name == "nt" and not stat.S_ISLNK(mode):
            path.chmod(stat.S_IWRITE)
        path.unlink()
        return
    # A program may have left it read-only.
    path.chmod(stat.S_IRWXU)
    for inner in list(path.iterdir()):
        remove(inner)
    path.rmdir()


def folders_of(name: str) -> list[str]:
    """Those that hold it, the outermost first."""
    return [name[:at] for at, letter in enumerate(name) if letter == "/"]


def covers(paths: Collection[str], name: str) -> bool:
    """Whether one of `paths` is this file, or a folder that holds it."""
    return any(path in paths for path in (name, ".", *folders_of(name)))


def entry_of(path: Path) -> Entry:
    return Link(os.readlink(path)) if path.is_symlink() else path


def _create(path: Path, entry: Entry) -> None:
    if isinstance(entry, Link):
        path.symlink_to(entry.target, target_is_directory=(path.parent / entry.target).is_dir())
    elif isinstance(entry, Folder):
        path.mkdir()
    elif isinstance(entry, Text):
        path.write_bytes(entry.content)
        path.chmod(0o755 if entry.is_executable else 0o644)
    else:
        shutil.copy2(entry, path)


def _walk(folder: Path, prefix: str = "") -> Iterator[tuple[str, os.stat_result]]:
    for item in list(os.scandir(folder)):
        yield (name := prefix + item.name), (found := item.stat(follow_symlinks=False))
        if stat.S_ISDIR(found.st_mode):
            yield from _walk(Path(item.path), f"{name}/")


def _signature(found: os.stat_result) -> _Signature:
    return () if stat.S_ISDIR(found.st_mode) else (found.st_mode, found.st_size, found.st_mtime_ns)


def _mark_unread(path: Path) -> None:
    if os.utime in os.supports_follow_symlinks:
        os.utime(path, ns=(_UNREAD, path.lstat().st_mtime_ns), follow_symlinks=False)
