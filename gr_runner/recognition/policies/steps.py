"""Lets a recognizer evaluate a policy once for a whole batch of views, and then sum the results view by view."""

from collections.abc import Sequence

import numpy as np

from gr_runner.types import Observation, States, join_states, state_matrix, state_parts, take_states

_RECENT_SHARE = 0.25


class Steps:
    """The distinct steps of a batch of views. Views of one episode share most of their steps.

    Attributes:
        states, actions: The distinct steps, in an order that does not depend on the order of the views.
        index, step_numbers: For the concatenated steps of all views, which distinct step each is, and its number.
        starts, counts: Where each view begins among the concatenated steps, and how many steps it has.
        last, elapsed: For each view, its last distinct step, and how many steps of the episode have passed by then.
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
        _, first, self.index = np.unique(as_bytes, return_index=True, return_inverse=True)

        self.states: States | None = None if states is None else take_states(states, first)
        self.actions: np.ndarray | None = None if actions is None else actions[first]
        self.step_numbers = np.concatenate([observation.steps for observation in observations])
        self.starts, self.counts = self._spans(np.array([len(observation) for observation in observations]))
        self.last = self.at(1)
        self.elapsed = self.step_numbers[self.starts + self.counts - 1] + 1

    def _spans(self, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.cumsum(lengths) - lengths, lengths

    def at(self, share: float) -> np.ndarray:
        """For each view, the distinct step that lies this share of the way through it."""
        return self.index[self.starts + (share * (self.counts - 1)).astype(int)]

    def reduce(self, values: np.ndarray, operation: np.ufunc = np.add) -> np.ndarray:
        """Combines values (..., distinct steps) over each view, to (..., views)."""
        return self.reduce_concatenated(values[..., self.index], operation)

    def reduce_concatenated(self, values: np.ndarray, operation: np.ufunc) -> np.ndarray:
        """Like `reduce`, for values (..., concatenated steps)."""
        return operation.reduceat(values, self.starts, axis=-1)

    def mean(self, values: np.ndarray) -> np.ndarray:
        return self.reduce(values) / self.counts

    def recent_mean(self, values: np.ndarray) -> np.ndarray:
        """The mean over the last quarter of each view."""
        kept = np.ceil(self.counts * _RECENT_SHARE).astype(int)
        is_recent = np.arange(len(self.index)) >= np.repeat(self.starts + self.counts - kept, self.counts)
        return self.reduce_concatenated(values[..., self.index] * is_recent, np.add) / kept


class Prefixes(Steps):
    """Treats every prefix of each observation as a view, in the order of `score_steps` and in linear time."""

    def _spans(self, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        starts = np.repeat(np.cumsum(lengths) - lengths, lengths)
        return starts, np.arange(len(starts)) - starts + 1

    def reduce_concatenated(self, values: np.ndarray, operation: np.ufunc) -> np.ndarray:
        episodes = np.split(values, np.flatnonzero(self.counts == 1)[1:], axis=-1)
        return np.concatenate([operation.accumulate(episode, axis=-1) for episode in episodes], axis=-1)

    def recent_mean(self, values: np.ndarray) -> np.ndarray:
        kept, sums = np.ceil(self.counts * _RECENT_SHARE).astype(int), self.reduce(values)
        return (sums - sums[..., np.arange(len(kept)) - kept] * (kept < self.counts)) / kept
