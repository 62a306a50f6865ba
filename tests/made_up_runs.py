"""Run folders with known scores, so that a report's arithmetic can be checked against values worked by hand."""

import contextlib
import csv
import json
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from gr_runner.benchmarks.index import BenchmarkIndex, Entry
from gr_runner.benchmarks.record import Benchmark, Part
from gr_runner.benchmarks.scoreboard.writing import write_scoreboard
from gr_runner.cli.main import main
from gr_runner.config.sections import section_of
from gr_runner.plotting.charts import ChartFiles
from gr_runner.report import writing
from gr_runner.storage.migrations.added_keys import with_added_keys
from gr_runner.storage.summary import Summary
from gr_runner.storage.sweep_index import ListedJob, SweepIndex

REAL = Path(__file__).parent / "fixtures/v1/scored"


def made_up(parent, accuracy, typed=None, unstated=None, episodes=100, confidence=0.7, metrics=None, **summary):
    """`accuracy` is one number, or one for each prefix of 50% and 100%. The first episodes are the right ones."""
    folder = parent / str(len(list(parent.glob("*"))))
    (folder / "recognition").mkdir(parents=True)
    record, typed = json.loads((REAL / "record.json").read_text()), typed or {}
    config = record["config"] = with_added_keys(record["config"])
    seed = typed.get("train.seed", typed.get("seed", 0))
    config["observe"] |= {"fractions": [0.5, 1.0], "modes": ["prefix"]}
    config["recognizer"] = {"name": "graql", "seed": seed}
    for key, value in {"train.seed": seed, **typed, **(unstated or {})}.items():
        section, name = section_of(config, key)
        section[name] = value
    record["overrides"] = [f"{key.removesuffix('.name')}={value}" for key, value in typed.items()]
    record["model_keys"] = record["model_keys"] if config["actor"]["name"] == "agent" else []
    (folder / "record.json").write_text(json.dumps(record))

    credit = (np.arange(episodes)[:, None] < np.round(np.broadcast_to(accuracy, 2) * episodes)).astype(float)
    columns = {"episode": np.repeat(np.arange(episodes), 2), "mode": ["prefix"] * credit.size}
    columns |= {"fraction": [0.5, 1.0] * episodes, "credit": credit.ravel()}
    columns |= {"score.0": [confidence] * credit.size, "score.1": [1 - confidence] * credit.size}
    columns |= {"goal": ["0" if is_right else "1" for is_right in credit.ravel()], "ties": [1] * credit.size}
    columns["predicted"] = ["0"] * credit.size
    pq.write_table(pa.table(columns), folder / "recognition/queries.parquet")
    places = {"prefix/50": credit[:, 0].mean(), "prefix/100": credit[:, 1].mean(), "all": credit.mean()}
    scores = {f"recognition/accuracy/{place}": value for place, value in places.items()}
    scores |= {"recognition/chance": 0.5, "recognition/calibration_error": abs(confidence - credit.mean())}
    facts = {"format_version": 1, "status": "finished", "name": folder.name, "metrics": scores | (metrics or {})}
    facts["dataset_digest"] = f"{config['env']['name']} {config['env']['task']} {config['seed']} {seed}"
    (folder / "summary.json").write_text(json.dumps(facts | summary))
    return folder


def reported(folder, *flags, draws=False):
    """Report on the runs in this folder, and return the report's folder. Its charts are empty files unless `draws`."""
    out = folder.with_name(f"{folder.name}-report")
    undrawn = mock.patch.object(writing, "render", lambda chart: ChartFiles(b"", b"", [b""] * len(chart.panels)))
    with contextlib.nullcontext() if draws else undrawn:
        assert main(["report", str(folder), "--out", str(out), *flags]) == 0
    return out


def rows(path, **wanted):
    """Of a CSV file, with numbers as floats."""

    def parsed(text):
        try:
            return float(text or "nan")
        except ValueError:
            return text

    with path.open(encoding="utf-8") as file:
        found = [{name: parsed(text) for name, text in row.items()} for row in csv.DictReader(file)]
    return [row for row in found if all(row[name] == value for name, value in wanted.items())]


def figure(row, name):
    return row[name], row[f"{name}_low"], row[f"{name}_high"]


class MadeUpBenchmark:
    """The folder of a benchmark. Parts whose names start with `tune` are tuning parts."""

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
        score = 0.2 + 0.6 * np.nan_to_num(credit)
        table = {"episode": range(len(credit)), "goal": "0", "mode": "prefix", "fraction": 0.5, "credit": credit}
        table |= {"ties": 1 + (credit == 0.5), "score.0": score, "score.1": 1 - score}
        metrics = {"seconds/query": 2, "seconds/adapt": 1, "seconds/steps": 50, "calibration_error": 0}
        results = self.add(part, recognizer, metrics={f"recognition/{key}": metrics[key] for key in metrics}, **entry)
        pd.DataFrame(table | (columns or {})).to_parquet(results / "queries.parquet")

    def index(self, not_run=(), changed_parts=(), changed_settings=(), **record):
        names = [*dict.fromkeys(entry.part for entry in self.entries), *not_run]
        parts = [Part(name, is_tuning=name.startswith("tune")) for name in names]
        benchmark = Benchmark(**{"title": "Made up", "protocol": "Cut in half.", "parts": parts, **record})
        conditions = {name: [entry.condition for entry in self.entries if entry.part == name] for name in names}
        index = BenchmarkIndex("made_up", benchmark, conditions, self.entries, changed_parts, changed_settings)
        index.write(self.folder)
        SweepIndex(self.jobs, "", "made_up", []).write(self.folder)
        return self.folder

    def board(self, **record):
        return write_scoreboard(self.index(**record))


def right(count, of=10):
    return [1] * count + [0] * (of - count)


def board_row(board, part, recognizer, metric="accuracy"):
    """The one row of a scoreboard's CSV file, or None."""
    table = board.table
    rows = table[(table["part"] == part) & (table["recognizer"] == recognizer) & (table["metric"] == metric)]
    assert len(rows) <= 1
    return rows.iloc[0] if len(rows) else None
