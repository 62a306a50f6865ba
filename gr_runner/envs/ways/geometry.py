"""How far it is to a place, and how far an episode went.

A place is a position, as `Domain.position` gives it. A point is a position too, followed by the heading where that
counts.
"""

import functools
from dataclasses import dataclass

import numpy as np

from gr_runner.envs.ways.floor import Floor
from gr_runner.envs.ways.paths import HEADINGS, Lattice, ShortestPaths, with_turns


@dataclass(frozen=True, kw_only=True)
class Geometry:
    """Straight lines."""

    is_shortest: bool = True
    """False if the true ways are unknown, and straight lines only stand in for them."""
    goal_radius: float = 0.0
    """An episode ends this far from its goal."""
    stride: float = 0.0
    """The most that one step can add to a path, where that is much."""
    turning_steps: int = 1
    """About how long it takes to turn round."""

    def to_go(self, points: np.ndarray, place: np.ndarray) -> np.ndarray:
        """From each point; infinite where there is no way."""
        return np.linalg.norm(points - place, axis=-1)

    def step_lengths(self, points: np.ndarray) -> np.ndarray:
        """Of the steps between the points of an episode."""
        return np.linalg.norm(np.diff(points, axis=0), axis=-1)


@dataclass(frozen=True, kw_only=True)
class FloorGeometry(Geometry):
    """Around walls, on a lattice. A point in a wall counts as the nearest free one."""

    floor: Floor
    reach: int = 1
    origin: tuple[float, float] = (0.0, 0.0)
    """The position of the lattice's first point."""
    spacing: float = 1.0
    least_step: float = 0.0
    """What a step that leads nowhere still counts."""

    @property
    def lattice(self) -> Lattice:
        return self.floor.lattice(self.reach)

    def cells(self, positions: np.ndarray) -> np.ndarray:
        return self.floor.nearest_free((positions - self.origin) / self.spacing)

    def field(self, place: np.ndarray) -> np.ndarray:
        """In steps of the lattice."""
        return self.lattice.field(self.floor.node(self.cells(place).tolist()))

    def to_go(self, points: np.ndarray, place: np.ndarray) -> np.ndarray:
        cells = self.cells(points)
        return self.field(place)[cells[..., 1], cells[..., 0]] * self.spacing

    def between(self, origins: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """For each row. It costs a field for each end that is new."""
        pairs = zip(*((self.cells(rows) @ (1, self.floor.width)).tolist() for rows in (origins, ends)), strict=True)
        return np.array([self.lattice.field(end).item(origin) for origin, end in pairs]) * self.spacing

    def step_lengths(self, points: np.ndarray) -> np.ndarray:
        return np.maximum(super().step_lengths(points), self.least_step)


@dataclass(frozen=True, kw_only=True)
class TurningGeometry(Geometry):
    """In steps, of which a quarter turn takes one. A point without a heading faces the best way."""

    floor: Floor

    @functools.cached_property
    def _paths(self) -> ShortestPaths:
        return with_turns(self.floor.free)

    def field(self, place: np.ndarray) -> np.ndarray:
        """(headings, rows, columns)."""
        node = self.floor.node(self.floor.nearest_free(place).tolist())
        return self._paths.field(*(node + heading * self.floor.free.size for heading in range(len(HEADINGS))))

    def to_go(self, points: np.ndarray, place: np.ndarray) -> np.ndarray:
        cells = self.floor.nearest_free(points[..., :2])
        by_heading = self.field(place)[:, cells[..., 1], cells[..., 0]]
        if points.shape[-1] == 2:
            return by_heading.min(axis=0)
        headings = np.rint(points[..., 2]).clip(0, len(HEADINGS) - 1).astype(np.intp)
        return np.take_along_axis(by_heading, headings[None], axis=0)[0]

    def step_lengths(self, points: np.ndarray) -> np.ndarray:
        return np.ones(len(points) - 1)
