"""Lays a scoreboard out as sentences and tables of plain text, which each format then renders."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from gr_runner.benchmarks.record import TEST, TUNING
from gr_runner.benchmarks.scoreboard import sentences
from gr_runner.benchmarks.scoreboard.scores import TOTALS, Score
from gr_runner.benchmarks.scoreboard.sentences import DECIMALS, figure, scope_title, title
from gr_runner.benchmarks.scoreboard.standings import CEILING_SHARE, Row, Scope, Standings
from gr_runner.benchmarks.scoreboard.verdicts import Verdict
from gr_runner.errors import shortened
from gr_runner.report.analysis.grouping import natural_order
from gr_runner.report.loading.runs import NO_VALUE
from gr_runner.report.rendering.equal_terms import CEILING_MARK, given_text
from gr_runner.report.rendering.table import MOST_COLUMNS, Table
from gr_runner.tools.console import counted, number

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
        own_terms: The meanings of the recognizers and the columns, for the glossary.
    """

    def __init__(self, standings: Standings, is_narrow: bool = False) -> None:
        self._standings, self._is_narrow = standings, is_narrow
        self._may_win = set(standings.recognizers).difference(standings.oracles)
        if not standings.has_changes:  # A published row does not compete with a run that departed from the benchmark.
            scopes = (*standings.means, *standings.parts)
            self._may_win |= {row.name for scope in scopes for row in standings.published(scope)}
        self._failed = Counter((job.entry.recognizer, job.entry.part) for job in standings.failed_jobs)
        self.title, self.changes = f"{standings.benchmark.title} ({standings.index.name})", sentences.changes(standings)
        deciding = [mean for mean in standings.rankings if mean.name != TUNING] or list(standings.rankings)
        self.verdicts = [Verdict(standings, mean) for mean in deciding]
        self.failures = self._failure_notice()
        self.key = f"Brackets hold 95% intervals, in which each {standings.benchmark.unit} is one independent unit."

        sources = sentences.sources(standings)
        published = [Section("Published rows", ["These were not run here.", *sources])] if sources else []
        self.summary = [*(section for mean in deciding for section in self._ranking(mean)), *published]
        self.sections = [
            *(section for mean in standings.rankings for section in self._ranking(mean)),
            *self._by_level(deciding),
            *self._by_part(),
            *self._failed_jobs(),
            *published,
            Section("Protocol and data", sentences.about(standings)),
            Section("How the scores are computed", sentences.computation(standings)),
        ]
        self.recognizers = list(map(self._label, standings.recognizers))
        self.own_terms = sentences.own_terms(standings)

    def _failure_notice(self) -> str:
        standings, notices = self._standings, []
        if self._failed:
            names = ", ".join(dict.fromkeys(name for name, _ in self._failed))
            jobs = counted(self._failed.total(), "job")
            notices.append(f"{jobs} of {names} failed. A recognizer has no score on a part where one of its jobs did.")
        unanswered = [
            name
            for name, part in itertools.product(standings.recognizers, standings.parts)
            if (failures := standings.scores.score(name, part.parts, "failures")) and failures.value
        ]
        if names := ", ".join(dict.fromkeys(unanswered)):
            notices.append(f"Some queries got no answer from {names}, and count as wrong.")
        return " ".join(notices)

    def _ranking(self, scope: Scope) -> Iterator[Section]:
        """Means over different parts cannot be compared, so recognizers that lack a part have a table of their own."""
        standings, rows = self._standings, self._standings.rankings[scope]
        where, leader = scope_title(standings, scope), rows[0].recognizer
        published = [Row(row.name, scope.parts, row.scores, is_ranked=False) for row in standings.published(scope)]
        if whole := [row for row in (*rows, *published) if row.parts == scope.parts]:
            best = self._best({row.recognizer: row.scores.get(standings.metric) for row in whole})
            yield Section(f"Scores on {where}", [], self._ranking_tables(scope, whole, best))
        if partial := [row for row in rows if row.parts != scope.parts]:
            caption = (
                f"These recognizers do not fit every part, or failed on some. Each is compared with {leader} on the "
                "parts where both have a score. Rows over different parts cannot be compared with each other."
            )
            yield Section(f"Incomplete scores on {where}", [caption], self._ranking_tables(scope, partial, best=()))

    def _ranking_tables(self, scope: Scope, rows: Sequence[Row], best: Collection[str]) -> list[Table]:
        """Time and failures stand beside the deciding metric. If the other metrics do not fit, they follow below."""
        standings, metric = self._standings, self._standings.metric
        leader, is_partial = standings.rankings[scope][0].recognizer, rows[0].parts != scope.parts
        failed = [sum(self._failed[row.recognizer, part] for part in scope.parts) for row in rows]

        def cells_of(name: str) -> list[str]:
            return [self._cell(row.scores.get(name), name, with_interval=name == metric) for row in rows]

        main = {
            "parts": [f"{len(row.parts)}/{len(scope.parts)}" for row in rows if is_partial],
            title(metric): cells_of(metric),
            f"{leader} on the same parts": [self._cell(row.leaders_score) for row in rows if is_partial],
            f"{leader} leads by": [self._cell(row.leaders_lead, with_interval=True) for row in rows],
            **{title(name): cells_of(name) for name in (CEILING_SHARE, *TOTALS)},
            "failed jobs": [str(count) for count in failed if any(failed)],
        }
        further = {title(name): cells_of(name) for name in standings.shown_metrics}
        columns = {name: cells for name, cells in (main | further).items() if set(cells) - {NO_VALUE}}
        labels = [self._label(row.recognizer) for row in rows]
        cells = [[label, *(each[place] for each in columns.values())] for place, label in enumerate(labels)]
        bold = frozenset((place, title(metric)) for place, row in enumerate(rows) if row.recognizer in best)
        table = Table(["recognizer", *columns], cells, 1, bold)
        tables = table.split_at(1, 1 + len(columns.keys() & main.keys())) if len(columns) > MOST_COLUMNS else [table]
        tables[0] = tables[0].with_given([given_text(standings.runs.get(row.recognizer, ())) for row in rows])
        # A published row may have no figure in one of the two tables. Such rows come last, so none that is bold moves.
        return [replace(each, rows=[row for row in each.rows if set(row[1:]) != {NO_VALUE}]) for each in tables]

    def _label(self, name: str) -> str:
        return name + CEILING_MARK * (name in self._standings.oracles)

    def _with_share_of_parts(self, row: Row, scope: Scope) -> str:
        share = "" if row.parts == scope.parts else f" ({len(row.parts)}/{len(scope.parts)} parts)"
        return self._label(row.recognizer) + share

    def _by_level(self, means: Sequence[Scope]) -> Iterator[Section]:
        standings, metric = self._standings, self._standings.metric
        by_level = standings.scores.by_level() if standings.benchmark.level else {}
        for scope in means if by_level else ():
            columns = {self._with_share_of_parts(row, scope): row for row in standings.rankings[scope] if row.parts}
            rows = {}
            for level in sorted(by_level, key=lambda level: natural_order([level])):
                scores = by_level[level]
                rows[level] = {
                    column: scores.score(row.recognizer, scores.parts_with(row.recognizer, row.parts, metric), metric)
                    for column, row in columns.items()
                }
            if tables := self._grid("level", rows):
                caption = f"The {title(metric)}, over the parts that have the level."
                yield Section(f"By {standings.benchmark.level}, on {scope_title(standings, scope)}", [caption], tables)

    def _by_part(self) -> Iterator[Section]:
        standings, metric = self._standings, self._standings.metric
        names = [row.recognizer for row in next(iter(standings.rankings.values()))]
        for role in (TEST, TUNING):
            rows = {
                part.name: {self._label(name): standings.scores.score(name, part.parts, metric) for name in names}
                | {row.name: row.scores.get(metric) for row in standings.published(part)}
                for part in standings.parts
                if part.has_run and part.role == role
            }
            caption = f"The {title(metric)}. scoreboard.csv has each part's other metrics and intervals."
            if not self._is_narrow and any(
                each and each.is_within_unit for row in rows.values() for each in row.values()
            ):
                caption += f" The interval of a part with one {standings.benchmark.unit} holds only for that one."
            if tables := self._grid("part", rows):
                yield Section(f"{sentences.role_prefix(standings, role)}parts".capitalize(), [caption], tables)

    def _grid(self, label: str, rows: Mapping[str, Mapping[str, Score | None]]) -> list[Table]:
        """Scores in the deciding metric, given by row and column. A column without any is left out."""
        every = dict.fromkeys(name for row in rows.values() for name in row)
        if not (names := [name for name in every if any(row.get(name) for row in rows.values())]):
            return []
        cells = [[key, *(self._cell(row.get(name)) for name in names)] for key, row in rows.items()]
        bold = frozenset((place, name) for place, row in enumerate(rows.values()) for name in self._best(row))
        table = Table([label, *names], cells, 1, bold)
        return [table] if self._is_narrow else table.in_pieces()  # LaTeX splits a table by the width of its text.

    def _best(self, scores: Mapping[str, Score | None]) -> set[str]:
        merit = self._standings.merit
        merits = {name: round(merit(each), DECIMALS) for name, each in scores.items() if each and name in self._may_win}
        return {name for name in merits if merits[name] == max(merits.values()) and len(merits) > 1}

    def _cell(self, score: Score | None, metric: str = "", with_interval: bool = False) -> str:
        if score is None:
            return NO_VALUE
        if metric in TOTALS:
            return number(score.value) if metric == "seconds" else f"{round(score.value, 1):,.9g}"
        return figure(score, with_interval or not self._is_narrow)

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
