"""`lstm`: a sequence classifier in the manner of GRNet, which is trained to name the goal at every step of a view."""

from collections.abc import Callable, Iterator, Sequence
from typing import Annotated

import numpy as np
from gymnasium import spaces
from pydantic import Field

from gr_runner.config.base import Count
from gr_runner.recognition.context import Context
from gr_runner.recognition.shortcuts import SoftmaxScores
from gr_runner.recognition.supervised.actions import ActionSteps
from gr_runner.recognition.supervised.learner import Learner, TrainingSet
from gr_runner.tools import seeding
from gr_runner.types import Observation, join_views, part_of

_TRAINING_VIEWS = 4000  # About this many views are cut in all, and at least two from each episode.
_MOST_VIEWS_PER_EPISODE = 40
_LONGEST_TRAINING_VIEW = 100  # A longer one is thinned, which bounds the cost of an update.


class Lstm(SoftmaxScores, Learner):
    hidden_size: Annotated[Count, Field(le=4096)]
    networks: Annotated[Count, Field(le=5)]
    """Each network holds out a different fifth of the episodes. Their logits are averaged."""
    updates: Count
    """The most gradient steps for each network. Training stops sooner if the held-out loss stops falling."""

    def learns_from_actions(self, context: Context) -> bool:
        sees_states = "states" in context.observe.channels and context.state_space.shape != (0,)
        return not sees_states and isinstance(context.action_space, spaces.Discrete)

    def _inputs(self, views: Sequence[Observation]) -> list[np.ndarray]:
        """(steps, features) for each view. A step's features need only the view's first step and the one before."""
        if self._reads_actions:
            return _action_inputs(self._known_actions.steps(views).known())
        standardiser, table = self._standardiser, self._standardiser.table(views)
        positions, firsts = table.positions, table.firsts
        earlier = np.maximum(np.arange(len(positions)) - 1, firsts)
        move, overall = positions - positions[earlier], positions - positions[firsts]
        features = [2 * positions, 2 * overall, standardiser.heading(move), standardiser.heading(overall), table.extras]
        if self._uses_pace:
            features.append(standardiser.pace(move, table.steps - table.steps[earlier]))
        return np.split(np.hstack(features), table.starts[1:])

    def fit(self, context: Context, training: TrainingSet, held_out: list[np.ndarray]) -> None:
        from gr_runner.recognition.supervised.lstm_network import Ensemble, TrainingViews

        rng = seeding.stream(self.seed, "lstm")
        each = int(np.clip(_TRAINING_VIEWS // len(training.episodes), 2, _MOST_VIEWS_PER_EPISODE))
        inputs = [
            features.astype(np.float32)
            for full_view in training.episodes
            for features in self._inputs(list(_training_views(context, full_view, each, rng)))
        ]
        episodes = np.repeat(np.arange(len(training.episodes)), each)
        held_views = [is_held[episodes] for is_held in held_out[: self.networks]]
        action_count = len(self._known_actions) if self._reads_actions else 0
        views = TrainingViews(inputs, training.labels[episodes], held_views, action_count)
        self._ensemble = Ensemble(views, training.prior, self.hidden_size, self.updates, rng)

    def posterior(self, observations: Sequence[Observation], every_step: bool) -> np.ndarray:
        if not self._reads_actions:
            return self._softmax(self._ensemble.logits(self._inputs(observations), every_step))
        steps, log_prior = self._known_actions.steps(observations), np.log(self._prior)
        known = steps.known()
        evidence = np.zeros((len(known.actions if every_step else known.counts), len(log_prior)))
        if inputs := [features for features in _action_inputs(known) if len(features)]:
            rows = slice(None) if every_step else known.counts > 0
            evidence[rows] = self._ensemble.logits(inputs, every_step) - log_prior
        return self._softmax(log_prior + (steps.carried_forward(evidence) if every_step else evidence))

    def follow(self) -> Callable[[Observation], np.ndarray]:
        first_and_latest: list[Observation] = []
        feed, logits = self._ensemble.stepper(), np.log(self._prior)

        def advance(step: Observation) -> np.ndarray:
            nonlocal logits
            (features,) = self._inputs([join_views([*first_and_latest, step])])
            if len(features) > len(first_and_latest):  # An action that training never had gives no row.
                logits = feed(features[-1])
                first_and_latest[1:] = [step]
            return self._softmax(logits)[self._columns]

        return advance


def _action_inputs(steps: ActionSteps) -> list[np.ndarray]:
    """(steps, 2) for each view: the action, and log₂(1 + how many steps were missed before it)."""
    missed = steps.steps - np.where(steps.places > 0, np.roll(steps.steps, 1) + 1, 0)
    return np.split(np.column_stack([steps.actions, np.log2(1 + missed.clip(0))]), steps.starts[1:])


def _training_views(
    context: Context, full_view: Observation, count: int, rng: np.random.Generator
) -> Iterator[Observation]:
    """Alternates the whole episode, whose steps teach all of its prefixes, with views in the observer's modes."""
    for number in range(count):
        view = context.random_view(full_view, rng) if number % 2 else full_view
        if number % 4 == 2 and "window" in context.observe.modes:  # Random windows rarely begin late.
            late = np.arange(rng.integers(len(full_view)), len(full_view))
            view = context.observer.cut(full_view, context.observer.with_start(late))
        if len(view) > _LONGEST_TRAINING_VIEW:
            later = 1 + rng.permutation(len(view) - 1)[: _LONGEST_TRAINING_VIEW - 1]
            view = part_of(view, np.sort([0, *later]))
        yield view
