"""A recognizer's score on some parts, and its lead over another, with intervals over the independent units."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gr_runner.benchmarks.scoreboard.loading import UNIT_COLUMNS
from gr_runner.benchmarks.scoreboard.values import AUROC, CALIBRATION, CORRELATION, MOMENTS, correlation, signed_gaps
from gr_runner.report.analysis.ceiling import Ceiling
from gr_runner.report.analysis.metrics import kind_of
from gr_runner.tools import stats
from gr_runner.tools.stats import Estimate

TOTALS = ("seconds", "failures")
"""These are summed over the queries, and have no interval."""

Parts = tuple[str, ...]


class Score(NamedTuple):
    """A value and the ends of its interval, which are NaN if it has none."""

    value: float
    low: float = np.nan
    high: float = np.nan
    queries: int | None = None
    is_within_unit: bool = False
    """Whether the parts have a single unit, so that the interval is over the episodes or subjects within it."""


class Scores:
    """Computes scores from tables of queries. There is a table for each recognizer and part; see `loading.py`."""

    def __init__(self, tables: Mapping[tuple[str, str], pd.DataFrame]) -> None:
        self._tables = tables
        self._estimate = functools.cache(self._score_and_samples)

    def by_level(self) -> dict[str, "Scores"]:
        levels: dict[str, dict[tuple[str, str], pd.DataFrame]] = {}
        for key, table in self._tables.items():
            for level, queries in table.groupby("level"):
                levels.setdefault(level, {})[key] = queries
        return {level: Scores(tables) for level, tables in levels.items()}

    def parts_with(self, recognizer: str, parts: Parts, metric: str) -> Parts:
        """Those of the parts on which the recognizer has a query that counts in this metric."""
        column = _columns_of(metric)[0]
        tables = {part: self._tables.get((recognizer, part), {}) for part in parts}
        return tuple(part for part, table in tables.items() if column in table and table[column].notna().any())

    def score(self, recognizer: str, parts: Parts, metric: str) -> Score | None:
        """None unless the recognizer has this metric on every one of the parts."""
        if not parts or self.parts_with(recognizer, parts, metric) != parts:
            return None
        score, _ = self._estimate(recognizer, parts, metric)
        return None if math.isnan(score.value) else score

    def lead(self, one: str, other: str, parts: Parts, metric: str) -> Score:
        """By how much `one` is better than `other`, paired by unit. Both must have a score on the parts."""
        pair = (one, other) if kind_of(metric).better > 0 else (other, one)
        (first, added), (second, subtracted) = (self._estimate(name, parts, metric) for name in pair)
        # Subtracting the rival's samples pairs the two scores, since both have the same units.
        samples = [*added, *(sample._replace(weights=-sample.weights) for sample in subtracted)]
        low, high = kind_of(metric).bounds
        return _with_interval(first._replace(value=first.value - second.value), samples, (low - high, high - low))

    def ceiling(self, recognizer: str, oracle: str, parts: Parts, metric: str) -> Ceiling | None:
        """Over those of the parts on which both have this accuracy, for the very same queries. None if on no part."""
        both = self.parts_with(oracle, self.parts_with(recognizer, parts, metric), metric)
        if not (shared := tuple(part for part in both if self._asked(recognizer, part) == self._asked(oracle, part))):
            return None
        (own, samples), (top, top_samples) = (self._estimate(name, shared, metric) for name in (recognizer, oracle))
        chance, count = self._estimate(oracle, shared, "chance")[0].value, top.queries or 0
        share = stats.share_of_ceiling((own.value, samples), (top.value, top_samples), chance)
        return Ceiling(Estimate(*top[:3], count), chance, share and Estimate(*share, count), len(shared))

    def _asked(self, recognizer: str, part: str) -> set[int]:
        return set(self._tables[recognizer, part]["queries_id"].unique())

    def _score_and_samples(self, recognizer: str, parts: Parts, metric: str) -> tuple[Score, list[stats.Sample]]:
        by_part = [_weighted_queries(self._tables[recognizer, part], metric, 1 / len(parts)) for part in parts]
        queries = pd.concat(by_part, keys=range(len(parts)), names=["part", None])
        count = round((1 / queries["repeats"]).sum())  # `repeats` is the number of seeds that a query was scored with.
        if metric in TOTALS:
            return Score(float((queries[metric] / queries["repeats"]).sum()), queries=count), []
        # The interval is over the benchmark's units. If there is only one, it is over the finer units within that.
        unit = next((column for column in UNIT_COLUMNS if _varies(queries, column)), "unit")
        if metric == CORRELATION:
            moments = queries[MOMENTS].div(queries["repeats"], axis=0)
            value = correlation(moments.sum().to_numpy())
            sources = [unit, "seed"] if queries["repeats"].max() > 1 else [unit]
            samples = [_jackknife_sample(moments, queries[source]) for source in sources]
        else:
            queries["value"] = signed_gaps(queries) if metric == CALIBRATION else queries[metric]
            value = np.average(queries["value"], weights=queries["weight"])
            samples = _samples(queries, unit, metric)
        score = Score(float(value), queries=count, is_within_unit=unit != "unit")
        estimate = _with_interval(score, samples, kind_of(metric).bounds)
        # If all the variation lies in parts of a single unit, no other part has any to lend, and its size is unknown.
        is_unknown = estimate.low == estimate.high and metric != CORRELATION and _varies(queries, "value")
        return score if is_unknown else estimate, samples


def _with_interval(score: Score, samples: Sequence[stats.Sample], bounds: stats.Bounds) -> Score:
    (low,), (high,) = stats.interval(np.array([score.value]), samples, bounds)
    return score._replace(low=float(low), high=float(high))


def _columns_of(metric: str) -> list[str]:
    return {CORRELATION: MOMENTS, CALIBRATION: [CALIBRATION, "confidence_bin"]}.get(metric, [metric])


def _varies(queries: pd.DataFrame, column: str) -> bool:
    return bool(np.ptp(queries[column].to_numpy()))


def _weighted_queries(table: pd.DataFrame, metric: str, weight: float) -> pd.DataFrame:
    """The queries of a part that count in the metric, each with its share of the part's `weight`.

    That is split evenly among the conditions, then a condition's share among its seeds, and so on down to the queries.
    As in a run's own metrics, episodes weigh the same, except in the calibration error and the AUROC.
    """
    groupings = ["condition", "seed", "level", *{CALIBRATION: [], AUROC: ["is_outside"]}.get(metric, ["episode"])]
    columns = _columns_of(metric)
    queries = table.loc[table[columns[0]].notna(), [*columns, *groupings, *UNIT_COLUMNS, "repeats"]]
    weights, groups = np.full(len(queries), weight), np.zeros(len(queries), int)
    for column in groupings:  # Each round divides the weight of a group evenly among its subgroups.
        labels = pd.factorize(queries[column])[0]
        _, firsts, subgroups = np.unique(groups * len(labels) + labels, return_index=True, return_inverse=True)
        weights, groups = weights / np.bincount(groups[firsts])[groups], subgroups
    return queries.assign(weight=weights / np.bincount(groups)[groups])


def _samples(queries: pd.DataFrame, unit: str, metric: str) -> list[stats.Sample]:
    """How the weighted mean varies with the units, and with the recognizer's seeds in each part that has several."""
    parts = [own for _, own in queries.groupby(level="part")]
    with_several_units = [_sample(own, unit) for own in parts if _varies(own, unit)]
    if with_several_units:
        # The parts are fixed, and only their units are sampled. A part of one unit shows no variance, so it is given
        # the mean variance between the units of another part. For n units, that is n times the variance of their mean.
        single_unit_parts_per_other = (len(parts) - len(with_several_units)) / len(with_several_units)
        samples = [
            each._replace(weights=each.weights * math.sqrt(1 + single_unit_parts_per_other * len(each.units)))
            for each in with_several_units
        ]
    else:
        samples = [_sample(queries, unit)]  # Each part is one unit, so the parts are the sample.

    # `stats.interval` widens an interval for a rare kind of unit that the sample may have missed. `distance` is how far
    # such a unit may score from the others: by 1 for an episode, a person or a task, and less for a scene or an actor.
    distance = kind_of(metric).outlier_distance
    is_named_by_condition = unit == "unit" and (queries["unit"] != queries["episodes_own_unit"]).any()
    if distance and not is_named_by_condition:
        distance = 1.0
    # Each part's sample widens the interval in that way, and the squares of the widenings add up. The division makes
    # that sum a mean, so that the same rare kind is not allowed for once in every part.
    distance /= math.sqrt(len(samples))
    over_seeds = [_sample(own, "seed") for own in parts if _varies(own, "seed")]
    return [*(each._replace(outlier_distance=distance) for each in samples), *over_seeds]


def _sample(queries: pd.DataFrame, column: str) -> stats.Sample:
    """The weighted mean, and the weight, of each unit or seed that the column names."""
    units, places = np.unique(queries[column], return_inverse=True)
    weights = np.bincount(places, queries["weight"])
    means = np.bincount(places, queries["weight"] * queries["value"]) / weights
    return stats.Sample(means[:, None], units.tolist(), weights)


def _jackknife_sample(moments: pd.DataFrame, units: pd.Series) -> stats.Sample:
    """The jackknife's pseudo-values of the correlation, up to a constant, which does not change their variance."""
    sums = moments.groupby(units).sum()
    without_each = correlation((sums.sum() - sums).to_numpy())
    return stats.Sample((1 - len(sums)) * without_each[:, None], sums.index.tolist(), np.full(len(sums), 1 / len(sums)))
