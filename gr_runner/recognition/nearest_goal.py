"""The baseline that every method must beat."""

from collections.abc import Sequence

import numpy as np

from gr_runner.envs.spaces import blank_states
from gr_runner.errors import ConfigError
from gr_runner.recognition.base import Context
from gr_runner.types import Goal, Observation, States, goal_label, join_states, take_states


class NearestGoal:
    """Scores a goal by minus its straight-line distance from the last observed position."""

    def __init__(self, seed: int | None = None) -> None:
        """It draws nothing at random, and takes a seed so that one sweep can fix that of every recognizer."""

    def check_fit(self, context: Context, goals: Sequence[Goal]) -> None:
        context.require("nearest_goal", "states")
        if not self.fits(context, goals):
            raise ConfigError(
                f"recognizer=nearest_goal measures distances, and goals such as {goal_label(goals[0])} are no points "
                f"among states in {context.state_space}. Give goals as coordinates."
            )

    @staticmethod
    def fits(context: Context, goals: Sequence[Goal]) -> bool:
        """Whether states are seen, and they and the goals are points of one space."""
        if "states" not in context.observe.channels:
            return False
        if context.state_space is None:
            return True
        size = context.domain.position(blank_states(context.state_space)).shape[1]
        return all(context.domain.goal_position(goal).shape == (size,) for goal in goals)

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
        """(states, goals)."""
        positions = self._domain.position(states)
        return -np.column_stack([np.linalg.norm(positions - goal, axis=-1) for goal in self._positions])
