"""Names the built-in recognizers that can work with given episodes, so that a refusal recommends only those."""

import contextlib
import dataclasses
from typing import Any

import yaml
from gymnasium import spaces

from gr_runner.config.base import Settings, locate
from gr_runner.config.composing.composer import BUILT_IN
from gr_runner.envs.inspection import inspection_env
from gr_runner.envs.spaces import has_whole_numbers, parts_of
from gr_runner.errors import UserError
from gr_runner.recognition.base import AgentRecognizer, Context, gives_probabilities, variant_for_domain
from gr_runner.recognition.policies.graql import Graql
from gr_runner.recognition.setup import ProblemSetup
from gr_runner.recognition.supervised.learner import Learner
from gr_runner.recognition.supervised.simulation import has_planner

_MOST_RECOMMENDED_FIRST = (
    "sampled_plans",
    "inverse_planning",
    "cost_difference",
    "mirroring",
    "sequence",
    "action_counts",
    "fact_probabilities",
    "operator_counting",
    "landmarks",
    "ranker",
    "neighbours",
    "lstm",
    "bayes",
    "draco",
    "aura",
    "graql",
    "graml",
    "nearest_goal",
)


def advice(refused: str, setup: ProblemSetup, context: Context) -> str:
    """A sentence that names the recognizers that would not be refused, apart from `refused`."""
    fitting = _fitting(setup, context)
    if others := [name for name in fitting if name != refused]:
        return f"Recognizers that fit as things are: {', '.join(others)}."
    with_examples = _fitting(setup, dataclasses.replace(context, training=()))
    if learners := [name for name in with_examples if name not in fitting]:
        return f"Recognizers that fit once you add data.folds=5 or data.train: {', '.join(learners)}."
    return "No other built-in recognizer fits as things are. docs/extending.md shows how to write one."


def _fitting(setup: ProblemSetup, context: Context) -> list[str]:
    names, can_train = [], False
    with contextlib.suppress(UserError), inspection_env(context.domain) as env:
        can_train = setup.facts.simulator_misfit(env) is None
    for name in _MOST_RECOMMENDED_FIRST:
        with contextlib.suppress(Exception):  # No failure here may hide the refusal that is being explained.
            recognizer: Any = variant_for_domain(_with_default_settings(name), context.domain)
            recognizer.check_fit(context, context.candidates)
            takes_the_prior = setup.candidates.prior is None or gives_probabilities(recognizer)
            if takes_the_prior and _can_prepare(recognizer, context, can_train):
                names.append(name)
    return names


def _with_default_settings(name: str) -> Any:
    """The settings are not validated, since those of the agents are known only to a composed config."""
    config = yaml.safe_load((BUILT_IN / "recognizer" / f"{name}.yaml").read_bytes())
    cls = locate(config["_target_"], "recognizer._target_")
    return cls.model_construct(**config | {"seed": 0}) if issubclass(cls, Settings) else cls()


def _can_prepare(recognizer: object, context: Context, can_train: bool) -> bool:
    """Whether the recognizer can get the episodes or the agents that it learns from."""
    if isinstance(recognizer, Learner):
        return context.training is not None or has_planner(context) or can_train
    if isinstance(recognizer, Graql):  # A Q-table needs integer states and discrete actions.
        parts = parts_of(context.state_space).values()
        is_whole = context.domain.has_whole_states() or all(map(has_whole_numbers, parts))
        return can_train and is_whole and isinstance(context.action_space, spaces.Discrete)
    return can_train or not isinstance(recognizer, AgentRecognizer)
