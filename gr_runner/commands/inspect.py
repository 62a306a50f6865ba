"""Hydra's flags that show something and run nothing."""

import argparse
import logging

from hydra._internal.hydra import Hydra
from hydra.core.global_hydra import GlobalHydra

from gr_runner.config.composer import Composer, explained
from gr_runner.errors import ConfigError


def inspect(composer: Composer, parser: argparse.ArgumentParser, parsed: argparse.Namespace) -> int:
    if parsed.experimental_rerun:
        raise ConfigError("--experimental-rerun would unpickle a config. Use `gr-runner reproduce RUN` instead.")
    hydra, name = Hydra("gr-runner", composer.loader()), composer.config_name
    GlobalHydra.instance().initialize(hydra)
    if parsed.hydra_help:
        parsed.overrides = []  # It is composed without our config, so our keys would be unknown.
    elif not parsed.shell_completion:
        parsed.overrides = composer.rewrite(parsed.overrides)
    root = logging.getLogger()
    handlers, level = root.handlers[:], root.level  # --info prints through a handler that it never removes.
    try:
        with explained():
            if parsed.help:
                hydra.app_help(name, parser, parsed)
            elif parsed.hydra_help:
                hydra.hydra_help(name, parser, parsed)
            elif parsed.cfg:
                hydra.show_cfg(name, parsed.overrides, parsed.cfg, parsed.package, parsed.resolve)
            elif parsed.info:
                hydra.show_info(parsed.info, name, parsed.overrides)
            else:
                hydra.shell_completion(name, parsed.overrides)
    finally:
        GlobalHydra.instance().clear()
        root.handlers, root.level = handlers, level
    return 0
