"""The config folder of a bundle: the code, config files and inputs of its runs, under names that reveal no path."""

import contextlib
import os
import re
from collections.abc import Container, Iterable, Mapping
from pathlib import Path

from gr_runner.agents.importing.layouts import ModelChoice, find
from gr_runner.config.composing.overrides import PATH_KEYS
from gr_runner.config.job import RUN_ID
from gr_runner.config.sections import flatten
from gr_runner.data.location import find_dataset
from gr_runner.errors import UserError
from gr_runner.experiments.inputs.finding import COPIED_KEYS, EPISODE_KEYS, without_entry
from gr_runner.experiments.inputs.saving import LARGEST_SAVED_FILE, copy, save_import, save_own_files
from gr_runner.storage.layout import DATASET_FILES, OWN_FOLDER
from gr_runner.storage.provenance.command_files import is_interpreter
from gr_runner.storage.provenance.listed_files import ANSWERS_KEY, is_answer_file, scores_answer_file
from gr_runner.storage.provenance.opened_files import MISSING, digest_now
from gr_runner.storage.record import RECORD_FILE
from gr_runner.storage.summary import Summary
from gr_runner.storage.trust.stored_folder import run_folder_of
from gr_runner.tools.files import require_digests
from gr_runner.types import Json

_MODEL_KEYS = ("model.path", "train.init_from", "guidance.inverse_model")
_UNAVAILABLE = f"It has over {LARGEST_SAVED_FILE // 10**6} MB or a secret, or had moved or changed before packing."


class ConfigFolder:
    """Is filled one run at a time. A place is a path relative to this folder.

    Attributes:
        index: What `inputs.finding.INDEX_FILE` holds.
        renamed: The text that replaces each absolute path or MLflow id in config files and overrides.
        missing: Why the reviewer must supply a file, by the place where it belongs.
        stored_runs: The runs whose episodes or models were read, by their folders in the bundle.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.index, self.renamed, self.missing = dict[str, Json](), dict[str, str](), dict[str, str]()
        self.stored_runs: dict[Path, Path] = {}
        self._digests: dict[str, str] = {}
        self._places: dict[str, str] = {}

    def add(self, run: Path, record: Json, summary: Summary) -> dict[str, str]:
        """Copies what the run needs. Returns the place in the folder of each path that its config holds."""
        require_digests(run / OWN_FOLDER, record["own_files"])
        for name, digest in record["own_files"].items():
            if not is_config_file(name, record["listed_files"]) and self._digests.setdefault(name, digest) != digest:
                raise UserError(f"The jobs used different versions of {name}. Run them again with one version.")
        config = record["config"]
        record["inputs"] = record["inputs"] or _inputs_of_earlier_release(run, config)
        saved = save_own_files(run, record, self.path)
        places = {path: name for name, path in record["listed_from"].items() if not is_answer_file(name)}
        places |= {record["inputs"][key]["path"]: place for key, place in saved.items()}
        for key, path in paths_in(config).items():
            if path not in places:
                places[path] = self._add_unsaved(key, path, run, record)
        for found in record["inputs"].values():
            if place := places.get(found["path"]):
                name = place if _is_revealing(found["typed"]) else found["typed"]
                self.index.setdefault(name, {"place": place, "digest": found["digest"]})
                places[found["typed"]] = place
        self.renamed |= {path: place for path, place in places.items() if _is_revealing(path)}
        command = config["recognizer"].get("command")
        if command and isinstance(command, list) and os.path.isabs(command[0]) and is_interpreter(command[0]):
            self.renamed[command[0]] = Path(command[0]).name
        self.renamed[config["output_root"]] = "outputs"
        self.renamed[config["tracking"]["uri"] or ""] = "sqlite:///outputs/mlflow.db"
        self._note_unsaved_files(record, summary, places)
        return places

    def _note_unsaved_files(self, record: Json, summary: Summary, places: Mapping[str, str]) -> None:
        for name in record["unsaved_files"]:
            if not is_answer_file(name):
                self.missing[name] = f"It has over {LARGEST_SAVED_FILE // 10**6} MB, or holds a secret."
        for opened in (summary.made_by or {}).get("opened", {}).values():
            for name in (name for name, digest in opened.items() if digest != MISSING and "*" not in name):
                if name not in record["own_files"] and name not in places:
                    reason = "The code reads it, and `recognizer.files` does not list it."
                    self.missing.setdefault(Path(name).name if os.path.isabs(name) else name, reason)

    def _add_unsaved(self, key: str, path: str, run: Path, record: Json) -> str:
        """Copies an input of which runs keep no copy: a model, a run's episodes, or a large table's import."""
        data, name = record["config"]["data"], key.removeprefix("data.")
        is_inherited = (key in COPIED_KEYS and key not in record["inputs"]) or (key in _MODEL_KEYS and data["path"])
        if key == "data.path" and name in data["digests"]:
            with contextlib.suppress(UserError):
                if _is_small((dataset := find_dataset(run)).iterdir()):
                    return save_import(key, run, record, dataset, self.path)
        if path not in self._places:
            place = f"inputs/{len(self._places) + 1}/{'run' if RUN_ID.match(path) else Path(path).name}"
            copied = None
            with contextlib.suppress(UserError, OSError):
                if key in _MODEL_KEYS and not is_inherited:
                    copied = self._add_model(Path(path), place)
                elif key in EPISODE_KEYS and name not in data["digests"]:
                    copied = self._add_episodes(Path(path), find_dataset(run if name == "path" else Path(path)), place)
            if not (copied or is_inherited):
                self.missing[place] = f"It is `{key}`. {_UNAVAILABLE}"
            self._places[path] = copied or place
        return self._places[path]

    def _add_episodes(self, path: Path, dataset: Path, place: str) -> str | None:
        files = {f"{place}/dataset/{name}": dataset / name for name in DATASET_FILES if name != "preview.csv"}
        if not self._copy_if_small({name: file for name, file in files.items() if file.is_file()}):
            return None
        self.stored_runs[self.path / place] = path if (path / RECORD_FILE).is_file() else run_folder_of(dataset)
        return place

    def _add_model(self, path: Path, place: str) -> str | None:
        """A model is found through the files around it, so those keep their layout."""
        above = Path(place).parent
        if summary := Summary.read_if_any(path):
            folders = {above / "models" / model["key"]: Path(model["path"]) for model in summary.models}
            files = {name: file for to, folder in folders.items() for name, file in _files_below(folder, to).items()}
            self.stored_runs[self.path / place] = path
        elif path.is_dir() and path.name != "best":
            files = _files_below(path, Path(place))
        else:
            model = find(path, ModelChoice())
            base = Path(os.path.commonpath([path.parent, *model.paths]))
            base = base.parent if model.manifest and base.name == "best" else base
            files = _files_below(base, above) if model.manifest else _files_below(base, above, model.paths)
            place = (above / path.relative_to(base)).as_posix()
        return place if files and self._copy_if_small(files) else None

    def _copy_if_small(self, files: Mapping[str, Path]) -> bool:
        if is_small := _is_small(files.values()):
            for name, file in files.items():
                copy(file, self.path / name)
        return is_small


def is_config_file(name: str, listed: Container[str]) -> bool:
    """Such a file may differ between jobs, and may be edited: a run is reproduced from its record."""
    return name.endswith((".yaml", ".yml")) and name not in listed and not name.startswith("inputs/")


def paths_in(config: Json) -> dict[str, str]:
    """The inputs that a resolved config names by an absolute path or by an MLflow id, by their keys."""
    keys = [*PATH_KEYS, *COPIED_KEYS, *[ANSWERS_KEY] * scores_answer_file(config["recognizer"])]
    values = flatten(config)
    paths = {key: without_entry(str(values.get(key))) for key in keys if key != "output_root"}
    return {key: path for key, path in paths.items() if _is_revealing(path)}


def with_paths_replaced(text: str, replacements: Mapping[str, str]) -> str:
    """Replaces only a whole path, or a folder at the start of one."""
    for path in sorted((path for path in replacements if path and path in text), key=len, reverse=True):
        pattern = rf"(?<![^\s'\"=,\[(:]){re.escape(path)}(?![^\s'\",\])}}/:])"
        text = re.sub(pattern, replacements[path].replace("\\", r"\\"), text)
    return text


def _is_revealing(reference: str) -> bool:
    return os.path.isabs(reference) or RUN_ID.match(reference) is not None


def _inputs_of_earlier_release(run: Path, config: Json) -> Json:
    """Such a run saved no map, and no digest of one. A file that is newer than the run counts as changed."""
    written, inputs = (run / RECORD_FILE).stat().st_mtime, {}
    for key, path in paths_in(config).items():
        is_unchanged = key in COPIED_KEYS and os.path.isfile(path) and os.path.getmtime(path) <= written
        inputs[key] = {"typed": path, "path": path, "digest": digest_now(Path(path)) if is_unchanged else None}
    return inputs


def _files_below(folder: Path, place: Path, only: Iterable[Path] | None = None) -> dict[str, Path]:
    """Each file by the name that it gets if the folder goes to `place`. Hidden files may hold credentials."""
    files = {file.relative_to(folder): file for file in only or folder.rglob("*") if file.is_file()}
    return {(place / name).as_posix(): file for name, file in files.items() if "/." not in f"/{name.as_posix()}"}


def _is_small(files: Iterable[Path]) -> bool:
    return sum(file.stat().st_size for file in files) <= LARGEST_SAVED_FILE
