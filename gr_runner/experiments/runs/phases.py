"""Where a run's time goes. Each second is counted under one phase."""

import contextlib
import time
from collections.abc import Iterator

from gr_runner.agents.store.model_store import ModelStore
from gr_runner.storage.tracking.tracker import Tracker


class Phases:
    """Tracking and training may happen in the middle of any phase, and are counted apart from it."""

    def __init__(self, seconds: dict[str, float], tracker: Tracker, cache: ModelStore, started: float) -> None:
        """`started` is by `time.perf_counter`. The time until the first phase counts as `start`."""
        self._seconds, self._tracker, self._cache = seconds, tracker, cache
        self._current, self._last = "start", (started, 0.0, cache.seconds)

    @contextlib.contextmanager
    def during(self, name: str) -> Iterator[None]:
        """The time between this block and the next one also counts under `name`."""
        self._count()
        self._current = name
        try:
            yield
        finally:
            self._count()

    def _count(self) -> None:
        now = (time.perf_counter(), self._tracker.seconds, self._cache.seconds)
        passed, tracked, trained = (later - earlier for later, earlier in zip(now, self._last, strict=True))
        self._seconds[self._current] += passed - tracked - trained
        self._seconds["train"] += trained
        self._last = now
