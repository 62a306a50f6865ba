"""One run in MLflow. It is marked incomplete from its start, until all of it has arrived."""

import contextlib
import functools
import hashlib
import re
import shlex
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from gr_runner.errors import UserError
from gr_runner.records.summary import DIED, Summary
from gr_runner.tools.processes import is_dead, process_identity
from gr_runner.tracking import requests, stored_once
from gr_runner.tracking.requests import StoredRun
from gr_runner.tracking.store import DIRECTORY_TAG, Store
from gr_runner.tracking.tracker import Point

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
_SHARED_FOLDERS = (stored_once.MODEL_FOLDER, "dataset")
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

    def __init__(self, store: Store, experiment: str, directory: Path) -> None:
        """Call `create` or `resume` next."""
        self._store, self._directory = store, directory
        self.experiment_id = store.open_experiment(experiment)
        self.run_id = ""
        self._artifacts: Path | None = None
        """Their folder, if they lie in one."""
        self._present: StoredRun | None = None
        self._is_described = False

    def create(self, run_name: str, tags: Mapping[str, str], started: float | None = None) -> None:
        """`started` is as `time.time` gives it."""
        tags = {
            **tags,
            PROCESS_TAG: process_identity(),
            DIRECTORY_TAG: str(self._directory),
            UPLOAD_TAG: "incomplete",
            "mlflow.source.name": "gr-runner",
        }
        with self._store.explained():
            self.close_dead_runs()
            self.run_id, artifact_uri = self._store.ask(
                requests.create_run, self.experiment_id, run_name[:_LONGEST_NAME], tags, started or time.time()
            )
        self._artifacts = stored_once.local_folder(artifact_uri)

    def resume(self, run_id: str | None, origin: str) -> bool:
        """Whether the store has this run, by either name. If so, only what it lacks is sent from now on."""
        with self._store.explained():
            self._present = self._store.ask(requests.get_run, run_id) if run_id else None
            self._present = self._present or next(iter(self._search(f"tags.`{ORIGIN_TAG}` = '{origin}'")), None)
            if self._present is None:
                return False
            self.run_id = self._present.run_id
            self._artifacts = stored_once.local_folder(self._store.ask(requests.artifact_uri, self.run_id))
        return True

    def reopen(self) -> None:
        """After `resume`, for work that goes on in this process."""
        with self._store.explained():
            self._tag(self.run_id, PROCESS_TAG, process_identity())
            self._store.ask(requests.terminate, self.run_id, "RUNNING")

    @property
    def was_complete(self) -> bool:
        return self._present is not None and self._present.tags.get(UPLOAD_TAG) == "complete"

    def parameters(self, values: dict[str, str]) -> None:
        present = self._present.parameters if self._present else set()
        named = {safe_name(key): value[:_LONGEST_PARAMETER] for key, value in values.items()}
        self._store.ask(requests.log_parameters, self.run_id, {key: named[key] for key in named if key not in present})

    def scalars(self, points: list[Point]) -> None:
        present_steps = functools.cache(self._present_steps)
        named = [(safe_name(name), value, step) for name, value, step in points]
        lacking = [(name, value, step) for name, value, step in named if step not in present_steps(name)]
        for start in range(0, len(lacking), _POINTS_PER_CALL):
            self._store.ask(requests.log_points, self.run_id, lacking[start : start + _POINTS_PER_CALL])

    def _present_steps(self, name: str) -> set[int]:
        if self._present is None or name not in self._present.metrics:
            return set()
        return self._store.ask(requests.logged_steps, self.run_id, name)

    def files(self, source: Path, destination: str) -> None:
        paths = sorted(path for path in source.rglob("*") if path.is_file()) if source.is_dir() else [source]
        if self._artifacts is None and destination.partition("/")[0] == stored_once.MODEL_FOLDER:
            self._send_model(source, paths, destination)
        else:
            self._send(source, paths, destination)

    def _send(self, source: Path, paths: list[Path], destination: str) -> None:
        """One at a time, so that each has a deadline that fits its size."""
        is_shared = destination.partition("/")[0] in _SHARED_FOLDERS
        for path in paths:
            inside = path.parent.relative_to(source).parts if source.is_dir() else ()
            folder = "/".join(filter(None, [destination, *inside]))
            if self._artifacts is not None:
                stored_once.store_locally(path, self._artifacts, folder, is_shared)
            else:
                seconds = path.stat().st_size / _SLOWEST_UPLOAD
                self._store.ask(requests.log_file, self.run_id, str(path.absolute()), folder, extra_seconds=seconds)

    def _send_model(self, source: Path, paths: list[Path], destination: str) -> None:
        """To a server: itself, unless a run of this experiment holds it already."""
        tag = stored_once.holder_tag(source, paths)
        holders = self._search(f"tags.`{tag}` != ''")
        if not holders:
            self._send(source, paths, destination)
            self._tag(self.run_id, tag, destination if source.is_dir() else f"{destination}/{source.name}")
        elif self.run_id not in [holder.run_id for holder in holders]:
            with tempfile.TemporaryDirectory() as folder:
                pointer = stored_once.write_pointer(Path(folder), source, holders[0].run_id, holders[0].tags[tag])
                self._send(pointer, [pointer], destination)

    def describe(self, markdown: str) -> None:
        self._tag(self.run_id, _DESCRIPTION_TAG, markdown[:_LONGEST_DESCRIPTION])
        self._is_described = True

    def close(self, status: str, error: str | None, is_whole: bool) -> None:
        if not is_whole:
            self._close_incomplete(self.run_id, self._directory, status)
            return
        earlier_tags = self._present.tags if self._present else {}
        if error:
            self._tag(self.run_id, ERROR_TAG, error[:_LONGEST_TAG])
        elif ERROR_TAG in earlier_tags:
            self._store.ask(requests.delete_tag, self.run_id, ERROR_TAG)
        if error and not self._is_described:
            self.describe(verbatim(error[:_LONGEST_TAG]))
        elif not self._is_described and earlier_tags.get(_DESCRIPTION_TAG, "").startswith(_INCOMPLETE):
            self._store.ask(requests.delete_tag, self.run_id, _DESCRIPTION_TAG)
        self._store.ask(requests.terminate, self.run_id, status.upper())
        if status != "killed":  # A killed run sends none of its results.
            self._tag(self.run_id, UPLOAD_TAG, "complete")

    def close_other(self, run_id: str) -> None:
        """End a run that its own process left open."""
        with contextlib.suppress(Exception):  # It may be in another store.
            if (run := self._store.ask(requests.get_run, run_id)) and run.status == "RUNNING":
                self._close_killed(run_id)

    def close_dead_runs(self) -> None:
        """SIGKILL and outages leave a run RUNNING. Only processes of this machine can be known to be dead."""
        for run in self._search("attributes.status = 'RUNNING'"):
            if PROCESS_TAG in run.tags and is_dead(run.tags[PROCESS_TAG]):
                directory = Path(run.tags[DIRECTORY_TAG])
                status = _status_of_dead_run(directory, run.run_id)
                if status == "killed":
                    self._close_killed(run.run_id)
                else:
                    self._close_incomplete(run.run_id, directory, status)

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
        self._store.ask(requests.terminate, run_id, status)

    def _search(self, condition: str) -> list[StoredRun]:
        return self._store.ask(requests.search_runs, self.experiment_id, condition)

    def _tag(self, run_id: str, name: str, value: str) -> None:
        self._store.ask(requests.set_tag, run_id, name, value)


def _status_of_dead_run(directory: Path, run_id: str) -> str:
    with contextlib.suppress(UserError, OSError):
        summary = Summary.read_if_any(directory)
        if summary and summary.mlflow_run_id == run_id:
            if summary.status == "running":
                summary.mark_dead(directory)
            return summary.status
    return "killed"
