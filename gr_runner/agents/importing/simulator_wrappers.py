"""Our versions of the RL Zoo's wrappers, for `env.wrappers`. Cache keys hold their dotted names: do not move them."""

from collections.abc import Sequence
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from gr_runner.agents.policy.inputs import History, Mask
from gr_runner.envs.spaces import parts_of
from gr_runner.errors import ConfigError
from gr_runner.types import Action, State

Step = tuple[State, SupportsFloat, bool, bool, dict[str, Any]]


def _count(value: object, name: str) -> int:
    if type(value) is not int or value < 1:
        raise ConfigError(f"env.wrappers: {name}={value!r} should be a whole number greater than 0.")
    return value


class FrameSkip(gym.Wrapper):
    """Holds each action for `skip` steps, and sums their rewards."""

    def __init__(self, env: gym.Env, skip: int = 4) -> None:
        super().__init__(env)
        self._skip = _count(skip, "skip")

    def step(self, action: Action) -> Step:
        rewards: list[float] = []
        while True:
            observation, reward, terminated, truncated, info = self.env.step(action)
            rewards.append(float(reward))
            if terminated or truncated or len(rewards) == self._skip:
                return observation, sum(rewards), terminated, truncated, info


class YAMLCompatResizeObservation(gym.wrappers.ResizeObservation):
    """Gymnasium's ResizeObservation, which insists on a tuple, for the lists that a config holds."""

    def __init__(self, env: gym.Env, shape: Sequence[int]) -> None:
        height, width = shape
        super().__init__(env, (height, width))


class MaskVelocityWrapper(gym.ObservationWrapper):
    """Sets the `hidden` components to zero, as the Zoo's `NoVel` environments do."""

    def __init__(self, env: gym.Env, hidden: list[int]) -> None:
        super().__init__(env)
        self._mask = Mask(hidden)

    def observation(self, observation: State) -> State:
        return self._mask(observation, None)


class HistoryWrapper(gym.Wrapper):
    """Shows the last states and then the last actions. In a Dict, they replace the entry `observation`."""

    def __init__(self, env: gym.Env, horizon: int = 2) -> None:
        super().__init__(env)
        parts, actions = parts_of(env.observation_space), env.action_space
        key = "" if "" in parts else "observation"
        states = parts.get(key)
        if not all(isinstance(space, gym.spaces.Box) and len(space.shape) == 1 for space in (states, actions)):
            raise ConfigError("HistoryWrapper needs observations and actions that are flat Boxes. Leave it out.")
        assert isinstance(states, gym.spaces.Box) and isinstance(actions, gym.spaces.Box)
        self._history, self._dtype = History(_count(horizon, "horizon"), actions.shape[0]), states.dtype
        low = np.concatenate([*[states.low] * horizon, *[actions.low] * horizon])
        high = np.concatenate([*[states.high] * horizon, *[actions.high] * horizon])
        parts[key] = gym.spaces.Box(low, high, dtype=np.dtype(states.dtype).type)
        self.observation_space = gym.spaces.Dict(list(parts.items())) if key else parts[key]

    def _remembered(self, observation: State, action: np.ndarray | None) -> State:
        seen = self._history(observation, action)
        if isinstance(seen, dict):
            return {**seen, "observation": seen["observation"].astype(self._dtype)}
        return seen.astype(self._dtype)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[State, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._history.reset()
        return self._remembered(observation, None), info

    def step(self, action: Action) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._remembered(observation, np.array(action)), reward, terminated, truncated, info
