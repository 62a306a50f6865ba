"""The index behind `skip_finished`."""

import os
from collections.abc import Sequence
from pathlib import Path

from gr_runner.config.added_keys import without_added_defaults
from gr_runner.config.own_sources import Source, digest_of
from gr_runner.errors import UserError
from gr_runner.records.record import read_record, result_keys
from gr_runner.records.summary import FORMAT_VERSION, Summary
from gr_runner.tools.files import json_digest, read_versioned_json, write_json
from gr_runner.types import Json


class FinishedIndex:
    """Which configs have finished, and where: one small file each, so that jobs need no lock."""

    def __init__(self, output_root: Path, config: Json, input_keys: list[str], sources: Sequence[Source] = ()) -> None:
        """`input_keys` name what the config only points to: the actor's models, and stored datasets."""
        self._root, self._sources = output_root, list(sources)
        self._path = output_root / "finished" / f"{json_digest([_essence(config), input_keys])}.json"

    def add(self, directory: Path) -> None:
        self._path.parent.mkdir(exist_ok=True)
        entry = {
            "format_version": FORMAT_VERSION,
            "directory": os.path.relpath(directory, self._root),
            "record": config_digest(read_record(directory)["config"]),
            "process": Summary.read(directory).process,
            "own_code": digest_of(self._sources),
        }
        write_json(self._path, entry)

    def find(self) -> Path | None:
        try:
            entry = read_versioned_json(self._path, FORMAT_VERSION)
            directory = Path(os.path.normpath(self._root / entry["directory"]))
            summary, record = Summary.read(directory), read_record(directory)
        except UserError:
            return None
        # A named run folder may since have been used for another run.
        is_that_run = config_digest(record["config"]) == entry["record"] and entry.get("process") in (
            None,
            summary.process,
        )
        return directory if is_that_run and summary.status == "finished" and self._has_same_code(entry) else None

    def _has_same_code(self, entry: Json) -> bool:
        if "own_code" in entry:
            return bool(entry["own_code"] == digest_of(self._sources))
        return all(source.is_older_than(self._path) for source in self._sources)  # The first release kept no digest.


def config_digest(config: Json) -> str:
    return json_digest(_essence(config))


def _essence(config: Json) -> Json:
    return result_keys(without_added_defaults(config))
