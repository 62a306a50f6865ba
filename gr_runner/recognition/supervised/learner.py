"""The base class of recognizers that learn from labelled episodes, and the training set that they are given."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Annotated, ClassVar

import numpy as np
from gymnasium import spaces
from pydantic import Field

from gr_runner.agents.spec import ModelSpec
from gr_runner.config.base import Count
from gr_runner.envs.spaces import parts_of
from gr_runner.errors import ConfigError
from gr_runner.recognition.agent_recognizer import AgentRecognizer
from gr_runner.recognition.candidates import sorted_positions
from gr_runner.recognition.context import Context
from gr_runner.recognition.duplicates.copies import fold_groups
from gr_runner.recognition.folds import draw_folds
from gr_runner.recognition.scenario_starts import RefusedExamples
from gr_runner.recognition.supervised import simulation
from gr_runner.recognition.supervised.actions import KnownActions
from gr_runner.recognition.supervised.features import Standardiser
from gr_runner.tools import seeding
from gr_runner.types import Goal, Observation, canonical

_PSEUDOCOUNT = 0.5  # Added to each goal's count, so that a goal that nobody chose is unlikely and not impossible.
_VALIDATION_FOLDS = 5


@dataclass
class TrainingSet:
    """Whole episodes to learn from. A label is the index of the episode's goal among the sorted candidates."""

    episodes: list[Observation]
    labels: np.ndarray
    subjects: list[str | None]
    copies: list[int]
    candidates: list[Sequence[Goal]]  # Each episode's own.
    goal_count: int

    def __post_init__(self) -> None:
        if fold_groups(self.subjects, self.copies).max() == 0:  # With a single subject, hold out episodes instead.
            self.subjects = [None] * len(self.episodes)

    @classmethod
    def of(cls, examples: Sequence[tuple[Observation, Goal]], context: Context, goals: Sequence[Goal]) -> "TrainingSet":
        """Keeps the examples toward `goals`, of which there must be some."""
        label_of = {goal: label for label, goal in enumerate(canonical(goals))}
        kept = [index for index, (_, goal) in enumerate(examples) if goal in label_of]
        return cls(
            episodes=[examples[index][0] for index in kept],
            labels=np.array([label_of[examples[index][1]] for index in kept]),
            subjects=[context.training_subjects[index] if context.training_subjects else None for index in kept],
            copies=[context.training_copies[index] if context.training_copies else index for index in kept],
            candidates=[context.training_candidates[index] if context.training_candidates else goals for index in kept],
            goal_count=len(label_of),
        )

    def where(self, is_kept: np.ndarray) -> "TrainingSet":
        episodes, subjects = list(compress(self.episodes, is_kept)), list(compress(self.subjects, is_kept))
        copies, candidates = list(compress(self.copies, is_kept)), list(compress(self.candidates, is_kept))
        return TrainingSet(episodes, self.labels[is_kept], subjects, copies, candidates, self.goal_count)

    @property
    def prior(self) -> np.ndarray:
        counts = np.bincount(self.labels, minlength=self.goal_count) + _PSEUDOCOUNT
        return counts / counts.sum()

    def folds(self, most: int, seed: int) -> np.ndarray:
        """The fold of each episode. There are fewer than `most` folds if there are too few subjects."""
        count = min(most, fold_groups(self.subjects, self.copies).max() + 1)
        return draw_folds(self.labels, self.subjects, count, seed, self.copies)


class Learner(AgentRecognizer):
    """Learns from `context.training`, or else from episodes of the planner, or else from those of its own agents."""

    episodes: Annotated[Count, Field(le=100_000)]
    """How many to simulate for each goal, if none are given."""

    gives_probabilities: ClassVar = True

    _columns: list[int]
    _prior: np.ndarray
    _standardiser: Standardiser
    _uses_pace: bool
    _known_actions: KnownActions
    _reads_actions: bool = False

    def learns_from_actions(self, context: Context) -> bool:
        """Whether to learn from the episodes' discrete actions, in place of their states."""
        return False

    def reads(self, context: Context) -> list[str]:
        channel = "actions" if self.learns_from_actions(context) else "states"
        return [channel, "simulator" if context.training is None else "labelled episodes"]

    def check_fit(self, context: Context, goals: Sequence[Goal]) -> None:
        context.require(self.name, "actions" if self.learns_from_actions(context) else "states")
        if self.learns_from_actions(context) and not isinstance(context.action_space, spaces.Discrete):
            raise ConfigError(
                f"recognizer={self.name} needs discrete actions, one a step, and these are in {context.action_space}. "
                "Choose a recognizer that reads states, or give episodes whose actions are names or whole numbers."
            )
        if isinstance(context.training, RefusedExamples):
            raise context.training.error
        if context.training is None and not context.domain.has_simulator():
            raise ConfigError(
                f"recognizer={self.name} learns from labelled episodes, and none can be simulated on an open plane "
                "or without an environment. Add data.folds=5 to cross-validate, or give others as data.train."
            )

    def models(self, context: Context, goals: Sequence[Goal]) -> list[ModelSpec]:
        return [] if context.training is not None or simulation.has_planner(context) else self.specs(context, goals)

    def adapt(self, context: Context, goals: Sequence[Goal]) -> None:
        examples = self._simulated(context, canonical(goals)) if context.training is None else context.training
        if set(goals).isdisjoint(goal for _, goal in examples):
            raise ConfigError(
                f"recognizer={self.name} has no episode toward any of the candidates to learn from. "
                "Widen assume.goals, or give more episodes."
            )
        self.learn_from(context, goals, TrainingSet.of(examples, context, goals))

    def _simulated(self, context: Context, goals: list[Goal]) -> list[tuple[Observation, Goal]]:
        if simulation.has_planner(context):
            played = simulation.planned_episodes(context, goals, self.episodes, seeding.derive(self.seed, "examples"))
        else:
            played = self.labelled_episodes(context, goals, self.episodes)
        return [(_as_scored(seen, context), goal) for goal, group in zip(goals, played, strict=True) for seen in group]

    def learn_from(self, context: Context, goals: Sequence[Goal], training: TrainingSet) -> None:
        self._columns, self._prior = sorted_positions(goals), training.prior
        self._reads_actions = self.learns_from_actions(context)
        if self._reads_actions:
            self._known_actions = KnownActions(training.episodes)
        else:
            self._standardiser = Standardiser(context.domain, training.episodes)
        self._uses_pace = context.training is not None  # A simulation cannot know how fast the actor goes.
        folds, labels = training.folds(_VALIDATION_FOLDS, seeding.derive(self.seed, "validation")), training.labels
        # An episode is held out only if the other folds have an example of its goal.
        held_out = [(folds == fold) & np.isin(labels, labels[folds != fold]) for fold in range(_VALIDATION_FOLDS)]
        self.fit(context, training, held_out)

    @property
    def learned_prior(self) -> np.ndarray:
        return self._prior[self._columns]

    def score(self, observations: Sequence[Observation]) -> np.ndarray:
        return self.posterior(observations, every_step=False)[:, self._columns]

    def score_steps(self, observations: Sequence[Observation]) -> np.ndarray:
        return self.posterior(observations, every_step=True)[:, self._columns]

    def fit(self, context: Context, training: TrainingSet, held_out: list[np.ndarray]) -> None:
        """`held_out` marks, for each validation fold, the episodes on which to choose settings."""
        raise NotImplementedError

    def posterior(self, observations: Sequence[Observation], every_step: bool) -> np.ndarray:
        """Returns a row for each view, or for each of their steps, with the goals sorted."""
        raise NotImplementedError


def _as_scored(episode: Observation, context: Context) -> Observation:
    """Drops the entries of a simulated state that the scored episodes lack, as imported tracks may."""
    wanted = parts_of(context.state_space)
    if not isinstance(episode.states, dict) or set(episode.states) <= set(wanted):
        return episode
    return dataclasses.replace(episode, states={key: part for key, part in episode.states.items() if key in wanted})
