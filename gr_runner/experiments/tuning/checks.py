"""Refuses a search that cannot work before any trial runs, by planning a few random combinations of its values."""

import contextlib
from collections.abc import Iterator, Sequence

from gr_runner.config.composing.overrides import GROUPS
from gr_runner.config.sections import is_under
from gr_runner.errors import ConfigError, UserError
from gr_runner.experiments.runs.checks.typed_keys import TypedKeys
from gr_runner.experiments.runs.plan import Plan, make_plan
from gr_runner.experiments.tuning.space import Params, SearchSpace
from gr_runner.experiments.tuning.study import suggest
from gr_runner.experiments.tuning.trial import Trial
from gr_runner.experiments.tuning.trial_configs import TrialConfigs

_COMBINATIONS_PLANNED = 16


def check_search(space: SearchSpace, configs: list[TrialConfigs]) -> tuple[list[TrialConfigs], Params, list[Plan]]:
    """Raise ConfigError if no combination can run in all conditions, or if a key has no effect in any that can.

    Returns each condition's `configs` with its source of episodes settled, and the values and plans of one trial.
    """
    drawn: list[Trial] = []
    first: tuple[Params, list[Plan]] | None = None
    idle: list[dict[str, str]] = []
    while len(drawn) < _COMBINATIONS_PLANNED and (params := suggest(space, [], drawn, seed=len(drawn))):
        drawn.append(Trial(len(drawn), params))
        try:
            configs = configs if first else [each.without_scored_data(params) for each in configs]
            plans = [_plan(each, params) for each in configs]
        except UserError as error:
            refusal = error
            continue
        if any(plan.is_oracle for plan in plans):
            raise ConfigError("recognizer=oracle is told the actor, and has nothing to tune. Choose another one.")
        first = first or (params, plans)
        idle += [_idle_keys(space, plan) for plan in plans]
        if not (always_idle := [key for key in idle[0] if all(key in reasons for reasons in idle)]):
            return configs, *first
    if first is None:
        advice = "\nTo draw whole numbers, write int(interval(LOW,HIGH))." if "whole number" in str(refusal) else ""
        raise ConfigError(f"{refusal}{advice}")
    raise ConfigError(f"{always_idle[0]} has no effect {idle[0][always_idle[0]]}, or leave the key out.")


def can_run_defaults(configs: Sequence[TrialConfigs]) -> bool:
    """False where the search itself is to choose a recognizer, or an algorithm that fits the environment."""
    try:
        return all(_plan(each, {}).recognition or each.single_attempt for each in configs)
    except UserError:
        return False


def plans_of_options(space: SearchSpace, configs: TrialConfigs, values: Params) -> Iterator[Plan]:
    """With `recognizer=a,b` or the like, a plan for each option that can run, since each has its own file and code."""
    for key, distribution in space.distributions.items():
        if key in GROUPS or key.endswith("._target_"):
            for option in getattr(distribution, "choices", ()):
                with contextlib.suppress(UserError):
                    yield _plan(configs, values | {key: option})


def _plan(configs: TrialConfigs, values: Params) -> Plan:
    with configs.condition.named_in_errors():
        return make_plan(configs.job(values))


def _idle_keys(space: SearchSpace, plan: Plan) -> dict[str, str]:
    """For each key that has no effect in this plan, the words that follow "KEY has no effect"."""
    reasons = dict(TypedKeys().add(plan).reasons)
    trains = plan.agents is not None and not plan.agents.loaded
    for key in space.distributions:
        if space.tunes_agent and not trains and key != "rollout.guidance":
            reasons[key] = "where no agent is trained. Use actor=agent with no model.path"
        elif is_under(key, ["recognizer.agent"]) and not plan.recognizer_specs:
            reasons[key] = "where the recognizer trains no agents. Choose one that does"
        elif not space.tunes_agent and plan.recognition is None:
            reasons[key] = "without a recognizer. Add one, as in recognizer=bayes"
    return reasons
