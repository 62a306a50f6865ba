"""The folders that a store's runs wrote, read without changing the store."""

import contextlib
import functools
import sqlite3
from pathlib import Path

from gr_runner.storage.tracking.sqlite import SECONDS_FOR_A_WRITER
from gr_runner.storage.tracking.store import DIRECTORY_TAG, Store

_QUERY = "SELECT run_uuid, value FROM tags WHERE key = ?"
_SECONDS_FOR_A_PAGE = 120  # A server sends 1,000 runs with all their parameters and metrics.


def run_directories(store: Store) -> dict[str, Path]:
    """By run id, those of deleted runs included. Raises UserError if the store cannot be read."""
    store.check()
    with store.explained():
        rows = _from_client(store) if store.database is None else _from_file(store.database)
    return {run_id: Path(directory) for run_id, directory in rows}


def _from_file(database: Path) -> list[tuple[str, str]]:
    if not database.exists():
        return []
    address = f"{database.as_uri()}?mode=ro"
    with contextlib.closing(sqlite3.connect(address, timeout=SECONDS_FOR_A_WRITER, uri=True)) as connection:
        return connection.execute(_QUERY, [DIRECTORY_TAG]).fetchall()


def _from_client(store: Store) -> list[tuple[str, str]]:
    client = store.client()
    from mlflow.entities import ViewType

    search = functools.partial(
        client.search_runs, filter_string=f"tags.`{DIRECTORY_TAG}` != ''", run_view_type=ViewType.ALL
    )
    return [
        (run.info.run_id, run.data.tags[DIRECTORY_TAG])
        for experiments in store.experiment_batches(client, with_deleted=True)
        for run in store.all_pages(functools.partial(search, experiments), _SECONDS_FOR_A_PAGE)
    ]
