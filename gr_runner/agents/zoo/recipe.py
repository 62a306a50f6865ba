"""Applies `train.zoo_recipe`: finds the entry of an RL Zoo hyperparameter file, and uses it in place of our recipe."""

import contextlib
import importlib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from gr_runner.agents.zoo.entry import ZOO_DEFAULTS, translate
from gr_runner.agents.zoo.values import VELOCITY_MASK, hidden_velocities, read_yaml
from gr_runner.config.composing.overrides import GROUPS, key_of, parsed_override
from gr_runner.config.sections import flatten
from gr_runner.errors import ConfigError, did_you_mean
from gr_runner.tools import console
from gr_runner.types import Json

_NOISE = "algorithm.params.action_noise"
_ALGORITHM_OF_FILE = {
    **{name: name for name in ("a2c", "crossq", "ddpg", "dqn", "ppo", "qrdqn", "sac", "td3", "tqc", "trpo")},
    "ppo_lstm": "recurrent_ppo",
}


def typed_leaves(overrides: Sequence[str]) -> set[str]:
    """The keys that overrides set, other than groups. `train.her={strategy:final}` sets `train.her.strategy`."""
    typed = {key_of(text): parsed_override(text).value() for text in overrides}
    return {leaf for leaf, value in flatten(typed).items() if leaf not in GROUPS and value != {}}


def apply(values: Json, overrides: Sequence[str], stated: set[str]) -> None:
    """Put the entry into `values`, a config that was composed without our recipe.

    The command line's `overrides` win over the entry. The entry wins over the other `stated` keys, such as those of an
    experiment file, and those win over the Zoo's defaults.
    """
    env = values["env"]
    path, name, entry = _find_entry(values["train"]["zoo_recipe"], env.get("id"))
    _check_algorithm(path, values["algorithm"].get("name"), stated)
    if not isinstance(env.get("wrappers"), list):
        raise ConfigError(f"env.wrappers should be a list, as in env.wrappers=[{env.get('wrappers')}].")
    if hidden := hidden_velocities(str(env.get("id"))):  # A `NoVel` id is an ordinary environment behind a mask.
        env["id"] = env["id"].replace("NoVel", "")
        env["wrappers"] = [{"_target_": VELOCITY_MASK, "hidden": hidden}, *env["wrappers"]]
    try:
        given = translate(entry, env["wrappers"])
    except ConfigError as error:
        raise ConfigError(f"{path}, entry {name}: {error}") from None

    leaves = typed_leaves(overrides)
    typed, stated = leaves | set(map(key_of, overrides)), stated | leaves
    _remove_our_noise(values["algorithm"], stated, keeps_type=f"{_NOISE}.type" in given)
    omitted = {key: value for key, value in ZOO_DEFAULTS.items() if key not in stated}
    for key, value in (omitted | given).items():
        if key == "env.wrappers" or (key not in typed and not any(key.startswith(f"{leaf}.") for leaf in leaves)):
            _put(values, key, value, [leaf for leaf in leaves if leaf.startswith(f"{key}.")])
    values["recipe"] = _label(values, name)


def _put(values: Json, key: str, value: object, typed_below: Iterable[str]) -> None:
    """Set a dotted key, but keep the values of the keys below it that the user typed."""
    present = flatten(values)
    kept = {leaf: present[leaf] for leaf in typed_below if leaf in present}
    for leaf, content in {key: value, **kept}.items():
        holder = values
        *path, name = leaf.split(".")
        for part in path:
            if not isinstance(holder.get(part), dict):
                holder[part] = {}
            holder = holder[part]
        holder[name] = content


def _remove_our_noise(algorithm: Json, stated: set[str], keeps_type: bool) -> None:
    """Drop the action noise that our configs of td3 and ddpg add and the Zoo does not, unless the user stated it."""
    params = algorithm.get("params")
    if isinstance(params, dict) and isinstance(noise := params.get("action_noise"), dict):
        params["action_noise"] = {name: value for name, value in noise.items() if f"{_NOISE}.{name}" in stated}
        if not params["action_noise"]:
            del params["action_noise"]
        elif not keeps_type:
            params["action_noise"] = {"type": "normal", "std": noise.get("std"), **params["action_noise"]}


def _label(values: Json, name: str) -> str:
    """How the run names its recipe to the user."""
    label = f"RL Zoo file {Path(values['train']['zoo_recipe']).name}"
    if name in ("atari", "default") and not label.endswith(f":{name}"):
        label += f":{name}"
    env = values["env"].get("name")
    return label if env == "gym" else f"{label}, with the train keys of env={env}"


def _check_algorithm(path: Path, chosen: str | None, stated: set[str]) -> None:
    if path.stem == "ars":
        raise ConfigError(
            f"{path} is for ARS, which is not trained here. Train it in the Zoo, and give it as model.path."
        )
    meant = _ALGORITHM_OF_FILE.get(path.stem, chosen)
    if meant != chosen and not {"algorithm", "algorithm.name"} & stated:
        raise ConfigError(
            f"{path} is tuned for {meant}, and this would train {chosen}. "
            f"Add algorithm={meant}, or algorithm={chosen} if you mean that."
        )


def _find_entry(reference: str, env_id: str | None) -> tuple[Path, str, object]:
    """`reference` is FILE:ENTRY, or FILE for the entry that the Zoo would choose."""
    path, named = Path(reference), None
    if not path.is_file() and ":" in reference:
        file_name, _, named = reference.rpartition(":")
        path = Path(file_name)
    if not path.is_file():
        raise ConfigError(f"train.zoo_recipe={reference}: there is no such file.")
    entries = {str(name): entry for name, entry in read_yaml(path).items()}
    name = named or (_entry_for(str(env_id), entries, path) if env_id else None)
    if name is None or not isinstance(entries.get(name), dict):
        raise ConfigError(
            f"{path} has no entry {name!r}.{did_you_mean(name or '', entries)} "
            "Name one with train.zoo_recipe=FILE:ENTRY."
        )
    return path, name, entries[name]


def _entry_for(env_id: str, entries: Json, path: Path) -> str:
    """The entry named after the environment, or else `atari` for an Atari game, or else `default`."""
    bare_id = env_id.rpartition(":")[2]
    for name in (env_id, bare_id):
        if name in entries:
            return name
    if _is_atari(bare_id):
        return "atari"
    if "default" not in entries:
        return bare_id
    unversioned = re.sub(r"-v\d+$", "", bare_id)
    if near := [name for name in entries if name.rpartition("-v")[0] == unversioned]:
        console.warn(
            f"{path} has no entry {bare_id}, so its `default` is used. For the values tuned on {near[0]}, "
            f"set train.zoo_recipe={path}:{near[0]}."
        )
    return "default"


def _is_atari(env_id: str) -> bool:
    import gymnasium as gym

    if env_id not in gym.registry:
        with contextlib.suppress(ImportError), console.silenced():
            importlib.import_module("ale_py")
    return env_id in gym.registry and "AtariEnv" in str(gym.registry[env_id].entry_point)
