"""How distances are measured in a domain: in straight lines, around walls, or in steps and turns.

A place is a position, as `Domain.position` gives it. A point is a row of `Domain.poses`: a position, followed by the
agent's heading in domains where turning takes a step. A field holds the distance from every cell to one place.
"""

import functools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from gr_runner.planning.grid import OccupancyGrid
from gr_runner.planning.paths import HEADINGS, Lattice, ShortestPaths, with_turns

Lengths = Callable[[np.ndarray], np.ndarray]
"""A function from (n, coordinates) points to their (n, places) distances."""

NO_PATH = 1e9
"""In cells: what `Lengths` gives where there is no path. It is finite, so that differences are not NaN."""

CORNERS = np.array([[[0, 0]], [[1, 0]], [[0, 1]], [[1, 1]]])
"""The offsets of the four lattice points around a position."""
_MAX_DOUBLES = 2**25


@dataclass(frozen=True, kw_only=True)
class Geometry:
    """Distances in straight lines. Subclasses go around walls."""

    is_shortest: bool = True
    """False if the true shortest paths are unknown, and straight lines only stand in for them."""
    goal_radius: float = 0.0
    """An episode ends this far from its goal."""
    cell: float = 1.0
    """The unit by which a length is divided where a result must not depend on the domain's scale."""
    stride: float = 0.0
    """The most that one step can add to a path; 0 if that is negligible."""
    turning_steps: int = 1
    """About how many steps the agent needs to turn round."""

    def distance_to(self, points: np.ndarray, place: np.ndarray) -> np.ndarray:
        """The distance from each point to one place; infinite where there is no path."""
        return np.linalg.norm(points - place, axis=-1)

    def distances_to_each(self, places: np.ndarray) -> Lengths:
        """A function that measures to many places at once. All searching is done here, so that each call is cheap."""
        return lambda points: np.linalg.norm(points[:, None] - places, axis=-1)

    def lower_bound(self, origins: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """The distance from each origin to its end if there were no walls."""
        return np.linalg.norm(ends - origins, axis=-1)

    def step_lengths(self, points: np.ndarray) -> np.ndarray:
        """The length of each step between the points of an episode."""
        return np.linalg.norm(np.diff(points, axis=0), axis=-1)


@dataclass(frozen=True, kw_only=True)
class GridGeometry(Geometry):
    """Distances around walls, on a lattice. A point in a wall counts as the nearest free one."""

    grid: OccupancyGrid
    reach: int = 1
    clearance: float = 0.0
    """This and `reach` are explained at `OccupancyGrid.lattice`."""
    origin: tuple[float, float] = (0.0, 0.0)
    """The position of the lattice's first point."""
    spacing: float = 1.0
    """The distance between neighbouring lattice points."""
    least_step: float = 0.0
    """The length of a step that does not move, such as one into a wall."""

    @property
    def lattice(self) -> Lattice:
        return self.grid.lattice(self.reach, self.clearance)

    def cells(self, positions: np.ndarray) -> np.ndarray:
        """The (column, row) of the free lattice point that is nearest to each position."""
        return self.grid.nearest_free((positions - self.origin) / self.spacing)

    def field(self, place: np.ndarray) -> np.ndarray:
        """Every lattice point's distance to the place, in units of `spacing`."""
        return self.lattice.field(self.grid.node(self.cells(place).tolist()))

    def distance_to(self, points: np.ndarray, place: np.ndarray) -> np.ndarray:
        cells = self.cells(points)
        return self.field(place)[cells[..., 1], cells[..., 0]] * self.spacing

    def distances_to_each(self, places: np.ndarray) -> Lengths:
        fields = _side_by_side(map(self.field, places), len(places), self.grid.free.size)
        corner = (self.grid.width - 1, self.grid.height - 1)

        def lengths(points: np.ndarray) -> np.ndarray:
            """Interpolate between the four lattice points around each point, leaving out those in walls."""
            inside = ((points - self.origin) / self.spacing).clip(0, corner)
            around = np.minimum(inside.astype(np.intp) + CORNERS, corner)
            is_free = self.grid.free[around[..., 1], around[..., 0]]
            weights = (1 - np.abs(inside.astype(np.intp) + CORNERS - inside)).prod(axis=-1) * is_free
            if (is_walled_in := ~weights.any(axis=0)).any():
                x, y = np.floor(inside[is_walled_in] + 0.5).astype(np.intp).T
                around[0, is_walled_in], weights[0, is_walled_in] = self.grid.nearest_free_cells[y, x], 1
            mixed = np.einsum("cn,cng->ng", weights / weights.sum(axis=0), fields[around @ (1, self.grid.width)])
            return mixed * self.spacing

        return lengths

    def lower_bound(self, origins: np.ndarray, ends: np.ndarray) -> np.ndarray:
        if self.reach > 1:
            return super().lower_bound(origins, ends)
        return by_eight_moves(ends - origins)

    def between(self, origins: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """The distance from each origin to its end. Each end that is new costs a search."""
        pairs = zip(*((self.cells(rows) @ (1, self.grid.width)).tolist() for rows in (origins, ends)), strict=True)
        return np.array([self.lattice.field(end).item(origin) for origin, end in pairs]) * self.spacing

    def step_lengths(self, points: np.ndarray) -> np.ndarray:
        return np.maximum(super().step_lengths(points), self.least_step)


@dataclass(frozen=True, kw_only=True)
class TurningGeometry(Geometry):
    """Distances in steps, where a quarter turn takes one. A point without a heading gets the best heading."""

    grid: OccupancyGrid

    @functools.cached_property
    def paths(self) -> ShortestPaths:
        return with_turns(self.grid.free)

    def field(self, place: np.ndarray) -> np.ndarray:
        """(headings, rows, columns): the steps from every pose to the place."""
        node = self.grid.node(self.grid.nearest_free(place).tolist())
        return self.paths.field(*(node + heading * self.grid.free.size for heading in range(len(HEADINGS))))

    def distance_to(self, points: np.ndarray, place: np.ndarray) -> np.ndarray:
        return self._at(points, self.field(place))

    def distances_to_each(self, places: np.ndarray) -> Lengths:
        fields = _side_by_side(map(self.field, places), len(places), len(HEADINGS) * self.grid.free.size)
        return functools.partial(self._at, fields=fields.reshape(len(HEADINGS), *self.grid.free.shape, len(places)))

    def _at(self, points: np.ndarray, fields: np.ndarray) -> np.ndarray:
        x, y = np.moveaxis(self.grid.nearest_free(points[..., :2]), -1, 0)
        return fields[:, y, x].min(axis=0) if points.shape[-1] == 2 else fields[_headings(points), y, x]

    def lower_bound(self, origins: np.ndarray, ends: np.ndarray) -> np.ndarray:
        steps = np.abs(ends - origins)[..., :2].sum(axis=-1)
        if origins.shape[-1] == 2:
            return steps
        turns = np.abs(_headings(ends) - _headings(origins))
        return steps + np.minimum(turns, len(HEADINGS) - turns)

    def step_lengths(self, points: np.ndarray) -> np.ndarray:
        return np.ones(len(points) - 1)


def by_eight_moves(offsets: np.ndarray) -> np.ndarray:
    """The length of each (x, y) offset in straight and diagonal moves, if there are no walls."""
    across, down = np.abs(offsets[..., 0]), np.abs(offsets[..., 1])
    return np.maximum(across, down) + (math.sqrt(2) - 1) * np.minimum(across, down)


def _headings(points: np.ndarray) -> np.ndarray:
    return np.rint(points[..., 2]).clip(0, len(HEADINGS) - 1).astype(np.intp)


def _side_by_side(fields: Iterable[np.ndarray], count: int, nodes: int) -> np.ndarray:
    """The fields as (nodes, count), with NO_PATH for infinity. float64 keeps ties exact, if it fits."""
    table = np.empty((nodes, count), np.float64 if nodes * count <= _MAX_DOUBLES else np.float32)
    for column, field in enumerate(fields):
        table[:, column] = np.minimum(field.ravel(), NO_PATH)
    return table
