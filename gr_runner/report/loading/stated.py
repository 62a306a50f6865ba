"""Which keys a user gave a value: on the command line, in a pair, or in an experiment file."""

import contextlib
import functools
from pathlib import Path

import yaml

from gr_runner.config.composer import BUILT_IN
from gr_runner.config.overrides import key_of
from gr_runner.config.sections import flatten
from gr_runner.config.yaml_files import read_text
from gr_runner.errors import UserError
from gr_runner.storage.layout import OWN_FOLDER
from gr_runner.storage.record import read_record
from gr_runner.types import Json

_ENDINGS = (".yaml", ".yml")


def stated_keys(directory: Path, record: Json) -> frozenset[str]:
    """With those of the run whose episodes it scored, if that is still there."""
    config = record["config"]
    keys = set(record.get("stated") or _worked_out(directory, record))
    if config["data"]["path"] is not None:
        with contextlib.suppress(UserError, OSError):
            origin = Path(config["data"]["path"])
            if (its_record := read_record(origin))["config"]["data"]["path"] is None:
                keys |= stated_keys(origin, its_record)
    return frozenset(keys)


def _worked_out(directory: Path, record: Json) -> set[str]:
    """For a record that does not list them."""
    config = record["config"]
    overrides = [*record["overrides"], *(config.get("pairs") or {}).get(config.get("pair"), [])]
    keys = set(map(key_of, overrides))
    for name in (text.partition("=")[2].strip("'") for text in overrides if key_of(text) == "experiment"):
        folders = (directory / OWN_FOLDER, record.get("config_dir"), BUILT_IN)
        keys |= _experiment_keys(name, [Path(folder, "experiment") for folder in folders if folder], set())
    return keys


def _experiment_keys(name: str, folders: list[Path], seen: set[str]) -> set[str]:
    """Also those of the experiment files that it builds on."""
    stem = name.removesuffix(".yaml").removesuffix(".yml").removeprefix("/experiment/")
    path = next(filter(Path.is_file, (folder / f"{stem}{ending}" for folder in folders for ending in _ENDINGS)), None)
    if path is None or stem in seen:
        return set()
    try:
        keys, bases = _parsed(read_text(path))
    except (UserError, yaml.YAMLError):  # It was edited since the run.
        return set()
    return set(keys).union(*(_experiment_keys(base, folders, seen | {stem}) for base in bases))


@functools.lru_cache(maxsize=16)
def _parsed(text: str) -> tuple[list[str], list[str]]:
    """A value that refers to another key follows that key, and is not stated."""
    content = yaml.safe_load(text)
    if not isinstance(content, dict):
        return [], []
    defaults = content.pop("defaults", None) or []
    groups = [str(key).rpartition("/")[2] for entry in defaults if isinstance(entry, dict) for key in entry]
    keys = [key for key, value in flatten(content).items() if "${" not in str(value)]
    return [*groups, *keys], [entry for entry in defaults if isinstance(entry, str)]
