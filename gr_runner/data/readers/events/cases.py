"""Turns the files of an event log into labelled episodes, one for each case."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd

from gr_runner.config.goal_limit import check_goal_count
from gr_runner.config.schema import DataSettings
from gr_runner.config.table_columns import FILE_NAME, PROBLEM, Columns
from gr_runner.data.readers.events.columns import read_table
from gr_runner.data.readers.events.names import one_spelling, tidy
from gr_runner.data.readers.events.xes import read_xes
from gr_runner.data.readers.goals import folded, listed
from gr_runner.data.readers.tables import grouping
from gr_runner.data.readers.tables.columns import missing_column
from gr_runner.data.readers.tables.layout import Layout
from gr_runner.data.readers.tables.numbers import has_no_value
from gr_runner.data.readers.tables.paths import is_xes
from gr_runner.data.readers.tables.table import MISSING, first_record, natural_order
from gr_runner.data.readers.tables.times import KEEP_ORDER, check_dates_agree, times_of, varies
from gr_runner.errors import UserError, did_you_mean
from gr_runner.tools.console import counted
from gr_runner.types import Trajectory

_UNFINISHED = ("schedule", "assign", "reassign", "start", "suspend", "resume")
"""The stages that XES's standard lifecycle passes on the way to `complete`."""


class Cases:
    """The episodes in a log, in the order of their names. The constructor refuses a bad log.

    Names are spelt as in `known_goals` and `known_actions`, so that a log to learn from agrees with the one to score.

    Attributes:
        goals: The goals and the candidates of all cases, sorted.
        notes: All that was left out, changed or inferred.
    """

    def __init__(
        self,
        files: Mapping[str, Path],
        data: DataSettings,
        known_goals: Sequence[str] = (),
        known_actions: Sequence[str] = (),
    ) -> None:
        self._data, self.notes = data, list[str]()
        self._layouts: list[Layout] = []
        rows = grouping.read_files(files, data.columns, self._read_file, self.notes)
        rows["action"] = one_spelling(rows["action"], "actions", self.notes, known_actions)
        if row := first_record(rows, rows["action"] == ""):
            raise row.error("its action is empty. Name the action of every event, or remove the event.")
        rows = self._in_cases(rows)
        labels = self._find_labels(rows, known_goals)
        self.goals = sorted(set(labels.values()))
        self._fields = grouping.episode_fields(rows, labels, self._find_candidates(rows, known_goals), self.notes)
        check_goal_count(len(self.goals), f"The column of goals in {self._layouts[0].path}")

        rows = rows.drop(columns=["goal", "subject", "candidates", PROBLEM, "file"], errors="ignore")
        events = self._in_order(self._without_unfinished(rows))
        self._actions, vocabulary = events["action"].factorize(sort=True)
        self._vocabulary = tuple(vocabulary)
        self._times = events["time"].to_numpy() if "time" in events else None
        self._events = grouping.rows_by_name(events)
        if len(self._events) == len(events):
            self.notes.append("Every case has a single event. Check that data.columns.case names the cases.")
        if doubtful := sorted({*self.goals, *self._vocabulary} & set(MISSING)):
            self.notes.append(f"Read {listed(doubtful)} as the name of a goal or an action, and not as an empty cell.")
        self.notes = list(dict.fromkeys(self.notes))  # Each file of a folder may have added the same note.

    def __iter__(self) -> Iterator[Trajectory]:
        for name, events in self._events.items():
            actions, fields = self._actions[events], self._fields[name]
            times = None if self._times is None else self._times[events]
            yield Trajectory(None, actions=actions, times=times, vocabulary=self._vocabulary, name=name, **fields)

    def _read_file(self, path: Path, given: Columns) -> tuple[Layout, pd.DataFrame]:
        layout, table = (read_xes if is_xes(path) else read_table)(path, given, self.notes)
        self._layouts.append(Layout.of_headings(path, layout.header))  # The whole layout holds the file's content.
        return layout, table

    def _in_cases(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows under the final names of their cases, with their times as numbers in the column `time`."""
        rows["track"] = one_spelling(rows["track"], "cases", self.notes)
        if row := first_record(rows, rows["track"] == ""):
            raise row.error("its case is empty. Name the case in every row, or remove the row.")
        rows = grouping.with_problems(rows)
        has_traces = any(is_xes(layout.path) for layout in self._layouts)  # A trace is always one whole case.
        if "subject" in rows:
            self._check_subjects(rows, has_traces)
            rows = grouping.with_subjects(rows, self.notes)
        has_shared_names = len(rows.drop_duplicates(["track", "file"])) > rows["track"].nunique()
        if has_shared_names and (has_traces or grouping.files_reuse_names(self._with_times(rows))):
            rows = grouping.with_names_by_file(rows, self.notes)
        return self._with_times(rows)

    def _check_subjects(self, rows: pd.DataFrame, has_traces: bool) -> None:
        """Subjects may reuse the names of cases. But a column that says who handled each event must split no case."""
        layout, heading = self._layouts[0], self._data.columns.get("subject")
        is_named = layout.find("subject", "case:subject") if heading is None else "resource" not in folded(str(heading))
        if (has_traces or not is_named) and varies(rows.assign(track=rows["file"] + "/" + rows["track"]), "subject"):
            raise UserError(
                f"{layout.path}: the column that is taken for the subjects changes within a case. If it says who "
                "handled each event, say data.columns.subject=null. If each subject has cases of their own, "
                f"name that column with data.columns.subject=NAME. The columns: {layout.headings}."
            )

    def _with_times(self, rows: pd.DataFrame) -> pd.DataFrame:
        data = self._data
        if "t" not in rows or (is_untimed := has_no_value(rows["t"])).all():
            if data.time_format is not None:
                raise UserError("data.time_format has no effect without times. Name their column as data.columns.t.")
            if "t" not in data.columns:
                check_dates_agree(rows)
            return rows
        if row := first_record(rows, is_untimed):
            raise row.error(f"this event has no time, and others have one. Add it. {KEEP_ORDER}")
        return rows.assign(time=times_of(rows, data).values).drop(columns="t")

    def _find_labels(self, rows: pd.DataFrame, known: Sequence[str]) -> dict[str, str]:
        if "goal" not in rows:
            fix = f"If each file is named after its goal, say data.columns.goal={FILE_NAME}."
            raise UserError(f"{missing_column(self._layouts[0], 'goal', 'goal')} {fix}")
        rows = rows.assign(goal=one_spelling(rows["goal"], "goals", self.notes, known))
        # A word such as NA is a goal, unless the log has it in the rows that do not repeat their case's goal.
        is_blank = rows["goal"].isin(MISSING)
        fillers = rows["goal"][is_blank & rows["track"].isin(rows["track"][~is_blank].unique())].unique()
        labels = grouping.value_of_each_track(rows, "goal", str, blanks={"", *fillers})
        if row := first_record(rows, is_unlabelled := ~rows["track"].isin(list(labels))):
            others = rows["track"][is_unlabelled].nunique() - 1
            likewise = f" The same holds for {counted(others, 'more case')}." if others else ""
            raise row.error(f"case {row['track']!r} has no goal. Give it one, or remove the case.{likewise}")
        return labels

    def _find_candidates(self, rows: pd.DataFrame, known: Sequence[str]) -> dict[str, tuple[str, ...]]:
        """Adds to `goals` the candidates that no case pursues."""
        goals = sorted({*self.goals, *known})
        by_text = {folded(goal): goal for goal in goals} | {goal: goal for goal in goals}
        read = functools.partial(_read_candidates, by_text)
        candidates = grouping.value_of_each_track(rows, "candidates", read, blanks=set(MISSING) - set(goals))
        if unpursued := sorted({goal for own in candidates.values() for goal in own} - set(self.goals)):
            self.notes.append(f"These candidates are the goal of no case: {listed(unpursued)}.")
            self.goals = sorted([*self.goals, *unpursued])
        return candidates

    def _without_unfinished(self, rows: pd.DataFrame) -> pd.DataFrame:
        """An action that is logged when it starts and again when it completes counts once, at its completion."""
        if "lifecycle" not in rows:
            return rows
        stages = rows.pop("lifecycle").str.lower()
        completes = (stages == "complete").groupby([rows["track"], rows["action"]]).transform("any")
        if count := int((is_repeat := stages.isin(_UNFINISHED) & completes).sum()):
            self.notes.append(
                f"Left out {counted(count, 'event')} that only led up to an action's completion, such as its start. "
                "To keep them, say data.columns.lifecycle=null."
            )
        return rows[~is_repeat]

    def _in_order(self, events: pd.DataFrame) -> pd.DataFrame:
        """Times count from each case's first event, since the date may tell the goal. Ties keep the rows' order."""
        if "time" not in events:
            return events
        times = events.groupby("track")["time"]
        if unsorted := sorted(events["track"][times.diff() < 0].unique(), key=natural_order):
            self.notes.append(f"Sorted the events of {counted(len(unsorted), 'case')} by time: {listed(unsorted)}.")
            if tied := int(events[events["track"].isin(unsorted)].duplicated(["track", "time"], keep=False).sum()):
                self.notes.append(
                    f"{tied:,} events of those cases share their time with another, and keep the order of their rows, "
                    "which may be wrong. If a column numbers the events, name it as data.columns.t."
                )
        return events.assign(time=events["time"] - times.transform("min")).sort_values("time", kind="stable")


def _read_candidates(by_text: Mapping[str, str], text: str) -> tuple[str, ...]:
    """The names are split at |, or else at spaces. Only a list with | may add a goal, as a name may hold spaces."""

    def find(name: str) -> str | None:
        return by_text.get(name) or by_text.get(folded(name)) or by_text.get(name.removesuffix(".0"))

    text = tidy(text)
    names = [text] if find(text) else list(filter(None, map(tidy, text.split("|" if "|" in text else None))))
    if "|" not in text and (unknown := [name for name in names if not find(name)]):
        raise ValueError(
            f"the candidate {unknown[0]!r} is the goal of no case.{did_you_mean(unknown[0], by_text.values())} "
            "If it is right, or if names hold spaces, put | between the candidates."
        )
    return tuple(sorted({find(name) or name for name in names} or set(by_text.values())))
