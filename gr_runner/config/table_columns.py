"""The keys under `data.columns`, which say where a table of tracks or an event log has each column."""

from collections.abc import Mapping

from gr_runner.errors import did_you_mean

Columns = Mapping[str, str | int | None]
"""For each role, the heading or the number of its column. None says that the table has no such column."""

COLUMN_NAMES = {
    "track": ("track",),
    "x": ("x",),
    "y": ("y",),
    "z": ("z",),
    "lon": ("lon", "lng", "longitude"),
    "lat": ("lat", "latitude"),
    "t": ("t", "time", "frame"),
    "goal": ("goal",),
    "subject": ("subject",),
    "candidates": ("candidates",),
}
"""The names of each role, both as a key and as a heading."""
AXES = ("x", "y", "z")
DEGREES = ("lon", "lat")
FILE_NAME = "@file"
"""In place of a heading, it says that the name of each file is the value for all of its rows."""
_LOG_KEYS = {"case": "track", "action": "action", "activity": "action", "lifecycle": "lifecycle"}
"""The further keys for an event log, with their roles. As headings they mean nothing in a table of tracks."""
PROBLEM = "problem"
"""No heading has this role unless `data.columns` says so, since a column headed "problem" may hold anything."""
_OPTIONAL_ROLES = ("track", "t", "goal", "subject", "candidates", "lifecycle", PROBLEM)


def columns_by_role(given: Columns) -> dict[str, str | int | None]:
    """Checks the keys, and turns a synonym such as `frame` into its role, `t`."""
    roles = {name: role for role, names in COLUMN_NAMES.items() for name in names} | _LOG_KEYS | {PROBLEM: PROBLEM}
    columns: dict[str, str | int | None] = {}
    for key, column in given.items():
        if (role := roles.get(key.lower())) is None:
            raise ValueError(f"there is no column {key!r}.{did_you_mean(key, roles)} They are {', '.join(roles)}")
        if column is None and role not in _OPTIONAL_ROLES:
            raise ValueError(f"{key} cannot be null: only {', '.join(_OPTIONAL_ROLES)} can. Leave the key out")
        if columns.setdefault(role, column) != column:
            raise ValueError(f"the column {role} is given twice. Keep one")
    return columns
