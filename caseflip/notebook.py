"""A notebook that saves its own run as one offline page.

Call `start` in the first code cell and `export` in the last. No cell runs twice.
"""

import os
from pathlib import Path

from caseflip._base.errors import EvalError
from caseflip._base.files import StrPath, cannot_write, write_text
from caseflip._base.text import visible
from caseflip._notebook.cells import executed_notebook
from caseflip._notebook.outputs import Recorder
from caseflip._notebook.page import render
from caseflip._notebook.runs import table, two_runs

__all__ = ["export", "launch_folder", "start", "table", "two_runs"]

_current: tuple[Recorder, Path] | None = None


def start(page: str, *, folder: StrPath) -> Path:
    """Begin to keep this run's outputs for the file `page` in `folder`, and return the folder, made ready.

    A relative `folder` starts from the notebook. The environment variable CASEFLIP_OUT takes its place, and
    starts from `launch_folder()`. An earlier run's page is removed, so that it cannot pass for this one's.
    """
    global _current
    if Path(page).name != page or Path(page).suffix.lower() != ".html":
        raise EvalError(f'The page "{page}" must be a file name that ends in .html. Its place goes in folder=.')
    if _current is not None:
        _current[0].stop()
        _current = None
    recorder = Recorder()
    if chosen := os.environ.get("CASEFLIP_OUT"):
        path = (launch_folder() / os.path.expanduser(chosen)).resolve() / page
    else:
        path = (recorder.folder / os.path.expanduser(folder)).resolve() / page
    # A folder that cannot be written should stop the run now, before anything is paid for.
    write_text(path, "")
    _remove(path)
    recorder.start()
    _current = recorder, path
    return path.parent


def export() -> None:
    """Write the page that `start` named: the notebook down to this cell, with the outputs of this run."""
    if _current is None:
        raise EvalError(
            "No page was written: notebook.start() has not run in this kernel, so any page on disk is "
            "from an earlier run. Run all the cells from the top (Run > Run All Cells)."
        )
    recorder, path = _current
    _remove(path)
    write_text(path, render(executed_notebook(recorder), recorder.folder))
    # Relative where it can be: this line is saved in the notebook, which people commit.
    base = launch_folder()
    print(visible(f"Wrote {path.relative_to(base) if path.is_relative_to(base) else path}"))


def launch_folder() -> Path:
    """The folder in which `jupyter` was started. A relative path typed on that command line starts here."""
    import psutil

    # The kernel itself starts in the notebook's folder, and $PWD is stale unless a shell started Jupyter.
    try:
        return Path(psutil.Process(os.getppid()).cwd())
    except psutil.Error:
        return Path.cwd()


def _remove(page: Path) -> None:
    try:
        page.resolve().unlink(missing_ok=True)
    except OSError as error:
        raise cannot_write(page, error) from error
