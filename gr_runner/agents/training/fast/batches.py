"""Moves a replay buffer's arrays into a single table, so that drawing a batch is one indexing operation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gr_runner.agents.training.hindsight import HindsightBuffer, uniform_below
from gr_runner.agents.training.normalizer import Normalizer
from gr_runner.envs.spaces import parts_of

_REWARD, _DONE, _TIMEOUT = -3, -2, -1  # The last columns of a row.


@dataclass(frozen=True)
class Batch:
    """Normalised transitions, with a row for each feature and a column for each transition."""

    states: np.ndarray
    actions: np.ndarray
    next_states: np.ndarray
    rewards: np.ndarray
    dones: np.ndarray


class ReplayTable:
    """A row is: state, next state, action, reward, done, timeout. The buffer's arrays become views of it."""

    def __init__(self, buffer: Any) -> None:
        self._buffer = buffer
        self._columns, self._width = {}, 0
        for key, part in parts_of(buffer.observation_space).items():
            size = int(np.prod(part.shape or ()))
            self._columns[key] = slice(self._width, self._width + size)
            self._width += size
        width = self._width
        table = np.zeros((buffer.buffer_size, buffer.n_envs, 2 * width + buffer.action_dim + 3), np.float32)
        self._rows = table.reshape(-1, table.shape[-1])
        for name, block in (("observations", table[..., :width]), ("next_observations", table[..., width : 2 * width])):
            old = getattr(buffer, name)
            shapes = {key: part.shape for key, part in old.items()} if isinstance(old, dict) else {"": old.shape}
            views = {key: block[..., columns].reshape(shapes[key]) for key, columns in self._columns.items()}
            setattr(buffer, name, views if isinstance(old, dict) else views[""])
        buffer.actions = table[..., 2 * width : _REWARD]
        buffer.rewards, buffer.dones, buffer.timeouts = table[..., _REWARD], table[..., _DONE], table[..., _TIMEOUT]

    def sample(self, size: int, normalizer: Normalizer | None) -> Batch:
        buffer, width = self._buffer, self._width
        if isinstance(buffer, HindsightBuffer):
            chosen, goal_sources = buffer.draw(size)
        else:
            chosen, goal_sources = uniform_below(buffer.size() * buffer.n_envs, size), None
        block = self._rows.take(chosen, axis=0).T.copy()
        both = block[: 2 * width].reshape(2, width, size)  # The states, and the next states.
        rewards, dones = block[_REWARD], block[_DONE] * (1 - block[_TIMEOUT])
        if goal_sources is not None:
            achieved, desired, count = self._columns["achieved_goal"], self._columns["desired_goal"], len(goal_sources)
            goals = self._rows.take(goal_sources, axis=0)[:, width:][:, achieved]
            outcome, old_goals = both[1, achieved, :count].T, both[0, desired, :count].T
            buffer.relabelling.apply(outcome, old_goals, goals, rewards[:count], dones[:count])
            both[:, desired, :count] = goals.T
        if normalizer is not None:
            normalizer.normalize_columns(both)
            rewards = normalizer.normalize_reward(rewards)
        return Batch(both[0], block[2 * width : _REWARD], both[1], rewards, dones)
