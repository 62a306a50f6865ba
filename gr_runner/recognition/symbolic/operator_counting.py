"""`operator_counting`, after Santos, Meneguzzi, Pereira and Pereira (AAAI 2021)."""

import bisect
import math
from collections.abc import Sequence

import numpy as np

from gr_runner.config.base import Probability
from gr_runner.recognition.context import Context
from gr_runner.recognition.symbolic.base import SymbolicRecognizer
from gr_runner.types import Goal


class OperatorCounting(SymbolicRecognizer):
    """Scores h(g) − h(g, O), two lower bounds on the cost of a plan for g that linear programs give.

    The plans of h(g, O) must also contain the observed actions O, in any order, but for ⌊false_share × |O|⌋ of them.
    Where that leaves no goal with a solution, as few more observations as possible are taken to be false.
    """

    false_share: Probability | None
    """If None, the share that the assumed `observe.spurious` and `observe.outliers` make false."""

    _false_share: float
    _initial_costs: np.ndarray

    def adapt(self, context: Context, goals: Sequence[Goal]) -> None:
        from gr_runner.recognition.symbolic.counting_program import CountingProgram

        super().adapt(context, goals)
        assumed_share = 1 - (1 - context.observe.outliers) / (1 + context.observe.spurious)
        self._false_share = assumed_share if self.false_share is None else self.false_share
        self._programs = [CountingProgram(self._task, goal) for goal in self._goal_facts]
        self._initial_costs = self._costs(self.new_summary(), 0)

    def new_summary(self) -> np.ndarray:
        return np.zeros(len(self._task.vocabulary), int)

    def add_action(self, summary: np.ndarray, action: int) -> None:
        summary[action] += 1

    def score_summary(self, summary: np.ndarray) -> np.ndarray:
        observed = int(summary.sum())
        true = observed - math.floor(round(self._false_share * observed, 6))  # In floats, 0.58 × 50 is below 29.
        costs = self._costs(summary, true)
        if np.isinf(costs).all():
            too_many = bisect.bisect(range(true), False, key=lambda count: np.isinf(self._costs(summary, count)).all())
            costs = self._costs(summary, too_many - 1)
        return np.where(np.isfinite(costs), self._initial_costs, 0) - costs

    def _costs(self, counts: np.ndarray, true: int) -> np.ndarray:
        return np.array([program.least_cost(counts, true) for program in self._programs], float)
