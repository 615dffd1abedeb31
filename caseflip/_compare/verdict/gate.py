"""The user's limits, checked."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from caseflip._base.errors import EvalError, listing, suggestion
from caseflip._base.text import as_text
from caseflip._compare.pairs import COUNTERS

_LIMITED = (*COUNTERS, "money")


@dataclass(frozen=True)
class Gate:
    allow_broken: frozenset[str]
    max_drop: float | None
    protect: frozenset[str]
    max_cost_increase: dict[str, float]
    same_paths: bool
    max_score_drop: dict[str, float]
    min_accuracy: float | None

    @classmethod
    def of(
        cls,
        *,
        allow_broken: Any,
        max_drop: Any,
        protect: Any,
        max_cost_increase: Any,
        same_paths: Any,
        max_score_drop: Any,
        min_accuracy: Any,
    ) -> "Gate":
        if max_drop is not None and not (_is_amount(max_drop) and max_drop < 1):
            raise EvalError(f"max_drop is a fraction from 0 to below 1, such as 0.02 for two points; got {max_drop!r}.")
        if min_accuracy is not None and not (_is_amount(min_accuracy) and min_accuracy <= 1):
            raise EvalError(f"min_accuracy is a fraction from 0 to 1, such as 0.9; got {min_accuracy!r}.")
        floor = None if min_accuracy is None else float(min_accuracy)
        costs, scores = _cost_limits(max_cost_increase), _score_limits(max_score_drop)
        return cls(_texts(allow_broken), max_drop, _texts(protect), costs, bool(same_paths), scores, floor)


def _cost_limits(limits: Any) -> dict[str, float]:
    if limits is not None and not isinstance(limits, Mapping):
        raise EvalError('max_cost_increase maps a counter to a fraction, such as {"tokens": 0.1}.')
    for counter, limit in (limits or {}).items():
        if counter not in _LIMITED:
            hint = suggestion(str(counter), _LIMITED)
            raise EvalError(f'There is no counter "{counter}". The counters are {listing(_LIMITED)}.{hint}')
        if not _is_amount(limit):
            raise EvalError(f"The limit for {counter} is a fraction, 0 or more, such as 0.1; got {limit!r}.")
    return dict(limits or {})


def _score_limits(limits: Any) -> dict[str, float]:
    if limits is not None and not isinstance(limits, Mapping):
        raise EvalError('max_score_drop maps a scorer\'s name to the drop allowed, such as {"quality": 0.05}.')
    for name, limit in (limits or {}).items():
        if not _is_amount(limit):
            raise EvalError(f'The drop allowed for "{name}" is a number, 0 or more, such as 0.05; got {limit!r}.')
    return {str(name): limit for name, limit in (limits or {}).items()}


def _is_amount(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) < math.inf


def _texts(names: Any) -> frozenset[str]:
    several = isinstance(names, Iterable) and not isinstance(names, str)
    return frozenset(map(as_text, names if several else [] if names is None else [names]))
