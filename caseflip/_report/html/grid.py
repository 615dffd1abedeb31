"""The cells of one case in the grid of explore.html."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from caseflip._compare.pairs import Pair
from caseflip._model.result_data import ResultData

_NOTHING = "–"


class Cell(NamedTuple):
    """Old beside new. The grid sorts and colours by `change`, which is 0 where a side has no value."""

    text: str
    change: float


class _Side(NamedTuple):
    text: str = _NOTHING
    value: float | None = None


def grid_row(pair: Pair, scorers: Sequence[str]) -> tuple[Cell, ...]:
    """The case's passes, and then each scorer."""
    sides = pair.with_rounds()
    passes = [_passes([result.passed for result in side if not result.unmeasured]) for side in sides]
    return _cell(*passes), *(_cell(*(_scored(side, name) for side in sides)) for name in scorers)


def is_scored(result: ResultData) -> bool:
    """A crash fails every scorer, which says nothing about any of them."""
    return result.status == "ok" and not result.unmeasured


def _scored(results: list[ResultData], scorer: str) -> _Side:
    scores = [result.scores[scorer] for result in results if is_scored(result) and scorer in result.scores]
    passes = _passes([score.passed for score in scores])
    if all(score.value == score.passed for score in scores):
        return passes
    mean = fmean(score.value for score in scores)
    return _Side(f"{passes.text} ({mean:.3g})", mean)


def _passes(passed: list[bool]) -> _Side:
    if not passed:
        return _Side()
    return _Side(f"{sum(passed)}/{len(passed)}" if len(passed) > 1 else "✓" if passed[0] else "✗", fmean(passed))


def _cell(old: _Side, new: _Side) -> Cell:
    change = 0 if old.value is None or new.value is None else round(new.value - old.value, 6)
    return Cell(_NOTHING if old == new == _Side() else f"{old.text} → {new.text}", change)
