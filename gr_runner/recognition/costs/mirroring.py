"""`mirroring`, after Vered and Kaminka: the optimal plan for a goal against the best that begins as the view does."""

from typing import ClassVar

import numpy as np

from gr_runner.recognition.costs.base import CostRecognizer, PathTracker
from gr_runner.recognition.costs.distances import TIE_DECIMALS, GoalDistances


class Mirroring(CostRecognizer):
    """Scores a goal g by c(first, g) / (the observed length + c(last, g)), where c is the length of a shortest path."""

    gives_probabilities: ClassVar[bool] = False

    def tracker(self, distances: GoalDistances, points: np.ndarray, steps: np.ndarray) -> PathTracker:
        return _RatioTracker(distances, points, steps)


class _RatioTracker(PathTracker):
    def __init__(self, distances: GoalDistances, points: np.ndarray, steps: np.ndarray) -> None:
        super().__init__(distances, points, steps)
        self._walked, self._from_first = np.zeros(len(points)), distances.from_points(points, self.on_grid)
        self._from_last = self._from_first.copy()

    def advance(self, points: np.ndarray, steps: np.ndarray) -> None:
        rows, distances = slice(len(points)), self.distances
        earlier, was_on_grid = self.last[rows].copy(), self.on_grid[rows].copy()
        super().advance(points, steps)
        on_grid = self.on_grid[rows]
        if len(changed := np.flatnonzero(on_grid != was_on_grid)):  # These views left the grid, so measure them anew.
            self._from_first[changed] = distances.from_points(self.first[changed], on_grid[changed])
            self._from_last[changed] = distances.from_points(earlier[changed], on_grid[changed])
        remaining = distances.from_points(points, on_grid)
        gains = distances.gains(self._from_last[rows], remaining)
        self._walked[rows] += distances.length(earlier, points, on_grid, gains)
        self._from_last[rows] = remaining

    def scores(self, rows: slice) -> np.ndarray:
        remaining = self._from_last[rows]
        optimal = self.distances.gains(self._from_first[rows], remaining) + remaining
        through_the_view = self._walked[rows, None] + remaining
        ratios = np.divide(optimal, through_the_view, out=np.ones_like(remaining), where=through_the_view > 0)
        return np.where(self.distances.is_possible(remaining), ratios.round(TIE_DECIMALS), 0)
