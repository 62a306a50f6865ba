"""The index of finished runs, in which `skip_finished` looks a job up."""

import os
from pathlib import Path

from gr_runner.errors import UserError
from gr_runner.storage.provenance.identity import Identity
from gr_runner.storage.record import config_digest, read_record
from gr_runner.storage.summary import FORMAT_VERSION, Summary
from gr_runner.tools.files import json_digest, read_versioned_json, write_json
from gr_runner.types import Json


class FinishedIndex:
    """One job's entry in the index. Each entry is a small file of its own, so that jobs need no lock."""

    def __init__(self, output_root: Path, config: Json, model_keys: list[str], identity: Identity) -> None:
        self._root, self._identity = output_root, identity
        name = json_digest([config_digest(config), model_keys, identity.given])
        self._path = output_root / "finished" / f"{name}.json"

    def add(self, directory: Path) -> None:
        self._path.parent.mkdir(exist_ok=True)
        entry = {
            "format_version": FORMAT_VERSION,
            "directory": os.path.relpath(directory, self._root),
            "record": config_digest(read_record(directory)["config"]),
            "process": Summary.read(directory).process,
        }
        write_json(self._path, entry)

    def find(self) -> Path | None:
        """The folder of a finished run with the same config, code and files."""
        try:
            entry = read_versioned_json(self._path, FORMAT_VERSION)
            directory = Path(os.path.normpath(self._root / entry["directory"]))
            summary, record = Summary.read(directory), read_record(directory)
        except UserError:
            return None
        # A named run folder may since have been used for another run.
        if config_digest(record["config"]) != entry["record"] or summary.process != entry["process"]:
            return None
        return directory if summary.status == "finished" and self._identity.would_repeat(summary.made_by) else None
