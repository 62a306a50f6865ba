"""The reader for gr_runner's own datasets: a run folder, a dataset folder, or an MLflow run id."""

import contextlib
from pathlib import Path

from gr_runner.config.base import SEED_LIMIT
from gr_runner.config.job import RUN_ID
from gr_runner.config.sections import RECORDING_KEYS
from gr_runner.data.dataset import Dataset
from gr_runner.data.location import find_dataset
from gr_runner.data.readers.base import NO_NOISE, Defaults, Reader, Source
from gr_runner.errors import UserError
from gr_runner.storage.record import RECORD_FILE, read_record
from gr_runner.storage.summary import Summary
from gr_runner.storage.tracking.store import Store
from gr_runner.storage.trust.stored_folder import StoredFolder
from gr_runner.types import Json


class StoredRunReader(Reader):
    def matches(self, path: Path) -> bool:
        return True  # It is asked last, and says what is wrong with a path that holds no dataset either.

    def digest(self, path: Path) -> None:
        return None

    def defaults(self, config: Json) -> Defaults:
        folder = folder_of(config["data"]["path"], Store(Path(config["output_root"]), config["tracking"]["uri"]))
        dataset, run = Dataset(folder, verify=False), StoredFolder.of_run(folder)  # `read` verifies it.
        if dataset.manifest["seed"] >= SEED_LIMIT:
            raise UserError("a search chose its values on these episodes, so no run may score them. Give another run.")
        values, env_option = settings_in_manifest(dataset.manifest)
        if (run.path / RECORD_FILE).is_file():
            record = read_record(run.path)
            values, env_option = {key: record["config"][key] for key in RECORDING_KEYS}, record["env_option"]
        values |= {"seed": dataset.observer.seed, "observe": dataset.observer.settings.model_dump()}
        return Defaults(values, run, env_option, dataset.manifest["environment"])

    def read(self, source: Source) -> Dataset:
        return Dataset(folder_of(source.reference, Store(source.settings.output_root, source.settings.tracking.uri)))


def settings_in_manifest(manifest: Json) -> tuple[Json, str | None]:
    """The sections of a config that a dataset's manifest tells, and its option under `env`."""
    actor = manifest.get("actor") or {"name": "agent" if manifest["model_keys"] else "unknown"}
    values = {"actor": actor, "noise": manifest["noise"] or NO_NOISE}
    if (environment := manifest["environment"]) is None:
        return values, None
    values["env"] = {**environment, "goals": None, "tasks": {}}
    return values, manifest.get("env_option") or environment["name"]


def folder_of(reference: str, store: Store) -> Path:
    """A run id leads to the folder that the run wrote, or else to a download of its artifacts."""
    path, run_id = Path(reference).expanduser().absolute(), RUN_ID.fullmatch(reference)
    if run_id is None or path.exists():
        return path
    store.check()
    with contextlib.suppress(UserError):
        written = store.directory_of(run_id[1])
        if written is not None and Summary.read(written).mlflow_run_id == run_id[1]:
            find_dataset(written)
            return written
    return store.download(run_id[1], "")
