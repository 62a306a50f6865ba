"""Choosing the report's charts, and the data in each. `plotting.charts` draws them."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from gr_runner.agents.store.model_store import Curve as TrainingCurve
from gr_runner.config.views import STEPS_MODE
from gr_runner.plotting.charts import GREY, Chart, Curve, CurvePanel, IntervalPanel, Series
from gr_runner.plotting.colours import colour
from gr_runner.report.analysis.findings import Findings
from gr_runner.report.analysis.grouping import Group
from gr_runner.report.analysis.metrics import kind_of
from gr_runner.report.loading.queries import count_failures
from gr_runner.report.loading.runs import View, accuracy_of
from gr_runner.report.rendering.names import Names, steps_text
from gr_runner.storage.results import read_commit_curve, read_curves
from gr_runner.tools import stats

_CURVE_METRICS = ("eval/success_rate", "eval_guided/success_rate", "eval/mean_return", "curiosity/cells_visited")
_BASELINE_DASHES = {"nearest_goal": (6, 3), "majority": (7, 2, 1.5, 2), "chance": (1.5, 2.5)}
_MOST_BANDS, _MOST_PANELS, _MOST_ROWS, _MOST_LEAD_ROWS, _MOST_CURVE_POINTS = 4, 36, 40, 10, 100
_ROWS_ON_A_PAGE = 13  # Even if each has a label of three lines.
_CEILING_COLOUR, _CEILING_DASHES = "#000000", (3, 1.5)
_LEAST_COMMIT_RATE = 0.5  # A recognizer that commits only in the few easiest episodes would look both early and right.
_NO_INTERVAL = (math.nan, math.nan)


class Charts:
    """Builds the charts of a report. A contender has the same colour in all of them."""

    def __init__(self, found: Findings, names: Names) -> None:
        self._found, self._contest, self._names = found, found.contest, names
        self._metric = names.metric(self._contest.metric)
        self._series_by_label: dict[str, Series] = {}
        for contender in filter(None, [self._contest.leader, *self._contest.contenders]):
            self._series(contender.values)

    def by_name(self) -> dict[str, Chart]:
        """The charts that have something to show, by the name of their files."""
        charts = {
            "lead": self._lead(),
            "levels": self._levels(),
            "accuracy": self._accuracy(by_steps=False),
            "accuracy_by_steps": self._accuracy(by_steps=True),
            "earliness": self._earliness(),
            "intervals": self._intervals(),
            "learning_curves": self._learning_curves(),
        }
        return {name: chart for name, chart in charts.items() if chart and chart.panels}

    def _lead(self) -> Chart | None:
        contest = self._contest
        if contest.leader is None:
            return None
        rows: list[tuple[Series, Sequence[float]]]
        if contest.is_balanced:
            title, caption = self._metric, f"Mean {self._metric.removeprefix('mean ')}."
            ranked = sorted(contest.means, key=lambda each: -contest.better * contest.means[each].value)
            rows = [(self._series(each.values), contest.means[each]) for each in ranked]
            ceiling = self._found.ceilings.get(contest.leader)
            if ceiling and contest.is_of_recognizers and ceiling.oracle.n == contest.means[contest.leader].n:
                oracle = next(group for group in self._found.groups if group.is_oracle)
                rows.insert(0, (self._contender(oracle), ceiling.oracle))
            if len(self._found.groups) == 1:
                rows += [
                    (Series(f"baseline: {name}", GREY), (accuracy, *_NO_INTERVAL))
                    for view, baselines in self._found.baselines[self._found.groups[0]].items()
                    for name, accuracy in baselines.items()
                    if accuracy_of(view) == contest.metric
                ]
        else:
            leader = self._series(contest.leader.values).label
            title = f"lead of {leader} in {self._metric}"
            caption = f"By how much {leader} leads each rival, with the settings and seeds that both have."
            rivals = [(self._series(duel.rival.values), duel.lead) for duel in contest.duels]
            rows = [(Series(f"over {rival.label}", rival.colour), lead) for rival, lead in rivals]
        caption += " Bars are 95% intervals."
        if len(rows) > _MOST_LEAD_ROWS:
            caption += f" These are the first {_MOST_LEAD_ROWS} of {len(rows)}."
        return Chart([IntervalPanel(title, rows[:_MOST_LEAD_ROWS], marks_zero=not contest.is_balanced)], [], caption)

    def _levels(self) -> Chart:
        panels = []
        for trend in self._found.trends:
            curves = [
                Curve(self._series(values), [(float(level), *mean[:3]) for level, mean in by_level.items()])
                for values, by_level in trend.lines
            ]
            title, key = self._names.label(trend.panel_values), self._names.key(trend.key)
            panels.append(CurvePanel(title, key, self._metric, curves, kind_of(self._contest.metric).bounds))
        caption = f"Mean {self._metric} by the level of a key. All points of a panel average the same settings."
        return _curve_chart(panels, caption)

    def _intervals(self) -> Chart | None:
        if not 2 <= len(self._found.groups) <= _MOST_ROWS:
            return None
        panels = []
        for metric in self._found.metrics:
            rows = [
                (Series(self._label(group.values, "usual"), self._contender(group).colour), means[metric])
                for group, means in self._found.means.items()
                if metric in means
            ]
            panels.append(IntervalPanel(self._names.metric(metric), rows))
        varying = [panel for panel in panels if len({mean[0] for _, mean in panel.rows}) > 1]
        pieces = [
            panel._replace(rows=panel.rows[first : first + _ROWS_ON_A_PAGE])
            for panel in varying or panels
            for first in range(0, len(panel.rows), _ROWS_ON_A_PAGE)
        ]
        return Chart(pieces, [], "Each group's means. Bars are 95% intervals.")

    def _accuracy(self, by_steps: bool) -> Chart:
        by_panel: dict[tuple[str, str], dict[Group, list[View]]] = defaultdict(lambda: defaultdict(list))
        for group, accuracies in self._found.accuracies.items():
            for mode, size in sorted(accuracies, key=lambda view: view[1]):
                # A problem file does not say what fraction it shows.
                if size and mode != "given" and (mode == STEPS_MODE) == by_steps:
                    by_panel[self._setting(group), "" if by_steps else mode][group].append((mode, size))
        panels = []
        for title, lines in by_panel.items():
            curves = [self._accuracy_curve(group, views, len(lines) <= _MOST_BANDS) for group, views in lines.items()]
            drawn = {curve.series.label for curve in curves}
            curves += [each for name in _BASELINE_DASHES if name not in drawn for each in self._baselines(name, lines)]
            views = sorted({view for its in lines.values() for view in its})
            steps = [(view[1], steps_text(means)) for view in views if (means := self._found.steps_in(view, lines))]
            x_label = "steps observed" if by_steps else "fraction observed" + ", and its mean steps" * bool(steps)
            panels.append(CurvePanel(", ".join(filter(None, title)), x_label, "accuracy", curves, (0, 1), steps))
        if by_steps:
            caption = "Accuracy on the first steps of an episode. A shorter episode is seen whole. "
        else:
            caption = "Accuracy by the fraction of an episode that is observed. "
        caption += "A baseline is grey where the lines of a panel share it, and else has its line's colour."
        if any(len(lines) > _MOST_BANDS for lines in by_panel.values()):
            caption += f" Among more than {_MOST_BANDS} lines, only the leader's has a band."
        return _curve_chart(panels, caption)

    def _earliness(self) -> Chart:
        curves: dict[str, list[Curve]] = defaultdict(list)
        for group in self._found.groups:
            if points := _commit_points(group):
                curves[self._setting(group)].append(Curve(self._contender(group), points))
        x_label, y_label = "share of the episode seen at commit", "accuracy at commit"
        caption = (
            "A recognizer commits to its answer when a probability first reaches a threshold. Each point is a "
            "threshold at which it commits in at least half of the episodes, and is over those. Upper left is best."
        )
        panels = [CurvePanel(title, x_label, y_label, lines, (0, 1)) for title, lines in curves.items()]
        return _curve_chart(panels, caption, has_bands=False)

    def _setting(self, group: Group) -> str:
        return self._names.label({key: group.values[key] for key in self._contest.setting_keys})

    def _accuracy_curve(self, group: Group, views: Sequence[View], all_have_bands: bool) -> Curve:
        leader, accuracies = self._contest.leader, self._found.accuracies[group]
        if all_have_bands or (leader and group in leader.groups.values()):
            return Curve(self._contender(group), [(view[1], *accuracies[view][:3]) for view in views])
        return Curve(self._contender(group), [(view[1], accuracies[view].value, *_NO_INTERVAL) for view in views])

    def _baselines(self, name: str, lines: dict[Group, list[View]]) -> list[Curve]:
        """One grey curve if the baseline is the same for all the lines of a panel, and else one for each line."""
        series, curves = Series(f"baseline: {name}", GREY, _BASELINE_DASHES[name]), []
        for group, views in lines.items():
            by_view = self._found.baselines[group]
            points = [
                (view[1], round(by_view[view][name], 9), *_NO_INTERVAL) for view in views if name in by_view[view]
            ]
            curves.append(Curve(series._replace(colour=self._contender(group).colour), points))
        if len({tuple(point[:2] for point in curve.points) for curve in curves}) == 1:
            curves = [Curve(series, curves[0].points)]
        return [curve for curve in curves if curve.points]

    def _learning_curves(self) -> Chart:
        """A panel for each environment and metric. Groups that share their models share one line."""
        curves: dict[tuple[str, str], list[Curve]] = defaultdict(list)
        for groups, by_actor in _trainings(self._found.groups):
            shared = {k: v for k, v in groups[0].values.items() if all(group.values[k] == v for group in groups)}
            environment = self._names.label({key: value for key, value in shared.items() if key.startswith("env.")})
            line = {key: value for key, value in shared.items() if not key.startswith("env.")}
            for metric in _CURVE_METRICS:
                measured = [[curve for curve in actor if metric in curve[-1][1]] for actor in by_actor]
                if any(measured) and (points := _mean_curve([*filter(None, measured)], metric)):
                    curves[environment, metric].append(Curve(self._series(line), points))
        panels = [
            CurvePanel(environment, "training steps", metric, lines, kind_of(metric).bounds)
            for (environment, metric), lines in curves.items()
        ]
        return _curve_chart(panels, "Means over actors. An agent that stopped early keeps its last value.")

    def _contender(self, group: Group) -> Series:
        return self._series({key: group.values[key] for key in self._contest.keys})

    def _label(self, values: dict[str, str], if_empty: str) -> str:
        """A chart may be shown without its page, so its labels count the failed queries."""
        failed = self._found.has_failures and count_failures(self._found.runs_with(values))
        return (self._names.label(values) or if_empty) + (f" ({failed:,} failed)" if failed else "")

    def _series(self, values: dict[str, str]) -> Series:
        label = self._label(values, "all runs")
        if self._names.is_oracle(values):
            return Series(label, _CEILING_COLOUR, _CEILING_DASHES)
        next_colour = "#" + bytes(round(255 * part) for part in colour(len(self._series_by_label))).hex()
        return self._series_by_label.setdefault(label, Series(label, next_colour))


def _curve_chart(panels: Sequence[CurvePanel], caption: str, has_bands: bool = True) -> Chart:
    """A chart of the first panels, with a legend if they have more than one kind of line."""
    caption += " Bands are 95% intervals." * has_bands
    if len(panels) > _MOST_PANELS:
        caption += f" These are the first {_MOST_PANELS} of {len(panels)} panels; --pool KEY makes fewer."
    drawn = [curve.series for panel in panels[:_MOST_PANELS] for curve in panel.curves]
    baselines = _BASELINE_DASHES.values()
    legend = dict.fromkeys(series._replace(colour=GREY) if series.dashes in baselines else series for series in drawn)
    entries = sorted(legend, key=lambda series: bool(series.dashes))
    return Chart(panels[:_MOST_PANELS], entries if len(entries) > 1 else [], caption)


def _commit_points(group: Group) -> list[tuple[float, float, float, float]]:
    """For each threshold, the share seen and the accuracy over the committed episodes of all the group's runs."""
    points = []
    for by_run in zip(*(read_commit_curve(run.folder) for run in group.runs), strict=False):
        committed = [(each["rate"], each["share_seen"], each["accuracy"]) for each in by_run if each["rate"]]
        rates, seen, accuracies = np.reshape(committed, (-1, 3)).T
        if rates.sum() >= _LEAST_COMMIT_RATE * len(by_run):
            points.append((np.average(seen, weights=rates), np.average(accuracies, weights=rates), *_NO_INTERVAL))
    return points


def _trainings(groups: Sequence[Group]) -> list[tuple[list[Group], list[list[TrainingCurve]]]]:
    """For each set of models, the groups that used it and the training curves of each of their actors."""
    by_models: dict[frozenset[str], tuple[list[Group], list[list[TrainingCurve]]]] = {}
    for group in groups:
        by_actor: dict[Hashable, dict[str, TrainingCurve]] = defaultdict(dict)
        for run in group.runs:
            by_actor[run.actor_id] |= read_curves(run.folder)
        if models := frozenset(key for curves in by_actor.values() for key in curves):
            by_models.setdefault(models, ([], [list(curves.values()) for curves in by_actor.values()]))[0].append(group)
    return list(by_models.values())


def _mean_curve(by_actor: list[list[TrainingCurve]], metric: str) -> list[tuple[float, float, float, float]]:
    """The step, the mean over actors and its interval. An actor with a model for each goal counts as their mean."""
    steps = np.unique([step for curves in by_actor for curve in curves for step, _ in curve])
    steps = steps[np.unique(np.linspace(0, len(steps) - 1, _MOST_CURVE_POINTS).astype(int))]

    def at_steps(curve: TrainingCurve) -> np.ndarray:
        points = np.array([(step, scalars[metric]) for step, scalars in curve if metric in scalars], dtype=float)
        return np.interp(steps, points[:, 0], points[:, 1])

    values, kind = np.array([np.mean([*map(at_steps, curves)], axis=0) for curves in by_actor]), kind_of(metric)
    sample = stats.Sample(values, range(len(values)), np.full(len(values), 1 / len(values)), kind.outlier_distance)
    mean = values.mean(axis=0)
    points = zip(steps, mean, *stats.interval(mean, [sample], kind.bounds), strict=True)
    return [point for point in points if math.isfinite(point[1])]
