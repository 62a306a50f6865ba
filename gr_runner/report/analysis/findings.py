"""All that a report finds in its runs, before any of it is written."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from gr_runner.errors import UserError, did_you_mean
from gr_runner.report.analysis.contest import Contest
from gr_runner.report.analysis.grouping import MOST_LEVELS, group, neighbours
from gr_runner.report.analysis.levels import trends
from gr_runner.report.analysis.metrics import (
    ACCURACIES,
    DETAILS,
    OF_KEPT_EPISODES,
    choose_metrics,
    has_rejections,
    headline_views,
)
from gr_runner.report.analysis.variation import described
from gr_runner.report.loading.runs import ALL_VIEWS, PARTIAL_VIEWS, ExcludedRun, StoredRun, View, metric_suffix
from gr_runner.report.rendering import csv_files as tables
from gr_runner.report.rendering.charts import Figures
from gr_runner.report.rendering.csv_files import Record
from gr_runner.report.rendering.formats import Table
from gr_runner.report.rendering.names import Names, given_names
from gr_runner.report.rendering.sentences import verdict_of
from gr_runner.report.rendering.shapes import Chart
from gr_runner.report.rendering.tables import Layouts


@dataclass(frozen=True)
class ReportOptions:
    """How to present it: the flags of `gr-runner report` with these names."""

    pool: Sequence[str] = ()
    metrics: Sequence[str] = ()
    views: Sequence[str] = ()
    names: Sequence[str] = ()
    compare: str | None = None
    title: str | None = None


class Findings:
    def __init__(
        self,
        runs: Sequence[StoredRun],
        problems: list[ExcludedRun],
        pool: Sequence[str],
        wanted: Sequence[str],
        wishes: ReportOptions,
    ) -> None:
        self.problems, self.pool, self.wanted, self.wishes = problems, pool, wanted, wishes
        self.groups = groups = group(runs, pool, problems)
        self.runs = [run for each in groups for run in each.runs]
        self.warnings = Counter(warning for run in self.runs for warning in dict.fromkeys(run.summary.warnings))
        """With the number of runs that gave each."""
        metrics, self.views = choose_metrics(groups, wanted), _choose_views(runs, wishes.views)
        self.given_names = given_names(wishes.names, groups)
        self.contest = contest = Contest(groups, wanted, wishes.compare)
        by_interest = sorted(
            metrics, key=lambda name: (name != contest.metric, name in ACCURACIES, not name.startswith("recognition/"))
        )
        self.metrics = metrics if wanted else by_interest
        """In the order of a table's columns."""
        self.names = Names(groups, self.given_names)
        self.verdict = verdict_of(contest, self.names)
        self.basis = described([runs for each in groups for runs in each.strata.values()])
        if has_rejections(groups) and set(metrics) & set(OF_KEPT_EPISODES):
            self.basis += " Mean return, lengths and suboptimality leave out the attempts that failed."
        self.baseline_views = self.names.view(headline_views(groups))
        self.pairs, crowded_keys = neighbours(groups)
        self.pairs_note = "".join(
            f" {self.names.key(key)} has over {MOST_LEVELS} values, so each is compared only with the first."
            for key in crowded_keys
        ).strip()
        self.trends = list(trends(groups, contest))
        self.records: dict[str, list[Record]] = {
            "results": list(tables.aggregates(groups, metrics)),
            "recognition": list(tables.recognition(groups)),
            "recognition_details": list(tables.aggregates(groups, DETAILS)),
            **tables.differences(self.pairs, metrics),
            "ranking": list(tables.ranking(contest)),
            "levels": list(tables.levels(self.trends, contest.metric)),
            "runs": [
                {"group": each.label, "seed": run.seed[0], "train.seed": run.seed[1], **run.summary.metrics}
                for each in groups
                for run in each.runs
            ],
            "problems": [dataclasses.asdict(problem) for problem in problems],
        }
        """By the name of their CSV file."""

    def tables(self, names: Names) -> dict[str, Table]:
        """By the name of their LaTeX file."""
        layouts, records, chosen = Layouts(self.groups, self.contest, names), self.records, self.wanted
        of_recognizers = [pair for pair in self.pairs if pair.key.startswith("recognizer.")]
        others = [pair for pair in self.pairs if not pair.key.startswith("recognizer.")]
        by_fraction = records["differences_by_fraction"]
        shown = {
            "ranking": layouts.ranking(records["ranking"]),
            "results": layouts.means(records["results"], self.metrics, kept=chosen),
            "interquartile_means": layouts.means(records["results"], self.metrics, "iqm", kept=chosen),
            "recognition": layouts.accuracies(records["recognition"], self.views, not self.wishes.views),
            "recognition_details": layouts.means(records["recognition_details"], DETAILS),
            "differences": layouts.differences(records["differences"], self.pairs, self.metrics),
            "recognizer_differences": layouts.view_differences(by_fraction, of_recognizers, self.views),
            "differences_by_fraction": layouts.view_differences(by_fraction, others, self.views),
            "losses": layouts.losses(),
        }
        return {name: table for name, table in shown.items() if table.rows}

    def charts(self) -> dict[str, Chart]:
        """By the name of their files."""
        figures = Figures(self.groups, self.contest, self.names)
        drawn = {
            "lead": figures.lead(self.records["recognition"]),
            "levels": figures.levels(self.trends),
            "accuracy": figures.accuracy(self.records["recognition"]),
            "intervals": figures.intervals(self.records["results"], self.metrics),
            "learning_curves": figures.learning_curves(),
        }
        return {name: chart for name, chart in drawn.items() if chart}


def _choose_views(runs: Sequence[StoredRun], wanted: Sequence[str]) -> list[View]:
    present = {metric_suffix(view): view for run in runs for view in run.views}
    if unknown := [place for place in wanted if place not in present]:
        raise UserError(
            f"--view {unknown[0]}: no run has it. Write it as prefix/50.{did_you_mean(unknown[0], present)}"
        )
    return [present[place] for place in dict.fromkeys(wanted)] or sorted(
        present.values(), key=lambda view: (view != PARTIAL_VIEWS, view != ALL_VIEWS)
    )
