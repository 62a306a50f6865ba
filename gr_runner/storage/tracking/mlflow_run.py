"""Writes one run to MLflow. The run is tagged as incomplete from its start, until all of it has arrived."""

import contextlib
import functools
import hashlib
import re
import shlex
import tempfile
import textwrap
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from gr_runner.errors import ConfigError, UserError
from gr_runner.storage.layout import TRACEBACK_FILE
from gr_runner.storage.summary import DIED, Summary
from gr_runner.storage.tracking.artifacts import Artifacts
from gr_runner.storage.tracking.store import DIRECTORY_TAG, Store
from gr_runner.storage.tracking.tracker import MetricPoint
from gr_runner.tools.processes import is_dead, process_identity
from gr_runner.tools.secrets import masked

if TYPE_CHECKING:
    from mlflow.entities import Run

PROCESS_TAG = "gr_runner.process"
UPLOAD_TAG = "gr_runner.upload"
ERROR_TAG = "gr_runner.error"
ORIGIN_TAG = "gr_runner.origin"
"""Identifies a folder's run in any store, so that the run is uploaded only once."""
PARENT_TAG = "mlflow.parentRunId"
_DESCRIPTION_TAG = "mlflow.note.content"

# The limits of MLflow and of PostgreSQL.
_LONGEST_NAME = 250
_LONGEST_PARAMETER = 6000
_LONGEST_TAG = 4000
_LONGEST_DESCRIPTION = 7900
_POINTS_PER_CALL = 1000

_INCOMPLETE = "Incomplete: MLflow got only part of this run."
_SLOWEST_BYTES_PER_SECOND = 100_000
_LINE_OF_CARETS = re.compile(r"^ +[~^]+\n", re.MULTILINE)  # Under a wrapped line, they would point at the wrong code.
_COLUMNS = 72  # MLflow's UI wraps neither code blocks nor files. A window 1,280 pixels wide shows 80 characters.


def safe_name(name: str) -> str:
    """A name that MLflow accepts, since one bad name loses a whole batch. Long names are cut, and stay distinct."""
    name = "/".join(re.sub(r"[^\w. -]", "_", part).strip(". ") or "_" for part in name.split("/"))
    if len(name) <= _LONGEST_NAME:
        return name
    digest, end = hashlib.sha256(name.encode()).hexdigest()[:8], name[-_LONGEST_NAME // 4 :]
    return f"{name[: _LONGEST_NAME - len(digest) - len(end) - 2]}_{digest}_{end}"


def _description(cause: str) -> str:
    """The cause of a failure as a Markdown code block."""
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", cause)))
    return f"{fence}\n{wrapped(cause)}\n{fence}"[:_LONGEST_DESCRIPTION]


def wrapped(text: str) -> str:
    """Breaks each long line, and indents its rest as far as its start."""
    lines = []
    for line in text.split("\n"):
        indent = " " * min(len(line) - len(line.lstrip()), _COLUMNS // 2)
        lines += textwrap.wrap(line, _COLUMNS, subsequent_indent=indent, break_on_hyphens=False) or [""]
    return "\n".join(lines)


class MlflowRun:
    """The tracker's sink for MLflow. Call `create` or `resume` before anything is logged."""

    name = "MLflow"
    _artifacts: Artifacts

    def __init__(self, store: Store, experiment: str, directory: Path) -> None:
        self._store, self._directory, self._client = store, directory, store.client()
        with store.explained(), store.setup_lock():
            self.experiment_id = store.call(self._open_experiment, experiment)
        self.run_id = ""
        self._resumed: Run | None = None

    def create(self, run_name: str, tags: Mapping[str, str]) -> None:
        tags = {
            **{name: masked(value) for name, value in tags.items()},
            PROCESS_TAG: process_identity(),
            DIRECTORY_TAG: str(self._directory),
            UPLOAD_TAG: "incomplete",
        }
        name = masked(run_name)[:_LONGEST_NAME]
        with self._store.explained():
            self.close_dead_runs()
            run = self._store.call(self._client.create_run, self.experiment_id, None, tags, name)
        self.run_id, self._artifacts = run.info.run_id, Artifacts(self._client, run)

    def resume(self, run_id: str | None, origin: str) -> bool:
        """Whether the store has the run, by its id or its origin. If so, only what it lacks is sent from now on."""
        with self._store.explained():
            by_id = self._find(run_id) if run_id else None
            self._resumed = by_id or next(iter(self._search(f"tags.`{ORIGIN_TAG}` = '{origin}'")), None)
        if self._resumed is not None:
            self.run_id, self._artifacts = self._resumed.info.run_id, Artifacts(self._client, self._resumed)
        return self._resumed is not None

    def reopen(self) -> None:
        """Marks a resumed run as running in this process."""
        with self._store.explained():
            self._update(self.run_id, {PROCESS_TAG: process_identity()}, "RUNNING")

    @property
    def was_complete(self) -> bool:
        return self._resumed is not None and self._resumed.data.tags.get(UPLOAD_TAG) == "complete"

    def parameters(self, values: dict[str, str]) -> None:
        from mlflow.entities import Param

        present = self._resumed.data.params if self._resumed else {}
        named = {safe_name(key): value[:_LONGEST_PARAMETER] for key, value in values.items()}
        lacking = [Param(key, value) for key, value in named.items() if key not in present]
        self._store.call(self._client.log_batch, self.run_id, [], lacking)

    def scalars(self, points: list[MetricPoint]) -> None:
        from mlflow.entities import Metric

        present_steps, now = functools.cache(self._present_steps), int(time.time() * 1000)
        named = [(safe_name(name), value, step) for name, value, step in points]
        lacking = [Metric(name, value, now, step) for name, value, step in named if step not in present_steps(name)]
        for start in range(0, len(lacking), _POINTS_PER_CALL):  # Each call has its own time limit.
            self._store.call(self._client.log_batch, self.run_id, lacking[start : start + _POINTS_PER_CALL])

    def file(self, source: Path, folder: str) -> None:
        seconds = source.stat().st_size / _SLOWEST_BYTES_PER_SECOND
        with contextlib.ExitStack() as cleanup:
            if source.name == TRACEBACK_FILE:  # The run's own file keeps its long lines, which editors can follow.
                text = wrapped(_LINE_OF_CARETS.sub("", source.read_text("utf-8", "replace")))
                source = Path(cleanup.enter_context(tempfile.TemporaryDirectory()), TRACEBACK_FILE)
                source.write_text(text, "utf-8")
            self._store.call(self._artifacts.upload, source, folder, extra_seconds=seconds)

    def close(self, status: str, error: str | None, is_whole: bool) -> None:
        if not is_whole:
            self._close_incomplete(self.run_id, self._directory, status)
            return
        earlier = self._resumed.data.tags if self._resumed else {}
        if not error and (stale := earlier.get(ERROR_TAG)):
            self._store.call(self._client.delete_tag, self.run_id, ERROR_TAG)
            if earlier.get(_DESCRIPTION_TAG) in (stale, _description(stale)):  # Otherwise the user wrote it.
                self._store.call(self._client.delete_tag, self.run_id, _DESCRIPTION_TAG)
        cause = masked(error or "")[:_LONGEST_TAG]
        tags = {ERROR_TAG: cause, _DESCRIPTION_TAG: _description(cause)} if cause else {}
        self._update(self.run_id, tags, status.upper())
        if status != "killed":  # A killed run sends none of its results.
            self._update(self.run_id, {UPLOAD_TAG: "complete"})

    def close_other(self, run_id: str) -> None:
        """Ends another run, which its own process left open."""
        with contextlib.suppress(Exception):  # That run may be in another store.
            if (run := self._find(run_id)) and run.info.status == "RUNNING":
                self._close_with_notice(run_id, DIED, "KILLED")

    def close_dead_runs(self) -> None:
        """SIGKILL and outages leave a run RUNNING. Only processes of this machine can be known to be dead."""
        for run in self._search("attributes.status = 'RUNNING'"):
            run_id, tags = run.info.run_id, run.data.tags
            if PROCESS_TAG in tags and is_dead(tags[PROCESS_TAG]):
                directory = Path(tags[DIRECTORY_TAG])
                if (status := _status_of_dead_run(directory, run_id)) == "killed":
                    self._close_with_notice(run_id, DIED, "KILLED")
                else:
                    self._close_incomplete(run_id, directory, status)

    def _close_incomplete(self, run_id: str, directory: Path, status: str) -> None:
        """The status is never FINISHED, since people filter on that, and would compare this run with whole ones."""
        advice = f"Its folder is whole. Send the rest with: gr-runner upload {shlex.quote(str(directory))}"
        self._close_with_notice(run_id, f"{_INCOMPLETE} {advice}", "KILLED" if status == "killed" else "FAILED")

    def _close_with_notice(self, run_id: str, notice: str, status: str) -> None:
        self._update(run_id, {ERROR_TAG: notice, _DESCRIPTION_TAG: notice}, status)

    def _update(self, run_id: str, tags: dict[str, str], status: str | None = None) -> None:
        for name, value in tags.items():
            self._store.call(self._client.set_tag, run_id, name, value)
        if status:
            self._store.call(self._client.set_terminated, run_id, status)

    def _open_experiment(self, name: str) -> str:
        """Creates the experiment if need be, and returns its id."""
        from mlflow.exceptions import MlflowException

        if (experiment := self._client.get_experiment_by_name(name)) is None:
            location = None if self._store.is_server else (self._store.output_root / "mlartifacts").as_uri()
            tags = {"mlflow.experimentKind": "custom_model_development"}  # MLflow's UI would take it for GenAI.
            try:
                return str(self._client.create_experiment(name, location, tags))
            except MlflowException:  # A job on another machine may have just created it.
                if (experiment := self._client.get_experiment_by_name(name)) is None:
                    raise
        if experiment.lifecycle_stage == "deleted":
            raise ConfigError(
                f"tracking.experiment={name} was deleted, and MLflow keeps its name reserved. Choose another, "
                f"or restore it: mlflow experiments restore -x {experiment.experiment_id}"
            )
        return str(experiment.experiment_id)

    def _present_steps(self, metric: str) -> set[int]:
        if self._resumed is None or metric not in self._resumed.data.metrics:
            return set()
        return {point.step for point in self._store.call(self._client.get_metric_history, self.run_id, metric)}

    def _find(self, run_id: str) -> "Run | None":
        """None if the store has no such run, or the run was deleted."""
        from mlflow.exceptions import MlflowException

        try:
            run = self._store.call(self._client.get_run, run_id)
        except MlflowException as error:
            if error.error_code == "RESOURCE_DOES_NOT_EXIST":
                return None
            raise
        return run if run.info.lifecycle_stage == "active" else None

    def _search(self, condition: str) -> list["Run"]:
        return self._store.all_pages(self._client.search_runs, [self.experiment_id], condition)


def _status_of_dead_run(directory: Path, run_id: str) -> str:
    """What the run's folder says. A summary that still says `running` is corrected."""
    with contextlib.suppress(UserError, OSError):
        summary = Summary.read_if_any(directory)
        if summary and summary.mlflow_run_id == run_id:
            if summary.status == "running":
                summary.mark_dead(directory)
            return summary.status
    return "killed"
