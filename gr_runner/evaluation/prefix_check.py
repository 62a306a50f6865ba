"""Every run checks on a few prefixes that its recognizer can score them, and that `score_steps` does not look ahead."""

import numpy as np

from gr_runner.errors import UserError
from gr_runner.evaluation.fold_recognizers import FoldRecognizers
from gr_runner.evaluation.queries import Queries
from gr_runner.recognition.prepared import PreparedRecognizer
from gr_runner.tools import seeding

_EPISODES, _PREFIXES_OF_AN_EPISODE = 8, 8
_TOLERATED_SHARE = 0.04  # Of the prefixes. Rounding can tip a close vote, which changes a score by much.

# Rounding in float32 differs between a running sum and a fresh one, so scores may differ by this much:
_PROBABILITY_TOLERANCE = 5e-3
_SPREAD_TOLERANCE, _SIZE_TOLERANCE = 1e-3, 1e-4  # Shares of a row's range, and of its largest magnitude.
_LEAST_TOLERANCE = 1e-6

# Where they differ by more, both methods are asked repeatedly, to see whether the recognizer's own chance explains it.
_REPEATS = 12
_EXPLAINED_VARIANCES = 6
_HUGE = 1e30  # Stands in for an infinite score, so that differences stay numbers.


def check_prefixes(recognizers: FoldRecognizers, queries: Queries) -> None:
    rng = seeding.stream(0, "prefix check")
    for member, episodes in recognizers.shares(np.arange(len(queries.lengths))):
        sample = _Sample(member, queries, rng.permutation(episodes)[:_EPISODES], rng)
        by_score = sample.by_score()
        if member.scores_steps and sample.differences([by_score], [sample.by_score_steps()]).any():
            _refuse_unless_by_chance(sample)


class _Sample:
    """Prefixes of some episodes, from the first step to the whole. They are asked in a new order each time."""

    def __init__(
        self, recognizer: PreparedRecognizer, queries: Queries, episodes: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.recognizer, self._queries, self._whole_episodes, self._rng = recognizer, queries, episodes, rng
        # One prefix in each part of an episode, at a place that differs between episodes, and the first and the whole.
        parts = _PREFIXES_OF_AN_EPISODE - 2
        shares = [np.r_[0, (np.arange(parts) + place) / parts, 1] for place in np.linspace(0.1, 0.9, len(episodes))]
        last_steps = [
            np.unique((its_shares * (length - 1)).round().astype(int))
            for its_shares, length in zip(shares, queries.lengths[episodes], strict=True)
        ]
        self.episodes = np.repeat(episodes, [len(steps) for steps in last_steps])
        self.last_steps = np.concatenate(last_steps)

    def by_score(self) -> np.ndarray:
        order = self._rng.permutation(len(self.episodes))
        try:
            scores = self._queries.prefix_scores(self.recognizer, self.episodes[order], self.last_steps[order])
        except Exception as error:
            error.add_note("The recognizer was given prefixes, from one step up. Let it score views of any length.")
            raise
        return scores[np.argsort(order)]

    def by_score_steps(self) -> np.ndarray:
        queries, episodes = self._queries, self._rng.permutation(self._whole_episodes)
        found = np.empty((len(self.episodes), len(self.recognizer.goals)))
        for portion in queries.portions(episodes, queries.lengths[episodes]):
            batch, lengths = episodes[portion], queries.lengths[episodes[portion]]
            rows, in_batch = np.nonzero(self.episodes[:, None] == batch)
            wanted = (np.cumsum(lengths) - lengths)[in_batch] + self.last_steps[rows]
            wholes = list(queries.prefixes(batch, lengths - 1))
            for steps, scores in self.recognizer.step_scores(wholes, queries.allowed(batch)):
                _, in_piece, in_wanted = np.intersect1d(steps, wanted, assume_unique=True, return_indices=True)
                found[rows[in_wanted]] = scores[in_piece]
        return found

    def differences(self, by_score: list[np.ndarray], by_score_steps: list[np.ndarray]) -> np.ndarray:
        """For each prefix, whether the two methods' answers differ by more than rounding and their own scatter."""
        expected, given = (np.nan_to_num(answers).clip(-_HUGE, _HUGE) for answers in (by_score, by_score_steps))
        tolerance = _PROBABILITY_TOLERANCE
        if not self.recognizer.gives_probabilities:
            ordinary = np.ma.masked_where(~(np.abs(by_score[0]) < _HUGE), by_score[0])
            by_size = _SPREAD_TOLERANCE * ordinary.ptp(axis=1) + _SIZE_TOLERANCE * abs(ordinary).max(axis=1)
            tolerance = by_size.filled(0)[:, None] + _LEAST_TOLERANCE
        excess = np.maximum(np.abs(expected.mean(axis=0) - given.mean(axis=0)) - tolerance, 0)
        scatter = (expected - expected[0]).var(axis=0) + (given - given[0]).var(axis=0)
        return np.asarray((excess**2).sum(axis=1) > _EXPLAINED_VARIANCES * scatter.sum(axis=1))


def _refuse_unless_by_chance(sample: _Sample) -> None:
    by_score, by_score_steps = ([ask() for _ in range(_REPEATS)] for ask in (sample.by_score, sample.by_score_steps))
    differs = sample.differences(by_score, by_score_steps)
    if differs.mean() > _TOLERATED_SHARE:
        row = differs.argmax()
        given, expected = (np.array2string(a[0][row], precision=4, threshold=8) for a in (by_score_steps, by_score))
        raise UserError(
            f"{type(sample.recognizer.recognizer).__name__}.score_steps differs from `score` on {differs.sum()} of "
            f"{len(differs)} prefixes. At step {sample.last_steps[row]} of episode {sample.episodes[row]} it gives "
            f"{given}, and `score` gives {expected}. A step's row must be the score of the prefix that ends there, and "
            "must not depend on later steps. Correct score_steps, or remove it."
        )
