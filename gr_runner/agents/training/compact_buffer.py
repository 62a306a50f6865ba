"""The replay buffer of `optimize_memory_usage=true`, which holds each observation once."""

from typing import Any

import numpy as np
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize

from gr_runner.agents.training.hindsight import uniform_below
from gr_runner.errors import ConfigError


class CompactBuffer(ReplayBuffer):
    """A transition takes its next observation from the following row, so a reset overwrites an episode's last one.

    SB3 therefore counts a time limit as a true end, which teaches a wrong value. This class never samples
    such a transition.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{**kwargs, "handle_timeout_termination": False})
        self.handle_timeout_termination = True  # SB3's constructor refuses this, but `add` needs it to note timeouts.

    def _has_outcome(self, transitions: np.ndarray) -> np.ndarray:
        """Whether each transition, numbered position × n_envs + env, still has its observation and its next one."""
        return (self.timeouts.ravel()[transitions] == 0) & (transitions // self.n_envs != self.pos)

    def _draw(self, count: int) -> np.ndarray:
        stored = self.size() * self.n_envs
        candidates = uniform_below(stored, 2 * count)
        usable = candidates[self._has_outcome(candidates)]
        if len(usable) >= count:
            return usable[:count]
        every = np.flatnonzero(self._has_outcome(np.arange(stored)))
        if not len(every):
            raise ConfigError(
                "algorithm.params.optimize_memory_usage=true needs episodes, and a buffer, longer than one step. "
                "Set it to false."
            )
        return every[uniform_below(len(every), count)]

    def sample(self, batch_size: int, env: VecNormalize | None = None) -> ReplayBufferSamples:
        positions, envs = np.divmod(self._draw(batch_size), self.n_envs)
        columns: tuple[Any, ...] = (
            self._normalize_obs(self.observations[positions, envs], env),
            self.actions[positions, envs],
            self._normalize_obs(self.observations[(positions + 1) % self.buffer_size, envs], env),
            self.dones[positions, envs][:, None],
            self._normalize_reward(self.rewards[positions, envs][:, None], env),
        )
        return ReplayBufferSamples(*map(self.to_torch, columns))
