"""An actor that can be sent anywhere, and the lengths by which others steer it."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from gr_runner.actors.protocol import Briefing, Decide, Decision
from gr_runner.envs.domain import Domain
from gr_runner.types import Goal, State, map_states

_NEARLY = 0.1  # Of the way.

Steer = Callable[[State, Goal], Decision]
"""The action to take in a state toward any target."""


class Steerable(Protocol):
    def start(self, briefing: Briefing) -> Decide: ...

    def steering(self, briefing: Briefing) -> Steer:
        """Called once for each attempt."""

    def waypoints(self, briefing: Briefing, count: int) -> list[Goal]:
        """Up to `count` drawn targets that it can make for."""


def drawn_goals(briefing: Briefing, count: int) -> list[Goal]:
    draw = briefing.domain.goal_sampler()
    return [goal for _ in range(count) if (goal := draw(briefing.rng)) is not None]


class Ruler:
    """A domain's geometry, for single states and for goals."""

    def __init__(self, domain: Domain) -> None:
        self._domain, self.geometry = domain, domain.way_geometry()
        self._places: dict[Goal, np.ndarray] = {}

    def point(self, state: State) -> np.ndarray:
        return self._domain.way_points(map_states(lambda part: np.asarray(part)[None], state))[0]

    def place(self, goal: Goal) -> np.ndarray:
        if goal not in self._places:
            self._places[goal] = self._domain.goal_position(goal)
        return self._places[goal]

    def to_go(self, point: np.ndarray, goal: Goal) -> float:
        """To the edge of the goal's region; 0 or less inside it."""
        return float(self.geometry.distance_to(point, self.place(goal))) - self.geometry.goal_radius

    def arrival(self, point: np.ndarray, target: Goal) -> float:
        """What may be left to go when it has arrived. A straight line knows nothing of the goal's region."""
        return 0.0 if self.geometry.is_shortest or self.geometry.goal_radius else _NEARLY * self.to_go(point, target)

    def by_way_of(self, point: np.ndarray, targets: list[Goal], goal: Goal) -> tuple[np.ndarray, np.ndarray]:
        """The lengths from `point` to each target, and from each on to `goal`."""
        places, geometry = np.array([self.place(target) for target in targets]), self.geometry
        return geometry.distance_to(places, point[: places.shape[1]]), geometry.distance_to(places, self.place(goal))

    def passes_goal(self, point: np.ndarray, goal: Goal, there: np.ndarray, onward: np.ndarray) -> np.ndarray:
        """Whether the way to each target may touch `goal`, which would end the episode. See `by_way_of`."""
        geometry = self.geometry
        direct = geometry.distance_to(point[: len(self.place(goal))], self.place(goal))
        return there >= direct + onward - 2 * (geometry.goal_radius + geometry.stride)
