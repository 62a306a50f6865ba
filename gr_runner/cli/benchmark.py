"""The command `benchmark`, which lists the benchmarks or runs one."""

import argparse
import shlex
from pathlib import Path

from gr_runner.benchmarks.catalogue import NamedBenchmark, benchmark_files, load_benchmark
from gr_runner.benchmarks.record import setting
from gr_runner.config.composing.composer import Composer
from gr_runner.config.composing.overrides import key_of
from gr_runner.errors import ConfigError
from gr_runner.tools import console


def benchmark(arguments: argparse.Namespace) -> int:
    composer = Composer.of(arguments.config_dir)
    if composer.config_dir and not Path(composer.config_dir).is_dir():
        raise ConfigError(f"--config-dir {composer.config_dir} is not a folder.")
    if arguments.name is None:
        if arguments.overrides or arguments.parts or arguments.source or arguments.out or arguments.questions:
            raise ConfigError(f"Name the benchmark to run: {', '.join(benchmark_files(composer.config_dir))}.")
        _print_list(composer.config_dir)
        return 0
    chosen = load_benchmark(arguments.name, composer.config_dir)
    if arguments.questions is not None:
        _write_questions(chosen, composer, arguments)
        return 0
    from gr_runner.benchmarks.running import run_benchmark  # Slow to import, and not needed for the list.

    out = [setting("hydra.sweep.dir", Path(arguments.out).expanduser())] if arguments.out else []
    sweep = run_benchmark(chosen, composer, [*arguments.overrides, *out], arguments.parts, arguments.source)
    return 1 if sweep.failures() else 0


def _write_questions(chosen: NamedBenchmark, composer: Composer, arguments: argparse.Namespace) -> None:
    from gr_runner.benchmarks.running import BenchmarkRun
    from gr_runner.experiments.sweeps.sweep import sweeping

    keys = list(map(key_of, arguments.overrides))
    if arguments.out or not arguments.questions or any(key.split(".")[0] == "recognizer" for key in keys):
        raise ConfigError("--questions DIR runs no recognizer, and writes only to DIR. Leave out recognizer and --out.")
    folder = Path(arguments.questions).expanduser()
    command = ["gr-runner", "benchmark", chosen.name, "recognizer=answers", "recognizer.path=answers.csv"]
    command += ["recognizer.name=mine", *(["--parts", arguments.parts] if arguments.parts else [])]
    # The README is handed out, so it names neither the data's place nor a value, such as the fraction of a view.
    in_readme = shlex.join([*command, *(f"{key}=..." for key in keys)])
    with sweeping():
        overrides = [*arguments.overrides, "recognizer=answers"]
        run = BenchmarkRun(chosen, composer, overrides, arguments.parts, arguments.source)
        count = run.write_questions(folder, in_readme)
    flags = {"--source": arguments.source, "--config-dir": arguments.config_dir}
    command += [*arguments.overrides, *(word for flag in flags.items() if flag[1] for word in flag)]
    console.say(f"Wrote {console.counted(count, 'question')} to {folder}. README.md there describes them.")
    console.say(f"To score the answers:\n  {shlex.join(command)}")


def _print_list(config_dir: str | None) -> None:
    records = {name: load_benchmark(name, config_dir).record for name in benchmark_files(config_dir)}
    rows = [[name, len(record.parts), record.title] for name, record in records.items()]
    console.say(console.table(["name", "parts", "what"], rows))
    console.say("\nTo run one: gr-runner benchmark NAME [recognizer=a,b] [--parts a,b] [--out DIR]")
