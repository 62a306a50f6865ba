"""A metric against the level of a numeric key, such as the share of outliers, for each contender."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gr_runner.report.analysis import estimates
from gr_runner.report.analysis.contest import Contest
from gr_runner.report.analysis.grouping import RECOGNIZER, Group, is_number
from gr_runner.report.loading.runs import StoredRun
from gr_runner.tools.stats import Estimate

_PANEL_KEYS = ("env.name", "env.id", "env.map", "env.task", "actor.name")
"""Each value of these keys gets a panel of its own. Other keys are averaged over."""

Values = tuple[tuple[str, str], ...]
_Line = dict[tuple[str, ...], dict[str, list[StoredRun]]]
"""Runs by the values of the keys that are averaged over, and by level."""


class Trend(NamedTuple):
    """One panel of the metric against the level of `key`."""

    key: str
    panel_values: dict[str, str]
    lines: list[tuple[dict[str, str], dict[str, Estimate]]]
    """Each contender's values, and its estimate at each level."""


def trends(groups: Sequence[Group], contest: Contest) -> Iterator[Trend]:
    # A mean over recognizers would mix the oracle with the methods.
    panel_keys = (*_PANEL_KEYS, RECOGNIZER) if any(each.is_oracle for each in groups) else _PANEL_KEYS
    for key in groups[0].values:
        panels: dict[Values, dict[Values, _Line]] = defaultdict(lambda: defaultdict(lambda: defaultdict(dict)))
        for each in (each for each in groups if is_number(each.values[key])):
            panel = tuple(
                (name, each.values[name]) for name in contest.setting_keys if name in panel_keys and name != key
            )
            contender = tuple((name, each.values[name]) for name in contest.keys if name != key)
            others = [each.values[name] for name in contest.setting_keys if name != key]
            for stratum, runs in each.strata.items():
                if all(contest.metric in run.metrics for run in runs):
                    panels[panel][contender][(*others, *stratum)][each.values[key]] = runs
        for panel, lines in panels.items():
            if drawn := _comparable(lines, contest.metric):
                yield Trend(key, dict(panel), drawn)


def _comparable(lines: dict[Values, _Line], metric: str) -> list[tuple[dict[str, str], dict[str, Estimate]]]:
    """The lines that can be compared: every point averages the same settings, and those have every level."""
    levels = max((set(by_level) for line in lines.values() for by_level in line.values()), key=len)
    if len(levels) < 2:
        return []
    # For each line, the settings in which it has every level. A line is left out if it shares none with fuller lines.
    complete = {name: {key for key, its in line.items() if levels <= its.keys()} for name, line in lines.items()}
    shared = max(complete.values(), key=len)
    shown: set[Values] = set()
    for name in sorted(complete, key=lambda name: -len(complete[name])):
        if shared & complete[name]:
            shared, shown = shared & complete[name], shown | {name}

    def mean(line: _Line, level: str) -> Estimate:
        return estimates.means({key: its[level] for key, its in line.items() if key in shared}, [metric])[metric]

    ordered = sorted(levels, key=float)
    return [
        (dict(name), {level: mean(line, level) for level in ordered}) for name, line in lines.items() if name in shown
    ]
