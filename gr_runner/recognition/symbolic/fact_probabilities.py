"""`fact_probabilities`, after Wilken, Cohausz, Bartelt and Stuckenschmidt (ECAI 2024)."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from gr_runner.config.base import Count
from gr_runner.recognition.context import Context
from gr_runner.recognition.symbolic.base import SymbolicRecognizer
from gr_runner.tools import seeding
from gr_runner.types import Goal


class FactProbabilities(SymbolicRecognizer):
    """Scores how much nearer the observed facts have come to each goal's vector of fact probabilities.

    The vector holds the probability that each fact holds at some point on the way to the goal. The observed facts are
    the initial ones and the add effects of the observed actions. The distance is Euclidean: a fact that was not
    observed is off by its probability, and an observed one is off by 1 if its probability is 0, and otherwise by 0.
    """

    samples: Count
    """How many sets of operators that lead to a goal are drawn to estimate its probabilities."""

    _probabilities: np.ndarray  # (goals, facts)
    _initial_distances: np.ndarray  # Minus infinity for a goal without a relaxed plan.

    def adapt(self, context: Context, goals: Sequence[Goal]) -> None:
        from gr_runner.recognition.symbolic.planning_graph import PlanningGraph

        super().adapt(context, goals)
        task, graph = self._task, PlanningGraph(self._task)
        supporters = {
            fact: graph.sample_supporters(fact, self.samples, seeding.stream(self.seed or 0, task.facts[fact]))
            for fact in {fact for goal in self._goal_facts for fact in goal.tolist()}
        }
        self._probabilities = np.empty((len(self._goal_facts), len(task.facts)))
        for probabilities, goal in zip(self._probabilities, self._goal_facts, strict=True):
            samples = zip(*(supporters[fact] for fact in goal.tolist()), strict=True)
            never_holds = np.where(task.initial, 0.0, 1.0)
            for operator, uses in Counter(op for parts in samples for op in set().union(*parts)).items():
                never_holds[task.adds.row(operator)] *= 1 - uses / self.samples
            probabilities[:] = 1 - never_holds
            probabilities[goal] = 1
        is_solvable = [graph.is_reached[goal].all() for goal in self._goal_facts]
        self._initial_distances = np.where(is_solvable, self._distances(task.initial), -np.inf)

    def new_summary(self) -> np.ndarray:
        return self._task.initial.copy()

    def add_action(self, summary: np.ndarray, action: int) -> None:
        summary[list(self._certain_facts(action, self._task.adds))] = True

    def score_summary(self, summary: np.ndarray) -> np.ndarray:
        return self._initial_distances - self._distances(summary)

    def _distances(self, is_observed: np.ndarray) -> np.ndarray:
        return np.linalg.norm(np.where(is_observed, self._probabilities == 0, self._probabilities), axis=1)
