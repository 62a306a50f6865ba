"""From scores to accuracy, rank, F1 and calibration. Goals are column numbers here, so they match by identity."""

from dataclasses import dataclass

import numpy as np

_CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Verdicts:
    """For (queries, goals) scores and the column of each query's true goal."""

    scores: np.ndarray
    truth: np.ndarray

    def _equal(self, reference: np.ndarray) -> np.ndarray:
        return np.isclose(self.scores, reference[:, None], rtol=1e-9, atol=0)

    @property
    def shares(self) -> np.ndarray:
        """The answer, split evenly among the best-scored goals."""
        best = self._equal(self.scores.max(axis=1))
        return best / best.sum(axis=1, keepdims=True)

    @property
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
    def confusion(self) -> np.ndarray:
        """True goal down, answer across."""
        return np.eye(self.scores.shape[1])[self.truth].T @ self.shares

    @property
    def macro_f1(self) -> float:
        confusion = self.confusion
        return float(np.mean(2 * confusion.diagonal() / np.maximum(confusion.sum(0) + confusion.sum(1), 1e-12)))

    def calibration(self) -> np.ndarray:
        """Rows of (mean confidence, accuracy, share of the queries) for each occupied bin. Scores are probabilities."""
        confidence, credit = self.scores.max(axis=1), self.credit
        bins = np.minimum((confidence * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
        return np.array(
            [[confidence[at].mean(), credit[at].mean(), at.mean()] for at in (bins == b for b in np.unique(bins))]
        )

    @property
    def calibration_error(self) -> float:
        confidence, accuracy, weight = self.calibration().T
        return float(weight @ np.abs(confidence - accuracy))

    def where(self, rows: np.ndarray) -> "Verdicts":
        return Verdicts(self.scores[rows], self.truth[rows])
