"""The metrics of how soon a recognizer is right as an episode unfolds.

They are ranked first, convergence and switch delay; and those of committing, which is to answer once in an episode, at
the first step at which a probability reaches a threshold.
"""

import numpy as np

from gr_runner.evaluation.prefixes import at_every_step
from gr_runner.evaluation.problem import OUTSIDE, Queries
from gr_runner.evaluation.scored_queries import TIE_TOLERANCE, ScoredQueries
from gr_runner.recognition.prepared import PreparedRecognizer
from gr_runner.tools import seeding

LONGEST_RESCORED_EPISODE = 500
"""Without `score_steps`, each prefix is scored anew, so the time grows with the square of an episode's length."""
CURVE_THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999)
"""These are the same in every run, so that reports can average the curves of several."""


def judge_every_step(
    recognizer: PreparedRecognizer, queries: Queries, commit_at: float
) -> tuple[np.ndarray, dict[float, np.ndarray]]:
    """The credit at the episodes' concatenated steps and, for probabilities, the `_commitments` at each threshold."""
    credit, confidence = np.full((2, len(queries.step_truth)), np.nan)
    shuffled = seeding.stream(0, "stepwise").permutation(len(queries.lengths))  # A dataset lists its episodes by goal.
    for steps, scores in at_every_step(recognizer, queries, shuffled):
        credit[steps] = ScoredQueries(scores, queries.step_truth[steps]).credit
        if recognizer.gives_probabilities:
            confidence[steps] = np.nanmax(scores, axis=1)
    thresholds = sorted({*CURVE_THRESHOLDS, commit_at}) if recognizer.gives_probabilities else []
    return credit, {at: _commitments(queries, credit, confidence >= at * (1 - TIE_TOLERANCE)) for at in thresholds}


def _commitments(queries: Queries, credit: np.ndarray, is_sure: np.ndarray) -> np.ndarray:
    """A row for each episode: the credit at its first sure step, and the share of the episode seen by then.

    Both are NaN if the episode never commits. An episode that ever holds a goal that is no candidate has no row.
    """
    first = np.minimum.reduceat(np.where(is_sure, np.arange(len(credit)), len(credit)), queries.starts)
    seen = first - queries.starts + 1
    rows = np.column_stack([credit.take(first, mode="clip"), seen / queries.lengths])
    rows[seen > queries.judged_lengths] = np.nan
    return rows[~np.logical_or.reduceat(queries.step_truth == OUTSIDE, queries.starts)]


def commit_metrics(commitments: np.ndarray) -> dict[str, float]:
    """The share of the episodes that commit and, if any does, the means over those."""
    committed = commitments[~np.isnan(commitments[:, 0])]
    metrics = {"rate": len(committed) / len(commitments)}
    if len(committed):
        metrics["accuracy"], metrics["share_seen"] = committed.mean(axis=0).tolist()
    return metrics


class Stepwise:
    """Holds the credit at the concatenated steps of all episodes. A span of those steps is `range(start, stop)`.

    A step is judged if the goal held at it is a candidate.
    """

    def __init__(self, credit: np.ndarray, truth: np.ndarray, lengths: np.ndarray) -> None:
        self.stops = np.cumsum(lengths)
        self.starts = self.stops - lengths
        self._truth, is_judged = truth, truth != OUTSIDE
        self._judged_before = np.concatenate([[0], np.cumsum(is_judged)])
        self._credit_before = np.concatenate([[0], np.cumsum(np.where(is_judged, credit, 0))])
        is_miss = is_judged & (credit < 1)  # A tie counts as a miss, since the true goal must lead alone.
        self._after_last_miss = np.maximum.accumulate(np.where(is_miss, np.arange(1, len(truth) + 1), 0))

    def span_metrics(self, starts: np.ndarray, stops: np.ndarray) -> dict[str, float]:
        """`ranked_first` is a span's mean credit, and `convergence` the share of its steps after the last miss."""
        judged = self._judged_before[stops] - self._judged_before[starts]
        if not judged.any():
            return {}
        starts, stops, judged = starts[judged > 0], stops[judged > 0], judged[judged > 0]
        credit = self._credit_before[stops] - self._credit_before[starts]
        leading = self._judged_before[stops] - self._judged_before[self._lead_begins(starts, stops)]
        return {"ranked_first": min(1, np.mean(credit / judged)), "convergence": np.mean(leading / judged)}

    def switch_metrics(self) -> dict[str, float]:
        """The mean delay from a change of goal until the new goal leads, and the share for which it never does."""
        boundaries = np.union1d(np.flatnonzero(np.diff(self._truth)) + 1, self.stops)
        starts, stops = boundaries[:-1], boundaries[1:]
        is_switch = ~np.isin(starts, self.starts) & (self._truth[starts] != OUTSIDE)
        if not is_switch.any():
            return {}
        starts, stops = starts[is_switch], stops[is_switch]
        followed_at = self._lead_begins(starts, stops)
        return {"switch_delay": np.mean(followed_at - starts), "switch_missed": np.mean(followed_at == stops)}

    def _lead_begins(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """For each span, the step from which the true goal leads alone to the end. It is the stop if there is none."""
        return np.maximum(self._after_last_miss[stops - 1], starts)
