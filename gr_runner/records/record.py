"""`record.json`: the config that a run was given, and where it came from."""

from pathlib import Path
from typing import Any

from gr_runner.errors import UserError
from gr_runner.records.summary import FORMAT_VERSION
from gr_runner.tools.files import read_versioned_json

RECORD_FILE = "record.json"
_NO_EFFECT_ON_RESULTS = ("output_root", "dry_run", "skip_finished", "pairs", "pair", "tracking")


def read_record(directory: Path) -> dict[str, Any]:
    if not (directory / RECORD_FILE).is_file():
        raise UserError(f"{directory} is not a run folder: it has no {RECORD_FILE}.")
    return read_versioned_json(directory / RECORD_FILE, FORMAT_VERSION)


def result_keys(config: dict[str, Any]) -> dict[str, Any]:
    """The part of a config that can change what a run produces."""
    return {key: value for key, value in config.items() if key not in _NO_EFFECT_ON_RESULTS}


def flatten(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in config.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) and value else {f"{prefix}{key}": value}
    return flat
