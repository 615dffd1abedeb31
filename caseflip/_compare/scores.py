"""How the mean value of each scorer moved."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import TypedDict

from caseflip._compare import stats
from caseflip._compare.pairs import Pair
from caseflip._model.result_data import ResultData

# Fewer cases than this say little of how far a score can range.
_FEW = 10


class ScoreChange(TypedDict):
    old: float
    new: float
    delta: float
    interval: stats.Interval


class PairedValues:
    """One value for each case in each run. `shares` says that the values are pass rates."""

    def __init__(self, old: Sequence[float], new: Sequence[float], *, shares: bool, repeated: bool) -> None:
        self._old, self._new = old, new
        self._shares, self._repeated = shares, repeated
        self.changes = [now - before for before, now in zip(old, new, strict=True)]

    def interval(self, cases: int | None = None) -> stats.Interval:
        """95%, for new minus old. With `cases`, the one that a set of that size would give at the rates seen."""
        cases = cases or len(self.changes)
        if not self._shares:
            return stats.mean_change_interval(self.changes, cases, self._scale(cases))
        if self._repeated:
            low, high = stats.mean_change_interval(self.changes, cases, 1) if len(self.changes) > 1 else (-1.0, 1.0)
            return max(low, -1.0), min(high, 1.0)
        table = Counter(zip(self._old, self._new, strict=True))
        cells = ((1, 1), (1, 0), (0, 1), (0, 0))
        return stats.newcombe_interval(*(table[cell] * cases / len(self.changes) for cell in cells))

    def _scale(self, cases: int) -> float:
        """How far the score of a case that the set lacks might move."""
        low, high = min(min(self._old), min(self._new)), max(max(self._old), max(self._new))
        return high - low if cases >= _FEW else max(high - low, abs(low), abs(high))

    def summary(self) -> ScoreChange:
        old, new = (math.fsum(side) / len(side) for side in (self._old, self._new))
        return {"old": old, "new": new, "delta": new - old, "interval": self.interval()}


def paired_scores(shared: list[Pair], repeated: bool) -> dict[str, PairedValues]:
    """By scorer. A result that did not end `ok` counts as 0."""
    graded: set[str] = set()
    old, new = _means([pair.old for pair in shared], graded), _means([pair.new for pair in shared], graded)
    return {name: PairedValues(old[name], new[name], shares=name not in graded, repeated=repeated) for name in new}


def _means(cases: list[list[ResultData]], graded: set[str]) -> dict[str, list[float]]:
    """For each scorer, each case's mean. Adds the scorers that gave more than 0 and 1 to `graded`."""
    means: dict[str, list[float]] = {}
    for results in cases:
        repeats = [result.scores for result in results]
        for name in repeats[0]:
            values = [scores[name].value for scores in repeats]
            means.setdefault(name, []).append(math.fsum(values) / len(values))
            if name not in graded and not {0, 1}.issuperset(values):
                graded.add(name)
    return means
