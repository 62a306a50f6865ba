"""`sampled_plans`: a posterior over the goals, from how well plans sampled toward each predict the observed actions.

`plan_samples` draws the plans, and `plan_filter` has the model. Both need Numba, so they are imported late.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from gr_runner.recognition.context import Context
from gr_runner.recognition.symbolic.base import SymbolicRecognizer
from gr_runner.types import Goal

if TYPE_CHECKING:
    from gr_runner.recognition.symbolic.plan_filter import PlanFilter


class SampledPlans(SymbolicRecognizer):
    gives_probabilities: ClassVar[bool] = True
    tie_decimals: ClassVar[int | None] = None

    def adapt(self, context: Context, goals: Sequence[Goal]) -> None:
        from gr_runner.recognition.symbolic.plan_filter import PlanModel

        super().adapt(context, goals)
        if self._goal_facts:
            self._model = PlanModel(self._task, self._goal_facts, self.seed or 0)

    def new_summary(self) -> "PlanFilter":
        return self._model.new_filter()

    def add_action(self, summary: "PlanFilter", action: int) -> None:
        summary.observe(action)

    def score_summary(self, summary: "PlanFilter") -> np.ndarray:
        return summary.logits()
