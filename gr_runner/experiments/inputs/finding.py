"""Finds an input file in the current folder, or in the config folder, or among the copies that a run saved there."""

import glob
import os
import re
from pathlib import Path

from gr_runner.config.env_files import CONTENT_KEY_OF
from gr_runner.config.job import absolute
from gr_runner.config.sections import flatten, section_of
from gr_runner.data.readers.sources import content_digest
from gr_runner.errors import ConfigError
from gr_runner.storage.provenance.command_files import with_changed_paths
from gr_runner.storage.provenance.opened_files import digest_now
from gr_runner.storage.summary import FORMAT_VERSION
from gr_runner.tools.files import read_versioned_json
from gr_runner.types import Json

INDEX_FILE = "inputs/index.json"
"""In a saved config folder: the `place` and the original's `digest` of each input, by the name in the config."""
LISTED_KEY = "recognizer.files"
COPIED_KEYS = (*CONTENT_KEY_OF, "assume.goals", "train.zoo_recipe")
"""The files of these keys are saved as they are. A table is not, since its unused columns may be private."""
EPISODE_KEYS = ("data.path", "data.train")


def without_entry(reference: str) -> str:
    """The file in a Zoo recipe's FILE:ENTRY. Any other reference is returned as it is."""
    return re.sub(r"(\.ya?ml):.*", r"\1", reference)


class InputFinder:
    """Serves one job. `found` has each input by its key: the name that was `typed`, its `path` and its `digest`."""

    def __init__(self, config_dir: str | None) -> None:
        self._config_dir, self.found = config_dir, dict[str, Json]()
        index = Path(config_dir or "", INDEX_FILE)
        self._saved = read_versioned_json(index, FORMAT_VERSION)["inputs"] if config_dir and index.is_file() else {}

    def find(self, key: str, reference: str) -> str | None:
        typed = without_entry(reference)
        saved = self._saved.get(typed)
        place = saved["place"] if saved else os.path.expanduser(typed)
        here = _existing(key, typed)
        there = _existing(key, os.path.join(self._config_dir, place)) if self._config_dir else None
        if saved and here and there and here != there:
            if not key.startswith(LISTED_KEY) and not _is_original(key, Path(here), Path(there), saved["digest"]):
                other_name = os.path.relpath(here) if here == typed else here
                raise ConfigError(
                    f"{key}={typed} could mean {here}, or {there}, which was saved with this experiment. "
                    f"Give {place} for the saved one, or {other_name} for yours."
                )
            if key not in EPISODE_KEYS:  # The original table can also be read under other columns or goals.
                here = None
        if not (path := here or there):
            return None
        has_digest = key not in EPISODE_KEYS and not key.startswith(LISTED_KEY) and os.path.isfile(path)
        self.found[key] = {"typed": typed, "path": path, "digest": digest_now(Path(path)) if has_digest else None}
        return path + reference.removeprefix(typed)

    def find_env_files(self, values: Json) -> None:
        """Puts the path of each map or planning file that is still unread into `values`."""
        flat = flatten(values)
        keys = [key for key, content in CONTENT_KEY_OF.items() if content in flat and flat[content] is None]
        for key in keys + ["assume.goals"] * ("env.goals_text" in flat):
            if isinstance(flat.get(key), str):
                section, name = section_of(values, key)
                section[name] = self.find(key, flat[key]) or flat[key]

    def with_listed_files(self, recognizer: Json) -> Json:
        """Names the saved copy of each listed file, also in any other key that names the file."""
        copies = {}

        def saved(word: str) -> str:
            if (path := self.find(f"{LISTED_KEY}={word}", word)) and word in self._saved and path != absolute(word):
                copies[word] = path + "/" * word.endswith("/")
            return copies.get(word, word)

        changed = with_changed_paths(recognizer, saved)
        texts = {key: value for key, value in recognizer.items() if isinstance(value, str) and key != "name"}
        return changed | {key: copies[text] for key, text in texts.items() if text in copies} if copies else recognizer


def _existing(key: str, name: str) -> str | None:
    """The absolute path, if something is there. Episodes may be named by a glob, and a model without its ending."""
    path = absolute(name)
    if key in COPIED_KEYS:
        return path if os.path.isfile(path) else None
    is_matched = glob.glob(path) if key in EPISODE_KEYS else os.path.isfile(f"{path}.zip")
    return path if is_matched or os.path.exists(path) else None


def _is_original(key: str, here: Path, saved: Path, digest: str | None) -> bool:
    """Whether `here` holds what `saved` was made from. Folders of runs and of models are not compared."""
    if key in EPISODE_KEYS:
        return (table := content_digest(here)) is not None and table == content_digest(saved)
    return digest_now(here) == digest
