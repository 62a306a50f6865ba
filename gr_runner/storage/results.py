"""Reads a run's results back, and checks that they are still what the run wrote."""

import json
from collections.abc import Container, Mapping

import pyarrow as pa
import pyarrow.parquet as pq

from gr_runner.errors import UserError
from gr_runner.storage.layout import CURVES_FILE, QUERIES_FILE, RESULTS_FILE, RunFolder
from gr_runner.storage.summary import Summary
from gr_runner.tools.files import file_digest, read_versioned_json, reading, require_digests
from gr_runner.types import Goal, Json, goal_of

RESULTS_VERSION = 2

PARTIAL_ACCURACY = "recognition/accuracy/partial"
"""The accuracy over the views whose fraction is below 1, with the same weight for every episode."""
OVERALL_ACCURACY = "recognition/accuracy/all"
FAILURES = "recognition/failures"
"""How many queries an outside method failed to answer. `recognition/failures/timeout` and so on count each kind."""
CREDIT_METRICS = {
    "recognition/accuracy/": "credit",
    "recognition/nearest_goal/": "nearest_goal_credit",
    "recognition/judged_accuracy/": "judged_credit",
}
"""By the start of a metric's name, the column of `queries.parquet` that the metric averages."""

ORACLE_TARGET = "gr_runner.evaluation.oracle.recognizer.Oracle"
_RESTORE = "Restore it, or run the job again."


def is_oracle(config: Json) -> bool:
    """Whether a run with this config was scored by the oracle, whatever `recognizer.name` calls it."""
    return (config.get("recognizer") or {}).get("_target_") == ORACLE_TARGET


def headline_metric(metrics: Container[str]) -> str:
    """The name of the accuracy to lead with. Whole episodes are nearly always recognized, and would inflate it."""
    return PARTIAL_ACCURACY if PARTIAL_ACCURACY in metrics else OVERALL_ACCURACY


def describe_failures(metrics: Mapping[str, float]) -> str | None:
    """A sentence that counts a run's failed queries, if it has any."""
    if not metrics.get(FAILURES):
        return None
    kinds = [f"{count:,.0f} {name.rpartition('/')[2]}" for name, count in metrics.items() if f"{FAILURES}/" in name]
    return (
        f"{metrics[FAILURES]:,.0f} of {metrics['recognition/queries']:,.0f} queries got no answer, and earn nothing "
        f"({', '.join(kinds)})."
    )


def result_digests(folder: RunFolder) -> dict[str, str]:
    """The digests of the files that reports are computed from."""
    paths = [path for path in (folder.results / QUERIES_FILE, folder.path / CURVES_FILE) if path.is_file()]
    return {path.relative_to(folder.path).as_posix(): file_digest(path) for path in paths}


def verify_results(folder: RunFolder, summary: Summary) -> None:
    """Raises UserError if the results are damaged. If the summary has no digests, its accuracy is checked instead."""
    if summary.files is not None:
        require_digests(folder.path, summary.files)
        return
    read_curves(folder)
    if (accuracy := summary.metrics.get(OVERALL_ACCURACY)) is not None:
        credit = read_queries(folder)["credit"].to_numpy()
        if not abs(credit.mean() - accuracy) < 1e-9:
            raise UserError(f"{folder.results / QUERIES_FILE} is damaged: it does not give the run's accuracy.")


def read_queries(folder: RunFolder) -> pa.Table:
    path = folder.results / QUERIES_FILE
    with reading(path, _RESTORE, pa.ArrowException), pq.ParquetFile(path) as file:
        return file.read(use_threads=False)


def read_curves(folder: RunFolder) -> Json:
    """Each model's training curve, by the model's key."""
    path = folder.path / CURVES_FILE
    with reading(path, _RESTORE, TypeError):
        return dict(json.loads(path.read_text(encoding="utf-8"))) if path.is_file() else {}


def read_commit_curve(folder: RunFolder) -> list[Json]:
    """The rate, accuracy and share seen of committing at each threshold. Empty if the run has none to read."""
    try:
        return list(read_versioned_json(folder.results / RESULTS_FILE, RESULTS_VERSION).get("commit_curve") or ())
    except UserError:  # Only one chart of a report needs this file, so a run without it still counts.
        return []


def candidate_names(folder: RunFolder) -> dict[Goal, str]:
    """The goals that the run's recognizer chose among, with their labels. Empty if it had no recognizer."""
    if not (folder.results / RESULTS_FILE).is_file():
        return {}
    results = read_versioned_json(folder.results / RESULTS_FILE, RESULTS_VERSION)
    return dict(zip(map(goal_of, results["goals"]), results.get("goal_labels", ()), strict=False))
