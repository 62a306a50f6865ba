"""The model behind `sampled_plans`: how likely a view is under each goal, updated action by action.

The likelihood is a sum over two hypotheses. Either the view has gaps, and perhaps false actions; or it is a whole
prefix of the episode, so that the actor's state is known. The second is dropped at the first inapplicable action.

The constants were fitted by log loss and then rounded, on the public benchmark's tuning domains and on Fast Downward's
plans in 15 other competition domains.
"""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gr_runner.planning.pddl.plans import CAREFUL, FACT_BY_FACT, planner_of, with_noise
from gr_runner.planning.pddl.relaxation import forecast, relaxed_plan
from gr_runner.planning.pddl.task import Ragged, Task
from gr_runner.recognition.symbolic.plan_samples import sample_plans
from gr_runner.tools import seeding


class Hypothesis(NamedTuple):
    """The first four fields weigh four predictions of the next observed action, and sum to 1."""

    any_step: float  # Any step of a sampled plan.
    unseen_step: float  # A step not yet seen, of a sampled plan that fits the earlier actions.
    relaxed_step: float  # A step of a relaxed plan from where the actor has got to, and likelier an early one.
    uniform: float
    stop_power: float  # The chance that a view ends with s steps to go is (1 + s / _STOP_SCALE) ** -stop_power.
    prior_odds: float


_WITH_GAPS = Hypothesis(0.12, 0.47, 0.27, 0.14, stop_power=3.5, prior_odds=1)
_WHOLE_PREFIX = Hypothesis(0.12, 0.22, 0.55, 0.11, stop_power=2, prior_odds=0.35)
_STOP_SCALE = 3
_WASTE_POWER = 2.3  # A whole prefix that makes a goal dearer by w steps has the chance (1 + w) ** -_WASTE_POWER.
_DEPTH_DECAY = 0.6  # A step of a relaxed plan is this many times as likely to be seen next as the one that enables it.
_SWITCH_ODDS = 2  # Weighs a switch to another plan for the same goal, so that one miss does not rule a plan out.
# The actions are not independent, as the model takes them to be. So n of them count as only 0.8 × n ** 0.85.
_EVIDENCE_SHARE, _EVIDENCE_POWER = 0.8, 0.85
_IDLE_GOAL_ODDS = 0.001  # For a goal that holds from the start, or whose facts cannot hold together.

_RELAXED_PLANS = 8  # For each goal, after each action.
_REPLANNING = (CAREFUL._replace(nodes=150), FACT_BY_FACT._replace(nodes=300))  # Small, as they may run at every step.
_CACHED_REPLANNINGS = 4096  # A run scores the same prefix several times: in views, and step by step.


class Forecast(NamedTuple):
    """What the relaxed plans from a state expect."""

    state: np.ndarray
    chances: np.ndarray  # (goals, operators): that the operator is the next to be seen.
    steps_left: np.ndarray  # For each goal.


class PlanModel:
    """What the filters of all views share. The sampled plans of all goals are numbered in one sequence."""

    def __init__(self, task: Task, goals: Sequence[np.ndarray], seed: int) -> None:
        self.task, self.planner, self._goals, self._seed = task, planner_of(task), goals, seed
        self._samples = [sample_plans(task, tuple(goal.tolist()), seed) for goal in goals]
        plans = [plan for samples in self._samples for plan in samples.plans]
        self.lengths = np.array([len(plan) for plan in plans])
        self.weights = np.concatenate([samples.weights for samples in self._samples])
        self.goal_of_plan = np.repeat(np.arange(len(goals)), [len(samples.plans) for samples in self._samples])
        self._action_of_step = task.action_of[np.concatenate(plans)]
        self._plan_of_step = np.repeat(np.arange(len(plans)), self.lengths)

        is_idle = [task.initial[goal].all() or not self.planner.is_possible(goal) for goal in goals]
        self.log_prior = np.log(np.where(is_idle, _IDLE_GOAL_ODDS, 1))
        rng = seeding.stream(seed, "relaxed plans")
        self._cost_draws = np.array([with_noise(self.planner.step_costs, rng) for _ in range(_RELAXED_PLANS)])
        self._goal_table = Ragged.of([goal.tolist() for goal in goals])
        self._cached_cost_to_go = lru_cache(_CACHED_REPLANNINGS)(self._cost_to_go)
        self.first_forecast = self.forecast(task.initial.copy())

    def new_filter(self) -> "PlanFilter":
        return PlanFilter(self)

    def occurrences(self, action: int) -> np.ndarray:
        """How often each sampled plan has the action."""
        return np.bincount(self._plan_of_step[self._action_of_step == action], minlength=len(self.lengths))

    def sum_by_goal(self, value_of_plan: np.ndarray) -> np.ndarray:
        return np.bincount(self.goal_of_plan, value_of_plan)

    def forecast(self, state: np.ndarray) -> Forecast:
        expected = forecast(self.planner.operators, self._cost_draws, state, self._goal_table, _DEPTH_DECAY)
        return Forecast(state, *expected)

    def reached_after(self, reached: np.ndarray, operators: np.ndarray) -> np.ndarray:
        """Adds the effects of the most plausible of `operators`, and of a relaxed plan for its preconditions."""
        needs, reached = self.task.preconditions.row, reached.copy()
        operator = min(operators, key=lambda candidate: np.count_nonzero(~reached[needs(candidate)]))
        unseen = relaxed_plan(self.planner.operators, self.planner.step_costs, reached, needs(operator).copy())
        for step in [operator] if unseen is None else [*unseen, operator]:
            reached[self.task.adds.row(step)] = True
        return reached

    def waste(self, now: Forecast, steps: int, cost: float) -> np.ndarray:
        """How much dearer a prefix has made each goal, in mean action costs. Relaxed plans stand in if search fails."""
        at_first = np.nan_to_num(self.first_forecast.steps_left)  # Infinity minus infinity would be NaN.
        waste = steps + now.steps_left - at_first
        for number, samples in enumerate(self._samples):
            if samples.least_cost is not None and np.isfinite(waste[number]):
                to_go = self._cached_cost_to_go(np.packbits(now.state).tobytes(), number)
                waste[number] = waste[number] if to_go is None else cost + to_go - samples.least_cost
        return waste.clip(min=0)

    def _cost_to_go(self, packed_state: bytes, number: int) -> float | None:
        state = np.unpackbits(np.frombuffer(packed_state, np.uint8), count=len(self.task.facts)).astype(bool)
        rng = seeding.stream(self._seed, "replanning", packed_state.hex(), self._goals[number].tolist())
        plans = [self.planner.search(state, self._goals[number], strategy, rng)[0] for strategy in _REPLANNING]
        return min((self.planner.step_costs[plan].sum() for plan in plans if plan is not None), default=None)


class PlanFilter:
    """Follows one view."""

    def __init__(self, model: PlanModel) -> None:
        self._model = model
        self._times_seen: Counter[int] = Counter()
        self._plan_weights, self._unseen_steps = model.weights, model.lengths
        self._gaps_forecast = model.first_forecast  # Made from all facts that have probably held at some time.
        # Made from the state after the observed actions. None once one of them could not be taken.
        self._prefix_forecast: Forecast | None = model.first_forecast
        self._prefix_cost = 0.0
        self._log_with_gaps, self._log_whole_prefix = np.zeros((2, len(model.log_prior)))

    def observe(self, action: int) -> None:
        model, task = self._model, self._model.task
        operators, occurrences = np.flatnonzero(task.action_of == action), model.occurrences(action)
        unseen = np.maximum(occurrences - self._times_seen[action], 0)
        chance_by_plan = unseen / np.maximum(self._unseen_steps, 1)
        as_any_step = model.sum_by_goal(model.weights * occurrences / np.maximum(model.lengths, 1))
        as_unseen_step = model.sum_by_goal(self._plan_weights * chance_by_plan)

        def chance(hypothesis: Hypothesis, expected: Forecast) -> np.ndarray:
            by_samples = hypothesis.any_step * as_any_step + hypothesis.unseen_step * as_unseen_step
            by_relaxed_plans = hypothesis.relaxed_step * expected.chances[:, operators].sum(axis=1)
            return by_samples + by_relaxed_plans + hypothesis.uniform / len(task.vocabulary)

        with_gaps = chance(_WITH_GAPS, self._gaps_forecast)
        self._log_with_gaps += np.log(with_gaps)
        weights = self._plan_weights * (chance_by_plan + _SWITCH_ODDS * with_gaps[model.goal_of_plan])
        self._plan_weights = weights / model.sum_by_goal(weights)[model.goal_of_plan]
        self._times_seen[action] += 1
        self._unseen_steps = self._unseen_steps - (unseen > 0)
        self._gaps_forecast = model.forecast(model.reached_after(self._gaps_forecast.state, operators))

        before = self._prefix_forecast
        if before is None or (operator := task.operator_for(before.state, action)) is None:
            self._prefix_forecast = None
        else:
            self._log_whole_prefix += np.log(chance(_WHOLE_PREFIX, before))
            self._prefix_cost += model.planner.step_costs[operator]
            self._prefix_forecast = model.forecast(task.state_after(before.state, [operator]))

    def logits(self) -> np.ndarray:
        """The log posterior of each goal, up to a constant. Before the first action all goals tie."""
        steps = self._times_seen.total()
        if not steps:
            return np.zeros(len(self._model.log_prior))
        likelihood = self._log_with_gaps + _log_prior_and_ending(_WITH_GAPS, self._gaps_forecast)
        if self._prefix_forecast is not None:
            as_prefix = self._log_whole_prefix + _log_prior_and_ending(_WHOLE_PREFIX, self._prefix_forecast)
            as_prefix -= _WASTE_POWER * np.log1p(self._model.waste(self._prefix_forecast, steps, self._prefix_cost))
            likelihood = np.logaddexp(likelihood, as_prefix)
        return self._model.log_prior + likelihood * _EVIDENCE_SHARE * steps ** (_EVIDENCE_POWER - 1)


def _log_prior_and_ending(hypothesis: Hypothesis, expected: Forecast) -> np.ndarray:
    return np.log(hypothesis.prior_odds) - hypothesis.stop_power * np.log1p(expected.steps_left / _STOP_SCALE)
