"""Distances in a maze of cells, for a ball that may be anywhere in them. Positions are (column, row)."""

import functools
from collections.abc import Callable

import numpy as np

from gr_runner.planning.geometry import CORNERS, GridGeometry, by_eight_moves
from gr_runner.planning.grid import OccupancyGrid
from gr_runner.planning.pairs import PairDistances
from gr_runner.planning.paths import ShortestPaths, moves_within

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
    if points == 1:
        return functools.partial(_between_cells, grid, PairDistances(grid.free))
    return functools.partial(_on_fine_points, _with_costly_walls(_finer(grid.free, _FINE_POINTS)))


def _with_costly_walls(free: np.ndarray) -> ShortestPaths:
    """A wall is costly to cross but not closed, since MuJoCo's soft contacts let the ball's centre reach it."""
    from scipy.sparse import coo_array

    moves, nodes = moves_within(1), np.arange(free.size, dtype=np.int32).reshape(free.shape)
    neighbours = np.stack([np.roll(nodes, move, (0, 1)) for move in moves])
    costs = np.where(free & free.flat[neighbours], 1, _WALL_COST)
    lengths = costs * np.hypot(*np.transpose(moves))[:, None, None] / _FINE_POINTS
    edges = (np.tile(nodes.ravel(), len(moves)), neighbours.ravel())
    return ShortestPaths(coo_array((lengths.ravel(), edges), shape=(free.size, free.size)).tocsr(), free.shape)


def _on_fine_points(paths: ShortestPaths, origins: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Distances on a lattice that is finer than the cells, with one search for each end."""
    rows, columns = paths.shape
    points = ((np.stack([origins, ends]) + 0.5) * _FINE_POINTS).astype(int).clip(0, (columns - 1, rows - 1))
    origin_nodes, end_nodes = (points @ (1, columns)).tolist()
    lengths = [paths.field(end).item(origin) for origin, end in zip(origin_nodes, end_nodes, strict=True)]
    return np.array(lengths, np.float32)


def _between_cells(grid: OccupancyGrid, pairs: PairDistances, origins: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Coarser distances for large mazes, for which a new end costs no search.

    Each is the straight line, plus what the walls add between cell centres, interpolated around the origin.
    """
    inside = origins.clip(0.5, (grid.width - 1.5, grid.height - 1.5))
    around, end_cells = inside.astype(np.intp) + CORNERS, grid.nearest_free(ends)
    added = pairs.between(around, end_cells) - by_eight_moves(around - end_cells)
    is_joined = np.isfinite(added)
    nearness = 1 - np.abs(around - inside)
    weights = nearness[..., 0] * nearness[..., 1] * is_joined
    mean_added = (weights * np.where(is_joined, added, 0)).sum(axis=0) / np.maximum(weights.sum(axis=0), 1e-9)
    return np.hypot(*(origins - ends).T) + mean_added
