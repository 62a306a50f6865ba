"""GRAQL (Amado, Mirsky and Meneguzzi, AAAI 2022): a Q-table for each goal."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from gr_runner.agents.policy.table import TabularAgent
from gr_runner.agents.spec import TABULAR_TARGET, ModelSpec
from gr_runner.config.base import Integer, Probability
from gr_runner.envs.spaces import Choices
from gr_runner.errors import ConfigError
from gr_runner.recognition.context import Context
from gr_runner.recognition.policies.base import PolicyRecognizer, Steps
from gr_runner.types import Goal

_SMALLEST_PROBABILITY = 1e-9


class Graql(PolicyRecognizer):
    """Compares the observed steps (s, a) with each goal's Q-table, and with the softmax policy π of that table.

    - `max_utility`: the sum of Q(s, a).
    - `kl`: the mean of log π(a|s), which is minus the KL divergence from the observed action to π.
    - `divergence_point`: the number of the first step at which π(a|s) is below `threshold`. Steps before `from_step`
      are ignored, since a random warm-up diverges from every goal.
    """

    measure: Literal["kl", "max_utility", "divergence_point"]
    threshold: Probability
    from_step: Annotated[Integer, Field(ge=0)]

    def check_fit(self, context: Context, goals: Sequence[Goal]) -> None:
        context.require(self.name, "states", "actions")

    def models(self, context: Context, goals: Sequence[Goal]) -> list[ModelSpec]:
        if self.agent.algorithm.target != TABULAR_TARGET:
            raise ConfigError("recognizer=graql reads Q-tables. Set recognizer.agent.algorithm=q_learning.")
        return self.specs(context, goals)

    def _scores(self, steps: Steps) -> np.ndarray:
        rows, reads_values = [], self.measure == "max_utility"
        for agent, states in zip(self._agents, self._states_by_goal(steps), strict=True):
            assert isinstance(agent, TabularAgent) and steps.actions is not None
            values = agent.q_values(states) if reads_values else agent.action_distribution(states).probabilities
            rows.append(Choices.of(agent.action_space).taken(values, steps.actions)[:, 0])
        taken = np.stack(rows)
        if reads_values:
            return steps.reduce(taken).T
        if self.measure == "kl":
            return steps.mean(np.log(np.maximum(taken, _SMALLEST_PROBABILITY))).T
        unlikely = (taken[:, steps.index] < self.threshold) & (steps.step_numbers >= self.from_step)
        first_unlikely = steps.reduce_concatenated(np.where(unlikely, steps.step_numbers, np.inf), np.minimum)
        return np.minimum(first_unlikely, steps.elapsed).T
