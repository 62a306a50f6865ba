"""The files that hold an evaluation."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gr_runner.dataset.tables import write_csv
from gr_runner.records.layout import QUERIES_FILE
from gr_runner.scoring.evaluation import OUTSIDE, Evaluation, place_of
from gr_runner.tools.files import write_json
from gr_runner.types import goal_json

FORMAT_VERSION = 1


def write_results(evaluation: Evaluation, metrics: dict[str, float], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    table = _queries_table(evaluation)
    pq.write_table(table, folder / QUERIES_FILE)
    write_csv(table, folder / "queries.csv")
    confusion = {place_of(cell): evaluation.verdicts.where(rows).confusion for cell, rows in evaluation.cells.items()}
    results = {
        "format_version": FORMAT_VERSION,
        "goals": evaluation.goals,
        "goal_labels": [evaluation.candidates.label(goal) for goal in evaluation.goals],
        "dataset_digest": evaluation.dataset.digest,
        "confusion": {place: counts.tolist() for place, counts in confusion.items()},
        "metrics": metrics,
    }
    write_json(folder / "results.json", results)


def _queries_table(evaluation: Evaluation) -> pa.Table:
    verdicts, queries, episodes = evaluation.verdicts, evaluation.queries, evaluation.dataset.episodes
    labels, unjudged = [goal_json(goal) for goal in evaluation.goals], verdicts.truth == OUTSIDE
    columns: dict[str, object] = {
        "episode": [query.episode for query in queries],
        "goal": [goal_json(query.goal) for query in queries],
        "mode": [query.mode for query in queries],
        "fraction": [query.fraction for query in queries],
        "predicted": [labels[shares.argmax()] if shares.max() == 1 else None for shares in verdicts.shares],
        "credit": pa.array(verdicts.credit, mask=unjudged),
        "rank": pa.array(verdicts.rank, mask=unjudged),
        "ties": verdicts.ties,
    }
    if evaluation.baseline:
        columns["nearest_goal_credit"] = pa.array(evaluation.baseline.credit, mask=unjudged)
    if evaluation.doubt is not None:
        columns["doubt"] = evaluation.doubt
    if evaluation.candidates.names:
        columns["goal_name"] = [evaluation.candidates.label(query.goal) for query in queries]
    for name in ("name", "subject"):
        if name in episodes[0]:
            columns[name] = pa.array([episodes[query.episode][name] for query in queries], pa.string())
    for label, scores in zip(labels, verdicts.scores.T, strict=True):
        columns[f"score.{label}"] = pa.array(scores, mask=np.isnan(scores))
    return pa.table(columns)
