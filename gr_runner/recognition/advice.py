"""Lists the built-in recognizers that can work with given episodes, so that a refusal recommends only those."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from gr_runner.envs.spaces import parts_of
from gr_runner.recognition.base import AgentRecognizer, Context, gives_probabilities, variant_for_domain
from gr_runner.recognition.costs.cost_difference import CostDifference
from gr_runner.recognition.costs.inverse_planning import InversePlanning
from gr_runner.recognition.costs.mirroring import Mirroring
from gr_runner.recognition.events.action_counts import ActionCounts
from gr_runner.recognition.events.sequence import SequenceRecognizer
from gr_runner.recognition.nearest_goal import NearestGoal
from gr_runner.recognition.policies.bayes import Bayes
from gr_runner.recognition.policies.draco import Aura, Draco
from gr_runner.recognition.policies.graml import Graml
from gr_runner.recognition.policies.graql import Graql
from gr_runner.recognition.supervised.learner import Learner
from gr_runner.recognition.supervised.lstm import Lstm
from gr_runner.recognition.supervised.neighbours import Neighbours
from gr_runner.recognition.supervised.ranker import Ranker
from gr_runner.recognition.supervised.simulation import has_planner
from gr_runner.recognition.symbolic.fact_probabilities import FactProbabilities
from gr_runner.recognition.symbolic.landmarks import Landmarks
from gr_runner.recognition.symbolic.operator_counting import OperatorCounting
from gr_runner.recognition.symbolic.sampled_plans import SampledPlans
from gr_runner.types import Goal

_RECOGNIZERS: dict[str, Any] = {
    "sampled_plans": SampledPlans,
    "inverse_planning": InversePlanning,
    "cost_difference": CostDifference,
    "mirroring": Mirroring,
    "sequence": SequenceRecognizer,
    "action_counts": ActionCounts,
    "fact_probabilities": FactProbabilities,
    "operator_counting": OperatorCounting,
    "landmarks": Landmarks,
    "ranker": Ranker,
    "neighbours": Neighbours,
    "lstm": Lstm,
    "bayes": Bayes,
    "draco": Draco,
    "aura": Aura,
    "graql": Graql,
    "graml": Graml,
    "nearest_goal": NearestGoal,
}
_SETTINGS = {"seed": 0, "straight_lines": False, "base_goals": 2, "beta": 1}  # Those that are read below.


def fitting_recognizers(context: Context, goals: Sequence[Goal], can_train: bool, has_prior: bool) -> list[str]:
    """`can_train` says that there is a simulator with the episodes' own states and actions, to train agents in."""
    names = []
    for name, cls in _RECOGNIZERS.items():
        recognizer: Any = NearestGoal() if cls is NearestGoal else cls.model_construct(name=name, **_SETTINGS)
        with contextlib.suppress(Exception):  # No failure here may hide the refusal that is being explained.
            recognizer = variant_for_domain(recognizer, context.domain)
            recognizer.check_fit(context, goals)
            if _can_prepare(recognizer, context, can_train) and (gives_probabilities(recognizer) or not has_prior):
                names.append(name)
    return names


def _can_prepare(recognizer: object, context: Context, can_train: bool) -> bool:
    """Whether the recognizer can get the episodes or the agents that it learns from."""
    if isinstance(recognizer, Learner):
        return context.training is not None or has_planner(context) or can_train
    if isinstance(recognizer, Graql):  # A Q-table needs integer states and discrete actions.
        is_integer = [np.dtype(part.dtype).kind in "biu" for part in parts_of(context.state_space).values()]
        has_integer_states = context.domain.has_whole_states() or all(is_integer)
        return can_train and has_integer_states and isinstance(context.action_space, spaces.Discrete)
    return can_train or not isinstance(recognizer, AgentRecognizer)
