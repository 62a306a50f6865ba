"""Decides which columns of a table of tracks hold the positions, and which have the other roles."""

import re
from collections.abc import Iterable
from pathlib import Path

from gr_runner.config.table_columns import AXES, COLUMN_NAMES, DEGREES, PROBLEM, Columns
from gr_runner.data.readers.goals import folded
from gr_runner.data.readers.tables.columns import find_columns, headings_for, missing_column, require_own_columns
from gr_runner.data.readers.tables.layout import Layout, find_layout
from gr_runner.data.readers.tables.table import OTHER
from gr_runner.errors import UserError

_DEGREE_HEADINGS = {
    role: rf"{word}|(?<![a-z])({short})[\W_]*(deg|dec|dd|wgs|$)"
    for role, word, short in (("lon", "longitude", "lon|long|lng"), ("lat", "latitude", "lat"))
}
"""These leave out `long_pos` and `lat (m)`, which a driving simulator writes for along and across the road."""


def track_layout(path: Path, given: Columns) -> Layout:
    numbered = {role for role, column in given.items() if isinstance(column, int)}
    if numbered >= {"track", "x", "y"} or numbered >= {"track", *DEGREES}:
        return find_layout(path, roles=[])
    named = [[heading] for heading in given.values() if isinstance(heading, str)]
    return find_layout(path, [*named, *(headings_for(role) for role in COLUMN_NAMES if role not in given)])


def track_indices(layout: Layout, given: Columns, size: int, prefers_degrees: bool) -> dict[str, int]:
    """The index of every column, by its role. `size` is the number of coordinates that the environment has."""
    # Under a heading such as `step` or `label`, the cells must first show that a column holds times or goals.
    certain = [role for role in ("t", "goal") if role in given or layout.find(*COLUMN_NAMES[role])]
    indices = find_columns(layout, given, ("track", *certain, "subject", "candidates", *given.keys() & {PROBLEM}))
    indices |= position_indices(layout, given, prefers_degrees)
    for role in position_roles(indices, size):
        if role not in indices:
            hint = " If it is an event log, leave out data.goals." if layout.find("action", "activity") else ""
            raise UserError(f"{missing_column(layout, role, role)}{hint}")
        require_own_columns(indices, [role])
    for index, heading in enumerate(layout.header):
        if heading.strip() and index not in indices.values():
            indices.setdefault(OTHER + heading.strip(), index)
    return indices


def position_roles(roles: Iterable[str], size: int) -> list[str]:
    """The columns that make a position, for a table that has these roles."""
    return [*(DEGREES if set(roles) & set(DEGREES) else AXES[:2]), *AXES[2:size]]


def position_indices(layout: Layout, given: Columns, prefers_degrees: bool) -> dict[str, int]:
    """The columns x and y, or else lon and lat, as far as the table has them; and z."""
    axes = find_columns(layout, given, AXES)
    height = {"z": axes["z"]} if "z" in axes else {}
    has_x_and_y, names_degrees = "x" in axes and "y" in axes, bool(given.keys() & DEGREES)
    if has_x_and_y and layout.header and not names_degrees:
        # A column that is headed as degrees holds degrees, also where data.columns gives it as x or y.
        degrees = {
            role: axes[axis]
            for role, pattern in _DEGREE_HEADINGS.items()
            for axis in AXES[:2]
            if re.search(pattern, folded(layout.header[axes[axis]]))
        }
        if len(set(degrees.values())) == 2:
            return degrees | height
    if has_x_and_y and not names_degrees and ("x" in given or not prefers_degrees):
        return axes
    degrees = find_columns(layout, {role: column for role, column in given.items() if role not in AXES}, DEGREES)
    return degrees | height if len(degrees) > has_x_and_y else axes
