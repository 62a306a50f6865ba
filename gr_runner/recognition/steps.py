"""A batch of views as one table of steps."""

from collections.abc import Callable, Sequence

import numpy as np

from gr_runner.types import Observation, States, join_states, state_matrix, state_parts, take_states

_RECENT_SHARE = 0.25


class Steps:
    """The distinct steps of a batch of observations, in an order that does not depend on the batch's.

    Views of one episode share most of their steps, so a policy is asked about each once, in one call.
    """

    def __init__(self, observations: Sequence[Observation]) -> None:
        seen_states = [observation.states for observation in observations if observation.states is not None]
        seen_actions = [observation.actions for observation in observations if observation.actions is not None]
        states = join_states(seen_states) if seen_states else None
        actions = np.concatenate(seen_actions) if seen_actions else None
        parts = [*([] if states is None else state_parts(states).values()), *([] if actions is None else [actions])]
        rows = np.hstack([state_matrix(part) for part in parts], dtype=np.float64)
        # As one opaque value each, rows are compared many times faster than by np.unique(axis=0).
        as_bytes = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}").ravel()
        _, first, index = np.unique(as_bytes, return_index=True, return_inverse=True)

        self.states: States | None = None if states is None else take_states(states, first)
        self.actions: np.ndarray | None = None if actions is None else actions[first]
        self.index = index
        """For the steps of all observations in a row, the distinct step that each is."""
        self.times = np.concatenate([observation.steps for observation in observations])
        """For the same row, each one's step number."""
        self.starts, self.counts = self._spans(np.array([len(observation) for observation in observations]))
        self.last = self.at(1)
        self.elapsed = self.times[self.starts + self.counts - 1] + 1
        """For each observation, the steps that have passed by its end."""

    def _spans(self, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each observation starts in the row of all steps, and how many steps it has."""
        return np.cumsum(lengths) - lengths, lengths

    def at(self, share: float) -> np.ndarray:
        """For each observation, the distinct step that lies this share of the way through it."""
        return self.index[self.starts + (share * (self.counts - 1)).astype(int)]

    def reduce(self, values: np.ndarray, operation: Callable[..., np.ndarray] = np.add.reduceat) -> np.ndarray:
        """From (..., distinct steps) to (..., observations)."""
        return self.reduce_in_order(values[..., self.index], operation)

    def reduce_in_order(self, values: np.ndarray, operation: Callable[..., np.ndarray]) -> np.ndarray:
        """From (..., the steps of all observations in a row) to (..., observations)."""
        return operation(values, self.starts, axis=-1)

    def mean(self, values: np.ndarray) -> np.ndarray:
        return self.reduce(values) / self.counts

    def recent_mean(self, values: np.ndarray) -> np.ndarray:
        """Over the last quarter of each observation."""
        kept = np.ceil(self.counts * _RECENT_SHARE).astype(int)
        recent = np.arange(len(self.index)) >= np.repeat(self.starts + self.counts - kept, self.counts)
        return np.add.reduceat(values[..., self.index] * recent, self.starts, axis=-1) / kept


class Prefixes(Steps):
    """Stands for every prefix of each observation, in the order of `score_steps`, at a cost linear in the steps."""

    def _spans(self, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        starts = np.repeat(np.cumsum(lengths) - lengths, lengths)
        return starts, np.arange(len(starts)) - starts + 1

    def reduce_in_order(self, values: np.ndarray, operation: Callable[..., np.ndarray]) -> np.ndarray:
        """`operation` is the `reduceat` of a ufunc, whose `accumulate` gives the result for each prefix."""
        accumulate = operation.__self__.accumulate  # type: ignore[attr-defined]
        episodes = np.split(values, np.flatnonzero(self.counts == 1)[1:], axis=-1)
        return np.concatenate([accumulate(episode, axis=-1) for episode in episodes], axis=-1)

    def recent_mean(self, values: np.ndarray) -> np.ndarray:
        kept, sums = np.ceil(self.counts * _RECENT_SHARE).astype(int), self.reduce(values)
        return (sums - sums[..., np.arange(len(kept)) - kept] * (kept < self.counts)) / kept
