"""The base class of recognizers that reason about a planning task."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from gr_runner.config.base import Seed
from gr_runner.errors import ConfigError
from gr_runner.planning.pddl.task import Ragged, Task
from gr_runner.recognition.context import Context
from gr_runner.recognition.shortcuts import SoftmaxScores
from gr_runner.types import Goal, Observation


class SymbolicRecognizer(SoftmaxScores):
    """Keeps a summary of a view's actions, so that each step is read only once.

    A goal with a fact that can never hold is ranked last, and the subclass never sees it. An observed name that is no
    reachable action is left out. If that leaves no action, the reachable goals tie.
    """

    name: str
    seed: Seed | None = None

    reads: ClassVar = ("actions",)
    gives_probabilities: ClassVar[bool] = False  # If True, `score_summary` returns logits.
    tie_decimals: ClassVar[int | None] = 9  # Sums of the same terms in another order differ by less, and must tie.

    _task: Task
    _goal_facts: list[np.ndarray]  # Of each reachable goal. An array is empty if the goal needs only static facts.
    _is_reachable: np.ndarray  # For each candidate.

    def new_summary(self) -> Any:
        """The summary of no actions. It is asked for only if some goal is reachable."""
        raise NotImplementedError

    def add_action(self, summary: Any, action: int) -> None:
        """Changes `summary` in place. `action` is a place in the task's vocabulary."""
        raise NotImplementedError

    def score_summary(self, summary: Any) -> np.ndarray:
        """Returns a score for each of `_goal_facts`. Minus infinity rules a goal out."""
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
        return self._for_all_candidates(np.array([self._reader()(self._actions(view)) for view in observations]))

    def score_steps(self, observations: Sequence[Observation]) -> np.ndarray:
        rows = []
        for view in observations:
            read = self._reader()
            rows += [read([action]) for action in self._actions(view)]
        return self._for_all_candidates(np.array(rows))

    def follow(self) -> Callable[[Observation], np.ndarray]:
        read = self._reader()
        return lambda step: self._for_all_candidates(read(self._actions(step))[None])[0]

    def _reader(self) -> Callable[[list[int]], np.ndarray]:
        """Returns a function from a new view's next actions to the scores of the reachable goals so far."""
        scores = np.zeros(len(self._goal_facts))
        if not self._goal_facts:
            return lambda actions: scores
        summary = self.new_summary()

        def read(actions: list[int]) -> np.ndarray:
            nonlocal scores
            if reachable := [action for action in actions if action >= 0]:
                for action in reachable:
                    self.add_action(summary, action)
                scores = self.score_summary(summary)
            return scores if self.tie_decimals is None else scores.round(self.tie_decimals)

        return read

    def _actions(self, view: Observation) -> list[int]:
        """The place of each step in the task's vocabulary, or -1 for a name that is no reachable action."""
        return self._task.action_numbers(view.action_names or ()).tolist()

    def _for_all_candidates(self, scores: np.ndarray) -> np.ndarray:
        """Turns scores (views, reachable goals) into the recognizer's answer (views, candidates)."""
        answer = np.full((len(scores), len(self._is_reachable)), -np.inf)
        answer[:, self._is_reachable] = scores
        answer[np.isneginf(answer).all(axis=1)] = 0  # Where every goal is ruled out, all tie.
        if self.gives_probabilities:
            return self._softmax(answer)
        # Other scores are standardised to make a belief, and an infinite one would flatten all the rest.
        return np.maximum(answer, answer.min(axis=1, keepdims=True, where=np.isfinite(answer), initial=np.inf) - 1)

    def _operators_of(self, action: int) -> list[int]:
        return np.flatnonzero(self._task.action_of == action).tolist()

    def _certain_facts(self, action: int, *tables: Ragged) -> set[int]:
        """The facts that one of `tables` lists for the action, whichever operator of that name was taken."""
        rows = ({fact for table in tables for fact in table.row(op).tolist()} for op in self._operators_of(action))
        return set.intersection(*rows)
