"""`algorithm.params` as people write them. Text is parsed, never evaluated, and torch is not imported."""

import ast
import re
import sys
import warnings
from typing import Any, TypeGuard

from gr_runner.config.algorithms import algorithm_constructor
from gr_runner.errors import ConfigError, did_you_mean, shortened
from gr_runner.types import Json

SET_ELSEWHERE = {
    "env": "env",
    "seed": "train.seed",
    "device": "device",
    "tensorboard_log": "tracking.mirrors=[tensorboard]",
    "replay_buffer_class": "train.her.strategy",
    "replay_buffer_kwargs": "train.her.strategy",
}
SCHEDULED = ("learning_rate", "clip_range", "clip_range_vf")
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
_LARGEST_NUMBER = sys.float_info.max


def brief(value: object) -> str:
    return shortened(repr(value))


def parse_literal(text: str, key: str) -> Any:
    """Read Python-like text such as `dict(net_arch=[64, 64], activation_fn=nn.ReLU)`. Names become strings."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Python's own, about escapes in strings.
            return _literal(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, OverflowError, RecursionError, MemoryError):
        raise ConfigError(
            f"{key}={brief(text)} cannot be read. It may hold numbers, strings, names, lists and dict(...) with each "
            "key once, but no code: nothing in a config is executed."
        ) from None


def _literal(node: ast.expr) -> object:
    match node:
        case ast.Call(func=ast.Name(id="dict"), args=[], keywords=keywords) if all(item.arg for item in keywords):
            return _mapping([(keyword.arg, _literal(keyword.value)) for keyword in keywords])
        case ast.Dict(keys=keys, values=values) if all(keys):
            return _mapping([(_literal(name), _literal(item)) for name, item in zip(keys, values, strict=True) if name])
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_literal(item) for item in items]
        case ast.Name() | ast.Attribute() if re.fullmatch(r"[\w.]+", name := ast.unparse(node)):
            return {"true": True, "false": False, "null": None}.get(name, name)
    value = ast.literal_eval(node)
    if not (value is None or isinstance(value, str | float | bool) or is_number(value)):
        raise ValueError("no value that a config can hold")
    return value


def _mapping(pairs: list[tuple[object, object]]) -> dict[object, object]:
    if len(dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return dict(pairs)


def is_number(value: object) -> TypeGuard[int | float]:
    """Finite, also as a float, and no boolean."""
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) <= _LARGEST_NUMBER


def is_episodic(train_freq: object) -> bool:
    return isinstance(train_freq, list) and "episode" in train_freq


def noise_type(action_noise: Json) -> str:
    return str(action_noise.get("type", "normal")).replace("_", "-")


def linear_start(value: object) -> float | None:
    """0.001 for `lin_1e-3`, the schedule that falls linearly from there to zero."""
    match = re.fullmatch(f"lin_({_NUMBER})", value) if isinstance(value, str) else None
    return float(match[1]) if match else None


def clean_params(algorithm: str, target: str, params: Json) -> Json:
    """The parameters, checked against the class and with one spelling for each value."""
    constructor = algorithm_constructor(target)
    accepted = constructor.parameters
    cleaned = {}
    for name, value in params.items():
        key = f"algorithm.params.{name}"
        if name in SET_ELSEWHERE:
            raise ConfigError(f"{key} is set by the run. Use {SET_ELSEWHERE[name]} instead.")
        if name == "_init_setup_model" and value is not True:
            raise ConfigError(f"{key}={brief(value)} would leave the model without a network. Leave it out.")
        if name not in accepted and not constructor.takes_others:
            known = [other for other in accepted if other not in SET_ELSEWHERE and not other.startswith("_")]
            hint = did_you_mean(str(name), known) or f" It takes: {', '.join(known)}."
            raise ConfigError(f"Unknown key '{key}': {algorithm} has no such parameter.{hint}")
        cleaned[name] = _clean(key, name, value, accepted[name].annotation if name in accepted else "")
    return cleaned


def _kinds(annotation: str) -> set[str]:
    """`int | tuple[int, str]` allows the kinds int and tuple."""
    return {kind.strip().partition("[")[0] for kind in annotation.split("|")}


def _clean(key: str, name: str, value: object, annotation: str) -> object:
    kinds = _kinds(annotation)
    if isinstance(value, str) and re.fullmatch(_NUMBER, value.strip()):
        value = float(value)
    elif isinstance(value, str) and kinds & {"dict", "tuple"}:
        value = parse_literal(value, key)
    if name == "action_noise" and value is not None:
        return _action_noise(key, value)
    if (value is None and "None" in kinds) or not annotation:
        return value
    if name in SCHEDULED and (start := linear_start(value)) is not None:
        return f"lin_{_number(key, name, start, whole=False)}"
    if name in ("ent_coef", "target_entropy") and "str" in kinds and isinstance(value, str):
        return _automatic(key, value, takes_start=name == "ent_coef")
    if name == "train_freq" and isinstance(value, list):
        if len(value) != 2 or value[1] not in ("step", "episode"):
            raise ConfigError(f"{key}={brief(value)}: should be a number of steps, or a pair such as [1,episode].")
        return [_number(key, name, value[0], whole=True), value[1]]
    if kinds & {"int", "float"} and not (isinstance(value, list) and "tuple" in kinds):
        return _number(key, name, value, whole="float" not in kinds)
    if ("bool" in kinds and not isinstance(value, bool)) or ("dict" in kinds and not isinstance(value, dict)):
        raise ConfigError(f"{key}={brief(value)}: should be {'true or false' if 'bool' in kinds else 'a mapping'}.")
    return value


def check_kind(key: str, value: object, annotation: str) -> None:
    """For a value that reaches its class as it was written."""
    kinds = _kinds(annotation)
    if value is None and "None" in kinds:
        return
    if "bool" in kinds and value not in (True, False):
        raise ConfigError(f"{key}={brief(value)}: should be true or false.")
    if kinds & {"int", "float"} and not is_number(value):
        raise ConfigError(f"{key}={brief(value)}: should be a number.")
    if "dict" in kinds and not isinstance(value, dict):
        raise ConfigError(f"{key}={brief(value)}: should be a mapping.")


def _automatic(key: str, value: str, takes_start: bool) -> str:
    start = re.fullmatch(f"auto_({_NUMBER})", value) if takes_start else None
    if value != "auto" and not (start and 0 < float(start[1]) <= _LARGEST_NUMBER):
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
