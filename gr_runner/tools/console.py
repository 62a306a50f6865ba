"""Printing messages, numbers and tables without secrets, and redirecting what others print."""

import contextlib
import ctypes
import functools
import io
import logging
import math
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

from gr_runner.tools.secrets import masked

WARNING = "Warning: "

_MOST_DECIMALS = 4
_NO_WIDTH = 1e-9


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


def number(value: float) -> str:
    """About three significant digits, or a dash for NaN."""
    return "-" if math.isnan(value) else f"{value:z,.{decimals_of(value)}f}"


def with_interval(value: float, low: float, high: float) -> str:
    """As `0.79 [0.47, 1.00]`, with more decimals where rounding would hide the width or show an end as 0."""
    if math.isnan(low):
        return number(value)
    decimals = decimals_of(max(abs(low), abs(high)))
    while decimals < _MOST_DECIMALS and round(low, decimals) == round(high, decimals) and high - low > _NO_WIDTH:
        decimals += 1
    decimals += any(abs(end) > _NO_WIDTH and round(end, decimals) == 0 for end in (low, high))
    return "{} [{}, {}]".format(*(f"{each:z,.{decimals}f}" for each in (value, low, high)))


def decimals_of(value: float) -> int:
    return 0 if abs(value) >= 1000 else 1 if abs(value) >= 100 else 2 if abs(value) >= 0.1 or value == 0 else 3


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


@contextlib.contextmanager
def quiet(is_quiet: bool) -> Iterator[None]:
    """Like `silenced`, if `is_quiet`. Logging is switched off too, since a handler may hold a notebook's own stream."""
    with contextlib.ExitStack() as undo:
        if is_quiet:
            undo.enter_context(silenced())
            undo.callback(logging.disable, logging.root.manager.disable)
            logging.disable()
        yield


def is_silenced() -> bool:
    return sys.stdout is null_stream()


@functools.cache
def null_stream() -> TextIO:
    """A stream that discards its input. It stays open, since a library's log handler may hold on to it."""
    return open(os.devnull, "w")
