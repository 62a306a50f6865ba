"""Shared by the benchmarks. They time their work on one thread, in turns with its baseline."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from gr_runner.config.composing.composer import Composer
from gr_runner.experiments.resolving import resolve
from gr_runner.experiments.runs.plan import Plan, make_plan

REPEATS = 5
CHECKOUT = Path(__file__).resolve().parents[1]

_COMPOSER = Composer()  # It reads each file once.
_BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024
# A process inherits its parent's peak memory, so the measured one is started by this small one.
_WATCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


class Row(NamedTuple):
    work: str
    baseline: str
    ours: str
    result: str
    target: str
    met: bool | None


class Measure(NamedTuple):
    seconds: float
    peak_bytes: int
    """Of the largest single process."""


def measured(arguments: Sequence[object], cwd: Path, code: Path = CHECKOUT) -> Measure:
    """Runs `python ARGUMENTS`, with `gr_runner` imported from `code`."""
    environment = {**os.environ, "PYTHONPATH": str(code)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    command = [sys.executable, *map(str, arguments)]
    watched = [sys.executable, "-S", "-c", _WATCHER, *command]
    done = subprocess.run(watched, cwd=cwd, env=environment, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr.decode(errors='replace')}")
    seconds, peak = done.stdout.split()
    return Measure(float(seconds), int(peak) * _BYTES_PER_RSS_UNIT)


def timed_job(
    root: Path, name: str, *overrides: str, command: Sequence[str] = ("-m", "gr_runner")
) -> tuple[dict, float, int]:
    """A run in a process of its own: its summary, its seconds and its peak memory."""
    root.mkdir(exist_ok=True)
    seconds, peak = measured([*command, f"output_root={root}", f"hydra.run.dir={root / name}", *overrides], root)
    return json.loads((root / name / "summary.json").read_text()), seconds, peak


def plan(root: Path, *overrides: str) -> Plan:
    return make_plan(resolve(_COMPOSER, _COMPOSER.compose_typed([f"output_root={root}", *overrides])))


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
