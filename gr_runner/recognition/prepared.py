"""A recognizer that is ready for its candidates. Runs, notebooks and the protocol check all ask it through here."""

import math
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from gr_runner.errors import UserError
from gr_runner.recognition.base import (
    Context,
    Doubts,
    OffersLogits,
    Recognizer,
    ScoresSteps,
    StreamsSteps,
    gives_probabilities,
)
from gr_runner.tools import seeding
from gr_runner.types import Goal, Observation, canonical

QUERIES_PER_CALL = 5000
SCORES_PER_PIECE = 250_000  # Steps × goals.
_BELIEF_SHARPNESS = 2  # Log odds for each standard deviation between scores.
_HUGE = 1e30
_SUM_TOLERANCE = 0.01  # Probabilities that were rounded, or computed in half precision, do not sum to exactly 1.
_LEAST_PRECISE_PROBABILITY = 1e-300  # Smaller doubles lose digits, and then become 0.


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
        own_scores = self._ask(self.recognizer.score, observations, (len(self.goals),))
        scores, scorer = self.arranged(own_scores, allowed), self.scorer(allowed)
        if scorer is not self.recognizer:
            # Only rows that underflowed are scored again, so the others keep the recognizer's own last digits.
            rows = np.flatnonzero(own_scores.min(axis=1) < _LEAST_PRECISE_PROBABILITY)
            logits = self._ask(scorer.score, observations, (len(self.goals),), rows)
            scores[rows] = self.arranged(logits, None if allowed is None else allowed[rows], scorer)
        return scores

    def scorer(self, allowed: np.ndarray | None = None) -> Recognizer:
        """The recognizer; or its logits, if it offers them and its best goal may be ruled out."""
        rules_out = (allowed is not None and not allowed.all()) or (self._prior is not None and not self._prior.all())
        if rules_out and isinstance(self.recognizer, OffersLogits) and has_shortcut(self.recognizer, "as_logits"):
            return self.recognizer.as_logits()
        return self.recognizer

    @property
    def scores_steps(self) -> bool:
        return has_shortcut(self.recognizer, "score_steps")

    def step_scores(
        self, episodes: Sequence[Observation], allowed: np.ndarray | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """As `scores`, for every prefix of these episodes. `allowed` has a row for each episode.

        The steps of all episodes are numbered in a row. Each piece holds some of those numbers, and their scores.
        """
        scorer, stops = self.scorer(allowed), np.cumsum([len(episode) for episode in episodes])
        for steps, own_scores in _pieces(scorer, episodes, len(self.goals)):
            its_allowed = None if allowed is None else allowed[np.searchsorted(stops, steps, side="right")]
            yield steps, self.arranged(own_scores, its_allowed, scorer)

    def arranged(
        self, own_scores: np.ndarray, allowed: np.ndarray | None = None, scorer: Recognizer | None = None
    ) -> np.ndarray:
        """Rows that the recognizer gave, or that `scorer` did, as `scores` returns them."""
        scores, are_logits = own_scores[:, self._columns], scorer is not None and scorer is not self.recognizer
        if self.gives_probabilities and not are_logits:
            require_probabilities(self.recognizer, scores)
        if self.gives_probabilities and (allowed is not None or self._prior is not None):
            weights = np.ones_like(scores) if self._prior is None else np.tile(self._prior, (len(scores), 1))
            is_candidate = np.ones(scores.shape, bool) if allowed is None else allowed
            if are_logits:
                scores = _relative_to_best(scores, is_candidate & (weights > 0))
            scores = _reweighted(scores, weights, is_candidate)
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
        only: np.ndarray | None = None,
    ) -> np.ndarray:
        """The answers for all observations, or `only` for those with these numbers."""
        asked = np.arange(len(observations)) if only is None else only
        count = len(asked)
        order = seeding.stream(0, "queries").permutation(count) if count > 1 else np.arange(count)
        answers = np.empty((count, *shape))
        for rows in np.array_split(order, math.ceil(count / QUERIES_PER_CALL)) if count else ():
            given = method([observations[number] for number in asked[rows]])
            answers[rows] = checked_answer(self.recognizer, method.__name__, given, (len(rows), *shape))
        return answers


def _pieces(scorer: Recognizer, episodes: Sequence[Observation], goals: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    if isinstance(scorer, StreamsSteps) and has_shortcut(scorer, "stream_steps"):
        for steps, given in scorer.stream_steps(episodes):
            yield steps, checked_answer(scorer, "stream_steps", given, (len(steps), goals))
        return
    assert isinstance(scorer, ScoresSteps)
    count = sum(map(len, episodes))
    scores = checked_answer(scorer, "score_steps", scorer.score_steps(episodes), (count, goals))
    for steps in np.array_split(np.arange(count), min(count, math.ceil(scores.size / SCORES_PER_PIECE))):
        yield steps, scores[steps]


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
    """Whether it has this other way to its scores. A subclass that changes the scores does not inherit its parent's."""
    relies_on = ("score",) if method in ("score_steps", "follow") else ("score", "score_steps", "follow")
    for kind in type(recognizer).__mro__:
        if any(name in vars(kind) for name in (method, *relies_on)):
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


def require_probabilities(recognizer: Recognizer, scores: np.ndarray) -> None:
    is_sound = (scores >= 0).all(axis=1) & (np.abs(scores.sum(axis=1) - 1) <= _SUM_TOLERANCE)
    if not is_sound.all():
        row = scores[is_sound.argmin()]
        raise UserError(
            f"{type(recognizer).__name__} sets gives_probabilities, so each row of its scores must hold numbers from 0 "
            f"up that sum to 1. One row sums to {row.sum():.4g}, and its least number is {row.min():.4g}. "
            "Normalise the rows, or remove gives_probabilities."
        )


def _relative_to_best(logits: np.ndarray, is_possible: np.ndarray) -> np.ndarray:
    """The likelihood of each possible goal, where the best of them has 1. The other goals get 0."""
    logits = np.where(is_possible, logits, -np.inf)
    return np.exp(logits - logits.max(axis=1, keepdims=True, initial=np.finfo(float).min))


def _reweighted(posterior: np.ndarray, prior: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Bayes' rule. Where it leaves nothing, the prior answers; and where that has nothing, all allowed goals do."""
    weights = posterior * prior * allowed
    for fallback in (prior * allowed, allowed):
        weights = np.where(weights.any(axis=1, keepdims=True), weights, fallback)
    return weights / weights.sum(axis=1, keepdims=True)
