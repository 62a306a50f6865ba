"""`ranker`: one small network scores each candidate from the same features (`ranker_features`).

    log P(g | view) = sharpness × evidence(view, g) + log prior(g) + constant

The network is trained by the log loss on views of labelled episodes, with a softmax over the goals that each episode
*offered*, which are its own candidates. Since all goals share the network, every episode teaches about every goal.
"""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Annotated

import numpy as np
from pydantic import Field
from threadpoolctl import threadpool_limits

from gr_runner.config.base import Count
from gr_runner.recognition.context import Context
from gr_runner.recognition.costs.inverse_planning import InversePlanning
from gr_runner.recognition.shortcuts import SoftmaxScores
from gr_runner.recognition.supervised.learner import Learner, TrainingSet
from gr_runner.recognition.supervised.ranker_features import Describer, Features
from gr_runner.tools import seeding
from gr_runner.types import Goal, Observation, canonical, join_views

_MOST_VIEWS = 150_000  # To train on. Each has features for every candidate, so this bounds the memory.
_MOST_VIEWS_PER_EPISODE = 32
_MOST_RIVALS = 31  # A training view ranks its goal among at most this many others, drawn at random.
_SCORES_AT_ONCE = 10_000


class Ranker(SoftmaxScores, Learner):
    hidden_size: Annotated[Count, Field(le=512)]
    networks: Annotated[Count, Field(le=5)]
    """Each network holds out a different fifth of the episodes. Their evidence is averaged."""
    updates: Annotated[Count, Field(le=100_000)]
    """The most gradient steps. With few episodes, fewer are taken."""

    _filter: InversePlanning
    _describer: Describer

    def reads(self, context: Context) -> list[str]:
        """The filter follows a view's actions on maps and grids. Simulated episodes tell nothing of times."""
        by_filter = InversePlanning.model_construct().reads(context)
        return [*by_filter, "simulator" if context.training is None else "times"]

    def check_fit(self, context: Context, goals: Sequence[Goal]) -> None:
        InversePlanning.model_construct(name=self.name, straight_lines=True).check_fit(context, goals)
        super().check_fit(context, goals)

    def learn_from(self, context: Context, goals: Sequence[Goal], training: TrainingSet) -> None:
        self._context, self._goals = context, canonical(goals)
        self._filter = InversePlanning.model_construct(name=self.name, straight_lines=True)
        without_labels = dataclasses.replace(context, training=None)  # Otherwise its belief would hold the answers.
        self._filter.learn_domain(without_labels, self._goals)
        self._filter.adapt(without_labels, self._goals)
        super().learn_from(context, goals, training)

    def fit(self, context: Context, training: TrainingSet, held_out: list[np.ndarray]) -> None:
        from gr_runner.recognition.supervised.ranker_network import TrainingViews, trained

        rng = seeding.stream(self.seed, "ranker")
        offered = np.array([[goal in own for goal in self._goals] for own in map(set, training.candidates)])
        offered[np.arange(len(offered)), training.labels] = True
        self._prior = _prior(training.labels, offered)
        # Cutting removes the times if the observer hides them.
        full_views = [context.observer.cut(episode, np.arange(len(episode))) for episode in training.episodes]
        distances = self._filter.distances
        self._describer = Describer(context.domain, self._standardiser, distances, full_views, self._uses_pace)
        pieces = []
        for episodes, weights, (of_views, of_candidates) in self._training_views(training.episodes, full_views, rng):
            ranked = _goal_and_rivals(training.labels[episodes], offered[episodes], rng)
            rows = np.arange(len(ranked))[:, None]
            log_priors = np.where(offered[episodes[:, None], ranked], np.log(self._prior[ranked]), -np.inf)
            compact = of_views.astype(np.float32), of_candidates[rows, ranked].astype(np.float16)
            pieces.append((episodes, weights, log_priors.astype(np.float32), *compact))
        episodes, weights, log_priors, *features = map(np.concatenate, zip(*pieces, strict=True))
        held_views = [is_held[episodes] for is_held in held_out]
        held_views = [is_held for is_held in held_views if is_held.any()] or held_views
        views = TrainingViews(Features(*features), log_priors, weights, held_views[: self.networks], len(offered))
        self._networks = trained(views, self.hidden_size, self.updates, rng)

    def _training_views(
        self, whole: Sequence[Observation], full_views: Sequence[Observation], rng: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, np.ndarray, Features]]:
        """Yields pieces: each view's episode, its weight, and its features. Every episode weighs the same.

        Half the weight goes to prefixes, and half to views in the observer's modes, unless those are prefixes too.
        The modes select from the episodes in `whole`, and `full_views` are those as the observer shows them.
        """
        has_other_modes = self._context.observe.modes != ["prefix"]
        each = min(_MOST_VIEWS_PER_EPISODE, _MOST_VIEWS / len(full_views)) / (1 + has_other_modes)
        lengths = np.array([len(view) for view in full_views])
        episodes = np.repeat(np.arange(len(lengths)), lengths)
        for rows, features in self._described(full_views, rng.random(len(episodes)) < each / lengths[episodes]):
            yield episodes[rows], 1 / np.minimum(each, lengths[episodes[rows]]), features
        if has_other_modes:
            episodes = np.linspace(0, len(lengths), int(each * len(lengths)), endpoint=False).astype(int)
            views = [self._context.random_view(whole[episode], rng) for episode in episodes.tolist()]
            for rows, features in self._described(views, None):
                yield episodes[rows], np.full(len(rows), 1 / each), features

    def _described(
        self, views: Sequence[Observation], is_wanted: np.ndarray | None
    ) -> Iterator[tuple[np.ndarray, Features]]:
        """Yields, in pieces, the numbers and features of the views; or of the prefixes that end at the wanted steps."""
        points, size = self._describer.points(views), math.ceil(_SCORES_AT_ONCE / len(self._goals))
        pieces: Iterable[tuple[np.ndarray, np.ndarray]]
        if is_wanted is None:
            lasts, is_wanted = points.table.lasts, np.ones(len(views), bool)
            pieces = [(np.arange(len(views)), self._filter.score(views))]
        else:
            lasts, pieces = np.arange(len(is_wanted)), self._filter.stream_steps(views)
        for rows, beliefs in pieces:
            wanted = np.flatnonzero(is_wanted[rows])
            for part in (wanted[first : first + size] for first in range(0, len(wanted), size)):
                yield rows[part], self._describer.features(points, lasts[rows[part]], beliefs[part])

    def posterior(self, observations: Sequence[Observation], every_step: bool) -> np.ndarray:
        count = sum(map(len, observations)) if every_step else len(observations)
        scores = np.empty((count, len(self._goals)))
        with threadpool_limits(1):
            for rows, features in self._described(observations, np.ones(count, bool) if every_step else None):
                scores[rows] = self._scores(features)
        return scores

    def follow(self) -> Callable[[Observation], np.ndarray]:
        by_filter, seen = self._filter.follow(), None

        def advance(step: Observation) -> np.ndarray:
            nonlocal seen
            seen = step if seen is None else join_views([seen, step])
            points, last = self._describer.points([seen]), np.array([len(seen) - 1])
            return self._scores(self._describer.features(points, last, by_filter(step)[None]))[0, self._columns]

        return advance

    def _scores(self, features: Features) -> np.ndarray:
        return self._softmax(self._networks.evidence(features) + np.log(self._prior))


def _prior(labels: np.ndarray, offered: np.ndarray) -> np.ndarray:
    """How often each goal was chosen, relative to chance. A goal that no episode offered is of average likelihood.

    The ratios are shrunk toward 1 by empirical Bayes: the more so, the better chance alone explains their variance.
    """
    by_chance = (offered / offered.sum(axis=1, keepdims=True)).sum(axis=0)
    counts = np.bincount(labels, minlength=len(by_chance))
    variance = max((np.square(counts - by_chance).sum() - len(labels)) / np.square(by_chance).sum(), 0)
    ratios = (1 + variance * counts) / (1 + variance * by_chance)
    return np.asarray(ratios / ratios.sum())


def _goal_and_rivals(labels: np.ndarray, offered: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each view, the columns of its true goal, of the goals that were offered, and last of the others."""
    order = rng.random(offered.shape) - offered
    order[np.arange(len(labels)), labels] = -np.inf
    return order.argsort(axis=1)[:, : 1 + _MOST_RIVALS]
