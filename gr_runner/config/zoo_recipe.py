"""An entry of an RL Zoo hyperparameter file, as config keys."""

from pathlib import Path

from gr_runner.config.params import parse_literal
from gr_runner.config.sections import section_of
from gr_runner.config.yaml_files import read_zoo_yaml
from gr_runner.errors import ConfigError, did_you_mean
from gr_runner.types import Json

_RENAMED = {
    "n_timesteps": "train.timesteps",
    "n_envs": "train.n_envs",
    "frame_stack": "train.frame_stack",
    "env_kwargs": "env.kwargs",
}
_HER_KEYS = {"goal_selection_strategy": "train.her.strategy", "n_sampled_goal": "train.her.n_sampled_goal"}
_REMOVED_FROM_SB3 = ("online_sampling", "max_episode_length")


def zoo_mapping(value: object, key: str) -> Json:
    parsed = parse_literal(value, key) if isinstance(value, str) else value or {}
    if not isinstance(parsed, dict):
        raise ConfigError(f"{key}={value!r}: should be a mapping or dict(...).")
    return parsed


def zoo_normalization(value: object) -> Json:
    """`normalize` is a boolean, a mapping, or either of them as text."""
    parsed = parse_literal(value, "normalize") if isinstance(value, str) else value
    if isinstance(parsed, dict):
        return {"norm_obs": True, "norm_reward": True, **parsed}
    if parsed not in (True, False, None):
        raise ConfigError(f"normalize={value!r}: should be true, false or a mapping such as dict(norm_reward=False).")
    return {"norm_obs": bool(parsed), "norm_reward": bool(parsed)}


def zoo_wrappers(value: object) -> list[tuple[str, Json]]:
    """(dotted class name, arguments) for each entry of `env_wrapper`."""
    if not value:
        return []
    entries = value if isinstance(value, list) else [value]
    return [_zoo_wrapper(entry) for entry in entries]


def _zoo_wrapper(entry: object) -> tuple[str, Json]:
    """An entry is a name, or a mapping from the name to its arguments."""
    if not isinstance(entry, dict):
        return str(entry), {}
    name, arguments = next(iter(entry.items()))
    return str(name), zoo_mapping(arguments, str(name))


def apply(values: Json, typed: set[str]) -> None:
    """Puts the entry that `train.zoo_recipe` names into a config. The `typed` keys keep their values."""
    reference = values["train"].get("zoo_recipe")
    if reference is None:
        return
    for key, value in recipe_values(reference, values["env"].get("id")).items():
        section, name = section_of(values, key)
        if isinstance(value, dict) and any(other.startswith(f"{key}.") for other in typed):
            section[name] = {**value, **section[name]}
        elif key not in typed:
            section[name] = value
    values["recipe"] = f"RL Zoo file {Path(reference).name}"


def recipe_values(reference: str, env_id: str | None) -> Json:
    """`reference` is FILE, for the entry named like `env.id`, or FILE:ENTRY."""
    path, entry_name = Path(reference), env_id
    if not path.is_file() and ":" in reference:
        file_name, _, entry_name = reference.rpartition(":")
        path = Path(file_name)
    if not path.is_file():
        raise ConfigError(f"train.zoo_recipe={reference}: there is no such file.")
    entries = read_zoo_yaml(path)
    if not isinstance(entries.get(entry_name or ""), dict):
        raise ConfigError(
            f"{path} has no entry {entry_name!r}.{did_you_mean(entry_name or '', entries)} "
            "Name one with train.zoo_recipe=FILE:ENTRY."
        )
    return _translate(dict(entries[entry_name or ""]), path)


def _translate(entry: Json, path: Path) -> Json:
    normalization = zoo_normalization(entry.pop("normalize", False))
    values: Json = {
        "train.normalize.observations": normalization["norm_obs"],
        "train.normalize.rewards": normalization["norm_reward"],
        "train.normalize.clip_observations": normalization.get("clip_obs", 10.0),
        "train.normalize.clip_rewards": normalization.get("clip_reward", 10.0),
        "train.her.strategy": None,
    }
    buffer_class = entry.pop("replay_buffer_class", None)
    if buffer_class == "HerReplayBuffer":
        values["train.her.strategy"] = "future"
    elif buffer_class is not None:
        raise ConfigError(f"{path}: replay_buffer_class {buffer_class} is not supported. Remove it from the entry.")
    for name, value in zoo_mapping(entry.pop("replay_buffer_kwargs", None), "replay_buffer_kwargs").items():
        if name in _HER_KEYS:
            values[_HER_KEYS[name]] = value
        elif name not in _REMOVED_FROM_SB3:
            raise ConfigError(f"{path}: replay_buffer_kwargs.{name} is not supported. Remove it from the entry.")
    for wrapper, arguments in zoo_wrappers(entry.pop("env_wrapper", None)):
        if not wrapper.endswith(".TimeFeatureWrapper") or arguments:
            raise ConfigError(f"{path}: {wrapper} is not imported from a Zoo file. Move it to env.wrappers.")
        values["train.time_feature"] = True
    if "noise_type" in entry:
        values["algorithm.params.action_noise"] = {"type": entry.pop("noise_type"), "std": entry.pop("noise_std", 0.1)}
    for name, value in entry.items():
        if name.endswith("_kwargs"):
            value = zoo_mapping(value, name)
        elif name == "n_timesteps" and isinstance(value, str):
            value = parse_literal(value, name)  # YAML 1.1 reads 1e5 as text.
        values[_RENAMED.get(name, f"algorithm.params.{name}")] = value
    return values
