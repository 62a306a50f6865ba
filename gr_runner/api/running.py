"""Starting work from Python."""

import time
from collections.abc import Sequence

from hydra.types import RunMode

from gr_runner.api.arguments import AnyPath, as_list
from gr_runner.config.composing.composer import Composer
from gr_runner.errors import UserError
from gr_runner.experiments.runs.job import Result
from gr_runner.experiments.single_job import run_single_job


def run(overrides: Sequence[str] = (), config_dir: AnyPath | None = None, trust_code: bool = False) -> Result:
    """Runs one job, as the command `gr-runner` does.

    Args:
        overrides: The words of the command line, each of the form `key=value`. A sweep is refused.
        config_dir: A folder with your own config files and classes.
        trust_code: Whether code that the folder in `data.path` holds or names may run.

    Returns:
        The run's folder, status, metrics and models.

    Example:
        >>> result = gr_runner.run(["env=minigrid_lava", "recognizer=bayes", "seed=3"])
        >>> result.metrics["recognition/accuracy/partial"]
    """
    started, composer = time.perf_counter(), Composer.of(config_dir, trust_code)
    config = composer.compose_typed(as_list(overrides))
    if config.hydra.mode == RunMode.MULTIRUN:
        raise UserError("This config is a sweep. Start it with gr-runner, or add hydra.mode=RUN for one job of it.")
    return run_single_job(composer, config, started)
