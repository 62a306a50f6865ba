"""How a recognizer does as episodes unfold: its credit at each step, and the metrics of when it comes right."""

import math
from collections.abc import Iterator

import numpy as np

from gr_runner.evaluation.fold_recognizers import FoldRecognizers
from gr_runner.evaluation.queries import OUTSIDE, Queries
from gr_runner.evaluation.scored_queries import ScoredQueries
from gr_runner.recognition.prepared import SCORES_PER_PIECE, PreparedRecognizer, has_shortcut
from gr_runner.tools import seeding

LONGEST_RESCORED_EPISODE = 500
"""Without `score_steps`, each prefix is scored anew, which takes time with the square of an episode's length."""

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
    def of(cls, recognizers: FoldRecognizers, queries: Queries) -> "Stepwise | None":
        """Exact; or None, where scoring every prefix would take too long."""
        lengths, truth = queries.lengths, np.concatenate(queries.step_truths)
        if not recognizers.members[0].scores_steps and np.average(lengths, weights=lengths) > LONGEST_RESCORED_EPISODE:
            return None
        starts, credit = np.cumsum(lengths) - lengths, np.full(len(truth), np.nan)
        drawn_steps = {
            episode: np.linspace(0, lengths[episode] - 1, _KEPT_STEPS).round().astype(int)
            for episode in np.flatnonzero(lengths > _LONG_EPISODE).tolist()
        }
        drawn = np.array([starts[episode] + steps for episode, steps in drawn_steps.items()], int).ravel()
        drawn_scores, is_drawn = np.empty((len(drawn), len(recognizers.members[0].goals))), np.zeros(len(truth), bool)
        is_drawn[drawn] = True
        for places, scores in _scores_at_every_step(recognizers, queries):
            credit[places] = ScoredQueries(scores, truth[places]).credit
            drawn_scores[np.searchsorted(drawn, places[is_drawn[places]])] = scores[is_drawn[places]]
        stepwise = cls(credit, truth, lengths)
        for number, (episode, steps) in enumerate(drawn_steps.items()):
            stepwise.courses[episode] = steps, drawn_scores[number * _KEPT_STEPS : (number + 1) * _KEPT_STEPS]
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


def _scores_at_every_step(recognizers: FoldRecognizers, queries: Queries) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """In pieces: some places in the row of all episodes' steps, and the scores of the prefixes that end there."""
    starts = np.cumsum(queries.lengths) - queries.lengths
    for member, episodes in recognizers.shares(np.arange(len(starts))):
        for batch in _batches(member, episodes, queries):
            lengths = queries.lengths[batch]
            episode_at, step_at = np.repeat(batch, lengths), np.concatenate([np.arange(length) for length in lengths])
            places = starts[episode_at] + step_at
            if member.scores_steps:
                for rows, scores in member.step_scores(
                    list(queries.prefixes(batch, lengths - 1)), queries.allowed(batch)
                ):
                    yield places[rows], scores
            else:
                yield places, queries.prefix_scores(member, episode_at, step_at)


def _batches(recognizer: PreparedRecognizer, episodes: np.ndarray, queries: Queries) -> Iterator[np.ndarray]:
    """Shuffled, since a dataset lists its episodes by their goals. One that streams its scores takes all at once."""
    streams = has_shortcut(recognizer.recognizer, "stream_steps")
    count = 1 if streams else math.ceil(queries.lengths[episodes].sum() * len(recognizer.goals) / SCORES_PER_PIECE)
    for batch in np.array_split(seeding.stream(0, "stepwise").permutation(episodes), min(count, len(episodes))):
        yield from (batch[places] for places in queries.portions(batch, queries.lengths[batch]))
