"""From Hydra's DictConfig to a plain, self-contained config: nothing is left to look up in `conf/`."""

import contextlib
import copy
import dataclasses
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf, open_dict

from gr_runner.agents.trainer_choice import leave_callbacks_to_stock_sb3
from gr_runner.agents.zoo import recipe as zoo_recipe
from gr_runner.config.composer import Composer, explained
from gr_runner.config.compositions import overrides_of
from gr_runner.config.hydra_internals import secrets_by_name, separate_hydra
from gr_runner.config.inheriting import Origin, inherit
from gr_runner.config.job import JobConfig, absolute, acting_option
from gr_runner.config.overrides import PATH_KEYS, key_of, option_named
from gr_runner.config.pairs import with_pair
from gr_runner.config.schema import LearningSettings
from gr_runner.config.sections import escape_interpolations, flatten, merged, plain, section_of
from gr_runner.config.shapes import check_shapes
from gr_runner.data.readers.sources import pin_files, reader_for
from gr_runner.envs.maps.resolving import with_map_content
from gr_runner.errors import ConfigError
from gr_runner.storage.migrations.added_keys import with_added_keys
from gr_runner.storage.migrations.moved_classes import with_current_targets
from gr_runner.tools import secrets
from gr_runner.types import Json

_NESTED_INTERPOLATION = re.compile(r"\$\{[^}]*\$\{")
_AGENT_KEYS = ("algorithm", "rollout", "params", "train")


FitToLayout = Callable[[Json, Callable[[], set[str]]], None]
"""Changes a config's recipe to suit its environment, but for the keys that the user stated."""


@separate_hydra()
@secrets_by_name()
def resolve(
    composer: Composer, config: DictConfig, origin_of: Callable[[Json, set[str]], Origin], fit: FitToLayout
) -> JobConfig:
    """`config` still has its `hydra` node. `origin_of` is asked about `data.path`, if that is set."""
    config = with_pair(composer, config)
    overrides = overrides_of(config)
    typed = {key_of(override) for override in overrides}
    stated = composer.stated_keys(config)
    config = _with_default_env(composer, config, stated.explicit)
    with _hydra_visible(config), explained():
        values = _values(config)
        pin_files(values["data"])
        algorithm_named = _names_algorithm(composer, config, typed)
        recognizer_seed = None
        if values["data"]["path"] is None:
            _apply_zoo_recipe(composer, config, values, stated.explicit)
            _expand_transfer(composer, values)
            env_option = acting_option(values, config.hydra.runtime.choices["env"])
        else:
            origin = origin_of(values, stated.explicit)
            origin = dataclasses.replace(origin, values=secrets.concealed(origin.values, replaces=False))
            composer = composer.also_searching(origin.config_dir)
            data = values["data"]
            values, env_option = _on_stored_episodes(composer, config, values, origin, stated.explicit)
            values["data"] = data
            if values["seed"] != origin.values["seed"]:
                recognizer_seed = values["seed"]
        _settle_problem(values, typed, composer.config_dir)
        if values["data"]["path"] is None:
            fit(values, lambda: stated.in_any_own_file)
        _expand_modes(composer, values)
        _expand_assumed_noise(composer, values)
        values["recognizer"] = _recognizer_as_told(values, recognizer_seed)
    _expand_recognizer_agent(composer, values, env_option, fit)
    leave_callbacks_to_stock_sb3(values)
    _refuse_secrets_for_sb3(values)
    files = composer.own_files(config, _further_files(values, env_option))
    folders = (composer.config_dir, composer.data_config_dir)
    return JobConfig(values, overrides, algorithm_named, *folders, env_option, files, stated)


def _with_default_env(composer: Composer, config: DictConfig, stated: set[str]) -> DictConfig:
    """Some formats imply an environment, as a table of tracks does a map. The user may name another."""
    with _hydra_visible(config), explained():
        path = OmegaConf.select(config, "data.path")
    option = path and reader_for(Path(absolute(str(path)))).default_env
    if not option or "env" in stated:
        return config
    stated.add("env")
    in_that_env = composer.compose([f"env={option}", *overrides_of(config)])
    with open_dict(in_that_env):
        in_that_env.hydra.job = config.hydra.job
    return in_that_env


def _refuse_secrets_for_sb3(values: Json) -> None:
    agent = values["recognizer"].get("agent")
    trained = {"recognizer.agent.params": agent["algorithm"]} if isinstance(agent, dict) else {}
    trained |= {"algorithm.params": values["algorithm"]} if values["data"]["path"] is None else {}
    for key, algorithm in trained.items():
        if secret := secrets.REFERENCE.search(str(algorithm.get("params"))):
            raise ConfigError(
                f"{key} holds a secret ({secret[1]}), and Stable-Baselines3 saves its arguments in the model's file. "
                "Leave it out, and let your class read it from the environment."
            )


def _further_files(values: Json, env_option: str) -> list[str]:
    """Those that were read apart from the main composition."""
    agent, assumed = values["recognizer"].get("agent"), values["assume"]["noise"]
    names = [f"env/{env_option}", *(f"mode/{name}" for name in values["observe"]["own_modes"])]
    if isinstance(assumed, dict):
        names.append(f"noise/{assumed.get('name')}")
    if isinstance(agent, dict):
        algorithm = agent["algorithm"].get("name")
        names += [f"algorithm/{algorithm}", f"recipe/{env_option}/{algorithm}", f"recipe/{agent['recipe']}"]
    return names


def _apply_zoo_recipe(composer: Composer, config: DictConfig, values: Json, stated: set[str]) -> None:
    """It takes the place of our recipe, unless the user named that too, or it is the recipe that names the file."""
    if values["train"].get("zoo_recipe") is None:
        return
    overrides = overrides_of(config)
    if "recipe" not in map(key_of, overrides):
        # Hydra would refuse to delete a parameter that only our recipe has.
        deletions = [override for override in overrides if override.startswith("~algorithm.params.")]
        others = [override for override in overrides if override not in deletions]
        without_recipe = composer.compose([*others, *composer.rewrite(["recipe=none"])])
        OmegaConf.set_struct(without_recipe, False)
        for section, _, name in (key_of(override).rpartition(".") for override in deletions):
            OmegaConf.select(without_recipe, section, default={}).pop(name, None)
        bare = _values(without_recipe)
        if bare["train"]["zoo_recipe"] is not None:
            values |= {section: bare[section] for section in ("algorithm", "train")}
    zoo_recipe.apply(values, overrides, stated)


def _on_stored_episodes(
    composer: Composer, config: DictConfig, own: Json, origin: Origin, stated: set[str]
) -> tuple[Json, str]:
    env_option = origin.env_option or (config.hydra.runtime.choices["env"] if "env" in stated else "none")
    environment = origin.values.get("env")
    if environment is None and env_option == "none":
        origin = Origin({**origin.values, "env": _option_values(composer, "env", "none")}, "none", None)
    elif environment is not None and "_target_" not in environment:  # A dataset of format version 1, without its run.
        target = _option_values(composer, "env", env_option)["_target_"]
        origin = Origin({**origin.values, "env": {**environment, "_target_": target}}, env_option, None)
    inherit(config, own, origin, stated)
    return _values(config), env_option


@contextlib.contextmanager
def _hydra_visible(config: DictConfig) -> Iterator[None]:
    """Lets `${hydra:...}` resolve before Hydra has started the job."""
    holder: Any = HydraConfig.instance()
    earlier, holder.cfg = holder.cfg, config
    try:
        yield
    finally:
        holder.cfg = earlier


def _values(config: DictConfig) -> Json:
    """All resolved but `recognizer`, which has to wait for the assumptions."""
    values = {}
    for key in config:
        if key != "hydra":
            node = config[key]
            values[str(key)] = plain(node, resolve=key != "recognizer") if OmegaConf.is_config(node) else node
    values = with_current_targets(with_added_keys(values))
    check_shapes(values)
    values["pairs"] = {str(name): overrides for name, overrides in values["pairs"].items()}
    for key in PATH_KEYS:
        section, name = section_of(values, key)
        if section.get(name) is not None:
            section[name] = absolute(str(section[name]), may_be_run_id=key.startswith("data."))
    return values


def _option_values(composer: Composer, group: str, option: str) -> Json:
    return dict(_values(composer.compose_typed([f"{group}={option}"]))[group])


def _names_algorithm(composer: Composer, config: DictConfig, typed: set[str]) -> bool:
    """Whether the user chose it, which matters when a loaded model turns out to be of another."""
    choices = config.hydra.runtime.choices
    if "algorithm" in typed:
        return True
    if choices["experiment"] is None or not (config.model.get("path") or config.train.get("init_from")):
        return False
    return bool(choices["algorithm"] != composer.compose([f"env={choices['env']}"]).algorithm.name)


def _expand_transfer(composer: Composer, values: Json) -> None:
    """`rollout.env` is another option's name, or the keys of `env` that differ, or both (under `name`)."""
    wanted = values["rollout"].get("env")
    if wanted is None:
        return
    changes = dict(wanted) if isinstance(wanted, dict) else {"name": wanted}
    base = values["env"]
    if changes.get("name", base["name"]) != base["name"]:
        other = _option_values(composer, "env", changes.pop("name"))
        base = {**other, "goals": base["goals"], "task": base["task"] if other["tasks"] else None}
    values["rollout"]["env"] = merged(base, changes)


def _settle_problem(values: Json, typed: set[str], config_dir: str | None) -> None:
    """Reads the map's files. Of listed goals and drawn ones, those that were typed win over a file's."""
    env, rollout = values["env"], values["rollout"]
    if env.get("random_goals") is not None and env["goals"] is not None:
        ways = {"env.goals", "env.random_goals"}
        if len(untyped := ways - typed) == 1 and values["data"]["path"] is None:
            for section in filter(None, (env, rollout["env"])):
                section[min(untyped).removeprefix("env.")] = None
    values["env"] = with_map_content(env, config_dir)
    if isinstance(rollout["env"], dict):
        rollout["env"] = with_map_content(rollout["env"], config_dir)


def _expand_modes(composer: Composer, values: Json) -> None:
    observe, files = values["observe"], composer.options("mode")
    for name in observe["modes"] if isinstance(observe["modes"], list) else [observe["modes"]]:
        given = observe["own_modes"].get(name, {}) if name in files else None
        if isinstance(given, dict) and "_target_" not in given:
            observe["own_modes"][name] = merged(composer.file(f"mode/{name}"), given)


def _expand_assumed_noise(composer: Composer, values: Json) -> None:
    """A named option starts from its own file, so it holds nothing of the true noise. Bare keys change that."""
    wanted = values["assume"]["noise"]
    if wanted is None:
        return
    changes = dict(wanted) if isinstance(wanted, dict) else {"name": wanted}
    if "_target_" in changes:
        return
    base = values["noise"]
    if "name" in changes:
        option = option_named("assume.noise", str(changes.pop("name")), composer.options("noise"))
        base = _option_values(composer, "noise", option)
    values["assume"]["noise"] = merged(base, changes)


def _recognizer_as_told(values: Json, seed: int | None) -> Json:
    """In a recognizer's file, `${noise...}` and `${observe...}` are the assumed ones."""
    assume, text = values["assume"], str(values["recognizer"])
    if "${" not in text:
        return dict(values["recognizer"])
    sensors = {key: assume[key] for key in ("sensor_noise", "outliers") if assume.get(key) is not None}
    told = {
        **values,
        "noise": assume["noise"] or values["noise"],
        "observe": {**values["observe"], **sensors},
        "train": values["train"] if seed is None else {**values["train"], "seed": seed},
    }
    if not _NESTED_INTERPOLATION.search(text):  # Sections that it cannot refer to would only cost time.
        told = {name: section for name, section in told.items() if name in text}
    return plain(OmegaConf.create({**escape_interpolations(told), "recognizer": values["recognizer"]}).recognizer)


def _expand_recognizer_agent(composer: Composer, values: Json, env_option: str, fit: FitToLayout) -> None:
    """`recognizer.agent` holds overrides for a second composition, so its agents get their own tuned recipe."""
    recognizer = values["recognizer"]
    wanted = recognizer.get("agent")
    if not isinstance(wanted, dict):
        return
    if unknown := set(wanted) - set(_AGENT_KEYS):
        raise ConfigError(f"Unknown key 'recognizer.agent.{min(unknown)}'. The keys there: {', '.join(_AGENT_KEYS)}.")
    groups = [f"{group}={wanted[group]}" for group in ("algorithm", "rollout") if wanted.get(group)]
    changes = {"train": wanted.get("train", {}), "algorithm": {"params": wanted.get("params", {})}}
    request = repr((composer.data_config_dir, env_option, groups, changes))
    if request not in composer.composed_agents:
        if env_option not in composer.options("env"):
            raise ConfigError(
                f"recognizer={recognizer.get('name')} trains agents by the recipe of env={env_option}, and there is "
                f"no env/{env_option}.yaml. Give the folder that holds it as --config-dir."
            )
        config = composer.compose_typed([f"env={env_option}", *groups])
        OmegaConf.set_struct(config, False)
        with explained():
            config.merge_with(escape_interpolations(changes))
            composed = {key: plain(config[key]) for key in LearningSettings.model_fields if key != "recipe"}
        composer.composed_agents[request] = {**composed, "recipe": config.recipe, "per_goal": config.rollout.per_goal}
    agent = copy.deepcopy(composer.composed_agents[request])
    fitted = {
        **agent,
        "env": dict(values["rollout"]["env"] or values["env"]),
        "rollout": {"per_goal": agent["per_goal"]},
    }

    def stated() -> set[str]:
        in_files = composer.stated_keys(composer.compose_typed([f"env={env_option}", *groups])).in_any_own_file
        return in_files | {key for key, value in flatten(changes).items() if value != {}}

    fit(fitted, stated)
    recognizer["agent"] = {key: fitted[key] for key in agent}
