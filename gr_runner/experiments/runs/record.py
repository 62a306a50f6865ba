"""Writing down what a run was given, with copies of its code and inputs, so that its folder is enough to repeat it."""

import datetime
import hashlib
import os
import shutil
from pathlib import Path

import yaml

from gr_runner.data.readers.sources import content_digest
from gr_runner.experiments.inputs.saving import LARGEST_SAVED_FILE, holds_secret, save_runs_inputs
from gr_runner.experiments.runs.plan import Plan
from gr_runner.storage.layout import CONFIG_FILE, OWN_FOLDER
from gr_runner.storage.provenance.checkouts import git_state, our_state
from gr_runner.storage.provenance.listed_files import is_answer_file
from gr_runner.storage.record import RECORD_FILE
from gr_runner.storage.summary import FORMAT_VERSION
from gr_runner.tools.files import file_digest, write_json
from gr_runner.tools.secrets import unrevealed
from gr_runner.tools.versions import run_versions
from gr_runner.types import Json

LARGEST_KEPT_DATASET = 2_500_000  # In bytes. Every job of a sweep has its own copy.


def write_record(plan: Plan, directory: Path) -> Json:
    job = plan.job
    saved, unsaved = _copy_own_files(plan, directory / OWN_FOLDER)
    record = {
        "format_version": FORMAT_VERSION,
        "started": datetime.datetime.now(datetime.UTC).isoformat(),
        "config": job.values,
        "overrides": [override for override in job.overrides if "tracking.uri" not in override],
        "stated": sorted(job.stated.recorded),
        "algorithm_named": job.algorithm_named,
        "config_dir": job.config_dir,
        "data_config_dir": job.data_config_dir,
        "env_option": job.env_option,
        "acted": _effective_settings(plan),
        "model_keys": plan.actor_keys,
        "recognizer_model_keys": list(dict.fromkeys(plan.recognizer_keys)),
        "versions": run_versions(plan.domain.recorded_packages()),
        "gr_runner": our_state(),
        "git": git_state(Path(job.config_dir or os.getcwd())),
        "own_files": saved,
        "unsaved_files": unsaved,
        "listed_files": list(plan.listed_files),
        "listed_from": {name: str(path) for name, path in plan.listed_files.items()},
        "kept_imports": _keep_small_imports(plan, directory / OWN_FOLDER),
        "inputs": job.inputs,
    }
    record["saved_inputs"] = save_runs_inputs(directory, record)
    write_json(directory / RECORD_FILE, record)
    text = yaml.safe_dump(job.values, sort_keys=False, allow_unicode=True, default_flow_style=None)
    (directory / CONFIG_FILE).write_text(text, encoding="utf-8")
    return record


def _effective_settings(plan: Plan) -> Json:
    """Those that the config does not show: a task stands for goals, and a loaded model brings its own algorithm."""
    acted: Json = {"env": {"goals": plan.goals, "kwargs": unrevealed(plan.domain.kwargs)}}
    if plan.agents and plan.agents.loaded:
        acted["algorithm"] = {"name": plan.agents.algorithm}
    return acted


def _copy_own_files(plan: Plan, folder: Path) -> tuple[dict[str, str], dict[str, str]]:
    """Copies the user's files into a config folder. Returns the digests of those saved, and of those left out.

    A file that holds a secret is left out, because a masked copy would be another program. Files that the user's code
    merely opened are never copied: they may be credentials.
    """
    files, unsaved = {source.name: source.content for source in plan.own_sources}, {}
    for name, path in plan.listed_files.items():
        if path.stat().st_size <= LARGEST_SAVED_FILE and not is_answer_file(name):  # That may name people.
            files[name] = path.read_bytes()
        else:
            unsaved[name] = file_digest(path)
    for name in [name for name, content in files.items() if holds_secret(content)]:
        unsaved[name] = hashlib.sha256(files.pop(name)).hexdigest()
    files |= {name: text.encode() for name, text in plan.job.config_files.items() if ".." not in Path(name).parts}
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
        if name in plan.listed_files and os.access(plan.listed_files[name], os.X_OK):
            (folder / name).chmod(0o755)  # It may be the program of `recognizer.command`.
    return {name: hashlib.sha256(content).hexdigest() for name, content in sorted(files.items())}, unsaved


def _keep_small_imports(plan: Plan, folder: Path) -> dict[str, str]:
    """Copies what was read from tables. Returns the place of each copy below `folder`, by its key under `data`.

    The tables themselves are never copied: they may have unused columns, and a run's folder is shared and uploaded.
    """
    data, kept = plan.settings.data, {}
    for key, dataset in (("path", plan.stored), ("train", plan.training)):
        if dataset is None or key not in data.digests:
            continue
        if sum(file.stat().st_size for file in dataset.folder.iterdir()) <= LARGEST_KEPT_DATASET:
            kept[key] = f"data/{key}"
            shutil.copytree(dataset.folder, folder / kept[key], dirs_exist_ok=True)
    # The goals are needed to import tracks again: those that were too large to keep, or others that the user gives.
    if data.goals and content_digest(Path(data.goals)) == data.digests["goals"]:
        from gr_runner.data.readers.tracks.goal_table import copy_used_columns  # It imports pandas.

        kept["goals"] = "data/goals.csv"
        (folder / "data").mkdir(parents=True, exist_ok=True)
        copy_used_columns(Path(data.goals), data.columns, plan.domain.position_size, folder / kept["goals"])
    answer_tables = {  # These are kept at any size, and without people's names.
        "judgements": plan.judgements.anonymous if plan.judgements else None,
        "answers": plan.outside_method.answers_to_keep() if plan.outside_method else None,
    }
    for key, table in answer_tables.items():
        if table is not None:
            kept[key] = f"data/{key}.parquet"
            (folder / "data").mkdir(parents=True, exist_ok=True)
            table.to_parquet(folder / kept[key], index=False)
    return kept
