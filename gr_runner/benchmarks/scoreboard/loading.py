"""Reads the jobs of a benchmark's sweep: a table of queries for each recognizer and part, and the jobs that failed.

A table has the columns of `metric_columns`, and these:

- `condition`, `seed`, `level`, `episode` and the `UNIT_COLUMNS` say where a query belongs. `seed` is the recognizer's.
- `repeats` is the number of seeds that the recognizer ran with in the query's condition.
- `is_outside` marks a query whose goal is no candidate, and `failures` one that got no answer.
- `queries_id` is equal in jobs that were asked the same queries, and `chance` is the credit of a random answer.
- `seconds` is the query's share of its job's time.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from gr_runner.benchmarks.index import BenchmarkIndex, Entry
from gr_runner.benchmarks.scoreboard.values import AUROC, auroc_values, metric_columns
from gr_runner.errors import UserError
from gr_runner.report.analysis.metrics import CALIBRATION
from gr_runner.report.loading.collecting import read_job
from gr_runner.report.loading.queries import failures_of
from gr_runner.report.loading.runs import NO_VALUE, ExcludedRun, StoredRun
from gr_runner.storage.results import read_queries
from gr_runner.storage.sweep_index import BENCHMARK_FILE, SWEEP_FILE, SweepIndex
from gr_runner.storage.view_columns import pooled_rows

UNIT_COLUMNS = ("unit", "episodes_own_unit", "task_or_episode")
"""What an interval may be over, from the largest to the smallest. `unit` is the one that the condition names, or else
the episode's own: its planning task, or its subject, or itself. A planning task is never split."""

Tables = dict[tuple[str, str], pd.DataFrame]

_TIMED_PHASES = ("learn_domain", "adapt", "query")


class FailedJob(NamedTuple):
    entry: Entry
    cause: str


class _Numbers(dict[Hashable, int]):
    """Numbers its keys as they are looked up, so that a unit has the same number in the tables of all jobs."""

    def __missing__(self, key: Hashable) -> int:
        return self.setdefault(key, len(self))


def load(folder: Path, index: BenchmarkIndex) -> tuple[Tables, dict[str, list[StoredRun]], list[FailedJob]]:
    """The tables, each recognizer's finished jobs, and the failed jobs.

    A recognizer has a table for a part only if it has a job in each of the part's conditions, and all finished.
    """
    jobs = SweepIndex.read(folder).jobs
    if len(jobs) != len(index.entries):
        raise UserError(f"{folder / BENCHMARK_FILE} and {SWEEP_FILE} list different jobs. Run the benchmark again.")
    finished: dict[tuple[str, str], list[tuple[Entry, StoredRun]]] = defaultdict(list)
    failed, by_recognizer = [], defaultdict(list)
    for entry, job in zip(index.entries, jobs, strict=True):
        run = read_job(job)
        if isinstance(run, ExcludedRun):
            failed.append(FailedJob(entry, f"{run.status.capitalize()}: {run.cause}"))
        else:
            finished[entry.recognizer, entry.part].append((entry, run))
            by_recognizer[entry.recognizer].append(run)
    unfinished = {(job.entry.recognizer, job.entry.part) for job in failed}
    tables, numbers = {}, _Numbers()
    for (name, part), runs in finished.items():
        if (name, part) not in unfinished and {entry.condition for entry, _ in runs} == set(index.conditions[part]):
            tables[name, part] = _part_table(runs, bool(index.benchmark.level), numbers)
    return tables, by_recognizer, failed


def _part_table(runs: Sequence[tuple[Entry, StoredRun]], has_levels: bool, numbers: _Numbers) -> pd.DataFrame:
    repeats = Counter(entry.condition for entry, _ in runs)
    # As in a report, what one seed gives in two environments is independent, while in the same one it may not be.
    environments = frozenset((run.text("env.name"), run.text("env.id")) for _, run in runs)
    tables = [
        _job_table(entry, run, has_levels, numbers).assign(
            seed=numbers[environments, entry.recognizer_seed], repeats=repeats[entry.condition]
        )
        for entry, run in runs
    ]
    return pd.concat(tables, join="inner", ignore_index=True)


def _job_table(entry: Entry, run: StoredRun, has_levels: bool, numbers: _Numbers) -> pd.DataFrame:
    table = pooled_rows(read_queries(run.folder))
    stored, failed = table.to_pandas(), np.array(failures_of(table), bool)
    names, subjects, tasks = stored.reindex(columns=["name", "subject", "task"], fill_value="").fillna("").to_numpy().T
    episodes = [(run.summary.dataset_digest, number) for number in stored["episode"].tolist()]
    own_units = [numbers[task or subject or own] for task, subject, own in zip(tasks, subjects, episodes, strict=True)]
    columns = {
        "condition": numbers["condition", entry.condition],
        "level": [name.split("/")[0] if has_levels and "/" in name else NO_VALUE for name in names],
        "episode": stored["episode"],
        "unit": numbers[entry.unit] if entry.unit else own_units,
        "episodes_own_unit": own_units,
        "task_or_episode": [numbers[task or episode] for task, episode in zip(tasks, episodes, strict=True)],
        "queries_id": numbers[entry.condition, run.queries_id],
        "is_outside": stored["credit"].isna(),
        "failures": failed,
    }
    if "recognition/seconds/query" in run.metrics:
        seconds = sum(run.metrics.get(f"recognition/seconds/{phase}", 0) for phase in _TIMED_PHASES)
        columns["seconds"] = seconds / len(stored)
    queries = pd.DataFrame(columns | metric_columns(stored, failed, are_probabilities=CALIBRATION in run.metrics))
    queries[AUROC] = auroc_values(queries, stored["doubt"]) if "doubt" in stored else np.nan
    return queries
