"""Metrics that follow from what a run stored, so that it can be compared with runs that state them."""

from collections.abc import Mapping

import numpy as np

from gr_runner.storage.layout import QUERIES_FILE, RunFolder
from gr_runner.storage.results import OVERALL_ACCURACY, PARTIAL_ACCURACY, read_queries

CREDIT_METRICS = {"recognition/accuracy/": "credit", "recognition/nearest_goal/": "nearest_goal_credit"}
"""By the start of a metric's name, the column of `queries.parquet` that it averages."""
KEPT_RETURN = "rollout/mean_return"
ATTEMPT_RETURN = "rollout/mean_attempt_return"
REJECTED_ATTEMPTS = "rollout/rejected_attempts"


def derived_metrics(folder: RunFolder, stored: Mapping[str, float]) -> dict[str, float]:
    metrics: dict[str, float] = {}
    if OVERALL_ACCURACY in stored and PARTIAL_ACCURACY not in stored and (folder.results / QUERIES_FILE).is_file():
        metrics |= _of_partial_views(folder)
        majorities = [value for name, value in stored.items() if name.startswith("recognition/majority/")]
        if metrics and majorities and np.allclose(majorities, majorities[0]):  # They differ only if goals change.
            metrics["recognition/majority/partial"] = majorities[0]
    if KEPT_RETURN in stored and not stored.get(REJECTED_ATTEMPTS):
        metrics[ATTEMPT_RETURN] = stored[KEPT_RETURN]
    return metrics


def _of_partial_views(folder: RunFolder) -> dict[str, float]:
    """Releases 0.1 and 0.2 did not store these."""
    table = read_queries(folder)
    names = [name for name in ("episode", "fraction", *CREDIT_METRICS.values()) if name in table.column_names]
    columns = {name: np.array(table[name].to_pylist(), dtype=float) for name in names}
    rows = (columns["fraction"] < 1) & ~np.isnan(columns["credit"])
    episode = np.unique(columns["episode"][rows], return_inverse=True)[1]
    return {
        f"{start}partial": float(np.mean(np.bincount(episode, columns[name][rows]) / np.bincount(episode)))
        for start, name in CREDIT_METRICS.items()
        if name in columns and rows.any()
    }
