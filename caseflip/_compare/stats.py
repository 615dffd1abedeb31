"""Paired statistics. They stand beside the names of the cases, and know nothing of runs."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache

Interval = tuple[float, float]

_UPPER_TAIL = 0.975
_DRAWS = 20_000
_BATCH = 500
_PLAINLY_LARGE = 0.05
# A drop counts as this power of its size, so that a few large drops outweigh many small ones.
_DROP_POWER = 4
# Beta priors on a pass rate. After a real drop, the old rate is high and the new one is mostly, not always, near 0.
_OLD_RATE = (5.0, 0.7)
_NEW_RATES = ((0.8, (0.2, 10.0)), (0.2, (2.0, 4.0)))
_ONE_RATE = (1.0, 1.0)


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
    old_low, old_high = wilson_interval(old, cases)
    new_low, new_high = wilson_interval(new, cases)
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


def wilson_interval(share: float, cases: float) -> Interval:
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
    sums = np.zeros(_DRAWS)
    for size, count in sizes:
        sums += size * (2 * generator.binomial(count, 0.5, _DRAWS) - count)
    as_far = np.count_nonzero(np.abs(sums) >= abs(math.fsum(changes)) - 1e-6)
    return (int(as_far) + 1) / (_DRAWS + 1)


def large_drops_test(cases: Iterable[tuple[int, int, int, int]]) -> float:
    """One-sided, seeded: how often dealing each case's passes to the runs at random gives drops this large.

    A case is its old passes and results, then its new ones.
    """
    import numpy as np

    cases = list(cases)
    seen = math.fsum(_weight(*case) for case in cases)
    alike = Counter((old_hits + new_hits, old_total, new_total) for old_hits, old_total, new_hits, new_total in cases)
    kinds = [(count, *_deals(*kind)) for kind, count in sorted(alike.items())]
    generator, as_large = np.random.default_rng(0), 0
    # A p that is plainly large needs few draws.
    for drawn in range(_BATCH, _DRAWS + 1, _BATCH):
        sums = np.zeros(_BATCH)
        for count, chances, weights in kinds:
            sums += generator.multinomial(count, chances, _BATCH) @ weights
        as_large += int(np.count_nonzero(sums >= seen - 1e-12))
        if as_large >= _PLAINLY_LARGE * drawn:
            break
    return (as_large + 1) / (drawn + 1)


def _deals(hits: int, old_total: int, new_total: int) -> tuple[list[float], list[float]]:
    """For each way to split a case's passes between the runs, its chance and its weight."""
    deals = range(max(hits - new_total, 0), min(hits, old_total) + 1)
    ways = [math.comb(old_total, old) * math.comb(new_total, hits - old) for old in deals]
    return [way / sum(ways) for way in ways], [_weight(old, old_total, hits - old, new_total) for old in deals]


def _weight(old_hits: int, old_total: int, new_hits: int, new_total: int) -> float:
    return max(old_hits / old_total - new_hits / new_total, 0.0) ** _DROP_POWER


@cache
def bayes_factor(old_hits: int, old_total: int, new_hits: int, new_total: int) -> float:
    """How much likelier these results are after a real drop than with one pass rate for both versions."""
    new = sum(share * _likelihood(new_hits, new_total, *prior) for share, prior in _NEW_RATES)
    alike = _likelihood(old_hits + new_hits, old_total + new_total, *_ONE_RATE)
    return _likelihood(old_hits, old_total, *_OLD_RATE) * new / alike


def _likelihood(hits: int, total: int, a: float, b: float) -> float:
    """Of one sequence of results, where the rate has a Beta(a, b) prior."""
    return math.exp(_log_beta(a + hits, b + total - hits) - _log_beta(a, b))


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


def mean_change_interval(changes: Sequence[float], cases: int, scale: float) -> Interval:
    """95% paired t interval for the mean change, as a set of `cases` would give it.

    Equal changes have no variance, yet a few of them prove little. So it reaches at least as far as Wilson's
    interval for a change of `scale` that no case showed, times the share of the cases that changed alike.
    """
    from scipy.special import stdtrit

    mean = math.fsum(changes) / len(changes)
    if len(changes) < 2:
        return mean - scale, mean + scale
    variance = math.fsum((change - mean) ** 2 for change in changes) / (len(changes) - 1)
    alike = max(Counter(round(change, 12) for change in changes).values()) / len(changes)
    least = scale * alike * wilson_interval(0, cases)[1]
    reach = max(float(stdtrit(cases - 1, _UPPER_TAIL)) * math.sqrt(variance / cases), least)
    return mean - reach, mean + reach
