"""Deciding from few samples whether a case passes again: Wald's sequential test to search, and a bet to prove."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from caseflip._investigate.edits import Edit

MOST_VERSIONS = 100
MOST_RUNS = 400

# The edits that are undone in today's files.
Undone = frozenset[Edit]
# Runs each id once, as often as it is listed, and tells which passed. None for a version that does not load.
# A sample that could not be measured is None too.
Trial = Callable[[Undone, Sequence[str]], Sequence[bool | None] | None]

# However steady a case looked in a few runs, it may vary.
_HIGHEST_RATE = 0.8
_LOWEST_RATE = 0.04
_LEAST_GAP = 0.2
_MOST_SAMPLES = 30
_MOST_UNMEASURED = 3

# The last proof bets on these pass rates, without the edit and with it. Equal rates win at most once in _PROVED times.
_BETS = ((0.98, 0.02), (0.8, 0.05), (0.95, 0.45), (0.55, 0.05))
_PROVED, _HOPELESS = 100, 0.05
# Each version must be loaded anew for its turn, so it runs several samples at a time.
_ROUNDS_AT_ONCE, _MOST_ROUNDS = 5, 45


class OutOfBudget(Exception):
    pass


@dataclass
class PassCount:
    passes: int = 0
    fails: int = 0
    unmeasured: int = 0

    @property
    def measured(self) -> int:
        return self.passes + self.fails

    def add(self, passed: bool | None) -> None:
        self.passes += passed is True
        self.fails += passed is False
        self.unmeasured += passed is None


class Prober:
    """`seen` holds each case's tallies on the old version and on today's. With `steady`, one sample decides."""

    def __init__(self, trial: Trial, seen: Mapping[str, tuple[PassCount, PassCount]], steady: bool) -> None:
        self._trial = trial
        self._seen = seen
        self._steady = steady
        self._tallies: dict[tuple[Undone, str], PassCount] = {}
        self.loads: dict[Undone, bool] = {}
        self.runs = 0

    def contrast(self, id: str) -> float:
        """How well one sample of this case tells the two versions apart."""
        good, bad = self._rates(id)
        return good - bad

    def passes(self, undone: Undone, id: str, odds: float) -> bool:
        return self.verdicts(undone, [id], odds)[id] is True

    def verdicts(self, undone: Undone, ids: Iterable[str], odds: float) -> dict[str, bool | None]:
        """For each case, whether it passes as it did, at these odds or better. None where the samples cannot tell."""
        ids = list(ids)
        while self.loads.get(undone, True) and (wanted := +Counter({id: self._needed(undone, id, odds) for id in ids})):
            self._sample(undone, list(wanted.elements()))
        return {id: self._verdict(undone, id, odds) for id in ids}

    def proves(self, better: Undone, worse: Undone, id: str) -> bool:
        """Whether the case passes more often on one version than on another, by fresh samples of both.

        The tests above lean on pass rates that were estimated from the very runs that chose the case. This one holds
        whatever the rates are.
        """
        if self._steady:
            return self.passes(better, id, _PROVED) and not self.passes(worse, id, _PROVED)
        stakes = [1 / len(_BETS)] * len(_BETS)
        for _ in range(0, _MOST_ROUNDS, _ROUNDS_AT_ONCE):
            good, bad = (self._sample(version, [id] * _ROUNDS_AT_ONCE) for version in (better, worse))
            if not self.loads[worse]:
                return any(good)
            rounds = [(one, other) for one, other in zip(good, bad, strict=False) if None not in (one, other)]
            stakes = [
                stake * math.prod(_payout(bet, both) for both in rounds)
                for stake, bet in zip(stakes, _BETS, strict=True)
            ]
            if not rounds or not _HOPELESS < sum(stakes) < _PROVED:
                break
        return sum(stakes) >= _PROVED

    def forget(self, undone: Undone, id: str) -> None:
        """The samples that picked a version out are no evidence for it."""
        if not self._steady:
            self._tallies.pop((undone, id), None)

    def _sample(self, undone: Undone, ids: list[str]) -> Sequence[bool | None]:
        if self.runs >= MOST_RUNS or (undone not in self.loads and len(self.loads) >= MOST_VERSIONS):
            raise OutOfBudget
        ids = ids[: MOST_RUNS - self.runs]
        outcomes = self._trial(undone, ids)
        self.loads[undone] = outcomes is not None
        for id, passed in zip(ids, outcomes or (), strict=False):
            self.runs += 1
            self._tally(undone, id).add(passed)
        return outcomes or ()

    def _tally(self, undone: Undone, id: str) -> PassCount:
        return self._tallies.setdefault((undone, id), PassCount())

    def _verdict(self, undone: Undone, id: str, odds: float) -> bool | None:
        tally = self._tally(undone, id)
        if self._steady:
            return tally.passes > 0 if tally.measured else None
        evidence = self._evidence(tally, id)
        return evidence > 0 if abs(evidence) >= math.log(odds) else None

    def _needed(self, undone: Undone, id: str, odds: float) -> int:
        """The fewest further samples that could decide, so that they can run at once and none is wasted."""
        tally = self._tally(undone, id)
        given_up = tally.measured >= _MOST_SAMPLES or tally.unmeasured >= (1 if self._steady else _MOST_UNMEASURED)
        if given_up or self._verdict(undone, id, odds) is not None:
            return 0
        if self._steady:
            return 1
        evidence, (up, down) = self._evidence(tally, id), self._weights(id)
        return math.ceil(min((math.log(odds) - evidence) / up, (math.log(odds) + evidence) / -down))

    def _evidence(self, tally: PassCount, id: str) -> float:
        up, down = self._weights(id)
        return tally.passes * up + tally.fails * down

    def _weights(self, id: str) -> tuple[float, float]:
        """What a pass and a failure add to the log odds that the case is as it was."""
        good, bad = self._rates(id)
        return math.log(good / bad), math.log((1 - good) / (1 - bad))

    def _rates(self, id: str) -> tuple[float, float]:
        old, new = self._seen[id]
        today = self._tally(frozenset(), id)
        bad = max(_LOWEST_RATE, (new.passes + today.passes + 0.5) / (new.measured + today.measured + 1))
        bad = min(bad, _HIGHEST_RATE - _LEAST_GAP)
        return max(bad + _LEAST_GAP, min(_HIGHEST_RATE, (old.passes + 0.5) / (old.measured + 1))), bad


def _payout(rates: tuple[float, float], passed: tuple[bool | None, bool | None]) -> float:
    """A round's likelihood at these rates, over that at their mean. For equal versions it averages 1 at most."""
    mean = sum(rates) / 2
    return math.prod(rate / mean if one else (1 - rate) / (1 - mean) for rate, one in zip(rates, passed, strict=True))
