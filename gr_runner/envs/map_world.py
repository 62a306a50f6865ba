"""A map as its simulator and its actors need it: the floor, the starts, and cells as positions."""

import functools
import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from gr_runner.config.base import Number
from gr_runner.config.map_files import BLOCKED, START
from gr_runner.envs.ways.floor import Cell, Floor
from gr_runner.envs.ways.geometry import FloorGeometry
from gr_runner.envs.ways.starts import RANDOM, StartCells, Starts
from gr_runner.errors import ConfigError
from gr_runner.tools.packing import unpacked

Point = tuple[Number, Number]

_DECIMALS = 9  # 0.05 × 3 is to be 0.15.


class MapWorld:
    def __init__(
        self,
        cells: str,
        scenario_rows: str | None,
        starts: tuple[Point, ...] | Literal["random"] | None,
        origin: Point,
        resolution: float,
    ) -> None:
        marks = _unpacked(cells, "map_cells")
        self.floor, self.origin, self.resolution = Floor(marks != BLOCKED), origin, resolution
        self.geometry = FloorGeometry(
            floor=self.floor,
            origin=origin,
            spacing=resolution,
            cell=resolution,
            least_step=resolution,
            stride=resolution * math.sqrt(2),
        )
        problems: dict[Cell, list[Cell]] = {}
        for x, y, goal_x, goal_y in _unpacked(scenario_rows, "scenario_rows").tolist() if scenario_rows else ():
            problems.setdefault((goal_x, goal_y), []).append((x, y))
        self._scenario_starts = problems if starts is None else {}

        marked: list[Cell] = [(x, y) for x, y in np.argwhere(marks.T == START).tolist()]
        listed: StartCells = RANDOM
        if isinstance(starts, tuple):
            listed = [self.cell(start) for start in starts]
        elif starts is None and marked and not problems:
            listed = marked
        self.starts = Starts(self.floor, listed, next(iter(marked), None), lambda cell: list(self.place(cell)))
        self.open_cells = self.starts.goal_cells()
        """Every cell that could be a goal."""
        self.goal_cells = np.array(list(problems)) if problems else self.open_cells
        """Those of the scenario file, if there is one."""

    def cell(self, position: Sequence[float]) -> Cell:
        """The one that it lies in, which may be off the map."""
        (x, y), (left, top), side = position, self.origin, self.resolution
        return math.floor((x - left) / side + 0.5), math.floor((y - top) / side + 0.5)

    def place(self, cell: Sequence[int]) -> tuple[float, ...]:
        """A cell's centre, in whole numbers where it can be."""
        values = (round(low + index * self.resolution, _DECIMALS) for index, low in zip(cell, self.origin, strict=True))
        return tuple(int(value) if value == int(value) else value for value in values)

    def check_goal(self, goal: Sequence[float]) -> None:
        if self.cell(goal) in self._scenario_starts:
            return
        self.starts.check_goal(self.cell(goal))

    def draw_start(self, goal: Cell, rng: np.random.Generator) -> Cell:
        """A goal of the scenario file has the starts that the file gives it."""
        if paired := self._scenario_starts.get(goal):
            return paired[rng.integers(len(paired))]
        return self.starts.draw(goal, rng)

    def fewest_steps(self, start: np.ndarray, goal: np.ndarray) -> int:
        """Of every shortest way: its length is straight steps + √2 × diagonal ones in one way only."""
        length = float(self.geometry.to_go(start, goal)) / self.resolution
        diagonal = np.arange(int(length / math.sqrt(2)) + 2)
        straight = length - math.sqrt(2) * diagonal
        best = np.abs(straight - straight.round()).argmin()
        return round(straight[best] + diagonal[best])


map_world = functools.lru_cache(maxsize=2)(MapWorld)


def _unpacked(text: str, key: str) -> np.ndarray:
    try:
        return np.atleast_2d(unpacked(text))
    except ValueError as error:
        raise ConfigError(f"env.{key} is damaged ({error}). It is filled in from the file: set it to null.") from None
