"""`inverse_planning`: a posterior over the goals, from how closely a path follows shortest paths to them.

The path is cut into legs (`legs`), and a hidden Markov model of the actor is filtered over those (`filter`). If there
are labelled episodes, the result is combined with a vote of the most similar ones (`pooling`). On a map or
a grid, an observed action is followed to the cell that it leads to, which adds one point to the path (`moves`).
"""

from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar

import numpy as np
from scipy.spatial.distance import cdist

from gr_runner.envs.domain import Domain
from gr_runner.errors import ConfigError
from gr_runner.recognition.context import Context
from gr_runner.recognition.costs.base import CostRecognizer, PathTracker
from gr_runner.recognition.costs.distances import GoalDistances
from gr_runner.recognition.costs.filter import Constants, Filter
from gr_runner.recognition.costs.legs import Leg, LegTracker
from gr_runner.recognition.costs.pooling import OpinionPool
from gr_runner.recognition.symbolic.actor_model import ActorModel
from gr_runner.recognition.symbolic.inverse_planning import PlanInversePlanning
from gr_runner.tools import seeding
from gr_runner.types import Goal, Observation

_OTHER_PLACES = 32
_LEAST_SEPARATION = 0.1  # As a share of the candidates' extent. A nearer place would take a candidate's belief.


class InversePlanning(CostRecognizer):
    actor_model: ActorModel | None = None
    """The constants of the method that takes this one's place on a planning task."""

    keeps_off_walls: ClassVar[bool] = True
    follows_actions: ClassVar[bool] = True

    _with_other_places: GoalDistances | None
    _pool: OpinionPool | None

    def variant_for_domain(self, domain: Domain) -> "InversePlanning | PlanInversePlanning":
        """On a planning task, plans take the place of paths. A user's subclass is never replaced."""
        if type(self) is InversePlanning and domain.planning_task() is not None:
            settings = self.model_dump(exclude={"straight_lines"}, exclude_none=True)
            return PlanInversePlanning.model_validate(settings)
        return self

    def reads(self, context: Context) -> list[str]:
        return [*super().reads(context), "labelled episodes"]

    def check_fit(self, context: Context, goals: Sequence[Goal]) -> None:
        if self.actor_model is not None:
            raise ConfigError("recognizer.actor_model has no effect on paths, only on planning tasks. Leave it out.")
        super().check_fit(context, goals)

    def tracker(self, distances: GoalDistances, points: np.ndarray, steps: np.ndarray) -> PathTracker:
        return _BeliefTracker(distances, points, steps, self._context.observe.sensor_noise)

    def adapt(self, context: Context, goals: Sequence[Goal]) -> None:
        super().adapt(context, goals)
        self._with_other_places = self._pool = None
        if any(goal in goals for _, goal in context.training or ()):
            self._pool = OpinionPool(context, list(goals), super().score, self.seed or 0)

    @property
    def learned_prior(self) -> np.ndarray | None:
        return self._pool.prior if self._pool else None

    def score(self, observations: Sequence[Observation]) -> np.ndarray:
        scores, pool = super().score(observations), self._pool
        return pool.posterior(scores, pool.neighbours.score(observations)) if pool else scores

    def stream_steps(self, observations: Sequence[Observation]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        pieces, pool = super().stream_steps(observations), self._pool
        if pool is None:
            return pieces
        by_neighbours = pool.neighbours.step_scorer(observations)
        return ((steps, pool.posterior(scores, by_neighbours(steps))) for steps, scores in pieces)

    def follow(self) -> Callable[[Observation], np.ndarray]:
        by_filter, pool = super().follow(), self._pool
        if pool is None:
            return by_filter
        by_neighbours = pool.neighbours.follow()
        return lambda step: pool.posterior(by_filter(step)[None], by_neighbours(step)[None])[0]

    def open_set_doubt(self, observations: Sequence[Observation]) -> np.ndarray:
        """Estimates the probability that each view's goal is none of the candidates.

        The filter is run again with up to 32 other places as further goals. The doubt is their total probability.
        """
        if self._with_other_places is None:
            places = np.concatenate([self._distances.places, self._other_places()])
            self._with_other_places = GoalDistances(self._distances.geometry, places, self.keeps_off_walls)
        return self._final_scores(self._with_other_places, observations)[:, self._distances.count :].sum(axis=1)

    def _other_places(self) -> np.ndarray:
        """Draws places from the domain's possible goals, or if it lists none, from a box around the candidates."""
        domain, candidates = self._context.domain, self._distances.places
        rng = seeding.stream(self.seed or 0, "other places")
        low, high = candidates.min(axis=0), candidates.max(axis=0)
        extent = float((high - low).max())
        if None in domain.goal_pool():  # The pool of a domain that lists no goals is [None].
            drawn = rng.uniform(low - extent / 2, high + extent / 2, (2 * _OTHER_PLACES, len(low)))
        else:
            drawn = np.array([domain.goal_position(goal) for goal in domain.draw_random_goals(2 * _OTHER_PLACES, rng)])
        is_apart = cdist(drawn, candidates).min(axis=1) > _LEAST_SEPARATION * extent
        return drawn[is_apart][:_OTHER_PLACES]


class _BeliefTracker(LegTracker):
    def __init__(self, distances: GoalDistances, points: np.ndarray, steps: np.ndarray, sensor_noise: float) -> None:
        super().__init__(distances, points, steps, sensor_noise)
        self._filter = Filter(Constants())
        self._belief = self._filter.first_belief(len(points), distances.count)

    def on_leg(self, rows: np.ndarray, leg: Leg) -> None:
        self._belief[rows] = self._filter.after(self._belief[rows], leg)

    def scores(self, rows: slice) -> np.ndarray:
        return self._filter.posterior(self._belief[rows], self.view_end(rows))
