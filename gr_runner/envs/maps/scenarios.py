"""Reading a Moving AI scenario file: a start and a goal on each line."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gr_runner.envs.maps.files import read_lines
from gr_runner.errors import ConfigError, shortened
from gr_runner.planning.grid import OccupancyGrid
from gr_runner.tools import console

_GAP = r"[\s,;]+"  # A spreadsheet may have saved the file with commas or semicolons.
_NUMBER = rf"{_GAP}([0-9]{{1,9}})"
_ROW = re.compile(rf"[^\s,;]+{_GAP}([^\s,;].*?){_NUMBER * 6}{_GAP}[^\s;]+")
_FIELDS = "bucket, map, width, height, start x, start y, goal x, goal y and length"
_MAX_UNSOLVABLE_SHARE = 0.5  # In the official files for Warcraft's maps, up to 30% begin or end in water or trees.


@dataclass(frozen=True)
class Scenarios:
    """The content of a scenario file. `size` is the width and height of its map."""

    path: Path
    map_name: str
    size: tuple[int, int]
    lines: list[int]
    """The line number of each problem."""
    rows: np.ndarray
    """(problems, 4): the start's column and row, then the goal's."""

    def map_beside(self) -> Path:
        """The map's file, in or below the scenario file's folder."""
        names = (self.map_name, re.split(r"[/\\]", self.map_name)[-1], self.path.stem)
        for path in (self.path.parent / name for name in names):
            if path.is_file():
                return path
        raise ConfigError(f"{self.path} is for the map {self.map_name}, which is not beside it. Give it as env.map.")

    def rows_for(self, cells: np.ndarray, map_name: str) -> np.ndarray:
        """The problems whose start is not their goal. Refuses a map that the problems do not seem to be for."""
        if self.size != cells.shape[::-1]:
            raise ConfigError(
                f"{self.path} is for a map of {self.size[0]} × {self.size[1]} cells, {self.map_name}, and {map_name} "
                f"has {cells.shape[1]} × {cells.shape[0]}. Give that map as env.map."
            )
        if (is_outside := (self.rows >= self.size * 2).any(axis=1)).any():
            line = self.lines[is_outside.argmax()]
            raise ConfigError(f"{self.path}, line {line}: the start or the goal lies outside the map. Correct it.")
        is_moving = (self.rows[:, :2] != self.rows[:, 2:]).any(axis=1)
        if not is_moving.any():
            raise ConfigError(f"{self.path}: every start is its own goal. Give problems with somewhere to go.")
        has_no_path = is_moving & ~has_path(self.rows, cells)
        if has_no_path.sum() > _MAX_UNSOLVABLE_SHARE * is_moving.sum():
            raise ConfigError(
                f"{self.path}: in {map_name}, no path leads from the start to the goal in {has_no_path.sum():,} of its "
                f"{len(self.rows):,} problems, as in line {self.lines[has_no_path.argmax()]}. "
                f"Give the map that it is for, {self.map_name}, as env.map."
            )
        if trivial := int((~is_moving).sum()):
            console.warn(f"{self.path}: left out {console.counted(trivial, 'problem')} whose start is the goal.")
        return self.rows[is_moving]


def has_path(rows: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """For each problem, whether its start and its goal are free cells that are connected."""
    regions = OccupancyGrid(cells.astype(bool)).regions
    start_region, goal_region = regions[rows[:, 1], rows[:, 0]], regions[rows[:, 3], rows[:, 2]]
    return (start_region > 0) & (start_region == goal_region)


def read_scenarios(path: Path) -> Scenarios:
    maps, lines = set(), []
    rows: list[list[int]] = []
    for number, line in enumerate(read_lines(path), start=1):
        fields = line.replace('"', "").strip().strip(",;\t")
        if not fields or (not rows and fields.lower().startswith("version")):
            continue
        if not (match := _ROW.fullmatch(fields)):
            raise ConfigError(f"{path}, line {number}: {shortened(line)!r} is no scenario. A line holds {_FIELDS}.")
        width, height, *cells = map(int, match.groups()[1:])
        maps.add((match[1], (width, height)))
        if len(maps) > 1:
            raise ConfigError(
                f"{path}, line {number}: it is for another map than the lines above. Keep one map a file."
            )
        lines.append(number)
        rows.append(cells)
    if not rows:
        raise ConfigError(f"{path} holds no scenario. After `version 1`, each line holds {_FIELDS}.")
    return Scenarios(path, *maps.pop(), lines, np.array(rows))
