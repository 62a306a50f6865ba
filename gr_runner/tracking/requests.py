"""What we ask of MLflow's client, from plain values to plain values, so that the courier can ask it for us."""

import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from gr_runner.tracking.tracker import Point

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

_MOST_FOUND = 5000


class StoredRun(NamedTuple):
    run_id: str
    status: str
    tags: dict[str, str]
    parameters: set[str]
    metrics: set[str]


def _stored(run: "Run") -> StoredRun:
    return StoredRun(run.info.run_id, run.info.status, dict(run.data.tags), set(run.data.params), set(run.data.metrics))


def get_run(client: "MlflowClient", run_id: str) -> StoredRun | None:
    """None if there is none, or it was deleted."""
    from mlflow.exceptions import MlflowException

    try:
        run = client.get_run(run_id)
    except MlflowException as error:
        if error.error_code == "RESOURCE_DOES_NOT_EXIST":
            return None
        raise
    return _stored(run) if run.info.lifecycle_stage == "active" else None


def search_runs(client: "MlflowClient", experiment_id: str, condition: str) -> list[StoredRun]:
    return [_stored(run) for run in client.search_runs([experiment_id], condition, max_results=_MOST_FOUND)]


def create_run(
    client: "MlflowClient", experiment_id: str, name: str, tags: Mapping[str, str], started: float
) -> tuple[str, str]:
    """Returns its id, and the address of its artifacts."""
    run = client.create_run(experiment_id, int(started * 1000), dict(tags), name)
    return run.info.run_id, run.info.artifact_uri


def artifact_uri(client: "MlflowClient", run_id: str) -> str:
    return str(client.get_run(run_id).info.artifact_uri)


def log_parameters(client: "MlflowClient", run_id: str, values: Mapping[str, str]) -> None:
    from mlflow.entities import Param

    client.log_batch(run_id, params=[Param(key, value) for key, value in values.items()])


def log_points(client: "MlflowClient", run_id: str, points: Sequence[Point]) -> None:
    from mlflow.entities import Metric

    now = int(time.time() * 1000)
    client.log_batch(run_id, metrics=[Metric(name, value, now, step) for name, value, step in points])


def logged_steps(client: "MlflowClient", run_id: str, metric: str) -> set[int]:
    return {point.step for point in client.get_metric_history(run_id, metric)}


def log_file(client: "MlflowClient", run_id: str, path: str, folder: str) -> None:
    client.log_artifact(run_id, path, folder or None)


def set_tag(client: "MlflowClient", run_id: str, name: str, value: str) -> None:
    client.set_tag(run_id, name, value)


def delete_tag(client: "MlflowClient", run_id: str, name: str) -> None:
    client.delete_tag(run_id, name)


def terminate(client: "MlflowClient", run_id: str, status: str) -> None:
    client.set_terminated(run_id, status)
