"""The 95% interval behind every figure. docs/reports.md gives its reasons, and its coverage in simulation."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

Bounds = tuple[float, float]
UNBOUNDED: Bounds = (-math.inf, math.inf)
SHARE: Bounds = (0.0, 1.0)
CONFIDENCE_BINS = 10

_MISSES = 0.05
_MIDDLE_SHARE = 0.5
_TIE = 1e-12
_WIDEST_LOGIT = 30.0
_FEWEST_FREEDOMS_FOR_SKEW = 2


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    n: int


class Sample(NamedTuple):
    """Values whose mean enters a figure, and one source of their variation, such as the actor."""

    values: np.ndarray
    """(rows, figures)"""
    units: Sequence[Hashable]
    """For each row. Rows of one unit vary together, also across samples: that is what pairs a difference."""
    weights: np.ndarray
    """Of each row in the figure. All are negative in a sample that is subtracted."""
    jump: float = 0.0
    """How far from the others a kind of unit may lie that none of these happens to be."""
    trials: int = 1
    """If a unit's value is a share of independent trials, the fewest that a unit has. They bound what was missed."""


def episode_sample(credit: np.ndarray, units: Sequence[Hashable], weight: float = 1.0) -> Sample:
    """Of (episodes, figures) credits. A unit is a subject, or else an episode, and may earn all or nothing."""
    return Sample(credit, units, np.full(len(credit), weight / len(credit)), jump=1.0)


class _Deviations(NamedTuple):
    """How far each unit of a sample moves the figures."""

    units: list[Hashable]
    moves: np.ndarray
    weight: float
    jump: float
    trials: int


def interval(
    value: np.ndarray, samples: Sequence[Sample], bounds: Bounds = UNBOUNDED, kept_share: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """The low and the high end for each figure: Student's t over units, widened for lumpy and for skewed values.

    They are NaN if there is no sample, or one of a single unit. `kept_share` is that of the degrees of freedom that
    trimming has left.
    """
    deviations = [_deviations(sample) for sample in samples]
    if not deviations or any(len(each.units) < 2 for each in deviations):
        return np.full_like(value, np.nan), np.full_like(value, np.nan)
    variances, freedoms, unseen = map(np.array, zip(*map(_variation, _linked(deviations)), strict=True))
    freedoms = np.maximum(freedoms * kept_share, 1)[:, None]
    half = _joint_quantile(variances, freedoms) * np.sqrt(variances.sum(axis=0))
    reach = np.sqrt(half**2 + (unseen**2).sum(axis=0))
    low, high = value - reach, value + reach
    if bounds == SHARE:  # Near 0 or 1, values have a long tail toward the middle.
        # Student's quantile for two units is so large that this scale would stretch 0.999 down to 0.
        quantile = _joint_quantile(variances, np.maximum(freedoms, _FEWEST_FREEDOMS_FOR_SKEW))
        logit_low, logit_high = _on_logit_scale(value, quantile * np.sqrt(variances.sum(axis=0)))
        low, high = np.minimum(low, logit_low), np.maximum(high, logit_high)
    return np.clip(low, *bounds), np.clip(high, *bounds)


def interquartile_mean(
    values: np.ndarray, samples_of: Callable[[np.ndarray], Sequence[Sample]], bounds: Bounds = UNBOUNDED
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean of the middle half of (rows, figures), and the ends of Tukey and McLaughlin's interval.

    `samples_of` gives the samples for the plain mean of such rows. For independent rows without bounds, the interval
    equals SciPy's `trimmed_mean_ci`, which cannot be told that rows share a unit.
    """
    cut, samples = len(values) // 4, samples_of(values)
    low, high = interval(values.mean(axis=0), samples, bounds)
    if not cut:
        return values.mean(axis=0), low, high
    middle = np.sort(values, axis=0)[cut:-cut]
    value, winsorized = middle.mean(axis=0), values.clip(middle[0], middle[-1])
    # Winsorizing makes ties of its own, which are no sign of lumps.
    trimmed = [sample._replace(jump=0) for sample in samples_of(winsorized / _MIDDLE_SHARE)]
    trimmed_low, trimmed_high = interval(value, trimmed, bounds, (len(middle) - 1) / (len(values) - 1))
    # Trimming may cut off a whole lump, and leave no spread. The plain mean's interval still allows for that lump.
    has_lumps = (_tied_share(values) > 0) & any(sample.jump for sample in samples)
    return (
        value,
        np.where(has_lumps, np.minimum(low, trimmed_low), trimmed_low),
        np.where(has_lumps, np.maximum(high, trimmed_high), trimmed_high),
    )


def _deviations(sample: Sample) -> _Deviations:
    numbers: dict[Hashable, int] = {}
    positions = [numbers.setdefault(unit, len(numbers)) for unit in sample.units]
    weight = float(sample.weights.sum())
    from_first = sample.values - sample.values[0]  # So that equal values give exact zeros.
    moves = np.zeros((len(numbers), sample.values.shape[1]))
    np.add.at(moves, positions, sample.weights[:, None] * (from_first - sample.weights @ from_first / weight))
    if len(numbers) > 1:  # A unit pulls the mean toward itself, the more so the heavier it is.
        moves /= np.sqrt(1 - np.bincount(positions, sample.weights) / weight)[:, None]
    return _Deviations(list(numbers), moves, weight, sample.jump, sample.trials)


def _linked(samples: Sequence[_Deviations]) -> list[list[_Deviations]]:
    """Sets of samples that are joined by the units they share. The sets vary independently."""
    sets: list[tuple[set[Hashable], list[_Deviations]]] = []
    for sample in samples:
        units, members = set(sample.units), [sample]
        touched = [each for each in sets if not units.isdisjoint(each[0])]
        sets = [each for each in sets if units.isdisjoint(each[0])]
        for its_units, its_members in touched:
            units, members = units | its_units, its_members + members
        sets.append((units, members))
    return [members for _, members in sets]


def _variation(samples: Sequence[_Deviations]) -> tuple[np.ndarray, float, np.ndarray]:
    """Of linked samples: the variance, its degrees of freedom, and how far unseen kinds of unit could move a figure."""
    numbers: dict[Hashable, int] = {}
    added, subtracted = sides = np.zeros((2, sum(len(sample.units) for sample in samples), samples[0].moves.shape[1]))
    for sample in samples:
        positions = [numbers.setdefault(unit, len(numbers)) for unit in sample.units]
        (added if sample.weight > 0 else subtracted)[positions] += sample.moves
    moves = sides.sum(axis=0)[: len(numbers)]
    weights = [sample.weight for sample in samples]
    freedom = sum(map(abs, weights)) / sum(abs(sample.weight) / (len(sample.units) - 1) for sample in samples)

    # Units that agree exactly show that values come in lumps. Their spread says nothing of a lump that all missed.
    tied_share = _tied_share(moves)
    if min(weights) < 0 < max(weights):
        tied_share = np.max([tied_share, *(_tied_share(side[: len(numbers)]) for side in sides)], axis=0)
    trials = min(sample.trials for sample in samples)
    missable_share = 1 - _MISSES ** (1 / (len(numbers) * trials))
    larger_side = (sum(map(abs, weights)) + abs(sum(weights))) / 2
    jump = max(sample.jump for sample in samples)
    return (moves**2).sum(axis=0), freedom, tied_share * missable_share * jump * larger_side


def _tied_share(moves: np.ndarray) -> np.ndarray:
    return (np.diff(np.sort(moves, axis=0), axis=0) < _TIE).mean(axis=0)


def _joint_quantile(variances: np.ndarray, freedoms: np.ndarray) -> np.ndarray:
    """At Satterthwaite's degrees of freedom, but with more say for a variance that rests on few units.

    Without that, two recognizer seeds that happen to agree take the coverage below 90%.
    """
    from scipy.special import stdtrit  # Slow to import.

    says = variances * stdtrit(freedoms, 1 - _MISSES / 2) + np.finfo(float).tiny
    shares = says / says.sum(axis=0)
    return stdtrit(1 / (shares**2 / freedoms).sum(axis=0), 1 - _MISSES / 2)


def _on_logit_scale(value: np.ndarray, half: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    inside = np.clip(value, _TIE, 1 - _TIE)
    factor = np.exp(np.minimum(half / (inside * (1 - inside)), _WIDEST_LOGIT))
    return value / (value + (1 - value) * factor), value * factor / (value * factor + 1 - value)


def confidence_bins(confidence: np.ndarray) -> np.ndarray:
    """The bin of each query, for a calibration error."""
    return np.clip((confidence * CONFIDENCE_BINS).astype(int), 0, CONFIDENCE_BINS - 1)


def cluster_numbers(names: Sequence[str | None]) -> np.ndarray:
    """From 0, in the order of appearance. Whatever has no name is a cluster by itself."""
    numbers: dict[str | int, int] = {}
    return np.array([numbers.setdefault(name or place, len(numbers)) for place, name in enumerate(names)])
