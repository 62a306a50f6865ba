"""The lengths of shortest paths from any point to each candidate goal."""

import dataclasses
import functools
import math

import numpy as np

from gr_runner.planning.geometry import NO_PATH, Geometry, GridGeometry

TIE_DECIMALS = 8
"""Scores are rounded to this many decimals, so that goals with equally short paths tie exactly."""

_MOST_CELLS_FOR_32_MOVES = 600**2
_CLEARANCE = 0.012  # As a share of the map's side, since a cell may stand for any length.
_CENTRE_TOLERANCE = 1e-6


class GoalDistances:
    """Distances to the goals at `places`.

    A map has two measures. A simulated actor steps from cell to cell, and is measured on those moves; a robot or a
    person moves at any angle. The argument `on_grid` says, for each point, that the former applies. With
    `keeps_off_walls`, paths at any angle use finer directions, and keep a clearance from the walls. With
    `is_lazy`, the work for points off the cells' moves waits until such a point comes.
    """

    def __init__(
        self, geometry: Geometry, places: np.ndarray, keeps_off_walls: bool = False, is_lazy: bool = False
    ) -> None:
        self.geometry, self.places, self.count = geometry, places, len(places)
        # A length above this means that there is no path. Interpolation may give only a fraction of NO_PATH.
        self._longest = math.inf if type(geometry) is Geometry else NO_PATH * geometry.cell / 1000
        self._grid = geometry if isinstance(geometry, GridGeometry) and geometry.reach == 1 else None
        self._any_angle = geometry if self._grid is None else _at_any_angle(self._grid, keeps_off_walls)
        search = functools.cache(functools.partial(self._any_angle.distances_to_each, places))
        self._any_angle_lengths = (lambda points: search()(points)) if is_lazy else search()
        self._grid_lengths = self._any_angle_lengths if self._grid is None else self._grid.distances_to_each(places)
        if isinstance(geometry, GridGeometry) and not is_lazy:
            _ = geometry.grid.nearest_free_cells  # Otherwise the first point in a wall would delay an online answer.

    def is_grid_move(self, origins: np.ndarray, ends: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Whether each end is the centre of a cell, and within so many `steps` of its origin."""
        if self._grid is None:
            return np.zeros(len(ends), bool)
        cells, spacing = (ends - self._grid.origin) / self._grid.spacing, self._grid.spacing
        is_centre = np.abs(cells - cells.round()).max(axis=1) < _CENTRE_TOLERANCE
        return is_centre & (np.abs(ends - origins).max(axis=1) / spacing < steps + _CENTRE_TOLERANCE)

    def from_points(self, points: np.ndarray, on_grid: np.ndarray) -> np.ndarray:
        """Returns (points, goals)."""
        if on_grid.all():
            return self._grid_lengths(points)
        lengths = self._any_angle_lengths(points)
        if on_grid.any():
            lengths[on_grid] = self._grid_lengths(points[on_grid])
        return lengths

    def of_moves(
        self, origins: np.ndarray, ends: np.ndarray, on_grid: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns the length of each move, how much nearer it led to each goal, and the distances that remain."""
        before, after = np.split(self.from_points(np.concatenate([origins, ends]), np.tile(on_grid, 2)), 2)
        gains = self.gains(before, after)
        return self.length(origins, ends, on_grid, gains), gains, after

    def gains(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """The fall in each distance, or 0 for a goal that cannot be reached from one of the two points."""
        return np.where(np.maximum(before, after) < self._longest, before - after, 0)

    def length(self, origins: np.ndarray, ends: np.ndarray, on_grid: np.ndarray, gains: np.ndarray) -> np.ndarray:
        """The least length of each move. It is at least the largest gain, which accounts for any walls on the way."""
        direct = np.where(on_grid, self.geometry.lower_bound(origins, ends), self._any_angle.lower_bound(origins, ends))
        return np.maximum(direct, np.abs(gains).max(axis=1))

    def is_possible(self, lengths: np.ndarray) -> np.ndarray:
        """Marks the goals that can be reached. From an enclosed point that reaches none, all stay possible."""
        is_reachable = lengths < self._longest
        return is_reachable | ~is_reachable.any(axis=1, keepdims=True)


def _at_any_angle(geometry: GridGeometry, keeps_off_walls: bool) -> GridGeometry:
    """Approximates any angle with 16 directions, or for a body with 32 if the map is small enough."""
    free = geometry.grid.free
    if not keeps_off_walls:
        return dataclasses.replace(geometry, reach=2)
    reach = 3 if free.size <= _MOST_CELLS_FOR_32_MOVES else 2
    return dataclasses.replace(geometry, reach=reach, clearance=_CLEARANCE * max(free.shape))
