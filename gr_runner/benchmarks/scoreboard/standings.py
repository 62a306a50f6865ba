"""The scores of a benchmark's parts and of their means, beside the published ones, and who leads."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from gr_runner.benchmarks.index import BenchmarkIndex
from gr_runner.benchmarks.record import SELECTED, TEST, TUNING, WHOLE, Published
from gr_runner.benchmarks.scoreboard.loading import load
from gr_runner.benchmarks.scoreboard.scores import CORRELATION, TOTALS, Score, Scores
from gr_runner.report.analysis.metrics import kind_of

NEAR = {"hit_rate": "near_hit_rate", "spread": "near_spread"}


class Duel(NamedTuple):
    """The leader against one rival, on the parts that both have a score for."""

    rival: str
    parts: Sequence[str]
    lead: Score
    scores: list[Score]
    """The leader's and the rival's."""


class Standings:
    """A *scope* is what a score is over: a part, or a mean over parts such as `test`.

    Attributes:
        scopes: The parts of each scope, whether they ran or not.
        parts, means: The names of the parts that ran, and of the means that these make up.
        shown_means: One name for each distinct mean, with the one that decides first.
        shown_metrics: The columns of the tables. The CSV file has a few more.
        contests: For each of `shown_means`, the leader and its duels.
        run: By scope, recognizer and metric, the scores that exist. The recognizers are in the order of their rank.
    """

    def __init__(self, folder: Path) -> None:
        self.index = index = BenchmarkIndex.read(folder)
        self.benchmark = benchmark = index.benchmark
        tables, self.failed_jobs = load(folder, index)
        self.scores = Scores(tables)
        self.metric: str = benchmark.metrics[0]
        self.recognizers = list(dict.fromkeys(entry.recognizer for entry in index.entries))
        self.has_changes = bool(index.changed_parts or index.changed_settings)

        names, started = [part.name for part in benchmark.parts], {entry.part for entry in index.entries}
        self._tuning = [part.name for part in benchmark.parts if part.is_tuning]
        test = [name for name in names if name not in self._tuning]
        means = {WHOLE: test if benchmark.whole_is_test else names, TEST: test, TUNING: self._tuning}
        self.parts = [name for name in names if name in started]
        self.means = [mean for mean, parts in means.items() if parts and started.issuperset(parts)]
        if started.difference(*(means[mean] for mean in self.means)):
            means[SELECTED] = self.parts
            self.means.append(SELECTED)
        self.scopes = means | {name: [name] for name in names}

        published = {scope for row in benchmark.published for scope in row.values}
        first = [WHOLE, TEST] if WHOLE in published and TEST not in published else [TEST, WHOLE]
        ordered = [mean for mean in (*first, SELECTED, TUNING) if mean in self.means]
        self.shown_means = [mean for mean in ordered if mean == self._same_as(mean)[0]]

        given: list[str] = [
            metric for row in benchmark.published for values in row.values.values() for metric in values
        ]
        given += NEAR.values() if "spread" in given else []
        self.shown_metrics = list(dict.fromkeys([self.metric, *TOTALS, *benchmark.metrics, *given]))
        self._metrics = dict.fromkeys([*self.shown_metrics, "accuracy", *NEAR, *NEAR.values(), "calibration_error"])
        self.run = {scope: self._ranked(self.scopes[scope]) for scope in (*self.means, *self.parts)}
        self.contests = {scope: self._contest(scope) for scope in self.shown_means}

    def _same_as(self, scope: str) -> list[str]:
        """The means over exactly the parts of this scope."""
        return [mean for mean in (WHOLE, TEST, TUNING, SELECTED) if self.scopes.get(mean) == self.scopes[scope]]

    def _ranked(self, parts: Sequence[str]) -> dict[str, dict[str, Score]]:
        rows = {
            name: {metric: score for metric in self._metrics if (score := self.scores.score(name, parts, metric))}
            for name in self.recognizers
        }
        return dict(sorted(rows.items(), key=lambda row: -self.merit(row[1])))

    def merit(self, scores: dict[str, Score]) -> float:
        """The deciding metric, signed so that more is better."""
        return kind_of(self.metric).better * scores[self.metric].value if self.metric in scores else float("-inf")

    def role(self, scope: str) -> str:
        """`tuning` or `test`, or empty for a mean over parts of both kinds."""
        roles = {TUNING if part in self._tuning else TEST for part in self.scopes[scope]}
        return roles.pop() if len(roles) == 1 else ""

    def published(self, scope: str) -> list[tuple[Published, dict[str, Score]]]:
        """The rows with figures for this scope, the best first. A mean that a row lacks is taken over its parts."""
        rows, parts = [], self.scopes[scope]
        for row in self.benchmark.published:
            values: dict[str, float] = {}
            if parts and not self.index.changed_parts:
                by_part = [row.values.get(part, {}) for part in parts]
                shared = [metric for metric in by_part[0] if all(metric in each for each in by_part)]
                averaged = [metric for metric in shared if metric != CORRELATION or len(parts) == 1]
                values |= {metric: fmean(each[metric] for each in by_part) for metric in averaged}
            for name in (*self._same_as(scope), scope):
                values.update(row.values.get(name, {}).items())
            if values:
                rows.append((row, {metric: Score(value) for metric, value in values.items()}))
        return sorted(rows, key=lambda row: -self.merit(row[1]))

    def _contest(self, scope: str) -> tuple[str, list[Duel]]:
        """The recognizer with a score on the most parts, or of several the best, and its duels in the order of rank."""
        rows = self.run[scope]
        own = {name: self.scores.parts_with(name, self.scopes[scope], self.metric) for name in rows}
        leader, duels = max(rows, key=lambda name: len(own[name])), []
        for rival in rows:
            shared = [part for part in own[leader] if part in own[rival] and rival != leader]
            pair = [score for name in (leader, rival) if (score := self.scores.score(name, shared, self.metric))]
            if len(pair) == 2:
                duels.append(Duel(rival, shared, self.scores.lead(leader, rival, shared, self.metric), pair))
        return leader, duels
