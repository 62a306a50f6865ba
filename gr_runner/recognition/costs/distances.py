"""The shortest ways to the candidates, for whichever way the actor moves."""

import dataclasses
import math

import numpy as np

from gr_runner.planning.geometry import NO_PATH, FloorGeometry, Geometry

EQUAL_DECIMALS = 8
"""Rounding to these keeps equally short ways tied."""

_MOST_CELLS_FOR_32_MOVES = 600**2
_CLEARANCE = 0.012  # Of the map's side. It grows with the map, since a cell may stand for any length.
_ON_A_CENTRE = 1e-6


class Ways:
    """On a map, the simulator's point steps from cell to cell, while a robot or a person goes at any angle.

    Each has its own shortest ways. `stepping` says, for each row, that it is the former.
    """

    def __init__(self, geometry: Geometry, places: np.ndarray, has_body: bool = False) -> None:
        """`has_body` is for finer ways at any angle, which keep off the walls as a robot or a person does."""
        self.geometry, self.places, self.count = geometry, places, len(places)
        # Interpolation may mix a share of NO_PATH into a length.
        self._longest = math.inf if type(geometry) is Geometry else NO_PATH * geometry.cell / 1000
        self._cells = geometry if isinstance(geometry, FloorGeometry) and geometry.reach == 1 else None
        self._free = geometry if self._cells is None else _at_any_angle(self._cells, has_body)
        self._free_lengths = self._free.distances_to_each(places)
        self._cell_lengths = self._free_lengths if self._cells is None else self._cells.distances_to_each(places)

    def are_steps(self, origins: np.ndarray, ends: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Whether each end is a cell's centre, which so many of the map's own moves could have reached."""
        if self._cells is None:
            return np.zeros(len(ends), bool)
        cells, spacing = (ends - self._cells.origin) / self._cells.spacing, self._cells.spacing
        is_centre = np.abs(cells - cells.round()).max(axis=1) < _ON_A_CENTRE
        return is_centre & (np.abs(ends - origins).max(axis=1) / spacing < steps + _ON_A_CENTRE)

    def to_goals(self, points: np.ndarray, stepping: np.ndarray) -> np.ndarray:
        """(points, goals)."""
        if stepping.all():
            return self._cell_lengths(points)
        lengths = self._free_lengths(points)
        if stepping.any():
            lengths[stepping] = self._cell_lengths(points[stepping])
        return lengths

    def leg(
        self, origins: np.ndarray, ends: np.ndarray, stepping: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The length of each leg, how much nearer it led to each goal, and how far each still is."""
        before, after = np.split(self.to_goals(np.concatenate([origins, ends]), np.tile(stepping, 2)), 2)
        gains = self.gains(before, after)
        return self.length(origins, ends, stepping, gains), gains, after

    def gains(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """From the lengths to the goals at two points. Nothing is gained toward a goal that either is cut off from."""
        return np.where(self.is_joined(np.maximum(before, after)), before - after, 0)

    def length(self, origins: np.ndarray, ends: np.ndarray, stepping: np.ndarray, gains: np.ndarray) -> np.ndarray:
        """A leg is at least as long as what it gains, which accounts for the walls between two points far apart."""
        direct = np.where(stepping, self.geometry.lower_bound(origins, ends), self._free.lower_bound(origins, ends))
        return np.maximum(direct, np.abs(gains).max(axis=1))

    def is_joined(self, lengths: np.ndarray) -> np.ndarray:
        return lengths < self._longest

    def may_be_meant(self, lengths: np.ndarray) -> np.ndarray:
        """The goals that can be reached; or all, from a pocket where none can."""
        is_joined = self.is_joined(lengths)
        return is_joined | ~is_joined.any(axis=1, keepdims=True)


def _at_any_angle(geometry: FloorGeometry, has_body: bool) -> FloorGeometry:
    """On 16 moves; or on 32, where the map is small enough."""
    free = geometry.floor.free
    if not has_body:
        return dataclasses.replace(geometry, reach=2)
    reach = 3 if free.size <= _MOST_CELLS_FOR_32_MOVES else 2
    return dataclasses.replace(geometry, reach=reach, clearance=_CLEARANCE * max(free.shape))
