"""After Vered and Kaminka: the best plan for a goal, over the best one that begins as the view does."""

from typing import ClassVar

import numpy as np

from gr_runner.recognition.costs.base import CostRecognizer, Walks
from gr_runner.recognition.costs.ways import EQUAL_DECIMALS, Ways


class Mirroring(CostRecognizer):
    """c(first, g) / (the observed length + c(last, g)), with c the length of a shortest path."""

    gives_probabilities: ClassVar[bool] = False

    def walks(self, ways: Ways, points: np.ndarray, steps: np.ndarray) -> Walks:
        return _Ratios(ways, points, steps)


class _Ratios(Walks):
    def __init__(self, ways: Ways, points: np.ndarray, steps: np.ndarray) -> None:
        super().__init__(ways, points, steps)
        self._first, self._walked = points.copy(), np.zeros(len(points))

    def advance(self, points: np.ndarray, steps: np.ndarray) -> None:
        rows = slice(len(points))
        earlier = self.last[rows].copy()
        super().advance(points, steps)
        self._walked[rows] += self.ways.leg(earlier, points, self.stepping[rows])[0]

    def scores(self, rows: slice) -> np.ndarray:
        _, gains, left = self.ways.leg(self._first[rows], self.last[rows], self.stepping[rows])
        by_the_view = self._walked[rows, None] + left
        ratios = np.divide(gains + left, by_the_view, out=np.ones_like(left), where=by_the_view > 0)
        return np.where(self.ways.may_be_meant(left), ratios.round(EQUAL_DECIMALS), 0)
