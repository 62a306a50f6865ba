"""The reader for a folder that stands in for a table in a saved config folder.

The folder holds what the table's own reader said of it, and the dataset that it became under each set of settings.
In a run's own config folder, that dataset is the one under `data/`.
"""

import os
from pathlib import Path

from gr_runner.data.dataset import Dataset
from gr_runner.data.readers.base import TABLE_KEYS, Defaults, Reader, Source
from gr_runner.errors import UserError
from gr_runner.storage.trust.stored_folder import StoredFolder
from gr_runner.tools.files import json_digest, read_versioned_json, write_json
from gr_runner.types import Json

NOTE_FILE = "import.json"
_FORMAT_VERSION = 1
_ENV_KEYS = ("name", "id", "task", "goals", "map_cells", "origin", "resolution")


def import_name(data: Json, env: Json) -> str:
    """A digest of the settings that decide which dataset a table becomes."""
    columns = {role: str(column) for role, column in data["columns"].items()}
    tables = [data["digests"].get(key) for key in ("path", "goals")]
    return json_digest([tables, columns, data["time_format"], data["decimal"], [env.get(key) for key in _ENV_KEYS]])


def write_note(path: Path, digest: str, imported: str, reader: Reader | None, config: Json) -> None:
    """With the `reader` of the table in `data.path`, the note also has the settings that a job inherits from it."""
    note = {"format_version": _FORMAT_VERSION, "digest": digest, "imported": imported}
    if reader is not None:
        defaults, env = reader.defaults(config), reader.default_env(Path(config["data"]["path"]), config["data"])
        note |= {"values": defaults.values, "env_option": defaults.env_option, "default_env": env}
    write_json(path, note)


class KeptImportReader(Reader):
    keys = TABLE_KEYS

    def matches(self, path: Path) -> bool:
        return path.parent.parent.name == "inputs" and os.path.isfile(path / NOTE_FILE)

    def digest(self, path: Path) -> str:
        return str(_note(path)["digest"])

    def default_env(self, path: Path, data: Json) -> str | None:
        return _note(path).get("default_env")

    def defaults(self, config: Json) -> Defaults:
        if "values" not in (note := _note(path := Path(config["data"]["path"]))):
            raise UserError(f"{path} was saved without the settings that a new job needs. Give the table itself.")
        values = note["values"]
        if values["actor"]["name"] == "unknown":  # The seed of the job that was saved did not make these episodes.
            values["seed"] = config["seed"]
        return Defaults(values, StoredFolder(path), note["env_option"])

    def read(self, source: Source) -> Dataset:
        folder = source.path / import_name(source.settings.data.model_dump(), source.settings.env)
        if not folder.is_dir() and folder.name == _note(source.path)["imported"]:
            folder = source.path.parents[2] / "data" / source.key
        if not folder.is_dir():
            raise UserError(
                f"{source.path} is a saved copy of what was imported under other goals, columns or another map. "
                "Leave those as they were, or give the table itself."
            )
        return Dataset(folder)


def _note(folder: Path) -> Json:
    return read_versioned_json(folder / NOTE_FILE, _FORMAT_VERSION)
