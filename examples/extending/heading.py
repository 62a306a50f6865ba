"""A recognizer from outside the package: which goal is the agent heading for?

gr-runner --config-dir examples/extending env=puck recognizer=heading
gr-runner score RUN --config-dir examples/extending recognizer=heading
"""

from collections.abc import Sequence

import numpy as np

from gr_runner.recognition.base import Context
from gr_runner.types import Goal, Observation


class Heading:
    def __init__(self, window: int) -> None:
        self.window = window

    def learn_domain(self, context: Context, goals: Sequence[Goal]) -> None:
        context.require("heading", "states")
        self.domain = context.domain

    def adapt(self, context: Context, goals: Sequence[Goal]) -> None:
        self.targets = np.array([self.domain.goal_position(goal) for goal in goals])

    def score(self, observations: Sequence[Observation]) -> np.ndarray:
        """The cosine between the latest movement and the direction to each goal."""
        scores = []
        for observation in observations:
            recent = self.domain.position(observation.states)[-self.window :]
            moved, toward = recent[-1] - recent[0], self.targets - recent[0]
            scores.append(toward @ moved / (np.linalg.norm(toward, axis=1) * np.linalg.norm(moved) + 1e-12))
        return np.array(scores)
