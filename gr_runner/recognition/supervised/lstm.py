"""A supervised sequence classifier, in the manner of GRNet: an LSTM reads a view's steps, and names the goal."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Self

import numpy as np
from pydantic import Field
from scipy.special import softmax

from gr_runner.config.base import Count
from gr_runner.recognition.base import Context
from gr_runner.recognition.supervised.learner import Learner, Rows, TrainingSet, Units
from gr_runner.tools import seeding
from gr_runner.types import Observation, part_of

if TYPE_CHECKING:
    from gr_runner.recognition.supervised.lstm_network import Ensemble, Memory

_PRACTICE_VIEWS = 4000  # About so many in all, and at least two of each episode.
_MOST_VIEWS_OF_AN_EPISODE = 40
_LONGEST_PRACTICE_VIEW = 100  # A longer one is thinned, which bounds the cost of an update.


class Lstm(Learner):
    hidden_size: Annotated[Count, Field(le=4096)]
    networks: Annotated[Count, Field(le=5)]
    """Each holds out another fifth of the episodes, and they answer together."""
    updates: Count
    """The most that each gets. Training ends once the held-out episodes stop improving."""

    _units: Units
    _knows_pace: bool
    _ensemble: "Ensemble"
    _gives_logits: bool = False

    def _inputs(self, rows: Rows) -> list[np.ndarray]:
        """(steps, features) for each view. A step's features need only the view's first step and the one before."""
        units, positions = self._units, rows.positions
        firsts = np.repeat(rows.starts, rows.counts)
        earlier = np.maximum(np.arange(len(positions)) - 1, firsts)
        move, way = positions - positions[earlier], positions - positions[firsts]
        features = [2 * positions, 2 * way, units.heading(move), units.heading(way), rows.extras]
        if self._knows_pace:
            features.append(units.pace(move, rows.steps - rows.steps[earlier]))
        return np.split(np.hstack(features), rows.starts[1:])

    def fit(self, context: Context, lessons: TrainingSet) -> None:
        from gr_runner.recognition.supervised.lstm_network import Ensemble, Practice

        self._units = Units(context.domain, lessons.episodes)
        self._knows_pace = not lessons.is_simulated  # A simulation cannot know how fast the actor goes.
        rng = seeding.stream(self.seed, "lstm")
        each = int(np.clip(_PRACTICE_VIEWS // len(lessons.episodes), 2, _MOST_VIEWS_OF_AN_EPISODE))
        inputs = [
            features.astype(np.float32)
            for whole in lessons.episodes
            for features in self._inputs(self._units.rows(list(_practice_views(context, whole, each, rng))))
        ]
        episodes = np.repeat(np.arange(len(lessons.episodes)), each)
        held_out = [lessons.held_out(fold)[episodes] for fold in range(self.networks)]
        practice = Practice(inputs, lessons.labels[episodes], held_out)
        self._ensemble = Ensemble.trained(practice, lessons.prior, self.hidden_size, self.updates, rng)

    def posterior(self, observations: Sequence[Observation], every_step: bool) -> np.ndarray:
        return self._from_logits(self._ensemble.logits(self._inputs(self._units.rows(observations)), every_step))

    def as_logits(self) -> Self:
        twin = self.model_copy()
        twin._gives_logits = True
        return twin

    def _from_logits(self, logits: np.ndarray) -> np.ndarray:
        return logits if self._gives_logits else softmax(logits, axis=-1)

    def follow(self) -> Callable[[Observation], np.ndarray]:
        first_and_latest: list[Observation] = []
        memory: Memory | None = None

        def advance(step: Observation) -> np.ndarray:
            nonlocal memory
            rows = self._units.rows([*first_and_latest, step])
            as_one_view = Rows(rows.positions, rows.extras, rows.steps, rows.counts.sum(keepdims=True))
            logits, memory = self._ensemble.advance(self._inputs(as_one_view)[0][-1], memory)
            first_and_latest[1:] = [step]
            return self._from_logits(logits)[self._columns]

        return advance


def _practice_views(
    context: Context, whole: Observation, count: int, rng: np.random.Generator
) -> Iterator[Observation]:
    """Every step is trained on, so the whole episode teaches all its prefixes. The others are in any mode."""
    for number in range(count):
        view = context.random_view(whole, rng) if number % 2 else whole
        if number % 4 == 2 and "window" in context.observe.modes:  # Random windows rarely begin late.
            view = context.observer.cut(whole, np.arange(rng.integers(len(whole)), len(whole)))
        if len(view) > _LONGEST_PRACTICE_VIEW:
            later = 1 + rng.permutation(len(view) - 1)[: _LONGEST_PRACTICE_VIEW - 1]
            view = part_of(view, np.sort([0, *later]))
        yield view
