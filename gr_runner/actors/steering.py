"""What an indirect actor needs: a base actor that it can send to any target, and distances to decide when to turn."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from gr_runner.actors.protocol import Briefing, Decision
from gr_runner.envs.domain import Domain
from gr_runner.types import Goal, State, map_states

_ARRIVAL_SHARE = 0.1  # If a goal's radius is unknown, a target counts as reached with this share of the distance left.

Steer = Callable[[State, Goal], Decision]
"""A function from a state and any target to the next action toward that target."""


class Steerable(Protocol):
    """The planner or an RL agent."""

    def steering(self, briefing: Briefing) -> Steer:
        """Begin one attempt."""

    def waypoints(self, briefing: Briefing, count: int) -> list[Goal]:
        """Draw up to `count` targets that this actor knows how to reach."""


def drawn_goals(briefing: Briefing, count: int) -> list[Goal]:
    """Up to `count` draws from the domain's whole goal space."""
    draw = briefing.domain.goal_sampler()
    return [goal for _ in range(count) if (goal := draw(briefing.rng)) is not None]


class Position:
    """Where an actor is, and the lengths of the shortest paths from there."""

    point: np.ndarray

    def __init__(self, domain: Domain) -> None:
        self._domain, self.geometry = domain, domain.way_geometry()

    def move_to(self, state: State) -> None:
        self.point = self._domain.poses(map_states(lambda part: np.asarray(part)[None], state))[0]

    def remaining(self, goal: Goal) -> float:
        """The distance to the edge of the goal's region, which is 0 or less inside the region."""
        to_centre = self.geometry.distance_to(self.point, self._domain.goal_position(goal))
        return float(to_centre) - self.geometry.goal_radius

    def arrival_margin(self, target: Goal) -> float:
        """The remaining distance at which an actor that sets out from here counts as having reached `target`."""
        knows_region = self.geometry.is_shortest or self.geometry.goal_radius
        return 0.0 if knows_region else _ARRIVAL_SHARE * self.remaining(target)

    def via(self, targets: list[Goal], goal: Goal) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each target: the length to it, the length on to `goal`, and whether the first leg may touch `goal`."""
        geometry, end = self.geometry, self._domain.goal_position(goal)
        places, start = np.array([self._domain.goal_position(target) for target in targets]), self.point[: len(end)]
        outward, onward = geometry.distance_to(places, start), geometry.distance_to(places, end)
        through_goal = geometry.distance_to(start, end) + onward
        return outward, onward, outward >= through_goal - 2 * (geometry.goal_radius + geometry.stride)
