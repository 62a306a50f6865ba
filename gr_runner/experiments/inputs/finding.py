"""Finds an input file in the current folder, or in the config folder, or else among the copies that a run saved."""

import glob
import os
from pathlib import Path

from gr_runner.config.env_files import CONTENT_KEY_OF
from gr_runner.config.job import absolute
from gr_runner.config.sections import flatten, section_of
from gr_runner.storage.provenance.command_files import with_changed_paths
from gr_runner.storage.provenance.opened_files import digest_now
from gr_runner.storage.summary import FORMAT_VERSION
from gr_runner.tools.files import read_versioned_json
from gr_runner.types import Json

INDEX_FILE = "inputs/index.json"
"""In a saved config folder: the place of each input, by the name that the config gives it."""
LISTED_KEY = "recognizer.files"
COPIED_KEYS = (*CONTENT_KEY_OF, "assume.goals", "train.zoo_recipe")
"""The files of these keys are saved as they are. A table is not, since its unused columns may be private."""


def read_index(folder: Path) -> dict[str, str]:
    path = folder / INDEX_FILE
    return dict(read_versioned_json(path, FORMAT_VERSION)["places"]) if path.is_file() else {}


class InputFinder:
    """Serves one job. `found` has each input by its key: the name that was `typed`, its `path` and its `digest`."""

    def __init__(self, config_dir: str | None) -> None:
        self._config_dir, self.found = config_dir, dict[str, Json]()
        self._saved = read_index(Path(config_dir)) if config_dir else {}

    def find(self, key: str, typed: str) -> str | None:
        names = [os.path.expanduser(typed), *filter(None, [self._saved.get(typed)])]
        places = [typed, *(os.path.join(self._config_dir, name) for name in names if self._config_dir)]
        path = next((place for place in map(absolute, places) if _exists(key, place)), None)
        if path is not None:
            digest = digest_now(Path(path)) if key in COPIED_KEYS else None
            self.found[key] = {"typed": typed, "path": path, "digest": digest}
        return path

    def find_env_files(self, values: Json) -> None:
        """Puts the path of each map or planning file that is still unread into `values`."""
        flat = flatten(values)
        keys = [key for key, content in CONTENT_KEY_OF.items() if content in flat and flat[content] is None]
        for key in keys + ["assume.goals"] * ("env.goals_text" in flat):
            if isinstance(flat.get(key), str):
                section, name = section_of(values, key)
                section[name] = self.find(key, flat[key]) or flat[key]

    def with_listed_files(self, recognizer: Json) -> Json:
        """Names the saved copy of each listed file that is not at hand, also in any other key that names the file."""
        copies = {}

        def saved(word: str) -> str:
            if (path := self.find(f"{LISTED_KEY}={word}", word)) and word in self._saved and path != absolute(word):
                copies[word] = path + "/" * word.endswith("/")
            return copies.get(word, word)

        changed = with_changed_paths(recognizer, saved)
        texts = {key: value for key, value in recognizer.items() if isinstance(value, str) and key != "name"}
        return changed | {key: copies[text] for key, text in texts.items() if text in copies} if copies else recognizer


def _exists(key: str, path: str) -> bool:
    if key in COPIED_KEYS:
        return os.path.isfile(path)
    # Episodes may be named by a glob, and a model without its ending.
    return os.path.exists(path) or bool(glob.glob(path) if key.startswith("data.") else os.path.isfile(f"{path}.zip"))
