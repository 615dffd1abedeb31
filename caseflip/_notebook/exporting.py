"""The page of a notebook's run, from `start` to `export`."""

import os
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from caseflip._base.errors import EvalError, listing
from caseflip._base.files import StrPath, cannot_write, write_text
from caseflip._base.text import visible
from caseflip._notebook.advice import without_traceback
from caseflip._notebook.cells import RESTART, RUN_ALL, executed_notebook, refusal, saved_notebook
from caseflip._notebook.kernel import launch_folder, was_just_reset
from caseflip._notebook.loaded import LoadedFiles
from caseflip._notebook.outputs import OutputLog
from caseflip._notebook.page import dated, render


@dataclass
class _Page:
    path: Path
    log: OutputLog
    loaded: LoadedFiles
    previous: str = ""

    def write(self, page: str) -> None:
        self._remember()
        write_text(self.path, dated(page, self.previous))

    def _remember(self) -> None:
        """The next page takes this one's date if nothing else differs."""
        with suppress(OSError, ValueError):
            self.previous = self.path.read_bytes().decode()

    def remove(self) -> None:
        self._remember()
        try:
            self.path.resolve().unlink(missing_ok=True)
        except OSError as error:
            raise cannot_write(self.path, error) from error


_current: _Page | None = None


@without_traceback()
def start(page: str, *, folder: StrPath) -> Path:
    """Begin to keep this run's outputs for the file `page` in `folder`, and return the folder, made ready.

    A relative `folder` starts from the notebook. The environment variable CASEFLIP_OUT takes its place, and
    starts from `launch_folder()`. An earlier run's page is removed, so that it cannot pass for this one's.

    Right after `%reset -f` in the same cell, it also makes Python import your own modules afresh.
    """
    global _current
    if Path(page).name != page or Path(page).suffix.lower() != ".html":
        raise EvalError(f'The page "{page}" must be a file name that ends in .html. Its place goes in folder=.')
    previous, _current = _current.log if _current else None, None
    if previous is not None:
        previous.stop()
    log = OutputLog(previous)
    chosen = os.environ.get("CASEFLIP_OUT")
    place = launch_folder() / os.path.expanduser(chosen) if chosen else log.folder / os.path.expanduser(folder)
    # Otherwise a variable may hold something of a module, and a second copy of that module would break it.
    loaded = LoadedFiles(log.folder, imports_afresh=was_just_reset())
    started = _Page(place.resolve() / page, log, loaded)
    _check_writable(started)
    log.start()
    _current = started
    return started.path.parent


def _check_writable(page: _Page) -> None:
    """A folder that cannot be written should stop the run now, before anything is paid for."""
    if page.path.is_file():
        page.remove()
    write_text(page.path, "")
    page.path.resolve().unlink()


@without_traceback()
def export() -> None:
    """Write the page that `start` named: the notebook down to this cell, with the outputs of this run.

    It refuses, and touches no file, when a cell or one of your files is no longer as it ran.
    """
    if _current is None:
        raise EvalError(
            "No page was written: notebook.start() has not run in this kernel, so any page on disk is "
            "from an earlier run. Run all the cells from the top (Run > Run All Cells)."
        )
    path, log = _current.path, _current.log
    _check_unchanged(_current.loaded)
    file, notebook = saved_notebook(log)
    _current.write(render(executed_notebook(notebook, log, file.stat().st_mtime), log.folder))
    print(visible(f"Wrote {_shown(path)}"))
    if log.is_interactive:
        print(_on_unsaved_markdown(file))


def _check_unchanged(loaded: LoadedFiles) -> None:
    if changed := loaded.changed():
        reason = f"{listing(map(_shown, changed), 5)} changed on disk after being loaded"
        raise refusal(reason, RESTART if loaded.needs_restart(changed) else RUN_ALL)


def _shown(path: Path) -> Path:
    """Relative where it can be: messages are saved in the notebook, which people commit."""
    base = launch_folder()
    return path.relative_to(base) if path.is_relative_to(base) else path


def remove_page(folder: Path) -> None:
    if _current is not None and _current.path.parent == folder:
        _current.remove()


def _on_unsaved_markdown(file: Path) -> str:
    """Markdown never reaches the kernel, so an unsaved edit cannot be seen from here."""
    saved = datetime.fromtimestamp(file.stat().st_mtime).astimezone()
    return visible(
        f"Its Markdown is from {file.name} as saved at {saved:%Y-%m-%d %H:%M:%S %Z}. "
        "An unsaved edit to Markdown is left out: save, then run this cell again."
    )
