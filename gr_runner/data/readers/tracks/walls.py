"""Moves points and goals that lie a little inside a map's walls onto its floor."""

from dataclasses import dataclass

import numpy as np

from gr_runner.envs.capabilities import FreeSpace

# How far from a free cell's edge a point may lie, and still be moved there.
_DEPTH_IN_CELLS = 2
_DEPTH_AS_SHARE = 0.02  # Of the map's longer side, where that is more.
_MARGIN_IN_CELLS = 1  # Beyond the map's edge.


@dataclass(frozen=True)
class Placement:
    """Each array has a row for each point."""

    positions: np.ndarray
    is_moved: np.ndarray
    is_cut_off: np.ndarray
    """Whether the point is on floor from which no way leads to a goal."""
    misplaced: dict[str, np.ndarray]
    """Which points are too far from the floor to be moved, by the words for where they lie."""


def place_on_floor(free_space: FreeSpace, goals: np.ndarray, positions: np.ndarray) -> Placement:
    """A point in a wall goes to the centre of the nearest free cell. All others stay exactly as they are."""
    free, reachable = free_space.grid.free, _cells_joined_to(goals, free_space)
    size, points = np.array(free.shape[::-1]), (positions - free_space.origin) / free_space.side
    is_off = ((points < -0.5 - _MARGIN_IN_CELLS) | (points >= size - 0.5 + _MARGIN_IN_CELLS)).any(axis=1)
    unclipped = np.floor(points + 0.5)
    cells = unclipped.clip(0, size - 1).astype(np.intp)
    is_moved = ~is_off & ((cells != unclipped).any(axis=1) | ~free[cells[:, 1], cells[:, 0]])
    is_deep, depth = is_moved.copy(), max(_DEPTH_IN_CELLS, _DEPTH_AS_SHARE * size.max())
    for allowed in (reachable, free):  # A sealed pocket is the last resort.
        if len(rows := np.flatnonzero(is_deep)):
            nearest = _nearest_cells(allowed, points[rows])
            is_near = np.linalg.norm((np.abs(nearest - points[rows]) - 0.5).clip(0), axis=1) <= depth
            cells[rows[is_near]], is_deep[rows[is_near]] = nearest[is_near], False
    placed = np.where(is_moved[:, None], (cells * free_space.side + free_space.origin).round(9), positions)
    low, high = (free_space.origin + (corner - 0.5) * free_space.side for corner in (0 * size, size))
    off_the_map = f"off the map, which has x from {low[0]:g} to {high[0]:g} and y from {low[1]:g} to {high[1]:g}"
    misplaced = {off_the_map: is_off, "deep inside a wall": is_deep}
    return Placement(placed, is_moved, ~reachable[cells[:, 1], cells[:, 0]], misplaced)


def _cells_joined_to(goals: np.ndarray, free_space: FreeSpace) -> np.ndarray:
    """A mask of the free cells from which a goal can be reached. If no goal is on the floor, the starts stand in."""
    grid = free_space.grid
    cells = np.floor((goals - free_space.origin) / free_space.side + 0.5).clip(-1, max(grid.free.shape)).astype(int)
    regions = {grid.region_of((x, y)) for x, y in cells.tolist() if grid.is_free((x, y))}
    reachable = np.zeros_like(grid.free)
    for joined in [grid.cells_of(region) for region in regions] or [free_space.reachable]:
        reachable[joined[:, 1], joined[:, 0]] = True
    return reachable


def _nearest_cells(allowed: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Measured from each point and not from its cell, so that it leaves a thin wall on the side where it entered."""
    from scipy import ndimage, spatial

    rim = np.argwhere((allowed & ~ndimage.binary_erosion(allowed)).T)
    return rim[spatial.KDTree(rim).query(points)[1]]
