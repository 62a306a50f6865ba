"""A run's queries as a DataFrame."""

import contextlib
from typing import TYPE_CHECKING

import pyarrow as pa

from gr_runner.data.dataset import Dataset
from gr_runner.errors import UserError
from gr_runner.report.loading.queries import best_columns
from gr_runner.report.loading.runs import StoredRun, View
from gr_runner.storage.results import read_queries
from gr_runner.storage.view_columns import view_kinds

if TYPE_CHECKING:
    import pandas as pd


def queries_frame(run: StoredRun) -> "pd.DataFrame":
    """The table in `queries.parquet`, with the goals that share each query's best score as `tied_goals`."""
    table = read_queries(run.folder)
    frame: pd.DataFrame = table.to_pandas()
    scores = frame.filter(regex=r"^score\.")
    goals = [name.removeprefix("score.") for name in scores]
    tied = [tuple(map(goals.__getitem__, columns)) for columns in best_columns(scores.to_numpy(float), table)]
    frame.insert(table.column_names.index("ties") + 1, "tied_goals", tied)
    if "steps_seen" not in frame:
        frame[["steps_seen", "episode_length"]] = _step_counts(run, table)
    return frame


def _step_counts(run: StoredRun, table: pa.Table) -> list[tuple[float, float]]:
    """Earlier releases did not store the steps of a view and of its episode. NaN if the episodes cannot be opened."""
    episodes = table["episode"].to_pylist()
    counts: dict[tuple[int, View], tuple[float, float]] = {}
    with contextlib.suppress(UserError):
        dataset = Dataset(run.directory)
        for episode in dict.fromkeys(episodes):
            length = len(dataset.observer.logged(dataset.trajectory(episode), false_readings=None))
            counts |= {(episode, view[:2]): (len(view.steps), length) for view in dataset.selections(episode)}
    return [counts.get(query, (float("nan"),) * 2) for query in zip(episodes, view_kinds(table), strict=True)]
