"""The baseline that every method must beat."""

from collections.abc import Sequence

import numpy as np

from gr_runner.agents.spec import ModelSpec
from gr_runner.recognition.base import Context
from gr_runner.types import Goal, Observation, join_states, take_states


class NearestGoal:
    """Scores a goal by minus its straight-line distance from the last observed position."""

    def __init__(self, seed: int | None = None) -> None:
        """It draws nothing at random, and takes a seed so that one sweep can fix that of every recognizer."""

    def models(self, context: Context, goals: Sequence[Goal]) -> list[ModelSpec]:
        context.require("nearest_goal", "states")
        return []

    def learn_domain(self, context: Context, goals: Sequence[Goal]) -> None:
        self._domain = context.domain

    def adapt(self, context: Context, goals: Sequence[Goal]) -> None:
        self._positions = np.array([context.domain.goal_position(goal) for goal in goals])

    def score(self, observations: Sequence[Observation]) -> np.ndarray:
        last = join_states([take_states(o.states, slice(-1, None)) for o in observations if o.states is not None])
        return -np.linalg.norm(self._domain.position(last)[:, None] - self._positions, axis=-1)
