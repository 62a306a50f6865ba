"""The numbers of a paper's table: a mean for each row and column, and how it fares against the other contenders."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from gr_runner.errors import UserError
from gr_runner.report.analysis import estimates
from gr_runner.report.analysis.contest import Contest
from gr_runner.report.analysis.findings import Findings
from gr_runner.report.analysis.grouping import (
    PAIR,
    RECOGNIZER,
    Group,
    Strata,
    full_key,
    is_determined_by,
    natural_order,
)
from gr_runner.report.loading.runs import SEEDS, StoredRun, short_key
from gr_runner.storage.provenance.identity import SOFTWARE
from gr_runner.tools.stats import Estimate

METRIC = "metric"
"""The key behind both `view` and `metric` in rows and columns. A view counts as the metric of its accuracy."""
BEST, NOT_SURELY_WORSE = "best", "not surely worse"

Heading = tuple[str, ...]
"""The values of the keys of a row, or of a column."""
Place = tuple[Heading, Heading]


class Cell(NamedTuple):
    metric: str
    strata: Strata
    mean: Estimate
    mark: str
    is_incomplete: bool
    """Whether the mean lacks a setting or a seed that one of the compared contenders has."""


class Grid:
    """Lays the runs out in the rows and columns that the options chose.

    Attributes:
        row_keys, column_keys: The chosen keys, followed by those that must not be averaged over, such as contenders.
        contender_keys: The keys whose values compete. Environments compete only if `--compare` says so.
        averaged: The keys that vary within a cell, whether `--pool` named them or not.
        cells: By row and column. A place without results has none.
    """

    def __init__(self, found: Findings) -> None:
        self._found, contest, options = found, found.contest, found.options
        self.metrics = found.paper_metrics
        has_contenders = options.compare or (contest.keys and not contest.keys[0].startswith("env."))
        self.contender_keys = contest.keys if has_contenders else []
        self._setting_keys = contest.setting_keys if has_contenders else list(found.groups[0].values)
        self.row_keys, self.column_keys = self._axes()
        comparison_keys = self._comparison_keys()
        self.averaged = [key for key in (*self._setting_keys, *found.pooled) if not self.follows(key, comparison_keys)]

        comparisons: dict[tuple[str, Heading], dict[Place, Strata]] = defaultdict(lambda: defaultdict(dict))
        self._ranks: dict[Heading, list[object]] = {}
        for group in found.groups:
            for pooled, run in ((pooled, run) for pooled, runs in group.strata.items() for run in runs):
                setting = (*map(run.text, self._setting_keys), *pooled)
                for metric in self.metrics:
                    place = self._heading(self.row_keys, run, metric), self._heading(self.column_keys, run, metric)
                    strata = comparisons[metric, tuple(map(run.text, comparison_keys))][place]
                    if metric in run.metrics:
                        strata.setdefault(setting, []).append(run)
        places = [place for rivals in comparisons.values() for place in rivals]
        self.rows, self.columns = (sorted(set(axis), key=self._ranks.__getitem__) for axis in zip(*places, strict=True))
        self.cells: dict[Place, Cell] = {}
        for (metric, _), rivals in comparisons.items():
            self.cells |= self._compared({place: strata for place, strata in rivals.items() if strata}, metric)

    def values_at(self, row: Heading, column: Heading) -> dict[str, str]:
        """The value of each key at this place, always with that of `METRIC`."""
        keys = [*self.row_keys, *self.column_keys]
        values = dict(zip(keys, (*row, *column), strict=True))
        return values | {METRIC: values.get(METRIC, self.metrics[0])}

    def follows(self, key: str, others: Sequence[str]) -> bool:
        """Whether the values of the other keys tell the value of this one."""
        own, *columns = ([run.text(each) for run in self._found.runs] for each in (key, *others))
        return is_determined_by(own, columns)

    def _axes(self) -> tuple[list[str], list[str]]:
        """The keys of the rows and of the columns. Neither list is empty."""
        found, options = self._found, self._found.options
        known = {METRIC, *found.groups[0].values, *(key for run in found.runs for key in run.config)}
        rows, columns = (
            [full_key(METRIC if key == "view" else key, known, flag, "these runs have no such key") for key in typed]
            for flag, typed in (("--rows", options.rows), ("--columns", options.columns))
        )
        if repeated := [key for key in rows + columns if (rows + columns).count(key) > 1]:
            raise UserError(f"--rows and --columns name {short_key(repeated[0])} twice. Give each key once.")
        # A mean over methods, or over versions of code and results, would describe none of them.
        versions = [key for key in self._setting_keys if any(key in run.version_notes for run in found.runs)]
        unmixed = [*self.contender_keys, *(key for key in (RECOGNIZER, SOFTWARE) if key in self._setting_keys)]
        contenders_axis = columns if set(self.contender_keys) & set(columns) else rows
        for key in [*unmixed, *versions]:
            # The key joins that axis, unless a reader can already tell its value from the axis or from a pair's name.
            is_told_by_pair = PAIR in rows + columns and self.follows(key, [PAIR])
            if not (key in rows + columns or self.follows(key, contenders_axis) or is_told_by_pair):
                contenders_axis.append(key)
        if METRIC not in rows + columns and (len(self.metrics) > 1 or not (rows and columns)):
            (columns if rows else rows).append(METRIC)
        return rows, columns

    def _comparison_keys(self) -> list[str]:
        """Cells compete if they agree in these keys."""
        contenders, contest = self.contender_keys, self._found.contest
        keys = [key for key in (*self.row_keys, *self.column_keys) if key != METRIC]
        if contenders and PAIR in keys and self.follows(contenders[0], [PAIR]):  # Pairs name contenders and settings.
            keys.remove(PAIR)
            keys += [key for key in self._setting_keys if self.follows(key, [PAIR])]
        competing = [key for key in keys if contenders and (key in contenders or contest.is_parameter(key))]
        # `recognizer.seed` looks like a parameter of the recognizer, but its values do not compete.
        return [key for key in keys if key not in competing or key in SEEDS]

    def _heading(self, keys: Sequence[str], run: StoredRun, metric: str) -> Heading:
        """Also notes the heading's rank: metrics and pairs come in the user's order, and the oracle last."""
        heading = tuple(metric if key == METRIC else run.text(key) for key in keys)
        if heading not in self._ranks:
            orders = {METRIC: self.metrics, PAIR: list(map(str, run.record["config"].get("pairs") or ()))}
            rank = self._ranks[heading] = []
            for key, value in zip(keys, heading, strict=True):
                position = orders[key].index(value) if value in orders.get(key, ()) else 0
                rank.append((key == RECOGNIZER and run.is_oracle, position, natural_order([value])))
        return heading

    def _compared(self, rivals: dict[Place, Strata], metric: str) -> dict[Place, Cell]:
        """Means are over the settings that all contenders have, so that none gains by lacking a hard one."""
        methods = [strata for strata in rivals.values() if not Group({}, strata).is_oracle] or list(rivals.values())
        shared = set(methods[0]).intersection(*methods) if methods else set()
        if methods and not shared:
            keys = ", ".join(map(short_key, self.averaged))
            raise UserError(
                f"No setting was run with all the compared methods, so their means over {keys} cannot be set side by "
                "side. Add the key in which they differ to --rows or --columns, or leave out some runs."
            )
        kept = {place: estimates.filtered(its, lambda setting, _: setting in shared) for place, its in rivals.items()}
        groups = {place: Group({}, strata) for place, strata in kept.items() if strata}
        marks, same_data = self._marks(groups, metric), self._found.contest.is_of_recognizers
        everything = {key for strata in methods for key in estimates.pairing_keys(strata, same_data)}
        return {
            place: Cell(
                metric,
                group.strata,
                estimates.means(group.strata, [metric])[metric],
                marks.get(place, ""),
                not everything <= estimates.pairing_keys(group.strata, same_data),
            )
            for place, group in groups.items()
        }

    def _marks(self, groups: dict[Place, Group], metric: str) -> dict[Place, str]:
        has_direction = self._found.better(metric) != 0
        if len(groups) < 2 or not has_direction:
            return {}
        key, places = self.contender_keys[0], {str(place): place for place in groups}
        contest = Contest([Group({key: name}, groups[place].strata) for name, place in places.items()], [metric], key)
        if not contest.duels:
            return {}
        best = [contest.leader, *(duel.rival for duel in contest.duels if duel.is_level)]
        worse = [duel.rival for duel in contest.duels if duel.is_clear]
        others = (each for each in contest.contenders if each not in worse)
        return {places[each.values[key]]: BEST if each in best else NOT_SURELY_WORSE for each in others}
