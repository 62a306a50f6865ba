"""Finding the models, datasets and tables that a run read. They may have moved since, and so may the run."""

import contextlib
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from gr_runner.config.job import absolute
from gr_runner.config.sections import section_of
from gr_runner.data.location import find_dataset, read_link
from gr_runner.data.readers.base import TABLE_KEYS
from gr_runner.data.readers.sources import FILE_KEYS, content_digest
from gr_runner.data.readers.stored_runs import folder_of
from gr_runner.data.tables import FORMAT_VERSION, MANIFEST_FILE
from gr_runner.errors import UserError
from gr_runner.storage.layout import OWN_FOLDER
from gr_runner.storage.record import read_record
from gr_runner.storage.tracking.store import Store
from gr_runner.tools import console
from gr_runner.tools.files import read_versioned_json
from gr_runner.types import Json

_MODELS = {
    "model.path": "the model that acted",
    "train.init_from": "the model that training began from",
    "guidance.inverse_model": "the inverse model",
}
_DATA = {"data.path": "the episodes", "data.train": "the episodes to learn from", "data.goals": "the table of goals"}
MOVABLE_INPUTS = (*_MODELS, *_DATA)


def _inputs_of(config: Json) -> dict[str, str]:
    """The path of each input, by its key. A run with `data.path` names its episodes' models, but reads none."""
    keys = MOVABLE_INPUTS if config["data"]["path"] is None else _DATA
    places = {key: section_of(config, key) for key in keys}
    return {key: section[name] for key, (section, name) in places.items() if section[name] is not None}


def locate_inputs(values: Json, folder: Path, record: Json, typed: Mapping[str, str], store: Store) -> None:
    """Puts the present place of each input into `values`. Raises UserError, naming all that are missing."""
    missing = []
    if record["import_version"]:
        values["data"]["import_version"] = record["import_version"]
    for key, group, name in (("answers", "recognizer", "path"), ("judgements", "data", "judgements")):
        if key in record["kept_imports"]:
            if not (copy := folder / OWN_FOLDER / "data" / f"{key}.parquet").is_file():
                raise UserError(f"The run's copy of its {key} is missing. Restore {copy}.")
            values[group][name] = absolute(str(copy))
    kept = _use_kept_imports(values["data"], folder, record, typed)
    for key, recorded in _inputs_of(values).items():
        section, name = section_of(values, key)
        if key in typed:
            section[name] = absolute(typed[key], may_be_run_id=key in _DATA)
            if key in _DATA:
                _update_digest(section, name)
        elif key in kept:
            continue
        elif key in _DATA and name in section["digests"]:
            section[name] = _find_table(name, folder, record)
        elif (found := _find_stored(key, recorded, folder, record, store)) is not None:
            section[name] = found
        else:
            missing.append(f"  {(_MODELS | _DATA)[key]}, at {recorded}. Give the new place as {key}=...")
    if missing:
        raise UserError("\n".join(["This run read what is not in its folder, and has moved or changed:", *missing]))


def _use_kept_imports(data: Json, folder: Path, record: Json, typed: Mapping[str, str]) -> list[str]:
    """Replaces tables that are gone or changed with the run's copy of what it imported. Returns those keys."""
    is_lost = {
        name: f"data.{name}" not in typed and content_digest(Path(data[name])) != digest
        for name, digest in data["digests"].items()
    }
    used = []
    for name in ("path", "train"):
        copy = folder / OWN_FOLDER / "data" / name
        is_needed = f"data.{name}" not in typed and (is_lost.get(name) or is_lost.get("goals"))
        if is_needed and name in record["kept_imports"] and (copy / MANIFEST_FILE).is_file():
            for lost in filter(is_lost.get, (name, "goals")):
                _warn_if_changed(data[lost])
            data[name] = str(copy)
            del data["digests"][name]
            used.append(f"data.{name}")
    to_read = data["digests"].keys() - {"goals"}
    if used and not to_read:
        data |= dict.fromkeys(TABLE_KEYS) | {"columns": {}, "digests": {}}
        data.pop("import_version", None)
    elif is_lost.get("goals") and not any(is_lost[name] for name in to_read):
        # Only if the tracks are still there. Lost tracks are found among the imports by the original goals' digest.
        copy = folder / OWN_FOLDER / "data" / "goals.csv"
        if "goals" in record["kept_imports"] and (digest := content_digest(copy)):
            _warn_if_changed(data["goals"])
            data["goals"], data["digests"]["goals"] = str(copy), digest
            used.append("data.goals")
    return used


def require_one_input_each(new_places: Collection[str], runs: Iterable[Path]) -> None:
    """Refuses a new place for an input that none of the runs had, or in which they differ."""
    inputs = [_inputs_of(read_record(run)["config"]) for run in runs] if new_places else []
    for key in new_places:
        places = {each[key] for each in inputs if key in each}
        if not places:
            raise UserError(f"This run had no {key}, so there is none to find elsewhere. Leave it out.")
        if len(places) > 1:
            raise UserError(f"The jobs had {len(places)} values of {key}. Reproduce each job with its own new place.")


def _warn_if_changed(path: str) -> None:
    if content_digest(Path(path)) is not None:
        console.warn(f"{path} has changed since this run. It is repeated on what it imported then.")


def _update_digest(data: Json, name: str) -> None:
    if (digest := content_digest(Path(data[name]))) is not None:
        data["digests"][name] = digest
    elif name == "goals":
        raise UserError(f"data.goals={data[name]} is no file. Give the table of goals.")
    else:
        data["digests"].pop(name, None)


def _find_table(name: str, folder: Path, record: Json) -> str:
    """The table if it is unchanged, or else the run's copy. Without either, its digest may still find the import."""
    table, digest = Path(record["config"]["data"][name]), record["config"]["data"]["digests"][name]
    if content_digest(table) != digest:
        _warn_if_changed(str(table))
        kept = record["kept_tables"].get(name)  # Only release 0.2 kept whole tables.
        if kept and content_digest(folder / OWN_FOLDER / kept) == digest:
            table = folder / OWN_FOLDER / kept
    return str(table)


def _find_stored(key: str, recorded: str, folder: Path, record: Json, store: Store) -> str | None:
    """The present place of a dataset or a model. One that lay under the output root may have moved with it."""
    try:
        if key == "data.path":
            return str(find_dataset(folder))
        if not Path(recorded).is_absolute():  # A run id, or a model on the Hub.
            return recorded if key in _MODELS else str(find_dataset(folder_of(recorded, store)))
    except UserError:
        return None
    places, old_root = [Path(recorded)], record["config"]["output_root"]
    if Path(recorded).is_relative_to(old_root):
        places.append(store.output_root / Path(recorded).relative_to(old_root))
    return next((str(place) for place in places if place.exists() or Path(f"{place}.zip").exists()), None)


def settings_in_datasets(values: Json, folder: Path, store: Store) -> list[object]:
    """The settings stored with the run's datasets. They may name code, so they must pass the gate too."""
    folders = [folder]
    for name in FILE_KEYS:
        if values["data"][name] is not None and name not in values["data"]["digests"]:
            folders.append(folder_of(values["data"][name], store))
    parts: list[object] = [read_link(each) for each in folders]
    for each in folders[1:]:
        with contextlib.suppress(UserError):  # Planning the job reports a damaged dataset.
            manifest = read_versioned_json(find_dataset(each) / MANIFEST_FILE, FORMAT_VERSION)
            parts.append({"environment": manifest.get("environment")})
    return parts
