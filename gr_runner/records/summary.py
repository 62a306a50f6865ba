"""The two JSON files of a run folder: the record of what was asked, and the summary of what came of it."""

import dataclasses
import os
import socket
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import psutil

from gr_runner.errors import UserError
from gr_runner.tools import console
from gr_runner.tools.files import json_digest, read_versioned_json, write_json

FORMAT_VERSION = 1
SUMMARY_FILE = "summary.json"
RECORD_FILE = "record.json"
SWEEP_FILE = "sweep.json"
PHASES = ("train", "rollout", "recognition", "video", "track")

_NO_EFFECT_ON_RESULTS = ("output_root", "dry_run", "skip_finished", "pairs", "pair", "tracking")

Status = Literal["running", "finished", "failed", "killed"]


def process_identity() -> str:
    """With the start time, since process ids are reused."""
    return f"{socket.gethostname()} {os.getpid()} {psutil.Process().create_time():.0f}"


def is_dead(identity: str) -> bool:
    """False for a process on another machine, of which nothing is known."""
    host, pid, started = identity.rsplit(" ", 2)
    if host != socket.gethostname():
        return False
    try:
        process = psutil.Process(int(pid))
        return process.status() == psutil.STATUS_ZOMBIE or abs(process.create_time() - float(started)) > 5
    except psutil.NoSuchProcess:
        return True


@dataclass
class Summary:
    status: Status = "running"
    error: str | None = None
    name: str = ""
    mlflow_run_id: str | None = None
    dataset_digest: str | None = None
    recipe: str | None = None
    models: list[dict[str, Any]] = field(default_factory=list)
    recognizer_models: list[dict[str, Any]] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(PHASES, 0.0))
    metrics: dict[str, float] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    process: str = field(default_factory=process_identity)

    def warn(self, message: str) -> None:
        self.warnings.append(message)
        console.warn(message)

    def write(self, directory: Path) -> None:
        write_json(directory / SUMMARY_FILE, {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)})

    @classmethod
    def read(cls, directory: Path) -> "Summary":
        content = read_versioned_json(directory / SUMMARY_FILE, FORMAT_VERSION)
        return cls(**{known.name: content[known.name] for known in dataclasses.fields(cls) if known.name in content})

    @classmethod
    def read_if_any(cls, directory: Path) -> "Summary | None":
        return cls.read(directory) if (directory / SUMMARY_FILE).is_file() else None

    def mark_dead(self, directory: Path) -> None:
        self.status, self.error = "killed", "Its process died without a word: SIGKILL, or out of memory."
        self.write(directory)


def read_record(directory: Path) -> dict[str, Any]:
    if not (directory / RECORD_FILE).is_file():
        raise UserError(f"{directory} is not a run folder: it has no {RECORD_FILE}.")
    return read_versioned_json(directory / RECORD_FILE, FORMAT_VERSION)


def result_keys(config: dict[str, Any]) -> dict[str, Any]:
    """The part of a config that can change what a run produces."""
    return {key: value for key, value in config.items() if key not in _NO_EFFECT_ON_RESULTS}


def flatten(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in config.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) and value else {f"{prefix}{key}": value}
    return flat


class FinishedIndex:
    """Which configs have finished, and where: one small file each, so that jobs need no lock."""

    def __init__(self, output_root: Path, config: dict[str, Any], model_keys: list[str]) -> None:
        self._root = output_root
        self._path = output_root / "finished" / f"{json_digest([result_keys(config), model_keys])}.json"

    def add(self, directory: Path) -> None:
        self._path.parent.mkdir(exist_ok=True)
        entry = {"directory": os.path.relpath(directory, self._root), "record": _record_digest(directory)}
        write_json(self._path, {"format_version": FORMAT_VERSION, **entry})

    def find(self) -> Path | None:
        try:
            entry = read_versioned_json(self._path, FORMAT_VERSION)
            directory = Path(os.path.normpath(self._root / entry["directory"]))
            unchanged = Summary.read(directory).status == "finished" and _record_digest(directory) == entry["record"]
        except UserError:
            return None
        return directory if unchanged and (directory / "dataset" / "steps.parquet").is_file() else None


def _record_digest(directory: Path) -> str:
    """A named run folder may since have been used for another config."""
    return json_digest(result_keys(read_record(directory)["config"]))
