"""Turns plain config values into the objects that SB3's constructors take."""

import re
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.noise import ActionNoise, NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv

from gr_runner.agents.class_names import CLASS_ARGUMENTS
from gr_runner.agents.policy.classes import named_class
from gr_runner.config.base import locate
from gr_runner.config.params import SCHEDULED, linear_start, noise_type
from gr_runner.envs.spaces import is_picture, parts_of
from gr_runner.errors import ConfigError
from gr_runner.types import Json


class _ClippedNormalNoise(NormalActionNoise):
    def __init__(self, mean: np.ndarray, sigma: np.ndarray, limit: float) -> None:
        super().__init__(mean, sigma)
        self._limit = limit

    def __call__(self) -> np.ndarray:
        return super().__call__().clip(-self._limit, self._limit)


def constructor_arguments(algorithm: type[BaseAlgorithm], params: Json, env: VecEnv) -> dict[str, Any]:
    arguments = {**params, "policy": _policy(algorithm, params.get("policy"), env.observation_space)}
    for name in SCHEDULED:
        if (start := linear_start(params.get(name))) is not None:
            arguments[name] = LinearSchedule(start, 0.0, 1.0)
    if isinstance(params.get("train_freq"), list):
        arguments["train_freq"] = tuple(params["train_freq"])
    if params.get("action_noise") is not None:
        arguments["action_noise"] = _action_noise(params["action_noise"], env.action_space)
    if isinstance(params.get("rollout_buffer_class"), str):
        key = "algorithm.params.rollout_buffer_class"
        arguments["rollout_buffer_class"] = locate(params["rollout_buffer_class"], key)
    arguments["policy_kwargs"] = {
        name: named_class(name, value) if name in CLASS_ARGUMENTS and isinstance(value, str) else value
        for name, value in (params.get("policy_kwargs") or {}).items()
    }
    return arguments


def _policy(algorithm: type[BaseAlgorithm], name: str | type | None, space: spaces.Space) -> str | type:
    """The policy class or SB3's name for it. Without a `name`, it follows from the observations."""
    is_dict, has_image = isinstance(space, spaces.Dict), any(map(is_picture, parts_of(space).values()))
    if name is None:
        kind = "MultiInput" if is_dict else "Cnn" if has_image else "Mlp"
        name = next((alias for alias in algorithm.policy_aliases if alias.startswith(kind)), None)
        if name is None:
            raise ConfigError(f"{algorithm.__name__} has no policy for the observations {space}. Use sac or tqc.")
    elif isinstance(name, str) and is_dict and not has_image:
        name = re.sub("^Mlp", "MultiInput", name)  # The same MLP, on the entries side by side.
    return locate(name, "algorithm.params.policy") if isinstance(name, str) and "." in name else name


def _action_noise(settings: Json, space: spaces.Space) -> ActionNoise:
    mean, sigma = np.zeros(space.shape or ()), np.full(space.shape or (), float(settings["std"]))
    if noise_type(settings) == "normal":
        return _ClippedNormalNoise(mean, sigma, settings.get("clip") or np.inf)
    return OrnsteinUhlenbeckActionNoise(mean, sigma)
