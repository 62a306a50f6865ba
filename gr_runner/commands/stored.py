"""Commands over the store and over runs that exist: list, ui, reproduce, report, export and score."""

import argparse
import os
import re
import socket
import sys
import tempfile
from pathlib import Path
from typing import Any

from gr_runner.config.composer import Composer, JobConfig
from gr_runner.config.overrides import GROUPS, key_of
from gr_runner.errors import ConfigError, UserError
from gr_runner.records.summary import read_record
from gr_runner.tools import console
from gr_runner.tools.files import require_writable
from gr_runner.tracking.store import QUIET_ENVIRONMENT, UI_EXPERIMENT_VARIABLE, Store


def _composer(arguments: argparse.Namespace) -> Composer:
    return Composer(arguments.config_dir and os.path.abspath(os.path.expanduser(arguments.config_dir)))


def _store(arguments: argparse.Namespace, other_keys: tuple[str, ...] = ()) -> Store:
    for override in arguments.overrides:
        if not key_of(override).startswith(("output_root", "tracking.uri", *other_keys)):
            raise ConfigError(f"{override} has no effect here. This command takes output_root=... and tracking.uri=...")
    composer = _composer(arguments)
    own = [override for override in arguments.overrides if not key_of(override).startswith(other_keys or "\0")]
    values = composer.job_config(composer.compose(composer.rewrite(own))).values
    return Store(Path(values["output_root"]), values["tracking"]["uri"])


def _run_folder(reference: str, store: Store) -> Path:
    """A run id leads to the folder that the run wrote, or else to a download of its artifacts."""
    folder = Path(reference).expanduser().absolute()
    if folder.is_dir():
        return folder
    if not re.fullmatch(r"[0-9a-f]{32}", run_id := reference.removeprefix("runs:/")):
        raise UserError(
            f"{reference} is neither a folder nor an MLflow run id. Give a folder such as outputs/runs/NAME."
        )
    store.check()
    return store.download(run_id, "")


def list_options(arguments: argparse.Namespace) -> int:
    from gr_runner.agents.cache import ModelCache

    loader, store = _composer(arguments).loader(), _store(arguments)
    for group in (*GROUPS, "hydra/launcher"):
        console.say(f"{group + ':':16}{', '.join(loader.get_group_options(group))}")
    cache = ModelCache(store.output_root)
    rows = [
        [
            m.get("key"),
            m.get("label"),
            m.get("spec", {}).get("train", {}).get("seed", "-"),
            f"{m.get('timesteps', 0):,}",
            _success(m),
        ]
        for m in cache.manifests()
    ]
    console.say(f"\nCached models in {cache.folder}:")
    console.say(
        console.table(["key", "model", "seed", "steps", "success"], sorted(rows, key=lambda row: str(row[1])))
        if rows
        else "none"
    )
    return 0


def _success(manifest: dict[str, Any]) -> str:
    rate = manifest.get("evaluation", {}).get("eval/success_rate")
    return "-" if rate is None else f"{rate:.0%}"


def ui(arguments: argparse.Namespace) -> int:
    store = _store(arguments)
    if store.is_server:
        console.say(f"The runs are on a server, which has its own UI: {store.uri}")
        return 0
    store.check()
    if store.database is not None and not store.database.is_file():
        raise UserError(f"There is no MLflow store at {store.database}. Run a job first, or give its output_root=...")
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", arguments.port))
        except (OSError, OverflowError) as error:
            raise UserError(f"Port {arguments.port} cannot be used ({error}). Choose another with --port.") from None
    console.say(f"MLflow UI: http://127.0.0.1:{arguments.port}  (ready in a few seconds; Ctrl-C stops it)")
    environment = {**QUIET_ENVIRONMENT, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", **os.environ}
    environment[UI_EXPERIMENT_VARIABLE] = store.latest_experiment_id()
    environment.pop("MLFLOW_TRACKING_URI", None)
    options = {"backend-store-uri": store.uri, "host": "127.0.0.1", "port": str(arguments.port), "workers": "1"}
    options |= {"artifacts-destination": str(store.output_root / "mlartifacts"), "uvicorn-opts": "--log-level warning"}
    options["app-name"] = "gr-runner"
    command = [sys.executable, "-m", "mlflow", "server", *(f"--{name}={value}" for name, value in options.items())]
    os.execve(sys.executable, command, environment)


def _recorded_job(folder: Path, arguments: argparse.Namespace, store: Store) -> JobConfig:
    record = read_record(folder)
    values = record["config"]
    if any(key_of(override) == "output_root" for override in arguments.overrides):
        root = store.output_root
    else:  # The run may have moved, with or without its cache.
        roots = (*folder.parents, Path(values["output_root"]))
        root = next((root for root in roots if (root / "models" / ".locks").is_dir()), store.output_root)
    values |= {"output_root": str(root), "dry_run": False, "skip_finished": False}
    values["tracking"] |= {"uri": store.given_uri, "mirrors": []}
    return JobConfig(
        values, record["overrides"], record["algorithm_named"], _composer(arguments).config_dir or record["config_dir"]
    )


def reproduce(arguments: argparse.Namespace) -> int:
    from gr_runner.dataset.compare import first_difference
    from gr_runner.dataset.reader import Dataset
    from gr_runner.runner.job import Job
    from gr_runner.runner.plan import Plan

    store = _store(arguments, ("model.path",))
    folder = _run_folder(arguments.run, store)
    record, recorded, job = read_record(folder), Dataset(folder), _recorded_job(folder, arguments, store)
    values = job.values
    values |= {"recognizer": {"name": "none"}, "video": {"episodes": 0}}
    if values["model"]["trust_pickle"] and not arguments.trust_pickle:
        raise UserError(
            "This run loaded a model with model.trust_pickle=true. If you trust it too, add --trust-pickle."
        )
    for override in (override for override in arguments.overrides if key_of(override) == "model.path"):
        values["model"]["path"] = os.path.expanduser(override.partition("=")[2])
    require_writable(parent := Path(values["output_root"], "reproductions"), "output_root")
    directory = Path(tempfile.mkdtemp(prefix=f"{folder.name}_", dir=parent))
    plan = Plan(job)
    if arguments.retrain:
        if plan.loaded:
            raise UserError(
                "This run loaded its model with model.path, so there is nothing to retrain. Drop --retrain."
            )
        plan.cache = type(plan.cache)(directory)
    result = Job(plan, directory).execute(tracked=False)

    difference = first_difference(recorded, Dataset(directory))
    if difference is None:
        console.say(f"Identical: all {len(recorded)} episodes match (digest {str(result.dataset_digest)[:16]}).")
        return 0
    console.say(f"Different. The first difference is in {difference}.")
    old, new = record["versions"], read_record(directory)["versions"]
    changed = [
        f"{name} {old.get(name)} -> {new.get(name)}" for name in {**old, **new} if old.get(name) != new.get(name)
    ]
    console.say(f"Versions that differ: {', '.join(changed) or 'none'}.")
    if record["model_keys"] != plan.actor_keys:
        console.say(f"The model differs: {', '.join(record['model_keys'])} -> {', '.join(plan.actor_keys)}.")
    console.say(f"The new data are in {directory}.")
    return 1


def export(arguments: argparse.Namespace) -> int:
    from gr_runner.dataset import export as formats
    from gr_runner.dataset.reader import Dataset

    dataset = Dataset(_run_folder(arguments.run, _store(arguments)))
    require_writable(out := Path(arguments.out).expanduser(), "--out")
    console.say(formats.export(dataset, arguments.format, out))
    return 0


def report(arguments: argparse.Namespace) -> int:
    from gr_runner.report.page import write_report

    store = _store(arguments)
    paths = [_run_folder(path, store) for path in arguments.paths]
    require_writable(out := Path(arguments.out).expanduser(), "--out")
    written = write_report(paths, out, arguments.pool, arguments.metric)
    console.say(f"{written.text}\n\nReport: {out / 'report.html'}")
    return 0


def score(arguments: argparse.Namespace) -> int:
    from gr_runner.commands.output import print_accuracy
    from gr_runner.dataset.reader import Dataset
    from gr_runner.runner.job import one_thread
    from gr_runner.runner.plan import Plan
    from gr_runner.tools.files import slug

    store, composer = _store(arguments, ("recognizer",)), _composer(arguments)
    folder = _run_folder(arguments.run, store)
    dataset, job = Dataset(folder), _recorded_job(folder, arguments, store)
    job.values["recognizer"] = composer.recognizer_for(job.values, arguments.overrides)
    name = job.values["recognizer"]["name"]
    if name == "none":
        raise ConfigError("Name the recognizer to score, as in: gr-runner score RUN recognizer=bayes")
    job.values["model"]["path"] = job.values["train"]["init_from"] = job.values["guidance"]["inverse_model"] = None
    plan = Plan(job, actors=frozenset(dataset.manifest["model_keys"].values()))
    out = Path(arguments.out or folder / "scores" / slug(name)).expanduser()
    require_writable(out, "--out")

    from gr_runner.scoring.evaluation import Evaluation
    from gr_runner.scoring.figures import draw_results

    assert plan.recognizer is not None
    with one_thread():
        evaluation = Evaluation(plan.recognizer, plan.recognition_context(), dataset)
        evaluation.write(out)
        firsts = [episode["episode"] for episode in dataset.episodes if episode["number"] == 0]
        draw_results(evaluation, name, [evaluation.belief(episode) for episode in firsts], out)
    print_accuracy(name, plan.settings.observe, evaluation.metrics())
    console.say(f"Results: {out}")
    return 0
