"""What MLflow gets of a run. All of it comes from the run's folder, so that it can also be sent later."""

import contextlib
import os
from pathlib import Path

from gr_runner.agents.importing.layouts import ModelFiles
from gr_runner.agents.store import entry
from gr_runner.agents.store.model_store import Curve
from gr_runner.config.env_files import CONTENT_KEYS
from gr_runner.config.sections import AGENT_SECTIONS
from gr_runner.errors import UserError
from gr_runner.experiments.runs.stored import verify_run
from gr_runner.storage.layout import RunFolder
from gr_runner.storage.record import read_record
from gr_runner.storage.results import read_curves
from gr_runner.storage.summary import Summary
from gr_runner.storage.tracking.mlflow_run import ORIGIN_TAG, PARENT_TAG, MlflowRun, safe_name
from gr_runner.storage.tracking.store import Store
from gr_runner.storage.tracking.tracker import Tracker
from gr_runner.tools import console
from gr_runner.tools.files import json_digest
from gr_runner.tools.processes import is_dead
from gr_runner.types import Goal, Json, goal_of, goal_slug


def tags_of(record: Json, summary: Summary, parent_run_id: str | None) -> dict[str, str]:
    tags = {f"version.{name}": version for name, version in record["versions"].items()}
    tags |= {f"gr_runner.{name}": value for name, value in record["gr_runner"].items()}
    tags |= {f"user.git.{name}": value for name, value in record["git"].items()}
    tags[ORIGIN_TAG] = _origin_of(record, summary)
    return tags | ({PARENT_TAG: parent_run_id} if parent_run_id else {})


def _origin_of(record: Json, summary: Summary) -> str:
    """Names this run in any store, so that it is not uploaded twice."""
    return json_digest([record["started"], record["overrides"], summary.process, summary.name])


def parameters_of(record: Json) -> Json:
    """The config without its unused sections, since a parameter that is shown but had no effect would mislead."""
    config, acted = record["config"], record["acted"]
    unused = {"pairs", "dry_run", "skip_finished"}
    if config["data"]["path"] is not None:
        unused |= {*AGENT_SECTIONS, "rollout", "device", "threads"}
    elif not record["model_keys"]:
        unused |= set(AGENT_SECTIONS)
    elif config["model"]["path"] is not None:
        unused |= set(AGENT_SECTIONS) - {"model"}
    elif config["curiosity"]["name"] == "none" and config["guidance"]["alpha"] is None:
        unused.add("dynamics")
    if config["recognizer"]["name"] == "none":
        unused.add("assume")
    parameters = {key: value for key, value in config.items() if key not in unused}
    env = {key: value for key, value in config["env"].items() if key != "tasks"}
    env |= {key: json_digest(env[key]) for key in CONTENT_KEYS if env.get(key)}
    parameters["env"] = {
        **env,
        "task": env["task"] if env["goals"] is None and not env.get("random_goals") else None,
        **acted.get("env", {}),
    }
    return parameters | ({"algorithm": acted["algorithm"]} if "algorithm" in acted else {})


def log_curve(tracker: Tracker, curve: Curve, goal: Goal) -> None:
    """`goal` is None unless the run has one model for each goal."""
    suffix = "" if goal is None else f"/{goal_slug(goal)}"
    for step, scalars in curve:
        tracker.log_scalars({name + suffix: value for name, value in scalars.items()}, step)


def log_outcome(tracker: Tracker, run: MlflowRun | None, folder: RunFolder, summary: Summary) -> None:
    """Logs the metrics, the models and the run's files."""
    seconds = {f"seconds/{phase}": value for phase, value in summary.seconds.items() if phase != "track"}
    tracker.log_scalars(summary.metrics | seconds)
    is_killed = summary.status == "killed"  # Whoever sent the signal will not wait for uploads.
    for model in () if is_killed or run is None else summary.models:
        destination = "model" if model["goal"] is None else safe_name(f"model/{goal_slug(goal_of(model['goal']))}")
        if not (files := _model_files(model, folder.path)):
            console.warn(
                f"{summary.name}: its model in {model['path']} has moved or changed, so MLflow does not get it."
            )
        for source, inside in files.items():
            tracker.log_file(source, Path(destination, inside).as_posix())
    for source, destination in folder.written_files().items():
        if not (is_killed and destination):
            tracker.log_file(source, destination)


def _model_files(model: Json, directory: Path) -> dict[Path, Path]:
    """The model's files, each with its subfolder within the model. Empty if they have changed since the run."""
    with contextlib.suppress(UserError, OSError):
        if paths := [Path(path) for path in model.get("files") or filter(os.path.isfile, [model["path"]])]:
            found = ModelFiles(paths[0], paths[1] if paths[1:] else None, zoo_files=tuple(paths[2:]))
            return dict.fromkeys(paths, Path()) if found.key == model["key"] else {}
    # A cache entry may have moved along with the run.
    for place in (Path(model["path"]), *(parent / "models" / model["key"] for parent in directory.parents)):
        entry_folder = place.parent if place.name == entry.BEST_FOLDER else place
        with contextlib.suppress(UserError):
            manifest = entry.verified_manifest(entry_folder)
            is_best_policy = entry_folder != place  # That policy has a key of its own, which the manifest lacks.
            if is_best_policy or manifest["key"] == model["key"]:
                paths = [entry_folder / name for name in (*manifest["files"], entry.MANIFEST_FILE)]
                return {path: path.parent.relative_to(place) for path in paths if path.is_relative_to(place)}
    return {}


def upload_run(
    directory: Path, store: Store, experiment: str | None, parent_run_id: str | None = None, name: str | None = None
) -> str:
    """Sends a folder's run, or what the store lacks of it. Returns its id there."""
    folder, record, summary = RunFolder.found(directory), read_record(directory), Summary.read(directory)
    if summary.status == "running" and not is_dead(summary.process):
        raise UserError(f"The run in {directory} is still running. Upload it when it has ended.")
    if summary.status == "running":
        summary.mark_dead(directory)
    if summary.status == "finished":
        verify_run(directory)
    run = MlflowRun(store, experiment or record["config"]["tracking"]["experiment"], directory)
    if not run.resume(summary.mlflow_run_id, _origin_of(record, summary)):
        run.create(name or summary.name, tags_of(record, summary, parent_run_id))
    if run.was_complete:
        console.say(f"{summary.name}: complete already (run {run.run_id}).")
        return run.run_id
    # The summary describes only the first store that got the run, and not a copy in another.
    is_recorded_store = summary.mlflow_run_id in (None, run.run_id)
    if is_recorded_store:
        summary.mlflow_run_id, summary.upload = run.run_id, "incomplete"
        summary.write(directory)

    problems: list[str] = []
    tracker = Tracker(problems.append)
    tracker.add(run)
    tracker.log_config(parameters_of(record))
    curves = read_curves(folder)
    for model in summary.models:
        log_curve(tracker, curves.get(model["key"], []), goal_of(model["goal"]))
    log_outcome(tracker, run, folder, summary)
    tracker.close(summary.status, summary.error)
    if problems:
        raise UserError(f"{problems[0]} Mend that, and upload it again.")
    if is_recorded_store:
        summary.upload = "complete"
        summary.write(directory)
    console.say(f"{summary.name}: uploaded (run {run.run_id}).")
    return run.run_id
