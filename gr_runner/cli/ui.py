"""`gr-runner ui`: MLflow's UI on this store."""

import argparse
import os
import socket

from gr_runner.cli.arguments import store_of
from gr_runner.errors import UserError
from gr_runner.storage.tracking.store import UI_EXPERIMENT_VARIABLE
from gr_runner.tools import console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=5000)


def execute(arguments: argparse.Namespace) -> int:
    store = store_of(arguments)
    if store.is_server:
        console.say(f"The runs are on a server, which has its own UI: {store.shown}")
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
    # The address may hold a password, which other users could read in the arguments of a process.
    os.environ |= {UI_EXPERIMENT_VARIABLE: store.latest_experiment_id(), "MLFLOW_BACKEND_STORE_URI": store.uri}
    os.environ.setdefault("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    options = {"host": "127.0.0.1", "port": str(arguments.port), "workers": "1", "app-name": "gr-runner"}
    options |= {"artifacts-destination": str(store.output_root / "mlartifacts"), "uvicorn-opts": "--log-level warning"}

    from mlflow.cli import server

    server.main([f"--{name}={value}" for name, value in options.items()], standalone_mode=False)
    return 0
