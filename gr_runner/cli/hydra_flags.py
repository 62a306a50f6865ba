"""Hydra's flags that show something and run nothing, such as `--help` and `--cfg job`."""

import argparse
import logging

from hydra.core.global_hydra import GlobalHydra
from omegaconf import OmegaConf

from gr_runner.config.composing.composer import Composer, explained
from gr_runner.config.composing.hydra_internals import Hydra, secrets_by_name, separate_hydra
from gr_runner.config.sections import escape_interpolations
from gr_runner.envs.maps.resolving import is_large_layout
from gr_runner.errors import ConfigError
from gr_runner.tools import console
from gr_runner.types import Json

_ABSENT = object()


def only_shows(arguments: argparse.Namespace) -> bool:
    flags = ("help", "hydra_help", "cfg", "info", "shell_completion", "experimental_rerun")
    return any(getattr(arguments, flag) for flag in flags)


@separate_hydra()
def show_for_flags(composer: Composer, parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> int:
    if arguments.experimental_rerun:
        raise ConfigError("--experimental-rerun would unpickle a config. Use `gr-runner reproduce RUN` instead.")
    logging.getLogger("charset_normalizer").setLevel(logging.WARNING)  # --info prints all that anyone logs.
    hydra, name = Hydra("gr-runner", composer.loader()), composer.config_name
    GlobalHydra.instance().initialize(hydra)
    if arguments.hydra_help:
        arguments.overrides = []  # Hydra composes its help without our config, so our keys would be unknown.
    elif not arguments.shell_completion:
        arguments.overrides = composer.rewrite(arguments.overrides)
    with secrets_by_name(), explained():
        if arguments.help:
            hydra.app_help(name, parser, arguments)
        elif arguments.hydra_help:
            hydra.hydra_help(name, parser, arguments)
        elif arguments.cfg == "job" and (resolved := _resolved_if_needed(composer, arguments.overrides)):
            _print(resolved, arguments.package)
        elif arguments.cfg:
            hydra.show_cfg(name, arguments.overrides, arguments.cfg, arguments.package, arguments.resolve)
        elif arguments.info:
            hydra.show_info(arguments.info, name, arguments.overrides)
        else:
            hydra.shell_completion(name, arguments.overrides)
    return 0


def _resolved_if_needed(composer: Composer, overrides: list[str]) -> Json | None:
    """The resolved config, if some of its values come from outside Hydra's files. Otherwise Hydra can show it."""
    config = composer.compose(overrides)
    outside_keys = ("train.zoo_recipe", "data.path", "pair", "env.map", "env.scenarios")
    is_large = is_large_layout(OmegaConf.select(config, "env.layout"))
    if not is_large and all(OmegaConf.select(config, key) is None for key in outside_keys):
        return None
    from gr_runner.experiments.resolving import resolve

    return resolve(composer, config).values


def _print(values: Json, package: str | None) -> None:
    shown = OmegaConf.create(escape_interpolations(values))
    if package not in (None, "_global_"):
        shown = OmegaConf.select(shown, str(package), default=_ABSENT)
        if shown is _ABSENT:
            raise ConfigError(f"--package {package}: the config has no such key.")
    console.say(OmegaConf.to_yaml(shown).rstrip() if OmegaConf.is_config(shown) else str(shown))
