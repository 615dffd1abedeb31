"""What two runs show of recorded turns. A snapshot is what the agent once did, and a live model may not do it again."""

from collections.abc import Iterable
from typing import NamedTuple

from caseflip._compare.pairs import Pair
from caseflip._model.result_data import ResultData
from caseflip._model.run_data import RunData
from caseflip._scorers.snapshot import snapshot_scorers


class RecordedTurn(NamedTuple):
    """A case that is held against its snapshot, by the scorer of that name."""

    pair: Pair
    scorer: str

    @property
    def old_reproduces(self) -> bool:
        """At least once, reruns included."""
        return self._any_reproduces([*self.pair.old, *(old for old, _ in self.pair.rounds)])

    @property
    def new_reproduces(self) -> bool:
        return self._any_reproduces([*self.pair.new, *(new for _, new in self.pair.rounds)])

    @property
    def missed_differently(self) -> bool:
        """In the first pass. The old version may have strayed by chance, and the new one because of the change."""
        old, new = self.pair.old, self.pair.new
        before, now = ({result.scores[self.scorer].note for result in side} for side in (old, new))
        return before != now and not self._any_reproduces(old + new)

    def _any_reproduces(self, results: Iterable[ResultData]) -> bool:
        return any(result.scores[self.scorer].passed for result in results)


def recorded_turns(shared: list[Pair], run: RunData) -> dict[str, RecordedTurn]:
    names = snapshot_scorers(run.header.scorers)
    return {pair.id: RecordedTurn(pair, name) for name in names for pair in shared if name in pair.new[0].scores}
