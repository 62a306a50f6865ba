"""Reads what the RL Zoo writes, in hyperparameter files and in the configs of saved agents, without running code."""

from pathlib import Path
from typing import Any

import yaml

from gr_runner.config.composing.yaml_files import read_text, yaml_problem
from gr_runner.config.literals import brief, is_number, parse_literal
from gr_runner.errors import ConfigError
from gr_runner.types import Json

_OURS = "gr_runner.agents.importing.simulator_wrappers"
KNOWN_WRAPPERS = {
    "AtariWrapper": "stable_baselines3.common.atari_wrappers.AtariWrapper",
    "TimeFeatureWrapper": "sb3_contrib.common.wrappers.TimeFeatureWrapper",
    "FlatObsWrapper": "minigrid.wrappers.FlatObsWrapper",
    "ImgObsWrapper": "minigrid.wrappers.ImgObsWrapper",
    "FlattenObservation": "gymnasium.wrappers.FlattenObservation",
    "GrayScaleObservation": "gymnasium.wrappers.GrayscaleObservation",
    "GrayscaleObservation": "gymnasium.wrappers.GrayscaleObservation",
    "TimeLimit": "gymnasium.wrappers.TimeLimit",
    "ResizeObservation": f"{_OURS}.YAMLCompatResizeObservation",
    "YAMLCompatResizeObservation": f"{_OURS}.YAMLCompatResizeObservation",
    "FrameSkip": f"{_OURS}.FrameSkip",
    "HistoryWrapper": f"{_OURS}.HistoryWrapper",
    "HistoryWrapperObsDict": f"{_OURS}.HistoryWrapper",
}
"""The class to use for each wrapper's name. The module in a file is ignored: it may have moved, or be unsafe."""

VELOCITY_MASK = f"{_OURS}.MaskVelocityWrapper"
_VELOCITIES = {"CartPole": [1, 3], "MountainCar": [1], "Pendulum": [2], "LunarLander": [2, 3, 5]}
_MAX_DEPTH = 20


class _ZooLoader(yaml.SafeLoader):
    """Safe YAML, plus the two Python tags that the RL Zoo writes. Any other tag is read as its name."""


def _python_tag(loader: yaml.SafeLoader, suffix: str, node: Any) -> Any:
    if suffix == "object/apply:collections.OrderedDict":
        pairs = loader.construct_sequence(node, deep=True)
        return dict(pairs[0]) if pairs else {}
    if suffix == "tuple":
        return loader.construct_sequence(node, deep=True)
    return suffix.partition(":")[2]


_ZooLoader.add_multi_constructor("tag:yaml.org,2002:python/", _python_tag)


def read_yaml(path: Path) -> Json:
    try:
        content = _ZooLoader(read_text(path)).get_single_data()
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise yaml_problem(path, error) from None
    if not isinstance(content, dict):
        raise ConfigError(f"{path} should hold a YAML mapping of names to values.")
    return content


def hidden_velocities(env_id: str) -> list[int]:
    """The components that the Zoo's `NoVel` environments set to zero; none for any other id."""
    families = (components for family, components in _VELOCITIES.items() if env_id.startswith(family))
    return next(families, []) if "NoVel" in env_id else []


def short_name(dotted: str) -> str:
    return dotted.rpartition(".")[2]


def listed_name(wrapper: object) -> str:
    """The class name of an entry of `env.wrappers`."""
    return short_name(str(wrapper.get("_target_") if isinstance(wrapper, dict) else wrapper))


def require_plain(value: object, key: str, depth: int = 0) -> None:
    """Refuse YAML's dates, sets and binary data, which a config cannot hold."""
    if isinstance(value, dict | list) and depth < _MAX_DEPTH:
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            require_plain(item, key, depth + 1)
    elif not (value is None or isinstance(value, str | float | bool) or is_number(value)):
        raise ConfigError(f"{key} holds a {type(value).__name__} that no config can. Write numbers, text and lists.")


def mapping(value: object, key: str) -> Json:
    """Read a mapping, which the Zoo may also write as text such as `dict(a=1)`."""
    parsed = parse_literal(value, key) if isinstance(value, str) else value or {}
    if not isinstance(parsed, dict) or not all(isinstance(name, str) for name in parsed):
        raise ConfigError(f"{key}={brief(value)}: should be a mapping of names to values, or dict(...).")
    return parsed


def normalization(value: object) -> Json:
    """The arguments of VecNormalize for the Zoo's `normalize`: a boolean, a mapping, or either of them as text."""
    parsed = parse_literal(value, "normalize") if isinstance(value, str) else value
    if isinstance(parsed, dict):
        return {"norm_obs": True, "norm_reward": True, **mapping(parsed, "normalize")}
    if parsed not in (True, False, None):
        raise ConfigError(
            f"normalize={brief(value)}: should be true, false or a mapping such as dict(norm_reward=False)."
        )
    return {"norm_obs": bool(parsed), "norm_reward": bool(parsed)}


def wrappers(value: object) -> list[tuple[str, Json]]:
    """(dotted class name, arguments) for each entry of `env_wrapper`."""
    entries = value if isinstance(value, list) else [value] if value else []
    return [_wrapper(entry) for entry in entries]


def _wrapper(entry: object) -> tuple[str, Json]:
    """An entry is a name, or a mapping from the name to its arguments."""
    if not isinstance(entry, dict):
        return str(entry), {}
    if len(entry) != 1:
        raise ConfigError(f"env_wrapper={brief(entry)}: should be one class. Indent its arguments below its name.")
    name, arguments = next(iter(entry.items()))
    return str(name), mapping(arguments, str(name))
