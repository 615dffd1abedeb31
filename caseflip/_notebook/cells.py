"""Joins the saved notebook's prose with the outputs of this run, and refuses a run that is not whole."""

import os
import re
from itertools import takewhile
from pathlib import Path
from typing import Any

from caseflip._base.errors import EvalError, listing
from caseflip._base.text import one_line
from caseflip._notebook.outputs import CellRun, OutputLog

Notebook = Any  # nbformat's nodes are dicts with attributes, and have no useful types.
Cell = Any

# Saving comes first in each, or an unsaved edit would lead to a second refusal.
RUN_ALL = "Save the notebook, then choose Run > Run All Cells"
RESTART = "Save the notebook, then choose Kernel > Restart Kernel and Run All Cells"
_SAVE = "Save the notebook, then run this cell again"
# How papermill begins the cell that it adds below the one tagged `parameters`.
_INJECTED = "# Parameters\n"


def executed_notebook(notebook: Notebook, log: OutputLog, saved_at: float) -> Notebook:
    """The notebook down to the running cell and the prose after it, with the outputs of this run."""
    import nbformat

    _add_injected_parameters(notebook, log.earlier)
    cells = [cell for cell in notebook.cells if _runs(cell)]
    runs = _runs_in_order(cells, log.cell_runs(), log.earlier)
    if log.is_interactive:
        _check_saved(list(zip(cells, runs, strict=False)), saved_at)
    if len(runs) < len(cells):
        notebook.cells = list(takewhile(lambda cell: cell is not cells[len(runs)], notebook.cells))
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = []
    for cell, run in zip(cells, runs, strict=False):
        # In batch, a tool may have put other values in the parameter cell.
        cell.source = run.source
        cell.outputs = [
            nbformat.from_dict({key: value for key, value in output.items() if key != "transient"})
            for output in run.outputs
        ]
    return notebook


def _add_injected_parameters(notebook: Notebook, earlier: list[CellRun]) -> None:
    """papermill runs a cell that the notebook's file does not have."""
    import nbformat

    tagged = [place for place, cell in enumerate(notebook.cells) if _tagged(cell, "parameters")]
    for source in (run.source for run in earlier):
        if tagged and source.startswith(_INJECTED) and not any(_same(source, cell.source) for cell in notebook.cells):
            notebook.cells = [cell for cell in notebook.cells if not _tagged(cell, "injected-parameters")]
            injected = nbformat.v4.new_code_cell(source, id="injected-parameters")
            injected.metadata.tags = ["hide-input"]
            notebook.cells.insert(tagged[0] + 1, injected)


def _check_saved(ran: list[tuple[Cell, CellRun]], saved_at: float) -> None:
    differing = [(cell, run) for cell, run in ran if not _same(cell.source, run.source)]
    for cell, run in differing:
        if run.began < saved_at:
            raise refusal(f"{_named(cell.source)} was edited after it ran")
    if differing:
        raise refusal(f"{_named(differing[0][1].source)} ran with an edit that is not saved", _SAVE)


def refusal(reason: str, remedy: str = RUN_ALL) -> EvalError:
    return EvalError(f"No page was written: {reason}. {remedy}.")


def _runs(cell: Cell) -> bool:
    return cell.cell_type == "code" and bool(cell.source.strip()) and not _tagged(cell, "skip-execution")


def _tagged(cell: Cell, tag: str) -> bool:
    return tag in cell.metadata.get("tags", ())


def _same(source: str, other: str) -> bool:
    return source.strip().splitlines() == other.strip().splitlines()


def _named(source: str) -> str:
    return f'the cell "{one_line(source.strip().splitlines()[0], 60)}"'


def _read(path: Path) -> Notebook | None:
    import nbformat

    try:
        return nbformat.reads(path.read_text(encoding="utf-8"), as_version=4)
    except (OSError, ValueError, AttributeError, nbformat.ValidationError):
        return None


def saved_notebook(log: OutputLog) -> tuple[Path, Notebook]:
    """The running notebook's file, and its content.

    Jupyter's name for it is missing in some versions, and stale after a rename.
    """
    folder, cell_runs = log.folder, log.cell_runs()
    file = folder / Path(os.environ.get("JPY_SESSION_NAME", "")).name
    if (named := _read(file)) is not None and _likeness(named, cell_runs):
        return file, named
    found = {path.name: notebook for path in sorted(folder.glob("*.ipynb")) if (notebook := _read(path))}
    likeness = {name: _likeness(notebook, cell_runs) for name, notebook in found.items()}
    best = [name for name in found if likeness[name] and likeness[name] == max(likeness.values())]
    if not best:
        raise refusal(f"no notebook in {folder} has the cells that ran", _SAVE)
    if len({_own_sources(found[name]) for name in best}) > 1:
        raise refusal(f"the cells that ran fit each of {listing(best)}", "Move the copies to another folder")
    return folder / best[0], found[best[0]]


def _own_sources(notebook: Notebook) -> tuple[str, ...]:
    """Without what papermill adds to its copy of a notebook."""
    added = ("injected-parameters", "papermill-error-cell-tag")
    return tuple(cell.source for cell in notebook.cells if not any(_tagged(cell, tag) for tag in added))


def _likeness(notebook: Notebook, cell_runs: list[CellRun]) -> int:
    return sum(
        any(run.cell_id == cell.get("id", "") or _same(run.source, cell.source) for run in cell_runs)
        for cell in notebook.cells
        if _runs(cell)
    )


def _place(cells: list[Cell], run: CellRun, previous: int) -> int:
    """Which cell `run` was: by its id, or else the next one with the same code."""
    by_id = [index for index, cell in enumerate(cells) if run.cell_id == cell.get("id", "")]
    by_code = [index for index, cell in enumerate(cells) if _same(run.source, cell.source)]
    if places := by_id or [index for index in by_code if index > previous] or by_code[-1:]:
        return places[0]
    raise refusal(f"{_named(run.source)} ran, but is not in the saved notebook")


def _runs_in_order(cells: list[Cell], cell_runs: list[CellRun], earlier: list[CellRun]) -> list[CellRun]:
    """The last run of each cell down to the running one. A cell may have run many times, or failed before."""
    cell_runs = [run for run in cell_runs if run.source.strip()]
    places: list[int] = []
    for run in cell_runs:
        places.append(_place(cells, run, places[-1] if places else -1))
    latest = {place: turn for turn, place in enumerate(places)}
    runs = _runs_before_start(cells[: places[0]], cells[places[0] :], earlier)
    previous = -1
    for place in range(places[-1] + 1):
        if place < places[0] and place not in latest:
            continue
        cell = cells[place]
        if place not in latest:
            raise refusal(f"{_named(cell.source)} has not run")
        run = cell_runs[latest[place]]
        if latest[place] < previous:
            raise refusal(f"{_named(run.source)} is out of date, as a cell above it ran later")
        if run.error and not _tagged(cell, "raises-exception"):
            raise refusal(f"{_named(run.source)} failed with {run.error}", f"Fix that cell. {RUN_ALL}")
        previous = latest[place]
        runs.append(run)
    return runs


def _runs_before_start(above: list[Cell], below: list[Cell], earlier: list[CellRun]) -> list[CellRun]:
    """Of the cells above the one that called `start`, the kernel remembers the code but not the outputs."""
    history = [run for run in earlier if run.source.strip()]
    # The cell with `start`, and those below it, may have run before.
    while history and any(_same(history[-1].source, cell.source) for cell in below):
        history.pop()
    runs: list[CellRun] = []
    for cell in reversed(above):
        if not history or not _is_a_run_of(cell, history[-1].source):
            raise refusal(f"{_named(cell.source)} has not run as it is saved")
        runs.insert(0, history.pop())
    return runs


def _is_a_run_of(cell: Cell, source: str) -> bool:
    """A parameter cell is there to be edited, so it is known by the names that it sets."""
    return _same(source, cell.source) or (_tagged(cell, "parameters") and _names_set(source) == _names_set(cell.source))


def _names_set(source: str) -> set[str]:
    return set(re.findall(r"^(\w+) *=", source, re.MULTILINE))
