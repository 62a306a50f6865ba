"""The relaxed planning graph, which applies every applicable operator at once, layer by layer, and deletes nothing."""

from collections import Counter, defaultdict
from functools import cache

import numpy as np

from gr_runner.planning.pddl.plans import planner_of
from gr_runner.planning.pddl.relaxation import relaxed_plan
from gr_runner.planning.pddl.task import Task

Landmark = frozenset[int]
"""Facts that hold together on the way to a goal."""


class PlanningGraph:
    """The graph from a task's initial state. A fact's first achievers add it in the layer where it first appears."""

    def __init__(self, task: Task) -> None:
        self._task, self._first_achievers = task, defaultdict[int, list[int]](list)
        self._landmarks_before = cache(self._find_landmarks_before)
        self.is_reached, is_applied = task.initial.copy(), np.zeros(len(task.costs), bool)
        while layer := [op for op in task.applicable_operators(self.is_reached).tolist() if not is_applied[op]]:
            is_applied[layer], was_reached = True, self.is_reached.copy()
            for operator in layer:
                for fact in task.adds.row(operator).tolist():
                    if not was_reached[fact]:
                        self._first_achievers[fact].append(operator)
                        self.is_reached[fact] = True

    def landmarks_up_to(self, last: Landmark) -> set[Landmark]:
        """`last` and all the landmarks that are ordered before it, by chaining back to the initial state."""
        found, waiting = {last}, [last]
        while waiting:
            earlier = {landmark for fact in waiting.pop() for landmark in self._landmarks_before(fact)} - found
            found |= earlier
            waiting += earlier
        return found

    def _find_landmarks_before(self, fact: int) -> set[Landmark]:
        """For each first achiever of `fact`, those of its preconditions that hold at some point of every way to it."""
        rows = [frozenset(self._task.preconditions.row(op).tolist()) for op in self._first_achievers[fact]]
        needed = {other for other in frozenset().union(*rows) if self._task.initial[other] or self._needs(fact, other)}
        return {preconditions & needed for preconditions in rows if preconditions & needed}

    def _needs(self, fact: int, other: int) -> bool:
        planner = planner_of(self._task)
        costs = planner.step_costs.copy()
        costs[planner.added_by.row(other)] = np.inf
        return relaxed_plan(planner.operators, costs, self._task.initial, np.array([fact], np.int32)) is None

    def sample_supporters(self, fact: int, samples: int, rng: np.random.Generator) -> list[set[int]]:
        """Sets of operators that lead to `fact`. Each chains back through the first achievers used least so far."""
        uses, sets = Counter[int](), []
        for _ in range(samples):
            supporters, supported, waiting = set(), set(), [fact]
            for wanted in waiting:
                if wanted not in supported and (achievers := self._first_achievers[wanted]):
                    chosen = min(rng.permutation(achievers).tolist(), key=uses.__getitem__)
                    supporters.add(chosen)
                    supported.update(self._task.adds.row(chosen).tolist())
                    waiting += self._task.preconditions.row(chosen).tolist()
            uses.update(supporters)
            sets.append(supporters)
        return sets
