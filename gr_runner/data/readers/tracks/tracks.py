"""Turns tables with a row for each point into labelled episodes."""

import functools
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from gr_runner.config.schema import DataSettings
from gr_runner.config.table_columns import AXES, COLUMN_NAMES, DEGREES, PROBLEM, Columns
from gr_runner.data.readers.goals import Goals, listed
from gr_runner.data.readers.tables import grouping
from gr_runner.data.readers.tables.layout import Layout
from gr_runner.data.readers.tables.numbers import has_no_value
from gr_runner.data.readers.tables.table import MISSING, OTHER, first_record, matches, natural_order, path_of
from gr_runner.data.readers.tracks import labels, order
from gr_runner.data.readers.tracks.columns import position_roles, track_indices, track_layout
from gr_runner.data.readers.tracks.positions import place_on_floor, read_positions, unit_of
from gr_runner.envs.domain import Domain
from gr_runner.errors import UserError
from gr_runner.tools.console import counted
from gr_runner.types import Goal, Trajectory, canonical


class Tracks:
    """The episodes in some tables, in the order of their names. The constructor refuses a bad table.

    Attributes:
        notes: All that was left out, changed or inferred.
        unit: The unit of the positions. Empty if no heading names one.
        inferred_labels: How many tracks were labelled by their last point.
    """

    def __init__(self, files: Mapping[str, Path], data: DataSettings, goals: Goals, domain: Domain) -> None:
        self._data, self._goals, self._domain = data, goals, domain
        self._places = {goal: domain.goal_position(goal) for goal in canonical(goals.goals)}
        self._axes = list(AXES[: len(self._places[goals.goals[0]])])
        self._blanks = [text for text in MISSING if goals.find(text) is None]  # A goal may be named "NA".
        self.notes = list(goals.notes)

        # `rows` keeps the rows that hold no point, since such a row may still hold its track's label.
        rows = grouping.read_files(files, data.columns, self._read_file, self.notes)
        rows, points = self._find_points(grouping.with_track_names(rows, self.notes))
        points = self._on_the_floor(self._without_short_tracks(rows, points))
        self.unit = goals.frame.unit or unit_of(rows)
        self._positions = points[self._axes].to_numpy()
        self._times = points["time"].to_numpy() if "time" in points else None
        self._points = grouping.rows_by_name(points)

        read_candidates = functools.partial(labels.read_candidates, goals)
        candidates = grouping.value_of_each_track(rows, "candidates", read_candidates, self._blanks)
        found, self.inferred_labels = self._find_labels(rows, self._goals_nearest_the_ends(candidates))
        self._fields = grouping.episode_fields(rows, found, candidates, self.notes)
        if similar := grouping.similar_names(self._points):
            self.notes.append(f"These tracks differ only in letter case, and are kept apart: {listed(similar)}.")
        if "z" in rows and "z" not in self._axes and rows["z"].nunique() > 1:
            self.notes.append(f"The column z is not used: positions in env={domain.name} are x and y.")

    def __iter__(self) -> Iterator[Trajectory]:
        for name, points in self._points.items():
            times = None if self._times is None else self._times[points]
            states = self._domain.states_at_positions(self._positions[points])
            yield Trajectory(states, times=times, name=name, **self._fields[name])

    def _read_file(self, path: Path, given: Columns) -> tuple[Layout, pd.DataFrame]:
        if for_logs := sorted(given.keys() - {*COLUMN_NAMES, PROBLEM}):
            raise UserError(f"data.columns.{for_logs[0]} has no effect, as {path} is a table of tracks. Leave it out.")
        layout, in_degrees = track_layout(path, given), self._goals.frame.centre is not None
        return layout, layout.read(track_indices(layout, given, len(self._axes), in_degrees), self.notes)

    def _find_points(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Returns all rows under their final track names, and the rows that hold a point, converted and in order."""
        data, frame, has_position = self._data, self._goals.frame, self._has_position(rows)
        points, time_column = order.with_times(rows[has_position], data)
        if grouping.files_reuse_names(points):
            rows = grouping.with_names_by_file(rows, self.notes)
            points, time_column = order.with_times(rows[has_position], data)
        if len(lost := rows.drop(points.index)):
            self.notes.append(f"Left out {_describe_rows(lost, 'row')} for lack of a position or a time.")
        points = self._with_positions(points, read_positions(points, frame, len(self._axes), data.decimal))
        if time_column is not None:
            points = order.sorted_by_time(points, self._axes, time_column, self.notes)
        elif "t" not in data.columns:
            order.check_untimed_rows(points)
        if frame.centre is not None:
            lon, lat = frame.centre
            self.notes.append(f"Projected degrees to metres east and north of lon {lon}, lat {lat}.")
        return rows, points

    def _has_position(self, rows: pd.DataFrame) -> np.ndarray:
        is_lost = np.any([has_no_value(rows[role]) for role in position_roles(rows.columns, len(self._axes))], axis=0)
        if "lon" in rows:
            # A GPS receiver without a fix reports 0, 0. It counts as a position only if other points lie near it.
            is_zero = np.all([matches(rows[role], r"^-?0([.,]0*)?$") for role in DEGREES], axis=0)
            is_near_zero = np.all([matches(rows[role], r"^-?0?[.,]") for role in DEGREES], axis=0)
            is_lost |= is_zero & ~(is_near_zero & ~is_zero).any()
        if is_lost.all():
            raise UserError(f"{path_of(rows)}: no row has a whole position. Check that data.columns names the columns.")
        return np.asarray(~is_lost)

    def _with_positions(self, points: pd.DataFrame, positions: np.ndarray) -> pd.DataFrame:
        return points.assign(**dict(zip(self._axes, positions.T, strict=True)))

    def _without_short_tracks(self, rows: pd.DataFrame, points: pd.DataFrame) -> pd.DataFrame:
        if (points := points[points["track"].duplicated(keep=False)]).empty:
            raise UserError(
                f"{path_of(rows)}: every track has a single point, and a track needs 2. "
                "Check that data.columns.track is the column that names the tracks."
            )
        names = set(rows["track"].unique())
        if short := sorted(names - set(points["track"].unique()), key=natural_order):
            share = f"{counted(len(short), 'track')} of {len(names)}"
            self.notes.append(f"Left out {share} as too short, with fewer than 2 points: {listed(short)}.")
        return points

    def _on_the_floor(self, points: pd.DataFrame) -> pd.DataFrame:
        if (free_space := self._domain.free_space()) is None:
            return points
        placed = place_on_floor(free_space, np.array(list(self._places.values())), points[self._axes].to_numpy())
        for where, is_there in placed.misplaced.items():
            if row := first_record(points, is_there):
                problem = f"the point {[float(row[axis]) for axis in self._axes]} lies {where}"
                count = _describe_rows(points[is_there], "point")
                raise row.error(f"{problem}. In all, that holds for {count}. {free_space.advice}")
        if len(moved := points[placed.is_moved]):
            self.notes.append(f"Moved from inside a wall to the nearest free cell: {_describe_rows(moved, 'point')}.")
        if len(cut_off := points[placed.is_cut_off]):
            self.notes.append(f"No way on the map leads to any goal from {_describe_rows(cut_off, 'point')}.")
        return self._with_positions(points, placed.positions)

    def _find_labels(self, rows: pd.DataFrame, nearest: dict[str, Goal]) -> tuple[dict[str, Goal], int]:
        """The goal of each track, and how many of those were inferred from the track's end."""
        goals, may_guess = self._goals, "goal" not in rows and "goal" not in self._data.columns
        if may_guess and (heading := labels.guess_label_column(rows, goals, nearest)):
            rows = rows.assign(goal=rows[OTHER + heading])
            self.notes.append(f"Took the goals from the column {heading!r}.")
        given = grouping.value_of_each_track(rows, "goal", functools.partial(labels.read_label, goals), self._blanks)
        if inferred := len(nearest.keys() - given.keys()):
            self.notes.append(
                f"Labelled {counted(inferred, 'track')} of {len(nearest)} with the goal nearest the last point, as the "
                "table gives no goal. Accuracy is measured against these inferred labels."
            )
        return {name: given.get(name, goal) for name, goal in nearest.items()}, inferred

    def _goals_nearest_the_ends(self, candidates: Mapping[str, tuple[Goal, ...]]) -> dict[str, Goal]:
        all_goals, nearest = tuple(self._places), {}
        all_places = np.array(list(self._places.values()))
        for name, points in self._points.items():
            own = candidates.get(name)
            goals, places = (own, np.array([self._places[goal] for goal in own])) if own else (all_goals, all_places)
            nearest[name] = goals[int(np.linalg.norm(places - self._positions[points[-1]], axis=1).argmin())]
        return nearest


def _describe_rows(table: pd.DataFrame, noun: str) -> str:
    """As in "4 points of 2 tracks ('a', 'b')"."""
    names = sorted(table["track"].unique(), key=natural_order)
    return f"{counted(len(table), noun)} of {counted(len(names), 'track')} ({listed(names)})"
