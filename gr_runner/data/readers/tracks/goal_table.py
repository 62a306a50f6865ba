"""Reads the table of `data.goals`, which has a name and a position for each goal, or bare positions."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd

from gr_runner.config.goal_limit import check_goal_count
from gr_runner.config.table_columns import AXES, DEGREES, Columns
from gr_runner.data.readers.goals import Goals, folded, is_number
from gr_runner.data.readers.tables.columns import headings_for
from gr_runner.data.readers.tables.layout import Layout, find_layout
from gr_runner.data.readers.tables.table import Record, clean_names, first_record
from gr_runner.data.readers.tracks.columns import position_indices, position_roles
from gr_runner.data.readers.tracks.positions import frame_of, place_on_floor, read_positions
from gr_runner.envs.domain import Domain
from gr_runner.errors import UserError
from gr_runner.tools.console import counted
from gr_runner.types import Goal

_HEADER_FIX = "Give it the header goal,x,y."


def read_goals(path: Path, given: Columns, domain: Domain, decimal: str | None = None) -> Goals:
    """`given` is `data.columns`, and `decimal` is `data.decimal`."""
    size, notes = domain.position_size, list[str]()
    table = _read_table(path, given, size, notes)
    check_goal_count(len(table), str(path))
    names, free_space = _names(table), domain.free_space()
    if "lon" in table and free_space is not None:
        raise UserError(
            f"{path} is in degrees, and the map of env={domain.name} has no place on Earth. "
            "Use env=map without env.map, or give tracks and goals as x and y in the map's coordinates."
        )
    frame = frame_of(table, decimal)
    positions = read_positions(table, frame, size or 2 + ("z" in table), decimal)
    if names and folded(names[-1]) in ("total", "totals", "sum") and np.allclose(positions[:-1].sum(0), positions[-1]):
        raise Record(table, -1).error(f"{names[-1]!r} is the sum of the rows above, and no goal. Remove it.")
    called = [f"the goal {name!r}" for name in names] or ["the goal"] * len(table)
    described = [f"{goal} at {position}" for goal, position in zip(called, positions.tolist(), strict=True)]
    if free_space is not None:
        placed = place_on_floor(free_space, positions, positions)
        for where, is_there in placed.misplaced.items():
            if row := first_record(table, is_there):
                raise row.error(f"{described[is_there.argmax()]} lies {where}. {free_space.advice}")
        positions = placed.positions
        for at in np.flatnonzero(placed.is_moved).tolist():
            notes.append(
                f"In data.goals, {described[at]} lay inside a wall, and was moved to {positions[at].tolist()}."
            )
    rows: dict[Goal, int] = {}
    for at, position in enumerate(positions.tolist()):
        try:
            goal = domain.goal_at_position([int(value) if value.is_integer() else value for value in position])
            if rows.setdefault(goal, at) != at:
                raise ValueError(f"is in the same place as {described[rows[goal]]}. Remove one.")
        except ValueError as error:
            raise Record(table, at).error(f"{described[at]} {error}") from None
    return Goals(list(rows), dict(zip(rows, names, strict=False)), notes, frame)


def copy_used_columns(path: Path, given: Columns, size: int | None, target: Path) -> None:
    """Writes a table that gives the same goals, without the file's other columns, titles and comments."""
    table = _read_table(path, given, size, notes=[])
    info = table["file_info"].iloc[0]
    headings = {role: f"{role} ({unit})" if unit else role for role, unit in info.units.items()}
    used = table[list(headings)].rename(columns=headings)
    used.to_csv(target, sep=info.separator or ",", quoting=csv.QUOTE_ALL, index=False, lineterminator="\r\n")


def _read_table(path: Path, given: Columns, size: int | None, notes: list[str]) -> pd.DataFrame:
    """A column may also have the heading that `data.columns` gives it in the tracks."""
    own = {role: column for role, column in given.items() if isinstance(column, str)}
    name_headings = ["goal", own.get("goal", "goal"), "name", "label", "id", *headings_for("goal")]
    roles = [name_headings, *([*headings_for(axis), own.get(axis, axis)] for axis in (*AXES, *DEGREES))]
    layout = find_layout(path, roles, least=2)
    if not layout.header:
        return layout.read(_indices_without_header(layout, size), notes)
    usable = {axis: column for axis, column in own.items() if axis in (*AXES, *DEGREES) and layout.find(column)}
    if "lon" not in usable and layout.find("x") and layout.find("y") and not layout.find(*headings_for("lon")):
        usable = {axis: column for axis, column in usable.items() if not layout.find(axis)}  # Plain x and y win.
    indices = position_indices(layout, usable, prefers_degrees=False)
    if missing := [repr(role) for role in position_roles(indices, size or 2) if role not in indices]:
        raise UserError(f"{path} has no column {' or '.join(missing)}. Its columns: {layout.headings}. {_HEADER_FIX}")
    if size == 2:
        indices.pop("z", None)
    found = next(filter(None, map(layout.find, name_headings)), [])
    if len(found) > 1:
        raise UserError(f"{path}: the column goal is ambiguous: it has {layout.headings}. Keep one.")
    return layout.read(indices | ({"goal": found[0]} if found else {}), notes)


def _indices_without_header(layout: Layout, size: int | None) -> dict[str, int]:
    """For bare coordinates, perhaps after a name that is no number."""
    cells = layout.sample[0].cells
    filled = [index for index, cell in enumerate(cells) if cell.strip()]
    has_names = len(filled) > 2 and not is_number(cells[filled[0]])
    if (count := len(filled) - has_names) not in ((size,) if size else (2, 3)):
        raise UserError(
            f"{layout.path} has no header, and {counted(count, 'number')} in a row where a position here has "
            f"{size or '2 or 3'}. {_HEADER_FIX}"
        )
    return dict(zip(("goal", *AXES) if has_names else AXES, filled, strict=False))


def _names(table: pd.DataFrame) -> list[str]:
    if "goal" not in table:
        return []
    names = clean_names(table["goal"])
    if row := first_record(table, names == ""):
        raise row.error("the goal has no name. Name every goal.")
    if row := first_record(table, names.map(folded).duplicated()):
        raise row.error(f"the name {row['goal']!r} is used twice, in one letter case or another. Rename one.")
    return list(names)
