"""Which of the user's files a run has loaded, and whether they are still as they were.

Python's audit events show each import and each opened file. What native code or another process reads is not seen.
"""

import functools
import linecache
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from caseflip._base.fingerprint import file_digest
from caseflip._base.ownership import is_installed, own_modules
from caseflip._usercode.code_parts import own_files
from caseflip._usercode.fresh import forget_modules

_NOT_FILES = ("/proc/", "/sys/", "/dev/")
# A notebook is saved while it runs. A compiled file counts as its source.
_NOT_LOADED = (".ipynb", ".pyc")

# Each source file as it was when it was last imported. A module outlives the run that imported it.
_imported: dict[Path, str | None] = {}
_watching: "LoadedFiles | None" = None


class LoadedFiles:
    """From now until the next run starts. `folder` is the notebook's."""

    def __init__(self, folder: Path, *, imports_afresh: bool) -> None:
        global _watching
        self._folder = folder
        self._read: dict[Path, str | None] = {}
        self._written: set[Path] = set()
        self._temporary: list[str] = []
        self._imports_afresh = imports_afresh
        if imports_afresh:
            _forget_own_modules()
        for path in _own_sources():
            self._read[path] = file_digest(path)
            _imported.setdefault(path, self._read[path])
        _watching = self
        _listen()

    def changed(self) -> list[Path]:
        """A module that was imported before its last edit counts too."""
        held = [(path, _imported[path]) for path in _own_sources() if path in _imported]
        return sorted({path for path, was in [*self._read.copy().items(), *held] if file_digest(path) != was})

    def needs_restart(self, changed: list[Path]) -> bool:
        """Whether the next run would get the old module again."""
        return not self._imports_afresh and not _own_sources().isdisjoint(changed)

    def on_import(self, file: str) -> None:
        if os.path.isabs(file) and (path := self._users_file(file)):
            _imported[path] = file_digest(path)
            self._read.setdefault(path, _imported[path])
            # With no time, the entry is never refreshed: inspect.getsource and tracebacks show the code that runs.
            if lines := linecache.updatecache(file):
                linecache.cache[file] = (0, None, lines, file)

    def on_read(self, file: Any) -> None:
        path = self._users_file(file)
        if path and path not in self._read and path not in self._written and path.is_file():
            # Taking the digest opens the file, and so leads here again.
            self._read[path] = None
            self._read[path] = file_digest(path)

    def on_write(self, file: Any) -> None:
        """A log, a cache or a report is the run's own, and would differ after every run."""
        path = self._users_file(file)
        # tempfile opens the folder in which it makes a file.
        if path and not path.is_dir():
            self._written.add(path)
            if path not in _imported:
                self._read.pop(path, None)

    def on_temporary_folder(self, folder: Any) -> None:
        """What it holds is the run's own, whichever process fills it or removes it."""
        self._temporary += [
            os.path.join(place(os.fsdecode(folder)), "") for place in (os.path.abspath, os.path.realpath)
        ]

    def _users_file(self, file: Any) -> Path | None:
        if isinstance(file, int):
            return None
        name = os.path.abspath(os.fsdecode(file))
        if name.endswith(_NOT_LOADED) or name.startswith((*_NOT_FILES, *self._temporary)) or is_installed(name):
            return None
        path = Path(name)
        # Tools keep their caches and settings in hidden folders.
        hidden = (folder for folder in path.parents if folder.name.startswith("."))
        return path if all(map(self._folder.is_relative_to, hidden)) else None


@functools.cache
def _listen() -> None:
    """Once, since Python cannot remove a hook."""
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in ("open", "exec", "os.rename", "os.remove", "tempfile.mkdtemp") or _watching is None:
        return
    # An error here would fail the user's own call.
    with suppress(OSError, ValueError, TypeError, AttributeError):
        if event == "exec":
            _watching.on_import(arguments[0].co_filename)
        elif event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
            _watching.on_read(arguments[0])
        elif event == "tempfile.mkdtemp":
            _watching.on_temporary_folder(arguments[0])
        # shutil.rmtree removes each file by its bare name, in a folder that it holds open.
        elif event != "os.remove" or arguments[1] == -1:
            for file in arguments[: 2 if event == "os.rename" else 1]:
                _watching.on_write(file)


def _own_sources() -> set[Path]:
    return {Path(os.path.abspath(path)) for path in own_files().values()}


def _forget_own_modules() -> None:
    for module in forget_modules(own_modules()).values():
        # A compiled file is matched by the second and the size, so it would hide a quick, small edit.
        if compiled := getattr(module.__spec__, "cached", None):
            with suppress(OSError):
                os.remove(compiled)
