"""Checks `algorithm.params`, and gives each value one spelling, so that equal settings get equal cache keys."""

import re
from types import NoneType

from gr_runner.config.algorithms import algorithm_class
from gr_runner.config.literals import brief, is_number, parse_literal
from gr_runner.errors import ConfigError, did_you_mean
from gr_runner.types import Json

SET_ELSEWHERE = {
    "env": "env",
    "seed": "train.seed",
    "device": "device",
    "tensorboard_log": "tracking.mirrors=[tensorboard]",
    "replay_buffer_class": "train.her.strategy",
    "replay_buffer_kwargs": "train.her.strategy",
}
"""The constructor parameters that a run sets itself, and the config key to use for each."""

SCHEDULED = ("learning_rate", "clip_range", "clip_range_vf")
"""The parameters that may be a schedule, such as `lin_1e-3`."""

_POSITIVE = (
    *("learning_rate", "batch_size", "buffer_size", "n_steps", "n_epochs", "train_freq", "policy_delay"),
    *("clip_range_vf", "sub_sampling_factor"),
)
_NOT_NEGATIVE = (
    *("clip_range", "max_grad_norm", "target_policy_noise", "target_noise_clip"),
    *("exploration_fraction", "target_update_interval", "stats_window_size"),
)
_UNIT_INTERVAL = ("gamma", "tau", "gae_lambda", "exploration_initial_eps", "exploration_final_eps")
_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_NOISE_TYPES = ("normal", "ornstein-uhlenbeck")


def is_episodic(train_freq: object) -> bool:
    """Whether `train_freq` counts episodes, as in [1, episode], and not steps."""
    return isinstance(train_freq, list) and "episode" in train_freq


def noise_type(action_noise: Json) -> str:
    return str(action_noise.get("type", "normal")).replace("_", "-")


def linear_start(value: object) -> float | None:
    """0.001 for `lin_1e-3`, the schedule that falls linearly from there to zero."""
    match = re.fullmatch(f"lin_({_NUMBER})", value) if isinstance(value, str) else None
    return float(match[1]) if match else None


def clean_params(name: str, target: str, params: Json) -> Json:
    """The parameters of the algorithm with this name and `_target_`, checked and in their canonical spelling."""
    algorithm, cleaned = algorithm_class(target), {}
    for parameter, value in params.items():
        key = f"algorithm.params.{parameter}"
        if parameter in SET_ELSEWHERE:
            raise ConfigError(f"{key} is set by the run. Use {SET_ELSEWHERE[parameter]} instead.")
        if parameter == "_init_setup_model" and value is not True:
            raise ConfigError(f"{key}={brief(value)} would leave the model without a network. Leave it out.")
        if (types := algorithm.parameter_types(parameter)) is None:
            known = [other for other in algorithm.parameters if other not in SET_ELSEWHERE and other[0] != "_"]
            hint = did_you_mean(str(parameter), known) or f" It takes: {', '.join(known)}."
            raise ConfigError(f"Unknown key '{key}': {name} has no such parameter.{hint}")
        cleaned[parameter] = _clean(key, parameter, value, types)
    return cleaned


def _clean(key: str, name: str, value: object, types: set[type]) -> object:
    if isinstance(value, str) and re.fullmatch(_NUMBER, value.strip()):
        value = float(value)
    elif isinstance(value, str) and types & {dict, tuple}:
        value = parse_literal(value, key)
    if name == "policy" and not isinstance(value, str | None):
        raise ConfigError(f"{key}={brief(value)}: should be a policy's name, such as MlpPolicy, or module.Class.")
    if name == "action_noise" and value is not None:
        return _action_noise(key, value)
    if (value is None and NoneType in types) or not types:
        return value
    if name in SCHEDULED and (start := linear_start(value)) is not None:
        return f"lin_{_number(key, name, start, whole=False)}"
    if name in ("ent_coef", "target_entropy") and str in types and isinstance(value, str):
        return _automatic(key, value, takes_start=name == "ent_coef")
    if name == "train_freq" and isinstance(value, list):
        if len(value) != 2 or value[1] not in ("step", "episode"):
            raise ConfigError(f"{key}={brief(value)}: should be a number of steps, or a pair such as [1,episode].")
        return [_number(key, name, value[0], whole=True), value[1]]
    if types & {int, float}:
        return _number(key, name, value, whole=float not in types)
    if (bool in types and not isinstance(value, bool)) or (dict in types and not isinstance(value, dict)):
        raise ConfigError(f"{key}={brief(value)}: should be {'true or false' if bool in types else 'a mapping'}.")
    return value


def _automatic(key: str, value: str, takes_start: bool) -> str:
    """Checks `auto`, with which SAC tunes a value itself, or `auto_0.1`, which also says where to start."""
    start = re.fullmatch(f"auto_({_NUMBER})", value) if takes_start else None
    if value != "auto" and not (start and is_number(float(start[1])) and float(start[1]) > 0):
        raise ConfigError(f"{key}={brief(value)}: should be a number or 'auto'; ent_coef also takes 'auto_0.1'.")
    return value


def _action_noise(key: str, value: object) -> Json:
    if isinstance(value, dict) and {"std"} <= set(value) <= {"type", "std", "clip"}:
        std = value["std"]
        sizes = (float(std) if isinstance(std, str) and re.fullmatch(_NUMBER, std) else std, value.get("clip") or 0)
        if noise_type(value) in _NOISE_TYPES and all(is_number(size) and size >= 0 for size in sizes):
            return value
    raise ConfigError(
        f"{key}={brief(value)}: write {{type: normal, std: 0.1, clip: 0.5}} or {{type: ornstein-uhlenbeck, std: 0.1}}."
    )


def _number(key: str, name: str, value: object, whole: bool) -> float:
    if not is_number(value):
        schedule = " or a schedule such as lin_1e-3" if name in SCHEDULED else ""
        raise ConfigError(f"{key}={brief(value)}: should be a number{schedule}.")
    if whole and value != int(value):
        raise ConfigError(f"{key}={value!r}: should be a whole number.")
    if name in _POSITIVE and value <= 0:
        raise ConfigError(f"{key}={value!r}: should be greater than 0.")
    if name in _NOT_NEGATIVE and value < 0:
        raise ConfigError(f"{key}={value!r}: should be 0 or more.")
    if name in _UNIT_INTERVAL and not 0 <= value <= 1:
        raise ConfigError(f"{key}={value!r}: should lie between 0 and 1.")
    return int(value) if whole else float(value)
