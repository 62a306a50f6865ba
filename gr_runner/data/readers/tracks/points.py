"""From the rows of tables to tracks of points in order. Rows that hold no point are left out and counted."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gr_runner.config.base import MAX_EPISODE_STEPS
from gr_runner.data.readers.track_tables import Columns
from gr_runner.data.readers.tracks import identities, order
from gr_runner.data.readers.tracks.columns import DEGREES, OTHER
from gr_runner.data.readers.tracks.coordinates import Frame
from gr_runner.data.readers.tracks.joining import read_tables
from gr_runner.data.readers.tracks.names import listed
from gr_runner.data.readers.tracks.numbers import is_lost, matches
from gr_runner.data.readers.tracks.table import AXES, Table
from gr_runner.data.readers.tracks.times import Times, read_times
from gr_runner.errors import UserError
from gr_runner.tools.console import counted


@dataclass(frozen=True)
class Notation:
    """What the user says of the tables: the keys of the same names under `data`."""

    columns: Columns = field(default_factory=dict)
    time_format: str | None = None
    decimal: str | None = None


class Points:
    """`table` and `track_of_row` also have the rows without a point, since such a row may hold its track's label."""

    def __init__(self, files: Mapping[str, Path], notation: Notation, frame: Frame, size: int) -> None:
        self._notation = notation
        self._time_heading: str | None = None
        """Of the column of times, if only a usual heading showed it to be that."""
        table, self.notes = read_tables(files, notation.columns, size, in_degrees=frame.centre is not None)
        self._name_tracks(identities.with_subjects(self._with_named_rows(table)))
        if by_subject := identities.split_by_subject(self.table):
            self._name_tracks(by_subject)
            self.notes.append(f"Subjects share tracks' names, so tracks are named as in {self.names[0]!r}.")
        is_point = self._has_position(size)
        times = self._read_times(is_point)
        if len(files) > 1 and (by_file := self._split_by_file(is_point, times)):
            self._name_tracks(by_file)
            self.notes.append(f"Files share tracks' names, so tracks are named as in {self.names[0]!r}.")
            times = self._read_times(is_point)
        if times is not None:
            is_point &= ~is_lost(self.table, ["t"])
        if not is_point.all():
            self.notes.append(f"Left out {self._rows(~is_point)} for lack of a position or a time.")

        self.point_table, self.track_of_point = self.table.only(is_point), self.track_of_row[is_point]
        self.positions = frame.positions(self.point_table, size, notation.decimal)
        self.times = None if times is None else times.values
        self.of_track = self._in_order(times)
        """The points of each track, as indices into `positions` and `times`."""
        self._refuse_too_long()

    def _with_named_rows(self, table: Table) -> Table:
        if (is_empty := matches(table.columns["track"], "^$")).any():
            row = int(is_empty.argmax())
            raise table.error(row, "its track is empty. Name the track in every row, or remove the row.")
        if (is_unnamed := table.is_missing("track")).all():
            raise table.error(0, "no row names its track. Check that data.columns.track is the right column.")
        if is_unnamed.any():
            example = table.shown("track", int(is_unnamed.argmax()))
            self.notes.append(f"Left out {counted(int(is_unnamed.sum()), 'row')} whose track is {example}.")
        return table.only(~is_unnamed)

    def _name_tracks(self, table: Table) -> None:
        self.table = table
        self.names, self.track_of_row = identities.track_names(table)

    def _has_position(self, size: int) -> np.ndarray:
        table, in_degrees = self.table, "lon" in self.table.columns
        has_none = is_lost(table, [*(DEGREES if in_degrees else AXES[:2]), *AXES[2:size]])
        if in_degrees:  # A GPS receiver without a fix reports 0, 0.
            at_zero = np.all([matches(table.columns[name], r"^-?0([.,]0*)?$") for name in DEGREES], axis=0)
            is_near_zero = np.all([matches(table.columns[name], r"^-?0?[.,]") for name in DEGREES], axis=0)
            has_none |= at_zero & ~(is_near_zero & ~at_zero).any()
        if has_none.all():
            raise table.error(0, "no row has a whole position. Check that data.columns names the right columns.")
        return ~has_none

    def _read_times(self, is_point: np.ndarray) -> Times | None:
        """Of the points that have a time. None if the rows' order is all that there is."""
        notation, key = self._notation, None
        if "t" not in self.table.columns and "t" not in notation.columns:
            key = order.usual_time_column(self.table, self.track_of_row)
        table = self.table if key is None else self.table.with_column("t", self.table.columns[key])
        if "t" not in table.columns or not (is_timed := is_point & ~is_lost(table, ["t"])).any():
            if notation.time_format is not None:
                raise UserError("data.time_format has no effect without times. Name their column as data.columns.t.")
            return None
        tracks, timed = self.track_of_row[is_timed], table.only(is_timed)
        if notation.time_format is None:
            timed = order.with_dates(timed, tracks)
        try:
            times = read_times(timed, tracks, notation.time_format, notation.decimal)
        except UserError as error:
            raise UserError(f"{error} {order.KEEP_ORDER}") from None
        if key is not None:
            steps = order.steps_of(times.values, tracks)
            if (steps >= 0).all() and order.moves_within_an_instant(timed, times.values, tracks):
                return None  # Stamps that are coarser than the sampling only confirm the rows' order.
            self._time_heading = key.removeprefix(OTHER)
        self.table = table
        return times

    def _split_by_file(self, is_point: np.ndarray, times: Times | None) -> Table | None:
        if times is None:
            return identities.split_by_file(self.table) if identities.files_share_names(self.table) else None
        timed = self.table.only(is_point & ~is_lost(self.table, ["t"]))
        is_reused = identities.files_share_names(timed) and not identities.run_on_through_files(timed, times.values)
        return identities.split_by_file(self.table) if is_reused else None

    def _in_order(self, times: Times | None) -> list[np.ndarray]:
        table, tracks = self.point_table, self.track_of_point
        if times is None:
            if "t" not in self._notation.columns:
                order.require_rows_in_order(table, tracks)
            return self._by_track(np.argsort(tracks, kind="stable"))
        if self._time_heading:
            self.notes.append(f"Took the times from the column {self._time_heading!r}.")
        rows = np.lexsort((times.values, tracks))
        repeats = (np.diff(tracks[rows]) == 0) & (np.diff(times.values[rows]) == 0)
        if (conflicts := repeats & np.diff(self.positions[rows], axis=0).any(axis=1)).any():
            first, second = rows[conflicts.argmax() :][:2].tolist()
            raise table.error(
                second,
                f"track {self.names[tracks[second]]!r} repeats the time {table.shown('t', second)} of "
                f"{table.place_beside(first, second)} at another position. Remove one of the two, or give each track "
                f"its own name. {order.KEEP_ORDER}",
            )
        if repeats.any():
            self.notes.append(f"Left out {counted(int(repeats.sum()), 'row')} that repeated a time and its position.")
        by_track = self._by_track(rows[np.append(True, ~repeats)])
        if moved := [name for name, own in zip(self.names, by_track, strict=True) if (np.diff(own) < 0).any()]:
            order.refuse_moved_blocks(table, times, self.positions, by_track)
            if self._time_heading:
                order.refuse_scrambling(table, self._time_heading, self.positions, by_track)
            self.notes.append(f"Sorted the rows of {counted(len(moved), 'track')} by time: {listed(moved)}.")
        return by_track

    def _by_track(self, rows: np.ndarray) -> list[np.ndarray]:
        return np.split(rows, np.searchsorted(self.track_of_point[rows], np.arange(1, len(self.names))))

    def _refuse_too_long(self) -> None:
        for name, rows in zip(self.names, self.of_track, strict=True):
            if len(rows) - 1 > MAX_EPISODE_STEPS:
                raise self.point_table.error(
                    int(rows[0]),
                    f"track {name!r} has {len(rows) - 1:,} steps, and an episode may have {MAX_EPISODE_STEPS:,}. "
                    "Split it, or keep fewer of its points.",
                )

    def _rows(self, is_meant: np.ndarray) -> str:
        names = [self.names[track] for track in np.unique(self.track_of_row[is_meant])]
        return f"{counted(int(is_meant.sum()), 'row')} of {counted(len(names), 'track')} ({listed(names)})"
