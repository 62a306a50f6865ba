"""Printing messages, warnings and tables without secrets, and redirecting what others print."""

import contextlib
import ctypes
import functools
import io
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

from gr_runner.tools.secrets import masked

WARNING = "Warning: "


def say(message: str = "") -> None:
    try:
        print(masked(message), flush=True)
    except BrokenPipeError:  # The reader has gone, as after `| head`. The command must still finish its work.
        os.dup2(null_stream().fileno(), sys.stdout.fileno())


def warn(message: str) -> None:
    print(f"{WARNING}{masked(message)}", file=sys.stderr, flush=True)


def counted(count: int, noun: str) -> str:
    """As in "1 run" and "2 runs"."""
    return f"{count} {noun}{'s' * (count != 1)}"


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """The rows as text in left-aligned columns."""
    cells = [list(header), *([str(value) for value in row] for row in rows)]
    widths = [max(len(row[column]) for row in cells) for column in range(len(header))]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


@contextlib.contextmanager
def diverted(path: Path) -> Iterator[None]:
    """Append all that the block prints to a file."""
    with (
        _LogFile(path.open("ab"), encoding="utf-8", errors="backslashreplace", line_buffering=True) as log,
        contextlib.redirect_stdout(log),
        contextlib.redirect_stderr(log),
    ):
        yield


class _LogFile(io.TextIOWrapper):
    """Masks secrets. A library's log handler may outlive the file, so what is written after closing goes to stderr."""

    def write(self, text: str) -> int:
        return sys.stderr.write(text) if self.closed else super().write(masked(text))

    def flush(self) -> None:
        if not self.closed:
            super().flush()


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Drop all output. Simulators print banners from C, so the file descriptors are redirected too."""
    sys.stdout.flush()
    sys.stderr.flush()
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    null = null_stream()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for descriptor in saved:
            os.dup2(null.fileno(), descriptor)
        try:
            with contextlib.redirect_stdout(null), contextlib.redirect_stderr(null):
                yield
        finally:
            if os.name == "posix":
                ctypes.CDLL(None).fflush(None)  # Or C would print its buffered text afterwards.
            for descriptor, original in saved.items():
                os.dup2(original, descriptor)
                os.close(original)


@functools.cache
def null_stream() -> TextIO:
    """A stream that discards its input. It stays open, since a library's log handler may hold on to it."""
    return open(os.devnull, "w")
