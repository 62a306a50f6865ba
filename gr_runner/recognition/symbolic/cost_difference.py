"""`cost_difference` on a planning task, after Ramírez and Geffner (IJCAI 2009, AAAI 2010)."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from gr_runner.config.base import Positive
from gr_runner.recognition.context import Context
from gr_runner.recognition.symbolic.base import SymbolicRecognizer
from gr_runner.types import Goal


class PlanCostDifference(SymbolicRecognizer):
    """P(g) ∝ exp(−β (c(g, O) − c(g))), where c is the cost of a relaxed plan, in units of a mean operator's cost.

    c(g) is that of the relaxed plan that h_add's best supporters give from the initial state. The plan for c(g, O)
    contains the observed actions O in order: a relaxed plan to the first one's preconditions, then that action, and so
    on, and at last a relaxed plan to the goal. Each part starts from all the facts that the earlier parts have added.
    Only the last part depends on the goal, so the cost of the others cancels.
    """

    beta: Positive

    gives_probabilities: ClassVar[bool] = True

    _initial_costs: np.ndarray

    def adapt(self, context: Context, goals: Sequence[Goal]) -> None:
        super().adapt(context, goals)
        self._initial_costs = self._costs_to_goals(self._task.initial)

    def new_summary(self) -> np.ndarray:
        return self._task.initial.copy()

    def add_action(self, summary: np.ndarray, action: int) -> None:
        """Of several operators with the action's name, takes the one that is cheapest to reach and to apply."""
        task = self._task
        leads = {op: self._relaxed_plan(summary, task.preconditions.row(op)) for op in self._operators_of(action)}
        plans = [[*lead, operator] for operator, lead in leads.items() if lead is not None]
        for operator in min(plans, key=lambda plan: task.costs[plan].sum(), default=[]):
            summary[task.adds.row(operator)] = True

    def score_summary(self, summary: np.ndarray) -> np.ndarray:
        costs, gains = self._task.costs, np.full(len(self._goal_facts), -np.inf)
        np.subtract(self._initial_costs, self._costs_to_goals(summary), gains, where=np.isfinite(self._initial_costs))
        return self.beta * gains / (costs[costs > 0].mean() if costs.any() else 1)

    def _costs_to_goals(self, state: np.ndarray) -> np.ndarray:
        plans = (self._relaxed_plan(state, goal) for goal in self._goal_facts)
        return np.array([np.inf if plan is None else self._task.costs[plan].sum() for plan in plans], float)

    def _relaxed_plan(self, state: np.ndarray, facts: np.ndarray) -> np.ndarray | None:
        from gr_runner.planning.pddl.plans import planner_of
        from gr_runner.planning.pddl.relaxation import relaxed_plan

        planner = planner_of(self._task)
        return relaxed_plan(planner.operators, planner.step_costs, state, facts)
