"""Turns views into standardised positions, headings and paces, for the recognizers that learn from episodes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gr_runner.envs.domain import Domain
from gr_runner.types import Observation, join_states, state_matrix

_STILL = 0.1  # A move of this share of the usual stride has a heading of length ½. Shorter moves are mostly jitter.
_LEAST_DEVIATION = 1e-9  # A column of the states that varies less is constant.


class StepTable(NamedTuple):
    """The concatenated steps of some views, standardised."""

    positions: np.ndarray
    extras: np.ndarray  # What else the states hold, such as a velocity.
    steps: np.ndarray
    starts: np.ndarray  # For each view, its first row.
    lasts: np.ndarray  # For each view, its last row.
    firsts: np.ndarray  # For each row, the first row of its view.


class Standardiser:
    """Scales states by the training episodes' spread. A position's coordinates share one scale, which keeps angles."""

    def __init__(self, domain: Domain, episodes: Sequence[Observation]) -> None:
        self._domain = domain
        positions, states = self._raw(episodes)
        self._centre = positions.mean(axis=0)
        self._extent = float(np.sqrt(positions.var(axis=0).sum())) or 1.0
        position_columns = {column.tobytes() for column in positions.T}
        is_position = np.array([column.tobytes() in position_columns for column in states.T])
        self._is_extra = (states.std(axis=0) > _LEAST_DEVIATION) & ~is_position
        self._mean, self._deviation = states[:, self._is_extra].mean(axis=0), states[:, self._is_extra].std(axis=0)
        moves = np.linalg.norm(np.diff(positions, axis=0), axis=1)
        moves = np.delete(moves, np.cumsum([len(episode) for episode in episodes])[:-1] - 1)
        self._stride = float(np.median(moves[moves > 0])) / self._extent if moves.any() else 1.0

    def _raw(self, views: Sequence[Observation]) -> tuple[np.ndarray, np.ndarray]:
        states = join_states([view.states for view in views])
        return self._domain.position(states), state_matrix(states).astype(np.float64)

    def table(self, views: Sequence[Observation]) -> StepTable:
        positions, states = self._raw(views)
        counts = np.array([len(view) for view in views])
        starts = np.cumsum(counts) - counts
        return StepTable(
            positions=(positions - self._centre) / self._extent,
            extras=(states[:, self._is_extra] - self._mean) / self._deviation,
            steps=np.concatenate([view.steps for view in views]),
            starts=starts,
            lasts=starts + counts - 1,
            firsts=np.repeat(starts, counts),
        )

    def heading(self, moves: np.ndarray) -> np.ndarray:
        """The direction of each move as nearly a unit vector, which shrinks to 0 for an actor that stands still."""
        return moves / (np.linalg.norm(moves, axis=1, keepdims=True) + _STILL * self._stride)

    def pace(self, moves: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """log₂(1 + speed / usual stride) as a column, for moves that each took so many `steps`."""
        return np.log2(1 + np.linalg.norm(moves, axis=1) / np.maximum(steps, 1) / self._stride)[:, None]
