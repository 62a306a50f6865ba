"""Whether a network and its buffers fit. Every estimate is a lower bound, so that nothing that fits is refused."""

import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np
import psutil
from gymnasium import spaces

from gr_runner.config.algorithms import Constructor, algorithm_constructor
from gr_runner.config.params import brief
from gr_runner.config.schema import LearningSettings
from gr_runner.envs.spaces import is_picture, parts_of
from gr_runner.errors import ConfigError
from gr_runner.types import Json

MAX_MODEL_BYTES = 2 * 2**30
"""What a model's zip may unpack to. A larger one could be trained, but never loaded."""

_FLOAT_BYTES = 4
_LAYER_OVERHEAD = 32  # What even an empty layer costs, counted in weights.
_SMALLEST_DEFAULT = [64, 64]
_OPTIMIZER_COPIES = {"A2C": 1, "TRPO": 0}  # Of each weight. The others use Adam, which keeps two.
_ADAM_COPIES = 2
_GRADIENT_COPIES = 1
_SIZE_ARGUMENTS = ("net_arch", "n_critics", "n_quantiles", "lstm_hidden_size", "n_lstm_layers")


@dataclass(frozen=True)
class NetworkSize:
    trained: int
    """Weights that an optimiser moves."""
    targets: int
    """Weights of target networks."""
    widest: int


def network_size(family: str, arguments: Json, observations: spaces.Space, actions: spaces.Space) -> NetworkSize:
    """`arguments` are the `policy_kwargs`, which may be a stranger's: what is malformed counts for nothing."""
    inputs, outputs = _features(arguments, observations), spaces.flatdim(actions)
    quantiles = _count(arguments, "n_quantiles")
    actor, critic = _widths(arguments, "pi"), _widths(arguments, "vf") + _widths(arguments, "qf", apart_only=True)
    widest = max([*actor, *critic, quantiles])
    if family in ("DQN", "QRDQN"):
        values = _weights(inputs, actor, outputs * quantiles)
        return NetworkSize(values, values, widest)
    memory = 0
    if family == "RecurrentPPO":
        inputs = _count(arguments, "lstm_hidden_size")
        memory = (4 * inputs**2 + _LAYER_OVERHEAD) * _count(arguments, "n_lstm_layers")  # An LSTM has four gates.
    policy = _weights(inputs, actor, outputs)
    critics = _weights(inputs, critic, quantiles) * _count(arguments, "n_critics", 2 if family in ("SAC", "TQC") else 1)
    targets = {"SAC": critics, "TQC": critics, "TD3": policy + critics, "DDPG": policy + critics}
    return NetworkSize(policy + critics + memory, targets.get(family, 0), widest)


def _count(arguments: object, name: str, default: int = 1) -> int:
    value = arguments.get(name) if isinstance(arguments, dict) else None
    return value if isinstance(value, int) and value > 0 else default


def _features(arguments: Json, observations: spaces.Space) -> int:
    extractor = arguments.get("features_extractor_kwargs")
    asked = max(_count(extractor, "features_dim"), _count(extractor, "cnn_output_dim"))
    if "features_extractor_class" in arguments:
        return asked
    return sum(asked if is_picture(part) else spaces.flatdim(part) for part in parts_of(observations).values())


def _widths(arguments: Json, role: str, apart_only: bool = False) -> list[int]:
    layers = arguments.get("net_arch")
    if isinstance(layers, list) and layers and isinstance(layers[0], dict):
        layers = layers[0]
    if isinstance(layers, dict):
        layers = layers.get(role, [])
    elif apart_only:
        return []
    if not isinstance(layers, list | tuple):
        return _SMALLEST_DEFAULT
    return [width for width in layers if isinstance(width, int) and width > 0]


def _weights(inputs: int, widths: list[int], outputs: int) -> int:
    return sum(below * above + _LAYER_OVERHEAD for below, above in itertools.pairwise([inputs, *widths, outputs]))


def too_large_to_load(size: NetworkSize, optimizer_copies: int = 0) -> bool:
    return _FLOAT_BYTES * (size.trained * (1 + optimizer_copies) + size.targets) > MAX_MODEL_BYTES


def check_model_size(algorithm: Constructor, params: Json, observations: spaces.Space, actions: spaces.Space) -> None:
    arguments = params.get("policy_kwargs") or {}
    size = network_size(str(algorithm.family), arguments, observations, actions)
    if too_large_to_load(size, _optimizer_copies(algorithm, arguments)):
        given = ", ".join(f"{name}={brief(arguments[name])}" for name in _SIZE_ARGUMENTS if name in arguments)
        raise ConfigError(
            f"The network has at least {size.trained:,} weights ({given or 'by default'}), so its file would pass "
            f"the limit of {_gibibytes(MAX_MODEL_BYTES)}. Make it smaller, as in "
            "algorithm.params.policy_kwargs.net_arch=[256,256]."
        )


def _optimizer_copies(algorithm: Constructor, arguments: Json) -> int:
    return 0 if "optimizer_class" in arguments else _OPTIMIZER_COPIES.get(str(algorithm.family), _ADAM_COPIES)


@functools.cache
def _machines_memory() -> int:
    return int(psutil.virtual_memory().total + psutil.swap_memory().total)


def check_memory(
    learning: LearningSettings, params: Json, uses_dynamics: bool, observations: spaces.Space, actions: spaces.Space
) -> None:
    """On this machine. `params` include the defaults."""
    needs = _memory_needs(learning, params, observations, actions)
    if uses_dynamics:
        weights = 2 * _weights(1, learning.dynamics.hidden, 1)  # A forward and an inverse model.
        needs["dynamics.hidden"] = _FLOAT_BYTES * weights * (1 + _GRADIENT_COPIES + _ADAM_COPIES)
    available = _machines_memory()
    if sum(needs.values()) > available:
        largest = max(needs, key=lambda key: needs[key])
        raise ConfigError(
            f"This training needs at least {_gibibytes(sum(needs.values()))} of memory, and this machine has "
            f"{_gibibytes(available)}. Lower {largest}, which takes {_gibibytes(needs[largest])}."
        )


def _memory_needs(
    learning: LearningSettings, params: Json, observations: spaces.Space, actions: spaces.Space
) -> dict[str, int]:
    """Bytes, by the key that decides them."""
    algorithm, train = algorithm_constructor(learning.algorithm.target), learning.train
    if algorithm.family is None:
        return {}
    arguments = params.get("policy_kwargs") or {}
    size = network_size(algorithm.family, arguments, observations, actions)
    copies = 1 + _GRADIENT_COPIES + _optimizer_copies(algorithm, arguments)
    needs = {"algorithm.params.policy_kwargs.net_arch": _FLOAT_BYTES * (size.trained * copies + size.targets)}
    state = _stored_bytes(observations) * train.frame_stack
    rest = _stored_bytes(actions) + 3 * _FLOAT_BYTES  # The reward, and two flags or estimates.
    batch, n_steps = _count(params, "batch_size"), _count(params, "n_steps")
    if algorithm.is_off_policy:
        states = 1 if params.get("optimize_memory_usage") else 2
        rows = min(_count(params, "buffer_size"), train.timesteps)
        needs["algorithm.params.buffer_size"] = rows * (states * state + rest)
        needs["algorithm.params.n_steps"] = _FLOAT_BYTES * batch * n_steps
    else:
        needs["algorithm.params.n_steps"] = n_steps * train.n_envs * (state + rest)
        batch = min(batch, n_steps * train.n_envs)
    needs["algorithm.params.batch_size"] = batch * (state + _FLOAT_BYTES * size.widest)
    return needs


def _stored_bytes(space: spaces.Space) -> int:
    parts = parts_of(space).values()
    return sum(math.prod(part.shape or ()) * min(np.dtype(part.dtype).itemsize, _FLOAT_BYTES) for part in parts)


def _gibibytes(size: int) -> str:
    return f"{size // 2**30:,} GiB" if size >= 10 * 2**30 else f"{size / 2**30:.1f} GiB"
