"""Checks in every run that the recognizer can score short prefixes, and that its `score_steps` does not look ahead."""

import numpy as np

from gr_runner.errors import UserError
from gr_runner.evaluation.prefixes import by_score, by_score_steps
from gr_runner.evaluation.queries import Queries
from gr_runner.recognition.prepared import PreparedRecognizer
from gr_runner.tools import seeding

_EPISODES, _PARTS_OF_AN_EPISODE = 8, 6
_TOLERATED_SHARE = 0.04  # Of the prefixes. Rounding can tip a close vote, which changes a score by much.

# Rounding in float32 differs between a running sum and a fresh one, so scores may differ by this much:
_PROBABILITY_TOLERANCE = 5e-3
_RANGE_TOLERANCE, _SIZE_TOLERANCE = 1e-3, 1e-4  # Shares of a row's range, and of its largest magnitude.
_LEAST_TOLERANCE = 1e-6
_HUGE = 1e30  # Stands in for an infinite score, so that differences stay numbers.


def check_prefixes(recognizer: PreparedRecognizer, queries: Queries, its_episodes: np.ndarray) -> None:
    """Compares `score_steps` with `score` on a sample of prefixes, and raises UserError if they differ."""
    rng = seeding.stream(0, "prefix check")
    episodes, ends = _sample(rng.permutation(its_episodes)[:_EPISODES], queries.lengths)
    order = rng.permutation(len(ends))
    episodes, ends = episodes[order], ends[order]
    try:
        expected = by_score(recognizer, queries, episodes, ends)
    except Exception as error:
        error.add_note("The recognizer was given prefixes, from one step up. Let it score views of any length.")
        raise
    if not recognizer.scores_steps:
        return
    given = by_score_steps(recognizer, queries, episodes, ends)
    differs = _differs(expected, given, recognizer.gives_probabilities)
    if differs.mean() > _TOLERATED_SHARE:
        row = differs.argmax()
        given_row, expected_row = (np.array2string(a[row], precision=4, threshold=8) for a in (given, expected))
        raise UserError(
            f"{type(recognizer.recognizer).__name__}.score_steps differs from `score` on {differs.sum()} of "
            f"{len(differs)} prefixes. At step {ends[row]} of episode {episodes[row]} it gives {given_row}, and "
            f"`score` gives {expected_row}. A step's row must be the score of the prefix that ends there, and must "
            "not depend on later steps or on chance. Correct score_steps, or remove it."
        )


def _sample(episodes: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each episode's shortest and longest prefix, and one in each of its parts, at an offset that varies by episode."""
    ends = []
    for episode, offset in zip(episodes, np.linspace(0.1, 0.9, len(episodes)), strict=True):
        shares = np.r_[0, (np.arange(_PARTS_OF_AN_EPISODE) + offset) / _PARTS_OF_AN_EPISODE, 1]
        ends.append(np.unique((shares * (lengths[episode] - 1)).round().astype(int)))
    return np.repeat(episodes, [len(its_ends) for its_ends in ends]), np.concatenate(ends)


def _differs(expected: np.ndarray, given: np.ndarray, are_probabilities: bool) -> np.ndarray:
    """For each prefix, whether any score differs by more than rounding explains."""
    tolerance = _PROBABILITY_TOLERANCE
    if not are_probabilities:
        finite = np.ma.masked_where(~(np.abs(expected) < _HUGE), expected)
        by_size = _RANGE_TOLERANCE * finite.ptp(axis=1) + _SIZE_TOLERANCE * abs(finite).max(axis=1)
        tolerance = by_size.filled(0)[:, None] + _LEAST_TOLERANCE
    one, other = np.nan_to_num([expected, given]).clip(-_HUGE, _HUGE)
    return np.asarray((np.abs(one - other) > tolerance).any(axis=1))
