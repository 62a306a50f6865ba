"""`landmarks`, after Pereira, Oren and Meneguzzi (AAAI 2017): the share of a goal's landmarks that were achieved."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

import numpy as np

from gr_runner.config.base import Probability
from gr_runner.recognition.context import Context
from gr_runner.recognition.symbolic.base import SymbolicRecognizer
from gr_runner.types import Goal

_ROUNDING_ERROR = 1e-9  # A share that lies exactly at the threshold must tie, however its sum was rounded.


class Landmarks(SymbolicRecognizer):
    """A landmark is a set of facts that hold together on the way to a goal.

    A landmark is achieved if it holds at the start, if it lies within the preconditions and add effects of one observed
    action, or if it is ordered before an achieved landmark of the same goal.
    """

    heuristic: Literal["completion", "uniqueness"]
    """`completion` is the mean, over the goal's facts, of the achieved share of that fact's landmarks. `uniqueness` is
    the achieved share of all the goal's landmarks, each weighing 1 / the number of candidates that have it."""
    threshold: Probability
    """Goals whose share is at most this far below the best tie with the best."""

    _landmarks: list[frozenset[int]]  # Of all goals. The summary says whether each goal has achieved each.
    _weights: np.ndarray  # (goals, landmarks). A goal's weights sum to 1, and are 0 for the landmarks of others.
    _places_up_to: list[list[int]]  # For each landmark, its own place in `_landmarks` and those of the ones before it.
    _is_solvable: np.ndarray
    _initial_summary: np.ndarray

    def adapt(self, context: Context, goals: Sequence[Goal]) -> None:
        from gr_runner.recognition.symbolic.planning_graph import PlanningGraph

        super().adapt(context, goals)
        graph = PlanningGraph(self._task)
        by_goal = [[graph.landmarks_up_to(frozenset([fact])) for fact in goal.tolist()] for goal in self._goal_facts]
        sharers = Counter(landmark for by_fact in by_goal for landmark in set().union(*by_fact))
        self._landmarks = sorted(sharers, key=sorted)
        places = {landmark: place for place, landmark in enumerate(self._landmarks)}
        self._places_up_to = [[places[earlier] for earlier in graph.landmarks_up_to(last)] for last in self._landmarks]
        self._weights = np.zeros((len(by_goal), len(places)))
        for weights, by_fact in zip(self._weights, by_goal, strict=True):
            for of_fact in by_fact:
                for landmark in of_fact:
                    if self.heuristic == "completion":
                        weights[places[landmark]] += 1 / len(of_fact)
                    else:
                        weights[places[landmark]] = 1 / sharers[landmark]
            weights /= weights.sum() or 1
        self._is_solvable = np.array([graph.is_reached[goal].all() for goal in self._goal_facts])
        self._initial_summary = np.zeros(self._weights.shape, bool)
        self._achieve(self._initial_summary, set(np.flatnonzero(self._task.initial).tolist()))

    def new_summary(self) -> np.ndarray:
        return self._initial_summary.copy()

    def add_action(self, summary: np.ndarray, action: int) -> None:
        self._achieve(summary, self._certain_facts(action, self._task.preconditions, self._task.adds))

    def _achieve(self, is_achieved: np.ndarray, facts: set[int]) -> None:
        for place, landmark in enumerate(self._landmarks):
            if landmark <= facts:
                is_achieved[:, self._places_up_to[place]] |= self._weights[:, [place]] > 0

    def score_summary(self, summary: np.ndarray) -> np.ndarray:
        shares = np.where(self._is_solvable, 1 - self._weights.sum(axis=1, where=~summary), -np.inf)
        return np.where(shares >= shares.max() - self.threshold - _ROUNDING_ERROR, shares.max(), shares)
