"""From a table with a row for each point to labelled episodes."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from gr_runner.config.track_tables import Columns
from gr_runner.dataset.tracks.columns import read_track_table
from gr_runner.dataset.tracks.goals import Goals
from gr_runner.dataset.tracks.ground import Placer
from gr_runner.dataset.tracks.names import listed, natural_order, read_names
from gr_runner.dataset.tracks.numbers import read_numbers
from gr_runner.dataset.tracks.table import AXES, folded
from gr_runner.dataset.tracks.times import read_times
from gr_runner.envs.domain import Domain
from gr_runner.errors import UserError
from gr_runner.tools.console import counted
from gr_runner.types import Goal, Trajectory, canonical

Value = TypeVar("Value", bound=Hashable)

_LEAST_POINTS = 2


class Tracks:
    """Refuses a bad table when it is made. Tracks are in the order of their names, whatever that of the rows."""

    def __init__(self, path: Path, columns: Columns, goals: Goals, domain: Domain) -> None:
        self._goals, self._domain = goals, domain
        self._places = {goal: domain.goal_position(goal) for goal in goals.goals}
        size = len(self._places[goals.goals[0]])
        self._table = read_track_table(path, columns, size)
        self.notes = list(goals.notes)
        """All that was left out, changed or inferred."""

        self._names, self._track_of_row = self._track_names()
        self._positions = read_numbers(self._table, AXES[:size])
        self._times = read_times(self._table, self._track_of_row) if "t" in self._table.columns else None
        self._rows = self._rows_of_each_track()
        self._subjects = self._one_for_each_track("subject", str)
        self._candidates = self._one_for_each_track("candidates", self._read_candidates)
        self._labels: list[Goal] = list(self._one_for_each_track("goal", self._read_goal))
        self._usable = self._long_enough(path)
        self._keep_on_the_map()
        self._infer_labels()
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

    def _track_names(self) -> tuple[list[str], np.ndarray]:
        names, index_of_row = read_names(self._table.columns["track"])
        if "" in names:
            row = int((index_of_row == names.index("")).argmax())
            raise self._table.error(row, "its track is empty. Name the track in every row, or remove the row.")
        order = sorted(range(len(names)), key=lambda index: natural_order(names[index]))
        return [names[index] for index in order], np.argsort(order)[index_of_row]

    def _rows_of_each_track(self) -> list[np.ndarray]:
        table, tracks = self._table, self._track_of_row
        order = np.lexsort((table.lines if self._times is None else self._times, tracks))
        goes_on = np.diff(tracks[order]) == 0
        if self._times is not None and (repeats := goes_on & (np.diff(self._times[order]) == 0)).any():
            first, second = order[repeats.argmax() :][:2].tolist()
            raise table.error(
                second,
                f"track {self._names[tracks[second]]!r} repeats the time {table.shown('t', second)} of "
                f"{table.row_word} {table.lines[first]}. Remove one of the two, or give each track its own name.",
            )
        return np.split(order, np.flatnonzero(~goes_on) + 1)

    def _one_for_each_track(self, column: str, read: Callable[[str], Value]) -> list[Value | None]:
        """It is enough that one row of a track has it. `read` raises ValueError for a bad cell."""
        table = self._table
        values: list[Value | None] = [None] * len(self._names)
        if column not in table.columns:
            return values
        texts, text_of_row = read_names(table.columns[column])
        meanings: dict[str, Value] = {}
        given_in: dict[int, int] = {}
        _, first_rows = np.unique(self._track_of_row * len(texts) + text_of_row, return_index=True)
        for row in sorted(first_rows.tolist()):
            track, text = int(self._track_of_row[row]), texts[text_of_row[row]]
            if not text:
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
                    f"{table.shown(column, earlier)} in {table.row_word} {table.lines[earlier]}. "
                    "Correct one, or give each track its own name.",
                )
            values[track] = meanings[text]
        return values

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

    def _long_enough(self, path: Path) -> list[int]:
        short = [name for name, rows in zip(self._names, self._rows, strict=True) if len(rows) < _LEAST_POINTS]
        if len(short) == len(self._names):
            raise UserError(
                f"{path}: every track has a single point, and a track needs {_LEAST_POINTS}. "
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
        placer = Placer(ground)
        placed, is_used = placer.place(self._positions), np.isin(self._track_of_row, self._usable)
        refusals = {f"off the map, which has {placer.extent}": placed.is_off_the_map}
        refusals["deep inside a wall"] = placed.is_deep
        for where, is_there in refusals.items():
            if (is_wrong := is_there & is_used).any():
                row = int(is_wrong.argmax())
                raise self._table.error(
                    row,
                    f"the point {self._positions[row].tolist()} lies {where}. "
                    f"In all, that holds for {self._points(is_wrong)}. {ground.advice}",
                )
        self._positions = placed.positions
        if (is_moved := placed.is_moved & is_used).any():
            self.notes.append(f"Moved from inside a wall to the nearest free cell: {self._points(is_moved)}.")
        if (is_cut_off := placed.is_cut_off & is_used).any():
            self.notes.append(f"No way on the map leads to any goal from {self._points(is_cut_off)}.")

    def _points(self, is_meant: np.ndarray) -> str:
        names = [self._names[track] for track in np.unique(self._track_of_row[is_meant])]
        return f"{counted(int(is_meant.sum()), 'point')} of {counted(len(names), 'track')} ({listed(names)})"

    def _infer_labels(self) -> None:
        unlabelled = [track for track in self._usable if self._labels[track] is None]
        goals = canonical(self._goals.goals)
        places = np.array([self._places[goal] for goal in goals])
        for track in unlabelled:
            own = self._candidates[track]
            among = places if own is None else np.array([self._places[goal] for goal in own])
            distances = np.linalg.norm(among - self._positions[self._rows[track][-1]], axis=1)
            self._labels[track] = (own or goals)[int(distances.argmin())]
        if unlabelled:
            self.notes.append(
                f"Labelled {counted(len(unlabelled), 'track')} of {len(self._usable)} with the goal nearest the last "
                "point, as the table gives no goal. Accuracy is measured against these inferred labels."
            )

    def _note_doubts(self, size: int) -> None:
        if strays := [
            self._names[track]
            for track in self._usable
            if (own := self._candidates[track]) is not None and self._labels[track] not in own
        ]:
            self.notes.append(
                f"The goal is not among the candidates of {counted(len(strays), 'track')}: {listed(strays)}."
            )
        for what, names in (("tracks", self._names), ("subjects", sorted(filter(None, set(self._subjects))))):
            if twins := _twins(names):
                self.notes.append(f"These {what} differ only in letter case, and are kept apart: {listed(twins)}.")
        if size < len(AXES) and "z" in self._table.columns and len(self._table.columns["z"].unique()) > 1:
            self.notes.append(f"The column z is not used: positions in env={self._domain.name} are x and y.")


def _twins(names: Sequence[str]) -> list[str]:
    counts = Counter(map(folded, names))
    return [name for name in names if counts[folded(name)] > 1]
