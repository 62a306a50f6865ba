"""From scores to accuracy, rank, F1 and calibration. Goals are column numbers here, so they match by identity."""

import functools
from dataclasses import dataclass

import numpy as np

from gr_runner.tools.stats import confidence_bins

_LEAST_PROBABILITY = 1e-15  # Else one true goal that was ruled out would make the log loss infinite.


@dataclass(frozen=True)
class ScoredQueries:
    """For (queries, goals) scores and the column of each query's true goal. NaN marks a goal that was no candidate."""

    scores: np.ndarray
    truth: np.ndarray

    def _equal(self, reference: np.ndarray) -> np.ndarray:
        return np.isclose(self.scores, reference[:, None], rtol=1e-9, atol=0)

    @functools.cached_property
    def shares(self) -> np.ndarray:
        """The answer, split evenly among the best-scored goals."""
        best = self._equal(np.nanmax(self.scores, axis=1))
        return best / best.sum(axis=1, keepdims=True)

    @functools.cached_property
    def credit(self) -> np.ndarray:
        return self.shares[np.arange(len(self.truth)), self.truth]

    @property
    def ties(self) -> np.ndarray:
        return (self.shares > 0).sum(axis=1)

    @property
    def rank(self) -> np.ndarray:
        """Of the true goal, from 1; tied goals share the mean of their ranks."""
        own = self.scores[np.arange(len(self.truth)), self.truth]
        equal = self._equal(own)
        return ((self.scores > own[:, None]) & ~equal).sum(axis=1) + (equal.sum(axis=1) + 1) / 2

    @property
    def log_loss(self) -> np.ndarray:
        """In nats. Scores are probabilities."""
        return -np.log(np.maximum(self.scores[np.arange(len(self.truth)), self.truth], _LEAST_PROBABILITY))

    @property
    def confusion_cells(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The true goal, the answer and the count of each cell of the confusion matrix that is not 0."""
        goals, (queries, answers) = self.scores.shape[1], np.nonzero(self.shares)
        cells, position = np.unique(self.truth[queries] * goals + answers, return_inverse=True)
        return cells // goals, cells % goals, np.bincount(position, self.shares[queries, answers])

    @property
    def confusion(self) -> np.ndarray:
        """True goal down, answer across. It grows with the square of the goals."""
        matrix, (truths, answers, counts) = np.zeros((self.scores.shape[1],) * 2), self.confusion_cells
        matrix[truths, answers] = counts
        return matrix

    @property
    def macro_f1(self) -> float:
        """Over the goals that are ever the truth or the answer."""
        goals = self.scores.shape[1]
        mentions = self.shares.sum(axis=0) + np.bincount(self.truth, minlength=goals)
        hits = np.bincount(self.truth, self.credit, minlength=goals)
        return float(np.mean(2 * hits[mentions > 0] / mentions[mentions > 0]))

    def calibration(self) -> np.ndarray:
        """Rows of (mean confidence, accuracy, share of the queries) for each occupied bin. Scores are probabilities."""
        confidence, credit = np.nanmax(self.scores, axis=1), self.credit
        bins = confidence_bins(confidence)
        occupied = [bins == number for number in np.unique(bins)]
        return np.array([[confidence[rows].mean(), credit[rows].mean(), rows.mean()] for rows in occupied])

    @property
    def calibration_error(self) -> float:
        confidence, accuracy, weight = self.calibration().T
        return float(weight @ np.abs(confidence - accuracy))

    def where(self, rows: np.ndarray) -> "ScoredQueries":
        return ScoredQueries(self.scores[rows], self.truth[rows])


def auroc(doubt: np.ndarray, is_outside: np.ndarray) -> float:
    """The chance that a query from outside the candidates gets more doubt than one from inside; a tie is half."""
    from scipy.stats import mannwhitneyu  # Slow to import, and rarely needed.

    outside, inside = doubt[is_outside], doubt[~is_outside]
    if not len(outside) or not len(inside):
        return np.nan
    return float(mannwhitneyu(outside, inside, method="asymptotic").statistic / (len(outside) * len(inside)))
