"""The metrics of how soon a recognizer is right as an episode unfolds: ranked first, convergence and switch delay."""

import numpy as np

from gr_runner.evaluation.commitment import CommitSteps
from gr_runner.evaluation.prefixes import at_every_step
from gr_runner.evaluation.queries import OUTSIDE, Queries
from gr_runner.evaluation.scored_queries import ScoredQueries
from gr_runner.recognition.prepared import PreparedRecognizer
from gr_runner.tools import seeding

LONGEST_RESCORED_EPISODE = 500
"""Without `score_steps`, each prefix is scored anew, so the time grows with the square of an episode's length."""


def can_score_every_step(recognizer: PreparedRecognizer, lengths: np.ndarray) -> bool:
    """Whether all prefixes of episodes of these lengths can be scored in a reasonable time."""
    return recognizer.scores_steps or bool(np.average(lengths, weights=lengths) <= LONGEST_RESCORED_EPISODE)


def judge_every_step(
    recognizer: PreparedRecognizer, queries: Queries, commit_at: float
) -> tuple[np.ndarray, dict[float, np.ndarray]]:
    """Scores every prefix of every episode.

    Returns the credit at their concatenated steps, and `CommitSteps.outcomes` if the scores are probabilities.
    """
    commits = CommitSteps(queries, commit_at) if recognizer.gives_probabilities else None
    credit = np.full(len(queries.step_truth), np.nan)
    shuffled = seeding.stream(0, "stepwise").permutation(len(queries.lengths))  # A dataset lists its episodes by goal.
    for steps, scores in at_every_step(recognizer, queries, shuffled):
        credit[steps] = ScoredQueries(scores, queries.step_truth[steps]).credit
        if commits:
            commits.add(steps, scores)
    return credit, commits.outcomes(credit) if commits else {}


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
