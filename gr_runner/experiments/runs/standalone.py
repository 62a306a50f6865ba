"""What the Python API does without a run: plan a recognizer by itself, and write the user's episodes as a dataset."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from gymnasium import spaces

from gr_runner.agents.cache import ModelCache
from gr_runner.config.composing.overrides import key_of, quoted
from gr_runner.config.job import JobConfig
from gr_runner.config.sections import escape_interpolations
from gr_runner.data.dataset import Dataset
from gr_runner.data.episode_schema import EpisodeSchema
from gr_runner.data.observer.observer import Observer
from gr_runner.data.readers.sources import reader_for
from gr_runner.data.writer import create_dataset
from gr_runner.envs.domain import Domain, build_domain, goal_space
from gr_runner.envs.random_goals import random_goals
from gr_runner.errors import ConfigError, blaming
from gr_runner.evaluation.dataset_problems import setups_by_task
from gr_runner.experiments.runs.plan import settings_of
from gr_runner.experiments.runs.recording import domains_of
from gr_runner.experiments.runs.stored import StoredEpisodes, import_notes, open_training
from gr_runner.recognition.base import Recognizer
from gr_runner.recognition.facts import EpisodeFacts
from gr_runner.recognition.plan import RecognizerPlan
from gr_runner.recognition.setup import ProblemSetup
from gr_runner.tools import console
from gr_runner.types import Goal, Json, Trajectory

_DATASET_SECTIONS = ("env", "noise", "observe", "seed")


def plan_recognizer(job: JobConfig, ready_made: Recognizer | None = None) -> tuple[RecognizerPlan, Dataset | None]:
    """Plans the job's recognizer, or else `ready_made`, without any actor. Also returns the dataset of `data.path`."""
    settings, dataset = settings_of(job), None
    if ready_made is None and settings.recognizer["name"] == "none":
        raise ConfigError('Name the recognizer, as in ["recognizer=bayes"].')
    if settings.data.path is not None:
        stored = StoredEpisodes(settings)
        facts, dataset = stored.facts, stored.dataset
    else:
        _, domain = domains_of(settings)
        drawn = random_goals(domain, settings.seed)
        has_goals = domain.goals is not None or domain.tasks or settings.env.get("scenarios")
        goals = drawn or (domain.task_goals() if has_goals else [])
        facts = _facts_in(domain, settings.noise, goals)
    training = open_training(settings, facts)
    if training is not None:
        facts = dataclasses.replace(facts, goals=facts.goals or training.goals).with_goals_of_log(training.goals)
    for note in import_notes(dataset, training):
        console.warn(note)
    if settings.data.folds is not None:  # Nothing is scored here, so nothing need be held out.
        if dataset is None or training is not None:
            raise ConfigError("data.folds has no effect here. Give the episodes to learn from as data.train alone.")
        training = dataset
    if training is not None and len(training.by_problem()) > 1:
        raise ConfigError(
            "The episodes to learn from name several problems, and each has a recognizer of its own. "
            "Give the episodes of one problem."
        )
    recognizer = settings.recognizer if ready_made is None else ready_made
    cache = ModelCache(settings.output_root)
    setup = ProblemSetup(facts, settings.observe, settings.assume, training)
    if dataset is not None and dataset.tasks:
        (setup, _), *others = setups_by_task(dataset, setup, settings.data.folds)
        if others:
            raise ConfigError("data.path has problem files of several tasks or sets of candidates. Give one file.")
    return RecognizerPlan(recognizer, setup, cache, rollout=settings.rollout), dataset


def overrides_for_a_log_to_learn_from(job: JobConfig) -> list[str]:
    """Where `data.train` is an event log and nothing else gives the goals and actions, they are to be the log's.

    Returns the overrides that make it so, or none for any other job.
    """
    values, data = job.values, job.values["data"]
    has_env = "env" in job.stated.explicit and values["env"]["name"] != "none"
    if has_env or data["train"] is None or data["path"] is not None or data["folds"] is not None:
        return []
    with blaming("data.train"):
        defaults = reader_for(Path(data["train"])).defaults({**values, "data": {**data, "path": data["train"]}})
    if defaults.values["observe"].get("channels") != ["actions"]:
        return []
    return [f"data.path={quoted(escape_interpolations(data['train']))}", "data.train=null", "data.folds=2"]


def _facts_in(domain: Domain, noise: Json, goals: list[Goal]) -> EpisodeFacts:
    if domain.state_is_position and not domain.has_simulator():  # An open plane has positions, and no simulator.
        anywhere = spaces.Box(-np.inf, np.inf, (2,), np.float64)
        return EpisodeFacts(domain, goal_space(anywhere, anywhere), None, noise, goals, has_actions=False, revealing=())
    with domain.make() as env:
        states, actions = env.observation_space, env.action_space
    return EpisodeFacts(domain, states, actions, noise, goals, vocabulary=domain.vocabulary())


def write_episodes(
    folder: Path, episodes: Iterable[Trajectory], goals: Sequence[Goal] | Mapping[str, Goal] | None, job: JobConfig
) -> None:
    """Does the work of `gr_runner.write_dataset`, whose overrides made the job."""
    settings = settings_of(job)
    for key in map(key_of, job.overrides):
        if key.partition(".")[0] not in _DATASET_SECTIONS or key in ("env.goals", "env.task", "env.random_goals"):
            raise ConfigError(f"{key} has no effect on a dataset. It takes env, noise, observe and seed, and `goals`.")
    domain = build_domain(settings.env, "env")
    observer = Observer(settings.observe, settings.seed, domain.hidden_keys())
    manifest = {"noise": settings.noise, "env_option": job.env_option}
    create_dataset(folder, episodes, EpisodeSchema(domain, goals), observer, lambda: manifest)
