"""The command `benchmark`, which lists the benchmarks or runs one."""

import argparse
from pathlib import Path

from gr_runner.benchmarks.catalogue import benchmark_files, load_benchmark
from gr_runner.benchmarks.record import setting
from gr_runner.config.composing.composer import Composer
from gr_runner.errors import ConfigError
from gr_runner.tools import console


def benchmark(arguments: argparse.Namespace) -> int:
    composer = Composer.of(arguments.config_dir)
    if composer.config_dir and not Path(composer.config_dir).is_dir():
        raise ConfigError(f"--config-dir {composer.config_dir} is not a folder.")
    if arguments.name is None:
        if arguments.overrides or arguments.parts or arguments.source or arguments.out:
            raise ConfigError(f"Name the benchmark to run: {', '.join(benchmark_files(composer.config_dir))}.")
        _print_list(composer.config_dir)
        return 0
    chosen = load_benchmark(arguments.name, composer.config_dir)
    from gr_runner.benchmarks.running import run_benchmark  # Slow to import, and not needed for the list.

    out = [setting("hydra.sweep.dir", Path(arguments.out).expanduser())] if arguments.out else []
    return 0 if run_benchmark(chosen, composer, [*arguments.overrides, *out], arguments.parts, arguments.source) else 1


def _print_list(config_dir: str | None) -> None:
    records = {name: load_benchmark(name, config_dir).record for name in benchmark_files(config_dir)}
    rows = [[name, len(record.parts), record.title] for name, record in records.items()]
    console.say(console.table(["name", "parts", "what"], rows))
    console.say("\nTo run one: gr-runner benchmark NAME [recognizer=a,b] [--parts a,b] [--out DIR]")
