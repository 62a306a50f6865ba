"""After Vered and Kaminka: the best plan for a goal, over the best one that begins as the view does."""

from typing import ClassVar

import numpy as np

from gr_runner.recognition.costs.base import CostRecognizer, Walks
from gr_runner.recognition.costs.distances import EQUAL_DECIMALS, Ways


class Mirroring(CostRecognizer):
    """c(first, g) / (the observed length + c(last, g)), with c the length of a shortest path."""

    gives_probabilities: ClassVar[bool] = False

    def walks(self, ways: Ways, points: np.ndarray, steps: np.ndarray) -> Walks:
        return _Ratios(ways, points, steps)


class _Ratios(Walks):
    def __init__(self, ways: Ways, points: np.ndarray, steps: np.ndarray) -> None:
        super().__init__(ways, points, steps)
        self._first, self._walked = points.copy(), np.zeros(len(points))
        self._at_first = ways.to_goals(points, self.stepping)
        self._left = self._at_first.copy()

    def advance(self, points: np.ndarray, steps: np.ndarray) -> None:
        rows, ways = slice(len(points)), self.ways
        earlier, was_stepping = self.last[rows].copy(), self.stepping[rows].copy()
        super().advance(points, steps)
        stepping = self.stepping[rows]
        if len(changed := np.flatnonzero(stepping != was_stepping)):  # These are measured on other ways from here on.
            self._at_first[changed] = ways.to_goals(self._first[changed], stepping[changed])
            self._left[changed] = ways.to_goals(earlier[changed], stepping[changed])
        left = ways.to_goals(points, stepping)
        self._walked[rows] += ways.length(earlier, points, stepping, ways.gains(self._left[rows], left))
        self._left[rows] = left

    def scores(self, rows: slice) -> np.ndarray:
        left = self._left[rows]
        best, by_the_view = self.ways.gains(self._at_first[rows], left) + left, self._walked[rows, None] + left
        ratios = np.divide(best, by_the_view, out=np.ones_like(left), where=by_the_view > 0)
        return np.where(self.ways.may_be_meant(left), ratios.round(EQUAL_DECIMALS), 0)
