"""Where the episodes on a floor begin, and which cells they can have for a goal."""

import functools
from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias

import numpy as np

from gr_runner.errors import ConfigError
from gr_runner.planning.floor import Cell, Floor

RANDOM: Literal["random"] = "random"
FROM_THE_TOP_LEFT = "Cells are [column, row] from the top left"

StartCells: TypeAlias = Sequence[Cell] | Literal["random"]


class Starts:
    def __init__(
        self,
        floor: Floor,
        cells: StartCells,
        home: Cell | None,
        shown: Callable[[Cell], object] = list,
        axes: str = FROM_THE_TOP_LEFT,
    ) -> None:
        """Random starts lie in the region of `home`, or else in the largest. `shown` and `axes` are for messages."""
        self._floor, self._shown, self._axes = floor, shown, axes
        self.are_random = isinstance(cells, str)
        listed: list[Cell] = [] if isinstance(cells, str) else list(cells)
        home = listed[0] if listed else home
        self.region = floor.region_of(home) if home and floor.is_free(home) else floor.largest_region()
        self.reachable = floor.cells_of(self.region)
        """(cells, 2), sorted."""
        for cell in listed:
            if problem := self._problem(cell, f"the start {shown(listed[0])}"):
                raise ConfigError(f"env.starts: the start {shown(cell)} {problem}. {self._advice(cell, 'free cell')}")
        if len(self.reachable) < 2:
            raise ConfigError("No other free cell can be reached from the start. Open the walls around it.")
        self.cells = self.reachable if self.are_random else np.array(list(dict.fromkeys(listed)))
        self.only: Cell | None = listed[0] if len(self.cells) == 1 else None

    def draw(self, goal: Cell | None, rng: np.random.Generator) -> Cell:
        """Any but the goal. With one start, nothing is drawn."""
        return self.only or drawn_cell(self.cells, goal, rng)

    def goal_cells(self) -> np.ndarray:
        return self.reachable if self.only is None else self.reachable[(self.reachable != self.only).any(axis=1)]

    @functools.cached_property
    def longest_way(self) -> float:
        """In cells, within their region."""
        x, y = self.reachable[0].tolist()
        return self._floor.longest_way((x, y))

    def check_goal(self, cell: Cell) -> None:
        """Raises ValueError, as `Domain.check_goal` does."""
        start = "the start" if self.only else "the starts"
        if problem := "is the start cell" if cell == self.only else self._problem(cell, start):
            raise ValueError(f"{problem}. {self._advice(cell, 'goal')}")

    def _problem(self, cell: Cell, origin: str) -> str | None:
        floor = self._floor
        if not floor.holds(cell):
            return f"lies outside the {floor.width}×{floor.height} map"
        if not floor.is_free(cell):
            return floor.blocked_by(cell)
        return None if floor.region_of(cell) == self.region else f"is unreachable from {origin}"

    def _advice(self, cell: Cell, wanted: str) -> str:
        fit = self.goal_cells() if wanted == "goal" else self.reachable
        x, y = fit[np.abs(fit - np.array(cell, float)).sum(axis=1).argmin()].tolist()
        return f"{self._axes}; the nearest {wanted} is {self._shown((x, y))}."


def drawn_cell(cells: np.ndarray, taken: Cell | None, rng: np.random.Generator) -> Cell:
    while True:
        x, y = cells[rng.integers(len(cells))].tolist()
        if (x, y) != taken:
            return x, y
