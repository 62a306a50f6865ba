"""`lstm`: a sequence classifier in the manner of GRNet, which is trained to name the goal at every step of a view."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from gr_runner.config.base import Count
from gr_runner.recognition.context import Context
from gr_runner.recognition.shortcuts import SoftmaxScores
from gr_runner.recognition.supervised.features import StepTable
from gr_runner.recognition.supervised.learner import Learner, TrainingSet
from gr_runner.tools import seeding
from gr_runner.types import Observation, part_of

if TYPE_CHECKING:
    from gr_runner.recognition.supervised.lstm_network import Memory

_TRAINING_VIEWS = 4000  # About this many views are cut in all, and at least two from each episode.
_MOST_VIEWS_PER_EPISODE = 40
_LONGEST_TRAINING_VIEW = 100  # A longer one is thinned, which bounds the cost of an update.


class Lstm(SoftmaxScores, Learner):
    hidden_size: Annotated[Count, Field(le=4096)]
    networks: Annotated[Count, Field(le=5)]
    """Each network holds out a different fifth of the episodes. Their logits are averaged."""
    updates: Count
    """The most gradient steps for each network. Training stops sooner if the held-out loss stops falling."""

    _ensemble: Any  # An `Ensemble`. pydantic 2.9 evaluates this annotation, and that class needs torch.

    def _inputs(self, table: StepTable) -> list[np.ndarray]:
        """(steps, features) for each view. A step's features need only the view's first step and the one before."""
        standardiser, positions = self._standardiser, table.positions
        firsts = np.repeat(table.starts, table.counts)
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
            for features in self._inputs(self._standardiser.table(list(_training_views(context, full_view, each, rng))))
        ]
        episodes = np.repeat(np.arange(len(training.episodes)), each)
        views = TrainingViews(
            inputs, training.labels[episodes], [is_held[episodes] for is_held in held_out[: self.networks]]
        )
        self._ensemble = Ensemble.trained(views, training.prior, self.hidden_size, self.updates, rng)

    def posterior(self, observations: Sequence[Observation], every_step: bool) -> np.ndarray:
        return self._softmax(self._ensemble.logits(self._inputs(self._standardiser.table(observations)), every_step))

    def follow(self) -> Callable[[Observation], np.ndarray]:
        first_and_latest: list[Observation] = []
        memory: Memory | None = None

        def advance(step: Observation) -> np.ndarray:
            nonlocal memory
            table = self._standardiser.table([*first_and_latest, step])
            as_one_view = StepTable(table.positions, table.extras, table.steps, table.counts.sum(keepdims=True))
            logits, memory = self._ensemble.advance(self._inputs(as_one_view)[0][-1], memory)
            first_and_latest[1:] = [step]
            return self._softmax(logits)[self._columns]

        return advance


def _training_views(
    context: Context, full_view: Observation, count: int, rng: np.random.Generator
) -> Iterator[Observation]:
    """Alternates the whole episode, whose steps teach all of its prefixes, with views in the observer's modes."""
    for number in range(count):
        view = context.random_view(full_view, rng) if number % 2 else full_view
        if number % 4 == 2 and "window" in context.observe.modes:  # Random windows rarely begin late.
            view = context.observer.cut(full_view, np.arange(rng.integers(len(full_view)), len(full_view)))
        if len(view) > _LONGEST_TRAINING_VIEW:
            later = 1 + rng.permutation(len(view) - 1)[: _LONGEST_TRAINING_VIEW - 1]
            view = part_of(view, np.sort([0, *later]))
        yield view
