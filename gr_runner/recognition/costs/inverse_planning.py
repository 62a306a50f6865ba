"""Ours: a calibrated posterior from shortest paths, and from labelled episodes where it is given some."""

from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar

import numpy as np
from scipy.spatial.distance import cdist

from gr_runner.recognition.context import Context
from gr_runner.recognition.costs.base import CostRecognizer, Walks
from gr_runner.recognition.costs.distances import Ways
from gr_runner.recognition.costs.filter import Constants, Filter
from gr_runner.recognition.costs.legs import Leg, LegWalks
from gr_runner.recognition.costs.pooling import Pooling
from gr_runner.tools import seeding
from gr_runner.types import Goal, Observation

_OTHER_PLACES = 32
_APART = 0.1  # Of the candidates' extent. A nearer place would draw the belief that is due to a candidate.


class InversePlanning(CostRecognizer):
    has_body: ClassVar[bool] = True
    follows_moves: ClassVar[bool] = True

    _with_other_places: Ways | None
    _pooling: Pooling | None

    def walks(self, ways: Ways, points: np.ndarray, steps: np.ndarray) -> Walks:
        return _Beliefs(ways, points, steps, self._context.observe.sensor_noise)

    def adapt(self, context: Context, goals: Sequence[Goal]) -> None:
        super().adapt(context, goals)
        self._with_other_places = self._pooling = None
        if any(goal in goals for _, goal in context.training or ()):
            self._pooling = Pooling(context, list(goals), super().score, self.seed or 0)

    @property
    def learned_prior(self) -> np.ndarray | None:
        return self._pooling.prior if self._pooling else None

    def score(self, observations: Sequence[Observation]) -> np.ndarray:
        scores, pooling = super().score(observations), self._pooling
        return pooling.pooled(scores, pooling.neighbours.score(observations)) if pooling else scores

    def stream_steps(self, observations: Sequence[Observation]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        pieces, pooling = super().stream_steps(observations), self._pooling
        if pooling is None:
            return pieces
        by_neighbours = pooling.neighbours.step_scorer(observations)
        return ((steps, pooling.pooled(scores, by_neighbours(steps))) for steps, scores in pieces)

    def score_steps(self, observations: Sequence[Observation]) -> np.ndarray:
        """Stated again, since a class that changes `score` does not inherit this shortcut."""
        return super().score_steps(observations)

    def follow(self) -> Callable[[Observation], np.ndarray]:
        by_the_filter, pooling = super().follow(), self._pooling
        if pooling is None:
            return by_the_filter
        by_neighbours = pooling.neighbours.follow()
        return lambda step: pooling.pooled(by_the_filter(step)[None], by_neighbours(step)[None])[0]

    def open_set_doubt(self, observations: Sequence[Observation]) -> np.ndarray:
        """The same filter runs over the candidates and other places. This is its belief in the others."""
        if self._with_other_places is None:
            places = np.concatenate([self._ways.places, self._other_places()])
            self._with_other_places = Ways(self._ways.geometry, places, self.has_body)
        return self._final_scores(self._with_other_places, observations)[:, self._ways.count :].sum(axis=1)

    def _other_places(self) -> np.ndarray:
        """Of the domain's possible goals; or where it lists none, from a box around the candidates."""
        domain, candidates, rng = (
            self._context.domain,
            self._ways.places,
            seeding.stream(self.seed or 0, "other places"),
        )
        low, high = candidates.min(axis=0), candidates.max(axis=0)
        extent = float((high - low).max())
        if None in domain.goal_pool():
            drawn = rng.uniform(low - extent / 2, high + extent / 2, (2 * _OTHER_PLACES, len(low)))
        else:
            drawn = np.array([domain.goal_position(goal) for goal in domain.draw_random_goals(2 * _OTHER_PLACES, rng)])
        is_apart = cdist(drawn, candidates).min(axis=1) > _APART * extent
        return drawn[is_apart][:_OTHER_PLACES]


class _Beliefs(LegWalks):
    def __init__(self, ways: Ways, points: np.ndarray, steps: np.ndarray, sensor_noise: float) -> None:
        super().__init__(ways, points, steps, sensor_noise)
        self._filter = Filter(Constants())
        self._belief = self._filter.first_belief(len(points), ways.count)

    def on_leg(self, rows: np.ndarray, leg: Leg) -> None:
        self._belief[rows] = self._filter.after(self._belief[rows], leg)

    def scores(self, rows: slice) -> np.ndarray:
        return self._filter.posterior(self._belief[rows], self.ending(rows))
