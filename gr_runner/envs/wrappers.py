"""Wrappers that bring a simulator into the form that a run takes. Error messages advise the public ones."""

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from gr_runner.envs.spaces import is_picture, parts_of
from gr_runner.errors import ConfigError, SimulatorError
from gr_runner.types import State, state_parts


class BoundedActions(gym.Wrapper):
    """Declares ±`limit` wherever the Box of actions has no bound. Actions pass unchanged."""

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
    """Each picture becomes a vector, for pictures that are too small for a CNN. Other entries stay as they are."""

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
    """A Tuple becomes a Dict, every key becomes text, and each nested entry becomes one vector."""
    space = env.observation_space
    entries: dict[str, tuple[Any, spaces.Space]]  # By its new key: where an entry is found, and its space.
    if isinstance(space, spaces.Tuple):
        digits = len(str(len(space) - 1))  # So that the keys sort as the entries do.
        entries = {str(index).zfill(digits): (index, part) for index, part in enumerate(space.spaces)}
    elif isinstance(space, spaces.Dict):
        entries = {str(key) or "_": (key, part) for key, part in space.spaces.items()}
    else:
        return env
    nested = {key for key, (_, part) in entries.items() if _is_nested(part)}
    if not nested and all(key == place for key, (place, _) in entries.items()):
        return env

    def flat(observation: Any) -> State:
        return {
            key: np.asarray(spaces.flatten(part, observation[place])) if key in nested else observation[place]
            for key, (place, part) in entries.items()
        }

    parts = [(key, spaces.flatten_space(part) if key in nested else part) for key, (_, part) in entries.items()]
    return gym.wrappers.TransformObservation(env, flat, spaces.Dict(parts))


def _is_nested(space: spaces.Space) -> bool:
    try:
        return isinstance(space, spaces.Dict | spaces.Tuple) and isinstance(spaces.flatten_space(space), spaces.Box)
    except NotImplementedError:  # It holds something that is no array, which the conformance check will name.
        return False


def reset_with_options(env: gym.Env, seed: int | None, options: dict[str, Any] | None) -> tuple[State, dict[str, Any]]:
    """A `reset` that takes a seed alone will do, as long as there is no goal to pass."""
    if takes(env, "options"):
        return env.reset(seed=seed, options=options)
    if options and options.get("goal") is not None:
        raise SimulatorError(
            f"{type(env).__name__}.reset takes no options, so it cannot be given a goal. "
            "Define it as reset(self, *, seed=None, options=None)."
        )
    return env.reset(seed=seed)


class _WithoutOptions(gym.Wrapper):
    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[State, dict[str, Any]]:
        return reset_with_options(self.env, seed, options)


def tolerate_missing_options(env: gym.Env) -> None:
    """Gymnasium's wrappers always pass `options` on. The outermost layer stays the object that was built."""
    for layer in list(layers_of(env)):
        if isinstance(layer, gym.Wrapper) and not takes(layer.env, "options"):
            layer.env = _WithoutOptions(layer.env)


def takes(env: gym.Env, argument: str) -> bool:
    """Whether its `reset` does."""
    return _takes(type(env).reset, argument)


@functools.cache
def _takes(function: Callable[..., object], argument: str) -> bool:
    parameters = inspect.signature(function).parameters
    return argument in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


def layers_of(env: gym.Env) -> Iterator[gym.Env]:
    """From the outermost wrapper to the simulator."""
    yield env
    while isinstance(env, gym.Wrapper):
        yield (env := env.env)
