"""After Masters and Sardina: only the first and the last point matter."""

from typing import Self

import numpy as np
from scipy.special import softmax

from gr_runner.config.base import Positive
from gr_runner.recognition.costs.base import CostRecognizer, Walks
from gr_runner.recognition.costs.distances import EQUAL_DECIMALS, Ways


class CostDifference(CostRecognizer):
    """P(g) ∝ exp(−β (c(last, g) − c(first, g))), with c the length of a shortest path, in cells."""

    beta: Positive

    _gives_logits: bool = False

    def walks(self, ways: Ways, points: np.ndarray, steps: np.ndarray) -> Walks:
        return _Differences(ways, points, steps, self.beta, self._gives_logits)

    def as_logits(self) -> Self:
        twin = self.model_copy()
        twin._gives_logits = True
        return twin


class _Differences(Walks):
    def __init__(self, ways: Ways, points: np.ndarray, steps: np.ndarray, beta: float, gives_logits: bool) -> None:
        super().__init__(ways, points, steps)
        self._first, self._beta, self._gives_logits = points.copy(), beta, gives_logits

    def scores(self, rows: slice) -> np.ndarray:
        _, gains, left = self.ways.leg(self._first[rows], self.last[rows], self.stepping[rows])
        logits = self._beta * (gains / self.ways.geometry.cell).round(EQUAL_DECIMALS)
        logits = np.where(self.ways.may_be_meant(left), logits, -np.inf)
        return logits if self._gives_logits else softmax(logits, axis=1)
