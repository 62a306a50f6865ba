"""A sweep's own run in MLflow, which its jobs are nested in, and the report that it holds."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from gr_runner.errors import UserError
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


def sweep_lock(directory: Path) -> AbstractContextManager[None]:
    return sole_use(
        directory / ".sweep.lock", f"Another sweep is running in {directory}. Give each its own hydra.sweep.dir."
    )


class ParentRun:
    """An MLflow run that has been created or resumed, as the parent of a sweep's jobs."""

    def __init__(self, run: MlflowRun, directory: Path, index: SweepIndex) -> None:
        self.run, self._directory, self._index = run, directory, index
        self.tracker = Tracker(console.warn)
        self.tracker.add(run)
        self.tracker.log_config({"jobs": len(index.jobs), "swept": ", ".join(index.swept)})

    def conclude(self, run_ids: Sequence[str], summarise: Summarise) -> None:
        """Logs the sweep's summary and its list of jobs. `run_ids` are those of the finished jobs."""
        summarise(self._directory, self.tracker)
        (ids_file := self._directory / RUN_IDS_FILE).parent.mkdir(exist_ok=True)
        ids_file.write_text("\n".join([*run_ids, ""]), encoding="utf-8")
        self.tracker.log_file(ids_file, SWEEP_REPORT_FOLDER)
        self.tracker.log_file(self._directory / SWEEP_FILE)

    def close(self, finished_jobs: int) -> None:
        failed, jobs = len(self._index.jobs) - finished_jobs, len(self._index.jobs)
        self.tracker.close(*(("failed", f"{failed} of {jobs} jobs did not finish.") if failed else ("finished", None)))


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
            parent = ParentRun(run, directory, index)
            finished = [job for job in started if Summary.read(job).status == "finished"]
            if finished:
                parent.conclude([run_ids[job] for job in finished], summarise)
            parent.close(len(finished))
            if parent.tracker.has_failed(run):
                raise UserError("The sweep's own run could not be completed. Mend the cause, and upload it again.")
        return run.run_id


def started_jobs(index: SweepIndex) -> list[Path]:
    started = [job.directory for job in index.jobs if not job.error and (job.directory / RECORD_FILE).is_file()]
    if not started:
        raise UserError("None of this sweep's jobs has started, so there is nothing to upload.")
    return started
