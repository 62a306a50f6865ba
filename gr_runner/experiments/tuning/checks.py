"""Refuses a search that cannot work before any trial runs, by planning a few random combinations of its values."""

from gr_runner.errors import ConfigError, UserError
from gr_runner.experiments.runs.checks.typed_keys import TypedKeys
from gr_runner.experiments.runs.plan import Plan, make_plan
from gr_runner.experiments.tuning.space import Params, SearchSpace, is_under
from gr_runner.experiments.tuning.study import suggest
from gr_runner.experiments.tuning.trial import Trial
from gr_runner.experiments.tuning.trial_configs import TrialConfigs

_COMBINATIONS_PLANNED = 16


def check_search(space: SearchSpace, configs: TrialConfigs) -> tuple[TrialConfigs, Params, Plan]:
    """Raise ConfigError if no combination can run, or if a key has no effect in any that can.

    Returns the `configs` with the trials' source of episodes settled, and the values and plan of one runnable trial.
    """
    drawn: list[Trial] = []
    first: tuple[Params, Plan] | None = None
    always_idle: dict[str, str] = {}
    while len(drawn) < _COMBINATIONS_PLANNED and (params := suggest(space, [], drawn, seed=len(drawn))):
        drawn.append(Trial(len(drawn), params))
        try:
            configs = configs if first else configs.without_scored_data(configs.later_job(params))
            plan = make_plan(configs.job(params))
        except UserError as error:
            refusal = error
            continue
        if plan.is_oracle:
            raise ConfigError("recognizer=oracle is told the actor, and has nothing to tune. Choose another one.")
        idle = _idle_keys(space, plan)
        always_idle = {key: reason for key, reason in idle.items() if first is None or key in always_idle}
        first = first or (params, plan)
        if not always_idle:
            break
    if first is None:
        advice = "\nTo draw whole numbers, write int(interval(LOW,HIGH))." if "whole number" in str(refusal) else ""
        raise ConfigError(f"{refusal}{advice}")
    for key, reason in always_idle.items():
        raise ConfigError(f"{key} has no effect {reason}, or leave the key out.")
    return configs, *first


def can_run_defaults(configs: TrialConfigs) -> bool:
    """False where the search itself is to choose a recognizer, or an algorithm that fits the environment."""
    try:
        job = configs.job({})
        make_plan(job)
    except UserError:
        return False
    return configs.single_attempt or job.values["recognizer"]["name"] != "none"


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
