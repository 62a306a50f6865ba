"""Scores the prefixes of episodes in bounded memory, with `score` or `score_steps`, and checks that the two agree."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from gr_runner.errors import UserError
from gr_runner.evaluation.problem import Queries
from gr_runner.recognition.prepared import SCORES_PER_PIECE, PreparedRecognizer
from gr_runner.recognition.shortcuts import find_shortcut
from gr_runner.tools import seeding

_EPISODES, _PARTS_PER_EPISODE = 8, 6
_TOLERATED_SHARE = 0.04  # Of the prefixes. Rounding can tip a close vote, which changes a score by much.

# Rounding in float32 differs between a running sum and a fresh one, so scores may differ by this much:
_PROBABILITY_TOLERANCE = 5e-3
_RANGE_TOLERANCE, _SIZE_TOLERANCE = 1e-3, 1e-4  # Shares of a row's range, and of its largest magnitude.
_LEAST_TOLERANCE = 1e-6

# If they differ by more, both methods are asked repeatedly, to see whether the recognizer's randomness explains it.
_REPEATS = 12
_EXPLAINED_VARIANCES = 6  # The squared difference of the two mean answers may be this many times their variance.

_HUGE = 1e30  # Stands in for an infinite score, so that differences stay numbers.


def by_score(recognizer: PreparedRecognizer, queries: Queries, episodes: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Scores the prefix of each of `episodes` that ends at the step in `ends`, as a view of its own."""
    scores = np.empty((len(episodes), len(recognizer.goals)))
    for rows in queries.portions(episodes, ends + 1):
        scores[rows] = recognizer.scores(queries.prefixes(episodes[rows], ends[rows]), queries.allowed(episodes[rows]))
    return scores


def by_score_steps(
    recognizer: PreparedRecognizer, queries: Queries, episodes: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """Like `by_score`, but picks the rows from one pass along each episode. No prefix may be asked for twice."""
    scores, wanted = np.empty((len(episodes), len(recognizer.goals))), queries.starts[episodes] + ends
    for steps, piece in at_every_step(recognizer, queries, np.array(list(dict.fromkeys(episodes)))):
        _, in_piece, in_wanted = np.intersect1d(steps, wanted, assume_unique=True, return_indices=True)
        scores[in_wanted] = piece[in_piece]
    return scores


def at_every_step(
    recognizer: PreparedRecognizer, queries: Queries, episodes: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields the scores of every prefix in pieces: indices into the dataset's concatenated steps, and their rows."""
    # A recognizer that streams its scores bounds their memory itself, and is fastest with all episodes at once.
    streams = find_shortcut(recognizer.recognizer, "stream_steps") is not None
    count = 1 if streams else math.ceil(queries.lengths[episodes].sum() * len(recognizer.goals) / SCORES_PER_PIECE)
    for group in np.array_split(episodes, min(count, len(episodes))):
        for portion in queries.portions(group, queries.lengths[group]):
            batch, lengths = group[portion], queries.lengths[group[portion]]
            episode_at, step_at = np.repeat(batch, lengths), np.concatenate([np.arange(length) for length in lengths])
            steps = queries.starts[episode_at] + step_at
            if recognizer.scores_steps:
                full_views = list(queries.prefixes(batch, lengths - 1))
                for rows, scores in recognizer.step_scores(full_views, queries.allowed(batch)):
                    yield steps[rows], scores
            else:
                yield steps, by_score(recognizer, queries, episode_at, step_at)


def check_prefixes(recognizer: PreparedRecognizer, queries: Queries) -> None:
    """Compares `score_steps` with `score` on a sample of prefixes, and raises UserError if they differ.

    A recognizer that draws random numbers, such as a particle filter, may differ by as much as its own answers vary.
    """
    rng = seeding.stream(0, "prefix check")
    episodes, ends = _sample(rng.permutation(len(queries.lengths))[:_EPISODES], queries.lengths)

    def ask(method: Callable[..., np.ndarray], times: int) -> list[np.ndarray]:
        """Asks in a new order each time, so that a recognizer that reseeds in every call varies too."""
        orders = [rng.permutation(len(ends)) for _ in range(times)]
        return [method(recognizer, queries, episodes[order], ends[order])[np.argsort(order)] for order in orders]

    try:
        expected = ask(by_score, 1)
    except Exception as error:
        error.add_note("The recognizer was given prefixes, from one step up. Let it score views of any length.")
        raise
    if not recognizer.scores_steps or not _differs(recognizer, expected, ask(by_score_steps, 1)).any():
        return
    expected, given = ask(by_score, _REPEATS), ask(by_score_steps, _REPEATS)
    differs = _differs(recognizer, expected, given)
    if differs.mean() > _TOLERATED_SHARE:
        row = differs.argmax()
        given_row, expected_row = (np.array2string(a[0][row], precision=4, threshold=8) for a in (given, expected))
        raise UserError(
            f"{type(recognizer.recognizer).__name__}.score_steps differs from `score` on {differs.sum()} of "
            f"{len(differs)} prefixes. At step {ends[row]} of episode {queries.numbers[episodes[row]]} it gives "
            f"{given_row}, and `score` gives {expected_row}. A step's row must be the score of the prefix that "
            "ends there, and must not depend on later steps. Correct score_steps, or remove it."
        )


def _sample(episodes: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each episode's shortest and longest prefix, and one in each of its parts, at an offset that varies by episode."""
    ends = []
    for episode, offset in zip(episodes, np.linspace(0.1, 0.9, len(episodes)), strict=True):
        shares = np.r_[0, (np.arange(_PARTS_PER_EPISODE) + offset) / _PARTS_PER_EPISODE, 1]
        ends.append(np.unique((shares * (lengths[episode] - 1)).round().astype(int)))
    return np.repeat(episodes, [len(its_ends) for its_ends in ends]), np.concatenate(ends)


def _differs(recognizer: PreparedRecognizer, expected: list[np.ndarray], given: list[np.ndarray]) -> np.ndarray:
    """For each prefix, whether two lists of repeated answers differ by more than rounding and their own variance."""
    tolerance = _PROBABILITY_TOLERANCE
    if not recognizer.gives_probabilities:
        finite = np.ma.masked_where(~(np.abs(expected[0]) < _HUGE), expected[0])
        by_size = _RANGE_TOLERANCE * finite.ptp(axis=1) + _SIZE_TOLERANCE * abs(finite).max(axis=1)
        tolerance = by_size.filled(0)[:, None] + _LEAST_TOLERANCE
    one, other = (np.nan_to_num(answers).clip(-_HUGE, _HUGE) for answers in (expected, given))
    excess = np.maximum(np.abs(one.mean(axis=0) - other.mean(axis=0)) - tolerance, 0)
    variance = (one - one[0]).var(axis=0) + (other - other[0]).var(axis=0)
    return np.asarray((excess**2).sum(axis=1) > _EXPLAINED_VARIANCES * variance.sum(axis=1))
