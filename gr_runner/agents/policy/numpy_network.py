"""What an agent needs to know of a policy network, and the forward pass of a plain MLP in NumPy.

For one observation at a time, NumPy is several times faster than torch.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from gymnasium import spaces

from gr_runner.agents.policy.inputs import Normalization
from gr_runner.envs.spaces import parts_of
from gr_runner.types import State

DistributionKind = Literal["squashed", "clipped", "logits", "values", "choices"]
"""How a network's outputs become an action.

squashed: the tanh of a normal sample. clipped: a normal sample, clipped to the action space. logits: a sample of their
softmax. values: the action with the highest Q-value. choices: a softmax for each component of the action.
"""

Activation = Literal["relu", "tanh"]

LOG_STD_RANGE = (-20.0, 2.0)  # SB3 clips the log standard deviations of SAC to this range.


class Layer(NamedTuple):
    weight: np.ndarray
    """Of shape (inputs, outputs). It must be in C order, since another order rounds the products differently."""
    bias: np.ndarray
    activation: Activation | None = None


@dataclass(frozen=True)
class Mlp:
    """The layers from a flat observation to the mean action, or to the scores of discrete actions."""

    layers: list[Layer]
    log_std: Layer | np.ndarray | None
    """A second output layer or a constant. None for a policy that does not sample continuous actions."""


@dataclass(frozen=True)
class Network:
    """A policy network, whether it was read with torch or without."""

    observation_space: spaces.Space
    action_space: spaces.Space
    kind: DistributionKind
    mlp: Mlp | None
    """None unless the network is a plain MLP on vectors."""


def distribution_kind(action_space: spaces.Space, is_actor_critic: bool, squashes: bool) -> DistributionKind:
    if isinstance(action_space, spaces.Discrete):
        return "logits" if is_actor_critic else "values"
    if isinstance(action_space, spaces.MultiDiscrete | spaces.MultiBinary):
        return "choices"
    return "squashed" if squashes else "clipped"


def suits_mlp(observation_space: spaces.Space, action_space: spaces.Space) -> bool:
    """Whether `NumpyForwardPass` can serve these spaces."""
    parts = parts_of(observation_space).values()
    are_vectors = all(isinstance(part, spaces.Box | spaces.MultiBinary) and len(part.shape) == 1 for part in parts)
    return are_vectors and not isinstance(action_space, spaces.MultiBinary)


def _flat_statistics(space: spaces.Space, normalization: Normalization) -> np.ndarray:
    """Three rows over the flat input: the mean, 1 / standard deviation, and the clip range."""
    columns = []
    for key, part in parts_of(space).items():
        ones = np.ones(spaces.flatdim(part))
        if key in normalization.mean:
            scale = 1 / np.sqrt(normalization.var[key].ravel() + normalization.epsilon)
            columns.append([normalization.mean[key].ravel(), scale, normalization.clip * ones])
        else:
            columns.append([0 * ones, ones, np.inf * ones])
    return np.concatenate(columns, axis=1)


class NumpyForwardPass:
    """Computes what `TorchForwardPass` does, after applying any `normalization` to the observation."""

    remembers = False
    memory = None

    def __init__(self, mlp: Mlp, space: spaces.Space, normalization: Normalization | None) -> None:
        self._keys = list(parts_of(space))
        self._statistics = None if normalization is None else tuple(_flat_statistics(space, normalization))
        *hidden, last = mlp.layers
        self._action_size, self._learns_std = len(last.bias), isinstance(mlp.log_std, Layer)
        self._fixed_std = np.exp(mlp.log_std) if isinstance(mlp.log_std, np.ndarray) else None
        if isinstance(mlp.log_std, Layer):  # One product then gives the mean and the log deviation side by side.
            last = Layer(np.hstack([last.weight, mlp.log_std.weight]), np.hstack([last.bias, mlp.log_std.bias]))
        self._layers = [*hidden, last]

    def __call__(self, observation: State) -> tuple[np.ndarray, np.ndarray | None]:
        if isinstance(observation, dict):
            x = np.concatenate([observation[key] for key in self._keys], -1)
        else:
            x = np.asarray(observation)
        if self._statistics is not None:
            mean, scale, limit = self._statistics
            x = clip((x - mean) * scale, -limit, limit)
        x = x.astype(np.float32)
        for weight, bias, activation in self._layers:
            x = x.dot(weight) + bias
            if activation is not None:
                x = np.tanh(x) if activation == "tanh" else np.maximum(x, 0)
        if not self._learns_std:
            return x, self._fixed_std
        return x[..., : self._action_size], np.exp(clip(x[..., self._action_size :], *LOG_STD_RANGE))


def clip(values: np.ndarray, low: np.ndarray | float, high: np.ndarray | float) -> np.ndarray:
    """As `np.clip`, whose overhead on small arrays would slow down every step of an episode."""
    return np.minimum(np.maximum(values, low), high)
