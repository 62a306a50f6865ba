"""Lays a scoreboard out as sentences and tables of plain text, which each format then renders."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from gr_runner.benchmarks.record import TEST, TUNING
from gr_runner.benchmarks.scoreboard import sentences
from gr_runner.benchmarks.scoreboard.scores import TOTALS, Score
from gr_runner.benchmarks.scoreboard.sentences import DECIMALS, figure, scope_title, title
from gr_runner.benchmarks.scoreboard.standings import Standings
from gr_runner.benchmarks.scoreboard.verdicts import verdict_on
from gr_runner.errors import shortened
from gr_runner.report.analysis.grouping import natural_order
from gr_runner.report.loading.runs import NO_VALUE
from gr_runner.report.rendering.tables import Table
from gr_runner.tools.console import counted, number

_MOST_COLUMNS = 7  # Of numbers with intervals, in a window 780 pixels wide.
_MOST_CAUSES = 20
_LONGEST_CAUSE = 400


class Section(NamedTuple):
    title: str
    paragraphs: Sequence[str]
    tables: Sequence[Table] = ()


class Page:
    """With `is_narrow`, for paper and terminals, only the deciding metric's means and the leads have intervals.

    Attributes:
        changes: How the run departed from the benchmark. It comes first.
        summary: The sections that a terminal shows too.
    """

    def __init__(self, standings: Standings, is_narrow: bool = False) -> None:
        self._standings, self._is_narrow = standings, is_narrow
        benchmark, means = standings.benchmark, standings.shown_means
        self.title, self.changes = f"{benchmark.title} ({standings.index.name})", sentences.changes(standings)
        self._deciding = [mean for mean in means if mean != TUNING] or means
        self.verdicts = [verdict_on(standings, mean) for mean in self._deciding]
        self._failed = Counter((job.entry.recognizer, job.entry.part) for job in standings.failed_jobs)
        self.failures = self._failure_notice()
        self.key = f"Brackets hold 95% intervals over the independent units. A unit is one {benchmark.unit}."

        published = [f"{row.method}: {sentences.citation(row)}" for row in benchmark.published]
        sources = [Section("Published rows", ["These were not run here.", *published])] if published else []
        rankings = list(map(self._ranking, means))
        self.summary = [*rankings[: len(self._deciding)], *sources]
        details = [*rankings, *self._leads(), *self._by_level(), *self._by_part(), *self._failed_jobs(), *sources]
        terms = sentences.terms(standings)
        self.sections = [*details, Section("Protocol and data", sentences.about(standings)), Section("Terms", terms)]

    def _failure_notice(self) -> str:
        standings, notices = self._standings, []
        if self._failed:
            names = ", ".join(dict.fromkeys(name for name, _ in self._failed))
            jobs = counted(self._failed.total(), "job")
            notices.append(f"{jobs} of {names} failed. A recognizer gets no mean that would lack one of its jobs.")
        by_part = (row for part in standings.parts for row in standings.run[part].items())
        if names := ", ".join(dict.fromkeys(name for name, row in by_part if row and row["failures"].value)):
            notices.append(f"Some queries got no answer from {names}, and count as wrong.")
        return " ".join(notices)

    def _rows(self, scope: str) -> dict[str, dict[str, Score]]:
        published = {f"{row.method} (published)": values for row, values in self._standings.published(scope)}
        return self._standings.run[scope] | published

    def _best(self, rows: Mapping[str, dict[str, Score]]) -> set[str]:
        """A published row does not compete with a run that departed from the benchmark."""
        standings, metric = self._standings, self._standings.metric
        names = [name for name in rows if name in standings.recognizers or not standings.has_changes]
        merits = {name: round(standings.merit(rows[name]), DECIMALS) for name in names if metric in rows[name]}
        return {name for name, merit in merits.items() if merit == max(merits.values()) and len(merits) > 1}

    def _cell(self, scores: Mapping[str, Score], metric: str, with_interval: bool = False) -> str:
        if metric not in scores:
            return NO_VALUE
        if metric in TOTALS:
            return number(scores[metric].value) if metric == "seconds" else f"{round(scores[metric].value, 1):,.9g}"
        return figure(scores[metric], with_interval or not self._is_narrow)

    def _ranking(self, scope: str) -> Section:
        """Time and failures stand beside the deciding metric. If the other metrics do not fit, they follow below."""
        standings, rows, parts = self._standings, self._rows(scope), self._standings.scopes[scope]

        def columns_of(metrics: Sequence[str]) -> dict[str, dict[str, str]]:
            return {
                title(metric): {name: self._cell(row, metric, metric == standings.metric) for name, row in rows.items()}
                for metric in metrics
                if metric == standings.metric or any(metric in row for row in rows.values())
            }

        main = columns_of([standings.metric, *TOTALS])
        if not all(standings.run[scope].values()):
            finished = {name: sum(bool(standings.run[part][name]) for part in parts) for name in standings.recognizers}
            main["parts finished"] = {name: f"{count}/{len(parts)}" for name, count in finished.items()}
            main["failed jobs"] = {name: str(sum(self._failed[name, part] for part in parts)) for name in finished}
        columns = main | columns_of(standings.shown_metrics)
        cells = [[name, *(column.get(name, NO_VALUE) for column in columns.values())] for name in rows]
        best = frozenset((list(rows).index(name), title(standings.metric)) for name in self._best(rows))
        table = Table(["recognizer", *columns], cells, 1, best)
        tables = _split(table, 1, len(main) + 1) if len(columns) > _MOST_COLUMNS else [table]
        tables = [replace(each, rows=[row for row in each.rows if set(row[1:]) != {NO_VALUE}]) for each in tables]
        return Section(f"Scores on {scope_title(standings, scope)}", [], [each for each in tables if each.rows])

    def _leads(self) -> Iterator[Section]:
        standings = self._standings
        for scope in self._deciding:
            leader, duels = standings.contests[scope]
            rows = [
                [rival, figure(lead), str(len(parts)), *(figure(score, with_interval=False) for score in scores)]
                for rival, parts, lead, scores in duels
            ]
            if rows:
                table = Table(["rival", "lead", "shared parts", "leader there", "rival there"], rows, 1)
                caption = f"The lead of {leader} in {title(standings.metric)}, on the parts that both finished."
                yield Section(f"Leads on {scope_title(standings, scope)}", [caption], [table])

    def _by_level(self) -> Iterator[Section]:
        standings, metric = self._standings, self._standings.metric
        levels = sorted(set().union(*standings.scores.levels.values()), key=lambda level: natural_order([level]))
        by_level = {level: standings.scores.at_level(level) for level in levels if standings.benchmark.level}
        for scope in self._deciding:
            rows = {}
            for level, scores in by_level.items():
                parts = [part for part in standings.scopes[scope] if level in standings.scores.levels.get(part, ())]
                ranked = [name for name, own in standings.run[scope].items() if metric in own]
                if found := {name: {metric: score} for name in ranked if (score := scores.score(name, parts, metric))}:
                    rows[level] = found
            if rows:
                kind, caption = standings.benchmark.level, f"The {title(metric)}, over the parts that have the level."
                yield Section(f"By {kind}, on {scope_title(standings, scope)}", [caption], self._grid("level", rows))

    def _by_part(self) -> Iterator[Section]:
        standings, metric = self._standings, self._standings.metric
        for role in (TEST, TUNING):
            if rows := {part: self._rows(part) for part in standings.parts if standings.role(part) == role}:
                caption = f"The {title(metric)}. scoreboard.csv has each part's other metrics and intervals."
                scores = (each[metric] for row in rows.values() for each in row.values() if metric in each)
                if any(score.is_within_unit for score in scores) and not self._is_narrow:
                    caption += f" A part of a single {standings.benchmark.unit} has an interval over its episodes."
                yield Section(f"{role.capitalize()} parts", [caption], self._grid("part", rows))

    def _grid(self, label: str, rows: Mapping[str, Mapping[str, dict[str, Score]]]) -> list[Table]:
        """The deciding metric, with a column for each recognizer and published method that has it."""
        standings, metric = self._standings, self._standings.metric
        scored = (name for row in rows.values() for name, scores in row.items() if metric in scores)
        names = list(dict.fromkeys([*standings.run[standings.shown_means[0]], *scored]))
        cells = [[key, *(self._cell(row.get(name, {}), metric) for name in names)] for key, row in rows.items()]
        best = frozenset((place, name) for place, row in enumerate(rows.values()) for name in self._best(row))
        table = Table([label, *names], cells, 1, best)
        if self._is_narrow:  # LaTeX splits the table by the width of its text.
            return [table]
        pieces = math.ceil(len(names) / _MOST_COLUMNS)
        return _split(table, *range(1, len(names) + 1, math.ceil(len(names) / pieces)))

    def _failed_jobs(self) -> Iterator[Section]:
        places = defaultdict(list)
        for entry, cause in self._standings.failed_jobs:
            places[entry.recognizer, shortened(cause, _LONGEST_CAUSE)].append(entry.part)
        lines = [
            f"{name}, {counted(len(parts), 'job')} of {', '.join(dict.fromkeys(parts))}. {cause}"
            for (name, cause), parts in places.items()
        ]
        if lines:
            more = ["scoreboard.csv has the other causes."] if len(lines) > _MOST_CAUSES else []
            yield Section("Failed jobs", [*lines[:_MOST_CAUSES], *more])


def _split(table: Table, *starts: int) -> list[Table]:
    """A table that begins at each of these columns."""
    return [table.with_columns(range(*ends)) for ends in itertools.pairwise([*starts, len(table.header)])]
