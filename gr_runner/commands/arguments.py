"""From the arguments that the commands share to a composer, a store and a run folder."""

import argparse
import os
import re
from pathlib import Path

from gr_runner.config.composer import Composer, JobConfig
from gr_runner.config.overrides import key_of
from gr_runner.errors import ConfigError, UserError
from gr_runner.records.record import read_record
from gr_runner.tracking.store import Store


def composer_of(arguments: argparse.Namespace) -> Composer:
    return Composer(arguments.config_dir and os.path.abspath(os.path.expanduser(arguments.config_dir)))


def store_of(arguments: argparse.Namespace, other_keys: tuple[str, ...] = ()) -> Store:
    for override in arguments.overrides:
        if not key_of(override).startswith(("output_root", "tracking.uri", *other_keys)):
            raise ConfigError(f"{override} has no effect here. This command takes output_root=... and tracking.uri=...")
    composer = composer_of(arguments)
    own = [override for override in arguments.overrides if not key_of(override).startswith(other_keys or "\0")]
    values = composer.job_config(composer.compose(composer.rewrite(own))).values
    return Store(Path(values["output_root"]), values["tracking"]["uri"])


def run_folder(reference: str, store: Store) -> Path:
    """A run id leads to the folder that the run wrote, or else to a download of its artifacts."""
    folder = Path(reference).expanduser().absolute()
    if folder.is_dir():
        return folder
    if not re.fullmatch(r"[0-9a-f]{32}", run_id := reference.removeprefix("runs:/")):
        raise UserError(
            f"{reference} is neither a folder nor an MLflow run id. Give a folder such as outputs/runs/NAME."
        )
    store.check()
    return store.download(run_id, "")


def recorded_job(folder: Path, arguments: argparse.Namespace, store: Store) -> JobConfig:
    record = read_record(folder)
    values = record["config"]
    if any(key_of(override) == "output_root" for override in arguments.overrides):
        root = store.output_root
    else:  # The run may have moved, with or without its cache.
        roots = (*folder.parents, Path(values["output_root"]))
        root = next((root for root in roots if (root / "models" / ".locks").is_dir()), store.output_root)
    values |= {"output_root": str(root), "dry_run": False, "skip_finished": False}
    values["tracking"] |= {"uri": store.given_uri, "mirrors": []}
    return JobConfig(
        values,
        record["overrides"],
        record["algorithm_named"],
        composer_of(arguments).config_dir or record["config_dir"],
    )
