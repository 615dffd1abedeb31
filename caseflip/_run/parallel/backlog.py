"""Which cases go to the workers next."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice

from caseflip._run.runner import Job


class Backlog:
    """The jobs still to send, and the search for a case that kills its worker.

    A death fails every job that was out. Those go again together, with no other. If a worker dies again, each half
    goes on its own, until the case at fault dies alone. So one death costs no parallelism, and no other case is blamed.
    """

    def __init__(self, jobs: Iterable[Job]) -> None:
        self._fresh = iter(jobs)
        self._returned: deque[Job] = deque()
        self._lost: list[Job] = []
        self._trials: deque[deque[Job]] = deque()
        self._trial: deque[Job] | None = None
        self._tried_alone = False

    def take(self, most: int) -> list[Job]:
        if self._lost:
            return []
        if self._trial is not None:
            return list(islice(_popping(self._trial), most))
        return list(islice(_popping(self._returned), most)) or list(islice(self._fresh, most))

    def give_back(self, jobs: list[Job]) -> None:
        (self._returned if self._trial is None else self._trial).extend(jobs)

    def lose(self, jobs: list[Job]) -> None:
        self._lost += jobs

    def move_on(self) -> list[Job]:
        """For when nothing is out. Returns the job that has proved fatal, if one has."""
        lost, self._lost = self._lost, []
        if self._trial and not lost:
            return []
        fatal = lost if self._tried_alone else []
        if not fatal:
            middle = len(lost) if self._trial is None else len(lost) // 2
            self._trials.extendleft(deque(half) for half in (lost[middle:], lost[:middle]) if half)
        self._returned.extend(self._trial or ())
        self._trial = self._trials.popleft() if self._trials else None
        self._tried_alone = self._trial is not None and len(self._trial) == 1
        return fatal


def _popping(jobs: deque[Job]) -> Iterator[Job]:
    while jobs:
        yield jobs.popleft()
