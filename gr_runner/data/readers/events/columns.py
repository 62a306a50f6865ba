"""Decides whether a table is an event log, and which of a log's columns has which role."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from gr_runner.config.table_columns import AXES, DEGREES, PROBLEM, Columns
from gr_runner.data.readers.goals import folded, is_number
from gr_runner.data.readers.tables.columns import find_columns, headings_for, missing_column, require_own_columns
from gr_runner.data.readers.tables.layout import Layout, NoRowsError, find_layout
from gr_runner.data.readers.tables.table import OTHER
from gr_runner.errors import UserError

CASE_PREFIX = "case:"
"""XES tools put it before the attributes of a whole case, when they write a table."""
CASE_NAME = CASE_PREFIX + "concept:name"
_CASE_PREFIXES = (CASE_PREFIX, "(case) ")  # The second is Disco's.
_CASE_ROLES = ("track", "goal", "subject", "candidates", PROBLEM)
_CASE_HEADINGS = "case caseid casekey _casekey casename casenumber caseno trace traceid"
_SESSION_HEADINGS = ("session", "sessionid")  # These rank below `trial` and `episode`, of which a session has several.
_ACTION_HEADINGS = "activity activityname activityen actionname event eventname eventtype task"
_TIME_HEADINGS = "completetimestamp completetime endtimestamp endtime eventtime starttimestamp starttime date"
_ORDER_HEADINGS = ("seq", "seqno", "sequencenumber", "eventindex", "eventnumber", "stepindex", "stepnumber")
_POSITION_HEADINGS = [headings_for(role) for role in (*AXES[:2], *DEGREES)]
_HEADINGS = {
    "track": (CASE_NAME, "track", *_CASE_HEADINGS.split(), *headings_for("track"), *_SESSION_HEADINGS),
    "action": ("concept:name", "action", *_ACTION_HEADINGS.split()),
    "t": ("time:timestamp", "t", "time", "timestamp", *_TIME_HEADINGS.split(), *headings_for("t"), *_ORDER_HEADINGS),
    "lifecycle": ("lifecycle:transition", "lifecycletransition", "lifecycle"),
    PROBLEM: (),
    **{
        role: tuple(prefix + heading for heading in headings_for(role) for prefix in (*_CASE_PREFIXES, ""))
        for role in ("goal", "subject", "candidates")
    },
}
"""The headings of each role, the likeliest first. XES's own come first, since a log may have other attributes too."""


def wanted_headings(given: Columns) -> list[Sequence[str]]:
    """For each role, the headings that its column may have."""
    named = {role: _forms(role, heading) for role, heading in given.items() if isinstance(heading, str)}
    return [*named.values(), *(headings for role, headings in _HEADINGS.items() if role not in given)]


def _forms(role: str, heading: str) -> list[str]:
    """A case's attribute may be named with or without its prefix."""
    bare = heading.removeprefix(CASE_PREFIX)
    return [*(prefix + bare for prefix in _CASE_PREFIXES), heading, bare] if role in _CASE_ROLES else [heading]


def is_log(files: Sequence[Path], given: Columns) -> bool:
    """Whether the first table that is not empty has a column of actions or of cases, and no positions."""
    for file in files:
        try:
            layout = find_layout(file, [*wanted_headings(given), *_POSITION_HEADINGS], has_numbers=False)
            break
        except NoRowsError:
            if file == files[-1]:
                raise
    # Facts such as the task and the date may stand above the header of tracks, and look like the header of a log.
    for row, below in itertools.pairwise(layout.sample):
        over_numbers = [cell for cell, value in zip(row.cells, below.cells, strict=False) if is_number(value)]
        if _has_positions(Layout.of_headings(file, over_numbers)):
            return False
    return not _has_positions(layout) and bool(layout.find(*_HEADINGS["action"], *_CASE_HEADINGS.split()))


def _has_positions(layout: Layout) -> bool:
    x, y, lon, lat = (layout.find(*headings) for headings in _POSITION_HEADINGS)
    return bool((x and y) or (lon and lat))


def read_table(path: Path, given: Columns, notes: list[str]) -> tuple[Layout, pd.DataFrame]:
    layout = find_layout(path, wanted_headings(given), least=2, has_numbers=False)
    indices = log_indices(layout, given, notes)
    # Other columns are read only if they may hold the dates, or the cases, that were not found.
    for index, heading in enumerate(map(str.strip, layout.header)):
        if index not in indices.values() and (folded(heading) == "date" or not indices.keys() >= {"track", "t"}):
            indices.setdefault(OTHER + heading, index)
    return layout, layout.read(indices, notes)


def log_indices(layout: Layout, given: Columns, notes: list[str]) -> dict[str, int]:
    """The index of each role's column. The column of goals may be missing, since a folder's name may give them."""
    given = {
        role: next(filter(layout.find, _forms(role, column)), column) if isinstance(column, str) else column
        for role, column in given.items()
    }
    if positions := [role for role in given if role not in _HEADINGS]:
        raise UserError(f"data.columns.{positions[0]} has no effect, as {layout.path} is an event log. Leave it out.")
    indices = find_columns(layout, given, _HEADINGS, lambda role: ([heading] for heading in _HEADINGS[role]))
    if "action" not in indices:
        raise missing_column(layout, "action", "action")
    exclusive = {role: index for role, index in indices.items() if role != PROBLEM}  # Subjects may be problems too.
    require_own_columns(exclusive, exclusive)
    if "goal" in indices and "goal" not in given and "goal" not in folded(layout.header[indices["goal"]]):
        notes.append(f"Took the goals from the column {layout.header[indices['goal']].strip()!r}.")
    if "action" not in given and set(layout.find("action", "activity")) - set(indices.values()):
        notes.append(f"Took the actions from the column {layout.header[indices['action']].strip()!r}.")
    return indices
