"""Turns a dataset, as its observer sees it, into problems: one in all, or one for each fold or each task."""

import dataclasses
import functools

import numpy as np

from gr_runner.data.dataset import Dataset
from gr_runner.data.view_cache import ViewCache
from gr_runner.evaluation.checks import allowed_goals
from gr_runner.evaluation.problem import Problem
from gr_runner.evaluation.queries import EpisodeQueries, Queries
from gr_runner.evaluation.task_problems import numbered_as, setups_by_task
from gr_runner.recognition.setup import ProblemSetup
from gr_runner.tools.files import json_digest
from gr_runner.types import goal_changes


def problems_of(dataset: Dataset, setup: ProblemSetup, folds: int | None, seed: int) -> list[Problem]:
    """With `folds`, each problem asks about one fold's episodes, and may learn from all the others."""
    key = _question_key(dataset)
    return [dataclasses.replace(problem, key=key) for problem in _split(dataset, setup, folds, seed)]


def _question_key(dataset: Dataset) -> str:
    """A hash of all that decides the views. Keys that are off are left out, so that adding a key changes no id."""
    observe = {key: value for key, value in dataset.observer.settings.model_dump(mode="json").items() if value}
    if observe["rounding"] == "down":
        del observe["rounding"]
    in_order = {key: sorted(value) if isinstance(value, list) else value for key, value in observe.items()}
    return json_digest([dataset.digest, in_order, dataset.observer.seed])


def _split(dataset: Dataset, setup: ProblemSetup, folds: int | None, seed: int) -> list[Problem]:
    if dataset.tasks:
        return [
            Problem(own, functools.partial(_QueryReader(dataset, own).queries, numbers))
            for own, numbers in setups_by_task(dataset, setup, folds)
        ]
    if folds is None:
        reader = _QueryReader(dataset, setup)
        return [Problem(setup, functools.partial(reader.queries, np.arange(len(dataset))))]
    fold_of, setups = setup.in_folds(dataset, folds, seed)
    reader = _QueryReader(dataset, setups[0])
    return [
        Problem(fold_setup, functools.partial(reader.queries, np.flatnonzero(fold_of == fold)), fold)
        for fold, fold_setup in enumerate(setups)
    ]


class _QueryReader:
    """The folds of a dataset share one reader, so that together they stay within the size of its cache of episodes."""

    def __init__(self, dataset: Dataset, setup: ProblemSetup) -> None:
        self._dataset, self._candidates = dataset, setup.candidates.goals
        task_actions = setup.vocabulary if dataset.tasks else None  # The files of one setup have the same candidates.
        only_assumed = set(self._candidates) - set(setup.facts.goals)
        self._allowed = None if task_actions else allowed_goals(dataset, self._candidates, only_assumed)
        self._read = numbered_as(task_actions, dataset.full_view) if task_actions else dataset.full_view

    @functools.cached_property
    def _cache(self) -> ViewCache:
        return ViewCache(self._dataset.observer, self._read)

    def queries(self, numbers: np.ndarray) -> Queries:
        episodes = [self._observed(number) for number in numbers.tolist()]
        allowed = None if self._allowed is None else self._allowed[numbers]
        return Queries(episodes, self._cache, self._candidates, allowed)

    def _observed(self, number: int) -> EpisodeQueries:
        row, observer = self._dataset.episodes[number], self._dataset.observer
        self._cache.full_view(number)  # Cached while its part of the file is at hand.
        recorded = self._dataset.trajectory(number)
        logged = observer.logged(recorded, false_readings=None)
        held = [(0, logged.goal)] if logged.step_goals is None else goal_changes(logged.step_goals)
        views = observer.selections(recorded)
        return EpisodeQueries(number, len(logged), held, views, row.get("name"), row.get("subject"), row.get("task"))
