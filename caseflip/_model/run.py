"""A run: every result of one evaluation."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

from caseflip._base.errors import EvalError
from caseflip._base.files import StrPath, replacing
from caseflip._base.jsonform import JsonObject
from caseflip._base.memory import collector_paused
from caseflip._model.header import Header
from caseflip._model.result import Result
from caseflip._model.run_file import PARTIAL, Lines, read


class Run:
    """The results of one graph on one set, in the set's order."""

    __module__ = "caseflip"

    def __init__(
        self, header: Header, results: Iterable[Result], finished: bool = True, reruns: Iterable[Result] = ()
    ) -> None:
        self._header = header
        self._finished = finished
        self.results = list(results)
        # What an investigation ran again. Those cases were chosen by their outcome, so no accuracy or cost counts them.
        self._reruns = list(reruns)
        # The file of a later, unfinished run, where one lay beside the file that this was loaded from.
        self._newer_partial: str | None = None

    @property
    def name(self) -> str:
        return self._header.name

    @property
    def accuracy(self) -> float:
        """The share of results that passed."""
        return sum(result.passed for result in self.results) / len(self.results) if self.results else 0.0

    def case(self, id: str, *, repeat: int | None = None) -> Any:
        """What happened in one case, step by step. It shows itself in a notebook, and prints as text."""
        from caseflip._report import case_of_run

        return case_of_run(self, id, repeat)

    @classmethod
    def load(cls, path: StrPath) -> "Run":
        """Read a run file. A `.partial` file gives an unfinished run, which no verdict passes."""
        partial = Path(f"{path}{PARTIAL}")
        try:
            with open(path, "rb") as file, collector_paused():
                run = cls(*read(file, Path(path)))
        except OSError as error:
            hint = f" {partial} holds an unfinished run: resume it." if partial.exists() else ""
            raise EvalError(f"Cannot read the run {path}: {error.strerror}.{hint}") from error
        with suppress(OSError):
            if partial.stat().st_mtime_ns >= Path(path).stat().st_mtime_ns:
                run._newer_partial = str(partial)
        return run

    def save(self, path: StrPath) -> None:
        """Write the run to a file, whole or not at all."""
        with replacing(path) as file:
            self._write(file, Lines())

    def _write(self, file: BinaryIO, lines: Lines) -> None:
        file.write(lines.of_header(self._header))
        file.writelines(map(lines.of_result, self.results))
        file.writelines(lines.of_result(result, rerun=True) for result in self._reruns)
        if self._finished:
            file.write(lines.closing(len(self.results), len(self._reruns)))

    def _with_reruns(self, reruns: Iterable[Result], investigation: JsonObject | None) -> "Run":
        return Run(replace(self._header, investigation=investigation), self.results, self._finished, reruns)

    @property
    def _edited_meanwhile(self) -> list[str]:
        """In a resumed run, the parts of the user's code that were not the same for every result."""
        if not self._header.reused:
            return []
        return sorted({part for result in self.results if (origin := result._origin) for part in origin.code or ()})

    def _tools_only_asked_for(self) -> set[str]:
        uses = [use for result in self.results for use in result.tool_log or ()]
        return {use.name for use in uses} - {use.name for use in uses if use.status != "not_run"}

    def _replayed_tools(self) -> list[str]:
        """Without those whose function a node may have called past the cassette."""
        named = self._header.replayed_tools or []
        bypassed = self._tools_only_asked_for() if named else ()
        return [name for name in named if name not in bypassed]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Run):
            return NotImplemented
        return vars(self) | {"_newer_partial": None} == vars(other) | {"_newer_partial": None}

    def __repr__(self) -> str:
        passed = sum(result.passed for result in self.results)
        notes = self._unmeasured_clause() + self._reused_clause() + ("" if self._finished else ", unfinished")
        return f"<Run {self.name!r}: {passed:,} of {len(self.results):,} passed{notes}>"

    def _unmeasured_clause(self) -> str:
        """Follows the count of passes, so that what could not be measured is not read as failed."""
        unmeasured = sum(bool(result.unmeasured) for result in self.results)
        return f", {unmeasured:,} unmeasured" if unmeasured else ""

    def _reused_clause(self) -> str:
        return f", {self._header.reused:,} reused" if self._header.reused else ""

    def _repr_html_(self) -> str:
        from caseflip._report.html import run_html

        return run_html(self)
