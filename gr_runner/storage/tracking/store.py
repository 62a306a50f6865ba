"""Opening the MLflow store safely. MLflow is imported late, because that takes seconds."""

import contextlib
import functools
import gc
import logging
import os
import re
import tempfile
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, TypeVar

from filelock import FileLock

from gr_runner.errors import ConfigError, UserError, describe
from gr_runner.storage.migrations.model_pointers import follow_pointers
from gr_runner.storage.tracking import sqlite
from gr_runner.storage.tracking.artifacts import Artifacts
from gr_runner.storage.tracking.deadline import within_time
from gr_runner.storage.tracking.stored_once import MODEL_FOLDER
from gr_runner.tools import console
from gr_runner.tools.files import file_digest, slug
from gr_runner.tools.secrets import MASK, masked, with_stashed_password
from gr_runner.tools.space import writing_to

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.store.entities import PagedList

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
_SECONDS_TO_MIGRATE = 20  # MLflow makes a new database's tables when it first connects.
_DATABASES = ("postgresql", "mysql", "mssql")
_EXPERIMENTS_PER_SEARCH = 100  # A database takes only so many values in one query.
_LONGEST_CAUSE = 400
_REMEDIES = {
    "Invalid Host header": (
        "The server is sound, but does not answer to the name {host}. Restart it with "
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
"""By a pattern in the message of the error."""


def import_mlflow() -> ModuleType:
    for name, value in QUIET_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    return _imported_mlflow()


@functools.cache
def _imported_mlflow() -> ModuleType:
    was_collecting = gc.isenabled()
    gc.disable()  # It would find nothing, and take a third of the time.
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

    @property
    def uri(self) -> str:
        """With its password."""
        return (
            with_stashed_password(self.given_uri) if self.given_uri else sqlite.uri_of(self.output_root / "mlflow.db")
        )

    @property
    def shown(self) -> str:
        return masked(self.uri)

    def call(self, work: Callable[[], Returned], extra_seconds: float = 0) -> Returned:
        """Gives up on a server that hangs. A local file answers in the end, so it is waited for."""
        if self.database is None:
            return within_time(work, extra_seconds)
        with writing_to(self.database):
            return work()

    def all_pages(self, search: Callable[..., "PagedList[Returned]"], extra_seconds: float = 0) -> list[Returned]:
        """Everything that one of the client's searches finds. MLflow gives 1,000 results at a time."""
        found, token = [], None
        while True:
            page = self.call(functools.partial(search, page_token=token), extra_seconds)
            found += list(page)
            if not (token := page.token):
                return found

    @property
    def is_server(self) -> bool:
        return self._scheme in ("http", "https") or self.uri.startswith("databricks")

    @property
    def _scheme(self) -> str:
        """Without the driver that may follow a plus."""
        return urllib.parse.urlsplit(self.uri).scheme.partition("+")[0]

    @functools.cached_property
    def database(self) -> Path | None:
        """The file of an SQLite store."""
        if not self.given_uri:
            return (self.output_root / "mlflow.db").absolute()
        return sqlite.file_of(self.uri) if self._scheme == "sqlite" else None

    def check(self) -> None:
        """Within seconds, and without MLflow."""
        scheme = self._scheme
        if MASK in self.uri:
            raise ConfigError(f"The password of {self.uri} is not stored. Give the whole address as tracking.uri=...")
        if scheme in ("http", "https"):
            self._check_server()
        elif not self.is_server and self.database is None and scheme not in _DATABASES:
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
            pass  # It answers; whether it lets us in shows when the run is created.
        except (OSError, ValueError) as error:
            reason = getattr(error, "reason", error)
            if "CERTIFICATE" not in str(reason):  # MLflow has its own settings for those.
                raise ConfigError(
                    f"tracking.uri={self.shown} cannot be reached ({reason}). Start the server, "
                    "correct the address (it may come from MLFLOW_TRACKING_URI), or set tracking.uri=null."
                ) from None

    def client(self) -> "MlflowClient":
        mlflow = import_mlflow()
        with self.explained(), self._lock():
            if self.database is not None and not self.database.exists():
                sqlite.create(self.database)
            elif self.database is not None and self.given_uri is None:
                sqlite.follow_move(self.database, (self.output_root / "mlartifacts").as_uri())
            return self.call(lambda: mlflow.MlflowClient(self.uri), _SECONDS_TO_MIGRATE)

    def open_experiment(self, client: "MlflowClient", name: str) -> str:
        """Makes the experiment if need be. Returns its id."""
        with self.explained(), self._lock():
            return self.call(lambda: self._experiment_id(client, name))

    def _experiment_id(self, client: "MlflowClient", name: str) -> str:
        from mlflow.exceptions import MlflowException

        experiment = client.get_experiment_by_name(name)
        if experiment is None:
            location = None if self.is_server else (self.output_root / "mlartifacts").as_uri()
            tags = {"mlflow.experimentKind": "custom_model_development"}
            try:
                return str(client.create_experiment(name, location, tags))
            except MlflowException:  # A job on another machine may have just made it.
                experiment = client.get_experiment_by_name(name)
                if experiment is None:
                    raise
        if experiment.lifecycle_stage == "deleted":
            raise ConfigError(
                f"tracking.experiment={name} was deleted, and MLflow keeps its name reserved. Choose another, "
                f"or restore it: mlflow experiments restore -x {experiment.experiment_id}"
            )
        return str(experiment.experiment_id)

    def latest_experiment_id(self) -> str:
        client = self.client()
        latest = [run.info for ids in self.experiment_batches(client) for run in client.search_runs(ids, max_results=1)]
        return str(max(latest, key=lambda info: info.start_time or 0).experiment_id) if latest else "0"

    def experiment_batches(self, client: "MlflowClient", with_deleted: bool = False) -> list[list[str]]:
        """The ids of all experiments, in lists that are short enough for one search."""
        from mlflow.entities import ViewType

        search = functools.partial(client.search_experiments, ViewType.ALL if with_deleted else ViewType.ACTIVE_ONLY)
        ids = [experiment.experiment_id for experiment in self.all_pages(search)]
        return [ids[start : start + _EXPERIMENTS_PER_SEARCH] for start in range(0, len(ids), _EXPERIMENTS_PER_SEARCH)]

    def directory_of(self, run_id: str) -> Path | None:
        """Where the run wrote its folder, perhaps on another machine."""
        with self._fetching(run_id, "artifacts"):
            client = self.client()
            directory = self.call(lambda: client.get_run(run_id)).data.tags.get(DIRECTORY_TAG)
        return None if directory is None else Path(directory)

    def copies_in(self, folder: Path, run_id: str) -> set[Path]:
        """The files in `folder` that equal the run's artifacts, which are fetched again to compare.

        A deleted run counts as having none, since `mlflow gc` will remove them.
        """
        with self._fetching(run_id, "artifacts"), tempfile.TemporaryDirectory() as scratch:
            client = self.client()
            run = self.call(lambda: client.get_run(run_id))
            if run.info.lifecycle_stage != "active":
                return set()
            artifacts, fetched = Artifacts(client, run), Path(scratch, "fetched")
            names = [name for name in self.call(artifacts.sizes) if (folder / name).is_file()]
            artifacts.download_files(names, fetched)
            return {folder / name for name in names if file_digest(folder / name) == file_digest(fetched / name)}

    def download(self, run_id: str, artifact: str) -> Path:
        """A run's artifact folder, in `downloads/` under the output root. A finished run's is fetched only once."""
        target = self.output_root / "downloads" / slug(run_id)
        # A file of a model may be known only to the pointer in the model's folder.
        wanted = MODEL_FOLDER if artifact.startswith(f"{MODEL_FOLDER}/") else artifact
        fetched = target / f".fetched-{slug(wanted)}"
        with self._fetching(run_id, artifact or "artifacts"):
            client = self.client()
            run = self.call(lambda: client.get_run(run_id))
            target.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{target}.lock"):
                if not (fetched.exists() and (target / wanted).exists()):
                    Artifacts(client, run).download(wanted, target)
                    if wanted == MODEL_FOLDER:
                        follow_pointers(client, target / wanted)
                if run.info.status == "FINISHED":
                    fetched.touch()
        return target / artifact

    @contextlib.contextmanager
    def _fetching(self, run_id: str, what: str) -> Iterator[None]:
        try:
            yield
        except UserError:
            raise
        except Exception as error:
            if remedy := self._remedy(error):
                raise self._unusable(error, remedy) from None
            raise UserError(
                f"The MLflow store {self.shown} has no run {run_id} with '{what}' "
                f"({masked(describe(error)).splitlines()[0]}). "
                "Check the id, and the store: output_root or tracking.uri."
            ) from None

    def _lock(self) -> contextlib.AbstractContextManager[object]:
        """Processes that set up one SQLite file at once crash in its migration."""
        if self.database is None:
            return contextlib.nullcontext()
        self.database.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(f"{self.database}.lock")

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except UserError:
            raise
        except Exception as error:
            remedy = self._remedy(error) or "Remove that cause, or choose another with tracking.uri or output_root."
            raise self._unusable(error, remedy) from None

    def _remedy(self, error: Exception) -> str | None:
        host = urllib.parse.urlsplit(self.uri).netloc.rpartition("@")[2]
        return next((text.format(host=host) for sign, text in _REMEDIES.items() if re.search(sign, str(error))), None)

    def _unusable(self, error: Exception, remedy: str) -> ConfigError:
        cause = masked(str(error))[:_LONGEST_CAUSE]
        return ConfigError(f"The MLflow store {self.shown} cannot be opened: {cause}\n{remedy}")
