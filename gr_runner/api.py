"""What `import gr_runner` offers."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gr_runner.errors import UserError

if TYPE_CHECKING:
    from gr_runner.agents.policy.agent import Agent
    from gr_runner.dataset.reader import Dataset
    from gr_runner.runner.job import Result

__all__ = ["UserError", "load_agent", "load_dataset", "run"]


def run(overrides: Sequence[str] = (), config_dir: str | os.PathLike[str] | None = None) -> "Result":
    """One run, with the overrides of the command line. A mistake raises `gr_runner.UserError`."""
    from hydra.types import RunMode

    from gr_runner.commands.run import run_one
    from gr_runner.config.composer import Composer

    if isinstance(overrides, str):
        raise UserError(f"gr_runner.run takes a list of overrides, such as {overrides.split()!r}.")
    composer = Composer(None if config_dir is None else str(Path(config_dir).expanduser().absolute()))
    config = composer.compose(composer.rewrite(overrides))
    if config.hydra.mode == RunMode.MULTIRUN:
        raise UserError("This config is a sweep. Start it with gr-runner, or add hydra.mode=RUN for one job of it.")
    return run_one(composer, config)


def load_dataset(path: str | os.PathLike[str]) -> "Dataset":
    """From a run folder, or the dataset folder in one."""
    from gr_runner.dataset.reader import Dataset

    return Dataset(path)


def load_agent(path: str | os.PathLike[str], which: str | int = "final", trust_pickle: bool = False) -> "Agent":
    """From anything that `model.path` takes. Builds no simulator. `runs:/ID` is looked up in the default store."""
    from gr_runner.actors.references import model_files
    from gr_runner.agents.importing.layouts import ModelChoice
    from gr_runner.agents.importing.loading import load
    from gr_runner.tracking.store import Store

    store = Store(Path("outputs").absolute(), os.environ.get("MLFLOW_TRACKING_URI"))
    return load(model_files(str(path), ModelChoice(str(which)), store), trust_pickle)
