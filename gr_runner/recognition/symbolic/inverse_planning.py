"""`inverse_planning` on a small planning task: a posterior over the goals of an actor that makes mistakes."""

import math
from collections.abc import Sequence
from itertools import compress
from typing import ClassVar

import numpy as np

from gr_runner.errors import ConfigError
from gr_runner.planning.pddl.state_space import MOST_STATES_TIMES_OPERATORS, MOST_TRANSITIONS, state_space
from gr_runner.recognition.context import Context
from gr_runner.recognition.symbolic.actor_model import ActorModel, AimFilter, Aims, objects_in
from gr_runner.recognition.symbolic.base import SymbolicRecognizer
from gr_runner.types import Goal

_MOST_TRANSITIONS_TIMES_AIMS = 5 * 10**7  # Keeps the costs to go within a few seconds and a few hundred megabytes.
_MOST_AIMS = 5000  # In a tiny task, the time goes into the mix-ups themselves.


class PlanInversePlanning(SymbolicRecognizer):
    actor_model: ActorModel = ActorModel()

    gives_probabilities: ClassVar[bool] = True

    _aims: Aims

    def check_fit(self, context: Context, goals: Sequence[Goal]) -> None:
        super().check_fit(context, goals)
        task = context.domain.planning_task()
        assert task is not None
        if (space := state_space(task)) is None:
            raise ConfigError(
                f"recognizer={self.name} lists all states of a planning task, and this task is too large. The limits "
                f"are {MOST_TRANSITIONS:,} transitions between states, and {MOST_STATES_TIMES_OPERATORS:,} for states "
                "times actions. Use recognizer=sampled_plans."
            )
        goal_facts = [facts for goal in goals if (facts := task.goal_facts(str(goal))) is not None]
        aims = sum(1 + math.comb(len(objects_in(task, facts)), 2) for facts in goal_facts)
        if aims > (most_aims := min(_MOST_AIMS, _MOST_TRANSITIONS_TIMES_AIMS // max(len(space.targets), 1))):
            raise ConfigError(
                f"recognizer={self.name} plans for each candidate, and for each exchange of two of its objects. That "
                f"makes {aims:,} goals, and the limit in this task is {most_aims:,}. Give fewer candidates, or use "
                "recognizer=sampled_plans."
            )

    def adapt(self, context: Context, goals: Sequence[Goal]) -> None:
        """Rules out every goal that no reachable state satisfies, even if each of its facts can hold alone."""
        space, facts = state_space(self._task), [self._task.goal_facts(str(goal)) for goal in goals]
        assert space is not None
        self._is_reachable = np.array([each is not None and space.missing(each).min() == 0 for each in facts])
        self._goal_facts = [each for each in compress(facts, self._is_reachable) if each is not None]
        if self._goal_facts:
            self._aims = Aims(self._task, self._goal_facts)

    def new_summary(self) -> AimFilter:
        return AimFilter(self._aims, self.actor_model)

    def add_action(self, summary: AimFilter, action: int) -> None:
        summary.observe(action)

    def score_summary(self, summary: AimFilter) -> np.ndarray:
        return summary.logits()
