"""Logging one run. After it has started, nothing that goes wrong here can fail the run."""

import contextlib
import json
import math
import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

from gr_runner.config.sections import flatten
from gr_runner.errors import describe
from gr_runner.records.summary import process_identity
from gr_runner.tracking.store import DIRECTORY_TAG, PROCESS_TAG, Store, close_dead_runs, import_mlflow

Point = tuple[str, float, int]
"""Name, value and step."""

_MAX_PARAMETER_LENGTH = 6000
_SECONDS_BETWEEN_CURVE_UPDATES = 10
_HEADLINES = ("recognition/accuracy/all", "rollout/mean_return", "eval/mean_return")


class Sink(Protocol):
    name: str

    def parameters(self, values: dict[str, str]) -> None: ...

    def scalars(self, points: list[Point]) -> None: ...

    def files(self, source: Path, destination: str) -> None:
        """A file, into the folder `destination`; or a folder's content, as that folder."""

    def close(self, status: str, error: str | None) -> None: ...


def safe_name(name: str) -> str:
    """One name with another character would make MLflow drop its whole batch."""
    parts = (re.sub(r"[^\w. -]", "_", part).strip(". ") or "_" for part in name.split("/"))
    return "/".join(parts)[:250]


class MlflowRun:
    name = "MLflow"

    def __init__(self, store: Store, experiment: str, run_name: str, directory: Path, tags: Mapping[str, str]) -> None:
        self._entities = import_mlflow().entities
        self.client = store.client()
        self.experiment_id = store.experiment_id(self.client, experiment)
        close_dead_runs(self.client, self.experiment_id)
        tags = {
            **tags,
            PROCESS_TAG: process_identity(),
            DIRECTORY_TAG: str(directory),
            "mlflow.source.name": "gr-runner",
        }
        self.run_id: str = self.client.create_run(self.experiment_id, tags=tags, run_name=run_name).info.run_id

    def parameters(self, values: dict[str, str]) -> None:
        named = {safe_name(key): value[:_MAX_PARAMETER_LENGTH] for key, value in values.items()}
        self.client.log_batch(self.run_id, params=[self._entities.Param(*pair) for pair in named.items()])

    def scalars(self, points: list[Point]) -> None:
        now = int(time.time() * 1000)
        metrics = [self._entities.Metric(safe_name(name), value, now, step) for name, value, step in points]
        self.client.log_batch(self.run_id, metrics=metrics)

    def files(self, source: Path, destination: str) -> None:
        log = self.client.log_artifacts if source.is_dir() else self.client.log_artifact
        log(self.run_id, str(source), destination or None)

    def describe(self, markdown: str) -> None:
        with contextlib.suppress(Exception):  # A convenience, not worth a warning.
            self.client.set_tag(self.run_id, "mlflow.note.content", markdown[:7900])

    def close_other(self, run_id: str) -> None:
        """End a run that its own process left open."""
        with contextlib.suppress(Exception):  # It may be in another store.
            if self.client.get_run(run_id).info.status == "RUNNING":
                self.client.set_terminated(run_id, "KILLED")

    def close(self, status: str, error: str | None) -> None:
        if error:
            self.client.set_tag(self.run_id, "gr_runner.error", error[:4000])
        self.client.set_terminated(self.run_id, status.upper())


class Tracker:
    """Sends the same things to every sink. A sink that fails is left out until the run is closed."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._sinks: list[Sink] = []
        self._failed: list[Sink] = []
        self._points: list[Point] = []
        self._last_points: list[Point] = []
        self._flushed = time.monotonic()
        self.seconds = 0.0

    def add(self, sink: Sink) -> None:
        self._sinks.append(sink)

    def _each(self, action: Callable[[Sink], None]) -> None:
        started = time.perf_counter()
        for sink in list(self._sinks):
            try:
                action(sink)
            except Exception as error:
                self._sinks.remove(sink)
                self._failed.append(sink)
                self._warn(
                    f"Logging to {sink.name} failed ({describe(error)[:300]}). The run folder is still complete."
                )
        self.seconds += time.perf_counter() - started

    def log_config(self, config: dict[str, Any]) -> None:
        flat = {key: value if isinstance(value, str) else json.dumps(value) for key, value in flatten(config).items()}
        self._each(lambda sink: sink.parameters(flat))

    def log_scalars(self, scalars: Mapping[str, float], step: int = 0, at_close: bool = False) -> None:
        """MLflow's comparison view opens on a run's first metric, so headline ones go first, and the rest may wait."""
        names = sorted(scalars, key=lambda name: _HEADLINES.index(name) if name in _HEADLINES else len(_HEADLINES))
        points = [(name, float(scalars[name]), step) for name in names if math.isfinite(scalars[name])]
        (self._last_points if at_close else self._points).extend(points)
        if time.monotonic() - self._flushed > _SECONDS_BETWEEN_CURVE_UPDATES:
            self.flush()

    def flush(self) -> None:
        points, self._points, self._flushed = self._points, [], time.monotonic()
        if points:
            self._each(lambda sink: sink.scalars(points))

    def log_files(self, source: Path, destination: str = "") -> None:
        if source.exists():
            self._each(lambda sink: sink.files(source, destination))

    def close(self, status: str, error: str | None) -> None:
        self._points += self._last_points
        self.flush()
        incomplete, self._failed = self._failed, []
        self._each(lambda sink: sink.close(status, error))
        for sink in incomplete:  # A server may be back by now.
            with contextlib.suppress(Exception):
                sink.close(status, error or "Logging failed midway, so this record is incomplete. See the run folder.")
