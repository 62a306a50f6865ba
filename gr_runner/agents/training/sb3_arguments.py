"""From plain config values to the objects that SB3's constructors take."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.noise import ActionNoise, NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv

from gr_runner.agents.policy.classes import KNOWN_CLASSES
from gr_runner.config.base import locate
from gr_runner.config.params import SCHEDULED, linear_start
from gr_runner.errors import ConfigError, did_you_mean
from gr_runner.types import Json


class ClippedNormalNoise(NormalActionNoise):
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
    arguments["policy_kwargs"] = {
        name: _named_class(name, value) if name in KNOWN_CLASSES and isinstance(value, str) else value
        for name, value in (params.get("policy_kwargs") or {}).items()
    }
    return arguments


def _policy(algorithm: type[BaseAlgorithm], name: str | type | None, space: spaces.Space) -> str | type:
    if name is None:
        kind = _policy_kind(space)
        name = next((alias for alias in algorithm.policy_aliases if alias.startswith(kind)), None)
        if name is None:
            raise ConfigError(f"{algorithm.__name__} has no policy for the observations {space}. Use sac or tqc.")
    return locate(name, "algorithm.params.policy") if isinstance(name, str) and "." in name else name


def _policy_kind(space: spaces.Space) -> str:
    if isinstance(space, spaces.Dict):
        return "MultiInput"
    return "Cnn" if is_image_space(space) else "Mlp"


def _named_class(argument: str, name: str) -> type:
    """`relu`, `ReLU` and `nn.ReLU` are one class. Any other dotted name is the user's own."""
    known = {spelling.lower(): member for spelling, member in KNOWN_CLASSES[argument].items()}
    module, _, short = name.rpartition(".")
    key = f"algorithm.params.policy_kwargs.{argument}"
    if module.partition(".")[0] in ("", "nn", "th", "torch", "stable_baselines3"):
        if short.lower() not in known:
            raise ConfigError(f"{key}={name} is not known.{did_you_mean(short, KNOWN_CLASSES[argument])}")
        return known[short.lower()]
    return locate(name, key)


def _action_noise(settings: Any, space: spaces.Space) -> ActionNoise:
    well_formed = isinstance(settings, dict) and {"std"} <= set(settings) <= {"type", "std", "clip"}
    kind = settings.get("type", "normal").replace("_", "-") if well_formed else None
    if kind not in ("normal", "ornstein-uhlenbeck"):
        raise ConfigError(
            f"algorithm.params.action_noise={settings}: write {{type: normal, std: 0.1, clip: 0.5}} "
            "or {type: ornstein-uhlenbeck, std: 0.1}."
        )
    mean, sigma = np.zeros(space.shape or ()), np.full(space.shape or (), float(settings["std"]))
    if kind == "normal":
        return ClippedNormalNoise(mean, sigma, settings.get("clip") or np.inf)
    return OrnsteinUhlenbeckActionNoise(mean, sigma)
