"""Hydra's composition, and the step from its DictConfig to a plain, self-contained mapping."""

import contextlib
import os
import sys
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from hydra import version as hydra_version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobRuntime, setup_globals
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from gr_runner.config import zoo_recipe
from gr_runner.config.overrides import GROUPS, PATH_KEYS, key_of, rewrite
from gr_runner.config.schema import LearningSettings
from gr_runner.config.yaml_files import FileConfigSource
from gr_runner.errors import ConfigError, did_you_mean

_PACKAGE = Path(__file__).resolve().parents[1]
BUILT_IN = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
_AGENT_KEYS = ("algorithm", "rollout", "params", "train")


@dataclass(frozen=True)
class JobConfig:
    """Everything a job needs, with nothing left to look up in `conf/`."""

    values: dict[str, Any]
    overrides: list[str] = field(default_factory=list)
    algorithm_named: bool = False
    config_dir: str | None = None


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """Turn Hydra's and OmegaConf's complaints into ours."""
    try:
        yield
    except MissingConfigException as error:
        name = (error.missing_cfg_file or "").rpartition("/")[2]
        options = f"\nThe options: {', '.join(error.options)}." if error.options else ""
        hint = did_you_mean(name, error.options or [])
        raise ConfigError(f"There is no config '{error.missing_cfg_file}'.{hint}{options}") from None
    except (HydraException, OmegaConfBaseException) as error:
        cause = error.__cause__
        if isinstance(cause, ConfigError):
            raise cause from None
        lines = [*str(error).strip().splitlines()[:3], *str(cause or "").splitlines()[:1]]
        raise ConfigError("\n".join(line for line in lines if "_type=" not in line)) from None


@dataclass(frozen=True)
class Composer:
    """Composes without Hydra's global instance, so it also works inside another Hydra application."""

    config_dir: str | None = None
    config_name: str = "config"
    config_path: str = str(BUILT_IN)
    _agent_configs: dict[str, Any] = field(default_factory=dict, init=False)
    """A sweep asks for the same few again and again, and each takes a whole composition."""

    def loader(self) -> ConfigLoaderImpl:
        hydra_version.setbase("1.3")
        setup_globals()
        OmegaConf.register_new_resolver("unique", lambda: uuid.uuid4().hex[:6], replace=True, use_cache=True)
        JobRuntime().set("name", "gr-runner")
        search_path = create_config_search_path(f"file://{self.config_path}")
        SourcesRegistry.instance().types["file"] = FileConfigSource
        if self.config_dir is not None:
            if not os.path.isdir(self.config_dir):
                raise ConfigError(f"--config-dir {self.config_dir} is not a folder.")
            search_path.prepend("command-line", f"file://{self.config_dir}", SearchPathQuery(provider="schema"))
            make_importable(self.config_dir)
        return ConfigLoaderImpl(search_path)

    def rewrite(self, overrides: Sequence[str], multirun: bool = False) -> list[str]:
        return rewrite(overrides, self.loader().get_group_options, multirun)

    def compose(self, overrides: Sequence[str], mode: RunMode = RunMode.RUN) -> DictConfig:
        with explained():
            config = self.loader().load_configuration(self.config_name, list(overrides), mode)
        self._refuse_shadowed(config)
        return config

    def job_config(self, config: DictConfig) -> JobConfig:
        """`config` is a composed config, still with its `hydra` node."""
        overrides = list(config.hydra.overrides.task)
        if config.get("pair") is not None:
            config, overrides = self._with_pair(config, overrides)
        with _hydra_visible(config):
            values = _plain(config)
        typed = {key_of(override) for override in overrides}
        _absolute_paths(values)
        _apply_zoo_recipe(values, typed)
        self._expand_transfer(values)
        self._expand_recognizer(values, config.hydra.runtime.choices["env"])
        return JobConfig(values, overrides, self._names_algorithm(config, typed), self.config_dir)

    def recognizer_for(self, recorded: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
        """The `recognizer` section that these overrides give, for the environment, noise and seed of a stored run."""
        name = (recorded["rollout"]["env"] or recorded["env"])["name"]
        option = name if name in self.loader().get_group_options("env") else "gym"
        own = [override for override in overrides if key_of(override).startswith("recognizer")]
        seeds = [f"seed={recorded['seed']}", f"train.seed={recorded['train']['seed']}"]
        noise = f"noise.warmup_steps={recorded['noise'].get('warmup_steps', 0)}"
        return self.job_config(self.compose(self.rewrite([f"env={option}", *seeds, noise, *own]))).values["recognizer"]

    def _with_pair(self, config: DictConfig, overrides: list[str]) -> tuple[DictConfig, list[str]]:
        pairs, name = config.pairs, str(config.pair)
        if name not in pairs:
            raise ConfigError(f"pair={name} is not among `pairs`: {', '.join(pairs) or 'none are defined'}.")
        overrides = [*self.rewrite(list(pairs[name])), *overrides]
        return self.compose(overrides), overrides

    def _names_algorithm(self, config: DictConfig, typed: set[str]) -> bool:
        choices = config.hydra.runtime.choices
        if "algorithm" in typed or choices["experiment"] is None or not (config.model.path or config.train.init_from):
            return "algorithm" in typed
        return bool(choices["algorithm"] != self.compose([f"env={choices['env']}"]).algorithm.name)

    def _expand_transfer(self, values: dict[str, Any]) -> None:
        """`rollout.env` is another option's name, or the keys of `env` that differ, or both (under `name`)."""
        wanted = values["rollout"].get("env")
        if wanted is None:
            return
        changes = dict(wanted) if isinstance(wanted, dict) else {"name": wanted}
        base = values["env"]
        if changes.get("name", base["name"]) != base["name"]:
            other = _plain(self.compose(self.rewrite([f"env={changes.pop('name')}"])))["env"]
            base = {**other, "goals": base["goals"], "task": base["task"] if other["tasks"] else None}
        values["rollout"]["env"] = {**base, **changes}

    def _expand_recognizer(self, values: dict[str, Any], env_option: str) -> None:
        """`recognizer.agent` holds overrides for a second composition, so its agents get their own tuned recipe."""
        wanted = values["recognizer"].get("agent")
        if not isinstance(wanted, dict):
            return
        if unknown := set(wanted) - set(_AGENT_KEYS):
            raise ConfigError(
                f"Unknown key 'recognizer.agent.{unknown.pop()}'. The keys there: {', '.join(_AGENT_KEYS)}."
            )
        target = values["rollout"]["env"]
        option = target["name"] if target and target["name"] != values["env"]["name"] else env_option
        groups = [f"{group}={wanted[group]}" for group in ("algorithm", "rollout") if wanted.get(group)]
        changes = {"train": wanted.get("train", {}), "algorithm": {"params": wanted.get("params", {})}}
        request = repr((option, groups, changes))
        if request not in self._agent_configs:
            config = self.compose(self.rewrite([f"env={option}", *groups]))
            OmegaConf.set_struct(config, False)
            with explained():
                config.merge_with(changes)
            composed = _plain(config)
            learning = {key: composed[key] for key in LearningSettings.model_fields}
            self._agent_configs[request] = {**learning, "per_goal": composed["rollout"]["per_goal"]}
        values["recognizer"]["agent"] = self._agent_configs[request]

    def _refuse_shadowed(self, config: DictConfig) -> None:
        if self.config_dir is None:
            return
        for group, option in config.hydra.runtime.choices.items():
            name = f"{group.partition('@')[0]}/{option}"
            built_in = Path(self.config_path, f"{name}.yaml")
            for own in (Path(self.config_dir, f"{name}.yaml"), Path(self.config_dir, f"{name}.yml")):
                if own.is_file() and built_in.is_file() and own.read_bytes() != built_in.read_bytes():
                    raise ConfigError(
                        f"{own} is shadowed by the built-in {name}, and would be ignored. "
                        f"Rename your file, for example to my_{own.name}, and select it by that name."
                    )


def make_importable(config_dir: str | None) -> None:
    """The classes that a user's YAML names may lie beside it."""
    if config_dir is not None and config_dir not in sys.path:
        sys.path.append(config_dir)


@contextlib.contextmanager
def _hydra_visible(config: DictConfig) -> Iterator[None]:
    """Lets `${hydra:...}` resolve before Hydra has started the job."""
    holder: Any = HydraConfig.instance()
    earlier, holder.cfg = holder.cfg, config
    try:
        yield
    finally:
        holder.cfg = earlier


def _plain(config: DictConfig) -> dict[str, Any]:
    values = {}
    with explained():
        for key in config:
            if key != "hydra":
                node = config[key]
                values[str(key)] = OmegaConf.to_container(node, resolve=True) if OmegaConf.is_config(node) else node
    for key in (*GROUPS[:-1], "train", "model", "guidance", "tracking"):
        if not isinstance(values.get(key), dict):
            fix = f"`defaults: [override /{key}: {values.get(key)}]`" if key in GROUPS else f"{key}.KEY=VALUE"
            raise ConfigError(f"{key}={values.get(key)!r}: {key} is a section of keys. Write {fix}.")
    return cast(dict[str, Any], values)


def _section(values: dict[str, Any], key: str) -> tuple[dict[str, Any], str]:
    *path, name = key.split(".")
    for part in path:
        values = values.setdefault(part, {})
    return values, name


def _absolute_paths(values: dict[str, Any]) -> None:
    for key in PATH_KEYS:
        section, name = _section(values, key)
        if section.get(name) is not None and not str(section[name]).startswith(("runs:/", "hf://")):
            section[name] = os.path.abspath(os.path.expanduser(str(section[name])))


def _apply_zoo_recipe(values: dict[str, Any], typed: set[str]) -> None:
    reference = values["train"].get("zoo_recipe")
    if reference is None:
        return
    for key, value in zoo_recipe.recipe_values(reference, values["env"].get("id")).items():
        section, name = _section(values, key)
        if isinstance(value, dict) and any(other.startswith(f"{key}.") for other in typed):
            section[name] = {**value, **section[name]}
        elif key not in typed:
            section[name] = value
    values["recipe"] = f"RL Zoo file {Path(reference).name}"
