"""The commands on an output root as a whole: `list`, `ui` and `clean`."""

import argparse
import contextlib
import os
import socket
from collections.abc import Sequence

from tqdm import tqdm

from gr_runner.agents.cache import ModelCache
from gr_runner.cli.arguments import store_of
from gr_runner.config.composing.composer import Composer
from gr_runner.config.composing.overrides import GROUPS
from gr_runner.config.observing import BUILT_IN_MODES
from gr_runner.errors import ConfigError, UserError
from gr_runner.experiments.cleaning.leftovers import Leftover, Survey
from gr_runner.experiments.printing import short_path
from gr_runner.storage import holds
from gr_runner.storage.layout import is_output_root
from gr_runner.storage.tracking.store import UI_EXPERIMENT_VARIABLE
from gr_runner.tools import console
from gr_runner.tools.files import require_writable
from gr_runner.types import Json


def list_options(arguments: argparse.Namespace) -> int:
    composer, cache = Composer.of(arguments.config_dir), ModelCache(store_of(arguments).output_root)
    for group in (*GROUPS, "hydra/launcher"):
        console.say(f"{group + ':':16}{', '.join(composer.options(group))}")
    console.say(f"{'observe.modes:':16}{', '.join(dict.fromkeys([*BUILT_IN_MODES, *composer.options('mode')]))}")
    rows = sorted(map(_model_row, cache.manifests()), key=lambda row: str(row[1]))
    console.say(f"\nCached models in {cache.folder}:")
    console.say(console.table(["key", "model", "seed", "steps", "success"], rows) if rows else "none")
    return 0


def _model_row(manifest: Json) -> list[object]:
    seed = manifest.get("spec", {}).get("train", {}).get("seed", "-")
    rate = manifest.get("evaluation", {}).get("eval/success_rate")
    success = "-" if rate is None else f"{rate:.0%}"
    return [manifest.get("key"), manifest.get("label"), seed, f"{manifest.get('timesteps', 0):,}", success]


def ui(arguments: argparse.Namespace) -> int:
    store = store_of(arguments)
    if store.is_server:
        console.say(f"The runs are on a server, which has its own UI: {store.shown}")
        return 0
    store.check()
    if store.database is not None and not store.database.is_file():
        raise UserError(f"There is no MLflow store at {store.database}. Run a job first, or give its output_root=...")
    try:
        socket.create_server(("127.0.0.1", arguments.port)).close()
    except (OSError, OverflowError) as error:
        raise UserError(f"Port {arguments.port} cannot be used ({error}). Choose another with --port.") from None
    console.say(f"MLflow UI: http://127.0.0.1:{arguments.port}  (ready in a few seconds; Ctrl-C stops it)")
    # The address may hold a password, so it is not passed as an argument, which other users of the machine can read.
    os.environ |= {"MLFLOW_BACKEND_STORE_URI": store.uri, UI_EXPERIMENT_VARIABLE: store.latest_experiment_id()}
    os.environ.setdefault("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    options = {"host": "127.0.0.1", "port": str(arguments.port), "workers": "1", "app-name": "gr-runner"}
    options |= {"artifacts-destination": str(store.output_root / "mlartifacts"), "uvicorn-opts": "--log-level warning"}

    from mlflow.cli import server  # Imported after the store was opened, which switches MLflow's telemetry off.

    server.main([f"--{name}={value}" for name, value in options.items()], standalone_mode=False)
    return 0


def clean(arguments: argparse.Namespace) -> int:
    if not arguments.older_than >= 0:
        raise ConfigError(f"--older-than {arguments.older_than:g}: give a number of days, 0 or more.")
    store = store_of(arguments)
    root = store.output_root
    if not is_output_root(root) and not any(root.glob(f"finished/{'[0-9a-f]' * 16}.json")):
        problem = "is no output root: no run of gr_runner has used it" if root.exists() else "does not exist"
        raise ConfigError(f"{root} {problem}. Give the one that your runs had, as output_root=...")
    if arguments.yes:
        require_writable(root, "output_root")
    with holds.cleaning_lock(root) if arguments.yes else contextlib.nullcontext():
        try:
            survey = Survey(store, arguments.older_than)
        except (UserError, OSError) as error:
            console.say(f"Nothing is safe to delete, since it is not known what is in use. {error}")
            return 0
        for folder, reason in sorted(survey.kept.items()):
            console.say(f"Kept {short_path(folder)}. {reason}")
        if not survey.deletable:
            console.say(f"Nothing to delete in {short_path(root)}.")
            return 0
        rows = [[leftover.kind, _size([leftover]), short_path(leftover.folder)] for leftover in survey.deletable]
        console.say(f"{console.table(['what', 'size', 'folder'], rows)}\n")
        if arguments.yes:
            _delete(survey.deletable)
        else:
            console.say(f"Safe to delete: {_total(survey.deletable)}. Nothing was deleted; add --yes for that.")
    return 0


def _delete(leftovers: Sequence[Leftover]) -> None:
    deleted = []
    for leftover in leftovers:
        if leftover.delete():
            deleted.append(leftover)
        else:
            console.say(f"Not deleted: {short_path(leftover.folder)}. It has come into use, or is not writable.")
    console.say(f"Deleted {_total(deleted)}.")


def _total(leftovers: Sequence[Leftover]) -> str:
    return f"{console.counted(len(leftovers), 'folder')}, {_size(leftovers)}"


def _size(leftovers: Sequence[Leftover]) -> str:
    return str(tqdm.format_sizeof(sum(size for leftover in leftovers for size, _ in leftover.files.values()), "B"))
