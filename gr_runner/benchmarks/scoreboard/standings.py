"""Which means a benchmark's run has, how the recognizers rank in each, and what was published for the same parts."""

import math
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from gr_runner.benchmarks.index import BenchmarkIndex
from gr_runner.benchmarks.record import SELECTED, TEST, TUNING, WHOLE, Published
from gr_runner.benchmarks.scoreboard.loading import load
from gr_runner.benchmarks.scoreboard.scores import TOTALS, Parts, Score, Scores
from gr_runner.benchmarks.scoreboard.values import CALIBRATION, CORRELATION
from gr_runner.report.analysis.ceiling import Ceiling
from gr_runner.report.analysis.metrics import kind_of

BEST_GOALS, NEAR_GOALS = ("hit_rate", "spread"), ("near_hit_rate", "near_spread")
"""The hit rate and the spread of two ways to answer with a set of goals."""
CEILING_SHARE = "share_of_ceiling"


class Scope(NamedTuple):
    """What a score is over: one part, or a mean over parts such as `test`."""

    name: str
    parts: Parts
    role: str
    """Whether its parts are `tuning` or `test` parts. Empty if it has both kinds."""
    has_run: bool


class Row(NamedTuple):
    """A recognizer's place in the ranking of a scope."""

    recognizer: str
    parts: Parts
    """The parts of the scope that it has a score on, without those that the leader lacks if they share any."""
    scores: dict[str, Score]
    """By metric, on those parts."""
    is_ranked: bool
    """Whether it is a method, and has the deciding metric over the whole scope."""
    leaders_score: Score | None = None
    leaders_lead: Score | None = None
    """Both are on the row's parts. They are None for the leader, and for a recognizer that cannot be compared."""

    @property
    def is_surely_behind(self) -> bool:
        return self.leaders_lead is not None and self.leaders_lead.low > 0


class PublishedRow(NamedTuple):
    source: Published
    scores: dict[str, Score]

    @property
    def name(self) -> str:
        return f"{self.source.method} (published)"


class Standings:
    """The results in the folder of a benchmark.

    Attributes:
        metric: The one that decides who leads.
        runs, oracles: Each recognizer's finished jobs, and the recognizers that are the oracle, which is never ranked.
        shown_metrics: The columns of the tables. The CSV file has a few more.
        means, parts: The benchmark's scopes, whether they ran or not.
        rankings: For each distinct mean that ran, the recognizers from the leader down, and then the oracle. The mean
            that counts most is first.
    """

    def __init__(self, folder: Path) -> None:
        self.index = index = BenchmarkIndex.read(folder)
        self.benchmark = benchmark = index.benchmark
        tables, self.runs, self.failed_jobs = load(folder, index)
        self.scores = Scores(tables)
        self.recognizers = list(dict.fromkeys(entry.recognizer for entry in index.entries))
        self.oracles = [name for name, runs in self.runs.items() if runs[0].is_oracle]
        self.has_changes = bool(index.changed_parts or index.changed_settings)

        self.metric: str = benchmark.metrics[0]
        published: list[str] = [name for row in benchmark.published for each in row.values.values() for name in each]
        near = NEAR_GOALS if "spread" in published else ()
        self.shown_metrics = list(dict.fromkeys([self.metric, *TOTALS, *benchmark.metrics, *published, *near]))

        self.parts = [self._scope(part.name, (part.name,)) for part in benchmark.parts]
        self.means = self._means()
        self.rankings = {mean: self._ranking(mean) for mean in self._shown_means()}

    def _scope(self, name: str, parts: Parts) -> Scope:
        roles = {TUNING if part.is_tuning else TEST for part in self.benchmark.parts if part.name in parts}
        has_run = {entry.part for entry in self.index.entries}.issuperset(parts)
        return Scope(name, parts, roles.pop() if len(roles) == 1 else "", has_run)

    def _means(self) -> list[Scope]:
        every = tuple(part.name for part in self.parts)
        test, tuning = (tuple(part.name for part in self.parts if part.role == role) for role in (TEST, TUNING))
        named = {WHOLE: test if self.benchmark.whole_is_test else every, TEST: test, TUNING: tuning}
        means = [self._scope(name, parts) for name, parts in named.items() if parts]
        selected = tuple(part.name for part in self.parts if part.has_run)
        if set(selected).difference(*(mean.parts for mean in means if mean.has_run)):
            means.append(self._scope(SELECTED, selected))
        return means

    def _shown_means(self) -> list[Scope]:
        """The test parts count most, unless others have published a figure for the whole and none for those."""
        distinct: dict[Parts, Scope] = {}
        for mean in self.means:
            if mean.has_run:
                distinct.setdefault(mean.parts, mean)
        has_published = {mean.name for mean in self.means if self.published(mean)}
        first = [WHOLE, TEST] if WHOLE in has_published and TEST not in has_published else [TEST, WHOLE]
        return sorted(distinct.values(), key=lambda mean: [*first, SELECTED, TUNING].index(mean.name))

    def scores_of(self, recognizer: str, parts: Parts) -> dict[str, Score]:
        """By metric, the scores that the recognizer has on all of these parts together."""
        metrics = dict.fromkeys([*self.shown_metrics, "accuracy", *BEST_GOALS, *NEAR_GOALS, CALIBRATION])
        scores = {metric: score for metric in metrics if (score := self.scores.score(recognizer, parts, metric))}
        ceiling = None if recognizer in self.oracles else self.ceiling_of(recognizer, parts)
        if ceiling and ceiling.share and ceiling.settings == len(parts):
            scores[CEILING_SHARE] = Score(*ceiling.share, scores["accuracy"].is_within_unit)
        return scores

    def ceiling_of(self, recognizer: str, parts: Parts) -> Ceiling | None:
        """Over those of the parts on which an oracle answered the recognizer's queries, if there are any."""
        metric = self.metric if self.metric.startswith("accuracy") else "accuracy"
        return next(filter(None, (self.scores.ceiling(recognizer, each, parts, metric) for each in self.oracles)), None)

    def merit(self, score: Score | None) -> float:
        """A score in the deciding metric, signed so that more is better."""
        return kind_of(self.metric).better * score.value if score else -math.inf

    def _ranking(self, scope: Scope) -> list[Row]:
        """Recognizers with a score on more parts come first, since a mean over fewer parts may be over easier ones."""
        scores, metric = self.scores, self.metric
        scored = {name: scores.parts_with(name, scope.parts, metric) for name in self.recognizers}
        places = {name: (len(parts), self.merit(scores.score(name, parts, metric))) for name, parts in scored.items()}
        names = sorted(places, key=lambda name: (name not in self.oracles, places[name]), reverse=True)
        leader, rows = names[0], []
        for name in names:
            shared = tuple(part for part in scored[name] if part in scored[leader])
            # Every recognizer that finished a part has its `failures`, even if it does not give the deciding metric.
            parts = shared or scored[name] or scores.parts_with(name, scope.parts, "failures")
            own, leaders = self.scores_of(name, parts), scores.score(leader, parts, metric)
            competes = metric in own and name not in self.oracles
            row = Row(name, parts, own, is_ranked=parts == scope.parts and competes)
            if name != leader and leaders and competes:
                row = row._replace(leaders_score=leaders, leaders_lead=scores.lead(leader, name, parts, metric))
            rows.append(row)
        return rows

    def published(self, scope: Scope) -> list[PublishedRow]:
        """The rows with figures for this scope, the best first."""
        rows = [PublishedRow(source, self._published_scores(source, scope)) for source in self.benchmark.published]
        return sorted((row for row in rows if row.scores), key=lambda row: -self.merit(row.scores.get(self.metric)))

    def _published_scores(self, source: Published, scope: Scope) -> dict[str, Score]:
        """The figures given for exactly these parts, or else the means of those given for each."""
        values: dict[str, float] = {}
        # Parts that the data lack are gone from the record, so a mean over the rest would pass for the whole.
        if {part.name for part in self.parts}.issuperset(self.index.changed_parts):
            by_part = [source.values.get(part, {}) for part in scope.parts]
            for metric in by_part[0]:
                if metric not in (CORRELATION, CALIBRATION) and all(metric in each for each in by_part):
                    values[metric] = fmean(each[metric] for each in by_part)
        for same in (*self.parts, *self.means, scope):
            if same.parts == scope.parts:
                values.update(source.values.get(same.name, {}).items())
        return {metric: Score(value) for metric, value in values.items()}
