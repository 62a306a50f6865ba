"""The baseline recognizer, which answers the goal nearest to the last observed position."""

from collections.abc import Sequence

import numpy as np

from gr_runner.envs.spaces import blank_states
from gr_runner.errors import ConfigError
from gr_runner.recognition.context import Context
from gr_runner.types import Goal, Observation, States, goal_label, join_states, take_states


class NearestGoal:
    """Scores a goal by minus its straight-line distance from the last observed position."""

    reads = ("states",)

    def __init__(self, seed: int | None = None) -> None:
        """The seed is unused. It is accepted so that one sweep can set `recognizer.seed` for every recognizer."""

    def check_fit(self, context: Context, goals: Sequence[Goal]) -> None:
        context.require("nearest_goal", "states")
        if not goals_are_positions(context, goals):
            raise ConfigError(
                f"recognizer=nearest_goal measures distances, and goals such as {goal_label(goals[0])} are not "
                f"positions in the space of the states, {context.state_space}. Give goals as coordinates."
            )

    def learn_domain(self, context: Context, goals: Sequence[Goal]) -> None:
        self._domain = context.domain

    def adapt(self, context: Context, goals: Sequence[Goal]) -> None:
        self._positions = np.array([context.domain.goal_position(goal) for goal in goals])

    def score(self, observations: Sequence[Observation]) -> np.ndarray:
        last = join_states([take_states(o.states, slice(-1, None)) for o in observations if o.states is not None])
        return self.nearness(last)

    def score_steps(self, observations: Sequence[Observation]) -> np.ndarray:
        return self.nearness(join_states([observation.states for observation in observations]))

    def nearness(self, states: States) -> np.ndarray:
        """Minus the distance from each state to each goal, as (states, goals)."""
        positions = self._domain.position(states)
        return -np.column_stack([np.linalg.norm(positions - goal, axis=-1) for goal in self._positions])


def goals_are_positions(context: Context, goals: Sequence[Goal]) -> bool:
    """Whether states are observed, and their positions have as many coordinates as the goals do."""
    if "states" not in context.observe.channels or any(isinstance(goal, str) for goal in goals):
        return False
    size = context.domain.position(blank_states(context.state_space)).shape[1]
    return all(context.domain.goal_position(goal).shape == (size,) for goal in goals)
