"""Fits the constants of `inverse_planning` on planning tasks to people's judgements."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit, kl_div, softmax

from gr_runner.benchmarks.built_in._block_words_scenarios import ACTIONS_PER_JUDGEMENT, Scenario
from gr_runner.planning.pddl.grounding import ground
from gr_runner.recognition.symbolic.actor_model import ActorModel, AimFilter, Aims

# The search is over the logits of the probabilities, and the logarithms of the other constants. It must not start from
# the defaults, since those were fitted on the held-out scenario too.
_FIRST_GUESS = {"beta": 0.0, "slip": -2.0, "short_sight": 0.0, "mix_up": -2.0, "goal_change": -2.0, "nearness": -0.7}
_UNBOUNDED = ("beta", "nearness")
_BOUND = 6
_TOLERANCE = 1e-4  # The share by which the loss must still fall in a step.
_DECIMALS = 3  # Hides the last digits, which may differ between machines.


def fitted_model(scenarios: Sequence[Scenario]) -> ActorModel:
    """The constants with the least Kullback-Leibler divergence from people's judgements to the model's beliefs."""
    point = np.array(list(_FIRST_GUESS.values()))
    if scenarios:
        people = np.concatenate([np.ravel(scenario.judgements) for scenario in scenarios])

        def residuals(trial: np.ndarray) -> np.ndarray:
            """Their squares sum to the divergence."""
            model = ActorModel(**_constants(trial))
            ours = np.concatenate([beliefs(scenario, model).ravel() for scenario in scenarios])
            return np.asarray(np.sign(ours - people) * np.sqrt(kl_div(people, ours).clip(min=0)))

        point = least_squares(residuals, point, bounds=(-_BOUND, _BOUND), ftol=_TOLERANCE).x
    return ActorModel(**{key: round(value, _DECIMALS) for key, value in _constants(point).items()})


def _constants(point: np.ndarray) -> dict[str, float]:
    pairs = zip(_FIRST_GUESS, point, strict=True)
    return {key: float(np.exp(value) if key in _UNBOUNDED else expit(value)) for key, value in pairs}


def beliefs(scenario: Scenario, model: ActorModel) -> np.ndarray:
    """(judgements, candidates): what the recognizer answers with these constants."""
    aims, actions = _prepared(scenario)
    aim_filter, logits = AimFilter(aims, model), []
    for step, action in enumerate(actions):
        aim_filter.observe(action)
        if step % ACTIONS_PER_JUDGEMENT == 0:
            logits.append(aim_filter.logits())
    return np.asarray(softmax(logits, axis=1))


@lru_cache(maxsize=32)  # The fits for all parts share the costs to go.
def _prepared(scenario: Scenario) -> tuple[Aims, list[int]]:
    task = ground(scenario.domain, scenario.template)
    goals = [facts for goal in scenario.candidates if (facts := task.goal_facts(goal)) is not None]
    return Aims(task, goals), task.action_numbers(scenario.actions).tolist()
