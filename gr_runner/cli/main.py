"""The entry point of `gr-runner`. It calls a command, and turns a user's mistake into a short message."""

import atexit
import gc
import io
import os
import pkgutil
import sys
import time
from collections.abc import Sequence
from importlib import metadata

from gr_runner.cli.parser import COMMANDS, parse_command
from gr_runner.errors import ConfigError, Killed, UserError
from gr_runner.tools.secrets import masked
from gr_runner.tools.space import out_of_space

# Each figure makes thousands of objects. At Python's default of 700, collecting takes a fifth of a sweep of small jobs.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status: 2 for a mistake in the config, and 1 for any other failure."""
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    if argv is None:  # A program that calls this function keeps its own setting.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(_collect_once)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name that the terminal cannot show must not end a run.
    try:
        return _dispatch(list(sys.argv[1:] if argv is None else argv))
    except (UserError, OSError) as error:
        if (shown := error if isinstance(error, UserError) else out_of_space(error)) is None:
            raise
        print(f"Error: {masked(str(shown))}", file=sys.stderr)
        return 2 if isinstance(error, ConfigError) else 1
    except (KeyboardInterrupt, Killed) as signal:
        print("\nStopped. The same command goes on from the last checkpoint.", file=sys.stderr)
        return 130 if isinstance(signal, KeyboardInterrupt) else 143


def _collect_once() -> None:
    """Python would search all the libraries' objects for garbage several times as it exits, which takes a second."""
    gc.collect()
    gc.freeze()


def _dispatch(words: list[str]) -> int:
    if "--version" in words:
        print(f"gr-runner {metadata.version('gr-runner')}")
        return 0
    if words and words[0] in COMMANDS:
        command = pkgutil.resolve_name(f"gr_runner.cli.{COMMANDS[words[0]].function}")
        return int(command(parse_command(words[0], words[1:])))
    started = time.perf_counter()
    from gr_runner.cli.run import run  # NumPy must be imported after the number of threads has been set.

    return run(words, started)
