"""A map or a layout as its simulator and its actors need it: its grid, its starts, and the positions of its cells."""

import functools
import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from gr_runner.config.base import Number
from gr_runner.envs.maps.files import BLOCKED, LAVA, START
from gr_runner.envs.maps.scenarios import has_path
from gr_runner.errors import ConfigError
from gr_runner.planning.geometry import GridGeometry, TurningGeometry
from gr_runner.planning.grid import Cell, OccupancyGrid
from gr_runner.planning.starts import RANDOM, StartCells, Starts, draw_cell
from gr_runner.tools.console import counted
from gr_runner.tools.packing import unpacked
from gr_runner.types import Goal, goal_label, goal_numbers

Point = tuple[Number, Number]

_DECIMALS = 9  # Positions are rounded, so that 0.05 × 3 gives 0.15.


class OccupancyMap:
    """`marks` is as `files.read_map` returns it. The other arguments are the keys of `env=map`."""

    def __init__(
        self,
        marks: np.ndarray,
        starts: tuple[Point, ...] | Literal["random"] | None,
        scenario_rows: str | None = None,
        origin: Point = (0, 0),
        resolution: float = 1,
        has_y_up: bool = False,
    ) -> None:
        self.has_y_up = has_y_up
        """Whether pictures show the first row at the bottom. Either way, y grows with the row."""
        self.grid = OccupancyGrid((marks != BLOCKED) & (marks != LAVA), lava=marks == LAVA)
        self.origin, self.resolution = origin, resolution
        self._cells_of = functools.cache(self.grid.cells_of)
        self.geometry = GridGeometry(
            grid=self.grid,
            origin=origin,
            spacing=resolution,
            cell=resolution,
            least_step=resolution,
            stride=resolution * math.sqrt(2),
        )
        self.turning_geometry = TurningGeometry(grid=self.grid, stride=1)
        problems: dict[Cell, list[Cell]] = {}
        self.problems_left_out = 0
        if scenario_rows:
            rows = _unpacked(scenario_rows, "scenario_rows")
            is_solvable = has_path(rows, self.grid.free)
            self.problems_left_out = int((~is_solvable).sum())
            for x, y, goal_x, goal_y in rows[is_solvable].tolist():
                problems.setdefault((goal_x, goal_y), []).append((x, y))
        self.scenario_starts = problems if starts is None else {}
        """For each goal of the scenario file, the starts that the file gives it."""

        marked: list[Cell] = [(x, y) for x, y in np.argwhere(marks.T == START).tolist()]
        listed: StartCells = RANDOM
        if isinstance(starts, tuple):
            listed = [self.cell(start) for start in starts]
        elif starts is None and marked and not problems:
            listed = marked
        axes = "Positions are [x, y] in the map's frame" if has_y_up else "Cells are [column, row] from the top left"
        self.starts = Starts(self.grid, listed, next(iter(marked), None), lambda cell: list(self.centre(cell)), axes)
        self.open_cells = self.starts.goal_cells()
        """Every cell that could be a goal."""
        self.goal_cells = np.array(list(problems)) if problems else self.open_cells
        """The goals of the scenario file, or else `open_cells`."""

    def warnings(self) -> list[str]:
        if not self.problems_left_out:
            return []
        return [
            f"Left out {counted(self.problems_left_out, 'problem')} of env.scenarios whose start or goal is "
            "blocked, as on water, or whose goal is unreachable."
        ]

    def cell(self, position: Sequence[float]) -> Cell:
        """The cell that a position lies in, which may be off the map."""
        (x, y), (left, top), side = position, self.origin, self.resolution
        return math.floor((x - left) / side + 0.5), math.floor((y - top) / side + 0.5)

    def centre(self, cell: Sequence[int]) -> tuple[float, ...]:
        """The position of a cell's centre, in whole numbers where it can be."""
        values = (round(low + index * self.resolution, _DECIMALS) for index, low in zip(cell, self.origin, strict=True))
        return tuple(int(value) if value == int(value) else value for value in values)

    def check_goal(self, goal: Sequence[float]) -> None:
        """Raise ValueError unless the goal can be reached. Random starts are drawn in the goal's own region."""
        cell = self.cell(goal)
        has_room = self.grid.is_free(cell) and len(self._cells_of(self.grid.region_of(cell))) > 1
        if cell not in self.scenario_starts and not (self.starts.are_random and has_room):
            self.starts.check_goal(cell)

    def require_connected(self, goals: Sequence[Goal]) -> None:
        """Refuse goals in separate regions, since the start of an episode would then rule some of them out."""
        regions = [self.grid.region_of(self.cell(goal_numbers(goal))) for goal in goals]
        if apart := [goal for goal, region in zip(goals, regions, strict=True) if region != regions[0]]:
            raise ConfigError(
                f"env.goals: the goal {goal_label(apart[0])} is unreachable from the goal {goal_label(goals[0])}. "
                "Give goals that are connected."
            )

    def draw_start(self, goal: Cell, rng: np.random.Generator) -> Cell:
        """A start that the scenario file gives this goal, or else one of the map's starts."""
        if paired := self.scenario_starts.get(goal):
            return paired[rng.integers(len(paired))]
        return self.draw_random_start(goal, rng) if self.starts.are_random else self.starts.draw(goal, rng)

    def draw_random_start(self, goal: Cell, rng: np.random.Generator) -> Cell:
        """Any other cell that is connected to the goal."""
        return draw_cell(self._cells_of(self.grid.region_of(goal)), goal, rng)

    def fewest_steps(self, start: np.ndarray, goal: np.ndarray) -> int:
        """The steps of a shortest path. Its length is straight + √2 × diagonal steps, which has one whole solution."""
        length = float(self.geometry.distance_to(start, goal)) / self.resolution
        diagonal = np.arange(int(length / math.sqrt(2)) + 2)
        straight = length - math.sqrt(2) * diagonal
        best = np.abs(straight - straight.round()).argmin()
        return round(straight[best] + diagonal[best])


@functools.lru_cache(maxsize=2)
def load_occupancy_map(map_cells: str, *arguments: Any) -> OccupancyMap:
    return OccupancyMap(_unpacked(map_cells, "map_cells"), *arguments)


def _unpacked(text: str, key: str) -> np.ndarray:
    try:
        return np.atleast_2d(unpacked(text))
    except ValueError as error:
        raise ConfigError(f"env.{key} is damaged ({error}). It is filled in from the file: set it to null.") from None
