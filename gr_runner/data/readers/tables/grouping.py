"""Joins the files into one table, and decides which of its rows belong to one track, or to one case of a log.

Where subjects or files reuse a track's name, the name gets a prefix, as in `ana/1`. A problem's tracks always do.
"""

import functools
import hashlib
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote

import numpy as np
import pandas as pd

from gr_runner.config.base import MAX_EPISODE_STEPS
from gr_runner.config.table_columns import COLUMN_NAMES, FILE_NAME, PROBLEM, Columns
from gr_runner.data.readers.goals import folded, listed
from gr_runner.data.readers.tables.columns import missing_column, usual_rank
from gr_runner.data.readers.tables.layout import Layout, NoRowsError
from gr_runner.data.readers.tables.paths import without_endings
from gr_runner.data.readers.tables.table import (
    MISSING,
    OTHER,
    Record,
    clean_names,
    first_record,
    natural_order,
    other_columns,
    path_of,
)
from gr_runner.errors import UserError
from gr_runner.tools.console import counted
from gr_runner.types import Goal, Json

_PARQUET_PART = re.compile(r"(^|/)(part[-._]?\d.*|[0-9a-f-]{32,}-\d+|data_\d+)\.(parquet|pq)$|\.parquet/")
_PARTITION = re.compile(r"([^/=]+)=([^/]*)/")
_IDENTIFIER = re.compile(r"(?i)id|(ped|pedestrian|agent|object|obj|vehicle|robot|walk|path|run)[ _.-]?(id)?")
_LONGEST_PAUSE = 2  # Between two files that one track runs through, in units of the longest step within a file.

ReadFile = Callable[[Path, Columns], tuple[Layout, pd.DataFrame]]
Value = TypeVar("Value")


def read_files(files: Mapping[str, Path], given: Columns, read_file: ReadFile, notes: list[str]) -> pd.DataFrame:
    """`files` are by their names below the folder that they share."""
    stems = Counter(map(without_endings, files))
    if copies := [name for name in files if stems[without_endings(name)] > 1]:
        raise UserError(f"{listed(copies)} may be copies of one table. Choose one kind with a glob, such as DIR/*.csv.")
    tables, empty = [], []
    for name in sorted(files, key=natural_order):
        # A partitioned table keeps some columns in its folders' names, as in track=walk1/part-0.parquet.
        constants = {_role_of(key, given): unquote(value) for key, value in _PARTITION.findall(name)}
        constants = {role: value.replace("__HIVE_DEFAULT_PARTITION__", "") for role, value in constants.items()}
        from_name = {role: Path(without_endings(name)).name for role in given if given[role] == FILE_NAME}
        in_file = {role: column for role, column in given.items() if role not in constants}
        try:
            layout, table = read_file(files[name], in_file | dict.fromkeys(from_name))
        except NoRowsError:
            empty.append(name)
            if len(empty) == len(files):
                raise
            continue
        table = table.assign(**{role: value for role, value in constants.items() if role not in table} | from_name)
        is_part = _PARQUET_PART.search(f"{files[name].parent.name}/{name}")  # All parts count as one file.
        table["file"] = "" if is_part else without_endings(name)
        if "track" not in table:
            if is_part or ("track" not in given and _may_hold_several_tracks(layout, table, len(files) == 1)):
                noun = _noun(table)
                fix = "" if is_part else f" If each file is one {noun}, say data.columns.{noun}=null."
                raise UserError(f"{missing_column(layout, noun, noun)}{fix}")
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
    for role in ("track", "subject", "goal", "t", *given.keys() & {PROBLEM}):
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


def with_track_names(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Leaves out the rows that name no track, and gives each track and each subject one spelling."""
    if row := first_record(table, table["track"] == ""):
        raise row.error("its track is empty. Name the track in every row, or remove the row.")
    if (is_unnamed := table["track"].isin(MISSING)).all():
        raise Record(table, 0).error("no row names its track. Check that data.columns.track is the right column.")
    if row := first_record(table, is_unnamed):
        notes.append(f"Left out {counted(int(is_unnamed.sum()), 'row')} whose track is {row['track']!r}.")
    table = table[~is_unnamed]
    table = with_problems(table.assign(track=clean_names(table["track"])))
    return with_subjects(table, notes) if "subject" in table else table


def with_problems(table: pd.DataFrame) -> pd.DataFrame:
    """Puts each row's problem, if the table names any, before its track's name, since problems may share tracks."""
    if PROBLEM not in table:
        return table
    if row := first_record(table, table[PROBLEM].isin(MISSING)):
        raise row.error("its problem is empty. Name the problem in every row, or leave out data.columns.problem.")
    problems = clean_names(table[PROBLEM])
    if (similar := similar_names(problems.unique())) and (row := first_record(table, problems == similar[-1])):
        raise row.error(f"the problems {listed(similar)} are spelt nearly alike. Spell each in one way.")
    return table.assign(problem=problems, track=problems + "/" + table["track"])


def _subjects(table: pd.DataFrame) -> pd.Series:
    subjects = clean_names(table["subject"].mask(table["subject"].isin(MISSING), ""))
    if (similar := similar_names(subjects.unique())) and (row := first_record(table, subjects == similar[-1])):
        raise row.error(
            f"the subjects {listed([*map(_anonymized, similar)])} are ambiguous: they differ only in letter case, "
            "spacing or the form of a character. Spell each person in one way, or give different people other names."
        )
    return subjects.map({subject: _anonymized(subject) for subject in subjects.unique()})


def _anonymized(subject: str) -> str:
    """Subjects' names reach reports and servers, so an e-mail address is replaced by a digest of it."""
    is_address = "@" in subject[1:] and "." in subject.rpartition("@")[2]
    return f"subject-{hashlib.sha256(folded(subject).encode()).hexdigest()[:10]}" if is_address else subject


def with_subjects(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Gives each subject one spelling, and tracks names such as `ana/1` if several subjects have a track `1`."""
    table, noun = table.assign(subject=_subjects(table)), _noun(table)
    tracks, subjects = table["track"], table["subject"]
    is_shared = subjects.mask(subjects == "").groupby(tracks).transform("nunique") > 1
    if not is_shared.any():
        return table
    if row := first_record(table, is_shared & (subjects == "")):
        raise row.error(
            f"several subjects have a {noun} {row['track']!r}, and this row names none. "
            f"Give the subject in every row, or give each {noun} its own name."
        )
    if row := first_record(table, is_shared & ~subjects.duplicated(keep=False)):
        raise row.error(
            f"{noun} {row['track']!r} has two subjects, and {row['subject']!r} is in no other row. "
            "Correct it, or remove the row."
        )
    names = tracks.where(tracks.isin(tracks[subjects == ""]), subjects + "/" + tracks)
    notes.append(f"Subjects share {noun}s' names, so {noun}s are named as in {names[is_shared].iloc[0]!r}.")
    return table.assign(track=names)


def with_names_by_file(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    table, noun = table.assign(track=table["file"] + "/" + table["track"]), _noun(table)
    notes.append(f"Files share {noun}s' names, so {noun}s are named as in {table['track'].iloc[0]!r}.")
    return table


def files_reuse_names(points: pd.DataFrame) -> bool:
    """Whether a name in several files means several tracks.

    It means one track if the times in each file take up where those in another end, as in a log that is cut hourly.
    """
    needed_changes = len(points.drop_duplicates(["track", "file"])) - points["track"].nunique()
    if not needed_changes or "time" not in points:
        return bool(needed_changes)
    points = points.sort_values(["track", "time"])
    pauses, is_same_track = points["time"].diff(), points["track"] == points["track"].shift()
    changes_file = is_same_track & (points["file"] != points["file"].shift())
    longest = _LONGEST_PAUSE * pauses[is_same_track & ~changes_file].to_numpy().max(initial=0)
    runs_on = pauses[changes_file].between(0, longest, "both" if "action" in points else "right")  # Events may tie.
    return bool(changes_file.sum() != needed_changes or not runs_on.all())


def rows_by_name(table: pd.DataFrame) -> dict[str, np.ndarray]:
    """The rows of each track or case, in the order of their names. Refuses one that is too long for an episode."""
    rows, noun = table.groupby("track").indices, _noun(table)
    longest = max(rows.values(), key=len)
    if (steps := len(longest) - (noun == "track")) > MAX_EPISODE_STEPS:  # A track's last point starts no step.
        row = Record(table, longest[0])
        problem = f"{noun} {row['track']!r} has {steps:,} steps, and an episode may have {MAX_EPISODE_STEPS:,}"
        raise row.error(f"{problem}. Split it, or keep fewer of its rows.")
    return {name: rows[name] for name in sorted(map(str, rows), key=natural_order)}


def episode_fields(
    table: pd.DataFrame, goals: Mapping[str, Goal], candidates: Mapping[str, Sequence[Goal]], notes: list[str]
) -> dict[str, Json]:
    """The goal, candidates, subject and problem of each track or case in `goals`, as `Trajectory` takes them."""
    if strays := [name for name, goal in goals.items() if goal not in candidates.get(name, [goal])]:
        notes.append(f"The goal is not among the candidates of {counted(len(strays), _noun(table))}: {listed(strays)}.")
    subjects, problems = value_of_each_track(table, "subject", str), value_of_each_track(table, PROBLEM, str)
    columns: Json = {"goal": goals, "candidates": candidates, "subject": subjects, "problem": problems}
    return {name: {field: values.get(name) for field, values in columns.items()} for name in goals}


def value_of_each_track(
    table: pd.DataFrame, role: str, read: Callable[[str], Value], blanks: Collection[str] = MISSING
) -> dict[str, Value]:
    """Each track's value in a column, from whichever of its rows has one. `read` raises ValueError for a bad cell."""
    if role not in table:
        return {}
    distinct, read = table.drop_duplicates(["track", role]), functools.cache(read)
    first: dict[str, tuple[int, Value]] = {}
    for at, (track, text) in enumerate(zip(distinct["track"], distinct[role], strict=True)):
        if text in blanks:
            continue
        try:
            earlier_at, value = first.setdefault(track, (at, read(text)))
        except ValueError as error:
            raise Record(distinct, at).error(str(error)) from None
        if value != read(text):
            row, earlier, noun = Record(distinct, at), Record(distinct, earlier_at), _noun(table)
            raise row.error(
                f"{noun} {track!r} has two {'lists of candidates' if role == 'candidates' else role + 's'}: "
                f"{row[role]!r} here, and {earlier[role]!r} in {earlier.place_beside(row)}. "
                f"Correct one, or give each {noun} its own name."
            )
    return {track: value for track, (_, value) in first.items()}


def similar_names(names: Iterable[str]) -> list[str]:
    """The names that differ from another only in letter case, spacing, the form of a character or a final dot."""
    keys = pd.Series({name: folded(name).rstrip(".,") for name in names})
    return list(keys.index[keys.duplicated(keep=False)])


def _noun(table: pd.DataFrame) -> str:
    """What messages call the rows that share a name in the column `track`."""
    return "case" if "action" in table else "track"
