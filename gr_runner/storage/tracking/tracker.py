"""Logging one run. After it has started, nothing that goes wrong here can fail the run."""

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
from gr_runner.storage.results import OVERALL_ACCURACY, PARTIAL_ACCURACY
from gr_runner.storage.tracking.deadline import NoAnswerError
from gr_runner.tools.secrets import masked
from gr_runner.types import Json

MetricPoint = tuple[str, float, int]
"""Name, value and step."""

_SECONDS_BETWEEN_CURVE_UPDATES = 10
_LONGEST_CAUSE = 300
_HEADLINES = (PARTIAL_ACCURACY, OVERALL_ACCURACY, "rollout/mean_return", "eval/mean_return")


class Sink(Protocol):
    name: str

    def parameters(self, values: dict[str, str]) -> None: ...

    def scalars(self, points: list[MetricPoint]) -> None: ...

    def file(self, source: Path, folder: str) -> None: ...

    def close(self, status: str, error: str | None, is_whole: bool) -> None: ...


class Tracker:
    """Sends the same things to every sink. A sink that fails is left out until the run is closed."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._sinks: list[Sink] = []
        self._failures: dict[Sink, Exception] = {}
        self._points: list[MetricPoint] = []
        self._last_points: list[MetricPoint] = []
        self._flushed = time.monotonic()
        self.seconds = 0.0

    def add(self, sink: Sink) -> None:
        self._sinks.append(sink)

    def has_failed(self, sink: Sink) -> bool:
        return sink in self._failures

    def attempt(self, sink: Sink, action: Callable[[], None]) -> None:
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
        for sink in self._sinks:
            self.attempt(sink, functools.partial(sink.parameters, shown))

    def log_scalars(self, scalars: Mapping[str, float], step: int = 0, at_close: bool = False) -> None:
        """MLflow's comparison view opens on a run's first metric, so headline ones go first, and the rest may wait."""
        names = sorted(scalars, key=lambda name: _HEADLINES.index(name) if name in _HEADLINES else len(_HEADLINES))
        points = [(name, float(scalars[name]), step) for name in names if math.isfinite(scalars[name])]
        (self._last_points if at_close else self._points).extend(points)
        if self._sinks and time.monotonic() - self._flushed > _SECONDS_BETWEEN_CURVE_UPDATES:
            self._send_points()

    def flush(self) -> None:
        """Also the points that were to wait."""
        self._points, self._last_points = self._points + self._last_points, []
        self._send_points()

    def _send_points(self) -> None:
        points, self._points, self._flushed = self._points, [], time.monotonic()
        for sink in self._sinks if points else ():
            self.attempt(sink, functools.partial(sink.scalars, points))

    def log_file(self, source: Path, folder: str = "") -> None:
        """Files are named one by one, so that nothing else which lies beside them leaves the machine."""
        self.flush()  # An upload is the likeliest thing to fail, and must not take the metrics with it.
        for sink in self._sinks:
            self.attempt(sink, functools.partial(sink.file, source, folder))

    def close(self, status: str, error: str | None) -> None:
        error = error and masked(error)
        self.flush()
        for sink in self._sinks:
            self.attempt(sink, functools.partial(sink.close, status, error, is_whole=True))
        for sink, failure in self._failures.items():
            if not isinstance(failure, NoAnswerError):  # A server that was away may be back by now.
                with contextlib.suppress(Exception):
                    sink.close(status, error, is_whole=False)
