"""Writes an evaluation to a run's folder: the table of queries, and `results.json`."""

import functools
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gr_runner.config.views import metric_suffix
from gr_runner.data.tables import write_csv
from gr_runner.evaluation.evaluation import Evaluation
from gr_runner.evaluation.problem import OUTSIDE
from gr_runner.evaluation.stepwise import CURVE_THRESHOLDS
from gr_runner.storage.layout import QUERIES_FILE, RESULTS_FILE
from gr_runner.storage.results import RESULTS_VERSION
from gr_runner.storage.view_columns import view_columns
from gr_runner.tools.files import write_json
from gr_runner.types import goal_json

_MOST_GOALS_IN_A_MATRIX = 100  # Confusion matrices grow with the square of the goals. The queries table has their data.


def write_results(
    evaluation: Evaluation, metrics: dict[str, float], dataset_digest: str, folder: Path, **more_columns: np.ndarray
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    table = _queries_table(evaluation)
    for name, values in more_columns.items():
        table = table.append_column(name, pa.array(values, mask=np.isnan(values)))
    pq.write_table(table, folder / QUERIES_FILE)
    write_csv(table, folder / "queries.csv")
    kinds = evaluation.judged_by_kind if len(evaluation.goals) <= _MOST_GOALS_IN_A_MATRIX else {}
    confusion = {
        metric_suffix(kind): evaluation.scored.where(rows).confusion().tolist() for kind, rows in kinds.items()
    }
    results = {
        "format_version": RESULTS_VERSION,
        "goals": evaluation.goals,
        "goal_labels": [evaluation.candidates.label(goal) for goal in evaluation.goals],
        "dataset_digest": dataset_digest,
        "confusion": confusion,
        "metrics": metrics,
    }
    if evaluation.commits:
        no_commitment = {"accuracy": None, "share_seen": None}
        results["commit_curve"] = [
            {"threshold": threshold, **no_commitment, **evaluation.commits[threshold]} for threshold in CURVE_THRESHOLDS
        ]
    write_json(folder / RESULTS_FILE, results)


def _queries_table(evaluation: Evaluation) -> pa.Table:
    scored, queries, episodes = evaluation.scored, evaluation.queries, evaluation.queries.observed
    labels, unjudged = [goal_json(goal) for goal in evaluation.goals], scored.truth == OUTSIDE
    answers = zip(scored.shares.argmax(axis=1).tolist(), ((scored.ties == 1) & ~scored.failed).tolist(), strict=True)
    columns: dict[str, object] = {
        "episode": pa.array([episode.number for episode in episodes]).take(queries.episodes),
        "goal": list(map(functools.cache(goal_json), queries.goals)),
        **{name: values.take(queries.kind_numbers) for name, values in view_columns(queries.kinds).items()},
        "steps_seen": queries.steps_seen,
        "episode_length": queries.episode_lengths,
        "predicted": [labels[best] if is_single else None for best, is_single in answers],
        "credit": pa.array(scored.credit, mask=unjudged),
        "rank": pa.array(scored.rank, mask=unjudged),
        "ties": scored.ties,
    }
    if evaluation.baseline:
        columns["nearest_goal_credit"] = pa.array(evaluation.baseline.credit, mask=unjudged)
    if queries.doubt is not None:
        columns["doubt"] = pa.array(queries.doubt, mask=scored.failed)
    if queries.failures is not None:
        columns["failure"] = pa.array(queries.failures, pa.string())
    if evaluation.candidates.names:
        columns["goal_name"] = [evaluation.candidates.label(goal) for goal in queries.goals]
    for name in ("name", "subject", "task", "problem"):
        texts = pa.array([getattr(episode, name) for episode in episodes], pa.string())
        if texts.null_count < len(texts):
            columns[name] = texts.take(queries.episodes)
    if queries.folds is not None:
        columns["fold"] = queries.folds[queries.episodes]
    for label, scores in zip(labels, scored.scores.T, strict=True):
        columns[f"score.{label}"] = pa.array(scores, mask=np.isnan(scores))
    return pa.table(columns)
