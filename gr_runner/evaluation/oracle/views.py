"""The observer's part in a view's likelihood: the chance that it keeps just those steps, given the episode's length."""

import functools
from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln

from gr_runner.config.fractions import Rounding, kept_count
from gr_runner.config.schema import ObserveSettings
from gr_runner.types import Observation


def fraction_chances(views: Sequence[Observation], observe: ObserveSettings, limit: int) -> np.ndarray:
    """(views, lengths from 1): the log chance, summed over modes and fractions, up to the longest possible length."""
    counts = _kept_counts(tuple(observe.fractions), observe.rounding, limit)
    chances = np.array([_log_chances(view.steps, counts, observe.modes) for view in views])
    for row, view in enumerate(views):
        if observe.known_start and len(view) > 1:  # The mode may have selected only the steps after the start.
            chances[row] = np.logaddexp(chances[row], _log_chances(view.steps[1:], counts, observe.modes))
    return chances[:, : np.flatnonzero(np.isfinite(chances).any(axis=0))[-1] + 1]


@functools.lru_cache(maxsize=1)
def _kept_counts(fractions: tuple[float, ...], rounding: Rounding, limit: int) -> np.ndarray:
    """(fractions, lengths from 1): the number of steps that a view keeps."""
    return np.array([[kept_count(each, length, rounding) for length in range(1, limit + 1)] for each in fractions])


def _log_chances(steps: np.ndarray, counts: np.ndarray, modes: Sequence[str]) -> np.ndarray:
    count, lengths = len(steps), np.arange(1, counts.shape[1] + 1)
    fractions = (counts == count).sum(axis=0) * (lengths > steps[-1])
    hidden, by_mode = np.maximum(lengths - count, 0), []
    if "subset" in modes:
        by_mode.append(gammaln(count + 1) + gammaln(hidden + 1) - gammaln(lengths + 1))
    if "window" in modes and steps[-1] - steps[0] == count - 1:
        by_mode.append(-np.log(hidden + 1))
    if steps[-1] == count - 1:
        by_mode += [np.zeros(len(lengths)) for mode in modes if mode in ("prefix", "given")]
    return np.log(fractions) + np.logaddexp.reduce(by_mode)
