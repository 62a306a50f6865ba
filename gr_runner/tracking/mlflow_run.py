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
from gr_runner.records.summary import Summary
from gr_runner.tools.processes import is_dead, process_identity
from gr_runner.tracking.store import DIRECTORY_TAG, Store, import_mlflow
from gr_runner.tracking.tracker import Point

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


class MlflowRun:
    name = "MLflow"

    def __init__(self, store: Store, experiment: str, directory: Path) -> None:
        """Call `create` or `resume` next."""
        self._entities, self._store, self._directory = import_mlflow().entities, store, directory
        self.client = store.client()
        with store.explained():
            self.experiment_id = store.call(lambda: store.experiment_id(self.client, experiment))
        self.run_id = ""
        self._present: Run | None = None

    def create(self, run_name: str, tags: Mapping[str, str]) -> None:
        tags = {
            **tags,
            PROCESS_TAG: process_identity(),
            DIRECTORY_TAG: str(self._directory),
            UPLOAD_TAG: "incomplete",
            "mlflow.source.name": "gr-runner",
        }
        with self._store.explained():
            self.close_dead_runs()
            create = functools.partial(self.client.create_run, self.experiment_id, tags=tags)
            self.run_id = self._store.call(lambda: create(run_name=run_name[:_LONGEST_NAME])).info.run_id

    def resume(self, run_id: str | None, origin: str) -> bool:
        """Whether the store has this run, by either name. If so, only what it lacks is sent from now on."""
        from mlflow.exceptions import MlflowException

        def find() -> "Run | None":
            try:
                if run_id and (run := self.client.get_run(run_id)).info.lifecycle_stage == "active":
                    return run
            except MlflowException as error:
                if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                    raise
            return next(iter(self.client.search_runs([self.experiment_id], f"tags.`{ORIGIN_TAG}` = '{origin}'")), None)

        with self._store.explained():
            self._present = self._store.call(find)
        self.run_id = self._present.info.run_id if self._present else ""
        return self._present is not None

    @property
    def was_complete(self) -> bool:
        return self._present is not None and self._present.data.tags.get(UPLOAD_TAG) == "complete"

    def parameters(self, values: dict[str, str]) -> None:
        present = self._present.data.params if self._present else {}
        named = {safe_name(key): value[:_LONGEST_PARAMETER] for key, value in values.items()}
        lacking = [self._entities.Param(key, value) for key, value in named.items() if key not in present]
        self._store.call(lambda: self.client.log_batch(self.run_id, params=lacking))

    def scalars(self, points: list[Point]) -> None:
        now, present_steps = int(time.time() * 1000), functools.cache(self._present_steps)
        named = [(safe_name(name), value, step) for name, value, step in points]
        lacking = [
            self._entities.Metric(name, v, now, step) for name, v, step in named if step not in present_steps(name)
        ]
        for start in range(0, len(lacking), _POINTS_PER_CALL):
            batch = lacking[start : start + _POINTS_PER_CALL]
            self._store.call(functools.partial(self.client.log_batch, self.run_id, metrics=batch))

    def _present_steps(self, name: str) -> set[int]:
        if self._present is None or name not in self._present.data.metrics:
            return set()
        return {point.step for point in self._store.call(lambda: self.client.get_metric_history(self.run_id, name))}

    def files(self, source: Path, destination: str) -> None:
        """One at a time, so that each has a deadline that fits its size."""
        paths = sorted(path for path in source.rglob("*") if path.is_file()) if source.is_dir() else [source]
        for path in paths:
            inside = path.parent.relative_to(source).parts if source.is_dir() else ()
            place = "/".join(filter(None, [destination, *inside])) or None
            upload = functools.partial(self.client.log_artifact, self.run_id, str(path), place)
            self._store.call(upload, extra_seconds=path.stat().st_size / _SLOWEST_UPLOAD)

    def describe(self, markdown: str) -> None:
        self._tag(self.run_id, _DESCRIPTION_TAG, markdown[:_LONGEST_DESCRIPTION])

    def close(self, status: str, error: str | None, is_whole: bool) -> None:
        if not is_whole:
            self._close_incomplete(self.run_id, self._directory, status)
            return
        if error:
            self._tag(self.run_id, ERROR_TAG, error[:_LONGEST_TAG])
        elif self._present and ERROR_TAG in self._present.data.tags:
            self._store.call(lambda: self.client.delete_tag(self.run_id, ERROR_TAG))
        if self._present and self._present.data.tags.get(_DESCRIPTION_TAG, "").startswith(_INCOMPLETE):
            self._clear_notice()
        self._store.call(lambda: self.client.set_terminated(self.run_id, status.upper()))
        if status != "killed":  # A killed run sends none of its files.
            self._tag(self.run_id, UPLOAD_TAG, "complete")

    def _clear_notice(self) -> None:
        """Unless `describe` has replaced it since."""
        tags = self._store.call(lambda: self.client.get_run(self.run_id)).data.tags
        if tags[_DESCRIPTION_TAG].startswith(_INCOMPLETE):
            self._store.call(lambda: self.client.delete_tag(self.run_id, _DESCRIPTION_TAG))

    def close_other(self, run_id: str) -> None:
        """End a run that its own process left open."""
        with contextlib.suppress(Exception):  # It may be in another store.
            if self._store.call(lambda: self.client.get_run(run_id)).info.status == "RUNNING":
                self._store.call(lambda: self.client.set_terminated(run_id, "KILLED"))

    def close_dead_runs(self) -> None:
        """SIGKILL and outages leave a run RUNNING. Only processes of this machine can be known to be dead."""
        search = functools.partial(self.client.search_runs, [self.experiment_id], "attributes.status = 'RUNNING'")
        for run in self._store.call(lambda: search(max_results=5000)):
            tags, run_id = run.data.tags, run.info.run_id
            if PROCESS_TAG in tags and is_dead(tags[PROCESS_TAG]):
                directory = Path(tags[DIRECTORY_TAG])
                status = _status_of_dead_run(directory, run_id)
                if status == "killed":
                    self._store.call(functools.partial(self.client.set_terminated, run_id, "KILLED"))
                else:
                    self._close_incomplete(run_id, directory, status)

    def _close_incomplete(self, run_id: str, directory: Path, status: str) -> None:
        """Never as FINISHED: people filter on that, and would compare it with whole runs."""
        notice = (
            f"{_INCOMPLETE} Its folder is whole. Send the rest with: gr-runner upload {shlex.quote(str(directory))}"
        )
        for tag in (ERROR_TAG, _DESCRIPTION_TAG):
            self._tag(run_id, tag, notice)
        self._store.call(lambda: self.client.set_terminated(run_id, "KILLED" if status == "killed" else "FAILED"))

    def _tag(self, run_id: str, name: str, value: str) -> None:
        self._store.call(lambda: self.client.set_tag(run_id, name, value))


def _status_of_dead_run(directory: Path, run_id: str) -> str:
    with contextlib.suppress(UserError, OSError):
        summary = Summary.read_if_any(directory)
        if summary and summary.mlflow_run_id == run_id:
            if summary.status == "running":
                summary.mark_dead(directory)
            return summary.status
    return "killed"
