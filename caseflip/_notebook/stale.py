"""When the cell that makes a comparison fails, the cells below it must not find the previous one."""

import re
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

from caseflip._base.errors import EvalError
from caseflip._compare.comparison import Comparison
from caseflip._model.run import Run
from caseflip._notebook.exporting import remove_page
from caseflip._notebook.kernel import kernel_shell
from caseflip._report import remove_reports

_SETS_THE_VERSIONS = re.compile(r"^(OLD|NEW) *=", re.MULTILINE)


class _Watch:
    """Watches from outside the cell, because a cell with a syntax error runs none of its own code."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        # A Run has no hash, so each is kept under its id.
        self._earlier: weakref.WeakValueDictionary[int, Run] = weakref.WeakValueDictionary()
        self._of_this_cell: list[Run] = []
        self._cell_id: str | None = None
        self._folder = Path()
        self._given: set[int] = set()
        shell.events.register("post_run_cell", self._after_cell)

    def add(self, runs: tuple[Run, Run], folder: Path, given: tuple[object, ...]) -> None:
        self._of_this_cell += runs
        self._folder, self._given = folder, {id(value) for value in given}

    def _after_cell(self, outcome: Any) -> None:
        if outcome is None:
            return
        made, self._of_this_cell = self._of_this_cell, []
        if made and outcome.info.cell_id != self._cell_id:
            self._cell_id = outcome.info.cell_id
            self._earlier.clear()
        if not outcome.success and self._leads_to_the_runs(outcome.info):
            self._forget()
        self._earlier.update({id(run): run for run in made})

    def _leads_to_the_runs(self, cell: Any) -> bool:
        is_the_cell = cell.cell_id == self._cell_id if cell.cell_id else "two_runs(" in cell.raw_cell
        return is_the_cell or bool(_SETS_THE_VERSIONS.search(cell.raw_cell))

    def _forget(self) -> None:
        variables = self._shell.user_ns
        # A parameter may hold a Run, and names with an underscore are IPython's own.
        results = [name for name in variables if not name.startswith("_") and name not in ("OLD", "NEW")]
        if stale := [name for name in results if self._is_stale(variables[name])]:
            for name in stale:
                del variables[name]
            with suppress(EvalError):
                remove_reports(self._folder)
                remove_page(self._folder)
            print(f"Removed the previous comparison ({', '.join(stale)}) and its reports. Saved runs stay on disk.")

    def _is_stale(self, value: object) -> bool:
        if isinstance(value, Comparison):
            return id(value.old) in self._earlier and id(value.new) in self._earlier
        return id(value) in self._earlier and id(value) not in self._given


_watch: _Watch | None = None


def forget_on_failure(runs: tuple[Run, Run], folder: Path, but: tuple[object, ...]) -> None:
    """Remove the variables that hold `runs` or a comparison of them, if their cell fails when it runs again."""
    global _watch
    if (shell := kernel_shell()) is not None:
        _watch = _watch or _Watch(shell)
        _watch.add(runs, folder, but)
