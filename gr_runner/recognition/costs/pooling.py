"""What labelled episodes add to a posterior from shortest paths: the habits of the place, and how far to trust each.

    log P(g) = a × log filter(g) + b × log (neighbours(g) / prior(g)) + log prior(g) + constant

The prior is the goals' share of the episodes. a and b are those that best predict episodes which were held out.
"""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from gr_runner.recognition.context import Context, Example
from gr_runner.recognition.supervised.learner import TrainingSet
from gr_runner.recognition.supervised.neighbours import Neighbours
from gr_runner.tools import seeding
from gr_runner.types import Goal, Observation, canonical

_VOTERS = 100
_FOLDS = 2
_VIEWS_OF_AN_EPISODE, _MOST_VIEWS = 6, 3000
_FILTER_ALONE = np.array([1.0, 0.0])
_PULL = 1.0  # Toward the filter alone, in episodes' worth of log loss: a few labels must not overturn it.
_TINY = 1e-12

Score = Callable[[Sequence[Observation]], np.ndarray]


class Pooling:
    def __init__(self, context: Context, goals: Sequence[Goal], by_the_filter: Score, seed: int) -> None:
        self._goals, self._seed = goals, seed
        self.neighbours = self._learned(context)
        self.prior = self.neighbours.learned_prior
        self._weights = self._fitted(context, by_the_filter)

    def pooled(self, by_the_filter: np.ndarray, by_neighbours: np.ndarray) -> np.ndarray:
        return softmax(_evidence(by_the_filter, by_neighbours, self.prior) @ self._weights + np.log(self.prior), axis=1)

    def _learned(self, context: Context) -> Neighbours:
        neighbours = Neighbours.model_construct(name="inverse_planning", seed=self._seed, voters=_VOTERS)
        neighbours.adapt(context, self._goals)
        return neighbours

    def _fitted(self, context: Context, by_the_filter: Score) -> np.ndarray:
        assert context.training is not None
        lessons = TrainingSet.chosen(context.training, context, self._goals, _FOLDS, self._seed)
        ordered, folds = canonical(self._goals), lessons.folds
        examples = [Example(seen, ordered[label]) for seen, label in zip(lessons.episodes, lessons.labels, strict=True)]
        if folds.max() + 1 < _FOLDS:
            return _FILTER_ALONE
        rng, parts, truths = seeding.stream(self._seed, "pooling"), [], []
        for fold in range(_FOLDS):
            rest = np.flatnonzero(folds != fold)
            of_the_rest = dataclasses.replace(
                context,
                training=[examples[index] for index in rest],
                training_subjects=[lessons.subjects[index] for index in rest],
                training_copies=[lessons.copies[index] for index in rest],
            )
            neighbours = self._learned(of_the_rest)
            held = rng.permutation(np.flatnonzero(folds == fold).repeat(_VIEWS_OF_AN_EPISODE))[: _MOST_VIEWS // _FOLDS]
            views = [context.random_view(examples[index].observation, rng) for index in held]
            parts.append(_evidence(by_the_filter(views), neighbours.score(views), neighbours.learned_prior))
            truths += [self._goals.index(examples[index].goal) for index in held]
        evidence = np.concatenate(parts)

        def loss(weights: np.ndarray) -> float:
            logs = log_softmax(evidence @ weights + np.log(self.prior), axis=1)[np.arange(len(truths)), truths]
            return float(-logs.mean() + _PULL * np.square(weights - _FILTER_ALONE).sum() / len(examples))

        return np.asarray(minimize(loss, _FILTER_ALONE, bounds=[(0, None)] * 2).x).round(3)


def _evidence(by_the_filter: np.ndarray, by_neighbours: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """(views, goals, 2)."""
    return np.log(np.stack([by_the_filter, by_neighbours / prior], axis=-1) + _TINY)
