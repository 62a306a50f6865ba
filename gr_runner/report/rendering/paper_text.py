"""The labels, numbers and notes of a paper's table, comparisons and figure."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from gr_runner.config.views import STEPS_MODE, mode_name, size_label
from gr_runner.errors import UserError, did_you_mean
from gr_runner.plotting.paper_figure import PaperFigure, Points
from gr_runner.report.analysis.comparisons import Comparison
from gr_runner.report.analysis.contest import Contender
from gr_runner.report.analysis.findings import MOST_DECIMALS, Findings
from gr_runner.report.analysis.grid import BEST, METRIC, NOT_SURELY_WORSE, Grid, Heading
from gr_runner.report.analysis.grouping import PAIR, RECOGNIZER, is_number
from gr_runner.report.loading.runs import ALL_VIEWS, NO_VALUE, SEEDS, accuracy_of, short_key
from gr_runner.report.rendering.names import Names
from gr_runner.report.rendering.sentences import Notes, describe_intervals
from gr_runner.report.rendering.table import BOLD, DAGGER, UNDERLINED, Table
from gr_runner.tools.console import counted, decimals_of
from gr_runner.tools.stats import Estimate
from gr_runner.types import Json

FORMULA = re.compile(r"((?<!\\)\$.+?(?<!\\)\$)")

_MISSING = "–"
_MOST_NAMED_JOBS = 10
_LEAST_SHOWN_P = 0.001


class PaperText:
    """Words the findings under the given display names."""

    def __init__(self, found: Findings, names: Names) -> None:
        self._found, self._names, self._notes = found, names, Notes(found, names)
        self._views = {accuracy_of(view): view for view in found.views}
        self._metrics = found.paper_metrics
        self._failed_jobs = [job for job in found.unfinished if job.status != "left out"]
        self._are_views = set(self._metrics) <= set(self._views)
        self._quantity = "accuracy" if self._are_views else "several metrics"
        if len(self._metrics) == 1:
            self._quantity = names.metric(self._metrics[0])

    def table(self, grid: Grid, title: str) -> Table:
        """The cells of a metric have equally many decimals, and so have those of all views."""
        self._require_distinct_names(grid)

        def text(row: Heading, column: Heading) -> str:
            if (cell := grid.cells.get((row, column))) is None:
                return _MISSING
            alike = [each.mean for each in grid.cells.values() if self._are_views or each.metric == cell.metric]
            return _figures(cell.mean, self._decimals(alike), DAGGER * cell.is_incomplete)

        headings = {column: list(self._headings(grid.column_keys, column)) for column in grid.columns}
        titles = {column: " ".join(filter(None, parts)) for column, parts in headings.items()}
        marks = {(grid.rows.index(row), titles[column]): cell.mark for (row, column), cell in grid.cells.items()}
        intervals = describe_intervals([runs for cell in grid.cells.values() for runs in cell.strata.values()])
        return Table(
            [*map(self._key, grid.row_keys), *titles.values()],
            [[*map(self._value, grid.row_keys, row), *(text(row, column) for column in titles)] for row in grid.rows],
            len(grid.row_keys),
            best=frozenset(place for place in marks if marks[place] == BEST),
            close=frozenset(place for place in marks if marks[place] == NOT_SURELY_WORSE),
            headings={titles[column]: parts for column, parts in headings.items()},
            caption=title or f"{self._quantity[:1].upper()}{self._quantity[1:]}.",
            note=" ".join(filter(None, [*self._key_to_marks(grid), *self._general_notes(intervals)])),
        )

    def comparisons(self, focus: Contender, comparisons: Sequence[Comparison]) -> Table:
        keys, rows = [METRIC] * (len(self._metrics) > 1), []
        for row in comparisons:
            # The extra decimal shows on which side of 0 an end lies.
            decimals = self._decimals([each.difference for each in comparisons if each.metric == row.metric], least=3)
            p = f"<{_LEAST_SHOWN_P}" if row.p_holm < _LEAST_SHOWN_P else f"{row.p_holm:.3f}".replace("nan", _MISSING)
            labels = [*(self._value(key, row.metric) for key in keys), self.contender(row.rival)]
            rows.append([*labels, _figures(row.difference, decimals), p])
        tests = counted(sum(not math.isnan(row.p) for row in comparisons), "comparison")
        note = (
            "Differences are paired, and averaged over the settings and seeds that both methods have. Each interval "
            f"is for one comparison. p is two-sided, and corrected by Holm's method for {tests}. "
        )
        note += " ".join(filter(None, self._general_notes(self._notes.intervals)))
        caption = f"{self.contender(focus)} minus each other method, in {self._quantity}."
        header = [*map(self._key, keys), "against", "difference", "p (Holm)"]
        return Table(header, rows, len(keys) + 1, caption=caption, note=note)

    def comparison_row(self, row: Comparison) -> Json:
        difference = dict(zip(("difference", "low", "high"), row.difference, strict=False))
        tests = {"p_holm": row.p_holm, "p": row.p, "n": row.difference.n}
        return {"against": self.contender(row.rival), **difference, **tests, "metric": row.metric}

    def cautions(self) -> str:
        """What the author should know. The table does not name failed jobs, since a name may hold a private path."""
        jobs = [f"No result from {job.name} ({job.status})." for job in self._failed_jobs[:_MOST_NAMED_JOBS]]
        intervals_with_advice = self._notes.intervals * (". " in self._notes.intervals)
        return "\n".join(filter(None, [intervals_with_advice, self._notes.advantage, *jobs]))

    def figure(self, grid: Grid) -> PaperFigure:
        """Contenders are the series. A numeric key, or else the last one, runs along x, and the rest make panels."""
        keys = [*grid.row_keys, *grid.column_keys]
        series_keys = [key for key in keys if key in grid.contender_keys] or ([PAIR] if PAIR in keys else keys[:1])
        series_keys = [key for key in series_keys if key != METRIC]
        places = {(row, column): grid.values_at(row, column) for row in grid.rows for column in grid.columns}
        others = [key for key in keys if key not in series_keys and (key != METRIC or self._are_views)]
        others = [key for key in others if len({values[key] for values in places.values()}) > 1]
        levels = {key: [self._level(values[key]) for values in places.values()] for key in others if key not in SEEDS}
        numeric = [key for key, its in levels.items() if not any(map(math.isnan, its))]
        x_key = (numeric or others or [""])[-1]
        panel_keys = [key for key in others if key != x_key]
        is_by_size = x_key == METRIC and bool(numeric)
        series = {place: self._label(values, series_keys) or self._quantity for place, values in places.items()}
        panels: dict[tuple[str, str], Points] = defaultdict(lambda: defaultdict(dict))
        for place, values in sorted(places.items(), key=lambda item: self._level(item[1][x_key]) if numeric else 0):
            title, tick = self._label(values, panel_keys), self._value(x_key, values[x_key]) if x_key else ""
            if is_by_size:
                view = self._views[values[METRIC]]
                title, tick = ", ".join(filter(None, [title, mode_name(view[0])])), size_label(view)
            points = panels[title, self._quantity if self._are_views else self._value(METRIC, values[METRIC])][tick]
            if place in grid.cells:
                points[series[place]] = grid.cells[place].mean[:3]
        oracles = {series[place] for place, values in places.items() if self._names.is_oracle(values)}
        x_label = "part of the episode observed" if is_by_size else "" if _is_named(x_key) else self._key(x_key)
        ceilings = oracles if RECOGNIZER in series_keys else set()
        return PaperFigure(panels, list(dict.fromkeys(series.values())), ceilings, x_label, is_joined=bool(numeric))

    def contender(self, contender: Contender) -> str:
        """Its name, with its parameters only if another contender has that name too."""
        (main, name), *_ = contender.values.items()
        namesakes = [each.values for each in self._found.contest.contenders if each.values[main] == name]
        keys = [key for key in contender.values if key == main or len({each[key] for each in namesakes}) > 1]
        return self._label(contender.values, keys)

    def _require_distinct_names(self, grid: Grid) -> None:
        for keys, axis in ((grid.row_keys, grid.rows), (grid.column_keys, grid.columns)):
            for key, values in zip(keys, zip(*axis, strict=True), strict=True):
                ((name, count),) = Counter(self._value(key, value) for value in set(values)).most_common(1)
                if count > 1:
                    raise UserError(f"--name: two results would be shown as {name}. Give distinct names.")

    def _key_to_marks(self, grid: Grid) -> Iterator[str]:
        cells = grid.cells.values()
        if grid.averaged:
            yield f"Averaged over {', '.join(map(self._key, grid.averaged))}."
        if any(cell.mark for cell in cells):
            yield f"{BOLD} the best {self._key(grid.contender_keys[0])}."
        if any(cell.mark == NOT_SURELY_WORSE for cell in cells):
            may_lack_one = any(cell.mark and (cell.is_incomplete or math.isnan(cell.mean.low)) for cell in cells)
            or_none = ", or there is none" * may_lack_one
            yield f"{UNDERLINED} not surely worse (the 95% interval of the paired difference includes 0{or_none})."
        if any(math.isnan(cell.mean.low) for cell in cells):
            yield "A mean has no interval if one of its settings has too few runs or tasks."
        if any(group.is_oracle for group in self._found.groups):
            yield "The oracle is a ceiling, and is not ranked."
        if any(cell.is_incomplete for cell in cells):
            yield (
                f"{DAGGER}: lacks some settings or seeds. Means use only the settings that all methods have, and marks "
                "only the seeds that both methods have."
            )
        if len(cells) < len(grid.rows) * len(grid.columns):
            yield f"{_MISSING}: no result."

    def _general_notes(self, intervals: str) -> Iterator[str]:
        yield intervals.partition(". ")[0].rstrip(".") + "."  # The rest is among the `cautions`.
        views = [self._views[metric] for metric in self._metrics if metric in self._views]
        if partial := [view for view in views if not view[1] and view[0] not in (ALL_VIEWS[0], STEPS_MODE)]:
            yield f"The whole episode does not count among the {' or '.join(map(self._names.view, partial))}."
        yield from (self._notes.rejections, self._notes.failures, self._notes.versions)
        if self._failed_jobs:
            yield f"{counted(len(self._failed_jobs), 'job')} failed or did not finish."

    def _decimals(self, estimates: Sequence[Estimate], least: int = 0) -> int:
        """Unless the user chose them, the decimals show at least two digits of the largest value."""
        largest = round(max((abs(each.value) for each in estimates if each.n), default=0.0), MOST_DECIMALS - 1)
        if 0 < largest < 1:
            least = max(least, 1 - math.floor(math.log10(largest)))
        chosen = self._found.options.decimals
        return max(decimals_of(largest), least * (largest < 1)) if chosen is None else chosen

    def _headings(self, keys: Sequence[str], values: Sequence[str]) -> Iterator[str]:
        for key, value in zip(keys, values, strict=True):
            yield from [self._value(key, value)] if _is_named(key) else [self._key(key), self._value(key, value)]

    def _level(self, value: str) -> float:
        """A number, or the size of a view. NaN for any other value."""
        if value in self._views:
            return self._views[value][1] or math.nan
        return float(value) if is_number(value) else math.nan

    def _key(self, key: str) -> str:
        return self._names.key("view" if key == METRIC and self._are_views else key)

    def _value(self, key: str, value: str) -> str:
        if key == METRIC:
            return self._names.view(self._views[value]) if self._are_views else self._names.metric(value)
        return "" if value == NO_VALUE else self._names.value(key, value)

    def _label(self, values: Mapping[str, str], keys: Sequence[str]) -> str:
        parts = ("=".join(self._headings([key], [values[key]])) for key in keys if values[key] != NO_VALUE)
        return ", ".join(parts)


def find_focus(found: Findings, real: PaperText, shown: PaperText) -> Contender:
    """The contender that `--focus` names, by its real name or by its display name."""
    typed, contenders = found.options.focus or "", found.contest.contenders if found.contest.keys else []
    for each in contenders:
        if typed in (real.contender(each), shown.contender(each), *([*each.values.values()] * (len(each.values) == 1))):
            return each
    known = [real.contender(each) for each in contenders]
    listed = f"Give one of: {'; '.join(known)}." if known else "These runs differ only in their seeds."
    raise UserError(f"--focus {typed}: no single contender has this name.{did_you_mean(typed, known)} {listed}")


def cell_rows(grid: Grid) -> Iterator[Json]:
    """For the CSV file: a row for each cell, with the real names."""
    for place in ((row, column) for row in grid.rows for column in grid.columns):
        row: Json = {short_key(key): value for key, value in grid.values_at(*place).items()}
        cell = grid.cells.get(place)
        row |= dict(zip(("mean", "low", "high", "n"), cell.mean if cell else (None, None, None, 0), strict=True))
        yield row | {"mark": cell and cell.mark, "is_incomplete": cell is None or cell.is_incomplete}


def without_commands(label: str) -> str:
    """A LaTeX label for where LaTeX does not run: formulas stay, and citations, commands and braces go."""
    pieces = FORMULA.split(label)
    pieces[::2] = [
        re.sub(r"~?\\cite\w*\{.*?\}|\\[a-zA-Z]+\s*|\\(.)|[{}]", r"\1", text).replace("~", " ") for text in pieces[::2]
    ]
    return "".join(pieces).strip()


def _is_named(key: str) -> bool:
    """Whether the key's values say what they are, without the key's name."""
    return key.endswith(".name") or key in (PAIR, METRIC, "env.id", "env.task")


def _figures(estimate: Estimate, decimals: int, dagger: str = "") -> str:
    value, low, high = (f"{each:z.{decimals}f}" for each in estimate[:3])
    return value + dagger + f" [{low}, {high}]" * (not math.isnan(estimate.low)) if estimate.n else _MISSING
