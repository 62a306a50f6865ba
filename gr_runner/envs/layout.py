"""Maps drawn as text: `#` a wall, `~` lava, `.` floor, `S` the start. Cells are (column, row) from the top left."""

import functools
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import AfterValidator, BeforeValidator

from gr_runner.envs.domain import Domain, numbers
from gr_runner.types import Goal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_SIDE = 200
Cell = tuple[int, int]


def _rows(value: object) -> object:
    return value.split() if isinstance(value, str) else value


def _checked(rows: tuple[str, ...]) -> tuple[str, ...]:
    if not rows or len({len(row) for row in rows}) != 1:
        raise ValueError("the rows of a layout must all have the same length")
    if max(len(rows), len(rows[0])) > MAX_SIDE:
        raise ValueError(f"a layout may be at most {MAX_SIDE} cells a side, and this is {len(rows[0])}×{len(rows)}")
    text = "".join(rows)
    if unknown := set(text) - set("#~.S"):
        raise ValueError(f"a layout is drawn with # . ~ and S, not with {' '.join(sorted(unknown))}")
    if text.count("S") != 1:
        raise ValueError(f"a layout needs exactly one start, S, and this has {text.count('S')}")
    if set(rows[0] + rows[-1] + "".join(row[0] + row[-1] for row in rows)) != {"#"}:
        raise ValueError("a layout needs a wall, #, all around it")
    if len(Layout(rows).cells) < 2:
        raise ValueError("no floor cell can be reached from the start")
    return rows


class Layout:
    def __init__(self, rows: tuple[str, ...]) -> None:
        self.rows, self.width, self.height = rows, len(rows[0]), len(rows)
        self.start: Cell = next((row.index("S"), y) for y, row in enumerate(rows) if "S" in row)
        self.cells: list[Cell] = self._reachable()

    def at(self, cell: Cell) -> str:
        return self.rows[cell[1]][cell[0]]

    def _reachable(self) -> list[Cell]:
        """The start, and the floor that straight steps join to it; sorted."""
        from scipy import ndimage

        floor = np.array([[mark in ".S" for mark in row] for row in self.rows]).T  # Indexed by cell.
        regions, _ = ndimage.label(floor)
        return [(x, y) for x, y in np.argwhere(regions == regions[self.start]).tolist()]


parse_layout = functools.lru_cache(maxsize=32)(Layout)


class LayoutDomain(Domain):
    """A domain whose goals are the cells of a layout."""

    layout: Annotated[tuple[str, ...], BeforeValidator(_rows), AfterValidator(_checked)]

    @property
    def map(self) -> Layout:
        return parse_layout(self.layout)

    def check_goal(self, typed: object) -> Goal:
        cell, layout = numbers(typed, 2, "[[5,5],[7,4]]", whole=True), self.map
        if not (0 <= cell[0] < layout.width and 0 <= cell[1] < layout.height):
            problem = f"lies outside the {layout.width}×{layout.height} map"
        elif layout.at(cell) != ".":
            problem = {"#": "is on a wall", "~": "is on lava", "S": "is the start cell"}[layout.at(cell)]
        elif cell not in layout.cells:
            problem = "is unreachable from the start"
        else:
            return cell
        free = [other for other in layout.cells if other != layout.start]
        nearest = min(free, key=lambda other: abs(other[0] - cell[0]) + abs(other[1] - cell[1]))
        raise ValueError(f"{problem}. Cells are [column, row] from the top left; the nearest goal is {list(nearest)}.")

    def goal_pool(self) -> list[Goal]:
        return [cell for cell in self.map.cells if cell != self.map.start]

    def draw_map(self, axes: "Axes") -> None:
        colours = {"#": (0.3, 0.32, 0.36), "~": (1.0, 0.72, 0.5)}
        axes.imshow(np.array([[colours.get(mark, (0.98, 0.98, 0.97)) for mark in row] for row in self.layout]))
        axes.set(xlabel="column", ylabel="row")
        axes.locator_params(integer=True)
