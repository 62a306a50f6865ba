"""The base class of recognizers that reason about a planning task."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from gr_runner.config.base import Seed
from gr_runner.errors import ConfigError
from gr_runner.planning.pddl.task import Task
from gr_runner.recognition.context import Context
from gr_runner.recognition.shortcuts import SoftmaxScores
from gr_runner.types import Goal, Observation


class SymbolicRecognizer(SoftmaxScores):
    """A subclass supplies `score_actions`, and may extend `adapt` to work something out for each of `_goal_facts`.

    A goal with a fact that can never hold is ranked last, and the subclass never sees it. An observed name that is no
    reachable action is left out. If that leaves no action, the reachable goals tie.
    """

    name: str
    seed: Seed | None = None

    reads: ClassVar = ("actions",)
    gives_probabilities: ClassVar[bool] = False  # If True, `score_actions` returns logits.

    _task: Task
    _goal_facts: list[np.ndarray]  # Of each reachable goal. An array is empty if the goal needs only static facts.
    _is_reachable: np.ndarray  # For each candidate.

    def score_actions(self, actions: np.ndarray) -> np.ndarray:
        """Returns a score for each of `_goal_facts`, given one or more places in the task's vocabulary, in order.

        A score of minus infinity rules a goal out.
        """
        raise NotImplementedError

    def check_fit(self, context: Context, goals: Sequence[Goal]) -> None:
        if context.domain.planning_task() is None:
            raise ConfigError(
                f"recognizer={self.name} needs a planning task, and these episodes have none. Use env=pddl, or give "
                "problem files as data.path."
            )
        context.require(self.name, "actions")

    def learn_domain(self, context: Context, goals: Sequence[Goal]) -> None:
        task = context.domain.planning_task()
        assert task is not None
        self._task = task

    def adapt(self, context: Context, goals: Sequence[Goal]) -> None:
        facts = [self._task.goal_facts(str(goal)) for goal in goals]
        self._is_reachable = np.array([of_goal is not None for of_goal in facts])
        self._goal_facts = [of_goal for of_goal in facts if of_goal is not None]

    def score(self, observations: Sequence[Observation]) -> np.ndarray:
        scores = np.zeros((len(observations), len(self._goal_facts)))
        for row, view in zip(scores, observations, strict=True):
            actions = self._action_numbers(view)
            if (actions >= 0).any() and self._goal_facts:
                row[:] = self.score_actions(actions[actions >= 0])
        return self._for_all_candidates(scores)

    def _action_numbers(self, view: Observation) -> np.ndarray:
        """The place of each step in the task's vocabulary, or -1 for a name that is no reachable action."""
        return self._task.action_numbers(view.action_names or ())

    def _for_all_candidates(self, scores: np.ndarray) -> np.ndarray:
        """Turns scores (views, reachable goals) into the recognizer's answer (views, candidates)."""
        answer = np.full((len(scores), len(self._is_reachable)), -np.inf)
        answer[:, self._is_reachable] = scores
        answer[np.isneginf(answer).all(axis=1)] = 0  # Where every goal is ruled out, all tie.
        if self.gives_probabilities:
            return self._softmax(answer)
        # Other scores are standardised to make a belief, and an infinite one would flatten all the rest.
        return np.maximum(answer, answer.min(axis=1, keepdims=True, where=np.isfinite(answer), initial=np.inf) - 1)
