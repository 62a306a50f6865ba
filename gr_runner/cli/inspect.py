"""Hydra's flags that show something and run nothing."""

import argparse
import logging

from hydra.core.global_hydra import GlobalHydra
from omegaconf import OmegaConf

from gr_runner.config.composer import Composer, explained
from gr_runner.config.hydra_internals import Hydra, secrets_by_name, separate_hydra
from gr_runner.config.sections import inert
from gr_runner.envs.maps.resolving import is_large_layout
from gr_runner.errors import ConfigError
from gr_runner.tools import console
from gr_runner.types import Json

_ABSENT = object()


@separate_hydra()
def inspect(composer: Composer, parser: argparse.ArgumentParser, parsed: argparse.Namespace) -> int:
    if parsed.experimental_rerun:
        raise ConfigError("--experimental-rerun would unpickle a config. Use `gr-runner reproduce RUN` instead.")
    logging.getLogger("charset_normalizer").setLevel(logging.WARNING)  # --info prints all that anyone logs.
    hydra, name = Hydra("gr-runner", composer.loader()), composer.config_name
    GlobalHydra.instance().initialize(hydra)
    if parsed.hydra_help:
        parsed.overrides = []  # It is composed without our config, so our keys would be unknown.
    elif not parsed.shell_completion:
        parsed.overrides = composer.rewrite(parsed.overrides)
    with secrets_by_name(), explained():
        if parsed.help:
            hydra.app_help(name, parser, parsed)
        elif parsed.hydra_help:
            hydra.hydra_help(name, parser, parsed)
        elif parsed.cfg == "job" and (resolved := _beyond_hydra(composer, parsed.overrides)):
            _print(resolved, parsed.package)
        elif parsed.cfg:
            hydra.show_cfg(name, parsed.overrides, parsed.cfg, parsed.package, parsed.resolve)
        elif parsed.info:
            hydra.show_info(parsed.info, name, parsed.overrides)
        else:
            hydra.shell_completion(name, parsed.overrides)
    return 0


def _beyond_hydra(composer: Composer, overrides: list[str]) -> Json | None:
    """The job's config, if some of its values come from elsewhere than Hydra's files."""
    config = composer.compose(overrides)
    elsewhere = ("train.zoo_recipe", "data.path", "pair", "env.map", "env.scenarios")
    is_large = is_large_layout(OmegaConf.select(config, "env.layout"))
    if not is_large and all(OmegaConf.select(config, key) is None for key in elsewhere):
        return None
    from gr_runner.experiments.runs.plan import job_config

    return job_config(composer, config).values


def _print(values: Json, package: str | None) -> None:
    shown = OmegaConf.create(inert(values))
    if package not in (None, "_global_"):
        shown = OmegaConf.select(shown, str(package), default=_ABSENT)
        if shown is _ABSENT:
            raise ConfigError(f"--package {package}: the config has no such key.")
    console.say(OmegaConf.to_yaml(shown).rstrip() if OmegaConf.is_config(shown) else str(shown))
