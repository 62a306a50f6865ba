"""The tables that people read, as text cells: the deciding metric first, and the best of each setting marked."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

from gr_runner.report.analysis import estimates
from gr_runner.report.analysis.findings import Findings
from gr_runner.report.analysis.grouping import Group, Pair, natural_order
from gr_runner.report.analysis.metrics import (
    ACCURACIES,
    CALIBRATION,
    CEILING_SHARE,
    DETAILS,
    HEADLINES,
    PROBLEM_MEASURES,
    headline_views,
)
from gr_runner.report.loading.queries import count_failures
from gr_runner.report.loading.runs import NO_VALUE, View
from gr_runner.report.rendering.equal_terms import given_text
from gr_runner.report.rendering.names import Names, failures_text
from gr_runner.report.rendering.table import FAILED, Table
from gr_runner.storage import people
from gr_runner.tools.console import number, with_interval
from gr_runner.tools.stats import Estimate

Column = TypeVar("Column")


class _Column(NamedTuple):
    means: dict[Group, Estimate]
    better: int = 0
    """As `Findings.better` gives it."""


class Tables:
    """Lays out the findings under the given display names."""

    def __init__(self, found: Findings, names: Names) -> None:
        self._found, self._contest, self._names = found, found.contest, names
        setting_keys = self._contest.setting_keys
        self._own_keys = [key for key in found.groups[0].values if key not in setting_keys]
        self._keys = [*setting_keys, *self._own_keys]
        self._metrics = found.metrics if found.options.metrics else sorted(found.metrics, key=self._column_order)
        # Without a recognizer, a sweep over layouts or actors is a study of the problem itself.
        is_of_problems = not found.views and any(key.startswith(("env.", "actor.")) for key in self._keys)
        self._studied = [name for name in PROBLEM_MEASURES if is_of_problems and name in found.metrics]

    def by_name(self) -> dict[str, Table]:
        """The tables that have rows, by the name of their LaTeX file."""
        found = self._found
        metric_titles = {metric: self._names.metric(metric) for metric in self._metrics}
        view_titles = {view: self._view_title(view) for view in found.views}
        of_recognizers = {pair: gaps for pair, gaps in found.accuracy_differences.items() if pair.is_of_recognizers}
        of_settings = {pair: gaps for pair, gaps in found.accuracy_differences.items() if not pair.is_of_recognizers}
        tables = {
            "ranking": self._ranking(),
            "people": self._people(),
            "results": self._means(found.means, self._metrics),
            "interquartile_means": self._means(found.interquartile_means, self._metrics),
            "recognition": self._accuracies(),
            "recognition_details": self._means(found.means, DETAILS),
            "differences": self._differences(found.differences, metric_titles),
            "recognizer_differences": self._differences(of_recognizers, view_titles),
            "differences_by_fraction": self._differences(of_settings, view_titles),
            "losses": self._losses(),
        }
        return {name: table for name, table in tables.items() if table.rows}

    def brief(self) -> Table:
        """The means of the main metrics, for a terminal."""
        main = self._metrics if self._found.options.metrics else (*HEADLINES, *self._studied)
        return self._means(self._found.means, [metric for metric in self._metrics if metric in main])

    def _view_title(self, view: View) -> str:
        return self._names.view(view, self._found.steps_in(view, self._found.groups))

    def _column_order(self, metric: str) -> tuple[bool, ...]:
        return metric != self._contest.metric, metric in ACCURACIES, not metric.startswith("recognition/")

    def _means(self, means: Mapping[Group, Mapping[str, Estimate]], metrics: Sequence[str]) -> Table:
        columns = {
            self._names.metric(name): _Column(_column(means, name), self._found.better(name)) for name in metrics
        }
        kept = [self._contest.metric, *self._found.options.metrics, *self._studied]
        return self._by_group(columns, [*map(self._names.metric, kept)])

    def _accuracies(self) -> Table:
        found = self._found
        columns = {self._view_title(view): _Column(_column(found.accuracies, view), better=1) for view in found.views}
        view_titles, baseline_view = list(columns), headline_views(found.groups)
        for group in () if found.options.views else found.groups:
            for name, accuracy in found.baselines[group].get(baseline_view, {}).items():
                baseline = Estimate(accuracy, math.nan, math.nan, len(group.runs))
                columns.setdefault(name.replace("_", " "), _Column({})).means[group] = baseline
        return self._by_group(columns, view_titles)

    def _by_group(self, columns: dict[str, _Column], kept_titles: Sequence[str]) -> Table:
        """A row for each group that has a cell. Columns in `kept_titles` stay even if they are constant."""
        columns = {title: column for title, column in columns.items() if column.means}
        groups = [group for group in self._found.groups if any(group in each.means for each in columns.values())]
        groups.sort(key=lambda group: (natural_order(self._contest.setting_of(group)), group.is_oracle))
        best: set[tuple[int, str]] = set()
        for _, members in itertools.groupby(groups, self._contest.setting_of):
            rivals = [group for group in members if not group.is_oracle]
            if estimates.are_balanced(group.strata for group in rivals):
                best |= {(groups.index(group), title) for title in columns for group in _best(columns[title], rivals)}
        rows = []
        for group in groups:
            cells = [_cell(column.means.get(group), len(group.runs)) for column in columns.values()]
            rows.append([*self._labels(group).values(), *cells, str(len(group.runs))])
        labels = list(self._labels(self._found.groups[0]))
        table = Table([*labels, *columns, "n"], rows, len(labels), frozenset(best))
        table = self._with_failures(table, [failures_text(group.runs) for group in groups])
        table = self._with_given(table, [given_text(group.runs) for group in groups])
        return table.without_constant_columns(kept_titles)

    def _with_failures(self, table: Table, cells: Sequence[str]) -> Table:
        """The column follows the first one of numbers, so that a narrow page does not cut it off."""
        return table.with_column(table.label_columns + 1, FAILED, cells) if self._found.has_failures else table

    def _with_given(self, table: Table, cells: Sequence[str]) -> Table:
        return table.with_given(cells) if any(key.startswith("recognizer.") for key in self._keys) else table

    def _people(self) -> Table:
        rows, row_runs = [], []
        for study in self._found.studies:
            metrics = study.run.metrics
            queries = f"{metrics[people.JUDGED_QUERIES]:,.0f}"
            for group, means in study.methods.items():
                cells = [
                    _cell(means.get(name), len(group.runs)) for name in (people.JUDGED_ACCURACY, people.CORRELATION)
                ]
                label = self._names.label(group.values) or group.runs[0].text("recognizer.name")
                rows.append([label, *cells, NO_VALUE, queries])
            label = ", ".join(filter(None, [people.label_of_people(metrics), self._names.label(study.setting)]))
            accuracy = with_interval(*people.value_and_ends(metrics, people.ACCURACY))
            rows.append([label, accuracy, NO_VALUE, number(metrics.get(people.AGREEMENT, math.nan)), queries])
            row_runs += [*(group.runs for group in study.methods), []]
        table = Table(["answered by", *people.COLUMN_TITLES], rows, 1)
        table = self._with_failures(table, [failures_text(runs) if runs else NO_VALUE for runs in row_runs])
        return table.with_given(list(map(given_text, row_runs)))

    def _labels(self, group: Group) -> dict[str, str]:
        """The cells that name a group's row, by the title of their column."""
        if not self._names.is_crowded:
            return {self._names.key(key): self._names.value(key, group.values[key]) for key in self._keys}
        setting = {"setting": self._label(group, self._contest.setting_keys)} if self._contest.setting_keys else {}
        return {**setting, self._names.key(self._contest.keys[0]): self._label(group, self._own_keys)}

    def _label(self, group: Group, keys: Sequence[str], if_empty: str = "usual") -> str:
        return self._names.label({key: group.values[key] for key in keys}) or if_empty

    def _differences(self, by_pair: Mapping[Pair, Mapping[Column, Estimate]], titles: dict[Column, str]) -> Table:
        columns = [column for column in titles if any(column in gaps for gaps in by_pair.values())]
        label_titles = ["setting", "difference"] if len(self._keys) > 1 else ["difference"]
        rows, failures, given = [], [], []
        for pair, gaps in by_pair.items():
            if count := max((gaps[column].n for column in columns if column in gaps), default=0):
                cells = [_cell(gaps.get(column), count) for column in columns]
                rows.append([*self._pair_labels(pair)[-len(label_titles) :], *cells, str(count)])
                failures.append(f"{count_failures(pair.one.runs):,} and {count_failures(pair.other.runs):,}")
                given.append(" against ".join(dict.fromkeys(given_text(side.runs) for side in pair[:2])))
        shown = [titles[column] for column in columns]
        table = self._with_failures(Table([*label_titles, *shown, "n"], rows, len(label_titles)), failures)
        return self._with_given(table, given).without_constant_columns(shown[:1])

    def _pair_labels(self, pair: Pair) -> list[str]:
        """What the two groups share, and what is subtracted from what."""
        (one, other, key), names = pair, self._names
        differing = [name for name in self._keys if one.values[name] != other.values[name]]
        if differing == [key] and not key.endswith(".name"):
            first, second = (names.value(key, group.values[key]) for group in (one, other))
            first = f"{names.key(key)}: {first}"
        else:
            first, second = (self._label(group, differing, "none") for group in (one, other))
        return [self._label(one, [name for name in self._keys if name not in differing]), f"{first} minus {second}"]

    def _ranking(self) -> Table:
        contest, names, errors = self._contest, self._names, self._found.calibration_errors
        if not (ranking := contest.ranking()):
            return Table([], [], 0)
        leader, metric = names.label(ranking[0].contender.values), names.metric(contest.metric)
        columns: dict[str, Sequence[Estimate | None]] = {
            metric: [rank.mean for rank in ranking],
            f"{leader} leads by": [rank.duel.lead if rank.duel else None for rank in ranking],
        }
        if not contest.is_balanced:
            columns[f"{leader}, same settings"] = [rank.duel.leader_mean if rank.duel else None for rank in ranking]
        if ceilings := self._found.ceilings:
            shares = {contender: ceiling.share for contender, ceiling in ceilings.items()}
            columns[names.metric(CEILING_SHARE)] = [shares.get(rank.contender) for rank in ranking]
        for name in (name for name in self._studied if name != contest.metric):
            columns[names.metric(name)] = [estimates.means(rank.contender.strata, [name]).get(name) for rank in ranking]
        if any(rank.contender in errors for rank in ranking):
            columns[names.metric(CALIBRATION)] = [errors.get(rank.contender) for rank in ranking]
        rows = [
            [names.label(rank.contender.values), *map(_cell, cells)]
            for rank, *cells in zip(ranking, *columns.values(), strict=True)
        ]
        table = Table([names.key(contest.keys[0]), *columns], rows, 1, frozenset({(0, metric)}))
        if not contest.is_balanced:
            table = table.with_column(len(table.header), "settings", [str(rank.settings) for rank in ranking])
            table = dataclasses.replace(table, best=frozenset())
        table = self._with_failures(table, [failures_text(rank.contender.runs) for rank in ranking])
        return self._with_given(table, [given_text(rank.contender.runs) for rank in ranking])

    def _losses(self) -> Table:
        rows = [
            [self._label(group, self._contest.setting_keys), self._names.label(rival.values), _cell(lead)]
            for group, rival, lead in self._contest.losses
        ]
        given = [given_text(rival.runs) for _, rival, _ in self._contest.losses]
        return self._with_given(Table(["setting", "best rival", "its lead"], rows, 2), given)


def _column(means: Mapping[Group, Mapping[Column, Estimate]], column: Column) -> dict[Group, Estimate]:
    return {group: its[column] for group, its in means.items() if column in its}


def _cell(estimate: Estimate | None, usual_count: int | None = None) -> str:
    if estimate is None:
        return NO_VALUE
    return with_interval(*estimate[:3]) + f" (n={estimate.n})" * (usual_count not in (None, estimate.n))


def _best(column: _Column, rivals: Sequence[Group]) -> list[Group]:
    """The rival with the best mean, and any whose mean looks the same. None if all look the same."""
    means = {group: mean for group in rivals if (mean := column.means.get(group)) and not math.isnan(mean.value)}
    shown = {group: _cell(mean).split()[0] for group, mean in means.items()}
    if not column.better or len({mean.value for mean in means.values()}) < 2 or len(set(shown.values())) < 2:
        return []
    leader = max(means, key=lambda group: column.better * means[group].value)
    return [group for group in means if shown[group] == shown[leader] or means[group].value == means[leader].value]
