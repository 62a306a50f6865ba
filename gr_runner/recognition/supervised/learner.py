"""What the recognizers that learn from labelled episodes share: where those come from, and how views are read."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from gr_runner.agents.spec import ModelSpec
from gr_runner.config.base import Count
from gr_runner.envs.domain import Domain
from gr_runner.envs.spaces import parts_of
from gr_runner.errors import ConfigError
from gr_runner.recognition.base import AgentRecognizer, Context, canonical
from gr_runner.recognition.duplicates.copies import fold_groups
from gr_runner.recognition.folds import draw_folds
from gr_runner.recognition.scenario_starts import RefusedExamples
from gr_runner.recognition.supervised import simulation
from gr_runner.tools import seeding
from gr_runner.types import Goal, Observation, join_states, state_matrix

_UNSEEN_EPISODES = 0.5  # Added to each goal's count, so that one that nobody chose is unlikely and not impossible.
_VALIDATION_FOLDS = 5
_STILL = 0.1  # A move of this share of the usual step has half a heading: less is mostly jitter.
_CONSTANT = 1e-9


@dataclass(frozen=True)
class TrainingSet:
    """Whole episodes to learn from. Goals are numbered in their canonical order."""

    episodes: list[Observation]
    labels: np.ndarray
    prior: np.ndarray
    """The share of each goal."""
    folds: np.ndarray
    """For choosing settings on episodes, and subjects, that were held out."""
    subjects: list[str | None]
    copies: list[int]
    is_simulated: bool

    @classmethod
    def chosen(
        cls,
        examples: Sequence[tuple[Observation, Goal]],
        context: Context,
        goals: Sequence[Goal],
        folds: int,
        seed: int,
    ) -> "TrainingSet":
        """The examples toward these goals, of which there must be some, in up to so many folds."""
        number_of = {goal: number for number, goal in enumerate(canonical(goals))}
        kept = [index for index, (_, goal) in enumerate(examples) if goal in number_of]
        labels = np.array([number_of[examples[index][1]] for index in kept])
        subjects = [context.training_subjects[index] if context.training_subjects else None for index in kept]
        copies = [context.training_copies[index] if context.training_copies else index for index in kept]
        if fold_groups(subjects, copies).max() == 0:  # One subject cannot be held out from itself.
            subjects = [None] * len(kept)
        drawn = draw_folds(labels, subjects, min(folds, fold_groups(subjects, copies).max() + 1), seed, copies)
        counts = np.bincount(labels, minlength=len(number_of)) + _UNSEEN_EPISODES
        episodes = [examples[index][0] for index in kept]
        return cls(
            episodes, labels, counts / counts.sum(), drawn, subjects, copies, is_simulated=context.training is None
        )

    def held_out(self, fold: int) -> np.ndarray:
        """Whether each episode is in this fold. One that the other folds have no peer of is not held out."""
        is_inside = self.folds == fold
        return is_inside & np.isin(self.labels, self.labels[~is_inside])


class Learner(AgentRecognizer):
    """Learns from `context.training`, or else from the planner, or else from agents of its own. It reads no actions."""

    episodes: Annotated[Count, Field(le=100_000)]
    """To simulate for each goal, where none are given."""

    gives_probabilities: ClassVar = True
    reads_actions: ClassVar = False

    _columns: list[int]
    _prior: np.ndarray

    def check_fit(self, context: Context, goals: Sequence[Goal]) -> None:
        context.require(self.name, "states")
        if isinstance(context.training, RefusedExamples):
            context.training.refuse()
        if context.training is None and not simulation.can_simulate(context):
            raise ConfigError(
                f"recognizer={self.name} learns from labelled episodes, and none can be simulated on an open plane "
                "or without an environment. Add data.folds=5 to cross-validate, or give others as data.train."
            )

    def models(self, context: Context, goals: Sequence[Goal]) -> list[ModelSpec]:
        return [] if context.training is not None or simulation.has_planner(context) else self.specs(context, goals)

    def adapt(self, context: Context, goals: Sequence[Goal]) -> None:
        number_of = {goal: number for number, goal in enumerate(canonical(goals))}
        examples = self._simulated(context, list(number_of)) if context.training is None else context.training
        if not any(goal in number_of for _, goal in examples):
            raise ConfigError(
                f"recognizer={self.name} has no episode toward any of the candidates to learn from. "
                "Widen assume.goals, or give more episodes."
            )
        lessons = TrainingSet.chosen(
            examples, context, goals, _VALIDATION_FOLDS, seeding.derive(self.seed, "validation")
        )
        self._columns, self._prior = [number_of[goal] for goal in goals], lessons.prior
        self.fit(context, lessons)

    def _simulated(self, context: Context, goals: list[Goal]) -> list[tuple[Observation, Goal]]:
        if simulation.has_planner(context):
            played = simulation.planned_episodes(context, goals, self.episodes, seeding.derive(self.seed, "examples"))
        else:
            played = self.labelled_episodes(context, goals, self.episodes)
        return [(_as_scored(seen, context), goal) for goal, group in zip(goals, played, strict=True) for seen in group]

    @property
    def learned_prior(self) -> np.ndarray:
        return self._prior[self._columns]

    def score(self, observations: Sequence[Observation]) -> np.ndarray:
        return self.posterior(observations, every_step=False)[:, self._columns]

    def score_steps(self, observations: Sequence[Observation]) -> np.ndarray:
        return self.posterior(observations, every_step=True)[:, self._columns]

    def fit(self, context: Context, lessons: TrainingSet) -> None:
        raise NotImplementedError

    def posterior(self, observations: Sequence[Observation], every_step: bool) -> np.ndarray:
        """A row for each view, or for each of their steps, with the goals in their canonical order."""
        raise NotImplementedError


def _as_scored(episode: Observation, context: Context) -> Observation:
    """Tracks from elsewhere may lack some of a simulator's entries."""
    if context.state_space is None or not isinstance(episode.states, dict):
        return episode
    wanted = parts_of(context.state_space)
    return dataclasses.replace(episode, states={key: part for key, part in episode.states.items() if key in wanted})


@dataclass(frozen=True)
class Rows:
    """The steps of some views in one row, in standard units."""

    positions: np.ndarray
    extras: np.ndarray
    """What else the states hold, such as a velocity."""
    steps: np.ndarray
    counts: np.ndarray
    """Of each view."""

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.counts) - self.counts


class Units:
    """Standard units, from the episodes to learn from. All coordinates of a position share one, so angles hold."""

    def __init__(self, domain: Domain, episodes: Sequence[Observation]) -> None:
        self._domain = domain
        positions, states = self._raw(episodes)
        self._centre = positions.mean(axis=0)
        self._extent = float(np.sqrt(positions.var(axis=0).sum())) or 1.0
        self._is_extra = (states.std(axis=0) > _CONSTANT) & ~_repeats_a_position(states, positions)
        self._mean, self._deviation = states[:, self._is_extra].mean(axis=0), states[:, self._is_extra].std(axis=0)
        moves = np.linalg.norm(np.diff(positions, axis=0), axis=1)
        moves = np.delete(moves, np.cumsum([len(episode) for episode in episodes])[:-1] - 1)
        self.stride = float(np.median(moves[moves > 0])) / self._extent if moves.any() else 1.0
        """The usual step of an actor that moves."""

    def _raw(self, views: Sequence[Observation]) -> tuple[np.ndarray, np.ndarray]:
        states = join_states([view.states for view in views])
        return self._domain.position(states), state_matrix(states).astype(np.float64)

    def rows(self, views: Sequence[Observation]) -> Rows:
        positions, states = self._raw(views)
        return Rows(
            positions=(positions - self._centre) / self._extent,
            extras=(states[:, self._is_extra] - self._mean) / self._deviation,
            steps=np.concatenate([view.steps for view in views]),
            counts=np.array([len(view) for view in views]),
        )

    def heading(self, moves: np.ndarray) -> np.ndarray:
        """Nearly unit vectors, which shrink to nothing for an actor that stands still."""
        return moves / (np.linalg.norm(moves, axis=1, keepdims=True) + _STILL * self.stride)

    def pace(self, moves: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """One column: 0 standing still, 1 at the usual stride, and growing slowly beyond."""
        return np.log2(1 + np.linalg.norm(moves, axis=1) / np.maximum(steps, 1) / self.stride)[:, None]


def _repeats_a_position(states: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """For each column of the states."""
    known = {column.tobytes() for column in positions.T}
    return np.array([column.tobytes() in known for column in states.T])
