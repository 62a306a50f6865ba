"""Refusing a search that cannot work, from the plans of a few of its combinations."""

from collections.abc import Iterator

from optuna.distributions import BaseDistribution, FloatDistribution

from gr_runner.config.sections import flatten
from gr_runner.errors import ConfigError, UserError
from gr_runner.experiments.runs.checks.typed_keys import TypedKeys
from gr_runner.experiments.runs.plan import Plan, make_plan
from gr_runner.experiments.tuning.space import Space, Value, Values, is_under
from gr_runner.experiments.tuning.study import suggest
from gr_runner.experiments.tuning.trial import Trial
from gr_runner.experiments.tuning.trial_configs import Exam

_PROBES = 16
_WEIGHTLESS = ("train.checkpoint_seconds", "train.vec_env")


def checked(space: Space, exam: Exam) -> tuple[Exam, Values, Plan]:
    """Returns the exam, settled, and the values and the plan of one trial that can run.

    One combination that is refused only fails its trial. A key need only act in some.
    """
    first: tuple[Values, Plan] | None = None
    refusals: list[UserError] = []
    idle: dict[str, str] | None = None
    unproven = dict.fromkeys(space.distributions, "in any combination that can run")
    for values in _probes(space):
        try:
            exam = exam if first else exam.apart_from(exam.ordinary_job(values))
            plan = make_plan(exam.job(values))
        except UserError as error:
            refusals.append(error)
            if first is None and _is_hopeless(space, error):
                break
            continue
        first, reasons = first or (values, plan), _idle_keys(space, plan)
        idle = reasons if idle is None else {key: reason for key, reason in idle.items() if key in reasons}
        for key in list(unproven):
            if reason := next((reason for name, reason in reasons.items() if is_under(name, [key])), None):
                unproven[key] = reason
            elif not _is_switched_off(key, plan):
                del unproven[key]
        if not unproven and not idle:
            break
    if first is None:
        raise ConfigError(f"{refusals[-1]}{_hint(space, str(refusals[-1]))}")
    for key, reason in {**(idle or {}), **unproven}.items():
        raise ConfigError(f"{key} has no effect {reason}, or leave the key out.")
    return exam, *first


def can_run_defaults(exam: Exam) -> bool:
    """They cannot where the search is for an algorithm that fits, or for a recognizer."""
    try:
        job = exam.job({})
        make_plan(job)
    except UserError:
        return False
    return exam.keeps_failures or job.values["recognizer"]["name"] != "none"


def _probes(space: Space) -> Iterator[Values]:
    """The same for every seed."""
    drawn: list[Trial] = []
    for number in range(_PROBES):
        if (values := suggest(space, [], drawn, number)) is None:
            return
        drawn.append(Trial(number, values))
        yield {key: _fractional(value, space.distributions[key]) for key, value in values.items()}


def _fractional(value: Value, distribution: BaseDistribution) -> Value:
    """A real number that happens to be whole would pass for a key that takes no others."""
    if not isinstance(distribution, FloatDistribution) or not float(value).is_integer():
        return value
    shift = min(distribution.high - distribution.low, 1) / 4
    return float(value) + (shift if float(value) + shift <= distribution.high else -shift)


def _is_hopeless(space: Space, refusal: UserError) -> bool:
    """An unknown key stays unknown, unless a searched option brings it."""
    is_unknown = str(refusal).startswith("Unknown key") and all("." in key for key in space.distributions)
    return is_unknown or bool(_hint(space, str(refusal)))


def _idle_keys(space: Space, plan: Plan) -> dict[str, str]:
    reasons = dict(TypedKeys().add(plan).reasons)
    trains = plan.agents is not None and not plan.agents.loaded
    for key in space.distributions:
        if space.is_of_the_agent and not trains and key != "rollout.guidance":
            reasons[key] = "where no agent is trained. Use actor=agent with no model.path"
        elif key in _WEIGHTLESS:
            reasons[key] = "on what is learned. Give it one value"
        elif is_under(key, ["recognizer.agent"]) and not plan.recognizer_specs:
            reasons[key] = "where the recognizer trains no agents. Choose one that does"
        elif not space.is_of_the_agent and plan.recognition is None:
            reasons[key] = "without a recognizer. Add one, as in recognizer=bayes"
    return reasons


def _is_switched_off(key: str, plan: Plan) -> bool:
    """A run does not call such a key idle, though its other values might be."""
    return is_under(key, ["train", "curiosity", "recognizer.agent.train"]) and not flatten(plan.job.values).get(key, 1)


def _hint(space: Space, refusal: str) -> str:
    for key, distribution in space.distributions.items():
        if isinstance(distribution, FloatDistribution) and key in refusal and "whole number" in refusal:
            return f"\nTo draw whole numbers, write '{key}=int({space.typed[key]})'."
    return ""
