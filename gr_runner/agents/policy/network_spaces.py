"""Translation between an environment's own spaces and the plain spaces that SB3's networks need.

In a plain space, actions are flat, categories count from 0, a number is an array of one element, and the keys of a Dict
are names that torch accepts. Datasets, noise and users keep the environment's own values.
"""

import math
from collections.abc import Collection

import numpy as np
from gymnasium import spaces

from gr_runner.envs.spaces import Choices, parts_of
from gr_runner.types import Action, State, state_parts


def plain_action_space(space: spaces.Space) -> spaces.Space:
    """The plain form of an action space. A space that is already plain is returned itself."""
    if isinstance(space, spaces.Box) and len(space.shape) != 1:
        return spaces.Box(space.low.ravel(), space.high.ravel(), dtype=space.dtype.type)
    if isinstance(space, spaces.MultiBinary) and not isinstance(space.n, int):
        return spaces.MultiBinary(math.prod(space.shape))
    return _from_zero(space)


def own_action(space: spaces.Space, plain: Action) -> Action:
    """Convert an action of `plain_action_space(space)` back into `space`."""
    if isinstance(space, spaces.Box):
        return np.reshape(plain, space.shape)
    return Choices.of(space).value(np.ravel(plain))


def plain_observation_space(space: spaces.Space, kept_keys: Collection[str] = ()) -> spaces.Space:
    """As `plain_action_space`. The `kept_keys` are known to be names that torch accepts."""
    own = parts_of(space)
    plain = {name: _plain_part(own[key]) for key, name in _network_keys(space, kept_keys).items()}
    if all(own.get(name) is part for name, part in plain.items()):
        return space
    return plain[""] if "" in plain else spaces.Dict(list(plain.items()))


def _plain_part(space: spaces.Space) -> spaces.Space:
    if isinstance(space, spaces.Box) and space.shape == ():
        return plain_action_space(space)
    return _from_zero(space)


def _from_zero(space: spaces.Space) -> spaces.Space:
    if isinstance(space, spaces.Discrete) and space.start != 0:
        return spaces.Discrete(int(space.n))
    if isinstance(space, spaces.MultiDiscrete) and (space.nvec.ndim != 1 or space.start.any()):
        return spaces.MultiDiscrete(space.nvec.ravel())
    return space


def _network_keys(space: spaces.Space, kept_keys: Collection[str]) -> dict[str, str]:
    """The network's name for each key. SB3 names a module after each, and torch refuses `a.b`, `items` or `type`."""
    names = {key: key for key in parts_of(space)}
    if all(key in kept_keys for key in names):
        return names
    from torch.nn import ModuleDict

    modules = ModuleDict()
    for key in names:
        if key not in kept_keys and ("." in key or hasattr(modules, key)):
            name = key.replace(".", "_")
            while name in names.values() or hasattr(modules, name):
                name += "_"
            names[key] = name
    return names


class StateTranslation:
    """Converts a state or a batch from the environment's `own` space into the space that a network has `learned`."""

    def __init__(self, own: spaces.Space, learned: spaces.Space) -> None:
        learned_parts = parts_of(learned)
        self._names = _network_keys(own, learned_parts)
        self._changed = {
            key: part
            for key, part in parts_of(own).items()
            if _plain_part(part) is not part and _takes_it_plain(learned_parts.get(self._names[key]), part)
        }
        if not set(self._names.values()) <= set(learned_parts):  # The agent's preprocessing joins the entries.
            self._names = {key: key for key in self._names}
        self.is_needed = bool(self._changed) or any(key != name for key, name in self._names.items())

    def __call__(self, observation: State) -> State:
        given = state_parts(observation)
        parts = {name: self._plain(key, given[key]) for key, name in self._names.items() if key in given}
        return parts.get("", parts)

    def _plain(self, key: str, values: np.ndarray) -> np.ndarray:
        if (space := self._changed.get(key)) is None:
            return values
        batch = np.shape(values)[: np.ndim(values) - len(space.shape or ())]
        if isinstance(space, spaces.Box):
            return np.reshape(values, (*batch, 1))
        options = Choices.of(space).options(values)
        return options.reshape(batch if isinstance(space, spaces.Discrete) else (*batch, -1))


def _takes_it_plain(learned: spaces.Space | None, own: spaces.Space) -> bool:
    """A network that stock SB3 trained on a space with a `start` saw the values unshifted."""
    return type(learned) is type(own) and learned is not None and _from_zero(learned) is learned
