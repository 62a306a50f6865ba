"""Cutting a path into legs of a length that does not depend on how often it was sampled, without its false readings."""

from typing import NamedTuple

import numpy as np

from gr_runner.recognition.costs.base import Walks
from gr_runner.recognition.costs.distances import Ways

_LEGS_TO_A_GOAL = 20  # Over the median distance from the first point to the candidates.
_NOISE_IN_A_LEG = 5  # Standard deviations of the sensors, so that a leg's direction is more than their noise.
_NO_LENGTH = 1e-30

# A point is taken for a false reading if it lies farther from the last good one than both of these allow.
_FREE_JUMP = 3  # Legs.
_SPEED_UP = 3  # Times the slowest of the latest jumps.
_JUMPS_KEPT = 6
_JUMPS_TO_CONFIRM = 2  # After so many small jumps in a row, it was the last good point that was false.


class Leg(NamedTuple):
    size: np.ndarray
    """(rows,): its length, in usual legs."""
    waste: np.ndarray
    """(rows, goals): the share of its length that led no nearer, from 0 straight toward a goal to 2 straight away."""


class Ending(NamedTuple):
    """Where the views end. Lengths are in usual legs."""

    leg: Leg
    """The last one, which is still open."""
    walked: np.ndarray
    left: np.ndarray
    """(rows, goals), to the edge of each goal's region."""
    unseen: np.ndarray
    """The length that would follow the last point, if the view ends because its episode does."""
    has_gaps: np.ndarray
    may_be_meant: np.ndarray


class LegWalks(Walks):
    def __init__(self, ways: Ways, points: np.ndarray, steps: np.ndarray, sensor_noise: float) -> None:
        super().__init__(ways, points, steps)
        lengths = ways.to_goals(points, np.zeros(len(points), bool))
        to_goals = np.nanmedian(np.where(ways.may_be_meant(lengths), lengths, np.nan), axis=1)
        shortest = max(_NOISE_IN_A_LEG * sensor_noise, ways.geometry.stride, _NO_LENGTH)
        self._usual = np.maximum(to_goals / _LEGS_TO_A_GOAL, shortest)
        self._corner, self._walked = points.copy(), np.zeros(len(points))
        self._first_step, self._seen = steps.copy(), np.ones(len(points), int)
        self._reading, self._reading_step = points.copy(), steps.copy()
        self._jumps = np.full((len(points), _JUMPS_KEPT), np.inf)

    def on_leg(self, rows: np.ndarray, leg: Leg) -> None:
        """These rows have completed a leg."""
        raise NotImplementedError

    def advance(self, points: np.ndarray, steps: np.ndarray) -> None:
        rows, at_least = slice(len(points)), self.ways.geometry.lower_bound
        last, usual, jumps = self.last[rows], self._usual[rows], self._jumps[rows]
        jumps[:, 1:] = jumps[:, :-1]
        jumps[:, 0] = at_least(self._reading[rows], points) / np.maximum(steps - self._reading_step[rows], 1)
        self._reading[rows], self._reading_step[rows] = points, steps
        self._seen[rows] += 1

        speed = np.maximum(_SPEED_UP * jumps.min(axis=1), self.ways.geometry.stride)
        is_near = at_least(last, points) <= _FREE_JUMP * usual + speed * (steps - self.last_step[rows])
        is_confirmed = ~is_near & (jumps[:, :_JUMPS_TO_CONFIRM].max(axis=1) <= speed + usual)
        if is_confirmed.any():  # How it got there is unknown, so that is no leg.
            self._corner[rows][is_confirmed] = last[is_confirmed] = points[is_confirmed]
        is_good = is_near | is_confirmed
        super().advance(np.where(is_good[:, None], points, last), np.where(is_good, steps, self.last_step[rows]))

        complete = np.flatnonzero(at_least(self._corner[rows], last) >= usual)
        if len(complete):
            leg, _ = self._open_leg(complete)
            self._corner[complete] = self.last[complete]
            self._walked[complete] += leg.size
            self.on_leg(complete, leg)

    def _open_leg(self, rows: np.ndarray | slice) -> tuple[Leg, np.ndarray]:
        """And the lengths that are left at its end."""
        length, gains, left = self.ways.leg(self._corner[rows], self.last[rows], self.stepping[rows])
        progress = np.divide(gains, length[:, None], out=np.zeros_like(gains), where=length[:, None] > 0)
        return Leg(length / self._usual[rows], 1 - progress), left

    def ending(self, rows: slice) -> Ending:
        leg, left = self._open_leg(rows)
        walked, seen = self._walked[rows] + leg.size, self._seen[rows]
        elapsed = self._reading_step[rows] - self._first_step[rows]
        spacing, stride = walked / np.maximum(seen - 1, 1), walked / np.maximum(elapsed, 1)
        return Ending(
            leg=leg,
            walked=walked,
            left=np.maximum(left - self.ways.geometry.goal_radius, 0) / self._usual[rows, None],
            unseen=np.maximum(spacing - stride, 0) if self.sees_ahead else spacing,
            has_gaps=elapsed >= seen,
            may_be_meant=self.ways.may_be_meant(left),
        )
