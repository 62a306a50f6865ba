"""The 95% confidence interval that runs and reports give for a mean, or for a difference of means.

It is Student's t interval over *units*: the things that vary independently, such as actors, seeds or episodes.
It is widened where units have exactly equal values, and for shares near 0 or 1. docs/reports.md gives the reasons,
and the coverage in simulation. Arrays have a column for each metric, so that one call serves many metrics.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

Bounds = tuple[float, float]
UNBOUNDED: Bounds = (-math.inf, math.inf)
SHARE: Bounds = (0.0, 1.0)
CONFIDENCE_BINS = 10

_ALPHA = 0.05
_LEAST_P_VALUE = 1e-12
_UNTRIMMED_SHARE = 0.5
_TOLERANCE = 1e-12
_WIDEST_LOGIT = 30.0
_FEWEST_LOGIT_FREEDOMS = 2


class Estimate(NamedTuple):
    """A value, the ends of its interval (NaN if it has none), and the number of runs or episodes behind it."""

    value: float
    low: float
    high: float
    n: int


class Sample(NamedTuple):
    """Rows whose weighted sum enters an estimate, seen through one source of variation, such as the actor."""

    values: np.ndarray
    """(rows, metrics)"""
    units: Sequence[Hashable]
    """The unit of each row. Rows of one unit vary together, also across samples, which makes a difference paired."""
    weights: np.ndarray
    """The weight of each row in the estimate. All are negative in a sample that is subtracted."""
    outlier_distance: float = 0.0
    """How far from the sampled units an unsampled kind of unit may lie, in the metric's units. See `_variation`."""
    trials: int = 1
    """Where a unit's value is the share of successes in independent trials, the fewest trials that a unit has."""


class _Residuals(NamedTuple):
    sample: Sample
    units: list[Hashable]
    """The sample's distinct units."""
    values: np.ndarray
    """(units, metrics). The sum of their squares estimates the variance of the sample's weighted sum."""


def episode_sample(credit: np.ndarray, units: Sequence[Hashable], weight: float = 1.0) -> Sample:
    """The sample for a mean of (episodes, metrics) credits. An unsampled episode may earn anything from 0 to 1."""
    return Sample(credit, units, np.full(len(credit), weight / len(credit)), outlier_distance=1.0)


def interval(
    value: np.ndarray,
    samples: Sequence[Sample],
    bounds: Bounds = UNBOUNDED,
    freedom_share: float = 1.0,
    alpha: float = _ALPHA,
) -> tuple[np.ndarray, np.ndarray]:
    """The low and the high ends of `value` ± sqrt(t² × variance + allowance²), clipped to the bounds.

    `_variation` defines the variance and the allowance. `freedom_share` scales the degrees of freedom of t, for a
    trimmed mean. The ends are NaN if there is no sample, or if a sample has a single unit.
    """
    residuals = [_residuals(sample) for sample in samples]
    if not residuals or any(len(each.units) < 2 for each in residuals):
        return np.full_like(value, np.nan), np.full_like(value, np.nan)
    variations = [_variation(members, alpha) for members in _independent_sets(residuals)]
    variances, freedoms, allowances = map(np.array, zip(*variations, strict=True))
    freedoms = np.maximum(freedoms * freedom_share, 1)[:, None]
    standard_error = np.sqrt(variances.sum(axis=0))
    half_width = np.sqrt((_t_quantile(variances, freedoms, alpha) * standard_error) ** 2 + (allowances**2).sum(axis=0))
    low, high = value - half_width, value + half_width
    if bounds == SHARE:
        # Shares near 0 or 1 have a long tail toward the middle, which the interval on the logit scale covers.
        # With one degree of freedom, t is so large that this scale would stretch 0.999 down to 0.
        quantile = _t_quantile(variances, np.maximum(freedoms, _FEWEST_LOGIT_FREEDOMS), alpha)
        logit_low, logit_high = _logit_interval(value, quantile * standard_error)
        low, high = np.minimum(low, logit_low), np.maximum(high, logit_high)
    return np.clip(low, *bounds), np.clip(high, *bounds)


def p_value(difference: float, samples: Sequence[Sample]) -> float:
    """The two-sided p-value of a difference: the alpha at which its `interval` just reaches 0. NaN if it has none.

    So the p-value is below 0.05 exactly when the 95% interval excludes 0. Without ties, this is the paired t-test.
    """
    from scipy.optimize import brentq  # Slow to import.

    def low_end(alpha: float) -> float:
        return float(interval(np.array([abs(difference)]), samples, alpha=alpha)[0][0])

    if math.isnan(widest := low_end(_LEAST_P_VALUE)):
        return math.nan
    if abs(difference) < _TOLERANCE:
        return 1.0
    return _LEAST_P_VALUE if widest > 0 else float(brentq(low_end, _LEAST_P_VALUE, 1, xtol=_LEAST_P_VALUE / 1000))


def interquartile_mean(
    values: np.ndarray, samples_of: Callable[[np.ndarray], Sequence[Sample]], bounds: Bounds = UNBOUNDED
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean of the middle half of (rows, metrics), and the ends of Tukey and McLaughlin's interval.

    `samples_of` gives the samples for the plain mean of such rows. For independent rows without bounds, the interval
    equals SciPy's `trimmed_mean_ci`, which cannot be told that rows share a unit.
    """
    cut, samples = len(values) // 4, samples_of(values)
    low, high = interval(values.mean(axis=0), samples, bounds)
    if not cut:
        return values.mean(axis=0), low, high
    middle = np.sort(values, axis=0)[cut:-cut]
    value, winsorized = middle.mean(axis=0), values.clip(middle[0], middle[-1])
    # Winsorizing creates ties that the data do not have, so these samples get no allowance for ties.
    trimmed = [sample._replace(outlier_distance=0) for sample in samples_of(winsorized / _UNTRIMMED_SHARE)]
    trimmed_low, trimmed_high = interval(value, trimmed, bounds, (len(middle) - 1) / (len(values) - 1))
    # With ties in the data, trimming may leave no spread at all. The interval then spans the plain mean's too.
    has_ties = (_tied_share(values) > 0) & any(sample.outlier_distance for sample in samples)
    return (
        value,
        np.where(has_ties, np.minimum(low, trimmed_low), trimmed_low),
        np.where(has_ties, np.maximum(high, trimmed_high), trimmed_high),
    )


def share_of_ceiling(
    mean: tuple[float, Sequence[Sample]], ceiling: tuple[float, Sequence[Sample]], chance: float
) -> tuple[float, float, float] | None:
    """(mean − chance) / (ceiling − chance) and the ends of its interval, or None unless the ceiling is above chance.

    The half-width is that of the paired mean − share × ceiling, divided by the low end of ceiling − chance. By the
    triangle inequality, this covers Fieller's interval for a ratio. The ends are NaN unless that low end is above 0.
    """
    (value, added), (top, subtracted) = mean, ceiling
    if top - chance < _TOLERANCE:
        return None
    share = (value - chance) / (top - chance)
    scaled = [each._replace(values=share * each.values, weights=-each.weights) for each in subtracted]
    _, (margin,) = interval(np.zeros(1), [*added, *scaled])
    (least_room,), _ = interval(np.array([top - chance]), subtracted)
    half_width = float(margin / least_room) if added and least_room > 0 else math.nan
    return share, share - half_width, share + half_width


def _residuals(sample: Sample) -> _Residuals:
    """For each unit, Σ weight × (value − mean) over its rows, divided by sqrt(1 − its share of the weight).

    The division corrects for the unit's own pull on the mean, as in the cluster-robust variance CR2.
    """
    index_of: dict[Hashable, int] = {}
    indices = [index_of.setdefault(unit, len(index_of)) for unit in sample.units]
    weight = float(sample.weights.sum())
    shifted = sample.values - sample.values[0]  # Equal values then give exact zeros.
    residuals = np.zeros((len(index_of), sample.values.shape[1]))
    np.add.at(residuals, indices, sample.weights[:, None] * (shifted - sample.weights @ shifted / weight))
    if len(index_of) > 1:
        residuals /= np.sqrt(1 - np.bincount(indices, sample.weights) / weight)[:, None]
    return _Residuals(sample, list(index_of), residuals)


def _independent_sets(residuals: Sequence[_Residuals]) -> list[list[_Residuals]]:
    """Partition the samples so that no two sets have a unit in common."""
    sets: list[tuple[set[Hashable], list[_Residuals]]] = []
    for new in residuals:
        units, members = set(new.units), [new]
        overlapping = [each for each in sets if not units.isdisjoint(each[0])]
        sets = [each for each in sets if units.isdisjoint(each[0])]
        for other_units, other_members in overlapping:
            units, members = units | other_units, other_members + members
        sets.append((units, members))
    return [members for _, members in sets]


def _variation(members: Sequence[_Residuals], alpha: float) -> tuple[np.ndarray, float, np.ndarray]:
    """The variance of samples that share units, its degrees of freedom, and the allowance for unsampled outliers.

    The variance is the sum over units of (the unit's residuals in all samples)². The degrees of freedom are the
    weighted harmonic mean of each sample's units − 1.

    Units that tie exactly show that the metric takes few distinct values, and their spread says nothing of a value
    that none of them took. A kind of unit of frequency p = 1 − 0.05^(1/n) is missed by n trials one time in twenty.
    So the allowance, in the metric's units, is (share of tied units) × p × outlier_distance × (total weight).
    """
    index_of: dict[Hashable, int] = {}
    weights = [float(each.sample.weights.sum()) for each in members]
    added, subtracted = np.zeros((2, sum(len(each.units) for each in members), members[0].values.shape[1]))
    for each, weight in zip(members, weights, strict=True):
        indices = [index_of.setdefault(unit, len(index_of)) for unit in each.units]
        (added if weight > 0 else subtracted)[indices] += each.values
    added, subtracted = added[: len(index_of)], subtracted[: len(index_of)]
    inverse_freedoms = [abs(weight) / (len(each.units) - 1) for each, weight in zip(members, weights, strict=True)]
    freedom = sum(map(abs, weights)) / sum(inverse_freedoms)

    tied_share = _tied_share(added + subtracted)
    if min(weights) < 0 < max(weights):  # In a difference, ties on either side count too.
        tied_share = np.max([tied_share, _tied_share(added), _tied_share(subtracted)], axis=0)
    trials = len(index_of) * min(each.sample.trials for each in members)
    missed_frequency = 1 - alpha ** (1 / trials)
    outlier_distance = max(each.sample.outlier_distance for each in members)
    heavier_side = (sum(map(abs, weights)) + abs(sum(weights))) / 2
    allowance = tied_share * missed_frequency * outlier_distance * heavier_side
    return ((added + subtracted) ** 2).sum(axis=0), freedom, allowance


def _tied_share(values: np.ndarray) -> np.ndarray:
    """For each column, the share of neighbours in sorted order that are equal."""
    return (np.diff(np.sort(values, axis=0), axis=0) < _TOLERANCE).mean(axis=0)


def _t_quantile(variances: np.ndarray, freedoms: np.ndarray, alpha: float) -> np.ndarray:
    """Student's 1 − alpha/2 quantile for a sum of variances, at Satterthwaite's 1 / Σ (share² / freedoms).

    A variance's share is weighted by its own t quantile, so that one which rests on few units counts for more.
    Otherwise two recognizer seeds that happen to agree take the coverage below 90%.
    """
    from scipy.special import stdtrit  # Slow to import.

    weighted = variances * stdtrit(freedoms, 1 - _ALPHA / 2) + np.finfo(float).tiny
    shares = weighted / weighted.sum(axis=0)
    return stdtrit(1 / (shares**2 / freedoms).sum(axis=0), 1 - alpha / 2)


def _logit_interval(share: np.ndarray, half_width: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shares whose logits are logit(share) ± half_width / (share × (1 − share)): the delta method."""
    inside = np.clip(share, _TOLERANCE, 1 - _TOLERANCE)
    odds_ratio = np.exp(np.minimum(half_width / (inside * (1 - inside)), _WIDEST_LOGIT))
    return share / (share + (1 - share) * odds_ratio), share * odds_ratio / (share * odds_ratio + 1 - share)


def confidence_bins(confidence: np.ndarray) -> np.ndarray:
    """The bin that each query's confidence falls into, for a calibration error."""
    return np.clip((confidence * CONFIDENCE_BINS).astype(int), 0, CONFIDENCE_BINS - 1)


def binned_confidence(confidence: np.ndarray, failed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each query's confidence and bin. Failed queries count as certain, in an extra bin where they offset no error."""
    return np.where(failed, 1, confidence), np.where(failed, CONFIDENCE_BINS, confidence_bins(confidence))


def cluster_numbers(names: Sequence[str | None]) -> np.ndarray:
    """Number the distinct names from 0, in their order of appearance. Each None gets a number of its own."""
    numbers: dict[str | int, int] = {}
    return np.array([numbers.setdefault(name or index, len(numbers)) for index, name in enumerate(names)])
