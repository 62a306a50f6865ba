"""Folders of benchmarks whose jobs have known answers, so that a scoreboard can be checked against values by hand."""

import shutil

import numpy as np
import pandas as pd
from made_up_runs import REAL

from gr_runner.benchmarks.index import BenchmarkIndex, Entry
from gr_runner.benchmarks.record import Benchmark, Part
from gr_runner.benchmarks.scoreboard.writing import write_scoreboard
from gr_runner.storage.summary import Summary
from gr_runner.storage.sweep_index import ListedJob, SweepIndex


class MadeUp:
    """Parts whose names start with `tune` are tuning parts."""

    def __init__(self, folder):
        self.folder, self.entries, self.jobs = folder, [], []

    def add(self, part, recognizer, condition="", unit=None, seed=None, refusal=None, **summary):
        """Lists a job, and returns its folder for results."""
        job = self.folder / str(len(self.jobs))
        (job / "recognition").mkdir(parents=True)
        shutil.copy(REAL / "record.json", job)
        Summary(**{"status": "finished", "files": {}, "dataset_digest": f"{part} {condition}", **summary}).write(job)
        self.entries.append(Entry(part, condition, unit, recognizer, seed))
        self.jobs.append(ListedJob(job.name, job, refusal))
        return job / "recognition"

    def job(self, part, recognizer, credit, columns=None, **entry):
        """Each episode has one query and two goals. The recognizer gives 0.8 to its answer, and a tie earns 0.5."""
        credit = np.array(credit, float)
        table = {"episode": range(len(credit)), "goal": "0", "fraction": 0.5, "credit": credit}
        table |= {"ties": 1 + (credit == 0.5), "score.0": 0.2 + 0.6 * credit, "score.1": 0.8 - 0.6 * credit}
        metrics = {"seconds/query": 2, "seconds/adapt": 1, "seconds/steps": 50, "calibration_error": 0}
        results = self.add(part, recognizer, metrics={f"recognition/{key}": metrics[key] for key in metrics}, **entry)
        pd.DataFrame(table | (columns or {})).to_parquet(results / "queries.parquet")

    def index(self, not_run=(), changed_parts=(), changed_settings=(), **record):
        names = [*dict.fromkeys(entry.part for entry in self.entries), *not_run]
        parts = [Part(name, is_tuning=name.startswith("tune")) for name in names]
        benchmark = Benchmark(**{"title": "Made up", "protocol": "Cut in half.", "parts": parts, **record})
        BenchmarkIndex("made_up", benchmark, self.entries, changed_parts, changed_settings).write(self.folder)
        SweepIndex(self.jobs, "", "made_up", []).write(self.folder)
        return self.folder

    def board(self, **record):
        return write_scoreboard(self.index(**record))


def right(count, of=10):
    return [1] * count + [0] * (of - count)


def row(board, part, recognizer, metric="accuracy"):
    """The one row of the CSV file, or None."""
    table = board.table
    rows = table[(table["part"] == part) & (table["recognizer"] == recognizer) & (table["metric"] == metric)]
    assert len(rows) <= 1
    return rows.iloc[0] if len(rows) else None
