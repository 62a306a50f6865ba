"""Two searches: weighted A* with the FF heuristic for quick plans, and A* with LM-cut for cheapest plans."""

import heapq
from typing import Any, NamedTuple

import numpy as np

from gr_runner.planning.pddl.compiling import compiled
from gr_runner.planning.pddl.landmark_cut import UNREACHABLE, landmark_cut
from gr_runner.planning.pddl.operators import Operators, all_hold, applicable, apply, row
from gr_runner.planning.pddl.relaxation import relaxed_plan
from gr_runner.planning.pddl.task import Ragged

_MOST_QUEUED = 2_000_000  # At 32 bytes each.
_UNHELPFUL_STEPS = 1.0  # An operator that is not in the relaxed plan is expected to lead a step away from the goal.
_REDO_STEPS = 2.0  # A goal fact that was achieved too early takes a step to undo, and one to achieve again.


class Guidance(NamedTuple):
    """What steers one search. Costs are in units of a typical step."""

    weight: float  # A node's priority is g + weight × h.
    stale_penalty: float  # Added to h for a state whose facts have all been seen at an h as low.
    costs: np.ndarray
    supporter_costs: np.ndarray  # `costs` with noise, so that each search prefers other relaxed plans.
    fact_keys: np.ndarray  # A state's hash is the XOR of these random numbers. The hash also breaks ties.
    goal_order: np.ndarray  # See `mutexes.goal_order`. For one fact, or the first few, the table of all will do.


@compiled
def weighted_astar(
    operators: Operators, start: np.ndarray, goal: np.ndarray, guidance: Guidance, most_nodes: int
) -> tuple[np.ndarray | None, int]:
    """Returns a plan, or None, and the number of nodes that were expanded.

    Evaluation is deferred: a successor is queued under its parent's h, and is only built when its turn comes.
    """
    states = np.empty((most_nodes, len(start)), np.bool_)
    parents, last_operators = np.empty(most_nodes, np.int32), np.empty(most_nodes, np.int32)
    path_costs, lowest_h = np.empty(most_nodes), np.full(len(start), np.inf)
    queue, closed, node = [(0.0, 0, -1, -1)], set(), 0
    while queue and node < most_nodes and len(queue) < _MOST_QUEUED:
        _, key, parent, operator = heapq.heappop(queue)
        if key in closed:
            continue
        closed.add(key)
        state, source = states[node], start if parent < 0 else states[parent]
        for fact in range(len(state)):
            state[fact] = source[fact]
        parents[node], last_operators[node], path_costs[node] = parent, operator, 0.0
        if parent >= 0:
            apply(operators, operator, state)
            path_costs[node] = path_costs[parent] + guidance.costs[operator]
        if all_hold(goal, state):
            return _path_to(node, parents, last_operators), node + 1
        for estimate, operator in _successor_estimates(operators, state, goal, guidance, lowest_h):
            next_key = key ^ _key_change(operators, operator, state, guidance.fact_keys)
            if next_key not in closed:
                priority = path_costs[node] + guidance.costs[operator] + guidance.weight * estimate
                heapq.heappush(queue, (priority, next_key, node, operator))
        node += 1
    return None, node


@compiled
def _successor_estimates(
    operators: Operators, state: np.ndarray, goal: np.ndarray, guidance: Guidance, lowest_h: np.ndarray
) -> list[tuple[float, int]]:
    """Each applicable operator, after a guess at the h of the state that it leads to. A dead end has none."""
    estimates: list[tuple[float, Any]] = [(0.0, 0) for _ in range(0)]  # An empty list whose type Numba can tell.
    plan = relaxed_plan(operators, guidance.supporter_costs, state, goal)
    if plan is None:
        return estimates
    h = _REDO_STEPS * _count_premature(state, goal, guidance.goal_order)
    is_helpful = np.zeros(len(guidance.costs), np.bool_)
    for operator in plan:
        h += guidance.costs[operator]
        is_helpful[operator] = True
    if not _record_novelty(state, h, lowest_h):
        h += guidance.stale_penalty
    for operator in applicable(operators, state):
        change = -guidance.costs[operator] if is_helpful[operator] else _UNHELPFUL_STEPS
        estimates.append((h + change, np.int64(operator)))
    return estimates


@compiled
def _count_premature(state: np.ndarray, goal: np.ndarray, goal_order: np.ndarray) -> int:
    """How many goal facts hold although one that should come before them does not."""
    count = 0
    for later in range(len(goal)):
        if state[goal[later]]:
            for earlier in range(len(goal)):
                if goal_order[earlier, later] and not state[goal[earlier]]:
                    count += 1
                    break
    return count


@compiled
def _record_novelty(state: np.ndarray, h: float, lowest_h: np.ndarray) -> bool:
    """Whether some fact of the state has never held at so low an h (Katz and others, 2017). Updates `lowest_h`."""
    is_novel = False
    for fact in range(len(state)):
        if state[fact] and h < lowest_h[fact]:
            lowest_h[fact], is_novel = h, True
    return is_novel


@compiled
def optimal_astar(
    operators: Operators,
    added_by: Ragged,
    costs: np.ndarray,
    start: np.ndarray,
    goal: np.ndarray,
    fact_keys: np.ndarray,
    most_nodes: int,
) -> np.ndarray | None:
    """Returns a cheapest plan, or None if there is none or the nodes run out.

    A state's cuts that lack an operator still hold after that operator. So a successor is queued under the bound that
    those cuts give, and is only built and evaluated when its turn comes. Ties go to the costlier path, which is nearer
    the goal, and then to the lower hash, which is the XOR of the random `fact_keys` of the facts that have changed.
    """
    states = np.empty((most_nodes, len(start)), np.bool_)
    parents, last_operators = np.empty(most_nodes, np.int32), np.empty(most_nodes, np.int32)
    queue, least_costs, node = [(0, 0, 0, -1, -1)], {0: UNREACHABLE}, 0
    while queue and node < most_nodes and len(queue) < _MOST_QUEUED:
        _, negated_cost, key, parent, operator = heapq.heappop(queue)
        cost = -negated_cost
        if cost >= least_costs.get(key, UNREACHABLE):  # LM-cut is not consistent, so a cheaper path reopens a state.
            continue
        least_costs[key], parents[node], last_operators[node] = cost, parent, operator
        state, source = states[node], start if parent < 0 else states[parent]
        for fact in range(len(state)):
            state[fact] = source[fact]
        if parent >= 0:
            apply(operators, operator, state)
        if all_hold(goal, state):
            return _path_to(node, parents, last_operators)
        bound, _, unused_costs = landmark_cut(operators, added_by, costs, state, goal)
        if bound != UNREACHABLE:
            for operator in applicable(operators, state).astype(np.int64):
                next_key, next_cost = key ^ _key_change(operators, operator, state, fact_keys), cost + costs[operator]
                if next_cost < least_costs.get(next_key, UNREACHABLE):
                    heapq.heappush(queue, (cost + bound + unused_costs[operator], -next_cost, next_key, node, operator))
        node += 1
    return None


@compiled
def _key_change(operators: Operators, operator: int, state: np.ndarray, fact_keys: np.ndarray) -> int:
    change = 0
    for fact in row(operators.deletes, operator):
        change ^= fact_keys[fact] * state[fact]
    for fact in row(operators.adds, operator):
        change ^= fact_keys[fact] * (not state[fact])
    return change


@compiled
def _path_to(node: int, parents: np.ndarray, last_operators: np.ndarray) -> np.ndarray:
    backward, length = np.empty(node, np.int32), 0
    while parents[node] >= 0:
        backward[length], node = last_operators[node], parents[node]
        length += 1
    return backward[:length][::-1].copy()
