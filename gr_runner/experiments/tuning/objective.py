"""The objective of a search: the metric that ranks its trials, and the intermediate values by which they are pruned."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gr_runner.agents.store.model_store import Curve
from gr_runner.config.views import is_partial
from gr_runner.data.dataset import Dataset
from gr_runner.errors import ConfigError, UserError, did_you_mean
from gr_runner.experiments.runs.job import Result
from gr_runner.experiments.runs.plan import Plan
from gr_runner.experiments.tuning.trial import Trial
from gr_runner.report.analysis.metrics import kind_of
from gr_runner.storage.provenance.listed_files import scores_answer_file
from gr_runner.storage.results import OVERALL_ACCURACY, PARTIAL_ACCURACY
from gr_runner.storage.summary import SUMMARY_FILE

STAGES = 10  # Trials are compared after each tenth of their training.
STEPS_TO_GOAL = "steps_to_goal"

_RETURN, _LOG_LOSS = "rollout/mean_return", "recognition/log_loss/all"
_DIRECTIONS = {
    **dict.fromkeys((STEPS_TO_GOAL, "timesteps", "rejected_attempts"), -1),
    **dict.fromkeys(("first_attempt_success_rate", "accuracy_low"), 1),
    "mean_length": 0,  # A long episode is good in CartPole, and bad on the way to a goal.
}
"""1 if more is better and -1 if less is, where the report's table of metrics does not say so."""
_FOLLOW_THE_CURVE = (STEPS_TO_GOAL, _RETURN, "rollout/success_rate", "model/steps_to_90", "model/timesteps")
_ONLY_AFTER_A_SUCCESS = {
    "model/steps_to_90": "rollout/success_rate",
    "model/steps_to_90_guided": "rollout/success_rate",
    "/suboptimality": "/success_rate",
    "/length_over_optimum": "/success_rate",
    "/commit/accuracy": "/commit/rate",
    "/commit/share_seen": "/commit/rate",
    "/switch_delay/all": "/switch_missed/all",
}
"""The endings of the metrics that a poor trial lacks, each with that of a metric which such a trial still has."""


class UnknownMetricError(UserError):
    """A run lacks the objective's metric, and better values of the searched keys would not change that."""


@dataclass(frozen=True)
class Objective:
    metric: str
    maximizes: bool
    has_goals: bool
    may_prune: bool
    """Whether a poor learning curve predicts a poor value of the metric."""

    @classmethod
    def common(cls, plans: Sequence[Plan], tunes_agent: bool, metric: str | None, direction: str | None) -> "Objective":
        """The objective over conditions. One agent's curve says too little about several, so those never prune."""
        first, *others = (cls._of(plan, tunes_agent, metric, direction) for plan in plans)
        if differing := {other.metric for other in others} - {first.metric}:
            raise ConfigError(
                f"Some conditions are judged by {first.metric} and others by {min(differing)}. Give one --metric."
            )
        return dataclasses.replace(first, may_prune=first.may_prune and not others)

    @classmethod
    def _of(cls, plan: Plan, tunes_agent: bool, metric: str | None, direction: str | None) -> "Objective":
        """The objective for `--metric` and `--direction`, or the default one for this kind of search."""
        has_goals = plan.goals != [None]
        agent_default = STEPS_TO_GOAL if has_goals else _RETURN
        metric = metric or (agent_default if tunes_agent else _accuracy(plan))
        _check_metric(metric, plan, tunes_agent)
        better = next((_DIRECTIONS[part] for part in metric.split("/") if part in _DIRECTIONS), kind_of(metric).better)
        if direction is None and not better:
            raise ConfigError(f"--metric {metric} has no known direction. Check its spelling, or add --direction.")
        maximizes = better > 0 if direction is None else direction == "maximize"
        return cls(metric, maximizes, has_goals, may_prune=metric in _FOLLOW_THE_CURVE and maximizes == (better > 0))

    def __str__(self) -> str:
        return f"the {'highest' if self.maximizes else 'lowest'} {self.metric}"

    def ranked(self, trials: Sequence[Trial]) -> list[Trial]:
        """The finished trials, the best first. A full tie goes to the earlier trial, and so to the defaults."""
        sign = 1 if self.maximizes else -1
        finished = [trial for trial in trials if trial.state == "finished"]
        return sorted(finished, key=lambda t: (sign * (t.value or 0), t.tie_breaks, -t.number), reverse=True)

    def value(self, plan: Plan, result: Result) -> float:
        """The metric of one run. In `steps_to_goal`, a failed episode counts as the step limit."""
        if self.metric == STEPS_TO_GOAL:
            with plan.domain.make() as env:
                limit = plan.domain.step_limit(env)
            episodes = Dataset(result.directory).episodes
            return float(np.mean([episode["length"] if episode["success"] else limit for episode in episodes]))
        if not np.isfinite(result.metrics.get(self.metric, np.nan)):
            for ending, present in _ONLY_AFTER_A_SUCCESS.items():
                if self.metric.endswith(ending) and self.metric.removesuffix(ending) + present in result.metrics:
                    raise UserError(f"The run did not succeed often enough to have {self.metric}.")
            raise UnknownMetricError(
                f"--metric {self.metric}: the run has no such metric.{did_you_mean(self.metric, result.metrics)} "
                f"Choose one of those in {result.directory / SUMMARY_FILE}."
            )
        return result.metrics[self.metric]

    def tie_breaks(self, result: Result, curves: Sequence[Curve], timesteps: int) -> list[float]:
        """Ties go to the lower log loss. For agents they go to the higher learning curve, and then to the return."""
        if self.metric.startswith("recognition/"):
            return [-result.metrics.get(_LOG_LOSS, np.inf)]
        stages = [score for curve in curves for score in self.stages(curve, timesteps, has_ended=True)]
        return [float(np.mean(stages)) if stages else -np.inf, result.metrics.get(_RETURN, -np.inf)]

    def stages(self, curve: Curve, timesteps: int, has_ended: bool = False) -> list[float]:
        """The score of the first evaluation at or after each tenth of the training, so that trials can be compared.

        If the training `has_ended` early, its last score fills the remaining stages.
        """
        scores = [(step, score) for step, scalars in curve if (score := self._score(scalars)) is not None]
        stages: list[float] = []
        for step, score in scores:
            stages += [score] * (min(STAGES, step * STAGES // timesteps) - len(stages))
        return stages + [scores[-1][1]] * (STAGES - len(stages)) if has_ended and scores else stages

    def _score(self, scalars: dict[str, float]) -> float | None:
        """An evaluation's success rate, with a small bonus for short episodes. Without goals, its mean return."""
        if self.has_goals and self.metric != _RETURN and "eval/success_rate" in scalars:
            return scalars["eval/success_rate"] * (1 + 1 / scalars["eval/mean_length"])
        return scalars.get("eval/mean_return")


def _accuracy(plan: Plan) -> str:
    return PARTIAL_ACCURACY if any(map(is_partial, plan.settings.observe.view_kinds)) else OVERALL_ACCURACY


def _check_metric(metric: str, plan: Plan, tunes_agent: bool) -> None:
    if scores_answer_file(plan.settings.recognizer):
        raise ConfigError(
            "A search asks questions of its own, which a file of answers cannot answer. Compare files in a sweep, "
            "as in -m recognizer.path=a.csv,b.csv, or tune a program with recognizer=command."
        )
    if metric.startswith("recognition/"):
        if plan.recognition is None:
            raise ConfigError(f"--metric {metric} needs a recognizer. Add one, as in recognizer=bayes.")
    elif not tunes_agent:
        raise ConfigError(f"A recognizer's keys cannot change {metric}. Use a metric such as {_accuracy(plan)}.")
    elif plan.recognition:
        raise ConfigError(
            f"recognizer={plan.recognition.name} has no effect on {metric}. "
            f"Set recognizer=none, or tune the agent for it with --metric {_accuracy(plan)}."
        )
    elif metric == STEPS_TO_GOAL and plan.goals == [None]:
        raise ConfigError(f"--metric {metric} needs goals. Set env.goals, or use --metric {_RETURN}.")
