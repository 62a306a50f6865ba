"""From a table with a row for each point to labelled episodes."""

import functools
from collections.abc import Callable, Hashable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

import numpy as np

from gr_runner.data.readers.tracks.columns import OTHER
from gr_runner.data.readers.tracks.goals import Goals
from gr_runner.data.readers.tracks.ground import Placer
from gr_runner.data.readers.tracks.identities import twins_among
from gr_runner.data.readers.tracks.labels import label_column
from gr_runner.data.readers.tracks.names import distinct_texts, listed
from gr_runner.data.readers.tracks.points import Notation, Points
from gr_runner.data.readers.tracks.table import AXES, MISSING
from gr_runner.envs.domain import Domain
from gr_runner.errors import UserError
from gr_runner.tools.console import counted
from gr_runner.types import Goal, Trajectory, canonical

Value = TypeVar("Value", bound=Hashable)

_LEAST_POINTS = 2


class Tracks:
    """Refuses a bad table when it is made. Tracks are in the order of their names, whatever that of the rows."""

    def __init__(self, files: Mapping[str, Path], notation: Notation, goals: Goals, domain: Domain) -> None:
        self._goals, self._domain = goals, domain
        self._places = {goal: domain.goal_position(goal) for goal in goals.goals}
        size = len(self._places[goals.goals[0]])
        points = Points(files, notation, goals.frame, size)
        self.notes = [*goals.notes, *points.notes]
        """All that was left out, changed or inferred."""
        self.unit = goals.frame.unit_of(points.table)
        if (centre := goals.frame.centre) is not None:
            self.notes.append(f"Projected degrees to metres east and north of lon {centre[0]}, lat {centre[1]}.")

        self._points, self._table, self._names, self._rows = points, points.table, points.names, points.of_track
        self._positions, self._times = points.positions, points.times
        self._usable = self._long_enough()
        self._keep_on_the_map()
        self._subjects = self._one_for_each_track("subject", str)
        self._candidates = self._one_for_each_track("candidates", self._read_candidates)
        if "goal" not in self._table.columns and "goal" not in notation.columns:
            self._find_labels()
        self._labels: list[Goal] = list(self._one_for_each_track("goal", self._read_label))
        self.inferred_labels = self._infer_labels()
        """How many tracks were labelled by their last point."""
        self._note_doubts(size)

    def __iter__(self) -> Iterator[Trajectory]:
        for track in self._usable:
            rows = self._rows[track]
            yield Trajectory(
                states=self._domain.states_at_positions(self._positions[rows]),
                goal=self._labels[track],
                times=None if self._times is None else self._times[rows],
                name=self._names[track],
                subject=self._subjects[track],
                candidates=self._candidates[track],
            )

    def _find_labels(self) -> None:
        table = self._table
        if key := label_column(table, self._points.track_of_row, self._goals, self._goal_nearest_the_end):
            self._table = table.with_column("goal", table.columns[key])
            self.notes.append(f"Took the goals from the column {key.removeprefix(OTHER)!r}.")

    def _one_for_each_track(self, column: str, read: Callable[[str], Value]) -> list[Value | None]:
        """It is enough that one row of a track has it. `read` raises ValueError for a bad cell."""
        table, track_of_row = self._table, self._points.track_of_row
        values: list[Value | None] = [None] * len(self._names)
        if column not in table.columns:
            return values
        texts, text_of_row = distinct_texts(table.columns[column])
        meanings: dict[str, Value] = {}
        given_in: dict[int, int] = {}
        _, first_rows = np.unique(track_of_row * len(texts) + text_of_row, return_index=True)
        for row in sorted(first_rows.tolist()):
            track, text = int(track_of_row[row]), texts[text_of_row[row]]
            if text in MISSING and self._goals.find(text) is None:
                continue
            if text not in meanings:
                try:
                    meanings[text] = read(text)
                except ValueError as error:
                    raise table.error(row, str(error)) from None
            earlier = given_in.setdefault(track, row)
            if earlier != row and values[track] != meanings[text]:
                what = "lists of candidates" if column == "candidates" else f"{column}s"
                raise table.error(
                    row,
                    f"track {self._names[track]!r} has two {what}: {table.shown(column, row)} here, and "
                    f"{table.shown(column, earlier)} in {table.place_beside(earlier, row)}. "
                    "Correct one, or give each track its own name.",
                )
            values[track] = meanings[text]
        return values

    def _read_label(self, text: str) -> Goal:
        try:
            return self._read_goal(text)
        except ValueError as error:
            raise ValueError(f"{error} If this column holds no labels, say data.columns.goal=null.") from None

    def _read_goal(self, text: str) -> Goal:
        if (goal := self._goals.find(text)) is None:
            raise ValueError(self._goals.unknown(text))
        return goal

    def _read_candidates(self, text: str) -> tuple[Goal, ...]:
        if (only := self._goals.find(text)) is not None:  # Its name may hold a space.
            return (only,)
        words = [word.strip() for word in text.split("|" if "|" in text else None)]
        if not any(words):
            return tuple(canonical(self._goals.goals))
        return tuple(canonical({self._read_goal(word) for word in words if word}))

    def _long_enough(self) -> list[int]:
        short = [name for name, rows in zip(self._names, self._rows, strict=True) if len(rows) < _LEAST_POINTS]
        if len(short) == len(self._names):
            raise UserError(
                f"{self._table.sources[0].path}: every track has a single point, and a track needs {_LEAST_POINTS}. "
                "Check that data.columns.track is the column that names the tracks."
            )
        if short:
            self.notes.append(
                f"Left out {counted(len(short), 'track')} of {len(self._names)} as too short, "
                f"with fewer than {_LEAST_POINTS} points: {listed(short)}."
            )
        return [track for track, rows in enumerate(self._rows) if len(rows) >= _LEAST_POINTS]

    def _keep_on_the_map(self) -> None:
        if (ground := self._domain.ground()) is None:
            return
        placer = Placer(ground, np.array(list(self._places.values())))
        placed, is_used = placer.place(self._positions), np.isin(self._points.track_of_point, self._usable)
        refusals = {f"off the map, which has {placer.extent}": placed.is_off_the_map}
        refusals["deep inside a wall"] = placed.is_deep
        for where, is_there in refusals.items():
            if (is_wrong := is_there & is_used).any():
                row = int(is_wrong.argmax())
                raise self._points.point_table.error(
                    row,
                    f"the point {self._positions[row].tolist()} lies {where}. "
                    f"In all, that holds for {self._counted(is_wrong)}. {ground.advice}",
                )
        self._positions = placed.positions
        if (is_moved := placed.is_moved & is_used).any():
            self.notes.append(f"Moved from inside a wall to the nearest free cell: {self._counted(is_moved)}.")
        if (is_cut_off := placed.is_cut_off & is_used).any():
            self.notes.append(f"No way on the map leads to any goal from {self._counted(is_cut_off)}.")

    def _counted(self, is_meant: np.ndarray) -> str:
        names = [self._names[track] for track in np.unique(self._points.track_of_point[is_meant])]
        return f"{counted(int(is_meant.sum()), 'point')} of {counted(len(names), 'track')} ({listed(names)})"

    def _goal_nearest_the_end(self, track: int) -> Goal:
        if not len(rows := self._rows[track]):
            return None
        own = self._candidates[track]
        goals, places = self._all_places if own is None else (own, np.array([self._places[goal] for goal in own]))
        return goals[int(np.linalg.norm(places - self._positions[rows[-1]], axis=1).argmin())]

    @functools.cached_property
    def _all_places(self) -> tuple[tuple[Goal, ...], np.ndarray]:
        goals = tuple(canonical(self._goals.goals))
        return goals, np.array([self._places[goal] for goal in goals])

    def _infer_labels(self) -> int:
        unlabelled = [track for track in self._usable if self._labels[track] is None]
        for track in unlabelled:
            self._labels[track] = self._goal_nearest_the_end(track)
        if unlabelled:
            self.notes.append(
                f"Labelled {counted(len(unlabelled), 'track')} of {len(self._usable)} with the goal nearest the last "
                "point, as the table gives no goal. Accuracy is measured against these inferred labels."
            )
        return len(unlabelled)

    def _note_doubts(self, size: int) -> None:
        if strays := [
            self._names[track]
            for track in self._usable
            if (own := self._candidates[track]) is not None and self._labels[track] not in own
        ]:
            self.notes.append(
                f"The goal is not among the candidates of {counted(len(strays), 'track')}: {listed(strays)}."
            )
        if twins := twins_among(self._names):
            self.notes.append(f"These tracks differ only in letter case, and are kept apart: {listed(twins)}.")
        if size < len(AXES) and "z" in self._table.columns and len(self._table.columns["z"].unique()) > 1:
            self.notes.append(f"The column z is not used: positions in env={self._domain.name} are x and y.")
