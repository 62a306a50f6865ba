"""From the arguments that the commands share to a store, an output root and the gate for received code."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from gr_runner.config.composing.composer import Composer
from gr_runner.config.composing.overrides import key_of
from gr_runner.config.job import absolute
from gr_runner.config.sections import is_under
from gr_runner.errors import ConfigError
from gr_runner.storage.layout import root_of_run
from gr_runner.storage.tracking.store import Store
from gr_runner.storage.trust.gate import Gate

_STORE_KEYS = ("output_root", "tracking.uri")


def typed_values(arguments: argparse.Namespace) -> dict[str, str]:
    """The text of each override's value, by its key."""
    return {key_of(override): override.partition("=")[2] for override in arguments.overrides}


def gate_of(arguments: argparse.Namespace) -> Gate:
    return Gate(Composer.of(arguments.config_dir).config_dir, arguments.trust_code)


def store_of(arguments: argparse.Namespace, other_keys: Sequence[str] = ()) -> Store:
    """Refuses any override but those of the store and of `other_keys`, which may be whole sections."""
    accepted = (*_STORE_KEYS, *other_keys)
    for override in arguments.overrides:
        if not is_under(key_of(override), accepted):
            raise ConfigError(f"{override} has no effect here. This command takes: {', '.join(accepted)}.")
    overrides = [override for override in arguments.overrides if key_of(override) in _STORE_KEYS]
    config = Composer.of(arguments.config_dir).compose_typed(overrides)
    return Store(Path(absolute(config.output_root)), config.tracking.uri)


def output_root_of(run: Path, arguments: argparse.Namespace, store: Store) -> Path:
    """The output root that was typed, or else the one that holds this run's models."""
    return store.output_root if "output_root" in typed_values(arguments) else root_of_run(run, store.output_root)
