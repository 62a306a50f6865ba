"""Resolving: from the config that Hydra composed to a `JobConfig` of plain values.

Afterwards nothing is left to look up in `conf/` or in an environment's files, so a record of the values is enough to
run the job again. `_resolve_values` lists the steps.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf, open_dict

from gr_runner.agents.trainer_choice import leave_callbacks_to_stock_sb3
from gr_runner.agents.zoo import recipe as zoo_recipe
from gr_runner.config.base import validate
from gr_runner.config.composing.composer import Composer, explained
from gr_runner.config.composing.compositions import overrides_of
from gr_runner.config.composing.hydra_internals import secrets_by_name, separate_hydra
from gr_runner.config.composing.overrides import PATH_KEYS, key_of
from gr_runner.config.composing.pairs import with_pair, with_values_of_options
from gr_runner.config.job import JobConfig, absolute, acting_option
from gr_runner.config.observing import OBSERVER_ERRORS
from gr_runner.config.schema import StatedSeed
from gr_runner.config.sections import escape_interpolations, plain, section_of
from gr_runner.data.readers.sources import pin_files, reader_for
from gr_runner.envs.maps.resolving import with_map_content
from gr_runner.envs.planning_tasks.resolving import with_assumed_goals, with_pddl_texts
from gr_runner.envs.size_recipes import fit_to_layout
from gr_runner.errors import ConfigError, blaming
from gr_runner.experiments import named_options
from gr_runner.experiments.inheriting import Origin, built_sections
from gr_runner.experiments.inputs.finding import InputFinder
from gr_runner.experiments.runs.plan import settings_of
from gr_runner.experiments.runs.stored import default_fractions
from gr_runner.storage.holds import hold
from gr_runner.storage.provenance.command_files import with_absolute_paths
from gr_runner.storage.provenance.listed_files import ANSWERS_KEY, scores_answer_file
from gr_runner.storage.provenance.opened_files import watch
from gr_runner.storage.trust.commands import remember_command
from gr_runner.storage.trust.named_code import named_code
from gr_runner.storage.trust.own_paths import remember, remember_modules
from gr_runner.tools import secrets
from gr_runner.types import Json


@separate_hydra()
def resolve(composer: Composer, config: DictConfig) -> JobConfig:
    """`config` is as `composer` returned it, with its `hydra` node."""
    if composer.config_dir:  # Resolving may already import the user's environment.
        watch([composer.config_dir])
    with secrets_by_name():
        job, origin = _resolve_values(composer, with_values_of_options(composer, with_pair(composer, config)))
    _remember_own_code(job, origin)
    validate(StatedSeed, {"seed": job.values["seed"]})
    inputs = (section_of(job.values, key) for key in PATH_KEYS if key != "output_root")
    hold(Path(str(job.values["output_root"])), (section[name] for section, name in inputs if section.get(name)))
    if "path" in job.values["data"]["digests"] and not {"observe", "observe.fractions"} & job.stated.explicit:
        job.values["observe"]["fractions"] = default_fractions(settings_of(job))  # This imports the table.
    return job


def _resolve_values(composer: Composer, config: DictConfig) -> tuple[JobConfig, Origin | None]:
    overrides, stated = overrides_of(config), composer.stated_keys(config)
    typed = {key_of(override) for override in overrides}
    inputs = InputFinder(composer.config_dir)
    config = _with_default_env(composer, config, stated.explicit, inputs)
    with _hydra_visible(config), explained():
        values = named_options.plain_values(config, inputs)
        pin_files(values["data"])
        algorithm_named = _names_algorithm(composer, config, typed)
        origin, recognizer_seed = None, None
        if values["data"]["path"] is None:
            _apply_zoo_recipe(composer, config, values, stated.explicit, inputs)
            named_options.expand_transfer(composer, values)
            env_option = acting_option(values, config.hydra.runtime.choices["env"])
            _choose_source_of_goals(values, typed)
            _read_env_files(values, inputs)
            fit_to_layout(values, stated.in_any_own_file)
        else:
            origin = Origin(composer, config, values, stated.explicit)
            composer, env_option, values = origin.composer, origin.env_option, origin.inherited_by(config)
            _read_env_files(values, inputs)
            if values["seed"] != origin.values["seed"]:
                recognizer_seed = values["seed"]
        named_options.expand_modes(composer, values)
        named_options.expand_assumed_noise(composer, values)
        recognizer = inputs.with_listed_files(_resolve_recognizer(values, recognizer_seed))
        values["recognizer"] = with_absolute_paths(recognizer, composer.config_dir)
    if scores_answer_file(recognizer := values["recognizer"]) and recognizer.get("path") is not None:
        recognizer["path"] = inputs.find(ANSWERS_KEY, str(recognizer["path"])) or absolute(str(recognizer["path"]))
    named_options.expand_recognizer_agent(composer, values, env_option)
    leave_callbacks_to_stock_sb3(values)
    _refuse_secrets_for_sb3(values)
    files = composer.own_files(config, named_options.further_files(values, env_option))
    folders = (composer.config_dir, composer.data_config_dir)
    return JobConfig(values, overrides, algorithm_named, *folders, env_option, files, stated, inputs.found), origin


def _remember_own_code(job: JobConfig, origin: Origin | None) -> None:
    """Notes the job's folders, modules and command as the user's own, so that its results open without --trust-code."""
    if job.config_dir is not None:
        remember(Path(job.config_dir))
    if uri := job.values["tracking"]["uri"]:
        remember(str(uri))
    remember_command(job.values["recognizer"])
    used, inherited = (built_sections(job.values), origin.classes) if origin else (job.values, set())
    remember_modules(named for named in named_code(used) if named.name not in inherited)


def _with_default_env(composer: Composer, config: DictConfig, stated: set[str], inputs: InputFinder) -> DictConfig:
    """Some formats imply an environment, as a table of tracks does a map. The user may name another."""
    with _hydra_visible(config), explained():
        if not OmegaConf.select(config, "data.path") or "env" in stated:
            return config
        data = plain(config.data)
    path = Path(inputs.find("data.path", str(data["path"])) or absolute(str(data["path"])))
    with blaming("data.path"):
        option = reader_for(path).default_env(path, data)
    if not option:
        return config
    stated.add("env")
    in_that_env = composer.compose([f"env={option}", *overrides_of(config)])
    with open_dict(in_that_env):
        in_that_env.hydra.job = config.hydra.job
    return in_that_env


@contextlib.contextmanager
def _hydra_visible(config: DictConfig) -> Iterator[None]:
    """Lets `${hydra:...}` resolve before Hydra has started the job."""
    holder: Any = HydraConfig.instance()
    earlier, holder.cfg = holder.cfg, config
    try:
        yield
    finally:
        holder.cfg = earlier


def _names_algorithm(composer: Composer, config: DictConfig, typed: set[str]) -> bool:
    """Whether the user chose the algorithm, by typing it or through an experiment file that changes the default."""
    choices = config.hydra.runtime.choices
    if "algorithm" in typed:
        return True
    if choices["experiment"] is None or not (config.model.get("path") or config.train.get("init_from")):
        return False
    return bool(choices["algorithm"] != composer.compose([f"env={choices['env']}"]).algorithm.name)


def _apply_zoo_recipe(
    composer: Composer, config: DictConfig, values: Json, stated: set[str], inputs: InputFinder
) -> None:
    """An RL Zoo recipe replaces ours, unless the user named ours too, or ours is what names the Zoo's file."""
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
        bare = named_options.plain_values(without_recipe, inputs)
        if bare["train"]["zoo_recipe"] is not None:
            values |= {section: bare[section] for section in ("algorithm", "train")}
    zoo_recipe.apply(values, overrides, stated)


def _choose_source_of_goals(values: Json, typed: set[str]) -> None:
    """If both `env.goals` and `env.random_goals` are set, the one that was typed wins over the one from a file."""
    env, untyped = values["env"], {"env.goals", "env.random_goals"} - typed
    if env.get("random_goals") is not None and env["goals"] is not None and len(untyped) == 1:
        for section in filter(None, (env, values["rollout"]["env"])):
            section[min(untyped).removeprefix("env.")] = None


def _read_env_files(values: Json, inputs: InputFinder) -> None:
    inputs.find_env_files(values)
    values["env"] = with_pddl_texts(with_map_content(values["env"]))
    values["assume"] = with_assumed_goals(values["assume"], values["env"])
    if isinstance(values["rollout"]["env"], dict):
        values["rollout"]["env"] = with_pddl_texts(with_map_content(values["rollout"]["env"]))


def _resolve_recognizer(values: Json, seed: int | None) -> Json:
    """In a recognizer's file, `${noise...}` and `${observe...}` stand for the assumed values, and not the true ones."""
    assume = values["assume"]
    if "${" not in str(values["recognizer"]):
        return dict(values["recognizer"])
    sensors = {key: assume[key] for key in OBSERVER_ERRORS if assume.get(key) is not None}
    assumed = {
        **values,
        "noise": assume["noise"] or values["noise"],
        "observe": {**values["observe"], **sensors},
        "train": values["train"] if seed is None else {**values["train"], "seed": seed},
    }
    return plain(OmegaConf.create({**escape_interpolations(assumed), "recognizer": values["recognizer"]}).recognizer)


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
