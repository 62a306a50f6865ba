"""All the numbers of a report, computed from its runs before any file is written."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from gr_runner.errors import UserError, did_you_mean
from gr_runner.report.analysis import estimates
from gr_runner.report.analysis.ceiling import Oracles
from gr_runner.report.analysis.contest import Contest
from gr_runner.report.analysis.grouping import PAIR, Group, Pair, comparable_pairs, group_runs
from gr_runner.report.analysis.levels import trends
from gr_runner.report.analysis.metrics import (
    ACCURACIES,
    CALIBRATION,
    CEILING_SHARE,
    CHANCE,
    DETAILS,
    OF_KEPT_EPISODES,
    PROBLEM_MEASURES,
    choose_metrics,
    has_rejections,
    kind_of,
)
from gr_runner.report.analysis.people import studies_of
from gr_runner.report.analysis.requested import groups_with_pairs, pooled_keys, with_modes, with_pair_names
from gr_runner.report.loading.queries import count_failures
from gr_runner.report.loading.runs import (
    ALL_VIEWS,
    PARTIAL_VIEWS,
    ExcludedRun,
    StoredRun,
    View,
    accuracy_of,
    is_fraction,
    metric_suffix,
)
from gr_runner.tools.stats import Estimate

BASELINES = ("nearest_goal", "majority", "chance")
STEP_COUNTS = ("steps_seen", "single_step")
MOST_DECIMALS = 9


@dataclass(frozen=True)
class ReportOptions:
    """The flags of `gr-runner report`."""

    pool: Sequence[str] = ()
    metrics: Sequence[str] = ()
    views: Sequence[str] = ()
    names: Sequence[str] = ()
    compare: str | None = None
    title: str | None = None
    rows: Sequence[str] = ()
    columns: Sequence[str] = ()
    focus: str | None = None
    width: str | None = None
    decimals: int | None = None
    latex_labels: bool = False

    def __post_init__(self) -> None:
        if self.width not in (None, "column", "page"):
            raise UserError(f"--width {self.width}: give column or page.")
        if self.decimals not in (None, *range(MOST_DECIMALS + 1)):
            raise UserError(f"--decimals {self.decimals}: give a whole number from 0 to {MOST_DECIMALS}.")
        is_for_paper = self.width or self.decimals is not None or self.latex_labels
        if is_for_paper and not (self.rows or self.columns or self.focus):
            raise UserError("--width, --decimals and --latex-labels shape a paper's table. Add --rows or --columns.")


class Findings:
    """The groups of the runs, and the estimates for each group and each pair of groups.

    Attributes:
        unfinished: The jobs that gave no results. `excluded` also has repeats, and the seeds that a group lacks.
        metrics, views: The columns of the main tables.
        paper_metrics: What a paper's table and comparisons show. A view is there as the name of its accuracy.
        means, interquartile_means: By group and metric.
        accuracies, baselines: By group and view. `baselines` then has the accuracy of each baseline, by its name.
        step_counts: Like `baselines`, with the `STEP_COUNTS` that the group's runs have.
        ceilings: By contender, where the contest is about an accuracy and the oracle answered the same queries.
        differences: By pair and metric. `accuracy_differences` is by pair and view.
        calibration_errors: By contender, where the contest is about accuracy.
        has_failures: Whether some outside method left a query without an answer.
    """

    def __init__(self, runs: Sequence[StoredRun], excluded: list[ExcludedRun], options: ReportOptions) -> None:
        self.excluded, self.options = excluded, options
        self.unfinished = list(excluded)
        runs = with_modes(with_pair_names(runs), options.views)
        shown = [*options.rows, *options.columns, options.compare or ""]
        self.pooled = pooled_keys(runs, options.pool, shown, bool(options.focus))
        self.groups = group_runs(runs, self.pooled, excluded)
        if PAIR in shown:
            self.groups = groups_with_pairs(self.groups)
        self.runs = [run for group in self.groups for run in group.runs]
        self.metrics = choose_metrics(self.groups, options.metrics)
        self.views = _choose_views(runs, options.views)
        self.contest = Contest(self.groups, options.metrics, options.compare)
        self.paper_metrics = self._paper_metrics()
        if options.rows or options.columns:
            self.metrics = list(self.paper_metrics)
        self.trends = list(trends(self.groups, self.contest))
        self.studies = studies_of(self.groups, self.contest)
        self.has_failures = count_failures(self.runs) > 0
        is_about_accuracy = self.contest.metric.startswith("recognition/accuracy/")
        self.oracles = Oracles(self.runs if is_about_accuracy else (), self.contest.metric)
        self.ceilings = {each: its for each in self.contest.means if (its := self.oracles.ceiling_of(each.strata))}
        self.metrics += [CEILING_SHARE] if self.ceilings else []

        self.means: dict[Group, dict[str, Estimate]] = {}
        self.interquartile_means: dict[Group, dict[str, Estimate]] = {}
        self.accuracies: dict[Group, dict[View, Estimate]] = {}
        self.baselines: dict[Group, dict[View, dict[str, float]]] = {}
        self.step_counts: dict[Group, dict[View, dict[str, float]]] = {}
        for group in self.groups:
            self._add_means(group)
            self._add_accuracies(group)

        self.pairs, self.keys_of_many_values = comparable_pairs(self.groups)
        self.differences: dict[Pair, dict[str, Estimate]] = {}
        self.accuracy_differences: dict[Pair, dict[View, Estimate]] = {}
        for pair in self.pairs:
            self._add_differences(pair)

        self.calibration_errors = {
            contender: error
            for contender in (self.contest.means if self.contest.metric in ACCURACIES else ())
            for error in estimates.means(contender.strata, [CALIBRATION]).values()
        }

    def better(self, metric: str) -> int:
        """1 if a table marks the highest value of the metric, -1 if the lowest, and 0 if it marks none."""
        if metric in OF_KEPT_EPISODES and has_rejections(self.groups):
            return 0
        return 0 if metric in PROBLEM_MEASURES and metric not in self.options.metrics else kind_of(metric).better

    def runs_with(self, values: Mapping[str, str]) -> list[StoredRun]:
        """The runs of the groups that have these values, such as a contender's."""
        return [run for group in self.groups if values.items() <= group.values.items() for run in group.runs]

    def steps_in(self, view: View, groups: Iterable[Group], name: str = "steps_seen") -> list[float]:
        """One of the `STEP_COUNTS` of each group that has it, if the view is a fraction of an episode."""
        counts = [self.step_counts[group].get(view, {}) for group in groups if is_fraction(view)]
        return [each[name] for each in counts if name in each]

    def _paper_metrics(self) -> list[str]:
        options, axes = self.options, [*self.options.rows, *self.options.columns]
        if options.views or options.metrics:
            return list(dict.fromkeys([*(map(accuracy_of, self.views) if options.views else ()), *options.metrics]))
        if "view" in axes and self.views:
            return [accuracy_of(view) for view in self.views if view[1]]
        return list(self.metrics) if "metric" in axes else [self.contest.metric]

    def _add_means(self, group: Group) -> None:
        means = self.means[group] = estimates.means(group.strata, [*self.metrics, *DETAILS])
        self.interquartile_means[group] = {
            metric: estimates.interquartile_mean(group.strata, metric, mean) for metric, mean in means.items()
        }
        if not group.is_oracle and (ceiling := self.oracles.ceiling_of(group.strata)) and ceiling.share:
            means[CEILING_SHARE] = ceiling.share

    def _add_accuracies(self, group: Group) -> None:
        views = _shared_views(group.runs)
        others = [_view_metric(name, view) for view in views for name in (*BASELINES, *STEP_COUNTS)]
        means = estimates.means(group.strata, [*map(accuracy_of, views), *others])
        self.accuracies[group] = {view: means[accuracy_of(view)] for view in views}

        def of_all_runs(names: Sequence[str], view: View) -> dict[str, float]:
            found = {name: means.get(_view_metric(name, view)) for name in names}
            return {name: mean.value for name, mean in found.items() if mean and mean.n == len(group.runs)}

        self.baselines[group] = {view: of_all_runs(BASELINES, view) for view in views}
        self.step_counts[group] = {view: of_all_runs(STEP_COUNTS, view) for view in views}

    def _add_differences(self, pair: Pair) -> None:
        """Recognizers are compared only on identical episodes. Two different methods are compared only in accuracy."""
        views = _shared_views([*pair.one.runs, *pair.other.runs])
        metrics = [] if pair.key == "recognizer.name" else self.metrics
        wanted = [*metrics, *map(accuracy_of, views)]
        found = estimates.differences(pair.one.strata, pair.other.strata, wanted, same_data=pair.is_of_recognizers)
        self.differences[pair] = {metric: found[metric] for metric in metrics if metric in found}
        self.accuracy_differences[pair] = {
            view: found[accuracy_of(view)] for view in views if accuracy_of(view) in found
        }


def _view_metric(name: str, view: View) -> str:
    return CHANCE if name == "chance" else f"recognition/{name}/{metric_suffix(view)}"


def _shared_views(runs: Sequence[StoredRun]) -> list[View]:
    shared = set(runs[0].views).intersection(*(run.views for run in runs))
    return [view for view in runs[0].views if view in shared]


def _choose_views(runs: Sequence[StoredRun], wanted: Sequence[str]) -> list[View]:
    """The views that `--view` chose, or else all of them, with the two aggregates first."""
    present = {metric_suffix(view): view for run in runs for view in run.views}
    if unknown := [name for name in wanted if name not in present]:
        raise UserError(
            f"--view {unknown[0]}: no run has it. Write it as prefix/50 or prefix.{did_you_mean(unknown[0], present)}"
        )
    chosen = [present[name] for name in dict.fromkeys(wanted)]
    return chosen or sorted(present.values(), key=lambda view: (view != PARTIAL_VIEWS, view != ALL_VIEWS))
