"""Seeing, from inside a version's process, what it opens, imports and starts."""

import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from importlib import metadata
from importlib.util import source_from_cache
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple, Protocol
from urllib.parse import urlparse
from urllib.request import url2pathname

from packaging.utils import canonicalize_name

from caseflip._base.ownership import PACKAGE, is_installed

OPENED, IMPORTED, PASSED = "opened", "imported", "passed"
PACKAGE_USED, UNSET, PROGRAM = "package", "unset", "program"
BY_HARNESS = "harness"

_EVENTS = {"open", "sqlite3.connect", "ctypes.dlopen", "subprocess.Popen", "os.system", "os.posix_spawn"}
_WORD = re.compile(r"""[^\s"'=;|&<>()]+""")
_OURS = f"{PACKAGE}{os.sep}"

# The lines of the user's that were running, the innermost first.
Callers = tuple[tuple[str, int], ...]


class Sighting(NamedTuple):
    kind: str
    # An absolute path, or the name of a package or a variable.
    what: str
    # For a path, whether the harness read it. For a package, which one is installed.
    detail: str = ""


class Claimant(Protocol):
    def claims(self, path: str, callers: Callers) -> bool: ...


class Watcher:
    """Lasts as long as the process. `folder` is the version's copy, and `packages` are those to look out for."""

    def __init__(self, folder: Path, packages: Collection[str]) -> None:
        self._folder, self._packages = f"{folder}{os.sep}", packages
        self._installed: dict[str, str] = {}
        self._package_of: dict[str, str] = {}
        for name in packages:
            self._index(name)
        self._seen: set[tuple[str, str, Callers]] = set()
        self._told: set[tuple[str, str, Callers]] = set()
        self._modules: set[str] = set()
        sys.addaudithook(self._audit)
        _note_unset_variables(self._seen)

    def news(self, harness: Claimant) -> list[Sighting]:
        """What was not told before."""
        fresh = self._seen.copy() - self._told
        self._told |= fresh
        found = {Sighting(kind, what, BY_HARNESS * harness.claims(what, callers)) for kind, what, callers in fresh}
        # Native code raises no event, but the files that it holds open can be listed.
        held = {path for path in _held_open() if not (is_installed(path) or path.startswith(self._folder))}
        opened = {what for _, what, _ in self._told} if held else set()
        return [*found, *self._imports(), *(Sighting(OPENED, path) for path in held - opened)]

    def _index(self, name: str) -> None:
        with suppress(metadata.PackageNotFoundError):
            found = metadata.distribution(name)
            self._installed[name] = f"{found.version} {found.read_text('direct_url.json') or ''}"
            files = (row.partition(",")[0] for row in (found.read_text("RECORD") or "").splitlines())
            home = str(found.locate_file(""))
            self._package_of |= {os.path.normpath(os.path.join(home, file)): name for file in files}

    def _imports(self) -> Iterator[Sighting]:
        modules = sys.modules.copy()
        for name in modules.keys() - self._modules:
            file = getattr(modules[name], "__dict__", {}).get("__file__")
            if not (isinstance(file, str) and os.path.isabs(file)):
                continue
            if not is_installed(file):
                yield Sighting(IMPORTED, file)
            package = self._package_of.get(file) or canonicalize_name(name)
            if package in self._packages and not file.startswith(self._folder):
                yield Sighting(PACKAGE_USED, package, self._installed.get(package, file))
        self._modules.update(modules)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _EVENTS:
            return
        # An error here would be raised in the agent.
        with suppress(Exception):
            frame = sys._getframe(1)
            if event != "open" and _is_started_by_caseflip(frame):
                return
            for kind, path in _named_by(event, arguments):
                if kind == PROGRAM:
                    self._seen.add((kind, "", ()))
                elif not is_installed(path) and (callers := self._callers(path, frame)) is not None:
                    self._seen.add((kind, path, callers))

    def _callers(self, path: str, frame: FrameType | None) -> Callers | None:
        """None where caseflip or a traceback reads a source for its own ends. An import starts afresh."""
        callers: list[tuple[str, int]] = []
        while frame:
            file = frame.f_code.co_filename
            if file.startswith("<frozen importlib"):
                return tuple(callers) if callers or not path.startswith(self._folder) else None
            if not callers and (file.endswith("linecache.py") or (file.startswith(_OURS) and path.endswith(".py"))):
                return None
            if not is_installed(file):
                callers.append((file, frame.f_lineno))
            frame = frame.f_back
        return tuple(callers)


def _is_started_by_caseflip(frame: FrameType) -> bool:
    """Such as git, for a run's header."""
    while frame.f_back and frame.f_globals.get("__name__") == "subprocess":
        frame = frame.f_back
    return frame.f_code.co_filename.startswith(_OURS)


def _named_by(event: str, arguments: tuple[Any, ...]) -> Iterator[tuple[str, str]]:
    if event == "open":
        path, _, flags = arguments
        if not (isinstance(path, int) or flags & (os.O_WRONLY | os.O_TRUNC)):
            path = os.path.abspath(os.fsdecode(path))
            yield (IMPORTED, source_from_cache(path)) if "__pycache__" in path else (OPENED, path)
    elif event in ("sqlite3.connect", "ctypes.dlopen"):
        path = os.fsdecode(arguments[0])
        yield OPENED, os.path.abspath(url2pathname(urlparse(path).path) if path.startswith("file:") else path)
    else:
        yield PROGRAM, ""
        folder = arguments[2] if event == "subprocess.Popen" else None
        yield from ((PASSED, path) for path in _paths_in(arguments[0 if event == "os.system" else 1], folder))


def _paths_in(command: Any, folder: Any) -> Iterable[str]:
    """What a command names, and the files that its environment names."""
    parts = [os.fsdecode(part) for part in (command if isinstance(command, list | tuple) else [command])]
    words = [*parts, *_WORD.findall(os.path.expandvars(" ".join(parts)))]
    paths = [os.path.abspath(os.path.join(os.fsdecode(folder or ""), word)) for word in words if word]
    return [*filter(os.path.exists, paths), *filter(os.path.isfile, filter(os.path.isabs, os.environ.values()))]


def _held_open() -> Iterator[str]:
    for link in os.listdir("/proc/self/fd") if os.path.isdir("/proc/self/fd") else ():
        with suppress(OSError):
            # Its mode says how the file was opened.
            is_read = os.lstat(f"/proc/self/fd/{link}").st_mode & 0o400
            if is_read and os.path.isfile(path := os.readlink(f"/proc/self/fd/{link}")):
                yield path


def _note_unset_variables(seen: set[tuple[str, str, Callers]]) -> None:
    usual: Any = type(os.environ)

    def look_up(self: Any, name: str) -> Any:
        try:
            return usual.__getitem__(self, name)
        except KeyError:
            seen.add((UNSET, name, ()))
            raise

    os.environ.__class__ = type(usual.__name__, (usual,), {"__getitem__": look_up})
