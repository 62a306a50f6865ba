"""The base class of recognizers that judge each observed step by their agents' policies."""

from collections.abc import Sequence

import numpy as np

from gr_runner.agents.spec import ModelSpec
from gr_runner.recognition.agent_recognizer import AgentRecognizer
from gr_runner.recognition.context import Context
from gr_runner.recognition.policies.steps import Prefixes, Steps
from gr_runner.types import Goal, Observation


class PolicyRecognizer(AgentRecognizer):
    reads = ("states", "actions", "simulator")

    def models(self, context: Context, goals: Sequence[Goal]) -> list[ModelSpec]:
        return self.specs(context, goals)

    def score(self, observations: Sequence[Observation]) -> np.ndarray:
        return self._scores(Steps(observations))

    def score_steps(self, observations: Sequence[Observation]) -> np.ndarray:
        return self._scores(Prefixes(observations))

    def _scores(self, steps: Steps) -> np.ndarray:
        """Returns (views, goals)."""
        raise NotImplementedError
