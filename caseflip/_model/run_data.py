"""A run: every result of one evaluation."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from caseflip._base.errors import EvalError
from caseflip._base.files import StrPath, replacing
from caseflip._base.jsonform import JsonObject
from caseflip._base.memory import collector_paused
from caseflip._model.header import Header
from caseflip._model.result_data import ResultData
from caseflip._model.run_file import PARTIAL, Lines, read


@dataclass
class RunData:
    """The inside of a Run."""

    header: Header
    results: list[ResultData]
    finished: bool = True
    # What an investigation ran again. Those cases were chosen by their outcome, so no accuracy or cost counts them.
    reruns: list[ResultData] = field(default_factory=list)
    # The file of a later, unfinished run, where one lay beside the file that this was loaded from.
    newer_partial: str | None = field(default=None, compare=False)
    # A notebook's `two_runs` gave it, so advice can name that notebook's parameters.
    has_parameter_cell: bool = field(default=False, compare=False)

    @property
    def name(self) -> str:
        return self.header.name

    @property
    def accuracy(self) -> float:
        """The share of results that passed."""
        return sum(result.passed for result in self.results) / len(self.results) if self.results else 0.0

    @classmethod
    def load(cls, path: StrPath) -> "RunData":
        partial = Path(f"{path}{PARTIAL}")
        try:
            with open(path, "rb") as file, collector_paused():
                run = cls(*read(file, Path(path)))
        except OSError as error:
            hint = f" {partial} holds an unfinished run: resume it." if partial.exists() else ""
            raise EvalError(f"Cannot read the run {path}: {error.strerror}.{hint}") from error
        with suppress(OSError):
            if partial.stat().st_mtime_ns >= Path(path).stat().st_mtime_ns:
                run.newer_partial = str(partial)
        return run

    def save(self, path: StrPath) -> None:
        with replacing(path) as file:
            file.writelines(self.lines(Lines()))

    def lines(self, lines: Lines) -> Iterator[bytes]:
        yield lines.of_header(self.header)
        yield from map(lines.of_result, self.results)
        yield from (lines.of_result(result, rerun=True) for result in self.reruns)
        if self.finished:
            yield lines.closing(len(self.results), len(self.reruns))

    def with_reruns(self, reruns: Iterable[ResultData], investigation: JsonObject | None) -> "RunData":
        return RunData(replace(self.header, investigation=investigation), self.results, self.finished, list(reruns))

    @property
    def edited_meanwhile(self) -> list[str]:
        """In a resumed run, the parts of the user's code that were not the same for every result."""
        if not self.header.reused:
            return []
        return sorted({part for result in self.results if (origin := result.origin) for part in origin.code or ()})

    def tools_only_asked_for(self) -> set[str]:
        uses = [use for result in self.results for use in result.tool_log or ()]
        return {use.name for use in uses} - {use.name for use in uses if use.status != "not_run"}

    def replayed_tools(self) -> list[str]:
        """Without those whose function a node may have called past the cassette."""
        named = self.header.replayed_tools or []
        bypassed = self.tools_only_asked_for() if named else ()
        return [name for name in named if name not in bypassed]

    def __repr__(self) -> str:
        passed = sum(result.passed for result in self.results)
        notes = self.unmeasured_clause() + self.reused_clause() + ("" if self.finished else ", unfinished")
        return f"<Run {self.name!r}: {passed:,} of {len(self.results):,} passed{notes}>"

    def unmeasured_clause(self) -> str:
        """Follows the count of passes, so that what could not be measured is not read as failed."""
        unmeasured = sum(bool(result.unmeasured) for result in self.results)
        return f", {unmeasured:,} unmeasured" if unmeasured else ""

    def reused_clause(self) -> str:
        return f", {self.header.reused:,} reused" if self.header.reused else ""
