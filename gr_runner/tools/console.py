"""What the user sees in the terminal."""

import contextlib
import functools
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import TextIO


def say(message: str = "") -> None:
    print(message, flush=True)


def warn(message: str) -> None:
    print(f"Warning: {message}", file=sys.stderr, flush=True)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    cells = [list(header), *([str(value) for value in row] for row in rows)]
    widths = [max(len(row[column]) for row in cells) for column in range(len(header))]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Drop all output. Simulators print banners from C, so the file descriptors are redirected too."""
    sys.stdout.flush()
    sys.stderr.flush()
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    null = _null_stream()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for descriptor in saved:
            os.dup2(null.fileno(), descriptor)
        try:
            with contextlib.redirect_stdout(null), contextlib.redirect_stderr(null):
                yield
        finally:
            _flush_c_streams()
            for descriptor, original in saved.items():
                os.dup2(original, descriptor)
                os.close(original)


@functools.cache
def _null_stream() -> TextIO:
    """Never closed: a library imported in silence may keep it for its log handler."""
    return open(os.devnull, "w")


def _flush_c_streams() -> None:
    if os.name == "posix":
        import ctypes

        ctypes.CDLL(None).fflush(None)
