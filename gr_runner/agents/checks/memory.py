"""Refuses a training that cannot fit in memory, or whose model could not be loaded. All sizes are lower bounds."""

import math

import numpy as np
import psutil
from gymnasium import spaces

from gr_runner.agents.network_size import FLOAT_BYTES, MAX_MODEL_BYTES, mlp_weights, network_bytes
from gr_runner.agents.spec import SB3_BUFFER_SIZE, ModelSpec
from gr_runner.envs.spaces import parts_of
from gr_runner.errors import ConfigError
from gr_runner.types import Json

_COPIES_OF_A_WEIGHT = 4  # The weight, its gradient, and Adam's two moments.
_OPTIMIZER_COPIES = {"A2C": 1, "TRPO": 0}  # Of each weight. The other algorithms use Adam, which keeps two.
_TWIN_CRITICS = ("SAC", "TQC", "TD3", "CrossQ")


def check_memory(spec: ModelSpec, observations: spaces.Space, actions: spaces.Space) -> None:
    if spec.algorithm.family is None:
        return
    model = saved_bytes(spec.algorithm.family, spec.params.get("policy_kwargs") or {}, observations, actions)
    if model > MAX_MODEL_BYTES:
        raise ConfigError(
            f"This network's file would hold at least {_gibibytes(model)}, and one over the limit of "
            f"{_gibibytes(MAX_MODEL_BYTES)} cannot be loaded. Lower the sizes in policy_kwargs, as in "
            "algorithm.params.policy_kwargs.net_arch=[256,256]."
        )
    needs = {"algorithm.params.policy_kwargs.net_arch": model, **_buffer_bytes(spec, observations, actions)}
    if spec.uses_dynamics:
        weights = 3 * mlp_weights(1, spec.learning.dynamics.hidden, 1)  # `Dynamics` has three networks.
        needs["dynamics.hidden"] = _COPIES_OF_A_WEIGHT * FLOAT_BYTES * weights
    available = psutil.virtual_memory().total + psutil.swap_memory().total
    if sum(needs.values()) > available:
        largest = max(needs, key=lambda name: needs[name])
        raise ConfigError(
            f"This training needs at least {_gibibytes(sum(needs.values()))} of memory, and this machine has "
            f"{_gibibytes(available)}. Lower {largest}, which takes {_gibibytes(needs[largest])}."
        )


def saved_bytes(family: str, arguments: Json, observations: spaces.Space, actions: spaces.Space) -> int:
    """What SB3 saves of a model with these `policy_kwargs`: its networks, their targets and the optimiser's state."""
    defaults = {"n_critics": 2} if family in _TWIN_CRITICS else {}
    actor, critics = network_bytes(defaults | arguments, observations, actions)
    trained = critics if family in ("DQN", "QRDQN") else actor + critics
    targets = trained if family in ("TD3", "DDPG", "DQN", "QRDQN") else critics if family in ("SAC", "TQC") else 0
    optimizer_copies = 0 if "optimizer_class" in arguments else _OPTIMIZER_COPIES.get(family, 2)
    return trained * (1 + optimizer_copies) + targets


def _buffer_bytes(spec: ModelSpec, observations: spaces.Space, actions: spaces.Space) -> dict[str, int]:
    """The bytes of the buffers and batches, by the config key that decides them."""
    params, train = spec.params, spec.learning.train
    state = _stored_bytes(observations) * train.frame_stack
    rest_of_step = _stored_bytes(actions) + 3 * FLOAT_BYTES  # The reward, and two flags or value estimates.
    batch_size, n_steps = params.get("batch_size") or 1, params.get("n_steps") or 1
    if not spec.algorithm.is_off_policy:
        return {"algorithm.params.n_steps": n_steps * train.n_envs * (state + rest_of_step)}
    states = 1 if params.get("optimize_memory_usage") else 2
    steps = min(params.get("buffer_size", SB3_BUFFER_SIZE) or 1, train.timesteps)
    return {
        "algorithm.params.buffer_size": steps * (states * state + rest_of_step),
        "algorithm.params.n_steps": batch_size * n_steps * FLOAT_BYTES,
        "algorithm.params.batch_size": batch_size * state,
    }


def _stored_bytes(space: spaces.Space) -> int:
    parts = parts_of(space).values()
    return sum(math.prod(part.shape or ()) * min(np.dtype(part.dtype).itemsize, FLOAT_BYTES) for part in parts)


def _gibibytes(size: int) -> str:
    return f"{size // 2**30:,} GiB" if size >= 10 * 2**30 else f"{size / 2**30:.1f} GiB"
