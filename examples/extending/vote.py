"""A supervised recognizer from outside the package: the most similar labelled views vote.

gr-runner --config-dir examples/extending env=puck recognizer=vote
"""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from scipy.spatial import KDTree

from gr_runner.recognition.base import AgentRecognizer, Context, Goal, Observation, canonical


class Vote(AgentRecognizer):
    episodes: int  # To simulate for each goal, unless data.train is set.
    views: int  # To cut from each episode.
    voters: int

    gives_probabilities: ClassVar = True

    def check_fit(self, context: Context, goals: Sequence[Goal]) -> None:
        context.require(self.name, "states")

    def adapt(self, context: Context, goals: Sequence[Goal]) -> None:
        self.domain, self.goal_count = context.domain, len(goals)
        rng, features, labels = np.random.default_rng(self.seed), [], []
        ordered = canonical(goals)  # So that the order of `goals` does not change what is drawn.
        for goal, episodes in zip(ordered, self.labelled_episodes(context, ordered, self.episodes), strict=True):
            for episode in episodes * self.views:
                features.append(self.features(context.random_view(episode, rng)))
                labels.append(goals.index(goal))
        self.tree, self.labels = KDTree(features), np.array(labels)

    def features(self, view: Observation) -> np.ndarray:
        """Where it ends, and how it got there from its middle."""
        positions = self.domain.position(view.states)
        return np.concatenate([positions[-1], positions[-1] - positions[len(positions) // 2]])

    def score(self, observations: Sequence[Observation]) -> np.ndarray:
        ranks = range(1, min(self.voters, len(self.labels)) + 1)
        _, nearest = self.tree.query([self.features(view) for view in observations], k=list(ranks))
        votes = np.eye(self.goal_count)[self.labels[nearest]].sum(axis=1) + 0.1  # No goal is ever ruled out.
        return votes / votes.sum(axis=1, keepdims=True)
