"""Plans for an actor to follow. They come from different searches, so that no one planner's habits mark them all.

Each search takes a task, a state, the facts of a goal and a random generator, and returns None if it finds no plan.
"""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.random import Generator

from gr_runner.config.goal_limit import MAX_GOALS
from gr_runner.errors import ConfigError, shortened
from gr_runner.planning.pddl.task import Task

if TYPE_CHECKING:
    from gr_runner.planning.pddl.plans import Planner

Plan = list[int]
"""Operators, in order."""
Search = Callable[[Task, np.ndarray, np.ndarray, Generator], Plan | None]

_GREEDY_WEIGHT = 5
_QUICK_SEARCHES = 2
_QUICK_WORK, _THOROUGH_WORK = 4 * 10**6, 5 * 10**8  # For an optimal search of about half a second, or half a minute.
_PLANS_COMPARED = 4  # A single search sometimes finds a plan that costs many times the optimum.


class KnownPlan(NamedTuple):
    operators: Plan
    is_optimal: bool


def cost_of(task: Task, plan: Plan) -> int:
    return int(task.costs[plan].sum())


def _planner(task: Task) -> "Planner":
    from gr_runner.planning.pddl.plans import planner_of  # Late, because it needs Numba.

    return planner_of(task)


def careful_plan(task: Task, state: np.ndarray, goal: np.ndarray, rng: Generator) -> Plan | None:
    """Begins with A*, and falls back on ever greedier searches where that runs out of nodes."""
    return _planner(task).random_plan(state, goal, rng, weight=1)


def greedy_plan(task: Task, state: np.ndarray, goal: np.ndarray, rng: Generator) -> Plan | None:
    """Gives up early, for a caller that has something else to try."""
    return _planner(task).random_plan(state, goal, rng, _GREEDY_WEIGHT, _QUICK_SEARCHES)


def fact_by_fact_plan(task: Task, state: np.ndarray, goal: np.ndarray, rng: Generator) -> Plan | None:
    """Achieves the goal's facts one after another in a random order, without looking ahead to the later ones."""
    plan: Plan = []
    order = rng.permutation(goal)
    for count in range(1, len(order) + 1):
        if (part := greedy_plan(task, state, order[:count], rng)) is None:
            return None
        plan, state = plan + part, task.state_after(state, part)
    return plan


def optimal_plan(task: Task, state: np.ndarray, goal: np.ndarray, rng: Generator) -> Plan | None:
    return _planner(task).optimal_plan(state, goal, rng, _QUICK_WORK)


def cheapest_of_several(
    task: Task, state: np.ndarray, goal: np.ndarray, rng: Generator, enough: float = 0
) -> Plan | None:
    """The cheapest of a few careful plans. It stops at the first that costs at most `enough`."""
    plans: list[Plan] = []
    while len(plans) < _PLANS_COMPARED and (plan := careful_plan(task, state, goal, rng)) is not None:
        plans.append(plan)
        if cost_of(task, plan) <= enough:
            break
    return min(plans, key=functools.partial(cost_of, task), default=None)


@functools.lru_cache(maxsize=MAX_GOALS)
def known_plan(task: Task, goal: str) -> KnownPlan | None:
    """One fixed plan from the initial state: an optimal one if that is quickly found. None if no plan is found."""
    if (facts := task.goal_facts(goal)) is None:
        return None
    rng = np.random.default_rng(0)
    optimal = optimal_plan(task, task.initial, facts, rng)
    plan = cheapest_of_several(task, task.initial, facts, rng) if optimal is None else optimal
    return None if plan is None else KnownPlan(plan, is_optimal=optimal is not None)


def within_bound(task: Task, state: np.ndarray, goal: str, plan: Plan, bound: float) -> Plan:
    """`plan` if it costs at most `bound` times the optimum from `state`, and otherwise an optimal plan."""
    if (optimal := _proven_plan(task, state.tobytes(), goal)) is None:
        raise ConfigError(
            f"actor.bound needs the cost of an optimal plan for the goal {shortened(goal)}, and the search for one "
            "ran out of nodes. Set actor.bound=null, or use a smaller problem."
        )
    return plan if cost_of(task, plan) <= bound * cost_of(task, optimal) else optimal


@functools.lru_cache(maxsize=1024)
def _proven_plan(task: Task, state: bytes, goal: str) -> Plan | None:
    facts = task.goal_facts(goal)
    assert facts is not None
    return _planner(task).optimal_plan(np.frombuffer(state, bool), facts, np.random.default_rng(0), _THOROUGH_WORK)


def shuffled(task: Task, plan: Plan, rng: Generator) -> Plan:
    """The plan with its independent steps in a random order. It reaches the same state."""
    needs, adds, deletes = (
        [set(rows.row(step).tolist()) for step in plan] for rows in (task.preconditions, task.adds, task.deletes)
    )

    def must_precede(one: int, other: int) -> bool:
        undoes = deletes[one] & (needs[other] | adds[other]) or deletes[other] & (needs[one] | adds[one])
        return bool(undoes or adds[one] & needs[other])

    # Each step waits for a random time after the last of the steps that must precede it.
    times: list[float] = []
    for step in range(len(plan)):
        ready = max((times[earlier] for earlier in range(step) if must_precede(earlier, step)), default=0)
        times.append(ready + rng.exponential())
    return [plan[step] for step in np.argsort(times, kind="stable")]
