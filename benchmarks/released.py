"""Running a program against the first release and against this checkout, for figures that compare the two."""

import io
import os
import subprocess
import sys
import tarfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

FIRST_RELEASE = "7403c00"
CURRENT = Path(__file__).resolve().parents[1]

_BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024
# A process inherits its parent's peak memory, so a small one starts it.
_WATCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


class Measure(NamedTuple):
    seconds: float
    peak_bytes: int
    """Of the largest single process."""


def released_code(root: Path) -> Path:
    """The first release's files, out of this clone's history."""
    folder = root / FIRST_RELEASE
    if not folder.is_dir():
        archive = subprocess.run(["git", "-C", CURRENT, "archive", FIRST_RELEASE], capture_output=True, check=True)
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
    return folder


def measured(code: Path, arguments: Sequence[object], cwd: Path) -> Measure:
    """`python ARGUMENTS`, with `gr_runner` imported from `code`."""
    environment = {**os.environ, "PYTHONPATH": str(code)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    command = [sys.executable, *map(str, arguments)]
    watched = [sys.executable, "-S", "-c", _WATCHER, *command]
    done = subprocess.run(watched, cwd=cwd, env=environment, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr.decode(errors='replace')}")
    seconds, peak = done.stdout.split()
    return Measure(float(seconds), int(peak) * _BYTES_PER_RSS_UNIT)
