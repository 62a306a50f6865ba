"""All reachable states of a small task, as a graph, with the exact cost from each state to a goal."""

from functools import lru_cache

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from gr_runner.planning.pddl.task import Ragged, Task

# Either limit is reached within about a second. Seven blocks have 66,000 states, 187,000 transitions and 98 operators.
MOST_TRANSITIONS = 250_000
MOST_STATES_TIMES_OPERATORS = 10**7


class StateSpace:
    """State 0 is the initial one. A transition is one operator taken in one state.

    Attributes:
        operators, actions, targets, costs: For each transition, its operator and action, the state that it leads to,
            and its cost in typical steps.
    """

    def __init__(self, task: Task, states: list[int], transitions: list[tuple[int, int, int]]) -> None:
        """A state has a bit for each fact. A transition is (source, operator, target), and they are sorted."""
        self._sources, self.operators, self.targets = np.array(transitions, np.int32).reshape(-1, 3).T.copy()
        self.actions, self.costs = task.action_of[self.operators], task.step_costs[self.operators]
        self._starts = np.searchsorted(self._sources, np.arange(len(states) + 1)).astype(np.int32)
        size = len(task.facts) // 8 + 1
        packed = b"".join(state.to_bytes(size, "little") for state in states)
        self._bits = np.frombuffer(packed, np.uint8).reshape(-1, size)
        self._forward = self.graph(self.costs)

    def __len__(self) -> int:
        return len(self._bits)

    def graph(self, costs: np.ndarray) -> csr_array:
        """The transitions as edges with these costs."""
        # Building the graph from coordinates would add up the costs of transitions between the same two states.
        return csr_array((costs.astype(np.float64), self.targets, self._starts), shape=(len(self), len(self)))

    def leaving(self, state: int) -> slice:
        """The transitions from a state."""
        return slice(self._starts[state], self._starts[state + 1])

    def missing(self, facts: np.ndarray) -> np.ndarray:
        """How many of these facts each state lacks."""
        return np.asarray(len(facts) - (self._bits[:, facts // 8] >> (facts % 8) & 1).sum(axis=1))

    def costs_to_go(self, facts: np.ndarray, graph: csr_array | None = None) -> np.ndarray:
        """The cost of a cheapest plan from each state to these facts, in typical steps or else by the costs of `graph`.

        It is infinite where there is no plan.
        """
        backward = (self._forward if graph is None else graph).T.tocsr()
        return np.asarray(dijkstra(backward, indices=np.flatnonzero(self.missing(facts) == 0), min_only=True))

    def best_step(self, values: np.ndarray) -> np.ndarray:
        """For each state, the least sum of a transition's cost and its target's value. Infinite without transitions."""
        least = np.full(len(values), np.inf)
        np.minimum.at(least, self._sources, self.costs + values[self.targets])
        return least

    def way_to(self, state: int, action: int) -> list[int]:
        """The actions of a cheapest way from `state` to a state where `action` applies. Empty if there is none."""
        costs, predecessors = dijkstra(self._forward, indices=state, return_predecessors=True)
        ends, way = self._sources[self.actions == action], []
        here = ends[costs[ends].argmin()] if len(ends) else state
        while (before := predecessors[here]) >= 0:
            leaving = self.leaving(before)
            cheapest = np.where(self.targets[leaving] == here, self.costs[leaving], np.inf).argmin()
            way.append(int(self.actions[leaving][cheapest]))
            here = before
        return way[::-1]


@lru_cache(maxsize=4)
def state_space(task: Task) -> StateSpace | None:
    """None if the task is too large."""
    if len(task.facts) * len(task.costs) > MOST_STATES_TIMES_OPERATORS:  # Its operators alone would fill the memory.
        return None
    needs, adds, deletes = (_as_bits(table) for table in (task.preconditions, task.adds, task.deletes))
    states = [sum(1 << fact for fact in np.flatnonzero(task.initial).tolist())]
    numbers, transitions = {states[0]: 0}, []
    for source, state in enumerate(states):  # The list grows as new states are found.
        for operator in [operator for operator, needed in enumerate(needs) if needed & state == needed]:
            successor = state & ~deletes[operator] | adds[operator]
            if successor not in numbers:
                numbers[successor] = len(states)
                states.append(successor)
            transitions.append((source, operator, numbers[successor]))
        if len(transitions) > MOST_TRANSITIONS or len(states) * len(needs) > MOST_STATES_TIMES_OPERATORS:
            return None
    return StateSpace(task, states, transitions)


def _as_bits(table: Ragged) -> list[int]:
    return [sum(1 << fact for fact in table.row(index).tolist()) for index in range(len(table.starts) - 1)]
