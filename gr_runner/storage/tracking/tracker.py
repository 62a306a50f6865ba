"""Logs one run to MLflow and its mirrors. Once the run has started, nothing that goes wrong here can fail it."""

import contextlib
import functools
import json
import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Protocol

from gr_runner.config.sections import flatten
from gr_runner.errors import describe, shortened
from gr_runner.storage.tracking.store import NoAnswerError
from gr_runner.tools.secrets import masked
from gr_runner.types import Json

MetricPoint = tuple[str, float, int]
"""A metric's name, value and step."""

_SECONDS_BETWEEN_CURVE_UPDATES = 10
_LONGEST_CAUSE = 300


class Sink(Protocol):
    """A service that a run is logged to."""

    name: str

    def parameters(self, values: dict[str, str]) -> None: ...

    def scalars(self, points: list[MetricPoint]) -> None: ...

    def file(self, source: Path, folder: str) -> None: ...

    def close(self, status: str, error: str | None, is_whole: bool) -> None:
        """`is_whole` is false if an earlier call to this sink failed, so that it lacks a part of the run."""


class Tracker:
    """Sends the same things to every sink. A sink that fails is left out until the run is closed."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._sinks: list[Sink] = []
        self._failures: dict[Sink, Exception] = {}
        self._unsent: list[MetricPoint] = []
        self._last_flush = time.monotonic()
        self.seconds = 0.0

    def add(self, sink: Sink) -> None:
        self._sinks.append(sink)

    def has_failed(self, sink: Sink) -> bool:
        return sink in self._failures

    def attempt(self, sink: Sink, action: Callable[[], None]) -> None:
        """Runs an action on a sink that still works, and turns its failure into a warning."""
        if sink in self._failures:
            return
        started = time.perf_counter()
        try:
            action()
        except Exception as error:
            self._failures[sink] = error
            cause = shortened(masked(describe(error)), _LONGEST_CAUSE)
            self._warn(f"Logging to {sink.name} failed ({cause}). The run folder is still complete.")
        self.seconds += time.perf_counter() - started

    def log_config(self, config: Json) -> None:
        flat = {key: value if isinstance(value, str) else json.dumps(value) for key, value in flatten(config).items()}
        shown = {key: masked(value) for key, value in flat.items()}
        self._on_every_sink(lambda sink: sink.parameters(shown))

    def log_scalars(self, scalars: Mapping[str, float], step: int = 0) -> None:
        """Values that are not finite are left out. The others are sent in batches."""
        self._unsent += [(name, float(value), step) for name, value in scalars.items() if math.isfinite(value)]
        if self._sinks and time.monotonic() - self._last_flush > _SECONDS_BETWEEN_CURVE_UPDATES:
            self.flush()

    def flush(self) -> None:
        points, self._unsent, self._last_flush = self._unsent, [], time.monotonic()
        if points:
            self._on_every_sink(lambda sink: sink.scalars(points))

    def log_file(self, source: Path, folder: str = "") -> None:
        """Takes one file and never a folder, so that nothing which merely lies beside it leaves the machine."""
        self.flush()  # An upload is the likeliest thing to fail, and must not take the metrics with it.
        self._on_every_sink(lambda sink: sink.file(source, folder))

    def close(self, status: str, error: str | None) -> None:
        error = error and masked(error)
        self.flush()
        self._on_every_sink(lambda sink: sink.close(status, error, is_whole=True))
        for sink, failure in self._failures.items():
            if not isinstance(failure, NoAnswerError):  # A server that was down may be back by now.
                with contextlib.suppress(Exception):
                    sink.close(status, error, is_whole=False)

    def _on_every_sink(self, action: Callable[[Sink], None]) -> None:
        for sink in self._sinks:
            self.attempt(sink, functools.partial(action, sink))
