"""The index behind `skip_finished`."""

import os
from pathlib import Path

from gr_runner.config.added_keys import without_added_defaults
from gr_runner.errors import UserError
from gr_runner.records.layout import LINK_FILE
from gr_runner.records.record import read_record, result_keys
from gr_runner.records.summary import FORMAT_VERSION, Summary
from gr_runner.tools.files import json_digest, read_versioned_json, write_json
from gr_runner.types import Json


class FinishedIndex:
    """Which configs have finished, and where: one small file each, so that jobs need no lock."""

    def __init__(self, output_root: Path, config: Json, input_keys: list[str]) -> None:
        """`input_keys` name what the config only points to: the actor's models, and stored datasets."""
        self._root = output_root
        self._path = output_root / "finished" / f"{json_digest([_essence(config), input_keys])}.json"

    def add(self, directory: Path) -> None:
        self._path.parent.mkdir(exist_ok=True)
        entry = {"directory": os.path.relpath(directory, self._root), "record": _record_digest(directory)}
        write_json(self._path, {"format_version": FORMAT_VERSION, **entry})

    def find(self) -> Path | None:
        try:
            entry = read_versioned_json(self._path, FORMAT_VERSION)
            directory = Path(os.path.normpath(self._root / entry["directory"]))
            unchanged = Summary.read(directory).status == "finished" and _record_digest(directory) == entry["record"]
        except UserError:
            return None
        has_data = (directory / "dataset" / "steps.parquet").is_file() or (directory / LINK_FILE).is_file()
        return directory if unchanged and has_data else None


def _record_digest(directory: Path) -> str:
    """A named run folder may since have been used for another config."""
    return json_digest(_essence(read_record(directory)["config"]))


def _essence(config: Json) -> Json:
    return result_keys(without_added_defaults(config))
