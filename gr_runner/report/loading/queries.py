"""Reading a run's scored queries: each episode's mean credit, and the sums behind a calibration error."""

import functools
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gr_runner.config.views import STEPS_MODE, are_pooled, is_partial
from gr_runner.report.loading.runs import ALL_VIEWS, PARTIAL_VIEWS, StoredRun, View, metric_suffix, whole_mode
from gr_runner.storage.layout import QUERIES_FILE
from gr_runner.storage.results import CREDIT_METRICS, FAILURES, read_queries
from gr_runner.storage.view_columns import pooled_rows, view_kinds
from gr_runner.tools import stats

_REMEMBERED_RUNS = 2048


class Credits(NamedTuple):
    units: list[Hashable]
    """Intervals are over these: each episode's planning task, or else its subject, or else the episode itself."""
    by_metric: dict[str, np.ndarray]
    """For each accuracy metric, each episode's mean credit. It is NaN where the episode's goal was no candidate."""
    are_tasks: bool = False

    @property
    def have_subjects(self) -> bool:
        return len(set(self.units)) < len(self.units)


@functools.lru_cache(maxsize=_REMEMBERED_RUNS)
def credits_of(run: StoredRun) -> Credits:
    if not (run.folder.results / QUERIES_FILE).is_file():
        return Credits([], {})
    table = read_queries(run.folder)
    episodes, firsts, position = np.unique(table["episode"].to_pylist(), return_index=True, return_inverse=True)
    rows = rows_by_view(table)
    by_metric: dict[str, np.ndarray] = {}
    for start, column in CREDIT_METRICS.items():
        if column in table.column_names:
            credit = floats_of(table[column])
            by_metric |= {
                start + metric_suffix(v): _means(credit[r], position[r], len(episodes)) for v, r in rows.items()
            }
    unit = "task" if "task" in table.column_names else "subject"
    subjects = table[unit].to_pylist() if unit in table.column_names else [None] * len(table)
    units = [subjects[row] or (run.summary.dataset_digest, number) for number, row in enumerate(firsts)]
    return Credits(list(units), by_metric, unit == "task")


@functools.lru_cache(maxsize=_REMEMBERED_RUNS)
def calibration_of(run: StoredRun) -> tuple[np.ndarray, int]:
    """The sum of confidence − credit over the queries of each confidence bin, and the number of all queries."""
    table = pooled_rows(read_queries(run.folder))
    credit = floats_of(table["credit"])
    scores = np.array([floats_of(table[name]) for name in table.column_names if name.startswith("score.")])
    judged = ~np.isnan(credit)
    failed = np.array(failures_of(table), bool)[judged]
    confidence, bins = stats.binned_confidence(np.nanmax(scores[:, judged], axis=0), failed)
    return np.bincount(bins, confidence - credit[judged], stats.CONFIDENCE_BINS + 1), int(judged.sum())


def count_failures(runs: Iterable[StoredRun], view: View | None = None) -> int:
    """The number of queries that got no answer, in this view or else in every one."""
    return sum(_failures_by_view(run).get(view, 0) for run in runs if run.summary.metrics.get(FAILURES))


@functools.lru_cache(maxsize=_REMEMBERED_RUNS)
def _failures_by_view(run: StoredRun) -> dict[View | None, int]:
    table = read_queries(run.folder)
    failed = np.array(failures_of(table), bool)
    return {None: int(failed.sum())} | {view: int(failed[rows].sum()) for view, rows in rows_by_view(table).items()}


def rows_by_view(table: pa.Table) -> dict[View, list[int]]:
    views = view_kinds(table)
    rows: dict[View, list[int]] = defaultdict(list, {ALL_VIEWS: np.flatnonzero(are_pooled(views)).tolist()})
    for row, view in enumerate(views):
        rows[view].append(row)
        if is_partial(view):
            rows[PARTIAL_VIEWS].append(row)
        if is_partial(view) or view[0] == STEPS_MODE:
            rows[whole_mode(view)].append(row)
    return rows


def failures_of(table: pa.Table) -> list[str | None]:
    """Why each query failed, or None where it was answered."""
    return list(table["failure"].to_pylist()) if "failure" in table.column_names else [None] * len(table)


def best_columns(scores: np.ndarray, table: pa.Table) -> list[list[int]]:
    """For each query, the columns of `scores` that share the best score. A query that failed has none."""
    counts = np.where(np.array(failures_of(table), bool), 0, table["ties"].to_pylist())
    best_first = np.argsort(-scores, axis=1, kind="stable")[:, : counts.max()].tolist()
    return [sorted(columns[:count]) for columns, count in zip(best_first, counts.tolist(), strict=True)]


def floats_of(column: pa.ChunkedArray) -> np.ndarray:
    """The column as floats, with NaN for null. Arrow's own conversion would import pandas, which is slow."""
    return np.array(column.to_pylist(), dtype=float)


def _means(values: np.ndarray, position: np.ndarray, count: int) -> np.ndarray:
    """For each position from 0 to `count` − 1, the mean of its values that are not NaN."""
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.bincount(position[known], values[known], count) / np.bincount(position[known], minlength=count)
