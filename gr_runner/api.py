"""What `import gr_runner` offers. Each function imports what it needs, so that reading a dataset stays quick."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gr_runner.errors import UserError
from gr_runner.types import Goal, Trajectory

if TYPE_CHECKING:
    from gr_runner.agents.policy.agent import Agent
    from gr_runner.config.job import JobConfig
    from gr_runner.data.dataset import Dataset
    from gr_runner.experiments.runs.job import Result
    from gr_runner.recognition.base import Recognizer
    from gr_runner.recognition.online import OnlineRecognizer
    from gr_runner.storage.trust.gate import Gate

AnyPath = str | os.PathLike[str]


def run(overrides: Sequence[str] = (), config_dir: AnyPath | None = None, trust_code: bool = False) -> "Result":
    """One run, with the overrides of the command line. A mistake raises `gr_runner.UserError`."""
    started = time.perf_counter()
    from hydra.types import RunMode

    from gr_runner.config.composer import Composer
    from gr_runner.experiments.single_job import run_single_job

    composer = Composer.of(config_dir, trust_code)
    config = composer.compose_typed(_listed(overrides, "run"))
    if config.hydra.mode == RunMode.MULTIRUN:
        raise UserError("This config is a sweep. Start it with gr-runner, or add hydra.mode=RUN for one job of it.")
    return run_single_job(composer, config, started)


def load_dataset(path: AnyPath, config_dir: AnyPath | None = None, trust_code: bool = False) -> "Dataset":
    """From a run folder, or a dataset folder. The other two arguments matter only if a mode of its author's is used."""
    from gr_runner.data.dataset import Dataset

    return Dataset(path, gate=_gate(config_dir, trust_code))


def write_dataset(
    folder: AnyPath,
    episodes: Iterable[Trajectory],
    goals: Sequence[Goal] | Mapping[str, Goal] | None = None,
    overrides: Sequence[str] = (),
    config_dir: AnyPath | None = None,
) -> "Dataset":
    """Store episodes of your own, for `data.path` and `data.train`.

    `goals` lists all candidates, or maps their names to them; by default they are those of the episodes.
    `overrides` may say which `env` the episodes are in and under what `noise`, and how to `observe` them.
    """
    from gr_runner.experiments.runs.standalone import write_episodes

    job = _job(["env=none", "noise=none", *_listed(overrides, "write_dataset")], config_dir)
    write_episodes(Path(folder).expanduser(), episodes, goals, job)
    return load_dataset(folder)


def load_agent(path: AnyPath, which: str | int = "final", trust_pickle: bool = False) -> "Agent":
    """From anything that `model.path` takes. Builds no simulator. `runs:/ID` is looked up in the default store."""
    from gr_runner.agents.importing.layouts import ModelChoice
    from gr_runner.agents.importing.loading import load
    from gr_runner.agents.importing.references import model_files
    from gr_runner.agents.policy.translated import in_its_own_spaces
    from gr_runner.storage.tracking.store import Store

    store = Store(Path("outputs").absolute(), os.environ.get("MLFLOW_TRACKING_URI"))
    files = model_files(str(path), ModelChoice(str(which)), store)
    return in_its_own_spaces(load(files, trust_pickle), files.manifest)


def load_recognizer(
    source: Sequence[str] | AnyPath, config_dir: AnyPath | None = None, trust_code: bool = False
) -> "OnlineRecognizer":
    """From the overrides of the command line, or from a folder that its `save` wrote. It may train agents."""
    from gr_runner.experiments.runs.standalone import recognizer_setup
    from gr_runner.recognition.online import OnlineRecognizer

    if isinstance(source, str | os.PathLike):
        return OnlineRecognizer.load(Path(source).expanduser(), _gate(config_dir, trust_code))
    job = _job(source, config_dir, trust_code)
    return OnlineRecognizer(recognizer_setup(job)[0], [job.config_dir, job.data_config_dir])


def check_recognizer(
    overrides: Sequence[str] = (),
    config_dir: AnyPath | None = None,
    recognizer: "Recognizer | None" = None,
    trust_code: bool = False,
) -> None:
    """Raises `UserError`, naming the rule, unless a recognizer obeys the protocol.

    It is the one that the overrides name, or else `recognizer`, of which copies are checked.
    """
    from gr_runner.experiments.runs.standalone import recognizer_setup
    from gr_runner.recognition.conformance import check

    check(*recognizer_setup(_job(_listed(overrides, "check_recognizer"), config_dir, trust_code), recognizer))


def _listed(overrides: Sequence[str], function: str) -> Sequence[str]:
    if isinstance(overrides, str):
        raise UserError(f"gr_runner.{function} takes a list of overrides, such as {overrides.split()!r}.")
    return overrides


def _gate(config_dir: AnyPath | None, trust_code: bool) -> "Gate":
    from gr_runner.storage.trust.gate import Gate

    return Gate(None if config_dir is None else os.path.abspath(os.path.expanduser(config_dir)), trust_code)


def _job(overrides: Sequence[str], config_dir: AnyPath | None, trust_code: bool = False) -> "JobConfig":
    from gr_runner.config.composer import Composer
    from gr_runner.experiments.runs.plan import job_config

    composer = Composer.of(config_dir, trust_code)
    return job_config(composer, composer.compose_typed(overrides))
