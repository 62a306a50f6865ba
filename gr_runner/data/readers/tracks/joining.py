"""Reads the files of `data.path` or `data.train` into one table, whose column `file` names each row's file."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote

import pandas as pd

from gr_runner.config.table_columns import COLUMN_NAMES, Columns
from gr_runner.data.readers.goals import folded, listed
from gr_runner.data.readers.tracks.columns import missing_column, track_indices, track_layout
from gr_runner.data.readers.tracks.headings import usual_rank
from gr_runner.data.readers.tracks.layout import Layout, NoRowsError
from gr_runner.data.readers.tracks.paths import without_endings
from gr_runner.data.readers.tracks.table import MISSING, OTHER, natural_order, other_columns, path_of
from gr_runner.errors import UserError
from gr_runner.tools.console import counted

_PARQUET_PART = re.compile(r"(^|/)(part[-._]?\d.*|[0-9a-f-]{32,}-\d+|data_\d+)\.(parquet|pq)$|\.parquet/")
_PARTITION = re.compile(r"([^/=]+)=([^/]*)/")
_IDENTIFIER = re.compile(r"(?i)id|(ped|pedestrian|agent|object|obj|vehicle|robot|walk|path|run)[ _.-]?(id)?")


def read_files(
    files: Mapping[str, Path], given: Columns, size: int, in_degrees: bool, notes: list[str]
) -> pd.DataFrame:
    """`files` are by their names below the folder that they share."""
    stems = Counter(map(without_endings, files))
    if copies := [name for name in files if stems[without_endings(name)] > 1]:
        raise UserError(f"{listed(copies)} may be copies of one table. Choose one kind with a glob, such as DIR/*.csv.")
    tables, empty = [], []
    for name in sorted(files, key=natural_order):
        # A partitioned table keeps some columns in its folders' names, as in track=walk1/part-0.parquet.
        constants = {_role_of(key, given): unquote(value) for key, value in _PARTITION.findall(name)}
        constants = {role: value.replace("__HIVE_DEFAULT_PARTITION__", "") for role, value in constants.items()}
        in_file = {role: column for role, column in given.items() if role not in constants}
        try:
            layout = track_layout(files[name], in_file)
            table = layout.read(track_indices(layout, in_file, size, in_degrees), notes)
        except NoRowsError:
            empty.append(name)
            if len(empty) == len(files):
                raise
            continue
        table = table.assign(**{role: value for role, value in constants.items() if role not in table})
        is_part = _PARQUET_PART.search(f"{files[name].parent.name}/{name}")  # All parts count as one file.
        table["file"] = "" if is_part else without_endings(name)
        if "track" not in table:
            if is_part or ("track" not in given and _may_hold_several_tracks(layout, table, len(files) == 1)):
                fix = "" if is_part else " If each file is one track, say data.columns.track=null."
                raise UserError(f"{missing_column(layout, 'track', 'track')}{fix}")
            table["track"] = table["file"]
        tables.append(table)
    for role in ("t", "lon"):
        if differing := [table for table in tables if (role in table) != (role in tables[0])]:
            paths = f"{path_of(differing[0])} and {path_of(tables[0])}"
            raise UserError(f"Only one of {paths} has the column {role}. Give every file the same columns.")
    if empty:
        notes.append(f"Left out {counted(len(empty), 'file')} without rows: {listed(empty)}.")
    return pd.concat(tables, ignore_index=True).fillna("")


def _role_of(partition: str, given: Columns) -> str:
    for role in ("track", "subject", "goal", "t"):
        if folded(str(given[role])) == folded(partition) if role in given else usual_rank(partition, role) is not None:
            return role
    return OTHER + partition


def _may_hold_several_tracks(layout: Layout, table: pd.DataFrame, is_only_file: bool) -> bool:
    """Whether a file without a column `track` has another column that may name its tracks.

    In the only file, that is any unknown column. Among many files it is one such as `id`, whose values repeat.
    """

    def distinct(column: str) -> int:
        return len(set(table[column].unique()) - set(MISSING))

    if not is_only_file:
        identifiers = [name for heading, name in other_columns(table).items() if _IDENTIFIER.fullmatch(heading)]
        return any(1 < distinct(name) <= len(table) / 2 for name in identifiers)
    headings = [heading for heading in layout.header if heading.strip()]
    has_unknown = any(all(usual_rank(heading, role) is None for role in COLUMN_NAMES) for heading in headings)
    return not headings or has_unknown or any(distinct(role) > 1 for role in ("goal", "subject") if role in table)
