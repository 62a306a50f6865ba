"""Sends each episode to its recognizer: the only one, or under `data.folds` the one that did not learn from it."""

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
    folds: np.ndarray | None = None  # For each episode, the index of its member.

    @classmethod
    def prepared(cls, plan: RecognizerPlan, dataset: Dataset, folds: int | None, seed: int) -> "FoldRecognizers":
        if folds is None:
            return cls([plan.prepare()])
        fold_of, fold_plans = plan.in_folds(dataset, folds, seed)
        return cls([fold_plan.prepare() for fold_plan in fold_plans], fold_of)

    @property
    def seconds(self) -> dict[str, float]:
        return {name: sum(member.seconds[name] for member in self.members) for name in self.members[0].seconds}

    def split(self, episodes: np.ndarray) -> Iterator[tuple[PreparedRecognizer, np.ndarray]]:
        """Yields each member that answers for some of these episodes, with their indices in `episodes`."""
        folds = np.zeros(len(episodes), int) if self.folds is None else self.folds[episodes]
        for fold in np.unique(folds):
            yield self.members[fold], np.flatnonzero(folds == fold)

    def scores(self, queries: Queries) -> np.ndarray:
        scores = np.empty((len(queries), len(self.members[0].goals)))
        for member, its_rows in self.split(queries.episodes):
            for rows, views in queries.views(its_rows):
                scores[rows] = member.scores(views, queries.allowed(queries.episodes[rows]))
        return scores

    def doubt(self, queries: Queries, scores: np.ndarray) -> np.ndarray:
        doubt = np.empty(len(queries))
        for member, its_rows in self.split(queries.episodes):
            for rows, views in queries.views(its_rows):
                doubt[rows] = member.doubt(views, scores[rows])
        return doubt
