"""Running a program against the first release and against this checkout, for figures that compare the two."""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

FIRST_RELEASE = "7403c00"
CURRENT = Path(__file__).resolve().parents[1]

_BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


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
    command, environment = [sys.executable, *map(str, arguments)], {**os.environ, "PYTHONPATH": str(code)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=cwd, env=environment, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
        if process.returncode:
            output.seek(0)
            raise RuntimeError(f"{command} failed:\n{output.read().decode(errors='replace')}")
    return Measure(seconds, usage.ru_maxrss * _BYTES_PER_RSS_UNIT)
