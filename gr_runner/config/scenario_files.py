"""Reading a Moving AI scenario file: a start and a goal on each line."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gr_runner.config.yaml_files import decode
from gr_runner.errors import ConfigError, shortened

_NUMBER = r"\s+([0-9]{1,9})"
_ROW = re.compile(rf"\S+\s+(\S.*?){_NUMBER * 6}\s+\S+")
_FIELDS = "bucket, map, width, height, start x, start y, goal x, goal y and length"


@dataclass(frozen=True)
class Scenarios:
    path: Path
    map_name: str
    size: tuple[int, int]
    lines: list[int]
    rows: np.ndarray
    """(problems, 4): the start's column and row, then the goal's."""

    def map_beside(self) -> Path:
        names = (self.map_name, re.split(r"[/\\]", self.map_name)[-1], self.path.stem)
        for path in (self.path.parent / name for name in names):
            if path.is_file():
                return path
        raise ConfigError(f"{self.path} is for the map {self.map_name}, which is not beside it. Give it as env.map.")

    def on(self, cells: np.ndarray, map_name: str) -> np.ndarray:
        """The rows in which there is somewhere to go, checked against the map."""
        from scipy import ndimage

        if self.size != cells.shape[::-1]:
            raise ConfigError(
                f"{self.path} is for a map of {self.size[0]} × {self.size[1]} cells, {self.map_name}, and {map_name} "
                f"has {cells.shape[1]} × {cells.shape[0]}. Give that map as env.map."
            )
        regions = ndimage.label(cells)[0]
        for line, (start_x, start_y, goal_x, goal_y) in zip(self.lines, self.rows.tolist(), strict=True):
            problem = None
            for what, x, y in (("goal", goal_x, goal_y), ("start", start_x, start_y)):
                if x >= self.size[0] or y >= self.size[1] or not cells[y, x]:
                    problem = f"the {what} [{x}, {y}] is no free cell"
            if not problem and regions[start_y, start_x] != regions[goal_y, goal_x]:
                problem = f"the goal [{goal_x}, {goal_y}] is unreachable from its start"
            if problem:
                raise ConfigError(f"{self.path}, line {line}: {problem} in {map_name}. Is this the map that it is for?")
        moving = self.rows[(self.rows[:, :2] != self.rows[:, 2:]).any(axis=1)]
        if not len(moving):
            raise ConfigError(f"{self.path}: every start is its own goal. Give problems with somewhere to go.")
        return moving


def read_scenarios(path: Path) -> Scenarios:
    maps, lines = set(), []
    rows: list[list[int]] = []
    for number, line in enumerate(decode(path).removesuffix("\x1a").splitlines(), start=1):
        if not line.strip() or (not rows and line.strip().lower().startswith("version")):
            continue
        if not (match := _ROW.fullmatch(line.strip())):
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
