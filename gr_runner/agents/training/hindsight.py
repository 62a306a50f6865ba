"""Hindsight experience replay (HER), sampled in a few array operations."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.type_aliases import DictReplayBufferSamples
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

GoalFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Relabelling:
    """Gives transitions the reward and ending of another goal. The functions take achieved and desired goals."""

    reward: GoalFunction
    reached: GoalFunction | None = None
    """If given, a relabelled transition ends the episode exactly when it reaches its new goal."""
    can_fail: bool = False
    """Whether an episode can also end in a failure, such as a crash, that has a reward of its own."""

    def apply(
        self, achieved: np.ndarray, old: np.ndarray, new: np.ndarray, rewards: np.ndarray, dones: np.ndarray
    ) -> None:
        """Overwrites `rewards` and `dones` with those for the `new` goals in place of the `old` ones."""
        if self.reached is None:
            rewards[:] = self.reward(achieved, new)
            return
        # A crash is a crash whatever the goal, so it keeps its reward and stays terminal.
        relabelled = ((dones == 0) | self.reached(achieved, old)) if self.can_fail else True
        np.copyto(rewards, self.reward(achieved, new), where=relabelled)
        np.copyto(dones, self.reached(achieved, new), where=relabelled)


def uniform_below(limit: int | np.ndarray, count: int) -> np.ndarray:
    """Random whole numbers from NumPy's global generator, which SB3 seeds. Several times quicker than `randint`."""
    return (np.random.random_sample(count) * limit).astype(np.intp)


class HindsightBuffer(HerReplayBuffer):
    """SB3's HER buffer with quicker sampling and a `random` strategy. Transitions are numbered pos × n_envs + env."""

    def __init__(
        self,
        *args: Any,
        strategy: str,
        reward: GoalFunction | None = None,
        reached: GoalFunction | None = None,
        can_fail: bool = False,
        **kwargs: Any,
    ) -> None:
        """`reward`, `reached` and `can_fail` are those of `Relabelling`. Without `reward`, the simulator's is used."""
        super().__init__(*args, **kwargs)
        self.strategy = strategy
        self.relabelling = Relabelling(reward or self._simulator_reward, reached, can_fail)

    def _simulator_reward(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        """A method and not a closure, so that a callback can save the buffer and load it in another training."""
        assert self.env is not None
        rows = (len(achieved), *(self.observation_space["achieved_goal"].shape or (1,)))
        arguments: tuple[object, ...] = (achieved.reshape(rows), desired.reshape(rows), [{}] * len(achieved))
        if isinstance(self.env.unwrapped, DummyVecEnv):
            return self.env.unwrapped.envs[0].get_wrapper_attr("compute_reward")(*arguments)
        return self.env.env_method("compute_reward", *arguments, indices=[0])[0]

    def draw(self, batch_size: int) -> tuple[np.ndarray, np.ndarray]:
        """A batch of transitions, and for the share that is relabelled, the transitions that give their new goals."""
        chosen = self._finished_transitions(batch_size)
        count = int(self.her_ratio * batch_size)
        if self.strategy == "random":
            return chosen, self._finished_transitions(count)
        relabelled = chosen[:count]
        position, env = np.divmod(relabelled, self.n_envs)
        start, length = self.ep_start.ravel()[relabelled], self.ep_length.ravel()[relabelled]
        if self.strategy == "final":
            offset = length - 1
        else:
            first = (position - start) % self.buffer_size if self.strategy == "future" else 0
            offset = first + uniform_below(length - first, count)
        return chosen, (start + offset) % self.buffer_size * self.n_envs + env

    def _finished_transitions(self, count: int) -> np.ndarray:
        """Draws uniformly from finished episodes. Rejection sampling usually spares a scan of the whole buffer."""
        lengths = self.ep_length.ravel()[: self.size() * self.n_envs]
        candidates = uniform_below(len(lengths), count + count // 2)
        finished = candidates[lengths[candidates] > 0]
        if len(finished) >= count:
            return finished[:count]
        every = np.flatnonzero(lengths)
        return every[uniform_below(len(every), count)]

    def sample(self, batch_size: int, env: VecNormalize | None = None) -> DictReplayBufferSamples:  # type: ignore[override]
        chosen, goal_sources = self.draw(batch_size)
        at, count = np.divmod(chosen, self.n_envs), len(goal_sources)
        observations = {key: values[at] for key, values in self.observations.items()}
        following = {key: values[at] for key, values in self.next_observations.items()}
        rewards, dones = self.rewards[at], self.dones[at] * (1 - self.timeouts[at])
        goals = self.next_observations["achieved_goal"][np.divmod(goal_sources, self.n_envs)]
        old_goals = observations["desired_goal"][:count]
        self.relabelling.apply(following["achieved_goal"][:count], old_goals, goals, rewards[:count], dones[:count])
        observations["desired_goal"][:count] = following["desired_goal"][:count] = goals

        def tensors(parts: dict[str, np.ndarray]) -> dict[str, torch.Tensor]:
            normalized: Any = self._normalize_obs(parts, env)
            return {key: self.to_torch(values) for key, values in normalized.items()}

        return DictReplayBufferSamples(
            observations=tensors(observations),
            actions=self.to_torch(self.actions[at]),
            next_observations=tensors(following),
            dones=self.to_torch(dones[:, None]),
            rewards=self.to_torch(self._normalize_reward(rewards[:, None], env)),
        )
