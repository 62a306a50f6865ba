"""Shared by the benchmarks. Every figure is a ratio of timings taken in turns in one process, on one thread."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from gr_runner.config.composer import Composer
from gr_runner.experiments.runs.plan import Plan, job_config

REPEATS = 5

_COMPOSER = Composer()  # It reads each file once.


class Row(NamedTuple):
    work: str
    baseline: str
    ours: str
    result: str
    target: str
    met: bool | None


def plan(root: Path, *overrides: str) -> Plan:
    return Plan(job_config(_COMPOSER, _COMPOSER.compose_typed([f"output_root={root}", *overrides])))


def in_turns(*works: Callable[[], object], repeats: int = REPEATS) -> list[float]:
    """The median seconds of each."""
    seconds: list[list[float]] = [[] for _ in works]
    for _ in range(repeats):
        for work, times in zip(works, seconds, strict=True):
            started = time.perf_counter()
            work()
            times.append(time.perf_counter() - started)
    return [statistics.median(times) for times in seconds]


def speed_row(work: str, baseline: float, ours: float, target: float | None, unit: str = "ms") -> Row:
    scale = {"s": 1, "ms": 1e3, "µs": 1e6}[unit]
    times = (f"{seconds * scale:.2f} {unit}" for seconds in (baseline, ours))
    ratio = baseline / ours
    return Row(work, *times, f"{ratio:.1f}×", f"≥ {target}×" if target else "", ratio >= target if target else None)
