"""The goals of the most similar labelled episodes, cut to a like extent.

Each episode is cut into views of many sizes, and a view is summed up by a few traits (see `_traits`). Then

    P(g | view) = (1 − smoothing) × g's share of the nearest views' votes + smoothing × g's share of all episodes

The weight of each trait, the sharpness of the votes and the smoothing are those that best predict held-out episodes.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field
from scipy.spatial import KDTree

from gr_runner.config.base import Count
from gr_runner.recognition.base import Context
from gr_runner.recognition.supervised.learner import Learner, Rows, TrainingSet, Units
from gr_runner.tools import seeding
from gr_runner.types import Observation

_CUTS = 12  # Prefixes of each episode; it gives as many views in the observer's modes.
_LEAST_CUTS = 3
_MOST_VIEWS = 100_000  # Beyond it, each episode gives fewer.
_MOST_TUNING_VIEWS = 2000
_VIEWS_PER_SEARCH = 20_000
_RECENT_START = 2 / 3  # The recent heading is measured from this far through a view.
_WEIGHT_FACTORS = (1 / 3, 3)
_TUNING_ROUNDS = 2
_CLEAR_GAIN = 0.1  # Of the log loss. To follow smaller gains is to follow the accidents of the held-out episodes.
_SHARPNESSES = (0, 2, 4, 8, 16, 32)
_SMOOTHINGS = (0.003, 0.01, 0.03, 0.1, 0.3, 0.6, 0.8, 0.95)


class _Tuning(NamedTuple):
    weights: np.ndarray
    """Of each trait."""
    sharpness: float = 16
    smoothing: float = 0.1
    log_loss: float = np.inf


class Neighbours(Learner):
    voters: Annotated[Count, Field(le=1000)]
    """The nearest views that have a vote. Several may be of one episode."""

    _units: Units
    _knows_pace: bool
    _tuning: _Tuning
    _tree: KDTree
    _labels: np.ndarray

    def _traits(self, rows: Rows, firsts: np.ndarray, lasts: np.ndarray) -> list[np.ndarray]:
        """Of the views that reach from each first row to each last. The starting weights make them about equal."""
        units, positions = self._units, rows.positions
        way = positions[lasts] - positions[firsts]
        recent = positions[lasts] - positions[firsts + (_RECENT_START * (lasts - firsts)).astype(int)]
        traits = [positions[lasts], positions[firsts] / 2, units.heading(way) / 2, units.heading(recent) / 2]
        if self._knows_pace:
            traits.append(units.pace(way, rows.steps[lasts] - rows.steps[firsts]) / 2)
        if extras := rows.extras.shape[1]:
            traits.append(rows.extras[lasts] / np.sqrt(extras) / 2)
        return traits

    def fit(self, context: Context, lessons: TrainingSet) -> None:
        self._units = Units(context.domain, lessons.episodes)
        self._knows_pace = not lessons.is_simulated  # A simulation cannot know how fast the actor goes.
        rng = seeding.stream(self.seed, "neighbours")
        traits, episodes = self._cut(context, lessons.episodes, rng)
        order = rng.permutation(len(episodes))  # Else the first goal's would win among views that are equally near.
        traits, episodes = [trait[order] for trait in traits], episodes[order]
        self._tuning = self._tuned(traits, episodes, lessons)
        self._tree, self._labels = KDTree(_points(traits, self._tuning.weights)), lessons.labels[episodes]

    def _cut(
        self, context: Context, wholes: Sequence[Observation], rng: np.random.Generator
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """The traits of views of all sizes, and the episode of each. Every episode gives equally many."""
        cuts = int(np.clip(_MOST_VIEWS // (2 * len(wholes)), _LEAST_CUTS, _CUTS))
        rows, episodes = self._units.rows(wholes), np.repeat(np.arange(len(wholes)), cuts)
        shares = (np.tile(np.arange(cuts), len(wholes)) + rng.random(len(episodes))) / cuts
        firsts = rows.starts[episodes]
        prefixes = self._traits(rows, firsts, firsts + (shares * rows.counts[episodes]).astype(int))
        rows = self._units.rows([context.random_view(whole, rng) for whole in wholes for _ in range(cuts)])
        others = self._traits(rows, rows.starts, rows.starts + rows.counts - 1)
        return [np.vstack(pair) for pair in zip(prefixes, others, strict=True)], np.tile(episodes, 2)

    def _tuned(self, traits: list[np.ndarray], episodes: np.ndarray, lessons: TrainingSet) -> _Tuning:
        """Changes one weight at a time, and keeps what clearly lowers the held-out log loss."""
        splits = [lessons.held_out(fold)[episodes] for fold in np.unique(lessons.folds)]
        splits, labels = [is_held for is_held in splits if is_held.any()], lessons.labels[episodes]
        best = _Tuning(np.ones(len(traits)))
        if not splits:
            return best
        best = self._validated(best.weights, traits, labels, splits)
        for _ in range(_TUNING_ROUNDS):
            before = best
            for trait, factor in itertools.product(range(1, len(traits)), _WEIGHT_FACTORS):  # The first sets the scale.
                weights = best.weights.copy()
                weights[trait] *= factor
                tried = self._validated(weights, traits, labels, splits)
                if tried.log_loss < (1 - _CLEAR_GAIN) * best.log_loss:
                    best = tried
            if best is before:
                break
        return best

    def _validated(
        self, weights: np.ndarray, traits: list[np.ndarray], labels: np.ndarray, splits: list[np.ndarray]
    ) -> _Tuning:
        """With the sharpness and smoothing that suit these weights."""
        points, shares, priors = _points(traits, weights), [], []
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
        """Distances and indices, each (points, voters)."""
        distances, nearest = tree.query(points, k=min(self.voters, tree.n))
        return distances.reshape(len(points), -1), nearest.reshape(len(points), -1)

    def posterior(self, observations: Sequence[Observation], every_step: bool) -> np.ndarray:
        rows = self._units.rows(observations)
        if every_step:
            return self._posterior(rows, np.repeat(rows.starts, rows.counts), np.arange(rows.counts.sum()))
        return self._posterior(rows, rows.starts, rows.starts + rows.counts - 1)

    def step_scorer(self, observations: Sequence[Observation]) -> Callable[[np.ndarray], np.ndarray]:
        """A function from row numbers to those rows of `score_steps`."""
        rows = self._units.rows(observations)
        firsts = np.repeat(rows.starts, rows.counts)
        return lambda steps: self._posterior(rows, firsts[steps], steps)[:, self._columns]

    def follow(self) -> Callable[[Observation], np.ndarray]:
        """The traits of a prefix need only three of its steps, so an update takes the same time at any length."""
        seen: list[Observation] = []

        def advance(step: Observation) -> np.ndarray:
            seen.append(step)
            rows = self._units.rows([seen[0], seen[int(_RECENT_START * (len(seen) - 1))], step])
            return self._posterior(rows, np.array([0]), np.array([2]))[0, self._columns]

        return advance

    def _posterior(self, rows: Rows, firsts: np.ndarray, lasts: np.ndarray) -> np.ndarray:
        traits, tuning = self._traits(rows, firsts, lasts), self._tuning
        points = _points(traits, tuning.weights)
        batches = np.split(points, range(_VIEWS_PER_SEARCH, len(points), _VIEWS_PER_SEARCH))
        shares = np.vstack([self._shares(batch) for batch in batches])
        return (1 - tuning.smoothing) * shares + tuning.smoothing * self._prior

    def _shares(self, points: np.ndarray) -> np.ndarray:
        """(points, goals): each goal's share of the votes."""
        distances, nearest = self._nearest(self._tree, points)
        goals = len(self._prior)
        ballots = np.arange(len(points))[:, None] * goals + self._labels[nearest]
        votes = _votes(distances, self._tuning.sharpness)
        return np.bincount(ballots.ravel(), votes.ravel(), minlength=len(points) * goals).reshape(-1, goals)


def _points(traits: Sequence[np.ndarray], weights: np.ndarray) -> np.ndarray:
    return np.hstack([trait * weight for trait, weight in zip(traits, weights, strict=True)])


def _votes(distances: np.ndarray, sharpness: float) -> np.ndarray:
    """Rows that sum to 1. The kernel is as wide as the farthest voter is far, so it narrows where views are dense."""
    farthest = distances[:, -1:]
    votes = np.exp(-sharpness * (distances / np.where(farthest > 0, farthest, 1)) ** 2)
    return votes / votes.sum(axis=1, keepdims=True)
