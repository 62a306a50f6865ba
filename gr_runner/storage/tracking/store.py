"""Opens an MLflow store, and fetches files from it. MLflow is imported late, because that takes seconds."""

import contextlib
import functools
import gc
import logging
import os
import re
import tempfile
import threading
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

from filelock import FileLock

from gr_runner.errors import ConfigError, UserError, describe, shortened
from gr_runner.storage.migrations.model_pointers import follow_pointers
from gr_runner.storage.tracking import sqlite
from gr_runner.storage.tracking.artifacts import MODEL_FOLDER, Artifacts
from gr_runner.tools import console
from gr_runner.tools.files import file_digest, slug
from gr_runner.tools.secret_spans import MASK
from gr_runner.tools.secrets import masked, with_stashed_password
from gr_runner.tools.space import writing_to

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

Returned = TypeVar("Returned")

DIRECTORY_TAG = "gr_runner.directory"
UI_EXPERIMENT_VARIABLE = "GR_RUNNER_UI_EXPERIMENT"
QUIET_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",  # By default one call to a dead server hangs for minutes.
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
_TIMEOUT_VARIABLE, _DEFAULT_TIMEOUT_SECONDS = "GR_RUNNER_TRACKING_TIMEOUT", 8
_SECONDS_TO_CREATE_TABLES = 20  # MLflow makes a new database's tables when it first connects.
_LONGEST_CAUSE = 400
_REMEDIES = {
    "Invalid Host header": (
        "The server works, but does not answer to the name {host}. Restart it with "
        "`--allowed-hosts {host} --cors-allowed-origins http://{host}`, or use a name that it allows."
    ),
    r"error code 40[13]\b|UNAUTHENTICATED|PERMISSION_DENIED": (
        "The server does not let you in. Set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or "
        "MLFLOW_TRACKING_TOKEN, to those of a user who may write there."
    ),
    "not a database|disk image is malformed": (
        "Its file is damaged. Restore it, or choose another with tracking.uri or output_root."
    ),
}
"""Advice for the user, by a pattern in MLflow's error message."""
_GENERAL_REMEDY = "Remove that cause, or choose another store with tracking.uri or output_root."


class NoAnswerError(Exception):
    """The store hangs, so there is no use in asking again."""


def import_mlflow() -> ModuleType:
    for name, value in QUIET_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    return _imported_mlflow()


@functools.cache
def _imported_mlflow() -> ModuleType:
    was_collecting = gc.isenabled()
    gc.disable()  # The collector would find nothing, and take a third of the import's time.
    try:
        with console.silenced():
            import mlflow
            import mlflow.store.tracking.sqlalchemy_store
    finally:
        if was_collecting:
            gc.enable()
    for library in ("mlflow", "alembic", "urllib3"):
        logging.getLogger(library).setLevel(logging.ERROR)
    logging.getLogger("mlflow.store.db.utils").setLevel(logging.CRITICAL)  # It logs each error that it then raises.
    return mlflow


@dataclass(frozen=True)
class Store:
    output_root: Path
    given_uri: str | None
    """The value of `tracking.uri`. None stands for the SQLite store under the output root."""

    @property
    def uri(self) -> str:
        """The address with its password. Use `shown` for anything that is printed or stored."""
        default = sqlite.uri_of(self.output_root / "mlflow.db")
        return with_stashed_password(self.given_uri) if self.given_uri else default

    @property
    def shown(self) -> str:
        return masked(self.uri)

    @property
    def is_server(self) -> bool:
        return self._scheme in ("http", "https") or self.uri.startswith("databricks")

    @functools.cached_property
    def database(self) -> Path | None:
        """The file of an SQLite store."""
        if not self.given_uri:
            return (self.output_root / "mlflow.db").absolute()
        return sqlite.file_of(self.uri) if self._scheme == "sqlite" else None

    @property
    def _scheme(self) -> str:
        return urllib.parse.urlsplit(self.uri).scheme.partition("+")[0]  # A driver's name may follow a plus.

    def check(self) -> None:
        """Refuses an address that cannot work. This takes a few seconds at most, and does not import MLflow."""
        if MASK in self.uri:
            raise ConfigError(f"The password of {self.uri} is not stored. Give the whole address as tracking.uri=...")
        if self._scheme in ("http", "https"):
            self._check_server()
        elif not self.is_server and self.database is None and self._scheme not in ("postgresql", "mysql", "mssql"):
            raise ConfigError(
                f"tracking.uri={self.shown} is no server or database, and MLflow refuses plain folders. "
                "Give http://HOST:PORT or sqlite:///FILE, or null for the store under output_root."
            )

    def _check_server(self) -> None:
        try:
            parts = urllib.parse.urlsplit(self.uri)
            health = parts._replace(netloc=parts.netloc.rpartition("@")[2], path=f"{parts.path.rstrip('/')}/health")
            urllib.request.urlopen(health.geturl(), timeout=4).close()
        except urllib.error.HTTPError:
            pass  # The server answers. Whether it lets us in shows when the run is created.
        except (OSError, ValueError) as error:
            reason = getattr(error, "reason", error)
            if "CERTIFICATE" not in str(reason):  # MLflow has its own settings for certificates.
                raise ConfigError(
                    f"tracking.uri={self.shown} cannot be reached ({reason}). Start the server, "
                    "correct the address (it may come from MLFLOW_TRACKING_URI), or set tracking.uri=null."
                ) from None

    def client(self) -> "MlflowClient":
        mlflow = import_mlflow()
        with self.explained(), self.setup_lock():
            if self.database is not None and not self.database.exists():
                sqlite.create(self.database)
            elif self.database is not None and self.given_uri is None:
                sqlite.update_artifact_paths(self.database, (self.output_root / "mlartifacts").as_uri())
            client: MlflowClient = self.call(mlflow.MlflowClient, self.uri, extra_seconds=_SECONDS_TO_CREATE_TABLES)
        return client

    def setup_lock(self) -> contextlib.AbstractContextManager[object]:
        """Processes that set up one SQLite file at the same time would crash each other."""
        if self.database is None:
            return contextlib.nullcontext()
        self.database.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(f"{self.database}.lock")

    def call(self, method: Callable[..., Returned], *arguments: object, extra_seconds: float = 0) -> Returned:
        """Calls a method of the client. A server that hangs is given up, but a local file is waited for."""
        if self.database is None:
            seconds = float(os.environ.get(_TIMEOUT_VARIABLE, _DEFAULT_TIMEOUT_SECONDS)) + extra_seconds
            return _within(seconds, lambda: method(*arguments))
        with writing_to(self.database):
            return method(*arguments)

    def all_pages(self, search: Callable[..., Any], *arguments: object, extra_seconds: float = 0) -> list[Any]:
        """Everything that one of the client's searches finds. MLflow gives 1,000 results at a time."""
        found, token = [], None
        while True:
            page = self.call(functools.partial(search, page_token=token), *arguments, extra_seconds=extra_seconds)
            found += list(page)
            if not (token := page.token):
                return found

    @contextlib.contextmanager
    def explained(self, missing: str | None = None) -> Iterator[None]:
        """Turns MLflow's errors into advice. An error with no known cause is taken to mean that `missing` is absent."""
        try:
            yield
        except UserError:
            raise
        except Exception as error:
            remedy = next((text for sign, text in _REMEDIES.items() if re.search(sign, str(error))), None)
            if remedy is None and missing:
                raise UserError(
                    f"The MLflow store {self.shown} has no {missing} ({masked(describe(error)).splitlines()[0]}). "
                    "Check the id, and the store: output_root or tracking.uri."
                ) from None
            host = urllib.parse.urlsplit(self.uri).netloc.rpartition("@")[2]
            remedy = (remedy or _GENERAL_REMEDY).format(host=host)
            cause = shortened(masked(str(error)), _LONGEST_CAUSE)
            raise ConfigError(f"The MLflow store {self.shown} cannot be opened: {cause}\n{remedy}") from None

    def latest_experiment_id(self) -> str:
        """Of the hundred newest experiments, the one in which a run was started last."""
        client = self.client()
        with self.explained():
            ids = [experiment.experiment_id for experiment in client.search_experiments(max_results=100)]
            return next((str(run.info.experiment_id) for run in client.search_runs(ids, max_results=1)), "0")

    def directory_of(self, run_id: str) -> Path | None:
        """Where the run wrote its folder, perhaps on another machine."""
        with self._stored_run(run_id) as (_, run):
            return Path(run.data.tags[DIRECTORY_TAG]) if DIRECTORY_TAG in run.data.tags else None

    def copies_in(self, folder: Path, run_id: str) -> set[Path]:
        """The files in `folder` that equal the run's artifacts, which are fetched again to compare."""
        with self._stored_run(run_id) as (client, run), tempfile.TemporaryDirectory() as scratch:
            if run.info.lifecycle_stage != "active":  # `mlflow gc` will remove a deleted run's artifacts.
                return set()
            artifacts, fetched = Artifacts(client, run), Path(scratch, "fetched")
            names = [name for name in self.call(artifacts.names) if (folder / name).is_file()]
            artifacts.download(names, fetched)
            return {folder / name for name in names if file_digest(folder / name) == file_digest(fetched / name)}

    def download(self, run_id: str, artifact: str) -> Path:
        """Fetches a file or folder of a run, or everything for "", into `downloads/`. A finished run's is kept."""
        target = self.output_root / "downloads" / slug(run_id)
        wanted = MODEL_FOLDER if artifact.startswith(f"{MODEL_FOLDER}/") else artifact  # A model's files go together.
        done_marker = target / f".fetched-{slug(wanted)}"
        with self._stored_run(run_id, artifact or "artifacts") as (client, run):
            target.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{target}.lock"):
                if not (done_marker.exists() and (target / wanted).exists()):
                    artifacts = Artifacts(client, run)
                    if not (names := [name for name in artifacts.names() if Path(name).is_relative_to(wanted)]):
                        raise FileNotFoundError("there is no such artifact")
                    artifacts.download(names, target)
                    if wanted == MODEL_FOLDER:
                        follow_pointers(client, target / wanted)
                if run.info.status == "FINISHED":
                    done_marker.touch()
        return target / artifact

    @contextlib.contextmanager
    def _stored_run(self, run_id: str, artifact: str = "artifacts") -> Iterator[tuple["MlflowClient", "Run"]]:
        with self.explained(missing=f"run {run_id} with '{artifact}'"):
            client = self.client()
            yield client, self.call(client.get_run, run_id)


def _within(seconds: float, work: Callable[[], Returned]) -> Returned:
    """MLflow's own timeouts and retries add up to minutes. The work's thread is left behind if it takes too long."""
    outcome: Future[Returned] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)  # An executor's thread would keep the process from ending.
    thread.start()
    thread.join(seconds)
    if not outcome.done():
        raise NoAnswerError(f"no answer in {seconds:.0f} s; {_TIMEOUT_VARIABLE} sets the seconds to wait")
    return outcome.result()
