"""`gr-runner list`: the options of each group, and the cached models."""

import argparse
from typing import Any

from gr_runner.commands.arguments import composer_of, store_of
from gr_runner.config.overrides import GROUPS
from gr_runner.tools import console


def execute(arguments: argparse.Namespace) -> int:
    from gr_runner.agents.cache import ModelCache

    loader, store = composer_of(arguments).loader(), store_of(arguments)
    for group in (*GROUPS, "hydra/launcher"):
        console.say(f"{group + ':':16}{', '.join(loader.get_group_options(group))}")
    cache = ModelCache(store.output_root)
    rows = [
        [
            m.get("key"),
            m.get("label"),
            m.get("spec", {}).get("train", {}).get("seed", "-"),
            f"{m.get('timesteps', 0):,}",
            _success(m),
        ]
        for m in cache.manifests()
    ]
    console.say(f"\nCached models in {cache.folder}:")
    console.say(
        console.table(["key", "model", "seed", "steps", "success"], sorted(rows, key=lambda row: str(row[1])))
        if rows
        else "none"
    )
    return 0


def _success(manifest: dict[str, Any]) -> str:
    rate = manifest.get("evaluation", {}).get("eval/success_rate")
    return "-" if rate is None else f"{rate:.0%}"
