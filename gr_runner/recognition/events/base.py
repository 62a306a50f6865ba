"""The base class of recognizers in which each action adds evidence for each goal."""

from collections.abc import Callable, Sequence

import numpy as np

from gr_runner.recognition.context import Context
from gr_runner.recognition.shortcuts import SoftmaxScores
from gr_runner.recognition.supervised.actions import ActionSteps
from gr_runner.recognition.supervised.learner import Learner
from gr_runner.types import Observation, join_views

MEMORY = 6
"""The evidence of a step may depend on this many steps of the view before it."""


class ActionLearner(SoftmaxScores, Learner):
    """Gives the logits: log prior + the summed evidence of a view's steps / (their number) ** `_damping`.

    A step whose action was never seen in training is left out.
    """

    _damping: float = 0.0

    def learns_from_actions(self, context: Context) -> bool:
        return True

    def evidence(self, steps: ActionSteps, lengths: np.ndarray) -> np.ndarray:
        """Returns (len(lengths), goals): the evidence of `steps`, summed over consecutive runs of these lengths."""
        raise NotImplementedError

    def posterior(self, observations: Sequence[Observation], every_step: bool) -> np.ndarray:
        steps = self._known_actions.steps(observations)
        known = steps.known()
        if not every_step:
            return self._posterior(self.evidence(known, known.counts), known.counts)
        sums = self.evidence(known, np.ones_like(known.actions))
        for of_a_view in np.split(sums, known.starts[1:]):
            np.cumsum(of_a_view, axis=0, out=of_a_view)
        return self._posterior(steps.carried_forward(sums), steps.known_so_far())

    def follow(self) -> Callable[[Observation], np.ndarray]:
        recent: list[Observation] = []
        total, count = np.zeros(len(self._prior)), 0

        def advance(step: Observation) -> np.ndarray:
            nonlocal total, count
            steps = self._known_actions.steps([join_views([*recent, step])]).known()
            if len(steps.actions) > len(recent):
                total, count = total + self.evidence(steps, np.ones_like(steps.actions))[-1], count + 1
                recent[:] = [*recent, step][-MEMORY:]
            return self._posterior(total[None], np.array([count]))[0, self._columns]

        return advance

    def _posterior(self, evidence: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return self._softmax(np.log(self._prior) + evidence / np.maximum(counts, 1)[:, None] ** self._damping)
