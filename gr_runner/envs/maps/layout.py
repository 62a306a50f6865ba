"""Maps drawn as text: `#` a wall, `~` lava, `.` floor, `S` the start. Cells are (column, row) from the top left."""

import functools
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, model_validator

from gr_runner.envs.backdrop import Backdrop
from gr_runner.envs.capabilities import FreeSpace
from gr_runner.envs.domain import Domain, numbers
from gr_runner.envs.goals import read_goal_text
from gr_runner.envs.maps.files import BLOCKED, FREE, LAVA, START
from gr_runner.envs.maps.occupancy_map import OccupancyMap
from gr_runner.envs.maps.pictures import map_backdrop
from gr_runner.errors import ConfigError, shortened
from gr_runner.planning.grid import Cell
from gr_runner.planning.starts import RANDOM, Starts
from gr_runner.types import Goal, Json

MAX_SIDE = 200
_MARKS = {"#": BLOCKED, "~": LAVA, ".": FREE, "S": START}


def _split_rows(value: object) -> object:
    return value.split() if isinstance(value, str) else value


def _check_rows(rows: tuple[str, ...]) -> tuple[str, ...]:
    if not rows or len({len(row) for row in rows}) != 1:
        raise ValueError("the rows of a layout must all have the same length")
    if max(len(rows), len(rows[0])) > MAX_SIDE:
        raise ValueError(f"a layout may be at most {MAX_SIDE} cells a side, and this is {len(rows[0])}×{len(rows)}")
    text = "".join(rows)
    if unknown := set(text) - set(_MARKS):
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


@functools.lru_cache(maxsize=32)
def parse_layout(rows: tuple[str, ...], starts: ListedStarts = None) -> OccupancyMap:
    if starts is None and "S" not in "".join(rows):
        raise ConfigError("env.layout: a layout needs exactly one start, S, and this has 0. Or set env.starts.")
    return OccupancyMap(np.array([[_MARKS[mark] for mark in row] for row in rows]), starts)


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
    def map(self) -> OccupancyMap:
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
        return [(x, y) for x, y in self.map.open_cells.tolist()]

    def goal_at_position(self, position: list[float]) -> Goal:
        """The cell that the position lies in."""
        return self.check_goal(self.map.cell(position))

    def start_cells(self) -> Starts:
        return self.map.starts

    def free_space(self) -> FreeSpace:
        advice = "Give x as the column and y as the row from the top left, as the figures show them."
        return FreeSpace(grid=self.map.grid, reachable=self.map.starts.reachable, advice=advice)

    def figure_backdrop(self) -> Backdrop:
        return map_backdrop(self.map)
