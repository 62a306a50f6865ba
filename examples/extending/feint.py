"""A scripted actor from outside the package: it starts toward another candidate, then slides to its goal.

gr-runner --config-dir examples/extending env=puck actor=feint recognizer=heading
"""

import itertools

import numpy as np

from gr_runner.actors import Briefing, Decide
from gr_runner.types import State


class Feint:
    def __init__(self, steps: int) -> None:
        self.steps = steps

    def start(self, briefing: Briefing) -> Decide:
        decoy = briefing.others[briefing.rng.integers(len(briefing.others))] if briefing.others else briefing.goal
        step_numbers = itertools.count()

        def decide(state: State) -> np.ndarray:
            target = decoy if next(step_numbers) < self.steps else briefing.goal
            offset = briefing.domain.goal_vector(target) - state["achieved_goal"]
            return offset / max(np.abs(offset).max(), 1e-9)  # At full speed, within the action space.

        return decide
