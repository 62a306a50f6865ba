"""Puts each track's points in order: finds the column of times, and checks that sorting by it can be trusted."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gr_runner.config.schema import DataSettings
from gr_runner.config.table_columns import AXES, DEGREES
from gr_runner.data.readers.goals import listed
from gr_runner.data.readers.tables.columns import usual_rank
from gr_runner.data.readers.tables.numbers import has_no_value
from gr_runner.data.readers.tables.table import (
    MISSING,
    OTHER,
    Record,
    first_record,
    natural_order,
    other_columns,
    path_of,
)
from gr_runner.data.readers.tables.times import KEEP_ORDER, check_dates_agree, has_rising_times, times_of, varies
from gr_runner.errors import UserError
from gr_runner.tools.console import counted

_MOST_MISSING = 0.25  # The share of empty cells that a column may have, and still be taken for the times.
_SHUFFLED_SHARE = 0.35  # Rows count as shuffled if at least this share of the steps goes each way in time.
_ORDERED_SHARE = 0.25  # At most this share goes the other way in a track that consists of blocks in order.
_SMALLEST_BLOCK = 3  # In rows. A row that sorting moves by fewer places was only logged late.
_FAR_BACK = 10  # In typical steps. A jump back by this much is no late row, however few rows it moves.
_MOST_LENGTHENING = 1.2  # The factor by which sorting by a guessed column may lengthen the tracks.


@dataclass(frozen=True)
class TimeColumn:
    """`guessed` is the heading, if it is only a likely one for times, such as `step`. See `Times` for `is_local`."""

    guessed: str | None
    is_local: bool


def with_times(points: pd.DataFrame, data: DataSettings) -> tuple[pd.DataFrame, TimeColumn | None]:
    """The points that have a time, with its text as `t` and its value as `time`. Without times, all the points."""
    guessed = None if "t" in points or "t" in data.columns else _guess_time_column(points)
    timed = points.assign(t=points[OTHER + guessed]) if guessed else points
    if "t" not in timed or (timed := timed[~has_no_value(timed["t"])]).empty:
        if data.time_format is not None:
            raise UserError("data.time_format has no effect without times. Name their column as data.columns.t.")
        return points, None
    times = times_of(timed, data)
    timed = timed.assign(time=times.values)
    if guessed and has_rising_times(timed, times.values):
        distinct = timed.drop_duplicates(["track", "time", *(axis for axis in (*AXES, *DEGREES) if axis in timed)])
        if distinct.duplicated(["track", "time"]).any():
            return points, None  # Stamps that are coarser than the sampling only confirm the rows' order.
    return timed, TimeColumn(guessed, times.is_local)


def _guess_time_column(table: pd.DataFrame) -> str | None:
    """The likeliest heading, such as `timestamp`, whose column is filled and changes within a track."""
    usual = sorted(
        (rank, heading) for heading in other_columns(table) if (rank := usual_rank(heading, "t")) is not None
    )
    filled = (heading for _, heading in usual if table[OTHER + heading].isin(MISSING).mean() <= _MOST_MISSING)
    return next((heading for heading in filled if varies(table, OTHER + heading)), None)


def check_untimed_rows(table: pd.DataFrame) -> None:
    """Refuses a table without times if a column of dates, or a track that comes back, speaks against its order."""
    check_dates_agree(table)
    starts = table[table["track"] != table["track"].shift()]
    are_interleaved = len(table) < _SMALLEST_BLOCK * len(starts)  # Such tracks were logged in turn.
    if not are_interleaved and (row := first_record(starts, starts["track"].duplicated())):
        raise row.error(
            f"the track {row['track']!r} comes back after other tracks, and no times show that it is the same one. "
            f"Give each track its own name, or name the column of people as data.columns.subject. {KEEP_ORDER}"
        )


def sorted_by_time(points: pd.DataFrame, axes: list[str], column: TimeColumn, notes: list[str]) -> pd.DataFrame:
    """The points in the order of their times, without repeats. The columns `axes` hold their positions as numbers."""
    if column.guessed:
        notes.append(f"Took the times from the column {column.guessed!r}.")
    distinct = points.drop_duplicates(["track", "time", *axes])
    if (is_clash := distinct.duplicated(["track", "time"])).any():
        clash = distinct[is_clash].iloc[0]
        same_time = distinct[(distinct["track"] == clash["track"]) & (distinct["time"] == clash["time"])]
        first, row = Record(same_time, 0), Record(same_time, 1)
        raise row.error(
            f"track {row['track']!r} repeats the time {row['t']!r} of {first.place_beside(row)} at another position. "
            f"Remove one of the two, or give each track its own name. {KEEP_ORDER}"
        )
    if repeats := len(points) - len(distinct):
        notes.append(f"Left out {counted(repeats, 'row')} that repeated a time and its position.")
    times, tracks = distinct["time"].to_numpy(), distinct.groupby("track").indices
    if unsorted := [str(name) for name, rows in tracks.items() if (np.diff(times[rows]) < 0).any()]:
        _check_sorting(distinct, distinct[axes].to_numpy(), list(tracks.values()), column)
        names = listed(sorted(unsorted, key=natural_order))
        notes.append(f"Sorted the rows of {counted(len(unsorted), 'track')} by time: {names}.")
    return distinct.sort_values("time", kind="stable")


def _check_sorting(points: pd.DataFrame, positions: np.ndarray, tracks: list[np.ndarray], column: TimeColumn) -> None:
    """Refuses times that wrap round or were put back, and a guessed column such as `step` that holds no times."""
    times = points["time"].to_numpy()
    falling_share = np.concatenate([np.diff(times[rows]) < 0 for rows in tracks]).mean()
    is_shuffled = _SHUFFLED_SHARE < falling_share < 1 - _SHUFFLED_SHARE
    length_as_written = length_when_sorted = 0.0
    for rows in tracks:
        as_written, when_sorted = (
            np.linalg.norm(np.diff(positions[order], axis=0), axis=1) for order in (rows, rows[times[rows].argsort()])
        )
        length_as_written += as_written.sum()
        length_when_sorted += when_sorted.sum()
        jump = None if is_shuffled else _clock_jump(times[rows], as_written, when_sorted.sum(), column.is_local)
        if jump is not None:
            earlier, row = Record(points, rows[jump]), Record(points, rows[jump + 1])
            raise row.error(
                f"the time jumps from {earlier['t']!r} to {row['t']!r}, while the track goes on. Sorting by time would "
                "move rows that seem to be in order: the clock may have wrapped round or been put back. "
                f"Write whole dates with their time zone, or sort the rows by time. {KEEP_ORDER}"
            )
    if column.guessed and length_when_sorted > _MOST_LENGTHENING * length_as_written:
        raise UserError(
            f"{path_of(points)}: the column {column.guessed!r} seems to hold times, but sorting by it would scramble "
            f"the tracks. Name the column of times as data.columns.t. {KEEP_ORDER}"
        )


def _clock_jump(times: np.ndarray, step_lengths: np.ndarray, sorted_length: float, is_local: bool) -> int | None:
    """The step of one track at which its clock jumped back, if it did. The arrays are in the order of the rows.

    Sorting shuffled rows or misplaced blocks shortens a path. Sorting by a clock that jumped moves a block of rows
    that was in its place, and so lengthens the path. A round trip is equally long either way, so there the evidence
    is that the track crosses the jump with an ordinary step.
    """
    intervals = np.diff(times)
    direction = 1 if np.sign(intervals).sum() >= 0 else -1  # A track may be written newest first.
    if not (is_reversed := intervals * direction < 0).any():
        return None
    jump, is_only_jump = int(is_reversed.argmax()), is_reversed.sum() == 1
    displacement = np.abs(times.argsort()[::direction] - np.arange(len(times))).max()
    moves_block = displacement >= _SMALLEST_BLOCK and is_reversed.mean() <= _ORDERED_SHARE
    is_far_back = abs(intervals[jump]) > _FAR_BACK * np.median(np.abs(intervals))
    neighbours = [step_lengths[at] for at in (jump - 1, jump + 1) if 0 <= at < len(step_lengths)]
    if is_only_jump and is_far_back and moves_block and step_lengths[jump] < 2 * max(neighbours):
        return jump
    is_suspect = is_only_jump and (is_local or is_far_back)
    tolerance = 0 if is_suspect or is_local else step_lengths.mean()
    return jump if (moves_block or is_suspect) and sorted_length > step_lengths.sum() + tolerance else None
