"""Which built-in recognizers can work with given episodes, so that a refusal recommends only those."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from gr_runner.envs.spaces import parts_of
from gr_runner.recognition.base import AgentRecognizer, Context, gives_probabilities
from gr_runner.recognition.costs.cost_difference import CostDifference
from gr_runner.recognition.costs.inverse_planning import InversePlanning
from gr_runner.recognition.costs.mirroring import Mirroring
from gr_runner.recognition.nearest_goal import NearestGoal
from gr_runner.recognition.policies.bayes import Bayes
from gr_runner.recognition.policies.draco import Aura, Draco
from gr_runner.recognition.policies.graml import Graml
from gr_runner.recognition.policies.graql import Graql
from gr_runner.recognition.supervised import simulation
from gr_runner.recognition.supervised.learner import Learner
from gr_runner.recognition.supervised.lstm import Lstm
from gr_runner.recognition.supervised.neighbours import Neighbours
from gr_runner.types import Goal

_METHODS: dict[str, Any] = {
    "inverse_planning": InversePlanning,
    "cost_difference": CostDifference,
    "mirroring": Mirroring,
    "neighbours": Neighbours,
    "lstm": Lstm,
    "bayes": Bayes,
    "draco": Draco,
    "aura": Aura,
    "graql": Graql,
    "graml": Graml,
    "nearest_goal": NearestGoal,
}
_SETTINGS = {"seed": 0, "straight_lines": False, "base_goals": 2}  # All that their `check_fit` reads, but the name.


def fitting_recognizers(context: Context, goals: Sequence[Goal], can_train: bool, has_prior: bool) -> list[str]:
    """`can_train` says that there is a simulator for agents, with the episodes' own states and actions."""
    names = []
    for name, kind in _METHODS.items():
        method = NearestGoal() if kind is NearestGoal else kind.model_construct(name=name, **_SETTINGS)
        with contextlib.suppress(Exception):  # However its check fails, that must not hide the refusal at hand.
            method.check_fit(context, goals)
            if _gets_its_agents(method, context, can_train) and (gives_probabilities(method) or not has_prior):
                names.append(name)
    return names


def _gets_its_agents(method: object, context: Context, can_train: bool) -> bool:
    if isinstance(method, Learner):
        return context.training is not None or simulation.has_planner(context) or can_train
    if isinstance(method, Graql):
        return can_train and _suits_a_table(context)
    return can_train or not isinstance(method, AgentRecognizer)


def _suits_a_table(context: Context) -> bool:
    if context.state_space is None or not isinstance(context.action_space, spaces.Discrete):
        return False
    parts = parts_of(context.state_space).values()
    return context.domain.has_whole_states() or all(np.dtype(part.dtype).kind in "biu" for part in parts)
