"""Starting work from Python."""

import time
from collections.abc import Sequence
from pathlib import Path

from hydra.types import RunMode

from gr_runner.api.arguments import AnyPath, Recognizers, api_call, composer_of, with_objects
from gr_runner.api.results import Results, load_results
from gr_runner.errors import UserError
from gr_runner.experiments.runs.job import Result
from gr_runner.experiments.single_job import run_single_job
from gr_runner.experiments.sweeps.sweep import Sweep, run_sweep
from gr_runner.recognition.base import Recognizer
from gr_runner.tools.console import counted

_MOST_FAILURES_SHOWN = 3


def run(
    overrides: Sequence[str] = (),
    config_dir: AnyPath | None = None,
    trust_code: bool = False,
    *,
    recognizer: Recognizer | None = None,
    quiet: bool = False,
) -> Result:
    """Runs one job, as the command `gr-runner` does.

    Args:
        overrides: The words of the command line, each of the form `key=value`. A sweep is refused.
        config_dir: A folder with your own config files and classes.
        trust_code: Whether code that the folder in `data.path` holds or names may run.
        recognizer: An object to score. Copies of it are used, and its source is saved with the run.
        quiet: Whether to print nothing. Warnings are still in `summary.json`.

    Returns:
        The run's folder, status, metrics and models.

    Example:
        >>> result = gr_runner.run(["env=minigrid_lava", "recognizer=bayes", "seed=3"])
        >>> result.metrics["recognition/accuracy/partial"]
    """
    started = time.perf_counter()
    with api_call(quiet):
        composer = composer_of(config_dir, trust_code, recognizer)
        config = composer.compose_typed(with_objects(composer, overrides, multirun=False))
        if config.hydra.mode == RunMode.MULTIRUN:
            raise UserError("This config is a sweep. Use gr_runner.sweep, or add hydra.mode=RUN for one job of it.")
        return run_single_job(composer, config, started)


def sweep(
    overrides: Sequence[str] = (),
    config_dir: AnyPath | None = None,
    trust_code: bool = False,
    *,
    recognizer: Recognizers | None = None,
    quiet: bool = False,
) -> Results | None:
    """Runs a job for each combination of values, as `gr-runner -m` does.

    Args:
        overrides: The words of the command line, such as `seed=0,1,2` or `experiment=main`.
        config_dir, trust_code, quiet: As for `run`.
        recognizer: An object, a list of objects, or a dict from names. They join the recognizers in `overrides`.

    Returns:
        The results of all jobs, or None after a dry run.

    Raises:
        UserError: If a job has failed, after the others have ended.

    Example:
        >>> results = gr_runner.sweep(["env=minigrid_lava", "recognizer=graql", "seed=0,1"], recognizer=Mine())
        >>> results.runs
    """
    with api_call(quiet):
        composer = composer_of(config_dir, trust_code, recognizer)
        rewritten = composer.rewrite(with_objects(composer, overrides, multirun=True), multirun=True)
        return _results_of(run_sweep(composer, composer.compose(rewritten, RunMode.MULTIRUN)))


def benchmark(
    name: str,
    overrides: Sequence[str] = (),
    *,
    recognizer: Recognizers | None = None,
    parts: str | Sequence[str] | None = None,
    source: AnyPath | None = None,
    out: AnyPath | None = None,
    config_dir: AnyPath | None = None,
    quiet: bool = False,
) -> Results | None:
    """Runs a benchmark and writes its scoreboard, as `gr-runner benchmark` does.

    Args:
        name: A built-in benchmark, or one in `config_dir`.
        overrides: Such as `recognizer=landmarks,cost_difference`.
        recognizer: As in `sweep`. If no recognizer is given in either way, the benchmark's own are run.
        parts: The parts to run. By default, all.
        source: A folder or a repository to take the data from.
        out: The folder for the results. By default, a new one under `output_root`.
        config_dir, quiet: As for `run`.

    Returns:
        The results of all jobs, as `sweep` gives them. Their `directory` holds `scoreboard.html`.

    Example:
        >>> results = gr_runner.benchmark("pddl", recognizer=Mine(), parts=["ferry"])
    """
    # Slow to import, and not needed by the other functions.
    from gr_runner.benchmarks.catalogue import load_benchmark
    from gr_runner.benchmarks.record import setting
    from gr_runner.benchmarks.running import run_benchmark

    with api_call(quiet):
        composer = composer_of(config_dir, False, recognizer)
        words = with_objects(composer, overrides, multirun=True)
        words += [setting("hydra.sweep.dir", Path(out).expanduser())] if out else []
        listed = parts if parts is None or isinstance(parts, str) else ",".join(parts)
        chosen = load_benchmark(name, composer.config_dir)
        return _results_of(run_benchmark(chosen, composer, words, listed, None if source is None else str(source)))


def _results_of(ended: Sweep) -> Results | None:
    if failures := ended.failures():
        lines = [f"{len(failures)} of {counted(len(ended.jobs), 'job')} did not finish."]
        lines += [f"Job {job.number} ({job.name}): {cause}" for job, cause in failures[:_MOST_FAILURES_SHOWN]]
        if not ended.settings.dry_run:
            lines.append(f"To see every job: gr_runner.load_results({str(ended.directory)!r})")
        raise UserError("\n".join(lines))
    return None if ended.settings.dry_run else load_results(ended.directory)
