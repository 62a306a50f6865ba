"""Lists the run folders that an MLflow store knows, without changing the store."""

import contextlib
import sqlite3
from pathlib import Path

from gr_runner.storage.tracking.sqlite import SECONDS_FOR_A_WRITER
from gr_runner.storage.tracking.store import DIRECTORY_TAG, Store

_EXPERIMENTS_PER_SEARCH = 100  # A database takes only so many values in one query.
_SECONDS_FOR_A_PAGE = 120  # A server sends 1,000 runs with all their parameters and metrics.


def run_directories(store: Store) -> dict[str, Path]:
    """The folder of each run, deleted ones included, by its id. Raises UserError if the store cannot be read."""
    store.check()
    with store.explained():
        rows = _from_client(store) if store.database is None else _from_file(store.database)
    return {run_id: Path(directory) for run_id, directory in rows}


def _from_file(database: Path) -> list[tuple[str, str]]:
    if not database.exists():
        return []
    address = f"{database.as_uri()}?mode=ro"
    with contextlib.closing(sqlite3.connect(address, timeout=SECONDS_FOR_A_WRITER, uri=True)) as connection:
        return connection.execute("SELECT run_uuid, value FROM tags WHERE key = ?", [DIRECTORY_TAG]).fetchall()


def _from_client(store: Store) -> list[tuple[str, str]]:
    client, runs = store.client(), []
    from mlflow.entities import ViewType

    ids = [experiment.experiment_id for experiment in store.all_pages(client.search_experiments, ViewType.ALL)]
    for start in range(0, len(ids), _EXPERIMENTS_PER_SEARCH):
        query = (ids[start : start + _EXPERIMENTS_PER_SEARCH], f"tags.`{DIRECTORY_TAG}` != ''", ViewType.ALL)
        runs += store.all_pages(client.search_runs, *query, extra_seconds=_SECONDS_FOR_A_PAGE)
    return [(run.info.run_id, run.data.tags[DIRECTORY_TAG]) for run in runs]
