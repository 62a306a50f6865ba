"""Combines the posterior of `inverse_planning`'s filter with that of `neighbours`, where there are labelled episodes.

The filter knows shortest paths, and the neighbours know the habits of a place. They form a logarithmic opinion pool:

    log P(g) = a × log filter(g) + b × log (neighbours(g) / prior(g)) + log prior(g) + constant

The prior is each goal's share of the labelled episodes. The weights a and b minimise the log loss on views of held-out
episodes, with a penalty toward a = 1 and b = 0 so that a few labels cannot overturn the filter.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from gr_runner.recognition.candidates import sorted_positions
from gr_runner.recognition.context import Context
from gr_runner.recognition.supervised.learner import TrainingSet
from gr_runner.recognition.supervised.neighbours import Neighbours
from gr_runner.tools import seeding
from gr_runner.types import Goal, Observation

_VOTERS = 100
_FOLDS = 2
_VIEWS_PER_EPISODE, _MOST_VIEWS = 6, 3000
_FILTER_ALONE = np.array([1.0, 0.0])
_PENALTY = 1.0  # The weight of the penalty, in episodes' worth of log loss.
_TINY = 1e-12

Score = Callable[[Sequence[Observation]], np.ndarray]


class OpinionPool:
    def __init__(self, context: Context, goals: Sequence[Goal], filter_score: Score, seed: int) -> None:
        self._context, self._goals, self._seed = context, goals, seed
        training = TrainingSet.of(context.training or (), context, goals)
        self.neighbours = self._fit_neighbours(training)
        self.prior = self.neighbours.learned_prior
        self._weights = self._fit_weights(training, filter_score)

    def posterior(self, by_filter: np.ndarray, by_neighbours: np.ndarray) -> np.ndarray:
        return softmax(_log_opinions(by_filter, by_neighbours, self.prior) @ self._weights + np.log(self.prior), axis=1)

    def _fit_neighbours(self, training: TrainingSet) -> Neighbours:
        neighbours = Neighbours.model_construct(seed=self._seed, voters=_VOTERS)
        neighbours.learn_from(self._context, self._goals, training)
        return neighbours

    def _fit_weights(self, training: TrainingSet, filter_score: Score) -> np.ndarray:
        folds = training.folds(_FOLDS, self._seed)
        if folds.max() + 1 < _FOLDS:
            return _FILTER_ALONE
        rng, parts, labels = seeding.stream(self._seed, "pooling"), [], []
        for fold in range(_FOLDS):
            neighbours = self._fit_neighbours(training.where(folds != fold))
            held = rng.permutation(np.flatnonzero(folds == fold).repeat(_VIEWS_PER_EPISODE))[: _MOST_VIEWS // _FOLDS]
            views = [self._context.random_view(training.episodes[index], rng) for index in held]
            parts.append(_log_opinions(filter_score(views), neighbours.score(views), neighbours.learned_prior))
            labels.append(training.labels[held])
        opinions, truths = np.concatenate(parts), np.argsort(sorted_positions(self._goals))[np.concatenate(labels)]

        def loss(weights: np.ndarray) -> float:
            logs = log_softmax(opinions @ weights + np.log(self.prior), axis=1)[np.arange(len(truths)), truths]
            return float(-logs.mean() + _PENALTY * np.square(weights - _FILTER_ALONE).sum() / len(training.episodes))

        return np.asarray(minimize(loss, _FILTER_ALONE, bounds=[(0, None)] * 2).x).round(3)


def _log_opinions(by_filter: np.ndarray, by_neighbours: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The two terms that a and b weigh, as (views, goals, 2)."""
    return np.log(np.stack([by_filter, by_neighbours / prior], axis=-1) + _TINY)
