"""Figures over groups of runs."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.typing import ColorType

from gr_runner.agents.store.shelf import Curve
from gr_runner.media.style import colour, literal, panels
from gr_runner.records.results import read_curves
from gr_runner.report.runs import Group, short_key
from gr_runner.report.tables import Record
from gr_runner.tools import stats
from gr_runner.types import Json

_CURVES = ("eval/success_rate", "eval_guided/success_rate", "eval/mean_return", "curiosity/cells_visited")
_PANEL_KEYS = ("env.name", "env.id", "env.task")
_MAX_PANELS = 36
_MAX_BARS = 40
_MAX_CURVE_POINTS = 100
_LEGEND_CHARACTERS_PER_INCH = 11
_LEGEND_HANDLE_CHARACTERS = 6
_LEGEND_ROW_INCHES = 0.25


@dataclass
class _Training:
    """The learning curves of some models, and the groups that use those models."""

    curves: list[Curve]
    groups: list[Group] = field(default_factory=list)

    def panel_and_line(self) -> tuple[str, str]:
        values = self.groups[0].values
        common = [key for key in values if len({group.values[key] for group in self.groups}) == 1]
        return _panel_and_line(values, common)


def _legend(figure: Figure) -> None:
    entries = {}
    for axes in figure.axes:
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
            entries[label] = handle
    entry_characters = _LEGEND_HANDLE_CHARACTERS + max(map(len, entries), default=0)
    fitting = int(figure.get_figwidth() * _LEGEND_CHARACTERS_PER_INCH / entry_characters)
    columns = max(1, min(len(entries), fitting))
    figure.set_figheight(figure.get_figheight() + _LEGEND_ROW_INCHES * math.ceil(len(entries) / columns))
    figure.legend(
        entries.values(), entries.keys(), loc="outside lower center", ncols=columns, frameon=False, fontsize=9
    )


def _panel_and_line(values: Json, keys: Sequence[str]) -> tuple[str, str]:
    """Environments get panels of their own; what else differs becomes lines in them."""
    panel = " ".join(str(values[key]) for key in keys if key in _PANEL_KEYS and values[key] != "-")
    line = " ".join(f"{short_key(key)}={values[key]}" for key in keys if key not in _PANEL_KEYS and values[key] != "-")
    return literal(panel), literal(line or "all runs")


def _trainings(groups: Sequence[Group]) -> list[_Training]:
    by_models: dict[frozenset[str], _Training] = {}
    for group in groups:
        curves: dict[str, Curve] = {}
        for run in group.runs:
            curves |= read_curves(run.folder)
        if curves:
            training = by_models.setdefault(frozenset(curves), _Training(list(curves.values())))
            training.groups.append(group)
    return list(by_models.values())


def _ends_with(curve: Curve, name: str) -> bool:
    _, last_scalars = curve[-1]
    return name in last_scalars


def learning_curves(groups: Sequence[Group]) -> Figure | None:
    """Groups that share their models share one line. An agent that stopped early keeps its last value."""
    trainings = _trainings(groups)
    lines: dict[str, list[tuple[str, list[Curve]]]] = defaultdict(list)
    for training in trainings:
        panel, line = training.panel_and_line()
        lines[panel].append((line, training.curves))
    names = [name for name in _CURVES if any(_ends_with(training.curves[0], name) for training in trainings)]
    if not names:
        return None
    figure, grid = panels(min(len(lines), _MAX_PANELS), len(names), 4.6, 2.9)
    labels = list(dict.fromkeys(label for entries in lines.values() for label, _ in entries))
    for row, (panel, entries) in zip(grid, lines.items(), strict=False):
        for axes, name in zip(row, names, strict=True):
            for label, curves in entries:
                if measured := [curve for curve in curves if _ends_with(curve, name)]:
                    _draw_mean_curve(axes, measured, name, label, colour(labels.index(label)))
            axes.set(title=panel, xlabel="training steps", ylabel=name)
            axes.locator_params(axis="x", nbins=5)
    _legend(figure)
    return figure


def _draw_mean_curve(axes: Axes, curves: list[Curve], name: str, label: str, tint: ColorType) -> None:
    steps = np.unique([step for curve in curves for step, _ in curve])
    steps = steps[np.unique(np.linspace(0, len(steps) - 1, _MAX_CURVE_POINTS).astype(int))]
    points = [np.array([(step, scalars[name]) for step, scalars in curve if name in scalars]) for curve in curves]
    values = [np.interp(steps, curve[:, 0], curve[:, 1]) for curve in points]
    mean, weights = np.mean(values, axis=0), np.full(len(values), 1 / len(values))
    low, high = stats.interval(mean, [stats.Sample(np.array(values), range(len(values)), weights)])
    axes.plot(steps, mean, ".-", color=tint, label=label)
    axes.fill_between(steps, low, high, color=tint, alpha=0.15, linewidth=0)


def intervals(records: Sequence[Record]) -> Figure | None:
    labels = list(dict.fromkeys(record["group"] for record in records))
    metrics = list(dict.fromkeys(record["metric"] for record in records))
    if not 2 <= len(labels) <= _MAX_BARS:
        return None
    columns = min(len(metrics), 3)
    figure, grid = panels(math.ceil(len(metrics) / columns), columns, 3.8, 0.8 + 0.26 * len(labels), sharey=True)
    for axes, metric in zip(grid.flat, metrics, strict=False):
        for record in records:
            if record["metric"] != metric:
                continue
            row = labels.index(record["group"])
            axes.plot([record["mean_low"], record["mean_high"]], [row, row], color=colour(0), linewidth=3, alpha=0.4)
            axes.plot(record["mean"], row, "o", color=colour(0))
        axes.set_yticks(range(len(labels)), map(literal, labels), fontsize=8)
        axes.set(xlabel=literal(metric), ylim=(len(labels) - 0.5, -0.5))
        axes.locator_params(axis="x", nbins=4)
    for axes in grid.flat[len(metrics) :]:
        axes.set_visible(False)
    return figure


def accuracy_curves(records: Sequence[Record], keys: Sequence[str]) -> Figure | None:
    places: dict[tuple[str, str], dict[str, list[Record]]] = defaultdict(lambda: defaultdict(list))
    for record in records:
        if record["fraction"]:
            panel, line = _panel_and_line(record, keys)
            places[panel, record["mode"]][line].append(record)
    if not places:
        return None
    count, columns = min(len(places), _MAX_PANELS), min(len(places), 4)
    figure, grid = panels(math.ceil(count / columns), columns, 3.2 if columns > 2 else 4.4, 2.7, sharey=True)
    labels = list(dict.fromkeys(label for lines in places.values() for label in lines))
    for axes, ((panel, mode), lines) in zip(grid.flat, places.items(), strict=False):
        for label, points in lines.items():
            names = ("fraction", "accuracy", "accuracy_low", "accuracy_high", "nearest_goal", "majority", "chance")
            rows = sorted([point[name] for name in names] for point in points)
            fractions, value, low, high, nearest, majority, chance = np.transpose(rows)
            axes.plot(fractions, value, "o-", markersize=3, color=colour(labels.index(label)), label=label)
            axes.fill_between(fractions, low, high, color=colour(labels.index(label)), alpha=0.12, linewidth=0)
        if not any("nearest_goal" in label for label in lines):
            axes.plot(fractions, nearest, "--", color="0.3", linewidth=1, label="nearest_goal")
        if np.isfinite(majority).any():
            axes.plot(fractions, majority, "-.", color="0.5", linewidth=1, label="majority")
        axes.plot(fractions, chance, ":", color="0.5", label="chance")
        axes.set(ylim=(0, 1.04), xlabel="fraction observed")
        axes.set_title(f"{panel}, {mode}".strip(", "), fontsize=10)
    for axes in grid.flat[count:]:
        axes.set_visible(False)
    figure.supylabel("accuracy", fontsize=10)
    _legend(figure)
    return figure
