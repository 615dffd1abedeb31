"""A run as users see it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from caseflip._base.files import StrPath
from caseflip._base.memory import collector_paused
from caseflip._base.wrapping import inner
from caseflip._model.header import Header
from caseflip._model.result import Result
from caseflip._model.run_data import RunData


class Run:
    """The results of one graph on one set, in the set's order."""

    __module__ = "caseflip"

    def __init__(
        self,
        header: Header | Mapping[str, Any],
        results: Iterable[Any] = (),
        finished: bool = True,
        reruns: Iterable[Result] = (),
        *,
        rows: Iterable[Any] = (),
    ) -> None:
        # 0.1 took the lines of a run's file as dicts, and called the results `rows`.
        header = header if isinstance(header, Header) else Header.from_stored(header)
        self.results = [one if isinstance(one, Result) else Result(one) for one in (*results, *rows)]
        self._rest = RunData(header, [], finished, [inner(result) for result in reruns])

    def __inner__(self) -> RunData:
        # A user may have sorted or filtered the results.
        return replace(self._rest, results=[inner(result) for result in self.results])

    @classmethod
    def __wrap__(cls, data: RunData) -> "Run":
        with collector_paused():
            run = cls(data.header, data.results)
        run._rest = replace(data, results=[])
        return run

    @property
    def name(self) -> str:
        return self._rest.name

    @property
    def accuracy(self) -> float:
        """The share of results that passed."""
        return inner(self).accuracy

    @property
    def created(self) -> datetime | None:
        """When it was begun, in UTC. None for a run from before 0.3."""
        return self._rest.header.date

    @property
    def commit(self) -> str | None:
        """The git commit that was checked out. None outside a repository."""
        return self._rest.header.commit

    def case(self, id: str, *, repeat: int | None = None) -> Any:
        """What happened in one case, step by step. It shows itself in a notebook, and prints as text."""
        from caseflip._report import case_of_run

        return case_of_run(inner(self), id, repeat)

    @classmethod
    def load(cls, path: StrPath) -> "Run":
        """Read a run file. A `.partial` file gives an unfinished run, which no verdict passes."""
        return cls.__wrap__(RunData.load(path))

    def save(self, path: StrPath) -> None:
        """Write the run to a file, whole or not at all."""
        inner(self).save(path)

    def __eq__(self, other: object) -> bool:
        return inner(self) == inner(other) if isinstance(other, Run) else NotImplemented

    def __repr__(self) -> str:
        return repr(inner(self))

    def _repr_html_(self) -> str:
        from caseflip._report.html import run_html

        return run_html(inner(self))


def public_run(data: RunData) -> Run:
    return Run.__wrap__(data)
