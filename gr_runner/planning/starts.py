"""Where the episodes on a grid begin, and which cells they can have for a goal."""

import functools
from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias

import numpy as np

from gr_runner.errors import ConfigError
from gr_runner.planning.grid import Cell, OccupancyGrid

RANDOM: Literal["random"] = "random"

StartCells: TypeAlias = Sequence[Cell] | Literal["random"]


class Starts:
    """The listed start cells, or random ones in the region of the `marked` cell, or else in the largest region.

    Error messages explain the coordinates with the sentence `axes`, and write a cell as `label` gives it.
    """

    def __init__(
        self, grid: OccupancyGrid, cells: StartCells, marked: Cell | None, label: Callable[[Cell], object], axes: str
    ) -> None:
        self.grid, self._label, self._axes = grid, label, axes
        self.are_random = isinstance(cells, str)
        listed: list[Cell] = [] if isinstance(cells, str) else list(cells)
        first = listed[0] if listed else marked
        self.region = grid.region_of(first) if first and grid.is_free(first) else grid.largest_region()
        self.reachable = grid.cells_of(self.region)
        """The cells of the starts' region, as a sorted array of (cells, 2)."""
        for cell in listed:
            if problem := self._problem(cell, f"the start {label(listed[0])}"):
                advice = self._nearest("free cell", self.reachable, cell)
                raise ConfigError(f"env.starts: the start {label(cell)} {problem}. {advice}")
        if len(self.reachable) < 2:
            raise ConfigError("No other free cell can be reached from the start. Open the walls around it.")
        self.cells = self.reachable if self.are_random else np.array(list(dict.fromkeys(listed)))
        self.only: Cell | None = listed[0] if len(self.cells) == 1 else None
        """The start, if there is just one."""

    def draw(self, goal: Cell | None, rng: np.random.Generator) -> Cell:
        """Any start but the goal. With a single start, `rng` is not used."""
        return self.only or draw_cell(self.cells, goal, rng)

    def goal_cells(self) -> np.ndarray:
        """Every cell that can be a goal."""
        return self.reachable if self.only is None else self.reachable[(self.reachable != self.only).any(axis=1)]

    @functools.cached_property
    def longest_path(self) -> float:
        """An estimate of the region's longest shortest path, in cells: the longest from the farthest cell."""
        lattice, first = self.grid.lattice(), self.grid.node(self.reachable[0].tolist())
        farthest = np.nan_to_num(lattice.field(first), posinf=0).argmax()
        return float(np.nan_to_num(lattice.field(int(farthest)), posinf=0).max())

    def check_goal(self, cell: Cell) -> None:
        """Raise ValueError, as `Domain.check_goal` does, unless the cell can be a goal."""
        origin = "the start" if self.only else "the starts"
        if problem := "is the start cell" if cell == self.only else self._problem(cell, origin):
            raise ValueError(f"{problem}. {self._nearest('goal', self.goal_cells(), cell)}")

    def _problem(self, cell: Cell, origin: str) -> str | None:
        grid = self.grid
        if not grid.contains(cell):
            return f"lies outside the {grid.width}×{grid.height} map"
        if not grid.is_free(cell):
            return "is on lava" if grid.is_lava(cell) else "is on a wall"
        return None if grid.region_of(cell) == self.region else f"is unreachable from {origin}"

    def _nearest(self, noun: str, allowed: np.ndarray, cell: Cell) -> str:
        x, y = allowed[np.abs(allowed - np.array(cell, float)).sum(axis=1).argmin()].tolist()
        return f"{self._axes}; the nearest {noun} is {self._label((x, y))}."


def draw_cell(cells: np.ndarray, excluded: Cell | None, rng: np.random.Generator) -> Cell:
    """One of the (n, 2) cells at random, but not `excluded`."""
    while True:
        x, y = cells[rng.integers(len(cells))].tolist()
        if (x, y) != excluded:
            return x, y
