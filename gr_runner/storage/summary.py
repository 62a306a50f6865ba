"""Reads and writes `summary.json`, which holds a run's status, models, times and metrics."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from gr_runner.tools import console
from gr_runner.tools.files import read_versioned_json, write_json
from gr_runner.tools.processes import process_identity
from gr_runner.tools.secrets import masked
from gr_runner.types import Json

FORMAT_VERSION = 1
SUMMARY_FILE = "summary.json"
PHASES = ("start", "train", "rollout", "recognition", "figures", "video", "track")

DIED = "The run's process died suddenly: it got SIGKILL, or ran out of memory."

Status = Literal["running", "finished", "failed", "killed"]


@dataclass
class Summary:
    status: Status = "running"
    error: str | None = None
    name: str = ""
    mlflow_run_id: str | None = None
    dataset_digest: str | None = None
    recipe: str | None = None
    models: list[Json] = field(default_factory=list)
    recognizer_models: list[Json] = field(default_factory=list)
    recognizer_reads: list[str] | None = None
    """What the recognizer declared that it reads, as far as the run has it. None in runs of earlier releases."""
    seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(PHASES, 0.0))
    metrics: dict[str, float] = field(default_factory=dict)
    files: dict[str, str] | None = None
    """Digests of the results, once the run has finished."""
    made_by: Json | None = None
    """The software, code and files that made the results, once the run has finished. See `provenance.identity`."""
    upload: Literal["complete", "incomplete"] | None = None
    """Whether MLflow has the whole run. None if nothing was sent."""
    warnings: list[str] = field(default_factory=list)
    process: str = field(default_factory=process_identity)

    def warn(self, *messages: str | None) -> None:
        """Keeps and prints each message. None stands for a check that found nothing."""
        for message in filter(None, messages):
            self.warnings.append(masked(message))
            console.warn(message)

    def write(self, directory: Path) -> None:
        write_json(directory / SUMMARY_FILE, {"format_version": FORMAT_VERSION, **vars(self)})

    @classmethod
    def read(cls, directory: Path) -> "Summary":
        content = read_versioned_json(directory / SUMMARY_FILE, FORMAT_VERSION)
        return cls(**{known.name: content[known.name] for known in dataclasses.fields(cls) if known.name in content})

    @classmethod
    def read_if_any(cls, directory: Path) -> "Summary | None":
        return cls.read(directory) if (directory / SUMMARY_FILE).is_file() else None

    def mark_dead(self, directory: Path) -> None:
        self.status, self.error = "killed", DIED
        self.write(directory)
