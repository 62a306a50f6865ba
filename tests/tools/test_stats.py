import numpy as np
import pytest
from scipy import stats as scipy_stats

from gr_runner.tools import stats


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(stats.mean, np.mean), (stats.interquartile_mean, lambda x, axis: scipy_stats.trim_mean(x, 0.25, axis=axis))],
)
def test_intervals_agree_with_scipy(ours, theirs):
    rng = np.random.default_rng(1)
    strata = [rng.exponential(size=14), rng.normal(3, 1, size=9)]
    estimate = stats.bootstrap(strata, ours)
    expected = scipy_stats.bootstrap(
        strata, lambda *parts, axis: theirs(np.concatenate(parts, axis), axis=axis), method="percentile", rng=rng
    )
    assert estimate.value == pytest.approx(theirs(np.concatenate(strata), axis=0))
    assert (estimate.low, estimate.high) == pytest.approx(tuple(expected.confidence_interval), abs=0.04)
    assert np.isnan(stats.bootstrap([[1.0], [2.0]]).low)


@pytest.mark.parametrize(("seeds", "lowest", "highest"), [(3, 0.70, 0.80), (10, 0.86, 0.94), (40, 0.91, 0.97)])
def test_coverage_on_simulated_data(seeds, lowest, highest):
    rng = np.random.default_rng(0)
    estimates = [stats.bootstrap([rng.normal(size=seeds)]) for _ in range(400)]
    assert lowest <= np.mean([estimate.low <= 0 <= estimate.high for estimate in estimates]) <= highest


def test_nested_intervals_count_the_spread_between_seeds():
    rng = np.random.default_rng(0)
    trials = [[[rng.random(20) < rng.beta(2, 2) for _ in range(12)]] for _ in range(100)]
    assert np.mean([(e := stats.nested_bootstrap(runs)).low <= 0.5 <= e.high for runs in trials]) >= 0.9
