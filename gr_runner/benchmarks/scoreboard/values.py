"""Gives each query of a job a value in each metric, such that the metric is a weighted mean of these values.

All metrics then get their intervals in the same way. The exception is the correlation, which is computed from sums.
"""

import numpy as np
import pandas as pd

from gr_runner.evaluation.outside.people import compared_beliefs
from gr_runner.evaluation.scored_queries import ScoredQueries, rivals_with_less_doubt
from gr_runner.storage.people import MEAN_COLUMN
from gr_runner.tools import stats

AUROC, CALIBRATION, CORRELATION = "open_set_auroc", "calibration_error", "human_correlation"
MOMENTS = ["points", "x", "y", "xx", "yy", "xy"]
"""A query's sums over its candidates, where x is the recognizer's probability and y is people's."""

_LEAST_VARIANCE = 1e-12  # Probabilities that vary less are equal but for rounding, and have no correlation.


def metric_columns(stored: pd.DataFrame, failed: np.ndarray, are_probabilities: bool) -> dict[str, np.ndarray]:
    """`stored` is the job's `queries.parquet`. A query has NaN in a metric that it does not count in.

    The column of the calibration error holds the query's confidence less its credit. See `signed_gaps`.
    """
    goals = pd.Index([name.removeprefix("score.") for name in stored if name.startswith("score.")])
    scores, credit = stored["score." + goals].to_numpy(float), stored["credit"].to_numpy(float)
    scored = ScoredQueries(scores, goals.get_indexer(stored["goal"]), failed)
    columns = {"accuracy": credit, "hit_rate": credit > 0, "spread": stored["ties"]}
    columns["accuracy/partial"] = np.where(stored["fraction"] < 1, credit, np.nan)
    columns["chance"] = 1 / (~np.isnan(scores)).sum(axis=1)
    if are_probabilities:
        confidence, bins = stats.binned_confidence(np.nanmax(scores, axis=1), failed)
        columns |= {"near_hit_rate": scored.near_hits, "near_spread": scored.is_near.sum(axis=1)}
        columns |= {CALIBRATION: confidence - credit, "confidence_bin": bins}
    columns = {name: np.where(np.isnan(credit), np.nan, values) for name, values in columns.items()}

    moments = np.full((len(MOMENTS), len(stored)), np.nan)
    if MEAN_COLUMN + goals[0] in stored:
        people = stored[MEAN_COLUMN + goals].to_numpy(float)
        judged = ~np.isnan(people).all(axis=1)
        x, y = compared_beliefs(scored.where(judged), are_probabilities, people[judged]), people[judged]
        moments[:, judged] = np.nansum([~np.isnan(y), x, y, x * x, y * y, x * y], axis=2)
    return columns | dict(zip(MOMENTS, moments, strict=True))


def signed_gaps(queries: pd.DataFrame) -> pd.Series:
    """Values whose weighted mean is the calibration error of these queries together.

    That error is the sum over the bins of |Σ weight × gap|, so each gap takes the sign of its bin's sum.
    """
    bins = queries["confidence_bin"].to_numpy(int)
    return queries[CALIBRATION] * np.sign(np.bincount(bins, queries["weight"] * queries[CALIBRATION]))[bins]


def auroc_values(queries: pd.DataFrame, doubt: pd.Series) -> pd.Series:
    """Values whose mean is the AUROC of a job's level, and whose variance is DeLong's.

    For that, the queries whose goal is no candidate must get half of the weight, and the other queries the rest.
    """
    is_outside, failed, levels = queries["is_outside"].to_numpy(), queries["failures"].to_numpy(), queries["level"]
    shares = np.full(len(queries), np.nan)
    for rows in queries.groupby("level").indices.values():
        if 0 < (outside := is_outside[rows].sum()) < len(rows):
            rivals = np.where(is_outside[rows], len(rows) - outside, outside)
            shares[rows] = rivals_with_less_doubt(doubt.to_numpy()[rows], is_outside[rows], failed[rows]) / rivals
    wins = pd.Series(np.where(is_outside, shares, 1 - shares))
    return 2 * wins - wins.groupby(levels).transform("mean")


def correlation(moments: np.ndarray) -> np.ndarray:
    """Pearson's r from the sums that `MOMENTS` names, which lie along the last axis."""
    _, x, y, xx, yy, xy = moments.T / np.where(moments.T[0] > 0, moments.T[0], np.nan)
    variances = np.array([xx - x * x, yy - y * y])
    return (xy - x * y) / np.sqrt(np.where(variances > _LEAST_VARIANCE, variances, np.nan).prod(axis=0))
