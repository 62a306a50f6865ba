"""The goals that tracks choose among: from `data.goals`, or else from the environment."""

import contextlib
import csv
import functools
import io
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gr_runner.config.base import check_goal_count
from gr_runner.data.readers.track_tables import Columns
from gr_runner.data.readers.tracks.columns import DEGREES, position_indices, spellings_of
from gr_runner.data.readers.tracks.coordinates import Frame
from gr_runner.data.readers.tracks.files import WINDOWS_ENCODINGS
from gr_runner.data.readers.tracks.ground import Placer
from gr_runner.data.readers.tracks.names import listed, read_names
from gr_runner.data.readers.tracks.table import AXES, Layout, Table, TableFile, folded, is_number
from gr_runner.envs.domain import Domain
from gr_runner.errors import UserError, did_you_mean
from gr_runner.tools.console import counted
from gr_runner.types import Goal, goal_label

_TOTALS = ("total", "totals", "sum")
_HEADER_FIX = "Give it the header goal,x,y."


@dataclass(frozen=True)
class Goals:
    goals: list[Goal]
    names: Mapping[Goal, str]
    """Of all or of none."""
    notes: list[str] = field(default_factory=list)
    frame: Frame = field(default_factory=Frame)
    """The goals' coordinates, into which the tracks' are converted."""

    def label(self, goal: Goal) -> str:
        return self.names.get(goal) or goal_label(goal)

    def by_name(self) -> dict[str, Goal] | list[Goal]:
        """As `EpisodeSchema` takes them: a list, if they have no names."""
        return {self.names[goal]: goal for goal in self.goals} if self.names else self.goals

    def find(self, text: str) -> Goal:
        """None if there is no such goal. One that has no name goes by its label, such as [5, 5]."""
        if not self.names:
            return self._by_text.get(_bare(f"{_value(text):g}" if is_number(text) else text))
        found = (self._by_text.get(folded(spelling)) for spelling in _in_other_encodings(text))
        if (goal := next((goal for goal in found if goal is not None), None)) is not None or not is_number(text):
            return goal
        # A spreadsheet saves the room 2.10 as 2.1, and pandas saves 7 as 7.0. But 007 is not 7.
        equal = [goal for goal, name in self._by_value.get(_value(text), ()) if not (text + name).isdigit()]
        return equal[0] if len(equal) == 1 else None

    def unknown(self, text: str) -> str:
        labels = [self.label(goal) for goal in self.goals]
        if not self.names:
            return f"no goal is named {text!r}: the goals have no names. Give data.goals with the header goal,x,y."
        return f"no goal is named {text!r}.{did_you_mean(text, labels)} The goals: {listed(labels)}."

    @functools.cached_property
    def _by_text(self) -> dict[str, Goal]:
        return {folded(self.names[goal]) if self.names else _bare(goal_label(goal)): goal for goal in self.goals}

    @functools.cached_property
    def _by_value(self) -> dict[float, list[tuple[Goal, str]]]:
        numbered: dict[float, list[tuple[Goal, str]]] = {}
        for goal, name in self.names.items():
            if is_number(name):
                numbered.setdefault(_value(name), []).append((goal, name))
        return numbered


def _value(number: str) -> float:
    return float(number.replace(",", ".").replace("−", "-"))


def _in_other_encodings(text: str) -> Iterator[str]:
    """The text itself comes first. The same bytes name the same goal, whichever encoding each file was taken for."""
    yield text
    for taken, other in itertools.permutations(() if text.isascii() else WINDOWS_ENCODINGS, 2):
        with contextlib.suppress(UnicodeError):
            yield text.encode(taken).decode(other)


def _bare(label: str) -> str:
    return "".join(label.strip("[]()").split())


def read_goals(path: Path, given: Columns, domain: Domain, decimal: str | None = None) -> Goals:
    size = domain.position_size()
    table = _table(path, given, size)
    check_goal_count(len(table), str(path))
    names = _names(table)
    if "lon" in table.columns and domain.ground() is not None:
        raise UserError(
            f"{path} is in degrees, and the map of env={domain.name} has no place on Earth. "
            "Use env=map without env.map, or give tracks and goals as x and y in the map's coordinates."
        )
    frame = Frame.of_goals(table, decimal)
    positions = frame.positions(table, size or 2 + ("z" in table.columns), decimal)
    if names and folded(names[-1]) in _TOTALS and np.allclose(positions[:-1].sum(axis=0), positions[-1]):
        raise table.error(len(table) - 1, f"{names[-1]!r} is the sum of the rows above, and no goal. Remove it.")
    called = [f"the goal {name!r}" for name in names] if names else ["the goal"] * len(table)
    described = [f"{who} at {position}" for who, position in zip(called, positions.tolist(), strict=True)]
    positions, notes = _placed(table, positions, described, domain)
    rows: dict[Goal, int] = {}
    for row, position in enumerate(positions.tolist()):
        try:
            goal = domain.goal_at_position([int(value) if value.is_integer() else value for value in position])
        except ValueError as error:
            raise table.error(row, f"{described[row]} {error}") from None
        if rows.setdefault(goal, row) != row:
            raise table.error(row, f"{described[row]} is in the same place as {described[rows[goal]]}. Remove one.")
    return Goals(list(rows), dict(zip(rows, names, strict=False)), [*table.sources[0].notes, *notes], frame)


def used_part_of_goals(path: Path, given: Columns, size: int | None) -> str:
    """A table that gives the same goals, without the file's other columns, titles and comments."""
    table, text = _table(path, given, size), io.StringIO()
    source = table.sources[0]
    writer = csv.writer(text, delimiter=source.separator or ",", quoting=csv.QUOTE_ALL)
    writer.writerow(f"{name} ({unit})" if unit else name for name, unit in source.units.items())
    writer.writerows(zip(*(cells.to_pylist() for cells in table.columns.values()), strict=True))
    return text.getvalue()


def _table(path: Path, given: Columns, size: int | None) -> Table:
    """A column may also have the name that `data.columns` gives it in the tracks."""
    file = TableFile(path)
    own = {name: column for name, column in given.items() if isinstance(column, str)}
    names = ["goal", *filter(None, [own.get("goal")]), "name", "label", "id", *spellings_of("goal"), "goalid"]
    positions = [(*spellings_of(axis), own.get(axis, axis)) for axis in (*AXES, *DEGREES)]
    layout = file.under_header([tuple(names), *positions], least=2)
    if layout is None:
        layout = file.by_numbers()
        return layout.read(_without_header(layout, size))
    usable = {axis: column for axis, column in own.items() if axis in (*AXES, *DEGREES) and layout.find((column,))}
    if "lon" not in usable and layout.find(("x",)) and layout.find(("y",)) and not layout.find(spellings_of("lon")):
        usable = {axis: column for axis, column in usable.items() if not layout.find((axis,))}
    indices = position_indices(layout, usable, prefers_degrees=False)
    first_axes = DEGREES if indices.keys() & DEGREES else AXES[:2]
    for axis in (*first_axes, *AXES[2 : size or 2]):
        if axis not in indices:
            raise UserError(f"{path} has no column {axis!r}. Its columns: {layout.headings}. Name one {axis}.")
    found = next(filter(None, (layout.find((name,)) for name in names)), [])
    if len(found) > 1:
        raise UserError(f"{path}: the column goal is ambiguous: it has {layout.headings}. Keep one.")
    if size == 2:
        indices.pop("z", None)
    return layout.read(indices | dict(zip(["goal"], found, strict=False)))


def _without_header(layout: Layout, size: int | None) -> dict[str, int]:
    """Bare coordinates, perhaps after a name that is no number."""
    if layout.header:
        raise UserError(f"{layout.path} has no columns 'x' and 'y'. Its columns: {layout.headings}. {_HEADER_FIX}")
    filled = [index for index, cell in enumerate(layout.sample[0]) if cell.strip()]
    has_names = len(filled) > 2 and not is_number(layout.sample[0][filled[0]])
    count = len(filled) - has_names
    if count not in ((size,) if size else (2, 3)):
        raise UserError(
            f"{layout.path} has no header, and {counted(count, 'number')} in a row where a position here has "
            f"{size or '2 or 3'}. {_HEADER_FIX}"
        )
    return dict(zip(("goal", *AXES) if has_names else AXES, filled, strict=False))


def _names(table: Table) -> list[str]:
    if "goal" not in table.columns:
        return []
    distinct, index_of_row = read_names(table.columns["goal"])
    names = [distinct[index] for index in index_of_row]
    rows: dict[str, int] = {}
    for row, name in enumerate(names):
        if not name:
            raise table.error(row, "the goal has no name. Name every goal.")
        if rows.setdefault(folded(name), row) != row:
            raise table.error(row, f"the name {name!r} is used twice, in one letter case or another. Rename one.")
    return names


def _placed(table: Table, positions: np.ndarray, described: list[str], domain: Domain) -> tuple[np.ndarray, list[str]]:
    if (ground := domain.ground()) is None:
        return positions, []
    placer = Placer(ground, positions)
    placed = placer.place(positions)
    if placed.is_off_the_map.any():
        row = int(placed.is_off_the_map.argmax())
        raise table.error(row, f"{described[row]} lies off the map, which has {placer.extent}. {ground.advice}")
    if placed.is_deep.any():
        row = int(placed.is_deep.argmax())
        raise table.error(row, f"{described[row]} lies deep inside a wall. {ground.advice}")
    notes = [
        f"In data.goals, {described[row]} lay inside a wall, and was moved to {placed.positions[row].tolist()}."
        for row in np.flatnonzero(placed.is_moved)
    ]
    return placed.positions, notes
