"""`gr-runner list`: the options of each group, and the cached models."""

import argparse

from gr_runner.cli.arguments import store_of
from gr_runner.config.composer import Composer
from gr_runner.config.overrides import GROUPS
from gr_runner.config.schema import BUILT_IN_MODES
from gr_runner.tools import console
from gr_runner.types import Json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none of its own."""


def execute(arguments: argparse.Namespace) -> int:
    from gr_runner.agents.cache import ModelCache

    composer, store = Composer.of(arguments.config_dir), store_of(arguments)
    for group in (*GROUPS, "hydra/launcher"):
        console.say(f"{group + ':':16}{', '.join(composer.options(group))}")
    console.say(f"{'observe.modes:':16}{', '.join(dict.fromkeys([*BUILT_IN_MODES, *composer.options('mode')]))}")
    cache = ModelCache(store.output_root)
    rows = [_row(manifest) for manifest in sorted(cache.manifests(), key=lambda manifest: str(manifest.get("label")))]
    console.say(f"\nCached models in {cache.folder}:")
    console.say(console.table(["key", "model", "seed", "steps", "success"], rows) if rows else "none")
    return 0


def _row(manifest: Json) -> list[object]:
    seed = manifest.get("spec", {}).get("train", {}).get("seed", "-")
    return [manifest.get("key"), manifest.get("label"), seed, f"{manifest.get('timesteps', 0):,}", _success(manifest)]


def _success(manifest: Json) -> str:
    rate = manifest.get("evaluation", {}).get("eval/success_rate")
    return "-" if rate is None else f"{rate:.0%}"
