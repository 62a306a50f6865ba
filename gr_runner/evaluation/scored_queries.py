"""Judges scores against the true goals: credit, rank, log loss, F1, confusion and calibration."""

import functools
from dataclasses import dataclass

import numpy as np

from gr_runner.tools.stats import binned_confidence

_LEAST_PROBABILITY = 1e-15  # Otherwise one true goal that was ruled out would make the log loss infinite.
TIE_TOLERANCE = 1e-9
"""Scores that differ by less than this share of their size are equal but for rounding."""


@dataclass(frozen=True)
class ScoredQueries:
    """A failed query counts in each metric as badly as any answer could, so that refusing a question never pays.

    It has no credit and the last rank. It ties all of its candidates, and in F1 it is a false answer for each of them.
    It has the greatest log loss and calibration error, and no cell in the confusion matrix.
    """

    scores: np.ndarray  # (queries, goals). NaN marks a goal that is not among the episode's candidates.
    truth: np.ndarray  # The column of each query's true goal.
    failures: np.ndarray | None = None  # Marks failed queries. All candidates of such a query have the least score.
    given_shares: np.ndarray | None = None  # Takes the place of `shares`, where several people answered.

    def where(self, rows: np.ndarray) -> "ScoredQueries":
        failures, shares = (None if each is None else each[rows] for each in (self.failures, self.given_shares))
        return ScoredQueries(self.scores[rows], self.truth[rows], failures, shares)

    @property
    def failed(self) -> np.ndarray:
        return np.zeros(len(self.truth), bool) if self.failures is None else self.failures

    def _all_candidates_if_failed(self, counts: np.ndarray) -> np.ndarray:
        counts[self.failed] = (~np.isnan(self.scores[self.failed])).sum(axis=1)
        return counts

    def _tied_with(self, reference: np.ndarray) -> np.ndarray:
        return np.isclose(self.scores, reference[:, None], rtol=TIE_TOLERANCE, atol=0)

    def _of_true_goal(self, values: np.ndarray) -> np.ndarray:
        return values[np.arange(len(self.truth)), self.truth]

    @functools.cached_property
    def shares(self) -> np.ndarray:
        """Each query's answer as a row that sums to 1, split evenly among the best-scored goals. 0 if it failed."""
        if self.given_shares is not None:
            return np.nan_to_num(self.given_shares)
        best = self._tied_with(np.nanmax(self.scores, axis=1))
        return (best & ~self.failed[:, None]) / best.sum(axis=1, keepdims=True)

    @functools.cached_property
    def credit(self) -> np.ndarray:
        """1/k if the true goal is among k best-scored goals, and otherwise 0. Accuracy is the mean credit."""
        return self._of_true_goal(self.shares)

    @property
    def ties(self) -> np.ndarray:
        return self._all_candidates_if_failed((self.shares > 0).sum(axis=1))

    @functools.cached_property
    def is_near(self) -> np.ndarray:
        """For scores that are probabilities: marks each query's goals that have at least half the best probability."""
        half_of_best = np.nanmax(self.scores, axis=1) / 2
        return (self.scores > half_of_best[:, None]) | self._tied_with(half_of_best)

    @property
    def near_hits(self) -> np.ndarray:
        return self._of_true_goal(self.is_near) & ~self.failed

    @functools.cached_property
    def _better_and_tied(self) -> tuple[np.ndarray, np.ndarray]:
        """How many goals score above the true one, and how many score the same. The second count includes it."""
        true_score = self._of_true_goal(self.scores)
        is_tied = self._tied_with(true_score)
        return ((self.scores > true_score[:, None]) & ~is_tied).sum(axis=1), is_tied.sum(axis=1)

    @property
    def rank(self) -> np.ndarray:
        """The rank of the true goal, from 1. Tied goals share the mean of their ranks."""
        better, tied = self._better_and_tied
        return self._all_candidates_if_failed(better + (tied + 1) / 2)

    @property
    def top_3(self) -> np.ndarray:
        """The chance that the true goal is among the best three, if ties are broken at random."""
        better, tied = self._better_and_tied
        return np.where(self.failed, 0, np.clip((3 - better) / np.maximum(tied, 1), 0, 1))

    @property
    def log_loss(self) -> np.ndarray:
        return -np.log(np.maximum(self._of_true_goal(self.scores), _LEAST_PROBABILITY))

    def confusion(self, most_bins: int | None = None) -> np.ndarray:
        """Counts the queries by true goal (rows) and answer (columns). `most_bins` merges neighbouring goals."""
        goals, (queries, answers) = self.scores.shape[1], np.nonzero(self.shares)
        bins, ends = min(goals, most_bins or goals), [(-0.5, goals - 0.5)] * 2
        return np.histogram2d(self.truth[queries], answers, bins, ends, weights=self.shares[queries, answers])[0]

    @property
    def macro_f1(self) -> float:
        """The mean F1 score of the goals that are ever the truth or the answer."""
        goals = self.scores.shape[1]
        mentions = self.shares.sum(axis=0) + np.bincount(self.truth, minlength=goals)
        mentions += (~np.isnan(self.scores[self.failed])).sum(axis=0)
        hits = np.bincount(self.truth, self.credit, minlength=goals)
        return float(np.mean(2 * hits[mentions > 0] / mentions[mentions > 0]))

    def calibration(self) -> np.ndarray:
        """A row (mean confidence, accuracy, share of the queries) for each occupied bin of confidence."""
        confidence, bins = binned_confidence(np.nanmax(self.scores, axis=1), self.failed)
        occupied = [bins == number for number in np.unique(bins)]
        return np.array([[confidence[rows].mean(), self.credit[rows].mean(), rows.mean()] for rows in occupied])

    @property
    def calibration_error(self) -> float:
        confidence, accuracy, weight = self.calibration().T
        return float(weight @ np.abs(confidence - accuracy))


def rivals_with_less_doubt(doubt: np.ndarray, is_outside: np.ndarray, failed: np.ndarray) -> np.ndarray:
    """For each query, how many of its rivals get less doubt. The open-set AUROC is computed from these counts.

    The queries whose goal is no candidate and the other queries are rivals. A tie counts half, and a failed query loses
    every comparison.
    """
    doubt, counts = np.where(failed, np.where(is_outside, -np.inf, np.inf), doubt), np.empty(len(doubt))
    for is_own in (is_outside, ~is_outside):
        own, rivals = doubt[is_own], np.sort(doubt[~is_own])
        counts[is_own] = (np.searchsorted(rivals, own, "left") + np.searchsorted(rivals, own, "right")) / 2
    return counts
