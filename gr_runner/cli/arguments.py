"""From the arguments that the commands share to a store and a run folder."""

import argparse
import contextlib
from collections.abc import Sequence
from pathlib import Path

from gr_runner.config.composer import Composer
from gr_runner.config.overrides import key_of
from gr_runner.errors import ConfigError, UserError
from gr_runner.experiments.resolving import absolute
from gr_runner.storage.layout import IMPORTS_FOLDER
from gr_runner.storage.record import RECORD_FILE, read_record
from gr_runner.storage.sweep_index import SweepIndex
from gr_runner.storage.tracking.store import Store
from gr_runner.storage.trust.gate import Gate

STORE_KEYS = ("output_root", "tracking.uri")


def add_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder or an MLflow run id")


def add_trust_code(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--trust-code", action="store_true", help="run the code that a stored folder holds or names")


def gate_of(arguments: argparse.Namespace) -> Gate:
    return Gate(Composer.of(arguments.config_dir).config_dir, arguments.trust_code)


def store_of(arguments: argparse.Namespace, other_keys: Sequence[str] = ()) -> Store:
    """Refuses any override but those of the store and of `other_keys`, which may be sections."""
    taken = (*STORE_KEYS, *other_keys)
    for override in arguments.overrides:
        if not any(f"{key_of(override)}.".startswith(f"{key}.") for key in taken):
            raise ConfigError(f"{override} has no effect here. This command takes: {', '.join(taken)}.")
    own = [override for override in arguments.overrides if key_of(override) in STORE_KEYS]
    config = Composer.of(arguments.config_dir).compose_typed(own)
    return Store(Path(absolute(config.output_root)), config.tracking.uri)


def run_folder(reference: str, store: Store) -> Path:
    from gr_runner.experiments.runs.stored import folder_of

    folder = folder_of(reference, store)
    if not folder.is_dir():
        raise UserError(
            f"{reference} is neither a folder nor an MLflow run id. Give a folder such as outputs/runs/NAME."
        )
    return folder


def written_sweep(run_id: str, store: Store) -> Path | None:
    """The folder that the sweep with this run id wrote, unless that is gone or was used again."""
    store.check()
    with contextlib.suppress(UserError):
        written = store.directory_of(run_id)
        if written is not None and SweepIndex.read(written).mlflow_run_id == run_id:
            return written
    return None


def output_root_of(folder: Path, arguments: argparse.Namespace, store: Store) -> Path:
    """The one that was typed, or else the one that holds this run's models or imports. The run may have moved."""
    if any(key_of(override) == "output_root" for override in arguments.overrides):
        return store.output_root
    roots = list(folder.parents)
    if (folder / RECORD_FILE).is_file():
        roots.append(Path(read_record(folder)["config"]["output_root"]))
    signs = ("models/.locks", f"{IMPORTS_FOLDER}/.locks", ".running")
    return next((root for root in roots if any((root / sign).is_dir() for sign in signs)), store.output_root)
