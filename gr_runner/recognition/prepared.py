"""A recognizer that is ready for its candidates. Runs, notebooks and the protocol check all ask it through here."""

import math
import time
from collections.abc import Callable, Sequence

import numpy as np

from gr_runner import seeding
from gr_runner.errors import UserError
from gr_runner.recognition.base import Context, Doubts, Recognizer, ScoresSteps, gives_probabilities
from gr_runner.types import Goal, Observation, canonical

QUERIES_PER_CALL = 5000
_BELIEF_SHARPNESS = 2  # Log odds for each standard deviation between scores.
_HUGE = 1e30
_SUM_TOLERANCE = 1e-3


class PreparedRecognizer:
    """The recognizer sees the goals sorted and the queries shuffled, since a dataset lists both by the answer."""

    def __init__(
        self, recognizer: Recognizer, context: Context, goals: Sequence[Goal], prior: np.ndarray | None = None
    ) -> None:
        self.recognizer, self.context, self.goals, self._prior = recognizer, context, list(goals), prior
        self.gives_probabilities = gives_probabilities(recognizer)
        position = {goal: index for index, goal in enumerate(canonical(goals))}
        self._columns = np.array([position[goal] for goal in goals])
        self.seconds: dict[str, float] = {}
        """Without the training of cached models, which falls to whichever job needs them first."""
        for name, phase in (("learn_domain", recognizer.learn_domain), ("adapt", recognizer.adapt)):
            started = time.perf_counter() - context.cache.seconds
            phase(context, canonical(goals))
            self.seconds[name] = time.perf_counter() - context.cache.seconds - started
        learned = getattr(recognizer, "learned_prior", None)
        if prior is not None and learned is not None:  # The assumed prior takes its place, or both would count.
            learned = np.asarray(learned, dtype=float)[self._columns]
            self._prior = np.divide(prior, learned, out=np.zeros(len(goals)), where=learned > 0)

    def scores(self, observations: Sequence[Observation], allowed: np.ndarray | None = None) -> np.ndarray:
        """(observations, goals), with the prior applied. NaN where `allowed`, of the same shape, is false."""
        return self.arranged(self._ask(self.recognizer.score, observations, (len(self.goals),)), allowed)

    @property
    def scores_steps(self) -> bool:
        return has_shortcut(self.recognizer, "score_steps")

    def step_scores(self, observations: Sequence[Observation], allowed: np.ndarray | None = None) -> np.ndarray:
        """As `scores`, with a row for each prefix of each observation. Only for one that `scores_steps`."""
        assert isinstance(self.recognizer, ScoresSteps)
        shape = (sum(map(len, observations)), len(self.goals))
        given = self.recognizer.score_steps(observations)
        return self.arranged(checked_answer(self.recognizer, "score_steps", given, shape), allowed)

    def arranged(self, own_scores: np.ndarray, allowed: np.ndarray | None = None) -> np.ndarray:
        """Rows that the recognizer gave, as `scores` returns them."""
        scores = own_scores[:, self._columns]
        if self.gives_probabilities and (allowed is not None or self._prior is not None):
            weights = np.ones_like(scores) if self._prior is None else np.tile(self._prior, (len(scores), 1))
            scores = _reweighted(scores, weights, np.ones(scores.shape, bool) if allowed is None else allowed)
        return scores if allowed is None else np.where(allowed, scores, np.nan)

    def doubt(self, observations: Sequence[Observation], scores: np.ndarray) -> np.ndarray:
        """Higher where the goal is likelier to be none of the candidates."""
        if isinstance(self.recognizer, Doubts):
            return self._ask(self.recognizer.open_set_doubt, observations, ())
        best = np.nanmax(scores, axis=1)
        return 1 - best if self.gives_probabilities else -best

    def beliefs(self, observations: Sequence[Observation], allowed: np.ndarray | None = None) -> np.ndarray:
        return self.as_beliefs(self.scores(observations, allowed))

    def as_beliefs(self, scores: np.ndarray) -> np.ndarray:
        return beliefs_of(scores, self.gives_probabilities)

    def _ask(
        self,
        method: Callable[[Sequence[Observation]], np.ndarray],
        observations: Sequence[Observation],
        shape: tuple[int, ...],
    ) -> np.ndarray:
        count = len(observations)
        order = seeding.stream(0, "queries").permutation(count) if count > 1 else np.arange(count)
        answers = np.empty((count, *shape))
        for rows in np.array_split(order, math.ceil(count / QUERIES_PER_CALL)):
            given = method([observations[row] for row in rows])
            answers[rows] = checked_answer(self.recognizer, method.__name__, given, (len(rows), *shape))
        return answers


def beliefs_of(scores: np.ndarray, are_posteriors: bool) -> np.ndarray:
    """Rows that sum to 1. Scores that are no probabilities are standardised and put through a softmax."""
    if are_posteriors:
        return _reweighted(np.nan_to_num(scores), np.ones_like(scores), ~np.isnan(scores))
    scores = scores.clip(-_HUGE, _HUGE)
    spread = np.nanstd(scores, axis=1, keepdims=True) + 1e-12
    standardised = (scores - np.nanmean(scores, axis=1, keepdims=True)) / spread
    weights = np.exp(_BELIEF_SHARPNESS * (standardised - np.nanmax(standardised, axis=1, keepdims=True)))
    return np.nan_to_num(weights) / np.nansum(weights, axis=1, keepdims=True)


def has_shortcut(recognizer: Recognizer, method: str) -> bool:
    """Whether it has this quicker way to its scores. A subclass that changes `score` does not inherit its parent's."""
    for kind in type(recognizer).__mro__:
        if method in vars(kind) or "score" in vars(kind):
            return callable(vars(kind).get(method))
    return False


def checked_answer(recognizer: Recognizer, method: str, answer: object, shape: tuple[int, ...]) -> np.ndarray:
    name, given = f"{type(recognizer).__name__}.{method}", np.asarray(answer, dtype=float)
    if given.shape != shape or np.isnan(given).any():
        rows = "steps of all observations" if method == "score_steps" else "observations"
        axes = f"({rows}, goals)" if len(shape) == 2 else f"({rows},)"
        raise UserError(
            f"{name} must return numbers, no NaN, of shape {axes} = {shape}. "
            f"It returned shape {given.shape} with {np.isnan(given).sum()} NaN."
        )
    return given


def are_probabilities(scores: np.ndarray) -> bool:
    return bool((scores >= 0).all() and (np.abs(scores.sum(axis=1) - 1) <= _SUM_TOLERANCE).all())


def _reweighted(posterior: np.ndarray, prior: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Bayes' rule. Where it leaves nothing, the prior answers; and where that has nothing, all allowed goals do."""
    weights = posterior * prior * allowed
    for fallback in (prior * allowed, allowed):
        weights = np.where(weights.any(axis=1, keepdims=True), weights, fallback)
    return weights / weights.sum(axis=1, keepdims=True)
