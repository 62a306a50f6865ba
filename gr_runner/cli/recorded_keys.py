"""The keys under `assume` and `data` that a run gave its recognizer. `data.path` does not inherit them.

`questions` takes them over, and so does `score` for an outside method, so that the two commands pose one problem.
"""

import argparse
from pathlib import Path

from gr_runner.cli.arguments import gate_of, typed_values
from gr_runner.config.composing.composer import Composer
from gr_runner.config.composing.overrides import hydra_literal
from gr_runner.config.sections import escape_interpolations, flatten, plain
from gr_runner.data.readers.base import TABLE_KEYS
from gr_runner.data.readers.sources import content_digest
from gr_runner.errors import ConfigError
from gr_runner.experiments.reproduction.inputs import locate_inputs
from gr_runner.storage.record import RECORD_FILE, read_record
from gr_runner.storage.tracking.store import Store
from gr_runner.storage.trust.stored_folder import StoredFolder
from gr_runner.types import Json


def recorded_overrides(run: Path, arguments: argparse.Namespace, store: Store) -> list[str]:
    """A key that the user typed replaces the run's. A dataset without a run has none."""
    if not (run / RECORD_FILE).is_file():
        return []
    record, typed = read_record(run), typed_values(arguments)
    told = {f"assume.{key}": value for key, value in record["config"]["assume"].items() if value != "uniform"}
    if not {"data.train", "data.folds"} & typed.keys():
        told |= flatten({"data": _learning_keys(run, record, store)})
    told = {key: value for key, value in told.items() if key not in typed and value not in (None, {})}
    overrides = [escape_interpolations(_override(key, value)) for key, value in told.items()]
    # The gate judges what Hydra makes of the overrides, since mere text in a received record may parse as a class.
    assume = plain(Composer.of(arguments.config_dir).compose_typed(overrides).assume)
    gate_of(arguments).admit(StoredFolder.of_run(run), {"assume": assume})
    return overrides


def _learning_keys(run: Path, record: Json, store: Store) -> Json:
    """The keys under `data` that say what the run's recognizer learnt from, with the present places of the files."""
    recorded = record["config"]["data"]
    if recorded["train"] is None:
        return {"folds": recorded["folds"]}
    digests = {key: digest for key, digest in recorded["digests"].items() if key != "path"}
    data = {**recorded, "path": str(run), "digests": digests}
    locate_inputs({"data": data, "recognizer": {}}, run, record, {}, store)
    if "train" not in data["digests"]:
        return {"train": data["train"]}
    if content_digest(Path(data["train"])) != data["digests"]["train"]:
        raise ConfigError(
            f"{data['train']}, which this run learnt from, has moved or changed. Give the episodes to learn from as "
            "data.train=PATH, or leave them out with data.train=null."
        )
    return {key: data[key] for key in ("train", *TABLE_KEYS)}


def _override(key: str, value: object) -> str:
    """A list goes in as part of its section, since `assume.goals=[...]` would split a goal's name at its commas."""
    section, _, name = key.partition(".")
    if isinstance(value, list) and any(isinstance(item, str) for item in value):
        return f"{section}={hydra_literal({name: value})}"
    return f"{key}={value if isinstance(value, str) else hydra_literal(value)}"
