"""`algorithm.params` as people write them. Text is parsed, never evaluated, and torch is not imported."""

import ast
import functools
import importlib.util
import inspect
import math
import re
from pathlib import Path
from typing import Any

from gr_runner.config.base import locate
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
SCHEDULED = ("learning_rate", "clip_range", "clip_range_vf")
_POSITIVE = ("learning_rate", "batch_size", "buffer_size", "n_steps", "n_epochs", "train_freq", "policy_delay")
_UNIT_INTERVAL = ("gamma", "tau", "gae_lambda", "exploration_initial_eps", "exploration_final_eps")
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


def parse_literal(text: str, key: str) -> Any:
    """Read Python-like text such as `dict(net_arch=[64, 64], activation_fn=nn.ReLU)`. Names become strings."""

    def value(node: ast.expr) -> object:
        match node:
            case ast.Call(func=ast.Name(id="dict"), args=[], keywords=keywords) if all(item.arg for item in keywords):
                return {keyword.arg: value(keyword.value) for keyword in keywords}
            case ast.Dict(keys=keys, values=values) if all(keys):
                return {value(name): value(item) for name, item in zip(keys, values, strict=True) if name}
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [value(item) for item in items]
            case ast.Name() | ast.Attribute() if re.fullmatch(r"[\w.]+", name := ast.unparse(node)):
                return {"true": True, "false": False, "null": None}.get(name, name)
            case _:
                return ast.literal_eval(node)

    try:
        return value(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise ConfigError(
            f"{key}={text!r} cannot be read. It may hold numbers, strings, names, lists and dict(...), "
            "but no code: nothing in a config is executed."
        ) from None


def linear_start(value: object) -> float | None:
    """0.001 for `lin_1e-3`, the schedule that falls linearly from there to zero."""
    match = re.fullmatch(f"lin_({_NUMBER})", value) if isinstance(value, str) else None
    return float(match[1]) if match else None


@functools.cache
def accepted_params(target: str) -> dict[str, str] | None:
    """The constructor's arguments and their annotations; None if it takes any."""
    package, _, class_name = target.partition(".")
    if package in ("stable_baselines3", "sb3_contrib"):
        # Reading the source costs milliseconds where importing it costs seconds.
        constructor = _constructor_in_source(package, class_name)
        if constructor is not None:
            _self, *arguments = constructor.args.args
            return {argument.arg: _annotation_text(argument) for argument in arguments}
    parameters = inspect.signature(locate(target, "algorithm._target_")).parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return None
    return {parameter.name: getattr(parameter.annotation, "__name__", "") for parameter in parameters}


def _constructor_in_source(package: str, class_name: str) -> ast.FunctionDef | None:
    spec = importlib.util.find_spec(package)
    for path in sorted(Path(str(spec and spec.origin)).parent.glob("*/*.py")):
        source = path.read_text(encoding="utf-8")
        if f"\nclass {class_name}(" in source:
            definition = next(node for node in ast.parse(source).body if getattr(node, "name", "") == class_name)
            functions = (node for node in ast.walk(definition) if isinstance(node, ast.FunctionDef))
            return next(function for function in functions if function.name == "__init__")
    return None


def _annotation_text(argument: ast.arg) -> str:
    return ast.unparse(argument.annotation) if argument.annotation else ""


def clean_params(algorithm: str, target: str, params: Json) -> Json:
    """The parameters, checked against the class and with one spelling for each value."""
    accepted = accepted_params(target)
    cleaned = {}
    for name, value in params.items():
        key = f"algorithm.params.{name}"
        if name in SET_ELSEWHERE:
            raise ConfigError(f"{key} is set by the run. Use {SET_ELSEWHERE[name]} instead.")
        if accepted is not None and name not in accepted:
            known = [other for other in accepted if other not in SET_ELSEWHERE and not other.startswith("_")]
            hint = did_you_mean(name, known) or f" It takes: {', '.join(known)}."
            raise ConfigError(f"Unknown key '{key}': {algorithm} has no such parameter.{hint}")
        cleaned[name] = _clean(key, name, value, (accepted or {}).get(name, ""))
    return cleaned


def _clean(key: str, name: str, value: object, annotation: str) -> object:
    """The annotation decides: `int | tuple[int, str]` allows the kinds int and tuple."""
    kinds = {kind.strip().partition("[")[0] for kind in annotation.split("|")}
    if isinstance(value, str) and re.fullmatch(_NUMBER, value.strip()):
        value = float(value)
    elif isinstance(value, str) and kinds & {"dict", "tuple"}:
        value = parse_literal(value, key)
    if (value is None and "None" in kinds) or not annotation:
        return value
    if name in SCHEDULED and linear_start(value) is not None:
        return f"lin_{linear_start(value)}"
    if name in ("ent_coef", "target_entropy") and "str" in kinds and isinstance(value, str):
        if not re.fullmatch(f"auto(_{_NUMBER})?" if name == "ent_coef" else "auto", value):
            raise ConfigError(f"{key}={value!r}: should be a number or 'auto'; ent_coef also takes 'auto_0.1'.")
        return value
    if kinds & {"int", "float"} and not (isinstance(value, list) and "tuple" in kinds):
        return _number(key, name, value, whole="float" not in kinds)
    if ("bool" in kinds and not isinstance(value, bool)) or ("dict" in kinds and not isinstance(value, dict)):
        raise ConfigError(f"{key}={value!r}: should be {'true or false' if 'bool' in kinds else 'a mapping'}.")
    return value


def _number(key: str, name: str, value: object, whole: bool) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        schedule = " or a schedule such as lin_1e-3" if name in SCHEDULED else ""
        raise ConfigError(f"{key}={value!r}: should be a number{schedule}.")
    if whole and value != int(value):
        raise ConfigError(f"{key}={value!r}: should be a whole number.")
    if name in _POSITIVE and value <= 0:
        raise ConfigError(f"{key}={value!r}: should be greater than 0.")
    if name in _UNIT_INTERVAL and not 0 <= value <= 1:
        raise ConfigError(f"{key}={value!r}: should lie between 0 and 1.")
    return int(value) if whole else float(value)
