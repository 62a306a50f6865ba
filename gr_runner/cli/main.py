"""The command line: arguments in, and a user's mistake out as a few lines."""

import argparse
import gc
import importlib
import io
import os
import sys
import time
from collections.abc import Sequence
from importlib import metadata

from gr_runner.errors import ConfigError, Killed, UserError, did_you_mean
from gr_runner.tools.secrets import masked

_COMMANDS = {
    "list": "List the options of each group, and the cached models.",
    "ui": "Open the MLflow UI on this store, on 127.0.0.1.",
    "reproduce": "Run a job or a sweep again. Exits with 0 only if its data, scores and metrics are identical.",
    "report": "Write tables and figures over runs or sweeps.",
    "show": "Draw one episode of a run: its map, path, observed steps and belief.",
    "export": "Write a run's dataset in another format.",
    "upload": "Send a run or a sweep to MLflow, or complete what an outage left out.",
    "score": "Score a recognizer on a stored dataset, without new rollouts.",
    "tune": "Search for the best values of an agent's or a recognizer's keys.",
    "clean": "List what is safe to delete under the output root. Deletes it only with --yes.",
}
# Each figure makes thousands of objects. At Python's default of 700, collecting takes a fifth of a sweep of small jobs.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def main(argv: Sequence[str] | None = None) -> int:
    started = time.perf_counter()
    arguments = list(sys.argv[1:] if argv is None else argv)
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    if argv is None:  # A program that calls this function keeps its own setting.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name that the terminal cannot show must not end a run.
    try:
        if "--version" in arguments:
            print(f"gr-runner {metadata.version('gr-runner')}")
            return 0
        if arguments and arguments[0] in _COMMANDS:
            return _command(arguments[0], arguments[1:])
        return _hydra(arguments, started)
    except UserError as error:
        print(f"Error: {masked(str(error))}", file=sys.stderr)
        return 2 if isinstance(error, ConfigError) else 1
    except OSError as error:
        from gr_runner.tools.space import out_of_space

        if (full_disk := out_of_space(error)) is None:
            raise
        print(f"Error: {full_disk}", file=sys.stderr)
        return 1
    except (KeyboardInterrupt, Killed) as signal:
        print("\nStopped. The same command goes on from the last checkpoint.", file=sys.stderr)
        return 130 if isinstance(signal, KeyboardInterrupt) else 143


def _command(name: str, arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        f"gr-runner {name}",
        description=_COMMANDS[name],
        epilog="output_root=... and tracking.uri=... choose the store.",
    )
    parser.add_argument("--config-dir", "-cd", help="a folder with your own options and classes")
    command = importlib.import_module(f"gr_runner.cli.{name}")
    command.add_arguments(parser)
    take_a_value = {flag for action in parser._actions if action.nargs != 0 for flag in action.option_strings}

    def is_override(index: int, text: str) -> bool:
        is_value = index > 0 and arguments[index - 1] in take_a_value
        return "=" in text and not (is_value or text.startswith("-") or os.path.exists(os.path.expanduser(text)))

    overrides = [text for index, text in enumerate(arguments) if is_override(index, text)]
    parsed = parser.parse_args([text for text in arguments if text not in overrides])
    parsed.overrides = overrides
    return int(command.execute(parsed))


def _hydra(arguments: list[str], started: float) -> int:
    from hydra.types import RunMode

    from gr_runner.config.composer import BUILT_IN, Composer
    from gr_runner.config.hydra_internals import get_args_parser

    parser = get_args_parser()
    parser.add_argument("--trust-code", action="store_true", help="run the code that data.path holds or names")
    parsed = parser.parse_intermixed_args(arguments)
    if parsed.overrides and parsed.overrides[0].isalpha() and (hint := did_you_mean(parsed.overrides[0], _COMMANDS)):
        raise ConfigError(f"'{parsed.overrides[0]}' is not a command.{hint}")
    config_dir, config_path = (
        path and os.path.abspath(os.path.expanduser(path)) for path in (parsed.config_dir, parsed.config_path)
    )
    composer = Composer(
        config_dir, parsed.config_name or "config", config_path or str(BUILT_IN), trusts_code=parsed.trust_code
    )
    if (
        parsed.help
        or parsed.hydra_help
        or parsed.cfg
        or parsed.info
        or parsed.shell_completion
        or parsed.experimental_rerun
    ):
        from gr_runner.cli.inspect import inspect

        return inspect(composer, parser, parsed)

    # An experiment file may ask for a sweep, so the overrides are read as a sweep's until the mode is known.
    may_sweep = parsed.config_name or any(
        text.lstrip("+").startswith(("experiment=", "hydra.mode=")) for text in parsed.overrides
    )
    if parsed.multirun or (may_sweep and not parsed.run):
        config = composer.compose(composer.rewrite(parsed.overrides, multirun=True), RunMode.MULTIRUN)
        if parsed.multirun or config.hydra.mode == RunMode.MULTIRUN:
            from gr_runner.cli.sweep import run_many

            return run_many(composer, config)
    config = composer.compose(composer.rewrite(parsed.overrides))

    from gr_runner.cli.run import run_in_world

    run_in_world(composer, config, started)
    return 0
