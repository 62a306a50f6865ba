"""Turns what an outside method replied into answers that are judged like a recognizer's."""

import dataclasses
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gr_runner.evaluation.outside.base import MISSING, OutsideMethod, Replies
from gr_runner.evaluation.problem import Problem
from gr_runner.evaluation.scoring import ProblemAnswers, baseline_scores, has_unlisted_true_goals
from gr_runner.recognition.plan import RecognizerPlan
from gr_runner.recognition.prepared import are_distributions, doubt_of, posterior


def answer_from_outside(
    method: OutsideMethod, plan: RecognizerPlan, problems: Sequence[Problem], folder: Path
) -> list[ProblemAnswers]:
    is_open_set = has_unlisted_true_goals(problems)
    folder.mkdir(parents=True, exist_ok=True)
    started = time.perf_counter()
    replied = method.reply(problems, folder)
    seconds = {"query": (time.perf_counter() - started) / len(problems)} if method.is_timed else {}
    replied = [_completed(replies, problem) for replies, problem in zip(replied, problems, strict=True)]
    is_distribution = np.concatenate(list(map(_distribution_mask, replied)))
    are_probabilities = method.gives_probabilities(is_distribution)
    if not are_probabilities:
        method.require_uniform_prior(problems[0])
    answers = []
    for replies, problem in zip(replied, problems, strict=True):
        scores = _probabilities(replies, problem) if are_probabilities else replies.scores
        context = dataclasses.replace(plan, setup=problem.setup).context()
        answers.append(
            ProblemAnswers(
                problem=problem,
                scores=scores,
                gives_probabilities=are_probabilities,
                baseline=baseline_scores(context, problem),
                doubt=doubt_of(scores, are_probabilities) if is_open_set else None,
                seconds=seconds,
                failures=np.array([replies.failures.get(row) for row in range(len(scores))], object),
                shares=replies.shares,
                top_3=replies.top_3,
                warnings=[*replies.warnings, *warning_if_mostly_probabilities(is_distribution)],
                reads=method.declared,
            )
        )
    return answers


def _completed(replies: Replies, problem: Problem) -> Replies:
    """Leaves NaN only for goals that are not a query's candidates, and lists every row without a score as failed."""
    scores = np.where(np.isnan(replies.scores), -np.inf, replies.scores)
    scores[list(replies.failures)] = -np.inf
    if (allowed := problem.queries.allowed(problem.queries.episodes)) is not None:
        scores[~allowed] = np.nan
    unanswered = np.flatnonzero(~(scores > -np.inf).any(axis=1)).tolist()
    return dataclasses.replace(replies, scores=scores, failures=dict.fromkeys(unanswered, MISSING) | replies.failures)


def _weights(scores: np.ndarray) -> np.ndarray:
    return np.where(scores > -np.inf, scores, 0)


def _distribution_mask(replies: Replies) -> np.ndarray:
    """For each answered row, whether it is a distribution. Shares of votes sum to 1, but are no probabilities."""
    answered = np.delete(replies.scores, list(replies.failures), axis=0)
    return are_distributions(_weights(answered)) & (replies.shares is None)


def warning_if_mostly_probabilities(is_distribution: np.ndarray) -> list[str]:
    """A warning if the scores seem to be meant as probabilities."""
    others = int((~is_distribution).sum())
    if not 0 < others < len(is_distribution) / 2:
        return []
    return [
        f"In {others:,} of {len(is_distribution):,} answers the scores are not from 0 up with a sum of 1. So no scores "
        "count as probabilities, and there is no log loss or calibration error."
    ]


def _probabilities(replies: Replies, problem: Problem) -> np.ndarray:
    """The scores with the prior applied. A failed query gives each of its candidates the probability 0."""
    allowed, prior = ~np.isnan(replies.scores), problem.setup.candidates.prior
    scores = posterior(_weights(replies.scores), np.ones(allowed.shape) if prior is None else prior, allowed)
    scores[list(replies.failures)] = 0
    return np.where(allowed, scores, np.nan)
