"""Finds plans and relaxed plans that vary from call to call. Budgets count nodes, so a seed fixes the result."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gr_runner.planning.pddl.mutexes import compatible_facts, goal_order
from gr_runner.planning.pddl.operators import Operators, needed_steps, transposed
from gr_runner.planning.pddl.relaxation import relaxed_plan
from gr_runner.planning.pddl.search import Guidance, optimal_astar, weighted_astar
from gr_runner.planning.pddl.task import Task

# On a large task the budgets shrink, to keep one search within about ten seconds and its states within 100 MB.
_MOST_NODES_TIMES_SIZE = 2 * 10**9
_MOST_NODES_TIMES_FACTS = 10**8
_MOST_OPTIMAL_NODES = 500_000


class Strategy(NamedTuple):
    """One way to search. `Guidance` explains the weight and the penalty."""

    weight: float
    stale_penalty: float
    nodes: int
    nodes_per_fact: int | None = None  # If given, the goal's facts are achieved one after another.
    ignores_costs: bool = False


CAREFUL = Strategy(weight=1.5, stale_penalty=2.0, nodes=500)
GREEDY = Strategy(weight=3.0, stale_penalty=2.0, nodes=1000, ignores_costs=True)
FACT_BY_FACT = Strategy(weight=5.0, stale_penalty=10.0, nodes=5000, nodes_per_fact=500)
LAST_RESORTS = (
    Strategy(weight=5.0, stale_penalty=10.0, nodes=20_000, nodes_per_fact=4000, ignores_costs=True),
    Strategy(weight=20.0, stale_penalty=20.0, nodes=50_000, ignores_costs=True),
)


class Planner:
    """What all searches in one task share. `planner_of` keeps one for each task."""

    def __init__(self, task: Task) -> None:
        self.operators, self.added_by = Operators.of(task), transposed(task.adds, len(task.facts))
        self._task, self.step_costs = task, task.step_costs
        self.size = len(task.facts) + len(task.preconditions.values) + len(task.adds.values) + 1
        """A measure of the work that one node takes."""
        self._compatible = compatible_facts(self.operators, task.initial)
        self._most_nodes = min(_MOST_NODES_TIMES_SIZE // self.size, _MOST_NODES_TIMES_FACTS // (len(task.facts) + 1))
        self._goal_order = lru_cache(maxsize=256)(
            lambda goal: goal_order(self.operators, self.added_by, self._compatible, np.array(goal, np.int32))
        )

    def is_possible(self, goal: np.ndarray) -> bool:
        """False if two of the goal's facts can never hold together. True is no proof that a plan exists."""
        return bool(self._compatible[goal[:, None], goal].all())

    def relaxed_plan(self, state: np.ndarray, goal: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
        """The operators of a random relaxed plan, in no particular order. None if there is none."""
        return relaxed_plan(self.operators, with_noise(self.step_costs, rng), state.copy(), goal)

    def random_plan(
        self, state: np.ndarray, goal: np.ndarray, rng: np.random.Generator, weight: float, tries: int | None = None
    ) -> list[int] | None:
        """The operators of a random plan from a reachable state, or None if none is found within the budget.

        A `weight` of 1 gives plans that are nearly the cheapest, and a higher one gives looser plans sooner. If that
        search runs out of nodes, greedier ones take over, up to `tries` searches in all.
        """
        if not self.is_possible(goal):
            return None
        first = CAREFUL._replace(weight=float(weight), nodes=GREEDY.nodes)
        for strategy in (first, GREEDY._replace(ignores_costs=False), FACT_BY_FACT, *LAST_RESORTS)[:tries]:
            if (plan := self.search(state, goal, strategy, rng)[0]) is not None:
                return plan.tolist()
        return None

    def optimal_plan(
        self, state: np.ndarray, goal: np.ndarray, rng: np.random.Generator, most_work: int
    ) -> list[int] | None:
        """A cheapest plan, or None if none is found in `most_work` nodes × `size`. `rng` breaks ties."""
        start, goal = np.array(state, bool), np.array(goal, np.int32)
        if not self.is_possible(goal):
            return None
        most_nodes = min(_MOST_OPTIMAL_NODES, 1 + most_work // self.size)
        costs, keys = self._task.costs.astype(np.int64), rng.integers(2**63, size=len(start))
        plan = optimal_astar(self.operators, self.added_by, costs, start, goal, keys, most_nodes)
        # A cheapest plan may still hold free steps that serve no purpose.
        return None if plan is None else plan[needed_steps(self.operators, start, goal, plan)].tolist()

    def search(
        self, start: np.ndarray, goal: np.ndarray, strategy: Strategy, rng: np.random.Generator
    ) -> tuple[np.ndarray | None, int]:
        """Returns a random plan without needless steps, or None if none was found, and the nodes that were spent."""
        order = self._goal_order(tuple(goal.tolist()))
        agenda = np.argsort(order.sum(axis=0) + rng.random(len(goal)))  # A fact follows those that should precede it.
        goal, order = goal[agenda], order[agenda[:, None], agenda]
        costs = np.ones_like(self.step_costs) if strategy.ignores_costs else self.step_costs
        keys = rng.integers(2**63, size=len(start))
        guidance = Guidance(strategy.weight, strategy.stale_penalty, costs, with_noise(costs, rng), keys, order)
        budget = nodes_left = min(strategy.nodes, self._most_nodes)
        state, parts = start.copy(), [np.empty(0, np.int32)]
        while not state[goal].all():
            for due in _next_subgoals(state[goal], strategy):
                most_nodes = min(nodes_left, strategy.nodes_per_fact or nodes_left)
                part, nodes = weighted_astar(self.operators, state, goal[due], guidance, most_nodes)
                nodes_left -= nodes
                if part is not None:
                    break
            else:
                return None, budget - nodes_left
            parts.append(part)
            state = self._task.state_after(state, part.tolist())
        plan = np.concatenate(parts)
        return plan[needed_steps(self.operators, start.copy(), goal, plan)], budget - nodes_left


def _next_subgoals(holds: np.ndarray, strategy: Strategy) -> list[slice]:
    """The parts of the ordered goal to search for next. The second is tried if the search for the first fails."""
    if strategy.nodes_per_fact is None:
        return [slice(None)]
    lacking = int(holds.argmin())
    # The facts achieved so far may stand in the way, like a tower on a block that is needed. They are then given up.
    return [slice(lacking + 1), slice(lacking, lacking + 1)] if lacking else [slice(1)]


@lru_cache(maxsize=4)
def planner_of(task: Task) -> Planner:
    return Planner(task)


def with_noise(costs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each cost times a random factor from 1 to 2, so that relaxed plans differ in ways that cost about the same."""
    return costs * (1 + rng.random(len(costs)))
