"""Refuses a training that cannot fit in this machine's memory. The estimate is a lower bound."""

import functools
import math

import numpy as np
import psutil
from gymnasium import spaces

from gr_runner.agents.network_size import FLOAT_BYTES, network_bytes
from gr_runner.agents.spec import ModelSpec
from gr_runner.envs.spaces import parts_of
from gr_runner.errors import ConfigError

_SB3_BUFFER_SIZE = 1_000_000
_COPIES_OF_A_WEIGHT = 4  # The weight, its gradient, and Adam's two moments.


def check_memory(spec: ModelSpec, observations: spaces.Space, actions: spaces.Space) -> None:
    needs, available = _bytes_by_parameter(spec, observations, actions), _machines_memory()
    if sum(needs.values()) > available:
        largest = max(needs, key=lambda name: needs[name])
        raise ConfigError(
            f"This training needs at least {_gibibytes(sum(needs.values()))} of memory, and this machine has "
            f"{_gibibytes(available)}. Lower algorithm.params.{largest}, which takes {_gibibytes(needs[largest])}."
        )


def _bytes_by_parameter(spec: ModelSpec, observations: spaces.Space, actions: spaces.Space) -> dict[str, int]:
    params, train = spec.params, spec.learning.train
    if spec.algorithm.family is None:
        return {}
    network = network_bytes(params.get("policy_kwargs") or {}, observations, actions)
    needs = {"policy_kwargs.net_arch": _COPIES_OF_A_WEIGHT * network}
    state = _stored_bytes(observations) * train.frame_stack
    rest_of_step = _stored_bytes(actions) + 3 * FLOAT_BYTES  # The reward, and two flags or value estimates.
    batch_size, n_steps = params.get("batch_size") or 1, params.get("n_steps") or 1
    if spec.algorithm.is_off_policy:
        states = 1 if params.get("optimize_memory_usage") else 2
        steps = min(params.get("buffer_size", _SB3_BUFFER_SIZE) or 1, train.timesteps)
        needs["buffer_size"] = steps * (states * state + rest_of_step)
        needs["n_steps"] = batch_size * n_steps * FLOAT_BYTES
        needs["batch_size"] = batch_size * state
    else:
        needs["n_steps"] = n_steps * train.n_envs * (state + rest_of_step)
    return needs


def _stored_bytes(space: spaces.Space) -> int:
    parts = parts_of(space).values()
    return sum(math.prod(part.shape or ()) * min(np.dtype(part.dtype).itemsize, FLOAT_BYTES) for part in parts)


@functools.cache
def _machines_memory() -> int:
    return int(psutil.virtual_memory().total + psutil.swap_memory().total)


def _gibibytes(size: int) -> str:
    return f"{size // 2**30:,} GiB" if size >= 10 * 2**30 else f"{size / 2**30:.1f} GiB"
