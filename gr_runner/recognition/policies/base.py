"""The base class of recognizers that judge each observed step by their agents' policies.

A policy is evaluated once for a whole batch of views, and the results are then summed view by view.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from gr_runner.agents.policy.agent import Agent
from gr_runner.agents.spec import ModelSpec
from gr_runner.recognition.agent_recognizer import AgentRecognizer
from gr_runner.recognition.context import Context
from gr_runner.types import Goal, Observation, States, join_views, part_of, state_matrix, state_parts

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
        joined = join_views(observations)
        parts = [] if joined.states is None else list(state_parts(joined.states).values())
        parts += [] if joined.actions is None else [joined.actions]
        rows = np.hstack([state_matrix(part) for part in parts], dtype=np.float64)
        # As one opaque value each, rows are compared many times faster than by np.unique(axis=0).
        as_bytes = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}").ravel()
        _, first, self.index = np.unique(as_bytes, return_index=True, return_inverse=True)
        distinct = part_of(joined, first)
        self.states, self.actions, self.step_numbers = distinct.states, distinct.actions, joined.steps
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


class PolicyRecognizer(AgentRecognizer):
    reads = ("states", "actions", "simulator")

    _agents: list[Agent]  # One for each goal.

    def models(self, context: Context, goals: Sequence[Goal]) -> list[ModelSpec]:
        return self.specs(context, goals)

    def adapt(self, context: Context, goals: Sequence[Goal]) -> None:
        self._context, self._goals = context, list(goals)
        self._agents = context.agents(self.models(context, goals))[-len(goals) :]  # Others may precede them.

    def score(self, observations: Sequence[Observation]) -> np.ndarray:
        return self._scores(Steps(observations))

    def score_steps(self, observations: Sequence[Observation]) -> np.ndarray:
        return self._scores(Prefixes(observations))

    def _scores(self, steps: Steps) -> np.ndarray:
        """Returns (views, goals)."""
        raise NotImplementedError

    def _states_by_goal(self, steps: Steps) -> Iterator[States]:
        """The distinct states as an agent would see them on its way to each goal."""
        assert steps.states is not None
        return (self._context.domain.with_goal(steps.states, goal) for goal in self._goals)
