"""Methods that answer from outside this program, as a table or another program does, and the judging of replies."""

import dataclasses
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from gr_runner.config.base import Seed, Settings, build
from gr_runner.errors import ConfigError
from gr_runner.evaluation.problem import Problem
from gr_runner.evaluation.scoring import ProblemAnswers, baseline_scores, has_unlisted_true_goals
from gr_runner.recognition.plan import RecognizerPlan
from gr_runner.recognition.prepared import are_distributions, doubt_of, posterior
from gr_runner.recognition.reads import EVERYTHING, SIMULATOR, Reads, checked_reads
from gr_runner.storage.provenance.listed_files import without_file_list

if TYPE_CHECKING:
    import pandas as pd

ANY_METHOD = ("recognizer.name=answers", f"recognizer._target_={__name__}.OutsideMethod")
"""Planning a job with these overrides makes the checks that scoring its answers will make, and trains nothing."""


@dataclass(frozen=True)
class Replies:
    """What a method answered to one problem. Rows are the problem's queries, and columns are its candidates.

    Attributes:
        scores: Higher is likelier. NaN or minus infinity marks a candidate that got no score, and so ranks last.
        failures: For rows without any score, a short word for the reason. It is `missing` unless given here.
        shares: If several people answered, the part of each query's answers that went to each candidate. The true
            goal's share is then the query's credit.
        top_3: If several people answered, the mean of their credits for having the true goal among their best three.
        warnings: For the run's summary.
    """

    scores: np.ndarray
    failures: dict[int, str] = field(default_factory=dict)
    shares: np.ndarray | None = None
    top_3: np.ndarray | None = None
    warnings: Sequence[str] = ()


class OutsideMethod(Settings):
    """Is chosen as `recognizer`, and answers all of a run's queries at once. It is never prepared, nor asked again.

    Attributes:
        seed: Is accepted so that one sweep can set `recognizer.seed` for every recognizer.
        reads: What the method reads, which `checked_reads` validates. A program is sent no more than that.
        is_timed: Whether the time that `reply` takes is the method's own, and so is reported.
    """

    name: str
    seed: Seed | None = None
    reads: Any = None

    is_outside_method: ClassVar[bool] = True  # `RecognizerPlan` lies in a lower layer, and cannot import this class.
    is_timed: ClassVar[bool] = True

    @property
    def declared(self) -> Reads:
        """An outside method is never sent the simulator, but may state that it has one."""
        if self.reads is None:
            return tuple(word for word in EVERYTHING if word != SIMULATOR)
        return checked_reads(self.reads, "recognizer.reads")

    def check(self, problems: Sequence[Problem]) -> None:
        """Refuses what cannot work, before any long work. There are no problems if the run has yet to record."""

    def answers_to_keep(self) -> "pd.DataFrame | None":
        """For a file of answers, the table that the run keeps, so that it can be reproduced without the file."""
        return None

    def reply(self, problems: Sequence[Problem], folder: Path) -> list[Replies]:
        """Answers each problem. `folder` is the run's folder of results, in which logs may be kept."""
        raise NotImplementedError

    def gives_probabilities(self, is_distribution: np.ndarray) -> bool:
        """`is_distribution` marks the answers whose scores are from 0 up and sum to 1."""
        return bool(is_distribution.any() and is_distribution.all())

    def require_uniform_prior(self, problem: Problem) -> None:
        """To be called once the scores are known to be no probabilities."""
        if problem.setup.candidates.prior is not None:
            raise ConfigError(
                f"assume.prior has no effect on recognizer={self.name}, whose scores are not probabilities. "
                "Set assume.prior=uniform, or give scores from 0 up that sum to 1 for each question."
            )


def outside_method(plan: RecognizerPlan) -> OutsideMethod | None:
    """The method that the plan names, or None if that is an ordinary recognizer."""
    if not isinstance(plan.recognizer, dict) or not plan.is_outside:
        return None
    method: OutsideMethod = build(without_file_list(plan.recognizer), "recognizer")
    plan.require_a_channel(plan.context().limited_to(method.declared))
    return method


def answer_from_outside(
    method: OutsideMethod, plan: RecognizerPlan, problems: Sequence[Problem], folder: Path
) -> list[ProblemAnswers]:
    is_open_set = has_unlisted_true_goals(problems)
    folder.mkdir(parents=True, exist_ok=True)
    started = time.perf_counter()
    replied = method.reply(problems, folder)
    seconds = {"query": (time.perf_counter() - started) / len(problems)} if method.is_timed else {}
    scores = [_completed(replies, problem) for replies, problem in zip(replied, problems, strict=True)]
    is_distribution = np.concatenate([are_distributions(_weights(each[_is_answered(each)])) for each in scores])
    is_distribution &= replied[0].shares is None  # Shares of votes sum to 1, but are no probabilities.
    are_probabilities = method.gives_probabilities(is_distribution)
    if not are_probabilities:
        method.require_uniform_prior(problems[0])
    answers = []
    for replies, raw, problem in zip(replied, scores, problems, strict=True):
        final = _probabilities(raw, problem) if are_probabilities else raw
        failures = [None if ok else replies.failures.get(row, "missing") for row, ok in enumerate(_is_answered(raw))]
        answers.append(
            ProblemAnswers(
                problem=problem,
                scores=final,
                gives_probabilities=are_probabilities,
                baseline=baseline_scores(dataclasses.replace(plan, setup=problem.setup).context(), problem),
                doubt=doubt_of(final, are_probabilities) if is_open_set else None,
                seconds=seconds,
                failures=np.array(failures, object),
                shares=replies.shares,
                top_3=replies.top_3,
                warnings=[*replies.warnings, *warning_if_mostly_probabilities(is_distribution)],
                reads=method.declared,
            )
        )
    return answers


def _completed(replies: Replies, problem: Problem) -> np.ndarray:
    """The scores, with minus infinity for a candidate that got none, and NaN for a goal that is no candidate."""
    return np.where(problem.queries.is_candidate, np.fmax(replies.scores, -np.inf), np.nan)


def _is_answered(scores: np.ndarray) -> np.ndarray:
    return np.asarray((scores > -np.inf).any(axis=1))


def _weights(scores: np.ndarray) -> np.ndarray:
    return np.where(scores > -np.inf, scores, 0)


def warning_if_mostly_probabilities(is_distribution: np.ndarray) -> list[str]:
    """A warning if the scores seem to be meant as probabilities."""
    others = int((~is_distribution).sum())
    if not 0 < others < len(is_distribution) / 2:
        return []
    return [
        f"In {others:,} of {len(is_distribution):,} answers the scores are not from 0 up with a sum of 1. So no scores "
        "count as probabilities, and there is no log loss or calibration error."
    ]


def _probabilities(scores: np.ndarray, problem: Problem) -> np.ndarray:
    """The scores with the prior applied. A failed query gives each of its candidates the probability 0."""
    allowed, prior = problem.queries.is_candidate, problem.setup.candidates.prior
    probabilities = posterior(_weights(scores), np.ones(allowed.shape) if prior is None else prior, allowed)
    return np.where(allowed, probabilities * _is_answered(scores)[:, None], np.nan)
