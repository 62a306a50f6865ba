"""Scores prefixes of a dataset's episodes, with the recognizer's `score` or its `score_steps`, in bounded memory."""

import math
from collections.abc import Iterator

import numpy as np

from gr_runner.evaluation.queries import Queries
from gr_runner.recognition.prepared import SCORES_PER_PIECE, PreparedRecognizer
from gr_runner.recognition.shortcuts import find_shortcut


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
