"""Paired statistics. They stand beside the names of the cases, and know nothing of runs."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cache

Interval = tuple[float, float]

_UPPER_TAIL = 0.975
_SIGN_FLIPS = 20_000


@cache
def _z() -> float:
    from scipy.special import ndtri

    return float(ndtri(_UPPER_TAIL))


def mcnemar_exact(broken: int, fixed: int) -> float:
    """Two-sided: how often a fair coin would split the flipped cases at least this unevenly."""
    from scipy.special import bdtr

    return min(1.0, 2 * float(bdtr(min(broken, fixed), broken + fixed, 0.5))) if broken + fixed else 1.0


def newcombe_interval(both: float, broken: float, fixed: float, neither: float) -> Interval:
    """95% interval for new accuracy minus old: Newcombe (1998), method 10."""
    cases = both + broken + fixed + neither
    old, new = (both + broken) / cases, (both + fixed) / cases
    old_low, old_high = _wilson(old, cases)
    new_low, new_high = _wilson(new, cases)
    margins = (both + broken) * (fixed + neither) * (both + fixed) * (broken + neither)
    agreement = both * neither - broken * fixed
    corrected = max(agreement - cases / 2, 0) if agreement > 0 else agreement
    phi = corrected / math.sqrt(margins) if margins else 0.0

    def reach(first: float, second: float) -> float:
        return math.sqrt(max(first**2 - 2 * phi * first * second + second**2, 0.0))

    change = (fixed - broken) / cases
    return (
        max(change - reach(new - new_low, old_high - old), -1.0),
        min(change + reach(new_high - new, old - old_low), 1.0),
    )


def _wilson(share: float, cases: float) -> Interval:
    z = _z()
    centre = share + z**2 / (2 * cases)
    spread = z * math.sqrt(share * (1 - share) / cases + z**2 / (4 * cases**2))
    return (centre - spread) / (1 + z**2 / cases), (centre + spread) / (1 + z**2 / cases)


@cache
def fisher_exact(old_hits: int, old_total: int, new_hits: int, new_total: int) -> float:
    """Two-sided: the chance of two rates at least this far apart, were they one rate."""
    from scipy import stats

    return float(stats.fisher_exact([[old_hits, old_total - old_hits], [new_hits, new_total - new_hits]]).pvalue)


def sign_flip_test(changes: Sequence[float]) -> float:
    """Two-sided, seeded: how often random signs on the cases' changes give a sum at least this far from 0."""
    import numpy as np

    # Changes come in a few sizes, so one binomial draw per size stands for flipping every case of that size.
    sizes = sorted(Counter(round(abs(change), 12) for change in changes if change).items())
    generator = np.random.default_rng(0)
    sums = np.zeros(_SIGN_FLIPS)
    for size, count in sizes:
        sums += size * (2 * generator.binomial(count, 0.5, _SIGN_FLIPS) - count)
    as_far = np.count_nonzero(np.abs(sums) >= abs(math.fsum(changes)) - 1e-6)
    return (int(as_far) + 1) / (_SIGN_FLIPS + 1)


def paired_t_interval(changes: Sequence[float], cases: int | None = None) -> Interval:
    """95% interval for the mean change. With `cases`, the one that a set of that size would give."""
    from scipy.special import stdtrit

    if len(changes) < 2:
        return -1.0, 1.0
    cases = cases or len(changes)
    mean = math.fsum(changes) / len(changes)
    variance = math.fsum((change - mean) ** 2 for change in changes) / (len(changes) - 1)
    reach = float(stdtrit(cases - 1, _UPPER_TAIL)) * math.sqrt(variance / cases)
    return max(mean - reach, -1.0), min(mean + reach, 1.0)
