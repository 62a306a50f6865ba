"""A recognizer's score on some parts, and its lead over another, with intervals over the independent units.

Every metric but the correlation is written as a weighted mean of a value for each query, so that all get their interval
in the same way.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gr_runner.benchmarks.scoreboard.loading import MOMENTS, UNIT_COLUMNS
from gr_runner.report.analysis.metrics import kind_of
from gr_runner.tools import stats

TOTALS = ("seconds", "failures")
CORRELATION = "human_correlation"

_LEAST_VARIANCE = 1e-12  # Probabilities that vary less are equal but for rounding, and have no correlation.

_Terms = dict[str, np.ndarray]
"""For each query that counts in a metric: its `value`, its `weight`, its `seed`, and the `UNIT_COLUMNS`."""


class Score(NamedTuple):
    """A value and the ends of its interval, which are NaN if it has none."""

    value: float
    low: float = np.nan
    high: float = np.nan
    queries: int | None = None
    is_within_unit: bool = False
    """Whether the parts have a single unit, so that the interval is over its episodes."""


class Scores:
    """Computes scores from the tables of queries, which are given by recognizer and part."""

    def __init__(self, tables: Mapping[tuple[str, str], pd.DataFrame]) -> None:
        self._tables = tables
        self._terms: dict[tuple[str, str, str], _Terms | None] = {}
        self.levels = {part: set(table["level"]) for (_, part), table in tables.items()}

    def at_level(self, level: str) -> "Scores":
        return Scores({key: table[table["level"] == level] for key, table in self._tables.items()})

    def parts_with(self, recognizer: str, parts: Sequence[str], metric: str) -> list[str]:
        """Those of the parts on which the recognizer has a score in this metric."""
        for part in parts:
            if (recognizer, part, metric) not in self._terms:
                table = self._tables.get((recognizer, part))
                self._terms[recognizer, part, metric] = None if table is None else _terms(table, metric)
        return [part for part in parts if self._terms[recognizer, part, metric]]

    def score(self, recognizer: str, parts: Sequence[str], metric: str) -> Score | None:
        """None unless the recognizer has this metric on every one of the parts."""
        if not parts or len(self.parts_with(recognizer, parts, metric)) < len(parts):
            return None
        score, samples = self._sampled(recognizer, parts, metric)
        return None if np.isnan(score.value) else _with_interval(score, samples, kind_of(metric).bounds)

    def lead(self, one: str, other: str, parts: Sequence[str], metric: str) -> Score:
        """By how much `one` is better than `other`, paired by unit. Both must have a score on the parts."""
        pair = (one, other) if kind_of(metric).better > 0 else (other, one)
        (first, added), (second, subtracted) = (self._sampled(name, parts, metric) for name in pair)
        samples = [*added, *(sample._replace(weights=-sample.weights) for sample in subtracted)]
        low, high = kind_of(metric).bounds
        return _with_interval(first._replace(value=first.value - second.value), samples, (low - high, high - low))

    def _sampled(self, recognizer: str, parts: Sequence[str], metric: str) -> tuple[Score, list[stats.Sample]]:
        by_part = {part: terms for part in parts if (terms := self._terms[recognizer, part, metric])}
        joined = {name: np.concatenate([terms[name] for terms in by_part.values()]) for name in by_part[parts[0]]}
        seeds = len(np.unique(joined["seed"]))
        queries = round(len(joined["seed"]) / seeds)
        if metric in TOTALS:
            return Score(float(joined["value"].sum() / seeds), queries=queries), []
        unit = next((name for name in UNIT_COLUMNS if np.ptp(joined[name])), "unit")
        if metric == CORRELATION:
            value = _correlation(joined["value"].sum(axis=0))
            samples = [_jackknifed(joined["value"], joined[name]) for name in [unit, "seed"][: 1 + (seeds > 1)]]
        else:
            value = np.average(joined["value"], weights=joined["weight"])
            # Parts with several units each are fixed strata. Otherwise the parts themselves are what was sampled.
            strata = by_part if all(np.ptp(terms[unit]) for terms in by_part.values()) else {"": joined}
            samples = [each for name in strata for each in _samples(strata[name], name, unit, metric, len(parts))]
        return Score(float(value), queries=queries, is_within_unit=unit != "unit"), samples


def _with_interval(score: Score, samples: Sequence[stats.Sample], bounds: stats.Bounds) -> Score:
    (low,), (high,) = stats.interval(np.array([score.value]), samples, bounds)
    return score._replace(low=float(low), high=float(high))


def _terms(table: pd.DataFrame, metric: str) -> _Terms | None:
    """None if the recognizer does not give this metric, or if no query of the part counts in it."""
    if metric == "open_set_auroc":
        table = table.assign(open_set_auroc=_auroc_values(table))
    column = MOMENTS[0] if metric == CORRELATION else metric
    if column not in table or not (counts := table[column].notna().to_numpy()).any():
        return None

    def of(name: str | list[str]) -> np.ndarray:
        return np.asarray(table[name])[slice(None) if counts.all() else counts]  # A slice needs no copy.

    # As in a run's own metrics, episodes weigh the same, except in these two, which are over queries.
    own_groups = {"calibration_error": [], "open_set_auroc": [np.isnan(of("accuracy"))]}.get(metric, [of("episode")])
    weights = _nested_weights([of("job"), of("level"), *own_groups, np.arange(counts.sum())])
    values = of(MOMENTS if metric == CORRELATION else metric)
    if metric == "calibration_error":
        confidence, bins = stats.binned_confidence(values, of("failures"))
        gaps = confidence - of("accuracy")
        values = gaps * np.sign(np.bincount(bins, weights * gaps))[bins]
    return {"value": values, "weight": weights} | {name: of(name) for name in ("seed", *UNIT_COLUMNS)}


def _nested_weights(groupings: Sequence[np.ndarray]) -> np.ndarray:
    """Weights that sum to 1. Each grouping splits the groups of the one before it, which share their weight evenly."""
    weights, parents = np.ones(len(groupings[0])), np.zeros(len(groupings[0]), int)
    for labels in groupings:
        keys = parents * len(labels) + pd.factorize(labels)[0]
        _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
        weights, parents = weights / np.bincount(parents[firsts])[parents], groups
    return weights


def _auroc_values(table: pd.DataFrame) -> pd.Series:
    """Values whose mean is the AUROC, and whose variance is DeLong's, if both kinds of query get half the weight."""
    is_outside, keys = table["accuracy"].isna(), [table["job"], table["level"]]
    # A failed query loses every comparison.
    doubt = table["doubt"].mask(table["failures"], np.where(is_outside, -np.inf, np.inf))
    together, own_kind = doubt.groupby(keys), doubt.groupby([*keys, is_outside])
    others_below = (together.rank() - own_kind.rank()) / (together.transform("size") - own_kind.transform("size"))
    wins = others_below.where(is_outside, 1 - others_below)
    return 2 * wins - wins.groupby(keys).transform("mean")


def _samples(terms: _Terms, stratum: str, unit: str, metric: str, parts: int) -> Iterator[stats.Sample]:
    """A sample over the units, and one over the recognizer's seeds if it has several."""

    def over(source: str) -> stats.Sample:
        numbers, places = np.unique(terms[source], return_inverse=True)
        weights = np.bincount(places, terms["weight"])
        means = np.bincount(places, terms["weight"] * terms["value"]) / weights
        units = [(stratum, number) if source == "seed" else number for number in numbers.tolist()]
        return stats.Sample(means[:, None], units, weights / parts)

    # As in a report, an unsampled episode, person or task may earn anything, while a scene or an actor varies less.
    distance, is_named_by_job = kind_of(metric).outlier_distance, (terms[unit] != terms["subject"]).any()
    yield over(unit)._replace(outlier_distance=distance if is_named_by_job and unit == "unit" else float(distance > 0))
    if np.ptp(terms["seed"]):
        yield over("seed")


def _correlation(moments: np.ndarray) -> np.ndarray:
    """Pearson's r from the sums that `MOMENTS` names, which lie along the last axis."""
    _, x, y, xx, yy, xy = moments.T / np.where(moments.T[0] > 0, moments.T[0], np.nan)
    variances = np.array([xx - x * x, yy - y * y])
    return (xy - x * y) / np.sqrt(np.where(variances > _LEAST_VARIANCE, variances, np.nan).prod(axis=0))


def _jackknifed(moments: np.ndarray, units: np.ndarray) -> stats.Sample:
    """The jackknife's pseudo-values of the correlation, up to a constant, which does not change their variance."""
    sums = pd.DataFrame(moments).groupby(units).sum()
    without_each = _correlation(moments.sum(axis=0) - sums.to_numpy())
    return stats.Sample((1 - len(sums)) * without_each[:, None], sums.index.tolist(), np.full(len(sums), 1 / len(sums)))
