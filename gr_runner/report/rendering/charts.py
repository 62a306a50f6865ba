"""The report's charts."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import TypeVar

import numpy as np

from gr_runner.agents.store.model_store import Curve as TrainingCurve
from gr_runner.plotting.style import colour
from gr_runner.report.analysis.contest import Contest
from gr_runner.report.analysis.levels import Trend
from gr_runner.report.analysis.metrics import ACCURACIES, kind_of
from gr_runner.report.loading.runs import Group, accuracy_of
from gr_runner.report.rendering.csv_files import Record, view_of
from gr_runner.report.rendering.formats import figure_of
from gr_runner.report.rendering.names import Names
from gr_runner.report.rendering.panels import Curve, Row, curve_panel, interval_panel
from gr_runner.report.rendering.shapes import FAINT, Chart, Key, Panel
from gr_runner.storage.results import read_curves
from gr_runner.tools import stats

Item = TypeVar("Item")

_CURVES = ("eval/success_rate", "eval_guided/success_rate", "eval/mean_return", "curiosity/cells_visited")
_BASELINE_DASHES = {"nearest_goal": (6, 3), "majority": (7, 2, 1.5, 2), "chance": (1.5, 2.5)}
_MOST_BANDS = 4
_MOST_PANELS = 36
_MOST_ROWS, _MOST_LEAD_ROWS = 40, 10
_MOST_CURVE_POINTS = 100
_BANDS = "Bands are 95% intervals."


class Figures:
    """A contender has one colour in all of them."""

    def __init__(self, groups: Sequence[Group], contest: Contest, names: Names) -> None:
        self._groups, self._contest, self._names = groups, contest, names
        self._by_label = {each.label: each for each in groups}
        self._colours: dict[str, str] = {}
        for each in [*filter(None, [contest.leader]), *contest.contenders]:
            self._colour(self._line_label(each.values))

    def lead(self, recognition: Sequence[Record]) -> Chart | None:
        contest, metric = self._contest, self._names.metric(self._contest.metric)
        if contest.leader is None:
            return None
        if not contest.is_even:
            rows = [self._row(duel.rival.values, duel.lead) for duel in contest.duels]
            rows = [row._replace(label=f"over {row.label}") for row in rows]
            leader = self._line_label(contest.leader.values)
            title = f"lead of {leader} in {metric}"
            caption = f"By how much {leader} leads each rival, with the settings and seeds that both have."
        else:
            ranked = sorted(contest.means, key=lambda each: -contest.better * contest.means[each].value)
            rows = [self._row(each.values, contest.means[each]) for each in ranked]
            title, caption = metric, f"Mean {metric}."
            if len(self._groups) == 1 and contest.metric in ACCURACIES:
                overall = [record for record in recognition if accuracy_of(view_of(record)) == contest.metric]
                baselines = [(name, r[name]) for r in overall for name in _BASELINE_DASHES if not math.isnan(r[name])]
                rows += [Row(f"baseline: {name}", (value, math.nan, math.nan), FAINT) for name, value in baselines]
        caption += " Bars are 95% intervals."
        caption += f" These are the first {_MOST_LEAD_ROWS} of {len(rows)}." * (len(rows) > _MOST_LEAD_ROWS)
        return Chart([interval_panel(title, rows[:_MOST_LEAD_ROWS], marks_zero=not contest.is_even)], [], caption)

    def levels(self, trends: Sequence[Trend]) -> Chart | None:
        shown, cut = _first(trends)
        metric, bounds = self._names.metric(self._contest.metric), kind_of(self._contest.metric).bounds
        panels: list[Panel] = []
        legend: dict[str, Key] = {}
        for trend in shown:
            curves = []
            for values, by_level in trend.lines:
                key = self._key(self._line_label(values))
                legend[key.label] = key
                curves.append(Curve([*map(float, by_level)], [each[:3] for each in by_level.values()], key.colour))
            title = self._names.label(trend.place)
            panels.append(curve_panel(title, self._names.key(trend.key), metric, curves, bounds))
        caption = f"Mean {metric} by the level of a key. All points of a panel average the same settings. {_BANDS}{cut}"
        return Chart(panels, list(legend.values()) if len(legend) > 1 else [], caption) if panels else None

    def intervals(self, results: Sequence[Record], metrics: Sequence[str]) -> Chart | None:
        if not 2 <= len(self._groups) <= _MOST_ROWS:
            return None
        rows: dict[str, list[Row]] = {name: [] for name in metrics}
        for record in results:
            values = self._by_label[record["group"]].values
            tint = self._colour(self._line_label(self._own(values)))
            rows[record["metric"]].append(Row(self._names.label(values) or "usual", figure_of(record, "mean"), tint))
        varying = {name: its for name, its in rows.items() if len({row.figure[0] for row in its}) > 1}
        panels = [interval_panel(self._names.metric(name), its) for name, its in (varying or rows).items() if its]
        return Chart(panels, [], "Each group's means. Bars are 95% intervals.") if panels else None

    def accuracy(self, recognition: Sequence[Record]) -> Chart | None:
        places: dict[tuple[str, str], dict[str, list[Record]]] = defaultdict(lambda: defaultdict(list))
        for record in sorted((each for each in recognition if each["fraction"]), key=lambda each: each["fraction"]):
            values = self._by_label[record["group"]].values
            setting = self._names.label({key: values[key] for key in self._contest.setting_keys})
            places[setting, record["mode"]][self._line_label(self._own(values))].append(record)
        shown, cut = _first(list(places))
        leader = self._contest.leader and self._line_label(self._contest.leader.values)
        panels: list[Panel] = []
        legend: dict[str, Key] = {}
        for place in shown:
            curves = []
            for label, points in places[place].items():
                legend[label] = self._key(label)
                figures = [figure_of(point, "accuracy") for point in points]
                if len(places[place]) > _MOST_BANDS and label != leader:
                    figures = [(value, math.nan, math.nan) for value, _, _ in figures]
                curves.append(Curve([point["fraction"] for point in points], figures, self._colour(label)))
            for name, dashes in _BASELINE_DASHES.items():
                if name not in places[place] and (baselines := self._baselines(name, places[place])):
                    legend[f" {name}"] = Key(f"baseline: {name}", FAINT, dashes)
                    curves = [*baselines, *curves]
            panels.append(curve_panel(", ".join(filter(None, place)), "fraction observed", "accuracy", curves, (0, 1)))
        caption = f"Accuracy by the fraction of an episode that is observed. {_BANDS} "
        if any(len(places[place]) > _MOST_BANDS for place in shown):
            caption += f"Among more than {_MOST_BANDS} lines, only the leader's has one. "
        caption += f"A baseline is grey where the lines of a panel share it, and else has its line's colour.{cut}"
        return Chart(panels, sorted(legend.values(), key=lambda key: bool(key.dashes)), caption) if panels else None

    def _baselines(self, name: str, lines: dict[str, list[Record]]) -> list[Curve]:
        owners: dict[tuple[tuple[float, float], ...], list[str]] = defaultdict(list)
        for label, points in lines.items():
            if known := tuple((p["fraction"], round(p[name], 9)) for p in points if not math.isnan(p[name])):
                owners[known].append(label)
        return [
            Curve(
                [fraction for fraction, _ in known],
                [(value, math.nan, math.nan) for _, value in known],
                FAINT if len(labels) == len(lines) else self._colour(label),
                _BASELINE_DASHES[name],
            )
            for known, labels in owners.items()
            for label in (labels[:1] if len(labels) == len(lines) else labels)
        ]

    def learning_curves(self) -> Chart | None:
        """Groups that share their models share one line."""
        places: dict[tuple[str, str], list[tuple[str, list[list[TrainingCurve]]]]] = defaultdict(list)
        for groups, by_actor in _trainings(self._groups):
            shared = {k: v for k, v in groups[0].values.items() if all(each.values[k] == v for each in groups)}
            place = self._names.label({key: value for key, value in shared.items() if key.startswith("env.")})
            line = self._line_label({key: value for key, value in shared.items() if not key.startswith("env.")})
            for name in _CURVES:
                if measured := [its for each in by_actor if (its := [c for c in each if name in c[-1][1]])]:
                    places[place, name].append((line, measured))
        shown, cut = _first(list(places))
        panels: list[Panel] = []
        legend: dict[str, Key] = {}
        for place, name in shown:
            legend |= {line: self._key(line) for line, _ in places[place, name]}
            curves = [_mean_curve(by_actor, name, self._colour(line)) for line, by_actor in places[place, name]]
            panels.append(curve_panel(place, "training steps", name, curves, kind_of(name).bounds))
        caption = f"Means over actors. An agent that stopped early keeps its last value. {_BANDS}{cut}"
        return Chart(panels, list(legend.values()) if len(legend) > 1 else [], caption) if panels else None

    def _own(self, values: dict[str, str]) -> dict[str, str]:
        return {key: values[key] for key in self._contest.keys}

    def _line_label(self, values: dict[str, str]) -> str:
        return self._names.label(values) or "all runs"

    def _row(self, values: dict[str, str], estimate: stats.Estimate) -> Row:
        return Row(label := self._line_label(values), estimate[:3], self._colour(label))

    def _key(self, label: str) -> Key:
        return Key(label, self._colour(label))

    def _colour(self, label: str) -> str:
        if label not in self._colours:
            self._colours[label] = "#" + bytes(round(255 * part) for part in colour(len(self._colours))).hex()
        return self._colours[label]


def _first(panels: Sequence[Item]) -> tuple[Sequence[Item], str]:
    """As many as are drawn, and a sentence if that is not all."""
    cut = f" These are the first {_MOST_PANELS} of {len(panels)} panels; --pool KEY makes fewer."
    return panels[:_MOST_PANELS], cut * (len(panels) > _MOST_PANELS)


def _trainings(groups: Sequence[Group]) -> list[tuple[list[Group], list[list[TrainingCurve]]]]:
    """The groups that share a set of models, and the curves of each of their actors."""
    by_models: dict[frozenset[str], tuple[list[Group], list[list[TrainingCurve]]]] = {}
    for group in groups:
        by_actor: dict[Hashable, dict[str, TrainingCurve]] = defaultdict(dict)
        for run in group.runs:
            by_actor[run.actor] |= read_curves(run.folder)
        if models := frozenset(key for curves in by_actor.values() for key in curves):
            by_models.setdefault(models, ([], [list(curves.values()) for curves in by_actor.values()]))[0].append(group)
    return list(by_models.values())


def _mean_curve(by_actor: list[list[TrainingCurve]], name: str, tint: str) -> Curve:
    steps = np.unique([step for curves in by_actor for curve in curves for step, _ in curve])
    steps = steps[np.unique(np.linspace(0, len(steps) - 1, _MOST_CURVE_POINTS).astype(int))]

    def at_steps(curve: TrainingCurve) -> np.ndarray:
        points = np.array([(step, scalars[name]) for step, scalars in curve if name in scalars], dtype=float)
        return np.interp(steps, points[:, 0], points[:, 1])

    values, kind = np.array([np.mean([*map(at_steps, curves)], axis=0) for curves in by_actor]), kind_of(name)
    sample = stats.Sample(values, range(len(values)), np.full(len(values), 1 / len(values)), kind.outlier_distance)
    mean = values.mean(axis=0)
    figures = zip(mean, *stats.interval(mean, [sample], kind.bounds), strict=True)
    known = [(step, figure) for step, figure in zip(steps.tolist(), figures, strict=True) if math.isfinite(figure[0])]
    return Curve([step for step, _ in known], [figure for _, figure in known], tint)
