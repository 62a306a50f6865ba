"""Finds, creates and repairs the SQLite file of a local MLflow store."""

import contextlib
import functools
import sqlite3
import urllib.parse
import urllib.request
from pathlib import Path

from gr_runner.errors import ConfigError
from gr_runner.tools import console
from gr_runner.tools.files import replacing
from gr_runner.tools.secrets import masked

SECONDS_FOR_A_WRITER = 60


def uri_of(path: Path) -> str:
    return "sqlite:///" + str(path).replace("%", "%25").replace("?", "%3F")


def file_of(uri: str) -> Path:
    """The file that SQLAlchemy opens for this address."""
    import sqlalchemy

    try:
        url = sqlalchemy.make_url(uri)
        (name,), options = url.get_dialect()().create_connect_args(url)
    except (sqlalchemy.exc.SQLAlchemyError, ValueError) as error:
        raise ConfigError(
            f"tracking.uri={masked(uri)} is no address of an SQLite file ({masked(str(error)).splitlines()[0]}). "
            "Give sqlite:///relative/file.db or sqlite:////absolute/file.db."
        ) from None
    if options.get("uri") and name.startswith("file:"):
        name = urllib.request.url2pathname(urllib.parse.urlsplit(name).path)
    if name in ("", ":memory:") or url.query.get("mode") == "memory":
        raise ConfigError(f"tracking.uri={masked(uri)} would keep its runs only in memory. Give sqlite:///FILE.")
    return Path(name).absolute()


def create(database: Path) -> None:
    """Moves a finished database into place, since a kill while MLflow creates its tables would leave a broken one."""
    with replacing(database) as scratch, contextlib.closing(sqlite3.connect(scratch)) as copy:
        _empty_database().backup(copy)


@functools.cache
def _empty_database() -> sqlite3.Connection:
    import sqlalchemy
    from mlflow.store.db import utils

    in_memory = sqlite3.connect(":memory:", check_same_thread=False)
    engine = sqlalchemy.create_engine("sqlite://", creator=lambda: in_memory, poolclass=sqlalchemy.StaticPool)
    with console.silenced():
        utils._initialize_tables(engine)
    return in_memory


def update_artifact_paths(database: Path, artifacts: str) -> None:
    """MLflow stores absolute artifact paths, which go stale when the output root is moved or copied."""
    with contextlib.closing(sqlite3.connect(database, timeout=SECONDS_FOR_A_WRITER)) as connection, connection:
        query = "SELECT DISTINCT artifact_location FROM experiments WHERE artifact_location LIKE 'file:%/mlartifacts'"
        for (old,) in connection.execute(query).fetchall():
            if old != artifacts:
                connection.execute(
                    "UPDATE experiments SET artifact_location = ? WHERE artifact_location = ?", (artifacts, old)
                )
                connection.execute(
                    "UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?)", (f"{old}/", f"{artifacts}/")
                )
