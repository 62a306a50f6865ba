"""Distances in a maze of cells, for a ball that may be anywhere in them. Positions are (column, row)."""

import functools
from collections.abc import Callable

import numpy as np

from gr_runner.planning.geometry import CORNERS, GridGeometry, by_eight_moves
from gr_runner.planning.grid import OccupancyGrid
from gr_runner.planning.pairs import PairDistances
from gr_runner.planning.paths import ShortestPaths

_FINE_POINTS = 5  # Along a cell's side. The outer ones lie 0.1 from a wall, which is the ball's radius.
_COARSE_POINTS = 3
_MAX_FINE_CELLS = 80 * 80
_WALL_COST = 20  # Times the length of a move.
_LONGEST_STEP = 0.07  # In cells: how far the ball rolls in one step at top speed.
_TURNING_STEPS = 20


@functools.lru_cache(maxsize=4)
def geometry(grid: OccupancyGrid, goal_radius: float, keep_clear: bool = False) -> GridGeometry:
    """Shortest paths on a lattice that is finer than the cells. `keep_clear` leaves out the points next to a wall."""
    is_fine = grid.free.size <= _MAX_FINE_CELLS
    points = _FINE_POINTS if is_fine else _COARSE_POINTS
    free = _finer(grid.free, points)
    if keep_clear:
        from scipy import ndimage

        free = ndimage.binary_erosion(free, np.ones((3, 3)))
    first = (1 / points - 1) / 2
    return GridGeometry(
        grid=OccupancyGrid(free),
        reach=3 if is_fine else 2,
        origin=(first, first),
        spacing=1 / points,
        goal_radius=goal_radius,
        stride=_LONGEST_STEP,
        turning_steps=_TURNING_STEPS,
    )


def _finer(free: np.ndarray, points: int) -> np.ndarray:
    return free.repeat(points, 0).repeat(points, 1)


@functools.lru_cache(maxsize=4)
def distances(grid: OccupancyGrid, points: int) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """For shaped rewards: a function from two (n, 2) arrays of positions to the n distances between them.

    `points` is `env.distance_points`.
    """
    return _BetweenCells(grid) if points == 1 else _OnFinePoints(grid)


class _OnFinePoints:
    """Distances on a lattice that is finer than the cells, with one search for each end.

    A wall is costly to cross but not closed, since MuJoCo's soft contacts let the ball's centre reach it.
    """

    def __init__(self, grid: OccupancyGrid) -> None:
        from scipy.sparse import coo_array

        free = _finer(grid.free, _FINE_POINTS)
        index = np.arange(free.size, dtype=np.int32).reshape(free.shape)
        sources, targets, lengths = [], [], []
        for move in ((0, 1), (1, 0), (1, 1), (1, -1)):
            neighbour = np.roll(index, move, (0, 1))
            length = np.where(free & free.flat[neighbour], 1, _WALL_COST).ravel() * np.hypot(*move) / _FINE_POINTS
            sources += [index.ravel(), neighbour.ravel()]
            targets += [neighbour.ravel(), index.ravel()]
            lengths += [length, length]
        edges = (np.concatenate(sources), np.concatenate(targets))
        graph = coo_array((np.concatenate(lengths), edges), shape=(free.size, free.size)).tocsr()
        self._paths = ShortestPaths(graph, free.shape)

    def __call__(self, origins: np.ndarray, ends: np.ndarray) -> np.ndarray:
        rows, columns = self._paths.shape
        points = ((np.stack([origins, ends]) + 0.5) * _FINE_POINTS).astype(int).clip(0, (columns - 1, rows - 1))
        origin_nodes, end_nodes = (points @ (1, columns)).tolist()
        lengths = [self._paths.field(end).item(origin) for origin, end in zip(origin_nodes, end_nodes, strict=True)]
        return np.array(lengths, np.float32)


class _BetweenCells:
    """Coarser distances for large mazes, from a table that is built once, so that a new end costs no search."""

    def __init__(self, grid: OccupancyGrid) -> None:
        self._grid, self._pairs = grid, PairDistances(grid.free)

    def __call__(self, origins: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """The straight line, plus what the walls add between cell centres, interpolated around each origin."""
        inside = origins.clip(0.5, (self._grid.width - 1.5, self._grid.height - 1.5))
        around, end_cells = inside.astype(np.intp) + CORNERS, self._grid.nearest_free(ends)
        added = self._pairs.between(around, end_cells) - by_eight_moves(around - end_cells)
        is_joined = np.isfinite(added)
        nearness = 1 - np.abs(around - inside)
        weights = nearness[..., 0] * nearness[..., 1] * is_joined
        mean_added = (weights * np.where(is_joined, added, 0)).sum(axis=0) / np.maximum(weights.sum(axis=0), 1e-9)
        return np.hypot(*(origins - ends).T) + mean_added
