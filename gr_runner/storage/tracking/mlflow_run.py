"""One run in MLflow. It is marked incomplete from its start, until all of it has arrived."""

import contextlib
import functools
import hashlib
import re
import shlex
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from gr_runner.errors import UserError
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
"""Names the folder's run in any store, so that it is uploaded only once."""
PARENT_TAG = "mlflow.parentRunId"
_DESCRIPTION_TAG = "mlflow.note.content"

# MLflow's limits, and PostgreSQL's.
_LONGEST_NAME = 250
_LONGEST_PARAMETER = 6000
_LONGEST_TAG = 4000
_LONGEST_DESCRIPTION = 7900

_INCOMPLETE = "Incomplete: MLflow got only part of this run."
_POINTS_PER_CALL = 1000
_SLOWEST_UPLOAD = 100_000  # Bytes a second.


def safe_name(name: str) -> str:
    """One name with another character would make MLflow drop its whole batch. A long one must stay distinct."""
    name = "/".join(re.sub(r"[^\w. -]", "_", part).strip(". ") or "_" for part in name.split("/"))
    if len(name) <= _LONGEST_NAME:
        return name
    digest, end = hashlib.sha256(name.encode()).hexdigest()[:8], name[-_LONGEST_NAME // 4 :]
    return f"{name[: _LONGEST_NAME - len(digest) - len(end) - 2]}_{digest}_{end}"


def verbatim(text: str) -> str:
    """As a block of Markdown that shows it as it is."""
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}\n{text}\n{fence}"


class MlflowRun:
    name = "MLflow"
    _artifacts: Artifacts

    def __init__(self, store: Store, experiment: str, directory: Path) -> None:
        """Call `create` or `resume` next."""
        self._store, self._directory = store, directory
        self._client = store.client()
        self.experiment_id = store.open_experiment(self._client, experiment)
        self.run_id = ""
        self._present: Run | None = None
        self._is_described = False

    def create(self, run_name: str, tags: Mapping[str, str], started: float | None = None) -> None:
        """`started` is as `time.time` gives it."""
        tags = {
            **{name: masked(value) for name, value in tags.items()},
            PROCESS_TAG: process_identity(),
            DIRECTORY_TAG: str(self._directory),
            UPLOAD_TAG: "incomplete",
            "mlflow.source.name": "gr-runner",
        }
        with self._store.explained():
            self.close_dead_runs()
            milliseconds, name = int((started or time.time()) * 1000), masked(run_name)[:_LONGEST_NAME]
            self._use(self._store.call(lambda: self._client.create_run(self.experiment_id, milliseconds, tags, name)))

    def _use(self, run: "Run") -> None:
        self.run_id, self._artifacts = run.info.run_id, Artifacts(self._client, run)

    def resume(self, run_id: str | None, origin: str) -> bool:
        """Whether the store has this run, by either name. If so, only what it lacks is sent from now on."""
        with self._store.explained():
            self._present = self._find(run_id) if run_id else None
            self._present = self._present or next(iter(self._search(f"tags.`{ORIGIN_TAG}` = '{origin}'")), None)
        if self._present is not None:
            self._use(self._present)
        return self._present is not None

    def reopen(self) -> None:
        """After `resume`, for work that goes on in this process."""
        with self._store.explained():
            self._tag(self.run_id, PROCESS_TAG, process_identity())
            self._set_status(self.run_id, "RUNNING")

    @property
    def was_complete(self) -> bool:
        return self._present is not None and self._present.data.tags.get(UPLOAD_TAG) == "complete"

    def parameters(self, values: dict[str, str]) -> None:
        from mlflow.entities import Param

        present = self._present.data.params if self._present else {}
        named = {safe_name(key): value[:_LONGEST_PARAMETER] for key, value in values.items()}
        lacking = [Param(key, value) for key, value in named.items() if key not in present]
        self._store.call(lambda: self._client.log_batch(self.run_id, params=lacking))

    def scalars(self, points: list[MetricPoint]) -> None:
        from mlflow.entities import Metric

        present_steps, now = functools.cache(self._present_steps), int(time.time() * 1000)
        named = [(safe_name(name), value, step) for name, value, step in points]
        lacking = [Metric(name, value, now, step) for name, value, step in named if step not in present_steps(name)]
        for start in range(0, len(lacking), _POINTS_PER_CALL):
            self._store.call(
                functools.partial(self._client.log_batch, self.run_id, lacking[start : start + _POINTS_PER_CALL])
            )

    def _present_steps(self, name: str) -> set[int]:
        if self._present is None or name not in self._present.data.metrics:
            return set()
        return {point.step for point in self._store.call(lambda: self._client.get_metric_history(self.run_id, name))}

    def file(self, source: Path, folder: str) -> None:
        seconds = source.stat().st_size / _SLOWEST_UPLOAD
        self._store.call(lambda: self._artifacts.upload(source, folder), extra_seconds=seconds)

    def describe(self, markdown: str) -> None:
        self._tag(self.run_id, _DESCRIPTION_TAG, masked(markdown)[:_LONGEST_DESCRIPTION])
        self._is_described = True

    def close(self, status: str, error: str | None, is_whole: bool) -> None:
        if not is_whole:
            self._close_incomplete(self.run_id, self._directory, status)
            return
        earlier_tags = self._present.data.tags if self._present else {}
        if error:
            self._tag(self.run_id, ERROR_TAG, error[:_LONGEST_TAG])
        elif ERROR_TAG in earlier_tags:
            self._store.call(lambda: self._client.delete_tag(self.run_id, ERROR_TAG))
        if error and not self._is_described:
            self.describe(verbatim(error[:_LONGEST_TAG]))
        elif not self._is_described and earlier_tags.get(_DESCRIPTION_TAG, "").startswith(_INCOMPLETE):
            self._store.call(lambda: self._client.delete_tag(self.run_id, _DESCRIPTION_TAG))
        self._set_status(self.run_id, status.upper())
        if status != "killed":  # A killed run sends none of its results.
            self._tag(self.run_id, UPLOAD_TAG, "complete")

    def close_other(self, run_id: str) -> None:
        """End a run that its own process left open."""
        with contextlib.suppress(Exception):  # It may be in another store.
            if (run := self._find(run_id)) and run.info.status == "RUNNING":
                self._close_killed(run_id)

    def close_dead_runs(self) -> None:
        """SIGKILL and outages leave a run RUNNING. Only processes of this machine can be known to be dead."""
        for run in self._search("attributes.status = 'RUNNING'"):
            run_id, tags = run.info.run_id, run.data.tags
            if PROCESS_TAG in tags and is_dead(tags[PROCESS_TAG]):
                directory = Path(tags[DIRECTORY_TAG])
                status = _status_of_dead_run(directory, run_id)
                if status == "killed":
                    self._close_killed(run_id)
                else:
                    self._close_incomplete(run_id, directory, status)

    def _close_killed(self, run_id: str) -> None:
        self._end_with_notice(run_id, DIED, "KILLED")

    def _close_incomplete(self, run_id: str, directory: Path, status: str) -> None:
        """Never as FINISHED: people filter on that, and would compare it with whole runs."""
        notice = (
            f"{_INCOMPLETE} Its folder is whole. Send the rest with: gr-runner upload {shlex.quote(str(directory))}"
        )
        self._end_with_notice(run_id, notice, "KILLED" if status == "killed" else "FAILED")

    def _end_with_notice(self, run_id: str, notice: str, status: str) -> None:
        for tag in (ERROR_TAG, _DESCRIPTION_TAG):
            self._tag(run_id, tag, notice)
        self._set_status(run_id, status)

    def _find(self, run_id: str) -> "Run | None":
        """None if the store has no such run, or it was deleted."""
        from mlflow.exceptions import MlflowException

        try:
            run = self._store.call(lambda: self._client.get_run(run_id))
        except MlflowException as error:
            if error.error_code == "RESOURCE_DOES_NOT_EXIST":
                return None
            raise
        return run if run.info.lifecycle_stage == "active" else None

    def _search(self, condition: str) -> list["Run"]:
        return self._store.all_pages(functools.partial(self._client.search_runs, [self.experiment_id], condition))

    def _tag(self, run_id: str, name: str, value: str) -> None:
        self._store.call(lambda: self._client.set_tag(run_id, name, value))

    def _set_status(self, run_id: str, status: str) -> None:
        self._store.call(lambda: self._client.set_terminated(run_id, status))


def _status_of_dead_run(directory: Path, run_id: str) -> str:
    with contextlib.suppress(UserError, OSError):
        summary = Summary.read_if_any(directory)
        if summary and summary.mlflow_run_id == run_id:
            if summary.status == "running":
                summary.mark_dead(directory)
            return summary.status
    return "killed"
