"""Preparing and checking recognizers from Python."""

import os
from collections.abc import Sequence
from pathlib import Path

from gr_runner.api.arguments import AnyPath, default_store, gate_of, job_of, refuse_class
from gr_runner.data.readers.stored_runs import folder_of
from gr_runner.errors import UserError
from gr_runner.experiments.reproduction.recognizers import RebuiltRun
from gr_runner.experiments.runs.standalone import overrides_for_a_log_to_learn_from, plan_recognizer
from gr_runner.recognition.base import Recognizer
from gr_runner.recognition.conformance import check
from gr_runner.recognition.online.recognizer import OnlineRecognizer
from gr_runner.storage.record import RECORD_FILE
from gr_runner.storage.sweep_index import SWEEP_FILE


def load_recognizer(
    source: Sequence[str] | AnyPath,
    config_dir: AnyPath | None = None,
    trust_code: bool = False,
    episode: int | None = None,
) -> OnlineRecognizer:
    """Prepares a recognizer to score views, or to follow an episode. It trains the agents that the cache lacks.

    Args:
        source: A list of overrides that name the recognizer and its environment, a finished run's folder or
            MLflow run id, or a folder that `save` wrote.
        config_dir: A folder with your own config files and classes.
        trust_code: Whether code that the folder, or the one in `data.path`, holds or names may run.
        episode: Asks for the recognizer that scored this episode of the run, with the episode's candidates. It is
            needed if the run has folds, several problems, or candidates that differ between episodes.

    Returns:
        The recognizer, whose `score` takes a view, and whose `update` takes the next state.

    Example:
        >>> recognizer = gr_runner.load_recognizer(["env=minigrid_lava", "recognizer=bayes"])
        >>> belief = recognizer.update({"observation": [3, 1, 1], "achieved_goal": [3, 1]}, action=2)
    """
    folder = folder_of(os.fspath(source), default_store()) if isinstance(source, str | os.PathLike) else None
    if folder and ((folder / RECORD_FILE).is_file() or (folder / SWEEP_FILE).is_file()):
        return RebuiltRun(folder, default_store(), gate_of(config_dir, trust_code)).recognizer(episode)
    if episode is not None:
        raise UserError("episode= chooses among the recognizers of a run. Give a run's folder, or leave it out.")
    if isinstance(source, str | os.PathLike):
        return OnlineRecognizer.load(Path(source).expanduser(), gate_of(config_dir, trust_code))
    job = job_of(source, config_dir, trust_code)
    if for_a_log := overrides_for_a_log_to_learn_from(job):
        job = job_of([*source, *for_a_log], config_dir, trust_code)
    return OnlineRecognizer(plan_recognizer(job)[0], [job.config_dir, job.data_config_dir])


def check_recognizer(
    overrides: Sequence[str] = (),
    config_dir: AnyPath | None = None,
    recognizer: Recognizer | None = None,
    trust_code: bool = False,
) -> None:
    """Checks that a recognizer obeys the protocol, on the episodes in `data.path` or else on a random walker's.

    Args:
        overrides: The environment, and the recognizer unless `recognizer` is given.
        config_dir, trust_code: As for `run`.
        recognizer: An object to check. Copies of it are used, so it is left unchanged.

    Raises:
        UserError: Names the first rule that the recognizer breaks.

    Example:
        >>> gr_runner.check_recognizer(["env=minigrid_lava"], recognizer=MyRecognizer())
    """
    refuse_class(recognizer)
    check(*plan_recognizer(job_of(overrides, config_dir, trust_code), recognizer))
