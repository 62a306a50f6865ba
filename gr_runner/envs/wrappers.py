"""Wrappers that bring a simulator's spaces into a form that a run can train on and record."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from gr_runner.envs.spaces import is_picture, parts_of
from gr_runner.errors import ConfigError
from gr_runner.types import State, state_parts


class BoundedActions(gym.Wrapper):
    """Declares bounds for a Box of actions that lacks them. The actions themselves pass unchanged.

    Args:
        env: An environment whose actions are a Box.
        limit: The largest sensible action. Each missing bound becomes `-limit` or `limit`.

    Example:
        'env.wrappers=[{_target_:gr_runner.envs.wrappers.BoundedActions,limit:1.0}]'
    """

    def __init__(self, env: gym.Env, limit: float) -> None:
        super().__init__(env)
        space = env.action_space
        if not isinstance(space, spaces.Box):
            raise ConfigError(f"BoundedActions needs a Box of actions, not {space}. Leave it out of env.wrappers.")
        low, high = np.where(space.bounded_below, space.low, -limit), np.where(space.bounded_above, space.high, limit)
        if not (low < high)[~(space.bounded_below & space.bounded_above)].all():
            raise ConfigError(f"BoundedActions with limit={limit} leaves no room in {space}. Raise the limit.")
        self.action_space = spaces.Box(low.astype(space.dtype), high.astype(space.dtype), dtype=space.dtype.type)


class FlatPictures(gym.ObservationWrapper):
    """Turns each picture among the observations of `env` into a vector, for pictures that are too small for a CNN.

    Example:
        env.wrappers=[gr_runner.envs.wrappers.FlatPictures]
    """

    def __init__(self, env: gym.Env) -> None:
        env = with_flat_entries(env)
        super().__init__(env)
        parts = parts_of(env.observation_space)
        self._pictures = [key for key, part in parts.items() if is_picture(part)]
        parts |= {key: spaces.flatten_space(parts[key]) for key in self._pictures}
        self.observation_space = parts[""] if "" in parts else spaces.Dict(list(parts.items()))

    def observation(self, observation: State) -> State:
        parts = state_parts(observation)
        parts = {**parts, **{key: np.ravel(parts[key]) for key in self._pictures}}
        return parts.get("", parts)


def with_flat_entries(env: gym.Env) -> gym.Env:
    """Wrap `env`, if need be, so that a Tuple becomes a Dict, keys are text, and each nested entry is one vector."""
    space = env.observation_space
    entries: dict[str, tuple[Any, spaces.Space]]  # For each new key: the old key or index, and the space.
    if isinstance(space, spaces.Tuple):
        digits = len(str(len(space) - 1))  # So that the keys sort as the entries do.
        entries = {str(index).zfill(digits): (index, part) for index, part in enumerate(space.spaces)}
    elif isinstance(space, spaces.Dict):
        entries = {str(key) or "_": (key, part) for key, part in space.spaces.items()}
    else:
        return env
    nested = {key for key, (_, part) in entries.items() if _is_nested(part)}
    if not nested and all(key == old for key, (old, _) in entries.items()):
        return env

    def flat(observation: Any) -> State:
        return {
            key: np.asarray(spaces.flatten(part, observation[old])) if key in nested else observation[old]
            for key, (old, part) in entries.items()
        }

    parts = [(key, spaces.flatten_space(part) if key in nested else part) for key, (_, part) in entries.items()]
    return gym.wrappers.TransformObservation(env, flat, spaces.Dict(parts))


def _is_nested(space: spaces.Space) -> bool:
    try:
        return isinstance(space, spaces.Dict | spaces.Tuple) and isinstance(spaces.flatten_space(space), spaces.Box)
    except NotImplementedError:  # It holds something that is no array, which the conformance check will name.
        return False


def layers_of(env: gym.Env) -> Iterator[gym.Env]:
    """Yield each wrapper, from the outermost inward, and last the simulator."""
    yield env
    while isinstance(env, gym.Wrapper):
        yield (env := env.env)
