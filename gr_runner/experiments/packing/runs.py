"""Writes a run into a bundle. Only the entries named here are written, so one that a later release adds cannot leak."""

import dataclasses
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from gr_runner.config.composing.overrides import key_of, masked_override
from gr_runner.data.location import read_link
from gr_runner.data.readers.kept_imports import import_name
from gr_runner.experiments.inputs.saving import copy, with_kept_goals
from gr_runner.experiments.packing.anonymity import Anonymity
from gr_runner.experiments.packing.config_folder import ConfigFolder, paths_in, with_paths_replaced
from gr_runner.storage.layout import CURVES_FILE, LINK_FILE, OWN_FOLDER, QUERIES_FILE, RESULTS_FILE, RunFolder
from gr_runner.storage.record import BUNDLE_ROOT, RECORD_FILE, read_record
from gr_runner.storage.summary import FORMAT_VERSION, Summary
from gr_runner.tools.files import file_digest, write_json
from gr_runner.tools.secrets import concealed, mapped_texts, masked
from gr_runner.types import Json

_KEPT_ENTRIES = (
    "started",
    "stated",
    "algorithm_named",
    "env_option",
    "model_keys",
    "recognizer_model_keys",
    "versions",
)
_MODEL_ENTRIES = ("key", "timesteps", "source", "goal")
_KEYS_OF_THE_MACHINE = ("output_root", "tracking", "hydra", "skip_finished")
_DEFAULT_TRACKING: Json = {"uri": None, "experiment": "gr-runner", "run_name": None, "mirrors": []}


@dataclasses.dataclass(frozen=True)
class RunWriter:
    files: ConfigFolder
    anonymity: Anonymity

    def text(self, text: str) -> str:
        """A config file or an override, with each input named by its place in the config folder."""
        return self.anonymity.hide(with_paths_replaced(text, self.files.renamed))

    def message(self, text: str) -> str:
        return self.anonymity.masked(self.text(masked(text)))

    def overrides(self, overrides: Iterable[str]) -> list[str]:
        kept = [each for each in overrides if key_of(each).replace("/", ".").split(".")[0] not in _KEYS_OF_THE_MACHINE]
        return [self.text(masked_override(each)) for each in kept]

    def write_run(self, run: Path, record: Json, places: Mapping[str, str], target: Path) -> None:
        """`places` are those that the config folder gave the run's inputs. The episodes are left to their digest."""
        root, data = os.path.relpath(self.files.path.parent, target), record["config"]["data"]
        located = {path: f"{BUNDLE_ROOT}/{OWN_FOLDER}/{place}" for path, place in places.items()}
        data = with_kept_goals(data, run, record)
        packed = self._record(record | {"config": record["config"] | {"data": data}}, located)
        packed["own_files"] = {name: file_digest(self.files.path / name) for name in record["own_files"]}
        packed["listed_from"] = {name: located[path] for name, path in record["listed_from"].items() if path in located}
        packed |= {"unsaved_files": record["unsaved_files"], "listed_files": record["listed_files"], "bundle": root}
        write_json(target / RECORD_FILE, packed)
        results = RunFolder.found(run).results
        for path in filter(Path.is_file, (run / CURVES_FILE, results / QUERIES_FILE, results / RESULTS_FILE)):
            copy(path, target / path.relative_to(run))
        if data["path"] is not None:
            inside = import_name(data, record["config"]["env"]) if "path" in data["digests"] else "dataset"
            _write_link(run, target, f"{root}/{OWN_FOLDER}/{places[data['path']]}/{inside}")

    def write_stored_run(self, run: Path, target: Path) -> None:
        """Of a run whose episodes or models were read, the settings are needed, and none of its inputs."""
        if (run / RECORD_FILE).is_file():
            record = read_record(run)
            paths = [*paths_in(record["config"]).values(), *record["listed_from"].values()]
            packed = self._record(record, {path: Path(path).name for path in paths})
            packed["config"]["recognizer"], packed["overrides"] = {"name": "none"}, []
            target.mkdir(parents=True, exist_ok=True)
            write_json(target / RECORD_FILE, packed)
            _write_link(run, target, "dataset")
            if not (target / "dataset").is_dir():
                self.write_summary(Summary.read(run), target)

    def write_summary(self, summary: Summary, target: Path) -> None:
        def file_name(path: str) -> str:
            return self.message(os.path.basename(path) if os.path.isabs(path) else path)

        def without_paths(models: list[Json]) -> list[Json]:
            return [{name: model.get(name) for name in _MODEL_ENTRIES} | {"path": model["key"]} for model in models]

        kept = ("status", "dataset_digest", "recipe", "recognizer_reads", "seconds", "metrics", "files")
        packed = Summary(**{name: getattr(summary, name) for name in kept}, process="unknown 0 0")
        packed.name, packed.error = self.message(summary.name), summary.error and self.message(summary.error)
        packed.models, packed.recognizer_models = map(without_paths, (summary.models, summary.recognizer_models))
        packed.warnings = [self.message(warning) for warning in summary.warnings if "MLflow" not in warning]
        packed.made_by = summary.made_by and {
            kind: {part: {file_name(name): each[name] for name in each} for part, each in parts.items()}
            for kind, parts in summary.made_by.items()
        }
        target.mkdir(parents=True, exist_ok=True)
        packed.write(target)

    def clean_manifest(self, path: Path) -> None:
        """A dataset's notes may name the files that were read. Its digest covers the episodes alone."""

        def cleaned(text: str, key: str) -> str:
            return self.message(text) if key.startswith(("warnings", "import_notes")) else self.text(text)

        write_json(path, mapped_texts(json.loads(path.read_bytes()), "", cleaned))

    def _record(self, record: Json, located: Mapping[str, str]) -> Json:
        absolute = {path: place for path, place in located.items() if path in self.files.renamed or os.path.isabs(path)}

        def cleaned(text: str, key: str) -> str:
            if key.startswith("pairs."):
                return self.text(text)
            if key.startswith("recognizer.") and key != "recognizer.name" and text in located:
                return located[text]
            return self.text(with_paths_replaced(text, absolute))

        config = concealed(record["config"], replaces=False) | {"output_root": "outputs", "tracking": _DEFAULT_TRACKING}
        return {name: record.get(name) for name in _KEPT_ENTRIES} | {
            "format_version": FORMAT_VERSION,
            "config": mapped_texts(config, "", cleaned),
            "acted": mapped_texts(record["acted"], "", cleaned),
            "overrides": self.overrides(record["overrides"]),
            "gr_runner": {"version": record["gr_runner"].get("version")},
            "config_dir": None,
            **{name: {} for name in ("git", "own_files", "unsaved_files", "kept_imports")},
        }


def _write_link(run: Path, target: Path, dataset: str) -> None:
    if link := read_link(run):
        write_json(target / LINK_FILE, link | {"path": dataset, "relative_path": dataset})
