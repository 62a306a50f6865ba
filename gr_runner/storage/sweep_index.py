"""Reads and writes `sweep.json`, which lists a sweep's jobs and their folders."""

import os
from dataclasses import dataclass
from pathlib import Path

from gr_runner.storage.summary import FORMAT_VERSION
from gr_runner.tools.files import read_versioned_json, write_json
from gr_runner.tools.secrets import masked_values

SWEEP_FILE = "sweep.json"
BENCHMARK_FILE = "benchmark.json"
"""Lies beside `sweep.json` if the sweep is a benchmark."""
RUN_IDS_FILE = "report/run_ids.txt"
"""The MLflow ids of the sweep's finished jobs, one on each line."""


@dataclass(frozen=True)
class ListedJob:
    name: str
    directory: Path
    error: str | None
    """Why the job could not start."""
    config_digest: str | None = None
    """Shows whether the job's folder has since been used for another config."""


@dataclass(frozen=True)
class SweepIndex:
    jobs: list[ListedJob]
    mlflow_run_id: str
    name: str
    swept: list[str]

    def write(self, folder: Path) -> None:
        jobs = [{**vars(job), "directory": os.path.relpath(job.directory, folder)} for job in self.jobs]
        write_json(folder / SWEEP_FILE, {"format_version": FORMAT_VERSION, **vars(self), "jobs": jobs})

    @classmethod
    def read(cls, folder: Path) -> "SweepIndex":
        content = read_versioned_json(folder / SWEEP_FILE, FORMAT_VERSION)
        jobs = [
            ListedJob(
                masked_values(job["name"]),
                (folder / job["directory"]).resolve(),
                masked_values(job["error"]),
                job.get("config_digest"),
            )
            for job in content["jobs"]
        ]
        name = content.get("name", f"sweep: {folder.name}")
        return cls(jobs, content["mlflow_run_id"], name, content.get("swept", []))
