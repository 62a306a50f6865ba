"""The goals that tracks choose among: from `data.goals`, or else from the environment."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gr_runner.config.goal_count import check_goal_count
from gr_runner.config.track_tables import Columns
from gr_runner.dataset.tracks.ground import Placer
from gr_runner.dataset.tracks.names import listed, read_names
from gr_runner.dataset.tracks.numbers import read_numbers
from gr_runner.dataset.tracks.table import AXES, Layout, Table, TableFile, folded, is_number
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

    def label(self, goal: Goal) -> str:
        return self.names.get(goal) or goal_label(goal)

    def by_name(self) -> dict[str, Goal] | list[Goal]:
        """As `Form` takes them: a list, if they have no names."""
        return {self.names[goal]: goal for goal in self.goals} if self.names else self.goals

    def find(self, text: str) -> Goal:
        """None if there is no such goal. One that has no name goes by its label, such as [5, 5]."""
        return self._by_text.get(folded(text) if self.names else _bare(text))

    def unknown(self, text: str) -> str:
        labels = [self.label(goal) for goal in self.goals]
        if not self.names:
            return f"no goal is named {text!r}: the goals have no names. Give data.goals with the header goal,x,y."
        return f"no goal is named {text!r}.{did_you_mean(text, labels)} The goals: {listed(labels)}."

    @functools.cached_property
    def _by_text(self) -> dict[str, Goal]:
        return {folded(self.names[goal]) if self.names else _bare(goal_label(goal)): goal for goal in self.goals}


def _bare(label: str) -> str:
    return "".join(label.strip("[]()").split())


def read_goals(path: Path, given: Columns, domain: Domain) -> Goals:
    size = domain.position_size()
    table = _table(path, given, size)
    check_goal_count(len(table), str(path))
    names = _names(table)
    positions = read_numbers(table, [axis for axis in AXES[:size] if axis in table.columns])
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
    return Goals(list(rows), dict(zip(rows, names, strict=False)), notes)


def _table(path: Path, given: Columns, size: int | None) -> Table:
    """A column may also have the name that `data.columns` gives it in the tracks."""
    file, axes = TableFile(path), AXES[:size]
    own = {name: (column,) for name, column in given.items() if isinstance(column, str)}
    options = {axis: [(axis,), own.get(axis, ())] for axis in axes}
    options["goal"] = [("goal",), own.get("goal", ()), ("name",), ("label",), ("id",)]
    layout = file.under_header([sum(names, ()) for names in options.values()], least=2)
    if layout is None:
        layout = file.by_numbers()
        return layout.read(_without_header(layout, size))
    indices = {}
    for name, spellings in options.items():
        found = next(filter(None, map(layout.find, spellings)), [])
        if len(found) > 1:
            raise UserError(f"{path}: the column {name} is ambiguous: it has {layout.headings}. Keep one.")
        if found:
            indices[name] = found[0]
        elif name in AXES[: size or 2]:
            raise UserError(f"{path} has no column {name!r}. Its columns: {layout.headings}. Name one {name}.")
    return layout.read(indices)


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
    placer = Placer(ground)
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
