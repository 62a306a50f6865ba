"""Keeping points and goals on the free part of a map."""

import functools
from dataclasses import dataclass

import numpy as np

from gr_runner.envs.maps.ground import Ground

# How far a point may lie from a free cell's edge, and still be "a little" inside a wall.
_LEAST_DEPTH = 2  # In cells.
_DEPTH_OF_THE_SIDE = 0.02  # Of the map's longer side, where that is more.
_MARGIN = 1  # Cells beyond the map's edge.


@dataclass(frozen=True)
class Placed:
    """Each array has a row for each point."""

    positions: np.ndarray
    is_moved: np.ndarray
    is_off_the_map: np.ndarray
    is_deep: np.ndarray
    is_cut_off: np.ndarray
    """On floor from which no way leads to the goals."""


class Placer:
    def __init__(self, ground: Ground, goals: np.ndarray) -> None:
        """`goals` has a position in each row."""
        self._goals = goals
        self._ground, self._floor = ground, ground.floor
        self._depth = max(_LEAST_DEPTH, _DEPTH_OF_THE_SIDE * max(ground.floor.free.shape))

    @property
    def extent(self) -> str:
        ground = self._ground
        low = np.array(ground.origin) - ground.side / 2
        high = low + np.array([self._floor.width, self._floor.height]) * ground.side
        return f"x from {low[0]:g} to {high[0]:g} and y from {low[1]:g} to {high[1]:g}"

    def place(self, positions: np.ndarray) -> Placed:
        """A point in a wall goes to the centre of the nearest free cell. All others stay exactly as they are."""
        ground, size = self._ground, np.array([self._floor.width, self._floor.height])
        points = (positions - ground.origin) / ground.side
        is_off = ((points < -0.5 - _MARGIN) | (points >= size - 0.5 + _MARGIN)).any(axis=1)
        exact = np.floor(points + 0.5)
        cells = exact.clip(0, size - 1).astype(np.intp)
        is_moved = ~is_off & ((cells != exact).any(axis=1) | ~self._floor.free[cells[:, 1], cells[:, 0]])
        is_deep, placed = is_moved.copy(), positions.copy()
        for allowed in (self._reachable, self._floor.free):  # A sealed pocket is the last resort.
            if len(rows := np.flatnonzero(is_deep)):
                nearest = _nearest(allowed, points[rows])
                is_near = np.linalg.norm((np.abs(nearest - points[rows]) - 0.5).clip(0), axis=1) <= self._depth
                cells[rows[is_near]], is_deep[rows[is_near]] = nearest[is_near], False
        placed[is_moved] = (cells[is_moved] * ground.side + ground.origin).round(9)
        return Placed(placed, is_moved, is_off, is_deep, ~self._reachable[cells[:, 1], cells[:, 0]])

    @functools.cached_property
    def _reachable(self) -> np.ndarray:
        """The free cells that are joined to a goal."""
        ground, floor = self._ground, self._floor
        cells = np.floor((self._goals - ground.origin) / ground.side + 0.5).clip(-1, max(floor.free.shape)).astype(int)
        regions = {floor.region_of((x, y)) for x, y in cells.tolist() if floor.is_free((x, y))}
        reachable = np.zeros_like(floor.free)
        for joined in [floor.cells_of(region) for region in regions] or [ground.reachable]:
            reachable[joined[:, 1], joined[:, 0]] = True
        return reachable


def _nearest(allowed: np.ndarray, points: np.ndarray) -> np.ndarray:
    """From the point itself, and not its cell, so that it leaves a thin wall on the side where it entered."""
    from scipy import ndimage, spatial

    rim = np.argwhere((allowed & ~ndimage.binary_erosion(allowed)).T)
    return rim[spatial.KDTree(rim).query(points)[1]]
