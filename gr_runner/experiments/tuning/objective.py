"""What a trial is judged by."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gr_runner.agents.store.model_store import Curve
from gr_runner.config.fractions import percent
from gr_runner.data.dataset import Dataset
from gr_runner.errors import ConfigError, UserError, did_you_mean
from gr_runner.experiments.runs.job import Result
from gr_runner.experiments.runs.plan import Plan
from gr_runner.experiments.tuning.trial import Trial
from gr_runner.recognition.base import gives_probabilities
from gr_runner.storage.results import OVERALL_ACCURACY, PARTIAL_ACCURACY
from gr_runner.types import goal_slug

STAGES = 10
STEPS_TO_GOAL = "steps_to_goal"

_RETURN, _LOG_LOSS = "rollout/mean_return", "recognition/log_loss/all"
_OF_ROLLOUTS = (
    "success_rate first_attempt_success_rate rejected_attempts mean_return std_return mean_length suboptimality "
    "length_over_optimum distinct_episodes path_distance"
)
_OF_VIEWS = "accuracy accuracy_low hit_rate macro_f1 rank spread tie_rate log_loss open_set_auroc"
_HIGHER_IS_BETTER = (
    "success_rate first_attempt_success_rate mean_return accuracy accuracy_low hit_rate macro_f1 open_set_auroc "
    "ranked_first convergence"
)
_LOWER_IS_BETTER = (
    f"{STEPS_TO_GOAL} steps_to_90 timesteps rejected_attempts suboptimality length_over_optimum rank spread tie_rate "
    "log_loss calibration_error switch_delay switch_missed"
)
_FOLLOW_THE_CURVE = (STEPS_TO_GOAL, _RETURN, "rollout/success_rate", "model/steps_to_90", "model/timesteps")


@dataclass(frozen=True)
class Objective:
    metric: str
    maximizes: bool
    has_goals: bool
    may_prune: bool
    """Whether a poor evaluation curve foretells a poor value."""

    @classmethod
    def of(cls, plan: Plan, is_of_the_agent: bool, metric: str | None, direction: str | None) -> "Objective":
        has_goals = plan.goals != [None]
        metric = metric or (_accuracy(plan) if not is_of_the_agent else STEPS_TO_GOAL if has_goals else _RETURN)
        _check_metric(metric, plan, is_of_the_agent)
        words = set(metric.split("/"))
        usual = {"maximize": _HIGHER_IS_BETTER, "minimize": _LOWER_IS_BETTER}
        natural = next((way for way, names in usual.items() if words & set(names.split())), None)
        if (direction := direction or natural) is None:
            raise ConfigError(f"--metric {metric} is not plainly good or bad. Add --direction maximize or minimize.")
        return cls(metric, direction == "maximize", has_goals, metric in _FOLLOW_THE_CURVE and direction == natural)

    def __str__(self) -> str:
        return f"the {'highest' if self.maximizes else 'lowest'} {self.metric}"

    @property
    def is_of_recognition(self) -> bool:
        return self.metric.startswith("recognition/")

    def ranked(self, trials: Sequence[Trial]) -> list[Trial]:
        """The finished ones, the best first. Of equals the earlier wins, so the defaults must really be beaten."""
        sign = 1 if self.maximizes else -1
        finished = [trial for trial in trials if trial.state == "finished"]
        return sorted(finished, key=lambda t: (sign * (t.value or 0), t.tie_breaks, -t.number), reverse=True)

    def value(self, plan: Plan, result: Result) -> float:
        if self.metric == STEPS_TO_GOAL:
            with plan.domain.make() as env:
                limit = plan.domain.step_limit(env)
            episodes = Dataset(result.directory).episodes
            return float(np.mean([episode["length"] if episode["success"] else limit for episode in episodes]))
        if not np.isfinite(result.metrics.get(self.metric, np.nan)):
            raise UserError(f"Its run has no {self.metric}.")
        return result.metrics[self.metric]

    def tie_breaks(self, result: Result, curves: Sequence[Curve], timesteps: int) -> list[float]:
        """The lower log loss. For agents the sooner learning, and where nothing was learned, the higher return."""
        if self.is_of_recognition:
            return [-result.metrics.get(_LOG_LOSS, np.inf)]
        stages = [figure for curve in curves for figure in self.stages(curve, timesteps, has_ended=True)]
        return [float(np.mean(stages)) if stages else -np.inf, result.metrics.get(_RETURN, -np.inf)]

    def stages(self, curve: Curve, timesteps: int, has_ended: bool = False) -> list[float]:
        """The first evaluation at or after each tenth of the training, as trials evaluate at different steps.

        A training that has ended early stays as good as it was.
        """
        figures = [(step, figure) for step, scalars in curve if (figure := self._figure(scalars)) is not None]
        stages: list[float] = []
        for step, figure in figures:
            stages += [figure] * (min(STAGES, step * STAGES // timesteps) - len(stages))
        return stages + [figures[-1][1]] * (STAGES - len(stages)) if has_ended and figures else stages

    def _figure(self, scalars: dict[str, float]) -> float | None:
        """Success, and a little more for a short way to it."""
        if self.has_goals and self.metric != _RETURN and "eval/success_rate" in scalars:
            return scalars["eval/success_rate"] * (1 + 1 / scalars["eval/mean_length"])
        return scalars.get("eval/mean_return")


def _accuracy(plan: Plan) -> str:
    return PARTIAL_ACCURACY if min(plan.settings.observe.fractions) < 1 else OVERALL_ACCURACY


def _check_metric(metric: str, plan: Plan, is_of_the_agent: bool) -> None:
    known = _recognition_metrics(plan) + (_agent_metrics(plan) if is_of_the_agent else [])
    if metric not in known:
        raise ConfigError(
            f"--metric {metric} is no metric that these keys can change in this run.{did_you_mean(metric, known)} "
            "docs/tuning.md says which there are."
        )
    if plan.recognition and not metric.startswith("recognition/"):
        raise ConfigError(
            f"recognizer={plan.recognition.name} has no effect on {metric}. "
            f"Leave it out, or judge the agent by it: --metric {_accuracy(plan)}"
        )


def _agent_metrics(plan: Plan) -> list[str]:
    goals = [f"goal/{goal_slug(goal)}" for goal in plan.goals if goal is not None]
    names = [f"{place}/{name}" for place in ("rollout", *goals) for name in _OF_ROLLOUTS.split()]
    return [*names, "model/steps_to_90", "model/timesteps"] + [STEPS_TO_GOAL] * bool(goals)


def _recognition_metrics(plan: Plan) -> list[str]:
    if plan.recognition is None:
        return []
    observe = plan.settings.observe
    places = ["all", *(f"{mode}/{percent(share)}" for mode in observe.modes for share in observe.fractions)]
    places += ["partial"] if min(observe.fractions) < 1 else []
    names = [f"{name}/{place}" for name in _OF_VIEWS.split() for place in places]
    unfolding = [place for place in places if place.startswith(("all", "prefix/"))]
    names += [f"{name}/{place}" for name in ("ranked_first", "convergence") for place in unfolding]
    names += ["switch_delay/all", "switch_missed/all", "calibration_error"]
    if not gives_probabilities(plan.recognition.build()):
        names = [name for name in names if not name.startswith(("log_loss", "calibration_error"))]
    return [f"recognition/{name}" for name in names]
