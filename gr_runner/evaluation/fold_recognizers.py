"""Which recognizer answers for which episode: one for all, or under `data.folds` the one that never saw it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gr_runner.data.dataset import Dataset
from gr_runner.evaluation.queries import Queries
from gr_runner.recognition.plan import RecognizerPlan
from gr_runner.recognition.prepared import PreparedRecognizer


@dataclass(frozen=True)
class FoldRecognizers:
    members: Sequence[PreparedRecognizer]
    folds: np.ndarray | None = None
    """For each episode, the number of its member."""

    @classmethod
    def prepared(cls, setup: RecognizerPlan, dataset: Dataset, folds: int | None, seed: int) -> "FoldRecognizers":
        if folds is None:
            return cls([setup.prepare()])
        fold_of, setups = setup.in_folds(dataset, folds, seed)
        return cls([each.prepare() for each in setups], fold_of)

    @property
    def seconds(self) -> dict[str, float]:
        return {name: sum(member.seconds[name] for member in self.members) for name in self.members[0].seconds}

    def member_for(self, episode: int) -> PreparedRecognizer:
        return self.members[0 if self.folds is None else self.folds[episode]]

    def shares(self, episodes: np.ndarray) -> Iterator[tuple[PreparedRecognizer, np.ndarray]]:
        """Each member that has some of these episodes, with their positions."""
        folds = np.zeros(len(episodes), int) if self.folds is None else self.folds[episodes]
        for fold in np.unique(folds):
            yield self.members[fold], np.flatnonzero(folds == fold)

    def scores(self, queries: Queries) -> np.ndarray:
        scores = np.empty((len(queries), len(self.members[0].goals)))
        for member, share in self.shares(queries.episodes):
            for rows, views in queries.views(share):
                scores[rows] = member.scores(views, queries.allowed(queries.episodes[rows]))
        return scores

    def doubt(self, queries: Queries, scores: np.ndarray) -> np.ndarray:
        doubt = np.empty(len(queries))
        for member, share in self.shares(queries.episodes):
            for rows, views in queries.views(share):
                doubt[rows] = member.doubt(views, scores[rows])
        return doubt
