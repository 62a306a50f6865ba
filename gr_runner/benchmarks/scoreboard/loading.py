"""Reads the jobs of a benchmark's sweep: a table of queries for each recognizer and part, and the jobs that failed."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from gr_runner.benchmarks.index import BenchmarkIndex, Entry
from gr_runner.errors import UserError
from gr_runner.evaluation.outside.people import compared_beliefs
from gr_runner.evaluation.scored_queries import ScoredQueries
from gr_runner.report.analysis.metrics import CALIBRATION
from gr_runner.report.loading.collecting import read_job
from gr_runner.report.loading.queries import failures_of
from gr_runner.report.loading.runs import NO_VALUE, ExcludedRun, StoredRun
from gr_runner.storage.people import MEAN_COLUMN
from gr_runner.storage.results import read_queries
from gr_runner.storage.sweep_index import BENCHMARK_FILE, SWEEP_FILE, SweepIndex

UNIT_COLUMNS = ("unit", "subject", "episode_or_task")
"""What an interval may be over, from the largest to the smallest. A planning task is never split."""
MOMENTS = ["points", "x", "y", "xx", "yy", "xy"]
"""A query's sums over its candidates, where x is the recognizer's probability and y is people's."""

_TIMED_PHASES = ("learn_domain", "adapt", "query")


class FailedJob(NamedTuple):
    entry: Entry
    cause: str


def load(folder: Path, index: BenchmarkIndex) -> tuple[dict[tuple[str, str], pd.DataFrame], list[FailedJob]]:
    """A recognizer has a table for a part only if it has a job in each of the part's conditions, and all finished."""
    jobs = SweepIndex.read(folder).jobs
    if len(jobs) != len(index.entries):
        raise UserError(f"{folder / BENCHMARK_FILE} and {SWEEP_FILE} list different jobs. Run the benchmark again.")
    finished: dict[tuple[str, str], list[tuple[Entry, StoredRun]]] = defaultdict(list)
    failed = []
    for entry, job in zip(index.entries, jobs, strict=True):
        run = ExcludedRun(job.name, "refused", job.error) if job.error else read_job(job)
        if isinstance(run, ExcludedRun):
            failed.append(FailedJob(entry, f"{run.status.capitalize()}: {run.cause}"))
        else:
            finished[entry.recognizer, entry.part].append((entry, run))
    unfinished = {(job.entry.recognizer, job.entry.part) for job in failed}
    numbers: dict[Hashable, int] = {}
    tables = {}
    for key, runs in finished.items():
        if key not in unfinished and {entry.condition for entry, _ in runs} == set(index.conditions[key[1]]):
            queries = [_queries(entry, run, bool(index.benchmark.level), numbers) for entry, run in runs]
            tables[key] = pd.concat(queries, join="inner", ignore_index=True)
    return tables, failed


def _queries(entry: Entry, run: StoredRun, has_levels: bool, numbers: dict[Hashable, int]) -> pd.DataFrame:
    """A row for each query, with NaN in a metric that it does not count in. `numbers` numbers the units of all jobs."""

    def numbered(keys: Iterable[Hashable]) -> np.ndarray:
        return np.array([numbers.setdefault(key, len(numbers)) for key in keys])

    table = read_queries(run.folder)
    names, subjects, tasks = (
        table[name].to_pylist() if name in table.column_names else [None] * len(table)
        for name in ("name", "subject", "task")
    )
    stored, failed = table.to_pandas(), np.array(failures_of(table), bool)
    episodes = [(run.summary.dataset_digest, number) for number in stored["episode"].tolist()]
    own_units = numbered(next(filter(None, choices)) for choices in zip(tasks, subjects, episodes, strict=True))
    columns = {
        "job": numbered([entry])[0],
        "seed": numbered([("recognizer seed", entry.recognizer_seed)])[0],
        "level": [name.split("/")[0] if has_levels and name and "/" in name else NO_VALUE for name in names],
        "episode": numbered(episodes),
        "unit": numbered([entry.unit])[0] if entry.unit else own_units,
        "subject": own_units,
        "episode_or_task": numbered(task or episode for task, episode in zip(tasks, episodes, strict=True)),
        "failures": failed,
        "doubt": stored.get("doubt", np.nan),
    }
    if "recognition/seconds/query" in run.metrics:
        seconds = sum(run.metrics.get(f"recognition/seconds/{phase}", 0) for phase in _TIMED_PHASES)
        columns["seconds"] = seconds / len(stored)
    return pd.DataFrame(columns | _metric_columns(stored, failed, CALIBRATION in run.metrics))


def _metric_columns(stored: pd.DataFrame, failed: np.ndarray, are_probabilities: bool) -> dict[str, np.ndarray]:
    goals = pd.Index([name.removeprefix("score.") for name in stored if name.startswith("score.")])
    scores, credit = stored["score." + goals].to_numpy(float), stored["credit"].to_numpy(float)
    columns = {"accuracy": credit, "hit_rate": credit > 0, "spread": stored["ties"]}
    columns["accuracy/partial"] = np.where(stored["fraction"] < 1, credit, np.nan)
    if are_probabilities:
        scored = ScoredQueries(scores, goals.get_indexer(stored["goal"]), failed)
        columns |= {"near_hit_rate": scored.near_hits, "near_spread": scored.is_near.sum(axis=1)}
        columns["calibration_error"] = np.nanmax(scores, axis=1)  # The confidence, from which `scores.py` computes it.
    columns = {name: np.where(np.isnan(credit), np.nan, values) for name, values in columns.items()}

    moments = np.full((len(MOMENTS), len(stored)), np.nan)
    if MEAN_COLUMN + goals[0] in stored:
        people = stored[MEAN_COLUMN + goals].to_numpy(float)
        judged = ~np.isnan(people).all(axis=1)
        x, y = compared_beliefs(scores[judged], are_probabilities, failed[judged], people[judged]), people[judged]
        moments[:, judged] = np.nansum([~np.isnan(y), x, y, x * x, y * y, x * y], axis=2)
    return columns | dict(zip(MOMENTS, moments, strict=True))
