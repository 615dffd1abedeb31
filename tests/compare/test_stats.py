import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, ttest_1samp

from caseflip._compare import stats

counts = st.integers(0, 60)
changes = st.lists(st.integers(-3, 3).map(lambda thirds: thirds / 3), min_size=2, max_size=9)


@given(counts, counts.filter(bool))
def test_mcnemar_is_the_exact_binomial_test(broken, fixed):
    assert stats.mcnemar_exact(broken, fixed) == pytest.approx(binomtest(broken, broken + fixed).pvalue)


@given(counts, counts, counts, counts.filter(bool))
def test_the_interval_holds_the_change_and_mirrors_when_the_runs_swap(both, broken, fixed, neither):
    low, high = stats.newcombe_interval(both, broken, fixed, neither)
    assert -1 <= low <= (fixed - broken) / (both + broken + fixed + neither) <= high <= 1
    assert stats.newcombe_interval(both, fixed, broken, neither) == pytest.approx((-high, -low))


@pytest.mark.slow
@given(changes)
def test_the_sign_flip_test_matches_trying_every_sign(changes):
    sums = [sum(signed) for signed in itertools.product(*((change, -change) for change in changes))]
    exact = sum(abs(total) >= abs(sum(changes)) - 1e-9 for total in sums) / len(sums)
    assert stats.sign_flip_test(changes) == pytest.approx(exact, abs=0.015)


@given(changes.filter(lambda changes: len(set(changes)) > 1))
def test_the_t_interval_matches_scipy(changes):
    low, high = ttest_1samp(changes, 0).confidence_interval()
    assert stats.mean_change_interval(changes, len(changes), scale=0) == pytest.approx((low, high))
