"""One job from start to end: its folder, its tracking, and its status however it ends.

The work itself is in `run`.
"""

import contextlib
import html
import os
import shlex
import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gr_runner.agents.store.model_store import ModelRecord
from gr_runner.errors import Killed, UserError, describe, shortened
from gr_runner.experiments.runs.plan import Plan
from gr_runner.experiments.runs.process import one_thread, sigterm_raises, stops_unwrapped
from gr_runner.experiments.runs.publishing import log_outcome, parameters_of, tags_of
from gr_runner.experiments.runs.record import write_record
from gr_runner.experiments.runs.run import Run
from gr_runner.experiments.runs.sharing import SharedRecordings
from gr_runner.storage.holds import listed_as_running
from gr_runner.storage.layout import TRACEBACK_FILE, RunFolder
from gr_runner.storage.results import result_digests
from gr_runner.storage.summary import Summary
from gr_runner.storage.tracking import mirrors
from gr_runner.storage.tracking.mlflow_run import MlflowRun
from gr_runner.storage.tracking.tracker import Tracker
from gr_runner.tools import console
from gr_runner.tools.files import require_writable
from gr_runner.tools.secrets import masked
from gr_runner.tools.space import out_of_space
from gr_runner.types import Json

_RESERVE_FILE = ".reserve"
_RESERVE_BYTES = 2**17
_LONGEST_CAUSE = 300
_MAIN_METRICS = (
    "rollout/success_rate",
    "recognition/accuracy/partial",
    "recognition/accuracy/all",
    "recognition/chance",
)


@dataclass(frozen=True)
class Result:
    """What `gr_runner.run` returns. A run that fails raises an exception instead.

    Attributes:
        directory: The run folder. `load_dataset` and `data.path` take it.
        status: `finished`, or `dry_run` if nothing was run.
        metrics: By their names in `summary.json` and MLflow, such as `rollout/success_rate`.
        models: The actor's models, each with `key`, `path`, `timesteps` and `source`. `load_agent` takes the path.
        mlflow_run_id: The run's id in MLflow.
        dataset_digest: Equal for two runs if their episodes are equal.
        seconds: The time of each phase, such as `train` and `recognition`.

    Example:
        >>> result = gr_runner.run(["env=minigrid_lava"])
        >>> result.status, len(result.models)
        ('finished', 3)
    """

    directory: Path
    status: str
    metrics: dict[str, float]
    models: list[ModelRecord]
    mlflow_run_id: str | None
    dataset_digest: str | None
    seconds: dict[str, float]

    def __fspath__(self) -> str:
        """Lets a result stand wherever a function takes a run's folder."""
        return str(self.directory)

    @classmethod
    def of(cls, directory: Path, summary: Summary) -> "Result":
        models = [ModelRecord(m["key"], Path(m["path"]), m["timesteps"], m["source"]) for m in summary.models]
        return cls(
            directory,
            summary.status,
            summary.metrics,
            models,
            summary.mlflow_run_id,
            summary.dataset_digest,
            summary.seconds,
        )

    def _repr_html_(self) -> str:
        """For a notebook: the main metrics, and where the rest is."""
        metrics = {name: console.number(self.metrics[name]) for name in _MAIN_METRICS if name in self.metrics}
        rows = {"status": self.status, **metrics, "directory": str(self.directory)}
        cells = (f"<tr><th>{name}</th><td>{html.escape(text)}</td></tr>" for name, text in rows.items())
        return f"<table>{''.join(cells)}</table>"


class Job:
    def __init__(
        self,
        plan: Plan,
        folder: RunFolder,
        name: str | None = None,
        parent_run_id: str | None = None,
        started: float | None = None,
        shared: SharedRecordings | None = None,
    ) -> None:
        """`started` is when the planning began, by `time.perf_counter`. The jobs of a sweep have a `shared` folder."""
        self.plan, self.folder, self.directory, self._parent_run_id = plan, folder, folder.path, parent_run_id
        trains = plan.agents is not None and not plan.agents.loaded
        self.summary = Summary(name=name or plan.name, recipe=plan.settings.recipe if trains else None)
        self._started, self._shared = started or time.perf_counter(), shared
        self._tracker = Tracker(self.summary.warn)
        self._mlflow_run: MlflowRun | None = None

    def execute(self, tracked: bool = True, mlflow_name: str | None = None) -> Result:
        """Raises whatever ended the run early, after recording it. Unless `tracked`, MLflow gets nothing."""
        output_root = self.plan.settings.output_root
        require_writable(output_root, "output_root")
        require_writable(self.directory, "hydra.run.dir")
        with self.folder.lock(), listed_as_running(output_root, self.directory), sigterm_raises():
            abandoned_run_id = self._unfinished_mlflow_run()
            if aside := self.folder.set_aside():
                console.say(f"The folder's earlier results were moved to {aside}.")
            try:
                with self._recording_status():
                    record = write_record(self.plan, self.directory)
                    if tracked:
                        self._start_tracking(record, abandoned_run_id, mlflow_name or self.summary.name)
                    self._run()
            finally:
                self._finish(tracked)
        if tracked:
            self.plan.finished_index().add(self.directory)
        return Result.of(self.directory, self.summary)

    def _run(self) -> None:
        identity = self.plan.identity  # Taken before the work, since the user may edit a file meanwhile.
        with one_thread(), stops_unwrapped():
            Run(self.plan, self.folder, self.summary, self._tracker, self._shared).execute(self._started)
        self.summary.files = result_digests(self.folder)
        # What made the results includes the files that were read when the cached models trained.
        for part, keys in (("algorithm", self.plan.actor_keys), ("recognizer", self.plan.recognizer_keys)):
            reader = part if identity.sources.get(part) else "env"  # Without own code, only the simulator reads files.
            for key in keys:
                identity.add_reads({reader: self.plan.cache.files_read(key)})
        self.summary.made_by = identity.made_by()
        if edited := identity.changed_files(self.summary.made_by["opened"]):
            self.summary.warn(
                f"{', '.join(edited)} changed after your code read it, so this run used the earlier content. "
                "Restart Python, or reload the module."
            )

    def _unfinished_mlflow_run(self) -> str | None:
        """The id of the folder's earlier run, if that never ended: a job may be requeued from another machine."""
        with contextlib.suppress(Exception):
            if (earlier := Summary.read(self.directory)).status == "running":
                return earlier.mlflow_run_id
        return None

    @contextlib.contextmanager
    def _recording_status(self) -> Iterator[None]:
        summary, reserve = self.summary, self.directory / _RESERVE_FILE
        try:
            summary.write(self.directory)
            reserve.write_bytes(os.urandom(_RESERVE_BYTES))  # Room for the last summary, should the disk fill up.
            yield
        except BaseException as error:
            write_traceback(self.directory)
            if isinstance(error, KeyboardInterrupt | Killed) or _is_requeue(error):
                summary.status, summary.error = "killed", getattr(error, "reason", "Stopped by a signal.")
                raise
            full_disk = out_of_space(error, self.directory) or out_of_space(error, self.plan.settings.output_root)
            summary.status, summary.error = "failed", masked(describe(full_disk or error))
            if full_disk:
                raise full_disk from None
            raise
        else:
            summary.status = "finished"
        finally:
            reserve.unlink(missing_ok=True)

    def _start_tracking(self, record: Json, abandoned_run_id: str | None, mlflow_name: str) -> None:
        """Comes before any long work, since this is where a store that cannot be used is refused."""
        tracking, started = self.plan.settings.tracking, time.perf_counter()
        try:
            run = MlflowRun(self.plan.store, tracking.experiment, self.directory)
            run.create(mlflow_name, tags_of(record, self.summary, self._parent_run_id))
            if abandoned_run_id:
                run.close_other(abandoned_run_id)
            self._tracker.add(run)
            self._mlflow_run, self.summary.mlflow_run_id, self.summary.upload = run, run.run_id, "incomplete"
            self.summary.write(self.directory)
        except UserError as error:
            if self._parent_run_id is None:
                raise
            # The store was there when the sweep began, and an outage must not cost the sweep its jobs.
            self.summary.warn(f"{str(error).splitlines()[0]} The job goes on without it.")
        for mirror in tracking.mirrors:
            try:
                self._tracker.add(mirrors.open_mirror(mirror, self.directory, tracking.experiment, self.summary.name))
            except Exception as error:
                cause = shortened(describe(error), _LONGEST_CAUSE)
                self.summary.warn(f"The {mirror} mirror could not start ({cause}). The run goes on without it.")
        self._tracker.seconds += time.perf_counter() - started
        self._tracker.log_config(parameters_of(record))

    def _finish(self, tracked: bool) -> None:
        summary, tracker, run = self.summary, self._tracker, self._mlflow_run
        summary.write(self.directory)
        log_outcome(tracker, run, self.folder, summary)
        tracker.close(summary.status, summary.error)
        if run is not None and not tracker.has_failed(run) and summary.status != "killed":
            summary.upload = "complete"
        elif tracked and summary.status == "finished":
            summary.upload = "incomplete"
            summary.warn(
                f"MLflow lacks part of this run. Send it with: gr-runner upload {shlex.quote(str(self.directory))}"
            )
        summary.seconds["track"] = tracker.seconds
        summary.write(self.directory)


def write_traceback(directory: Path) -> None:
    """Writes the traceback of the exception that is being handled."""
    with contextlib.suppress(OSError):
        (directory / TRACEBACK_FILE).write_text(masked(traceback.format_exc()), "utf-8", "backslashreplace")


def _is_requeue(error: BaseException) -> bool:
    """When Slurm requeues a job, submitit's signal handler calls `sys.exit(-1)`."""
    return isinstance(error, SystemExit) and "SUBMITIT_EXECUTOR" in os.environ and error.code == -1
