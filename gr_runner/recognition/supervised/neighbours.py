"""`neighbours`: the most similar views of the training episodes vote for their goals.

Each training episode is cut into views of many sizes, and each view is described by a few features (`_features`). Then

    P(g | view) = (1 − smoothing) × g's share of the nearest views' votes + smoothing × g's share of all episodes

The features' weights, the sharpness of the votes and the smoothing are chosen by the log loss on held-out episodes.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field
from scipy.spatial import KDTree

from gr_runner.config.base import Count
from gr_runner.recognition.context import Context
from gr_runner.recognition.supervised.features import StepTable
from gr_runner.recognition.supervised.learner import Learner, TrainingSet
from gr_runner.tools import seeding
from gr_runner.types import Observation, join_views

_CUTS = 12  # Each episode gives this many prefixes, and as many views in the observer's modes.
_LEAST_CUTS = 3
_MOST_VIEWS = 100_000  # To stay below this, each episode gives fewer.
_MOST_TUNING_VIEWS = 2000
_VIEWS_PER_SEARCH = 20_000
_RECENT_START = 2 / 3  # The recent heading is measured from this far through a view.
_WEIGHT_FACTORS = (1 / 3, 3)
_TUNING_ROUNDS = 2
_CLEAR_GAIN = 0.1  # A weight changes only if the log loss falls by this share. Smaller gains are mostly chance.
_SHARPNESSES = (0, 2, 4, 8, 16, 32)
_SMOOTHINGS = (0.003, 0.01, 0.03, 0.1, 0.3, 0.6, 0.8, 0.95)


class _Tuning(NamedTuple):
    weights: np.ndarray  # Of each feature.
    sharpness: float = 16
    smoothing: float = 0.1
    log_loss: float = np.inf


class Neighbours(Learner):
    voters: Annotated[Count, Field(le=1000)]
    """How many of the nearest views vote. Several may come from one episode."""

    _tuning: _Tuning
    _tree: KDTree
    _labels: np.ndarray

    def _features(self, table: StepTable, lasts: np.ndarray) -> list[np.ndarray]:
        """Describes the prefixes that end at the rows `lasts`, on roughly equal scales.

        The features are the last and first positions, the overall and recent headings, the pace, and the rest of the
        last state.
        """
        standardiser, positions, firsts = self._standardiser, table.positions, table.firsts[lasts]
        overall = positions[lasts] - positions[firsts]
        recent = positions[lasts] - positions[firsts + (_RECENT_START * (lasts - firsts)).astype(int)]
        features = [
            positions[lasts],
            positions[firsts] / 2,
            standardiser.heading(overall) / 2,
            standardiser.heading(recent) / 2,
        ]
        if self._uses_pace:
            features.append(standardiser.pace(overall, table.steps[lasts] - table.steps[firsts]) / 2)
        if extras := table.extras.shape[1]:
            features.append(table.extras[lasts] / np.sqrt(extras) / 2)
        return features

    def fit(self, context: Context, training: TrainingSet, held_out: list[np.ndarray]) -> None:
        rng = seeding.stream(self.seed, "neighbours")
        features, episodes = self._cut(context, training.episodes, rng)
        order = rng.permutation(len(episodes))  # Otherwise the first goal would win among equally near views.
        features, episodes = [feature[order] for feature in features], episodes[order]
        self._labels = training.labels[episodes]
        self._tuning = self._tuned(features, [is_held[episodes] for is_held in held_out if is_held.any()])
        self._tree = KDTree(_points(features, self._tuning.weights))

    def _cut(
        self, context: Context, full_views: Sequence[Observation], rng: np.random.Generator
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """Cuts equally many views of all sizes from every episode. Returns their features, and their episodes."""
        cuts = int(np.clip(_MOST_VIEWS // (2 * len(full_views)), _LEAST_CUTS, _CUTS))
        table, episodes = self._standardiser.table(full_views), np.repeat(np.arange(len(full_views)), cuts)
        shares = (np.tile(np.arange(cuts), len(full_views)) + rng.random(len(episodes))) / cuts
        lengths = table.lasts - table.starts + 1
        prefixes = self._features(table, table.starts[episodes] + (shares * lengths[episodes]).astype(int))
        table = self._standardiser.table(
            [context.random_view(full_views[episode], rng) for episode in episodes.tolist()]
        )
        others = self._features(table, table.lasts)
        return [np.vstack(pair) for pair in zip(prefixes, others, strict=True)], np.tile(episodes, 2)

    def _tuned(self, features: list[np.ndarray], splits: list[np.ndarray]) -> _Tuning:
        """Changes one weight at a time, and keeps what clearly lowers the log loss. Each split marks held-out views."""
        best = _Tuning(np.ones(len(features)))
        if not splits:
            return best
        best = self._validated(best.weights, features, splits)
        for _ in range(_TUNING_ROUNDS):
            before = best
            # Only the ratios of the weights matter, so the first feature keeps its weight of 1.
            for feature, factor in itertools.product(range(1, len(features)), _WEIGHT_FACTORS):
                weights = best.weights.copy()
                weights[feature] *= factor
                tried = self._validated(weights, features, splits)
                if tried.log_loss < (1 - _CLEAR_GAIN) * best.log_loss:
                    best = tried
            if best is before:
                break
        return best

    def _validated(self, weights: np.ndarray, features: list[np.ndarray], splits: list[np.ndarray]) -> _Tuning:
        """Finds the sharpness and smoothing with the lowest held-out log loss under these weights."""
        points, labels, shares, priors = _points(features, weights), self._labels, [], []
        for is_held in splits:
            asked = np.flatnonzero(is_held)[: _MOST_TUNING_VIEWS // len(splits)]
            distances, nearest = self._nearest(KDTree(points[~is_held]), points[asked])
            is_right = labels[~is_held][nearest] == labels[asked, None]
            shares.append([(_votes(distances, sharpness) * is_right).sum(axis=1) for sharpness in _SHARPNESSES])
            priors.append(self._prior[labels[asked]])
        prior = np.concatenate(priors)
        tunings = [
            _Tuning(weights, sharpness, smoothing, -np.log((1 - smoothing) * share + smoothing * prior).mean())
            for sharpness, share in zip(_SHARPNESSES, np.hstack(shares), strict=True)
            for smoothing in _SMOOTHINGS
        ]
        return min(tunings, key=lambda tuning: tuning.log_loss)

    def _nearest(self, tree: KDTree, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the voters' distances and indices, each as (points, voters)."""
        return tree.query(points, k=range(1, min(self.voters, tree.n) + 1))

    def posterior(self, observations: Sequence[Observation], every_step: bool) -> np.ndarray:
        table = self._standardiser.table(observations)
        return self._posterior(table, np.arange(len(table.steps)) if every_step else table.lasts)

    def step_scorer(self, observations: Sequence[Observation]) -> Callable[[np.ndarray], np.ndarray]:
        """Returns a function that computes only the given rows of `score_steps`."""
        table = self._standardiser.table(observations)
        return lambda steps: self._posterior(table, steps)[:, self._columns]

    def follow(self) -> Callable[[Observation], np.ndarray]:
        """The features of a prefix need only three of its steps, so an update takes the same time at any length."""
        seen: list[Observation] = []

        def advance(step: Observation) -> np.ndarray:
            seen.append(step)
            three = join_views([seen[0], seen[int(_RECENT_START * (len(seen) - 1))], step])
            return self._posterior(self._standardiser.table([three]), np.array([2]))[0, self._columns]

        return advance

    def _posterior(self, table: StepTable, lasts: np.ndarray) -> np.ndarray:
        points, smoothing = _points(self._features(table, lasts), self._tuning.weights), self._tuning.smoothing
        batches = np.split(points, range(_VIEWS_PER_SEARCH, len(points), _VIEWS_PER_SEARCH))
        shares = np.vstack([self._shares(batch) for batch in batches])
        return (1 - smoothing) * shares + smoothing * self._prior

    def _shares(self, points: np.ndarray) -> np.ndarray:
        """(points, goals): each goal's share of the votes."""
        distances, nearest = self._nearest(self._tree, points)
        goals = len(self._prior)
        ballots = np.arange(len(points))[:, None] * goals + self._labels[nearest]
        votes = _votes(distances, self._tuning.sharpness)
        return np.bincount(ballots.ravel(), votes.ravel(), minlength=len(points) * goals).reshape(-1, goals)


def _points(features: Sequence[np.ndarray], weights: np.ndarray) -> np.ndarray:
    return np.hstack([feature * weight for feature, weight in zip(features, weights, strict=True)])


def _votes(distances: np.ndarray, sharpness: float) -> np.ndarray:
    """Weighs each voter by exp(−sharpness × (its distance / the farthest voter's distance)²), in rows that sum to 1."""
    farthest = distances[:, -1:]
    votes = np.exp(-sharpness * (distances / np.where(farthest > 0, farthest, 1)) ** 2)
    return votes / votes.sum(axis=1, keepdims=True)
