"""A policy network as an agent needs it, and acting with a plain one. Imports no torch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from gymnasium import spaces

from gr_runner.agents.policy.inputs import Normalization
from gr_runner.envs.spaces import parts_of
from gr_runner.types import State

if TYPE_CHECKING:
    from stable_baselines3.common.policies import BasePolicy

Kind = Literal["squashed", "clipped", "logits", "values", "choices"]
"""tanh of a normal sample; a normal sample clipped to the space; a softmax; the best of Q-values; several softmaxes."""

Activation = Literal["relu", "tanh"]

LOG_STD_RANGE = (-20.0, 2.0)


class Layer(NamedTuple):
    weight: np.ndarray
    """(inputs, outputs), in C order."""
    bias: np.ndarray
    activation: Activation | None = None


@dataclass(frozen=True)
class Perceptron:
    """The layers from a flat observation to the mean or the scores."""

    layers: list[Layer]
    log_std: Layer | np.ndarray | None
    """A layer beside the last one, or a constant; None for a policy that does not sample continuous actions."""


@dataclass(frozen=True)
class Network:
    observation_space: spaces.Space
    action_space: spaces.Space
    kind: Kind
    perceptron: Perceptron | None
    """None unless it is a plain MLP on vectors."""
    policy: Callable[[], "BasePolicy"]
    """SB3's own object. It may be built only now, which imports torch."""


def kind_of(action_space: spaces.Space, has_critic_head: bool, squashes: bool) -> Kind:
    """`has_critic_head` tells the on-policy networks from those that give Q-values."""
    if isinstance(action_space, spaces.Discrete):
        return "logits" if has_critic_head else "values"
    if isinstance(action_space, spaces.MultiDiscrete | spaces.MultiBinary):
        return "choices"
    return "squashed" if squashes else "clipped"


def suits_perceptron(observation_space: spaces.Space, action_space: spaces.Space) -> bool:
    parts = parts_of(observation_space).values()
    are_vectors = all(isinstance(part, spaces.Box | spaces.MultiBinary) and len(part.shape) == 1 for part in parts)
    return are_vectors and not isinstance(action_space, spaces.MultiBinary)


def flat_statistics(space: spaces.Space, normalization: Normalization | None) -> np.ndarray:
    """Rows of mean, 1 / deviation and clip range over the flat input. Entries without statistics pass unchanged."""
    columns = []
    for key, part in parts_of(space).items():
        ones = np.ones(int(np.prod(part.shape or ())))
        if normalization is not None and key in normalization.mean:
            scale = 1 / np.sqrt(normalization.var[key].ravel() + normalization.epsilon)
            columns.append([normalization.mean[key].ravel(), scale, normalization.clip * ones])
        else:
            columns.append([0 * ones, ones, np.inf * ones])
    return np.concatenate(columns, axis=1)


class NumpyHead:
    """What `TorchHead` gives, without torch's cost for each call. It folds the normalisation in."""

    remembers = False
    memory = None

    def __init__(self, perceptron: Perceptron, space: spaces.Space, normalization: Normalization | None) -> None:
        self._keys = list(parts_of(space))
        self._normalizes = normalization is not None
        self._mean, self._scale, self._high = flat_statistics(space, normalization)
        self._low = -self._high
        *hidden, last = perceptron.layers
        log_std = perceptron.log_std
        self._outputs = len(last.bias)
        self._learned_std = isinstance(log_std, Layer)
        self._fixed_std = np.exp(log_std) if isinstance(log_std, np.ndarray) else None
        self._log_std_range = [np.full(self._outputs, bound, np.float32) for bound in LOG_STD_RANGE]
        if isinstance(log_std, Layer):  # One product gives the mean and the log deviation side by side.
            last = Layer(np.hstack([last.weight, log_std.weight]), np.hstack([last.bias, log_std.bias]))
        # The zeros are for a ReLU: NumPy compares with an array more quickly than with 0.
        self._layers = [(*layer, np.zeros_like(layer.bias)) for layer in (*hidden, last)]

    def __call__(self, observation: State) -> tuple[np.ndarray, np.ndarray | None]:
        if isinstance(observation, dict):
            x = np.concatenate([observation[key] for key in self._keys], -1)
        else:
            x = np.asarray(observation)
        if self._normalizes:
            x = np.minimum(np.maximum((x - self._mean) * self._scale, self._low), self._high)
        x = x.astype(np.float32)
        for weight, bias, activation, zeros in self._layers:
            x = x.dot(weight)
            x += bias
            if activation == "tanh":
                np.tanh(x, out=x)
            elif activation == "relu":
                np.maximum(x, zeros, out=x)
        if not self._learned_std:
            return x, self._fixed_std
        lowest, highest = self._log_std_range
        return x[..., : self._outputs], np.exp(np.minimum(np.maximum(x[..., self._outputs :], lowest), highest))
