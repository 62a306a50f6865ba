"""The metrics of answering once in an episode: at the first step at which a probability reaches a threshold."""

import numpy as np

from gr_runner.evaluation.queries import OUTSIDE, Queries
from gr_runner.evaluation.scored_queries import TIE_TOLERANCE

CURVE_THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999)
"""These are the same in every run, so that reports can average the curves of several."""


class CommitSteps:
    """Finds the step at which each episode commits, for `commit_at` and for each threshold of the curve.

    Steps are indices into the concatenated steps of a problem's episodes. They may be added in any order.
    """

    def __init__(self, queries: Queries, commit_at: float) -> None:
        self._queries, self._thresholds = queries, np.union1d(CURVE_THRESHOLDS, [commit_at])
        never = len(queries.step_truth)
        # Column k has each episode's first step at which exactly the k lowest thresholds are reached.
        self._first = np.full((len(queries.lengths), len(self._thresholds) + 1), never)

    def add(self, steps: np.ndarray, probabilities: np.ndarray) -> None:
        confidence = np.nanmax(probabilities, axis=1).astype(float)
        reached = np.searchsorted(self._thresholds * (1 - TIE_TOLERANCE), confidence, side="right")
        episodes = np.searchsorted(self._queries.starts, steps, side="right") - 1
        np.minimum.at(self._first, (episodes, reached), steps)

    def outcomes(self, step_credit: np.ndarray) -> dict[float, np.ndarray]:
        """For each threshold, a row for each episode: the credit at its commitment, and the share of it seen by then.

        Both are NaN if the episode never commits. An episode that ever holds a goal that is no candidate has no row.
        """
        queries, outcomes = self._queries, {}
        is_judged = ~np.logical_or.reduceat(queries.step_truth == OUTSIDE, queries.starts)
        judged_stops = queries.starts + [episode.judged_length for episode in queries.observed]
        for index, threshold in enumerate(self._thresholds.tolist()):
            first = self._first[:, index + 1 :].min(axis=1)
            rows = np.column_stack(
                [step_credit.take(first, mode="clip"), (first - queries.starts + 1) / queries.lengths]
            )
            rows[first >= judged_stops] = np.nan
            outcomes[threshold] = rows[is_judged]
        return outcomes


def commit_metrics(outcomes: np.ndarray) -> dict[str, float]:
    """The share of the episodes that commit and, if any does, the means over those."""
    committed = outcomes[~np.isnan(outcomes[:, 0])]
    metrics = {"rate": len(committed) / len(outcomes)}
    if len(committed):
        metrics["accuracy"], metrics["share_seen"] = committed.mean(axis=0).tolist()
    return metrics
