"""Means, interquartile means and bootstrap intervals."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

RESAMPLES = 2000


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    n: int


def mean(values: np.ndarray) -> np.ndarray:
    return values.mean(axis=-1)


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """The mean of the middle half, along the last axis."""
    cut = values.shape[-1] // 4
    return np.sort(values, axis=-1)[..., cut : values.shape[-1] - cut].mean(axis=-1)


def _interval(value: float, resampled: np.ndarray, n: int, varies: bool) -> Estimate:
    low, high = np.percentile(resampled, [2.5, 97.5]) if varies else (np.nan, np.nan)
    return Estimate(float(value), float(low), float(high), n)


def bootstrap(strata: Sequence[Sequence[float]], statistic: Callable[[np.ndarray], np.ndarray] = mean) -> Estimate:
    """A 95% percentile interval, resampling within each stratum. With one value a stratum there is none: NaN."""
    rng = np.random.default_rng(0)
    arrays = [np.sort(np.asarray(stratum, dtype=float)) for stratum in strata]
    resampled = np.hstack([rng.choice(array, (RESAMPLES, len(array))) for array in arrays])
    pooled = np.concatenate(arrays)
    return _interval(float(statistic(pooled)), statistic(resampled), len(pooled), varies=len(pooled) > len(arrays))


def nested_bootstrap(strata: Sequence[Sequence[np.ndarray]]) -> Estimate:
    """For values of episodes, in runs, in strata: resamples the runs of a stratum, then the episodes of each run.

    Every stratum weighs the same, however many goals or runs it has. `n` counts episodes.
    """
    rng = np.random.default_rng(0)
    values, resampled = [], []
    for runs in strata:
        run_means = np.stack([rng.choice(run, (RESAMPLES, len(run))).mean(axis=1) for run in runs])
        picked_runs = rng.integers(len(runs), size=(RESAMPLES, len(runs)))
        # A run that is picked twice gets two independent resamples of its episodes.
        picked_resamples = rng.integers(RESAMPLES, size=picked_runs.shape)
        resampled.append(run_means[picked_runs, picked_resamples].mean(axis=1))
        values.append(np.mean([run.mean() for run in runs]))
    episodes = sum(len(run) for runs in strata for run in runs)
    return _interval(float(np.mean(values)), np.mean(resampled, axis=0), episodes, varies=episodes > len(strata))
