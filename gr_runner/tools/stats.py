"""Means, interquartile means and bootstrap intervals."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

RESAMPLES = 2000
_MOST_DRAWN_ONE_BY_ONE = 1000  # Of more values, only how often each distinct one is drawn.

Values = Sequence[float] | np.ndarray


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    n: int


class Sample(NamedTuple):
    """The values of one run's episodes."""

    values: np.ndarray
    clusters: np.ndarray | None = None
    """A number for each value. Those with the same are resampled together."""
    origin: object = None
    """Equal, and not None, for runs on the very same episodes."""


def mean(values: np.ndarray) -> np.ndarray:
    return values.mean(axis=-1)


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """The mean of the middle half, along the last axis."""
    cut = values.shape[-1] // 4
    return np.sort(values, axis=-1)[..., cut : values.shape[-1] - cut].mean(axis=-1)


def _interval(value: float, resampled: np.ndarray, n: int, varies: bool) -> Estimate:
    low, high = np.percentile(resampled, [2.5, 97.5]) if varies else (np.nan, np.nan)
    return Estimate(float(value), float(low), float(high), n)


def bootstrap(strata: Sequence[Values], statistic: Callable[[np.ndarray], np.ndarray] = mean) -> Estimate:
    """A 95% percentile interval, resampling within each stratum. With one value a stratum there is none: NaN."""
    rng = np.random.default_rng(0)
    arrays = [np.sort(np.asarray(stratum, dtype=float)) for stratum in strata]
    resampled = np.hstack([rng.choice(array, (RESAMPLES, len(array))) for array in arrays])
    pooled = np.concatenate(arrays)
    return _interval(float(statistic(pooled)), statistic(resampled), len(pooled), varies=len(pooled) > len(arrays))


def mean_bootstrap(strata: Sequence[np.ndarray]) -> Estimate:
    """As `bootstrap` of the mean, and quick for many values of which few are distinct."""
    pooled = np.concatenate(strata)
    if len(pooled) <= _MOST_DRAWN_ONE_BY_ONE:
        return bootstrap(strata)
    rng = np.random.default_rng(0)
    sums = sum(_resampled_sums(stratum[:, None], rng)[:, 0] for stratum in strata)
    return _interval(pooled.mean(), np.divide(sums, len(pooled)), len(pooled), varies=len(pooled) > len(strata))


def cluster_numbers(names: Sequence[str | None]) -> np.ndarray:
    """From 0, in the order of appearance. Whatever has no name is a cluster by itself."""
    numbers: dict[str | int, int] = {}
    return np.array([numbers.setdefault(name or place, len(numbers)) for place, name in enumerate(names)])


def cluster_bootstrap(values: np.ndarray, clusters: np.ndarray) -> Estimate:
    """The mean of the values, resampling whole clusters. With one cluster there is no interval: NaN."""
    resampled = _resampled_means([values], clusters, np.random.default_rng(0))[0]
    return _interval(values.mean(), resampled, len(values), varies=len(np.unique(clusters)) > 1)


def _resampled_sums(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(resamples, columns). How often each distinct row is drawn is multinomial, so no row need be drawn."""
    distinct, counts = np.unique(rows, axis=0, return_counts=True)
    return rng.multinomial(len(rows), counts / len(rows), RESAMPLES) @ distinct


def _resampled_means(runs: Sequence[np.ndarray], clusters: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    """(runs, resamples), for runs on the same episodes. Each resample picks the same ones in all."""
    count = len(runs[0])
    if clusters is None and len(runs) == 1 and count <= _MOST_DRAWN_ONE_BY_ONE:
        return rng.choice(runs[0], (RESAMPLES, count)).mean(axis=1)[None]
    position = np.arange(count) if clusters is None else np.unique(clusters, return_inverse=True)[1]
    totals = np.column_stack([np.bincount(position, weights) for weights in (np.ones(count), *runs)])
    sums = _resampled_sums(totals, rng).T
    return sums[1:] / sums[0]


def nested_bootstrap(strata: Sequence[Sequence[Sample | np.ndarray]]) -> Estimate:
    """For values of episodes, in runs, in strata: resamples the runs of a stratum, then the episodes of each run.

    Every stratum weighs the same, however many goals or runs it has. `n` counts episodes, once for each run.
    """
    rng = np.random.default_rng(0)
    samples = [[run if isinstance(run, Sample) else Sample(run) for run in runs] for runs in strata]
    resampled = [_resampled_stratum(runs, rng) for runs in samples]
    value = np.mean([np.mean([run.values.mean() for run in runs]) for runs in samples])
    episodes = sum(len(run.values) for runs in samples for run in runs)
    units = sum(len(r.values if r.clusters is None else np.unique(r.clusters)) for runs in samples for r in runs)
    return _interval(float(value), np.mean(resampled, axis=0), episodes, varies=units > len(strata))


def _resampled_stratum(runs: Sequence[Sample], rng: np.random.Generator) -> np.ndarray:
    first = runs[0]
    if len(runs) > 1 and first.origin is not None and all(run.origin == first.origin for run in runs):
        # To score the same episodes again is no new evidence about episodes.
        run_means = _resampled_means([run.values for run in runs], first.clusters, rng)
        picked_runs = rng.integers(len(runs), size=(RESAMPLES, len(runs)))
        return run_means[picked_runs, np.arange(RESAMPLES)[:, None]].mean(axis=1)
    run_means = np.concatenate([_resampled_means([run.values], run.clusters, rng) for run in runs])
    picked_runs = rng.integers(len(runs), size=(RESAMPLES, len(runs)))
    # A run that is picked twice gets two independent resamples of its episodes.
    picked_resamples = rng.integers(RESAMPLES, size=picked_runs.shape)
    return run_means[picked_runs, picked_resamples].mean(axis=1)
