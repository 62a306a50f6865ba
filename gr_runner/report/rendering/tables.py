"""From records to the tables that people read: the main figure first, and the best of each setting marked."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from gr_runner.report.analysis.contest import Contest
from gr_runner.report.analysis.grouping import Pair, natural
from gr_runner.report.analysis.metrics import CALIBRATION, OF_KEPT_EPISODES, has_rejections, headline_views, kind_of
from gr_runner.report.loading.runs import NO_VALUE, Group, View
from gr_runner.report.rendering.csv_files import Record, view_of
from gr_runner.report.rendering.formats import Table, figure_of, number, with_interval
from gr_runner.report.rendering.names import Names

_BASELINES = {"nearest_goal": "nearest goal", "majority": "majority", "chance": "chance"}


class _Cell(NamedTuple):
    text: str
    merit: float | None = None
    """More is better."""


_Columns = dict[str, dict[str, _Cell]]
"""By title, and then by the label of a group."""


class Layouts:
    def __init__(self, groups: Sequence[Group], contest: Contest, names: Names) -> None:
        self._contest, self._names = contest, names
        self._groups = sorted(groups, key=lambda each: natural(contest.setting_of(each)))
        self._keys = [*contest.setting_keys, *(key for key in groups[0].values if key not in contest.setting_keys)]

    def means(
        self, records: Sequence[Record], metrics: Sequence[str], figure: str = "mean", kept: Sequence[str] = ()
    ) -> Table:
        """The metrics in `kept` stay even if they are the same in every row."""
        columns: _Columns = {self._names.metric(name): {} for name in metrics}
        sizes = {each.label: len(each.runs) for each in self._groups}
        unranked = OF_KEPT_EPISODES if has_rejections(self._groups) else ()
        for record in (record for record in records if record["metric"] in metrics):
            text = with_interval(*figure_of(record, figure))
            text += f" (n={record['n']})" if record["n"] != sizes[record["group"]] else ""
            better = 0 if record["metric"] in unranked else kind_of(record["metric"]).better
            merit = better * _as_shown(record[figure]) if better and not math.isnan(record[figure]) else None
            columns[self._names.metric(record["metric"])][record["group"]] = _Cell(text, merit)
        return self._by_group(columns, [*map(self._names.metric, [self._contest.metric, *kept])])

    def accuracies(self, records: Sequence[Record], views: Sequence[View], with_baselines: bool) -> Table:
        columns: _Columns = {self._names.view(view): {} for view in views}
        kept, headline = list(columns), headline_views(self._groups)
        for record in records:
            if view_of(record) in views:
                cell = _Cell(with_interval(*figure_of(record, "accuracy")), _as_shown(record["accuracy"]))
                columns[self._names.view(view_of(record))][record["group"]] = cell
            for name, title in _BASELINES.items() if with_baselines and view_of(record) == headline else ():
                if (text := number(record[name])) != NO_VALUE:
                    columns.setdefault(title, {})[record["group"]] = _Cell(text)
        return self._by_group(columns, kept)

    def differences(self, records: Sequence[Record], pairs: Sequence[Pair], metrics: Sequence[str]) -> Table:
        titles = {name: self._names.metric(name) for name in metrics}
        return self._by_pair([(titles[record["metric"]], record) for record in records], pairs, list(titles.values()))

    def view_differences(self, records: Sequence[Record], pairs: Sequence[Pair], views: Sequence[View]) -> Table:
        titles = {view: self._names.view(view) for view in views}
        titled = [(titles[view_of(record)], record) for record in records if view_of(record) in titles]
        return self._by_pair(titled, pairs, list(titles.values()))

    def ranking(self, records: Sequence[Record]) -> Table:
        if not records:
            return Table([], [], 0)
        contest, names = self._contest, self._names
        labels = [names.label({key: record[key] for key in contest.keys}) for record in records]
        figures = {"mean": names.metric(contest.metric), "lead": f"{labels[0]} leads by"}
        if not contest.is_even:
            figures["leader"] = f"{labels[0]}, same settings"
        if not all(math.isnan(record["calibration_error"]) for record in records):
            figures["calibration_error"] = names.metric(CALIBRATION)
        rows = [
            [label, *(with_interval(*figure_of(record, name)) for name in figures), str(record["settings"])]
            for label, record in zip(labels, records, strict=True)
        ]
        header = [names.key(contest.keys[0]), *figures.values(), "settings"]
        table = Table(header, rows, 1, best=frozenset({(0, figures["mean"])} if contest.is_even else ()))
        return table.with_columns(range(1, len(header) - contest.is_even))

    def losses(self) -> Table:
        rows = [
            [self._setting(group), self._names.label(rival.values), with_interval(*lead[:3])]
            for group, rival, lead in self._contest.losses
        ]
        return Table(["setting", "best rival", "its lead"], rows, 2)

    def _setting(self, group: Group) -> str:
        return self._names.label({key: group.values[key] for key in self._contest.setting_keys}) or "usual"

    def _labels(self, group: Group) -> dict[str, str]:
        """By the title of their column."""
        if not self._names.is_crowded:
            return {self._names.key(key): self._names.value(key, group.values[key]) for key in self._keys}
        own = {key: group.values[key] for key in self._keys if key not in self._contest.setting_keys}
        setting = {"setting": self._setting(group)} if self._contest.setting_keys else {}
        return {**setting, self._names.key(self._contest.keys[0]): self._names.label(own) or "usual"}

    def _by_group(self, columns: _Columns, kept: Sequence[str]) -> Table:
        columns = {title: cells for title, cells in columns.items() if cells}
        groups = [each for each in self._groups if any(each.label in cells for cells in columns.values())]
        if not groups:
            return Table([], [], 0)
        rivals: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for row, each in enumerate(groups):
            rivals[self._contest.setting_of(each)].append(row)
        best: set[tuple[int, str]] = set()
        for title, cells in columns.items():
            for numbers in rivals.values():
                its = [(row, cells.get(groups[row].label, _Cell(NO_VALUE)).merit) for row in numbers]
                merits = {merit for _, merit in its if merit is not None}
                best |= {(row, title) for row, merit in its if len(merits) > 1 and merit == max(merits)}
        rows = [
            [
                *self._labels(each).values(),
                *(cells.get(each.label, _Cell(NO_VALUE)).text for cells in columns.values()),
                str(len(each.runs)),
            ]
            for each in groups
        ]
        labels = list(self._labels(groups[0]))
        return Table([*labels, *columns, "n"], rows, len(labels), frozenset(best)).without_constant_columns(kept)

    def _by_pair(self, titled: Sequence[tuple[str, Record]], pairs: Sequence[Pair], titles: Sequence[str]) -> Table:
        cells: dict[tuple[str, str], dict[str, Record]] = defaultdict(dict)
        for title, record in titled:
            cells[record["group"], record["minus"]][title] = record
        present = {title for title, _ in titled}
        titles, has_setting = [title for title in titles if title in present], len(self._keys) > 1
        rows = []
        for one, other, key in pairs:
            if its := cells.get((one.label, other.label)):
                count = max(record["n"] for record in its.values())
                texts = {
                    title: with_interval(*figure_of(record, "difference"))
                    + (f" (n={record['n']})" if record["n"] != count else "")
                    for title, record in its.items()
                }
                figures = [texts.get(title, NO_VALUE) for title in titles]
                rows.append([*self._pair_labels(one, other, key)[not has_setting :], *figures, str(count)])
        labels = ["setting", "difference"][not has_setting :]
        return Table([*labels, *titles, "n"], rows, len(labels)).without_constant_columns(titles[:1])

    def _pair_labels(self, one: Group, other: Group, key: str) -> list[str]:
        differing = [name for name in self._keys if one.values[name] != other.values[name]]
        shared = {name: one.values[name] for name in self._keys if name not in differing}
        names = self._names
        if differing == [key] and not key.endswith(".name"):
            first, second = (
                f"{names.key(key)}: {names.value(key, one.values[key])}",
                names.value(key, other.values[key]),
            )
        else:
            first, second = (names.label({k: each.values[k] for k in differing}) for each in (one, other))
        return [names.label(shared) or "usual", f"{first or 'none'} minus {second or 'none'}"]


def _as_shown(value: float) -> float:
    """So that cells which look the same are marked alike."""
    return float(number(value).replace(",", ""))
