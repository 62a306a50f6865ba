"""The planner and the indirect actors in a planning task. They follow plans, and plan anew when noise interferes.

Each is a generator of decisions. When it is resumed, the episode loop has executed an action, perhaps another one.
"""

import bisect
import functools
import math
from collections.abc import Callable, Generator, Iterator

import numpy as np

from gr_runner.actors.protocol import Briefing, DeadEndError, Decide, Decision
from gr_runner.errors import ConfigError, shortened
from gr_runner.planning.pddl import varied_plans
from gr_runner.planning.pddl.syntax import facts_of
from gr_runner.planning.pddl.task import Task
from gr_runner.planning.pddl.varied_plans import KnownPlan, Plan, Search, cost_of
from gr_runner.types import Goal

_MOST_WAYPOINTS = 256  # Where few facts can be changed, a detour ends after trying this many, short of its stretch.
_LOOSEST = 2  # A plan is searched for again if it costs over this many times as much as the known plan.
_SHARE_SHUFFLED = 0.5  # The other episodes keep the search's order, which tends to finish one thing before the next.


def required_plan(task: Task, goal: str) -> KnownPlan:
    """Raises ConfigError for a goal toward which no episode can be played."""
    for fact in facts_of(goal):
        if task.goal_facts(fact) is None:
            raise ConfigError(
                f"The goal {shortened(goal, 200)} is unreachable, since no action can make {fact} true. Correct it, "
                "or leave it out."
            )
    plan = varied_plans.known_plan(task, goal)
    if plan is None:
        raise ConfigError(
            f"The planner finds no plan for the goal {shortened(goal, 200)}. The goal is unreachable, or too hard to "
            "search for. Correct it, or leave it out."
        )
    if not plan.operators:
        raise ConfigError(f"The goal {shortened(goal, 200)} holds at the start, so it has no episodes. Leave it out.")
    return plan


def as_decide(decisions: Iterator[Decision]) -> Decide:
    return lambda state: next(decisions)


class QuickPlanner:
    """The planner without its optimal search, which can take ten times as long as all its others together."""

    def start(self, briefing: Briefing) -> Decide:
        return as_decide(PlanFollower(briefing).direct(bound=None, is_quick=True))


class PlanFollower:
    """Plays one attempt. It works out the state from the executed actions, since the simulator shows none."""

    def __init__(self, briefing: Briefing) -> None:
        task = briefing.domain.planning_task()
        assert task is not None
        self._briefing, self._rng, self._task = briefing, briefing.rng, task
        self._known, self._goal = required_plan(task, str(briefing.goal)), self._facts_of(briefing.goal)
        self._known_cost = cost_of(task, self._known.operators)
        self._state, self._spent = task.initial, 0
        self._was_overruled = False  # Whether noise replaced the latest action.
        self._plans_to_goal: dict[bytes, Plan | None] = {}

    @property
    def _most_cost(self) -> int:
        """The most that a plan from here should cost. All that was spent may have led away from the goal."""
        return _LOOSEST * self._known_cost + self._spent

    def direct(self, bound: float | None, is_quick: bool = False) -> Iterator[Decision]:
        searches: list[Search] = [varied_plans.careful_plan, varied_plans.greedy_plan, varied_plans.fact_by_fact_plan]
        if self._known.is_optimal and not is_quick:
            searches.append(varied_plans.optimal_plan)
        search = searches[self._rng.integers(len(searches))]

        def new_plan() -> Plan | None:
            if self._was_overruled and search is varied_plans.optimal_plan and bound is None:
                # Noise often overrules several steps in a row, so the costly search waits until one step succeeds.
                return (self._careful_plan() or [])[:1]
            plan = self._searched(search)
            if plan and bound is not None:
                return varied_plans.within_bound(self._task, self._state, str(self._briefing.goal), plan, bound)
            return plan

        return self._finish(new_plan)

    def with_detour(self, stretch: float) -> Iterator[Decision]:
        """Heads for random facts, and turns once the whole episode will cost `stretch` times the known plan."""
        wanted = stretch * self._known_cost
        for _ in range(_MOST_WAYPOINTS):
            if self._cost_if_turning([], wanted) >= wanted:
                break
            waypoint = self._rng.integers(len(self._task.facts), size=1, dtype=np.int32)
            yield from self._head_for(waypoint, varied_plans.greedy_plan, cost_at_turn=wanted)
        yield from self._finish(self._careful_plan)

    def with_decoy(self, share: float, wants_decoy: bool) -> Iterator[Decision]:
        """The decoy is the first of the other candidates, in a random order, toward which a step can be taken."""
        others = self._briefing.others
        for decoy in [others[index] for index in self._rng.permutation(len(others))]:
            steps_short = (1 - share) * len(required_plan(self._task, str(decoy)).operators)
            decisions = self._head_for(self._facts_of(decoy), varied_plans.careful_plan, steps_short=steps_short)
            yield from (decision._replace(goal=decoy if wants_decoy else None) for decision in decisions)
            if self._briefing.executed:
                break
        yield from self.direct(bound=None)

    def _finish(self, new_plan: Callable[[], Plan | None]) -> Iterator[Decision]:
        """Follows one plan after another. The episode loop stops asking once the goal holds."""
        is_shuffled = self._rng.random() < _SHARE_SHUFFLED and not self._briefing.deterministic
        while plan := new_plan():
            yield from self._follow(varied_plans.shuffled(self._task, plan, self._rng) if is_shuffled else plan)
        raise DeadEndError

    def _head_for(
        self, target: np.ndarray, search: Search, steps_short: float = 0, cost_at_turn: float = math.inf
    ) -> Iterator[Decision]:
        """Stops `steps_short` of the target, or once the episode would cost `cost_at_turn` if the actor turned.

        It also stops before a step that would end the episode at its goal, or would leave no plan for that goal.
        """
        while plan := search(self._task, self._state, target, self._rng):
            steps = plan[: max(0, math.ceil(len(plan) - steps_short))]
            if (yield from self._follow(self._until_turn(steps, cost_at_turn))):
                return

    def _until_turn(self, steps: Plan, cost_at_turn: float) -> Plan:
        """The steps to take before turning. A search from each would be slow, so the turn is found by bisection."""
        state = self._state
        for count, operator in enumerate(steps):
            if (state := self._task.state_after(state, [operator]))[self._goal].all():
                steps = steps[:count]
                break
        cost_after = functools.partial(self._cost_if_turning, cost_at_turn=cost_at_turn)
        if cost_after(steps) < cost_at_turn:
            return steps
        count = bisect.bisect_left(range(len(steps)), cost_at_turn, key=lambda count: cost_after(steps[:count]))
        return steps[: count if cost_after(steps[:count]) < math.inf else max(0, count - 1)]

    def _follow(self, plan: Plan) -> Generator[Decision, None, bool]:
        """Returns whether the whole plan was executed. It stops at the first action that noise replaces."""
        for operator in plan:
            yield Decision(int(self._task.action_of[operator]))
            executed = self._task.operator_for(self._state, int(self._briefing.executed[-1]))
            if executed is None:  # A wrapper has changed an earlier action, so the simulator is in another state.
                raise DeadEndError
            self._state = self._task.state_after(self._state, [executed])
            self._spent += int(self._task.costs[executed])
            self._was_overruled = executed != operator
            if self._was_overruled:
                return False
        return True

    def _searched(self, search: Search) -> Plan | None:
        """The search's plan, or a better one if that search fails or finds a very loose plan."""
        if self._briefing.deterministic:
            return self._known_plan_from(self._state) or self._careful_plan()
        plan = search(self._task, self._state, self._goal, self._rng)
        return plan if plan and cost_of(self._task, plan) <= self._most_cost else self._careful_plan()

    def _careful_plan(self) -> Plan | None:
        return self._plan_to_goal(self._state, enough=self._most_cost)

    def _cost_if_turning(self, steps: Plan, cost_at_turn: float) -> float:
        """The whole episode's cost if the actor took these steps and then made for its goal."""
        spent = self._spent + cost_of(self._task, steps)
        plan = self._plan_to_goal(self._task.state_after(self._state, steps), enough=cost_at_turn - spent - 1)
        return math.inf if plan is None else spent + cost_of(self._task, plan)

    def _plan_to_goal(self, state: np.ndarray, enough: float) -> Plan | None:
        """Any plan that costs at most `enough` will do. It is kept, so that a detour ends with the plan it measured."""
        if (key := state.tobytes()) not in self._plans_to_goal:
            plan = varied_plans.cheapest_of_several(self._task, state, self._goal, self._rng, enough)
            self._plans_to_goal[key] = plan or self._known_plan_from(state)
        return self._plans_to_goal[key]

    def _known_plan_from(self, state: np.ndarray) -> Plan | None:
        """A random search may fail where an earlier one did not, but an episode always has a plan to begin with."""
        return self._known.operators if np.array_equal(state, self._task.initial) else None

    def _facts_of(self, goal: Goal) -> np.ndarray:
        facts = self._task.goal_facts(str(goal))
        assert facts is not None, "required_plan has accepted the goal"
        return facts
