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
        strata,
        lambda *parts, axis: theirs(np.concatenate(parts, axis), axis=axis),
        method="percentile",
        random_state=rng,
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


def test_many_values_get_the_interval_that_drawing_each_gives():
    rng = np.random.default_rng(0)
    strata = [rng.integers(3, size=size) / 2 * top for size, top in ((1500, 1), (400, 0.2))]
    assert stats.mean_bootstrap(strata) == pytest.approx(stats.bootstrap(strata), abs=0.002)


def test_intervals_over_uneven_clusters_cover_the_truth():
    rng, covered = np.random.default_rng(0), []
    for _ in range(100):
        clusters = np.repeat(np.arange(30), rng.integers(5, 20, 30))
        estimate = stats.cluster_bootstrap(rng.random(len(clusters)) < rng.beta(1, 1, 30)[clusters], clusters)
        covered.append(estimate.low <= 0.5 <= estimate.high)
    assert np.mean(covered) >= 0.87
    assert np.isnan(stats.cluster_bootstrap(np.array([0.0, 1.0]), np.zeros(2, int)).low)
    assert stats.cluster_numbers(["b", None, "b", None, "a"]).tolist() == [0, 1, 0, 2, 3]


def test_scoring_the_same_episodes_again_does_not_narrow_the_interval():
    run = stats.Sample(np.arange(100) % 2.0, origin="one dataset")
    once, often = (stats.nested_bootstrap([[run] * count]) for count in (1, 10))
    assert often[:3] == pytest.approx(once[:3], abs=0.015)
