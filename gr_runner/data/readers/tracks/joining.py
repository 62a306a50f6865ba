"""The files of `data.path` or `data.train`, read together as one table."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from gr_runner.data.readers.track_tables import COLUMN_NAMES, Columns
from gr_runner.data.readers.tracks.columns import OTHER, missing_column, track_indices, track_layout, usual_rank
from gr_runner.data.readers.tracks.names import listed, natural_order
from gr_runner.data.readers.tracks.paths import without_endings
from gr_runner.data.readers.tracks.table import MISSING, Layout, NoRowsError, Table, folded
from gr_runner.errors import UserError
from gr_runner.tools.console import counted

FILE = "file"
"""The key of the column that names each row's file. The parts of one Parquet table have the same name there."""

_PART = re.compile(r"(^|/)(part[-._]?\d.*|[0-9a-f-]{32,}-\d+|data_\d+)\.(parquet|pq)$|\.parquet/")
_PARTITION = re.compile(r"([^/=]+)=([^/]*)/")
_AN_IDENTIFIER = re.compile(r"(?i)^(id|(ped|pedestrian|agent|object|obj|vehicle|robot|walk|path|run)[ _.-]?(id)?)$")
_NAMED_COLUMNS = ("track", "subject", "goal", "t")


def read_tables(files: Mapping[str, Path], given: Columns, size: int, in_degrees: bool) -> tuple[Table, list[str]]:
    """`files` are by their names below the folder that they share. Returns the table, and notes on what it lacks."""
    stems = Counter(map(without_endings, files))
    if twins := [name for name in files if stems[without_endings(name)] > 1]:
        raise UserError(
            f"{listed(twins)} may be copies of one table. Choose one kind with a glob, such as FOLDER/*.csv."
        )
    tables, empty = [], []
    for name in sorted(files, key=natural_order):
        try:
            tables.append(_read(name, files[name], given, size, in_degrees, is_alone=len(files) == 1))
        except NoRowsError:
            empty.append(name)
            if len(empty) == len(files):
                raise
    for column in ("t", "lon"):
        if lacking := [table for table in tables if (column in table.columns) != (column in tables[0].columns)]:
            raise lacking[0].error(
                0,
                f"this file and {tables[0].sources[0].path} differ in having the column {column}. "
                "Give every file the same columns.",
            )
    notes = [note for table in tables for note in table.sources[0].notes]
    notes += [f"Left out {counted(len(empty), 'file')} without rows: {listed(empty)}."] * bool(empty)
    return Table.joined(tables), notes


def _read(name: str, path: Path, given: Columns, size: int, in_degrees: bool, is_alone: bool) -> Table:
    partitions = {key: unquote(value) for key, value in _PARTITION.findall(name)}
    meanings = {key: _meaning(key, given) for key in partitions}
    in_file = {column: heading for column, heading in given.items() if column not in meanings.values()}
    layout = track_layout(path, in_file)
    indices = track_indices(layout, in_file, size, in_degrees)
    is_part = bool(_PART.search(f"{path.parent.name}/{name}"))
    has_no_track = "track" not in indices and "track" not in meanings.values()
    if has_no_track and is_part:
        raise missing_column(layout, "track", "track")
    table = layout.read(indices)
    if has_no_track and "track" not in given and _may_hold_several(layout, table, is_alone):
        remedy = "If each file is one track, say data.columns.track=null."
        raise UserError(f"{missing_column(layout, 'track', 'track')} {remedy}")
    constants = {"track": without_endings(name), FILE: "" if is_part else without_endings(name)}
    constants |= {meanings[key]: value.replace("__HIVE_DEFAULT_PARTITION__", "") for key, value in partitions.items()}
    for column, value in constants.items():
        if column not in table.columns:
            table = table.with_column(column, pa.repeat(value, len(table)))
    return table


def _may_hold_several(layout: Layout, table: Table, is_alone: bool) -> bool:
    """Whether a file without a column `track` has another column that may name several tracks.

    In a lone file that is any unknown column. Among many files it is one such as `id`, with a few values that repeat.
    """
    if not is_alone:
        indices = {heading: at for at, heading in enumerate(layout.header) if _AN_IDENTIFIER.search(heading.strip())}
        columns = layout.read(indices).columns.values() if indices else ()
        return any(1 < len(set(cells.unique().to_pylist()) - {*MISSING}) <= len(cells) / 2 for cells in columns)
    headings = [heading for heading in layout.header if heading.strip()]
    unknown = [heading for heading in headings if all(usual_rank(heading, name) is None for name in COLUMN_NAMES)]
    varies = (len(table.only(~table.is_missing(name)).cells(name).unique()) > 1 for name in ("goal", "subject"))
    return not headings or bool(unknown) or any(varies)


def _meaning(key: str, given: Columns) -> str:
    """Of a column that a partitioned table keeps in its folders' names, as in `track=walk1/part-0.parquet`."""
    for name in _NAMED_COLUMNS:
        if folded(str(given[name])) == folded(key) if name in given else usual_rank(key, name) is not None:
            return name
    return OTHER + key
