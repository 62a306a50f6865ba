"""The base class of symbolic recognizers that keep a summary of the actions, so that each step is read only once."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gr_runner.planning.pddl.task import Ragged
from gr_runner.recognition.symbolic.base import SymbolicRecognizer
from gr_runner.types import Observation

_TIE_DECIMALS = 9  # Sums of the same terms in another order differ by less, and must tie.


class IncrementalRecognizer(SymbolicRecognizer):
    """A subclass supplies `new_summary`, `add_action` and `score_summary`."""

    def new_summary(self) -> Any:
        """The summary of no actions."""
        raise NotImplementedError

    def add_action(self, summary: Any, action: int) -> None:
        """Changes `summary` in place."""
        raise NotImplementedError

    def score_summary(self, summary: Any) -> np.ndarray:
        """Returns what `score_actions` is to return."""
        raise NotImplementedError

    def score_actions(self, actions: np.ndarray) -> np.ndarray:
        summary = self.new_summary()
        for action in actions.tolist():
            self.add_action(summary, action)
        return self.score_summary(summary).round(_TIE_DECIMALS)

    def score_steps(self, observations: Sequence[Observation]) -> np.ndarray:
        rows: list[np.ndarray] = []
        for view in observations:
            rows += map(self._follow_actions(), self._action_numbers(view).tolist())
        return self._for_all_candidates(np.array(rows))

    def follow(self) -> Callable[[Observation], np.ndarray]:
        advance = self._follow_actions()
        return lambda step: self._for_all_candidates(advance(self._action_numbers(step).item())[None])[0]

    def _follow_actions(self) -> Callable[[int], np.ndarray]:
        summary, scores = self.new_summary(), np.zeros(len(self._goal_facts))

        def advance(action: int) -> np.ndarray:
            nonlocal scores
            if action >= 0 and self._goal_facts:
                self.add_action(summary, action)
                scores = self.score_summary(summary).round(_TIE_DECIMALS)
            return scores

        return advance

    def _operators_of(self, action: int) -> list[int]:
        return np.flatnonzero(self._task.action_of == action).tolist()

    def _certain_facts(self, action: int, *tables: Ragged) -> set[int]:
        """The facts that one of `tables` lists for the action, whichever operator of that name was taken."""
        rows = ({fact for table in tables for fact in table.row(op).tolist()} for op in self._operators_of(action))
        return set.intersection(*rows)
