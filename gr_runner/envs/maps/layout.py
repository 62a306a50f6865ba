"""Maps drawn as text: `#` a wall, `~` lava, `.` floor, `S` the start. Cells are (column, row) from the top left."""

import functools
import math
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, model_validator

from gr_runner.envs.backdrop import Backdrop
from gr_runner.envs.capabilities import FreeSpace
from gr_runner.envs.domain import Domain, numbers
from gr_runner.envs.goals import read_goal_text
from gr_runner.envs.maps.pictures import FLOOR_COLOUR, WALL_COLOUR
from gr_runner.errors import ConfigError, shortened
from gr_runner.planning.geometry import TurningGeometry
from gr_runner.planning.grid import Cell, OccupancyGrid
from gr_runner.planning.starts import RANDOM, Starts
from gr_runner.types import Goal, Json

MAX_SIDE = 200
_COLOURS = {"#": WALL_COLOUR, "~": (255, 184, 128), ".": FLOOR_COLOUR, "S": FLOOR_COLOUR}


def _split_rows(value: object) -> object:
    return value.split() if isinstance(value, str) else value


def _check_rows(rows: tuple[str, ...]) -> tuple[str, ...]:
    if not rows or len({len(row) for row in rows}) != 1:
        raise ValueError("the rows of a layout must all have the same length")
    if max(len(rows), len(rows[0])) > MAX_SIDE:
        raise ValueError(f"a layout may be at most {MAX_SIDE} cells a side, and this is {len(rows[0])}×{len(rows)}")
    text = "".join(rows)
    if unknown := set(text) - set("#~.S"):
        raise ValueError(f"a layout is drawn with # . ~ and S, not with {' '.join(sorted(unknown))}")
    if text.count("S") > 1:
        raise ValueError(
            f"a layout needs exactly one start, S, and this has {text.count('S')}. List more in env.starts"
        )
    if set(rows[0] + rows[-1] + "".join(row[0] + row[-1] for row in rows)) != {"#"}:
        raise ValueError("a layout needs a wall, #, all around it")
    if "." not in text:
        raise ValueError("no floor cell can be reached from the start")
    return rows


def read_starts(typed: object, whole: bool = True) -> object:
    """Read `env.starts`, which may be spelled as goals may. A single cell needs no list around it."""
    if typed is None or (isinstance(typed, str) and typed.strip().lower() == RANDOM):
        return typed and RANDOM
    try:
        entries = read_goal_text(typed, "env.starts")
        if not isinstance(entries, list | tuple) or not entries:
            raise ValueError("no list")
        cells = entries if isinstance(entries[0], list | tuple) else [entries]
        return tuple(numbers(cell, 2, "", whole) for cell in cells)
    except (ValueError, ConfigError):
        raise ConfigError(
            f"env.starts={shortened(str(typed))}: give a list of cells, as in [[1,1],[5,3]], or random."
        ) from None


ListedStarts = tuple[Cell, ...] | Literal["random"] | None


class Layout:
    """The occupancy grid and the starts of a text layout."""

    def __init__(self, rows: tuple[str, ...], starts: ListedStarts = None) -> None:
        self.rows, self.width, self.height = rows, len(rows[0]), len(rows)
        marks = np.array([list(row) for row in rows])
        self.grid = OccupancyGrid(np.isin(marks, [".", "S"]), lava=marks == "~")
        marked = next(((row.index("S"), y) for y, row in enumerate(rows) if "S" in row), None)
        if starts is None:
            if marked is None:
                raise ConfigError("env.layout: a layout needs exactly one start, S, and this has 0. Or set env.starts.")
            starts = (marked,)
        self.starts = Starts(self.grid, starts, marked)
        self.cells: list[Cell] = [(x, y) for x, y in self.starts.reachable.tolist()]
        """The cells that can be reached from the starts, sorted."""
        self.turning_geometry = TurningGeometry(grid=self.grid, stride=1)


parse_layout = functools.lru_cache(maxsize=32)(Layout)


class LayoutDomain(Domain):
    """A domain whose goals are the cells of a layout."""

    layout: Annotated[tuple[str, ...], BeforeValidator(_split_rows), AfterValidator(_check_rows)]
    starts: Annotated[ListedStarts, BeforeValidator(read_starts)] = None

    position_size: ClassVar = 2

    @model_validator(mode="after")
    def _check_starts(self) -> Self:
        parse_layout(self.layout, self.starts)
        return self

    @property
    def map(self) -> Layout:
        return parse_layout(self.layout, self.starts)

    def identity(self) -> Json:
        """Two keys are left out while they have their defaults. Adding them would change every model's cache key."""
        defaults = [("starts", None), ("distance_points", 5)]
        return {key: value for key, value in super().identity().items() if (key, value) not in defaults}

    def check_goal(self, typed: object) -> Goal:
        column, row = numbers(typed, 2, "[[5,5],[7,4]]", whole=True)
        self.map.starts.check_goal((column, row))
        return column, row

    def goal_pool(self) -> list[Goal]:
        only_start = self.map.starts.only
        return [cell for cell in self.map.cells if cell != only_start]

    def goal_at_position(self, position: list[float]) -> Goal:
        """The cell that the position lies in."""
        return self.check_goal([math.floor(value + 0.5) for value in position])

    def start_cells(self) -> Starts:
        return self.map.starts

    def free_space(self) -> FreeSpace:
        advice = "Give x as the column and y as the row from the top left, as the figures show them."
        return FreeSpace(grid=self.map.grid, reachable=self.map.starts.reachable, advice=advice)

    def figure_backdrop(self) -> Backdrop:
        picture = np.array([[_COLOURS[mark] for mark in row] for row in self.layout], np.uint8)
        return Backdrop.of_cells(picture, self.map.width, self.map.height)
