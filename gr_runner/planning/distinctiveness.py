"""Worst-case distinctiveness (Keren, Gal and Karpas, 2014), on any graph with a field for each goal.

A node lies on a shortest path to a goal if its distance from the start and its distance to the goal add up to the
start's distance to the goal. The measure is the greatest distance from the start of a node that does so for two goals.
"""

import functools
import itertools
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

TIE = 1e-6
"""Costs that differ by less are equal. Sums of 1 and √2 cannot truly be so close with under 300,000 diagonal moves."""

_MOST_NODES_TIMES_SEARCHES = 2**25  # That is 128 searches on a map of 512 × 512 cells, or about ten seconds.


class Start(NamedTuple):
    """A node at which episodes begin, and the numbers of the goals that they choose among."""

    node: int
    goals: tuple[int, ...]


def worst_case_distinctiveness(forward: "csr_array", fields: np.ndarray, starts: Iterable[Start]) -> float | None:
    """The worst over the starts, or None if that takes too many searches. `fields` is (goals, nodes)."""
    from scipy.sparse.csgraph import dijkstra

    def reachable(start: Start) -> tuple[np.ndarray, np.ndarray]:
        """The start's goals that have a path, from the farthest down, and their distances."""
        goals = np.array(start.goals)
        goals = goals[np.isfinite(fields[goals, start.node])]
        goals = goals[np.argsort(-fields[goals, start.node])]
        return goals, fields[goals, start.node]

    @functools.cache
    def least_sum(one: int, other: int) -> float:
        return float((fields[one] + fields[other]).min())

    def pair_bound(node: int, one: int, other: int) -> float:
        """Where the paths to two goals part, at least `least_sum` of their two lengths must remain."""
        return float(fields[one, node] + fields[other, node] - least_sum(one, other)) / 2

    # No shared path is longer than the way to the second farthest goal. The starts for which that way is longest go
    # first, so that most of the others can be ruled out without a search.
    bounds = {start: costs[1] for start in starts if len(costs := reachable(start)[1]) > 1}
    worst, searches = 0.0, 0
    for start in sorted(bounds, key=lambda start: (-bounds[start], start)):
        goals, costs = reachable(start)
        far_goals = goals[costs > worst + TIE].tolist()
        if not any(pair_bound(start.node, *pair) > worst + TIE for pair in itertools.combinations(far_goals, 2)):
            continue
        if (searches := searches + 1) * fields.shape[1] > _MOST_NODES_TIMES_SEARCHES:
            return None
        spent = dijkstra(forward, indices=start.node, limit=bounds[start] + TIE)
        nodes = np.flatnonzero((spent > worst) & np.isfinite(spent))
        goals_ahead = sum(spent[nodes] + fields[goal, nodes] < fields[goal, start.node] + TIE for goal in far_goals)
        worst = float(spent[nodes].max(initial=worst, where=goals_ahead > 1))
    return worst
