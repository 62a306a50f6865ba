"""`gr-runner ui`: MLflow's UI on this store."""

import argparse
import os
import socket
import sys

from gr_runner.commands.arguments import store_of
from gr_runner.errors import UserError
from gr_runner.tools import console
from gr_runner.tracking.store import QUIET_ENVIRONMENT, UI_EXPERIMENT_VARIABLE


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
    environment = {**QUIET_ENVIRONMENT, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", **os.environ}
    environment[UI_EXPERIMENT_VARIABLE] = store.latest_experiment_id()
    environment.pop("MLFLOW_TRACKING_URI", None)
    options = {"backend-store-uri": store.uri, "host": "127.0.0.1", "port": str(arguments.port), "workers": "1"}
    options |= {"artifacts-destination": str(store.output_root / "mlartifacts"), "uvicorn-opts": "--log-level warning"}
    options["app-name"] = "gr-runner"
    command = [sys.executable, "-m", "mlflow", "server", *(f"--{name}={value}" for name, value in options.items())]
    os.execve(sys.executable, command, environment)
