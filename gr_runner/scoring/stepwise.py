"""How a recognizer does as episodes unfold: its credit at each step, and the metrics of when it comes right."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gr_runner import seeding
from gr_runner.recognition.prepared import PreparedRecognizer
from gr_runner.scoring.panel import Panel
from gr_runner.scoring.queries import OUTSIDE, Queries
from gr_runner.scoring.verdicts import Verdicts

PROBED_STEPS = 32
"""Without `score_steps`, a longer episode is first scored at this many of its steps."""

_SCORES_PER_BATCH = 1_000_000  # Steps × goals.
_LONG_EPISODE, _KEPT_STEPS = 1000, 200

Course = tuple[np.ndarray, np.ndarray]
"""Some steps of an episode, and the scores of the prefixes that end there."""


class Stepwise:
    """The steps of all episodes stand in one row. A span is the steps from a start up to, and without, a stop."""

    def __init__(self, credit: np.ndarray, truth: np.ndarray, lengths: np.ndarray) -> None:
        self.courses: dict[int, Course] = {}
        """Of long episodes, which would take long to score again for a figure."""
        self.stops = np.cumsum(lengths)
        self.starts = self.stops - lengths
        self._truth, is_judged = truth, truth != OUTSIDE
        self._judged_before = np.concatenate([[0], np.cumsum(is_judged)])
        self._credit_before = np.concatenate([[0], np.cumsum(np.where(is_judged, credit, 0))])
        is_miss = is_judged & (credit < 1)  # To share the lead is not yet to hold it.
        self._after_last_miss = np.maximum.accumulate(np.where(is_miss, np.arange(1, len(truth) + 1), 0))

    @classmethod
    def of(cls, panel: Panel, queries: Queries) -> "Stepwise":
        credits = [np.empty(0)] * len(queries.lengths)
        courses: dict[int, Course] = {}
        for member, episodes in panel.shares(np.arange(len(credits))):
            measure = _credit_at_every_step if member.scores_steps else _credit_by_probing
            for batch in _batches(episodes, queries, len(member.goals)):
                (credit, scored, scores), stops = measure(member, queries, batch), np.cumsum(queries.lengths[batch])
                for episode, start, stop in zip(batch.tolist(), stops - queries.lengths[batch], stops, strict=True):
                    credits[episode] = credit[start:stop]
                    if stop - start > _LONG_EPISODE:
                        first, end = np.searchsorted(scored, [start, stop])
                        kept = np.unique(np.linspace(first, end - 1, _KEPT_STEPS).round().astype(int))
                        courses[episode] = scored[kept] - start, scores[kept]
        stepwise = cls(np.concatenate(credits), np.concatenate(queries.step_truths), queries.lengths)
        stepwise.courses = courses
        return stepwise

    def over(self, starts: np.ndarray, stops: np.ndarray) -> dict[str, float]:
        """Means over the spans that have a judged step."""
        judged = self._judged_before[stops] - self._judged_before[starts]
        if not judged.any():
            return {}
        starts, stops, judged = starts[judged > 0], stops[judged > 0], judged[judged > 0]
        credit = self._credit_before[stops] - self._credit_before[starts]
        leading = self._judged_before[stops] - self._judged_before[self._lead_begins(starts, stops)]
        return {"ranked_first": min(1, np.mean(credit / judged)), "convergence": np.mean(leading / judged)}

    def switches(self) -> dict[str, float]:
        """Over the changes to a candidate. One that is never followed counts all the steps for which it held."""
        boundaries = np.union1d(np.flatnonzero(np.diff(self._truth)) + 1, self.stops)
        starts, stops = boundaries[:-1], boundaries[1:]
        counts = ~np.isin(starts, self.starts) & (self._truth[starts] != OUTSIDE)
        if not counts.any():
            return {}
        starts, stops = starts[counts], stops[counts]
        followed_at = self._lead_begins(starts, stops)
        return {"switch_delay": np.mean(followed_at - starts), "switch_missed": np.mean(followed_at == stops)}

    def _lead_begins(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """The step from which the true goal leads alone to the span's end; the stop, if there is none."""
        return np.maximum(self._after_last_miss[stops - 1], starts)


def _batches(episodes: np.ndarray, queries: Queries, goals: int) -> Iterator[np.ndarray]:
    """Shuffled, since a dataset lists its episodes by their goals."""
    count = math.ceil(queries.lengths[episodes].sum() * goals / _SCORES_PER_BATCH)
    for batch in np.array_split(seeding.stream(0, "stepwise").permutation(episodes), min(count, len(episodes))):
        yield from (batch[places] for places in queries.portions(batch, queries.lengths[batch]))


class _Measured(NamedTuple):
    """Of the steps of some episodes in a row."""

    credit: np.ndarray
    scored: np.ndarray
    """The places in that row that have `scores`, in rising order."""
    scores: np.ndarray


def _credit_at_every_step(recognizer: PreparedRecognizer, queries: Queries, episodes: np.ndarray) -> _Measured:
    lengths = queries.lengths[episodes]
    wholes = list(queries.prefixes(episodes, lengths - 1))
    scores = recognizer.step_scores(wholes, queries.allowed(np.repeat(episodes, lengths)))
    truth = np.concatenate([queries.step_truths[episode] for episode in episodes])
    return _Measured(Verdicts(scores, truth).credit, np.arange(len(truth)), scores)


def _credit_by_probing(recognizer: PreparedRecognizer, queries: Queries, episodes: np.ndarray) -> _Measured:
    """Scores some prefixes, and then halves each gap over which the credit changes, until the very step is found.

    Between two probes that agree, the credit is taken to stay the same.
    """
    truths, lengths = [queries.step_truths[episode] for episode in episodes], queries.lengths[episodes]
    truth, starts = np.concatenate(truths), np.cumsum(lengths) - lengths
    episode_at, step_at = np.repeat(episodes, lengths), np.arange(len(truth)) - np.repeat(starts, lengths)
    credit, scores = np.full(len(truth), np.nan), np.empty((len(truth), len(recognizer.goals)))
    wanted = np.concatenate([start + _first_probes(held) for start, held in zip(starts, truths, strict=True)])
    while len(wanted):
        scores[wanted] = queries.prefix_scores(recognizer, episode_at[wanted], step_at[wanted])
        credit[wanted] = Verdicts(scores[wanted], truth[wanted]).credit
        known = np.flatnonzero(~np.isnan(credit))
        before, after = known[:-1], known[1:]
        is_open = (after - before > 1) & (credit[before] != credit[after]) & (truth[before] != OUTSIDE)
        wanted = (before + after)[is_open] // 2
    return _Measured(np.repeat(credit[known], np.diff(known, append=len(truth))), known, scores[known])


def _first_probes(held: np.ndarray) -> np.ndarray:
    """With both ends, and both sides of each change of goal, so that no gap spans two episodes or two goals."""
    even = np.linspace(0, len(held) - 1, min(len(held), PROBED_STEPS)).round().astype(int)
    before_changes = np.flatnonzero(np.diff(held))
    return np.unique(np.concatenate([even, before_changes, before_changes + 1]))
