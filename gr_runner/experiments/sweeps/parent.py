"""A sweep's own run in MLflow, which its jobs are nested in, and the report that it holds."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from gr_runner.errors import Killed, UserError, describe
from gr_runner.experiments.runs.process import sigterm_raises
from gr_runner.experiments.runs.publishing import upload_run
from gr_runner.report.files import REPORT_FILES, SWEEP_REPORT_FOLDER
from gr_runner.storage.record import RECORD_FILE, read_record
from gr_runner.storage.summary import Summary
from gr_runner.storage.sweep_index import RUN_IDS_FILE, SWEEP_FILE, SweepIndex
from gr_runner.storage.tracking.mlflow_run import ORIGIN_TAG, MlflowRun
from gr_runner.storage.tracking.run_names import run_list_names
from gr_runner.storage.tracking.store import Store
from gr_runner.storage.tracking.tracker import Tracker
from gr_runner.tools import console
from gr_runner.tools.files import json_digest, sole_use
from gr_runner.tools.ownership import WrittenFiles
from gr_runner.types import Json

Summarise = Callable[[Path, Tracker], None]
"""Sums up the jobs of the sweep in a folder, and logs the result to the sweep's own run."""


def log_report(directory: Path, tracker: Tracker) -> None:
    from gr_runner.report.writing import write_report  # Slow to import, and not needed for a dry run.

    folder = directory / SWEEP_REPORT_FOLDER
    report = write_report([directory], folder, jobs_only=True)
    console.say(f"\n{report.text}")
    tracker.log_scalars(report.headlines | report.metrics)
    users_files = WrittenFiles(folder, "report").unlisted(REPORT_FILES)
    for name in REPORT_FILES:
        if name not in users_files and (folder / name).is_file():
            tracker.log_file(folder / name, SWEEP_REPORT_FOLDER)


def sweep_lock(directory: Path) -> contextlib.AbstractContextManager[None]:
    return sole_use(
        directory / ".sweep.lock", f"Another sweep is running in {directory}. Give each its own hydra.sweep.dir."
    )


class ParentRun(Tracker):
    """Logs to an MLflow run, created or resumed, in which the runs of a sweep or a search are nested."""

    def __init__(self, run: MlflowRun, parameters: Json) -> None:
        super().__init__(console.warn)
        self.run = run
        self.add(run)
        self.log_config(parameters)

    @classmethod
    def of_sweep(cls, run: MlflowRun, index: SweepIndex) -> "ParentRun":
        return cls(run, {"jobs": len(index.jobs), "swept": ", ".join(index.swept)})

    @contextlib.contextmanager
    def closed_if_stopped(self) -> Iterator[None]:
        try:
            with sigterm_raises():
                yield
        except BaseException as error:
            is_killed = isinstance(error, KeyboardInterrupt | Killed)
            self.close(*(("killed", None) if is_killed else ("failed", describe(error))))
            raise


def conclude_sweep(parent: ParentRun, directory: Path, run_ids: Sequence[str | None], summarise: Summarise) -> None:
    """Logs the sweep's summary and its list of jobs, and closes its run. `run_ids` has one for each finished job."""
    if run_ids:
        summarise(directory, parent)
        (ids_file := directory / RUN_IDS_FILE).parent.mkdir(exist_ok=True)
        ids_file.write_text("".join(f"{run_id}\n" for run_id in run_ids if run_id), encoding="utf-8")
        parent.log_file(ids_file, SWEEP_REPORT_FOLDER)
        parent.log_file(directory / SWEEP_FILE)
    jobs = len(SweepIndex.read(directory).jobs)
    failed = jobs - len(run_ids)
    parent.close(*(("failed", f"{failed} of {jobs} jobs did not finish.") if failed else ("finished", None)))


def upload_sweep(directory: Path, store: Store, experiment: str | None, summarise: Summarise) -> str:
    """Sends a sweep and its jobs to MLflow, or what the store lacks of them. Returns the id of the parent run."""
    with sweep_lock(directory):
        index = SweepIndex.read(directory)
        started = started_jobs(index)
        experiment = experiment or read_record(started[0])["config"]["tracking"]["experiment"]
        run, origin = MlflowRun(store, experiment, directory), json_digest(index.mlflow_run_id)
        if not run.resume(index.mlflow_run_id, origin):
            run.create(index.name, {ORIGIN_TAG: origin})
        names = run_list_names([job.name for job in index.jobs])
        name_of = {job.directory: name for job, name in zip(index.jobs, names, strict=True)}
        run_ids = {job: upload_run(job, store, experiment, run.run_id, name_of[job]) for job in started}
        if not run.was_complete:
            parent = ParentRun.of_sweep(run, index)
            finished = [run_ids[job] for job in started if Summary.read(job).status == "finished"]
            conclude_sweep(parent, directory, finished, summarise)
            if parent.has_failed(run):
                raise UserError("The sweep's own run could not be completed. Mend the cause, and upload it again.")
        return run.run_id


def started_jobs(index: SweepIndex) -> list[Path]:
    started = [job.directory for job in index.jobs if not job.error and (job.directory / RECORD_FILE).is_file()]
    if not started:
        raise UserError("None of this sweep's jobs has started, so there is nothing to upload.")
    return started
