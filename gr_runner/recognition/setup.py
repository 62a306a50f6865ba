"""The part of a problem that is known before any query: the domain, the candidates, and what may be learnt from."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from gr_runner.config.base import validate
from gr_runner.config.observing import OBSERVER_ERRORS, AssumeSettings, ObserveSettings
from gr_runner.config.schema import Component
from gr_runner.data.dataset import Dataset
from gr_runner.data.observer.observer import Observer
from gr_runner.data.tables import candidates_of
from gr_runner.errors import ConfigError
from gr_runner.recognition.candidates import Candidates, read_goals, read_prior
from gr_runner.recognition.context import Example
from gr_runner.recognition.duplicates.copies import copy_groups_in
from gr_runner.recognition.facts import EpisodeFacts
from gr_runner.recognition.folds import draw_folds
from gr_runner.tools import seeding
from gr_runner.types import Goal, Vocabulary, goal_from_json, renumbering


class LabelledEpisodes(NamedTuple):
    """Episodes to learn from, as the recognizer sees them."""

    examples: tuple[Example, ...] = ()
    subjects: tuple[str | None, ...] = ()
    copies: tuple[int, ...] = ()  # Episodes with the same number are copies of one recording.
    candidates: tuple[Sequence[Goal], ...] = ()

    def where(self, is_kept: np.ndarray) -> "LabelledEpisodes":
        return LabelledEpisodes._make(tuple(compress(column, is_kept)) for column in self)


@dataclass(frozen=True)
class ProblemSetup:
    """What any recognizer is told of a problem.

    Attributes:
        training: The dataset of `data.train`.
        other_folds: Takes the place of `training` under `data.folds`. It is empty until the episodes are recorded.
    """

    facts: EpisodeFacts
    observe: ObserveSettings
    assume: AssumeSettings
    training: Dataset | None = None
    other_folds: LabelledEpisodes | None = None

    @functools.cached_property
    def candidates(self) -> Candidates:
        facts, names = self.facts, {**(self.training.goal_names if self.training else {}), **self.facts.goal_names}
        goals = facts.goals
        if self.assume.goals is not None:
            as_stored = {goal: goal for goal in facts.goals}  # So that [1.0, 0] is labelled like the dataset's [1, 0].
            assumed = read_goals(self.assume.goals, "assume.goals", facts.domain, names)
            goals = [as_stored.get(goal, goal) for goal in assumed]
        training_goals = self.training and [goal_from_json(row["goal"]) for row in self.training.episodes]
        if self.other_folds is not None:
            training_goals = [goal for _, goal in self.other_folds.examples] or goals
        return Candidates(goals, names, read_prior(self.assume.prior, goals, names, training_goals or None))

    @property
    def assumed_noise(self) -> Component:
        return self.assume.noise or self.facts.noise

    @functools.cached_property
    def assumed_observe(self) -> ObserveSettings:
        assumed = {key: getattr(self.assume, key) for key in OBSERVER_ERRORS}
        changes: dict[str, object] = {key: value for key, value in assumed.items() if value is not None}
        if not self.facts.has_actions:
            changes["channels"] = ["states"]
        return validate(ObserveSettings, self.observe.model_dump() | changes, "assume")

    @functools.cached_property
    def vocabulary(self) -> Vocabulary | None:
        """The action names of the episodes to score, followed by those that only `training` has."""
        own = self.facts.vocabulary
        if own is None or self.training is None:
            return own
        return tuple(dict.fromkeys([*own, *(self.training.vocabulary or ())]))

    @functools.cached_property
    def labelled(self) -> LabelledEpisodes | None:
        """The episodes to learn from, if there are any."""
        return self.other_folds if self.training is None else self._read(self.training)

    def _read(self, dataset: Dataset) -> LabelledEpisodes:
        """The dataset's whole episodes as the assumed sensors see them, each labelled with its final goal."""
        hidden_keys = {*self.facts.domain.hidden_keys(), *dataset.observer.hidden_keys}
        seed = seeding.derive(dataset.observer.seed, "training")
        seen = dataset.seen_by(Observer(self.assumed_observe, seed, hidden_keys))
        views = [seen.full_view(number) for number in range(len(seen))]
        if self.vocabulary and dataset.vocabulary and dataset.vocabulary != self.vocabulary:
            numbers = renumbering(dataset.vocabulary, {name: number for number, name in enumerate(self.vocabulary)})
            for index, view in enumerate(views):
                actions = None if view.actions is None else numbers[view.actions]
                views[index] = dataclasses.replace(view, actions=actions, vocabulary=self.vocabulary)
        examples = tuple(map(Example, views, (goal_from_json(row["goal"]) for row in seen.episodes)))
        subjects = tuple(row.get("subject") for row in seen.episodes)
        candidates = tuple(candidates_of(row) or dataset.goals for row in seen.episodes)
        return LabelledEpisodes(examples, subjects, tuple(copy_groups_in(dataset).tolist()), candidates)

    def in_folds(self, dataset: Dataset, count: int, seed: int) -> tuple[np.ndarray, list["ProblemSetup"]]:
        """Returns the fold of each episode, and for each fold a setup that learns from all the other folds."""
        goals = np.unique([row["goal"] for row in dataset.episodes], return_inverse=True)[1]
        labelled = self._read(dataset)
        folds = draw_folds(goals, labelled.subjects, count, seed, labelled.copies)
        return folds, [dataclasses.replace(self, other_folds=labelled.where(folds != fold)) for fold in range(count)]

    def check_training(self) -> None:
        """Refuses a `data.train` from which nothing could be learnt about these episodes."""
        training = self.training
        if training is None:
            return
        if misfit := self.facts.misfit(training.observation_space, training.action_space):
            raise ConfigError(f"The episodes to score do not fit those of data.train: {misfit}. Use one kind of data.")
        if "actions" in self.assumed_observe.channels and not training.has_actions:
            raise ConfigError("data.train holds no actions, and the observer sees them. Set observe.channels=[states].")
        if "actions" in self.assumed_observe.channels and (training.vocabulary is None) != (self.vocabulary is None):
            raise ConfigError("Of data.train and the episodes to score, only one has names for its actions. Name both.")
        if not set(self.candidates.goals) & {goal_from_json(row["goal"]) for row in training.episodes}:
            raise ConfigError("data.train has no episode toward any of the candidates. Give episodes with their goals.")
