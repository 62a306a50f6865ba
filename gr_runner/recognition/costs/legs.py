"""Cuts an observed path into the legs that `inverse_planning` takes as its observations.

A leg ends once the actor is at least a *usual leg* away from where the leg began. That length is a twentieth of the
median distance from the view's first point to the candidates, so it depends neither on the unit nor on how often the
path was sampled. It is never less than one step of the simulator, or than five deviations of the sensor noise.
"""

from typing import NamedTuple

import numpy as np

from gr_runner.recognition.costs.base import PathTracker
from gr_runner.recognition.costs.distances import GoalDistances

_LEGS_TO_A_GOAL = 20
_NOISE_IN_A_LEG = 5  # Noise would decide the direction of a shorter leg.
_LEAST_LENGTH = 1e-30

# A point is a false reading if it is farther from the last good point than _FREE_JUMP legs plus what the actor could
# have covered since. Its top speed is taken as _SPEED_UP times the slowest of its latest _SPEEDS_KEPT speeds.
_FREE_JUMP, _SPEED_UP, _SPEEDS_KEPT = 3, 3, 6
_READINGS_TO_CONFIRM = 2  # If this many further readings continue from a far point, the actor really is there.


class Leg(NamedTuple):
    """One leg of each view. `waste` is 1 − (distance gained on a goal) / length, or 1 − cos of the heading error."""

    size: np.ndarray  # (views,): the length, in usual legs.
    waste: np.ndarray  # (views, goals): from 0, straight toward the goal, to 2, straight away from it.


class ViewEnd(NamedTuple):
    """How each view ends. Lengths are in usual legs."""

    leg: Leg  # The last, unfinished leg.
    walked: np.ndarray
    remaining: np.ndarray  # (views, goals): the distance to the edge of each goal's region.
    unseen: np.ndarray  # The length expected after the last point, if the view ends because its episode does.
    has_gaps: np.ndarray
    is_possible: np.ndarray  # (views, goals): see GoalDistances.is_possible.


class LegTracker(PathTracker):
    """Skips false readings, and calls `on_leg` whenever views complete a leg. `last` is the last good point."""

    def __init__(self, distances: GoalDistances, points: np.ndarray, steps: np.ndarray, sensor_noise: float) -> None:
        super().__init__(distances, points, steps)
        lengths = distances.from_points(points, np.zeros(len(points), bool))
        median_distance = np.nanmedian(np.where(distances.is_possible(lengths), lengths, np.nan), axis=1)
        shortest = max(_NOISE_IN_A_LEG * sensor_noise, distances.geometry.stride, _LEAST_LENGTH)
        self._usual_leg = np.maximum(median_distance / _LEGS_TO_A_GOAL, shortest)
        self._leg_start, self._walked = points.copy(), np.zeros(len(points))
        self._first_step, self._reading_count = steps.copy(), np.ones(len(points), int)
        self._reading, self._reading_step = points.copy(), steps.copy()  # The latest point, even if it was false.
        self._speeds = np.full((len(points), _SPEEDS_KEPT), np.inf)  # Between successive readings, the latest first.

    def on_leg(self, rows: np.ndarray, leg: Leg) -> None:
        raise NotImplementedError

    def advance(self, points: np.ndarray, steps: np.ndarray) -> None:
        rows, distance = slice(len(points)), self.distances.geometry.lower_bound
        last, usual_leg, speeds = self.last[rows], self._usual_leg[rows], self._speeds[rows]
        speeds[:, 1:] = speeds[:, :-1]
        speeds[:, 0] = distance(self._reading[rows], points) / np.maximum(steps - self._reading_step[rows], 1)
        self._reading[rows], self._reading_step[rows] = points, steps
        self._reading_count[rows] += 1

        top_speed = np.maximum(_SPEED_UP * speeds.min(axis=1), self.distances.geometry.stride)
        is_near = distance(last, points) <= _FREE_JUMP * usual_leg + top_speed * (steps - self.last_step[rows])
        is_confirmed = ~is_near & (speeds[:, :_READINGS_TO_CONFIRM].max(axis=1) <= top_speed + usual_leg)
        if is_confirmed.any():  # How the actor got there is unknown, so a new leg starts without one being completed.
            self._leg_start[rows][is_confirmed] = last[is_confirmed] = points[is_confirmed]
        is_good = is_near | is_confirmed
        super().advance(np.where(is_good[:, None], points, last), np.where(is_good, steps, self.last_step[rows]))

        complete = np.flatnonzero(distance(self._leg_start[rows], last) >= usual_leg)
        if len(complete):
            leg, _ = self._current_leg(complete)
            self._leg_start[complete] = self.last[complete]
            self._walked[complete] += leg.size
            self.on_leg(complete, leg)

    def _current_leg(self, rows: np.ndarray | slice) -> tuple[Leg, np.ndarray]:
        """Returns the leg up to the last good point, and the distances from there to the goals."""
        length, gains, remaining = self.distances.of_moves(self._leg_start[rows], self.last[rows], self.on_grid[rows])
        progress = np.divide(gains, length[:, None], out=np.zeros_like(gains), where=length[:, None] > 0)
        return Leg(length / self._usual_leg[rows], 1 - progress), remaining

    def view_end(self, rows: slice) -> ViewEnd:
        """What is known at the last point of these views, including the leg that is still unfinished."""
        leg, remaining = self._current_leg(rows)
        walked, readings = self._walked[rows] + leg.size, self._reading_count[rows]
        elapsed = self._reading_step[rows] - self._first_step[rows]
        spacing, stride = walked / np.maximum(readings - 1, 1), walked / np.maximum(elapsed, 1)
        return ViewEnd(
            leg=leg,
            walked=walked,
            remaining=np.maximum(remaining - self.distances.geometry.goal_radius, 0) / self._usual_leg[rows, None],
            unseen=np.maximum(spacing - stride, 0) if self.follows_actions else spacing,
            has_gaps=elapsed >= readings,
            is_possible=self.distances.is_possible(remaining),
        )
