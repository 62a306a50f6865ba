"""Asks a recognizer for scores, checks its answers, and applies the prior and each episode's own candidates."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from gr_runner.errors import UserError
from gr_runner.recognition.base import Context, Recognizer, gives_probabilities
from gr_runner.recognition.candidates import sorted_positions
from gr_runner.recognition.reads import limited_view
from gr_runner.recognition.shortcuts import find_shortcut
from gr_runner.tools import seeding
from gr_runner.types import Goal, Observation, canonical

QUERIES_PER_CALL = 5000
SCORES_PER_PIECE = 250_000  # Steps × goals.
_BELIEF_SHARPNESS = 2  # The log odds between two goals whose scores are one standard deviation apart.
_HUGE = 1e30  # Stands in for an infinite score.
_SUM_TOLERANCE = 0.01  # Probabilities that were rounded, or computed in half precision, do not sum to exactly 1.
_LEAST_PRECISE_PROBABILITY = 1e-300  # Smaller doubles lose digits, and then become 0.


class PreparedRecognizer:
    """A recognizer that has run `learn_domain` and `adapt`.

    The recognizer is given the goals sorted and the views shuffled, because a dataset's order reveals the answers.
    Its views hold only what `context.reads` lists.
    The methods here return their columns in the order of `goals`. Their argument `allowed` is a boolean array
    (views, goals) of the candidates of each view's episode, or None if every episode has all the candidates.
    """

    def __init__(
        self, recognizer: Recognizer, context: Context, goals: Sequence[Goal], prior: np.ndarray | None = None
    ) -> None:
        self.recognizer, self.context, self.goals, self._prior = recognizer, context, list(goals), prior
        self.gives_probabilities = gives_probabilities(recognizer)
        self._columns = sorted_positions(goals)
        self.seconds: dict[str, float] = {}
        """The time of each phase, less the training of cached models, which only the first job would pay for."""
        for name, phase in (("learn_domain", recognizer.learn_domain), ("adapt", recognizer.adapt)):
            started = time.perf_counter() - context.cache.seconds
            phase(context, canonical(goals))
            self.seconds[name] = time.perf_counter() - context.cache.seconds - started
        learned = getattr(recognizer, "learned_prior", None)
        if prior is not None and learned is not None:  # Divide the learned prior out, or both priors would count.
            learned = np.asarray(learned, dtype=float)[self._columns]
            self._prior = np.divide(prior, learned, out=np.zeros(len(goals)), where=learned > 0)

    @property
    def scores_steps(self) -> bool:
        return find_shortcut(self.recognizer, "score_steps") is not None

    def scores(self, observations: Sequence[Observation], allowed: np.ndarray | None = None) -> np.ndarray:
        """Returns (observations, goals), with NaN for a goal that is not allowed."""
        every_row, shape = np.arange(len(observations)), (len(self.goals),)
        raw = self._ask(self.recognizer.score, observations, every_row, shape)
        scores = self._final_scores(raw, allowed)
        if in_logits := self._in_logits(allowed):
            # Only rows that underflowed are scored again, so the others keep the recognizer's own last digits.
            rows = np.flatnonzero(raw.min(axis=1) < _LEAST_PRECISE_PROBABILITY)
            logits = self._ask(in_logits.score, observations, rows, shape)
            scores[rows] = self._final_scores(logits, None if allowed is None else allowed[rows], are_logits=True)
        return scores

    def step_scores(
        self, episodes: Sequence[Observation], allowed: np.ndarray | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields the scores of every prefix in pieces: indices into the episodes' concatenated steps, and rows."""
        in_logits, stops = self._in_logits(allowed), np.cumsum([len(episode) for episode in episodes])
        episodes = [limited_view(episode, self.context.reads) for episode in episodes]
        for steps, raw in _step_pieces(in_logits or self.recognizer, episodes, len(self.goals)):
            allowed_here = None if allowed is None else allowed[np.searchsorted(stops, steps, side="right")]
            yield steps, self._final_scores(raw, allowed_here, are_logits=in_logits is not None)

    def follow(self) -> Callable[[Observation], np.ndarray] | None:
        """Returns a function from a new episode's next step to the belief so far; None if there is no `follow`."""
        in_logits = self._in_logits(None)
        if (follow := find_shortcut(in_logits or self.recognizer, "follow")) is None:
            return None
        advance = follow()

        def belief(step: Observation) -> np.ndarray:
            answer = advance(limited_view(step, self.context.reads))
            raw = checked_answer(self.recognizer, "follow", [answer], (1, len(self.goals)))
            scores = self._final_scores(raw, None, are_logits=in_logits is not None)
            return beliefs_of(scores, self.gives_probabilities)[0]

        return belief

    def doubt(self, observations: Sequence[Observation], scores: np.ndarray) -> np.ndarray:
        """A number for each view, which is higher where its goal is likelier to be none of the candidates."""
        if open_set_doubt := getattr(self.recognizer, "open_set_doubt", None):
            return self._ask(open_set_doubt, observations, np.arange(len(observations)), ())
        return doubt_of(scores, self.gives_probabilities)

    def _in_logits(self, allowed: np.ndarray | None) -> Recognizer | None:
        """A copy of the recognizer that gives logits, if it offers one and `allowed` or the prior rules a goal out."""
        rules_out = (allowed is not None and not allowed.all()) or (self._prior is not None and not self._prior.all())
        as_logits = find_shortcut(self.recognizer, "as_logits")
        return as_logits() if rules_out and as_logits else None

    def _final_scores(self, raw: np.ndarray, allowed: np.ndarray | None, are_logits: bool = False) -> np.ndarray:
        """Puts the recognizer's columns in the order of `goals`, and applies the prior and `allowed`."""
        scores = raw[:, self._columns]
        if self.gives_probabilities and not are_logits:
            require_probabilities(self.recognizer, scores)
        if self.gives_probabilities and (allowed is not None or self._prior is not None):
            prior = np.ones_like(scores) if self._prior is None else np.tile(self._prior, (len(scores), 1))
            is_candidate = np.ones(scores.shape, bool) if allowed is None else allowed
            if are_logits:  # Take likelihoods relative to the best goal that is left, so that they do not underflow.
                logits = np.where(is_candidate & (prior > 0), scores, -np.inf)
                scores = np.exp(logits - logits.max(axis=1, keepdims=True, initial=np.finfo(float).min))
            scores = posterior(scores, prior, is_candidate)
        return scores if allowed is None else np.where(allowed, scores, np.nan)

    def _ask(
        self, method: Callable[..., Any], observations: Sequence[Observation], rows: np.ndarray, shape: tuple[int, ...]
    ) -> np.ndarray:
        """Calls `method` on these rows of `observations`, in shuffled batches. Each row's answer must have `shape`."""
        count = len(rows)
        order = seeding.stream(0, "queries").permutation(count)
        answers = np.empty((count, *shape))
        for batch in np.array_split(order, math.ceil(count / QUERIES_PER_CALL)) if count else ():
            answer = method([limited_view(observations[row], self.context.reads) for row in rows[batch]])
            answers[batch] = checked_answer(self.recognizer, method.__name__, answer, (len(batch), *shape))
        return answers


def _step_pieces(
    recognizer: Any, episodes: Sequence[Observation], goals: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    if stream_steps := find_shortcut(recognizer, "stream_steps"):
        for steps, answer in stream_steps(episodes):
            yield steps, checked_answer(recognizer, "stream_steps", answer, (len(steps), goals))
    else:
        count = sum(map(len, episodes))
        scores = checked_answer(recognizer, "score_steps", recognizer.score_steps(episodes), (count, goals))
        for steps in np.array_split(np.arange(count), min(count, math.ceil(scores.size / SCORES_PER_PIECE))):
            yield steps, scores[steps]


def beliefs_of(scores: np.ndarray, are_posteriors: bool) -> np.ndarray:
    """Turns scores into rows that sum to 1. Scores that are not probabilities are standardised and put in a softmax."""
    if are_posteriors:
        return posterior(np.nan_to_num(scores), np.ones_like(scores), ~np.isnan(scores))
    scores = scores.clip(-_HUGE, _HUGE)
    spread = np.nanstd(scores, axis=1, keepdims=True) + 1e-12
    standardised = (scores - np.nanmean(scores, axis=1, keepdims=True)) / spread
    weights = np.exp(_BELIEF_SHARPNESS * (standardised - np.nanmax(standardised, axis=1, keepdims=True)))
    return np.nan_to_num(weights) / np.nansum(weights, axis=1, keepdims=True)


def beliefs_of_answers(scores: np.ndarray, are_posteriors: bool) -> np.ndarray:
    """A goal without a score gets no belief. As minus infinity, it would make all the other goals look alike."""
    has_no_score = np.isneginf(scores) & np.isfinite(scores).any(axis=1, keepdims=True)
    return beliefs_of(np.where(has_no_score, np.nan, scores), are_posteriors)


def doubt_of(scores: np.ndarray, are_posteriors: bool) -> np.ndarray:
    best = np.nanmax(scores, axis=1)
    return 1 - best if are_posteriors else -best


def checked_answer(recognizer: Recognizer, method: str, answer: object, shape: tuple[int, ...]) -> np.ndarray:
    """Returns what the recognizer's `method` answered as floats. Raises UserError for NaN or a wrong shape."""
    name, given = f"{type(recognizer).__name__}.{method}", np.asarray(answer, dtype=float)
    if given.shape != shape or np.isnan(given).any():
        rows = "steps of all observations" if method == "score_steps" else "observations"
        axes = f"({rows}, goals)" if len(shape) == 2 else f"({rows},)"
        raise UserError(
            f"{name} must return numbers, no NaN, of shape {axes} = {shape}. "
            f"It returned shape {given.shape} with {np.isnan(given).sum()} NaN."
        )
    return given


def are_distributions(scores: np.ndarray) -> np.ndarray:
    """Marks the rows that hold numbers from 0 up which sum to 1."""
    return np.asarray((scores >= 0).all(axis=1) & np.isclose(scores.sum(axis=1), 1, atol=_SUM_TOLERANCE))


def require_probabilities(recognizer: Recognizer, scores: np.ndarray) -> None:
    is_sound = are_distributions(scores)
    if not is_sound.all():
        row = scores[is_sound.argmin()]
        raise UserError(
            f"{type(recognizer).__name__} sets gives_probabilities, so each row of its scores must hold numbers from 0 "
            f"up that sum to 1. One row sums to {row.sum():.4g}, and its least number is {row.min():.4g}. "
            "Normalise the rows, or remove gives_probabilities."
        )


def posterior(likelihood: np.ndarray, prior: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Bayes' rule over the allowed goals. A row in which all get 0 falls back on the prior, and then on uniform."""
    weights = likelihood * prior * allowed
    for fallback in (prior * allowed, allowed):
        weights = np.where(weights.any(axis=1, keepdims=True), weights, fallback)
    return weights / weights.sum(axis=1, keepdims=True)
