"""Classes that use only what the first release documented."""

import numpy as np

from gr_runner.agents.spec import ModelSpec
from gr_runner.config.base import Count
from gr_runner.recognition.base import AgentRecognizer, Context


class MeanEnd(AgentRecognizer):
    examples: Count = 3

    _ends: np.ndarray

    def models(self, context: Context, goals) -> list[ModelSpec]:
        context.require(self.name, "states")
        return self.specs(context, goals)

    def adapt(self, context, goals):
        played = context.simulate(context.agents(self.specs(context, goals)), goals, self.examples, self.seed)
        self._context = context
        self._ends = np.array([np.mean([context.domain.position(o.states)[-1] for o in own], 0) for own in played])

    def score(self, observations):
        last = np.array([self._context.domain.position(view.states)[-1] for view in observations])
        return -np.linalg.norm(last[:, None] - self._ends, axis=-1)


class Sticky:
    def start(self, space, rng):
        return lambda step, action, scores: np.argsort(scores)[-2] if step == 0 else action
