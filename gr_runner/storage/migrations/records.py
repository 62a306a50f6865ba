"""Brings an earlier release's `record.json` and `recognizer.json` into the current form."""

from pathlib import Path

import yaml

from gr_runner.config.composing.composer import BUILT_IN
from gr_runner.config.composing.overrides import key_of
from gr_runner.config.composing.yaml_files import find_file, read_text
from gr_runner.config.job import acting_option
from gr_runner.config.stated_keys import keys_set_by
from gr_runner.errors import UserError
from gr_runner.storage.migrations.added_keys import ADDED_TRAIN_KEYS, with_added_keys
from gr_runner.storage.migrations.moved_classes import with_current_targets
from gr_runner.types import Json


def current_record(stored: Json, run_folder: Path) -> Json:
    """The record with every entry that a run writes today, and with three that tell how it differs from such a run.

    - `has_own_files`: whether its release saved the user's code, which 0.1 did not.
    - `paths_are_remembered`: whether its release noted the user's config folders. See `trust.own_paths`.
    - `import_version`: the version of the reader that imported its tables, if that is not the current one.
    """
    config = with_current_targets(with_added_keys(stored["config"]))
    agent = config["recognizer"].get("agent")
    if isinstance(agent, dict) and "timesteps" in agent.get("train", {}):
        agent["train"] = ADDED_TRAIN_KEYS | agent["train"]
    record = {
        **dict.fromkeys(("started", "data_config_dir", "bundle")),
        **{name: {} for name in ("acted", "gr_runner", "own_files", "unsaved_files", "kept_imports", "kept_tables")},
        "listed_files": [],
        "saved_inputs": [],
        "listed_from": {},
        "inputs": {},
        **stored,
        "config": config,
        "has_own_files": "own_files" in stored,
        "paths_are_remembered": "unsaved_files" in stored,
        "import_version": 1 if config["data"]["digests"] and "kept_imports" not in stored else None,
    }
    if not stored.get("env_option"):
        chosen = [config["env"]["name"], *_chosen_options(stored["overrides"], "env")]
        record["env_option"] = acting_option(config, chosen[-1])
    if "stated" not in stored:
        record["stated"] = sorted(_stated_keys(stored, run_folder))
    return record


def current_saved_recognizer(stored: Json) -> Json:
    return {"paths_are_remembered": False, "vocabulary": None, **with_current_targets(stored)}


def _chosen_options(overrides: list[str], group: str) -> list[str]:
    return [override.partition("=")[2].strip("'") for override in overrides if key_of(override) == group]


def _stated_keys(record: Json, run_folder: Path) -> set[str]:
    """Releases 0.1 and 0.2 did not record these keys, so the run's experiment file is read again."""
    folders = [str(folder) for folder in (run_folder / "own_files", record.get("config_dir"), BUILT_IN) if folder]
    config = record["config"]
    overrides = [*record["overrides"], *(config.get("pairs") or {}).get(config.get("pair"), [])]
    keys, experiments, seen = set(map(key_of, overrides)), _chosen_options(overrides, "experiment"), set()
    while experiments:
        name = experiments.pop().removeprefix("/experiment/")
        if name not in seen:
            seen.add(name)
            content = _experiment_file(name, folders)
            keys |= keys_set_by(content, with_references=False)
            experiments += [entry for entry in content.get("defaults") or () if isinstance(entry, str)]
    return keys


def _experiment_file(name: str, folders: list[str]) -> Json:
    """Empty if the file has been deleted or broken since the run."""
    try:
        path = next(filter(None, (find_file(folder, f"experiment/{name}") for folder in folders)), None)
        content = path and yaml.safe_load(read_text(path))
    except (UserError, OSError, ValueError, yaml.YAMLError):
        return {}
    return content if isinstance(content, dict) and isinstance(content.get("defaults") or [], list) else {}
