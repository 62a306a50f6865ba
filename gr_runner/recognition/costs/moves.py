"""Predicts where an action leads on a map or a grid. Paths there are short, so one more point is worth having."""

import functools
from collections.abc import Callable

import numpy as np

from gr_runner.envs.domain import Domain
from gr_runner.planning.geometry import GridGeometry
from gr_runner.planning.grid import OccupancyGrid
from gr_runner.planning.paths import HEADINGS

_LEFT, _RIGHT, _FORWARD = range(3)

Moves = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""A function from points and the actions taken at them to the points that follow."""


def moves_in(domain: Domain) -> Moves | None:
    """Returns None if the moves are unknown, as where a wrapper or a subclass may give an action another meaning."""
    if not domain.is_built_in():
        return None
    if domain.motion_model() == "turn_and_step" and (free_space := domain.free_space()):
        return functools.partial(_in_a_grid, free_space.grid)
    if occupancy_map := domain.occupancy_map():
        return functools.partial(_on_a_map, occupancy_map.geometry)
    return None


def _on_a_map(geometry: GridGeometry, points: np.ndarray, actions: np.ndarray) -> np.ndarray:
    lattice, nodes = geometry.lattice, geometry.cells(points) @ (1, geometry.grid.width)
    return points + np.array(lattice.moves)[actions] * lattice.allowed[nodes, actions, None] * geometry.spacing


def _in_a_grid(grid: OccupancyGrid, points: np.ndarray, actions: np.ndarray) -> np.ndarray:
    if points.shape[1] == 2:  # Without a heading, the effect of an action is unknown.
        return points
    headings = np.rint(points[:, 2]).clip(0, len(HEADINGS) - 1).astype(np.intp)
    forward = np.array(HEADINGS)[headings]
    x, y = (grid.nearest_free(points[:, :2]) + forward).clip(0, (grid.width - 1, grid.height - 1)).T
    goes_on = (actions == _FORWARD) & grid.free[y, x]
    turned = (headings + (actions == _RIGHT) - (actions == _LEFT)) % len(HEADINGS)
    return np.column_stack([points[:, :2] + forward * goes_on[:, None], turned])
