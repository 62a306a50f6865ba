"""A sweep: every job is checked first, one MLflow run is their parent, and a report ends it."""

import json
import os
import random
from pathlib import Path

from hydra._internal.callbacks import Callbacks
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf
from tqdm import tqdm

from gr_runner.config.composer import Composer
from gr_runner.config.schema import RunSettings
from gr_runner.errors import ConfigError, UserError, describe
from gr_runner.records.summary import FORMAT_VERSION, SWEEP_FILE
from gr_runner.runner.plan import Plan, job_config
from gr_runner.runner.process import sigterm_raises
from gr_runner.sweep.grid import expand, job_name, swept_keys
from gr_runner.sweep.jobs import SweepJob
from gr_runner.sweep.launching import Launching, apply_presets, launcher_name
from gr_runner.sweep.listing import outcome_of
from gr_runner.tools import console
from gr_runner.tools.files import require_writable, write_json
from gr_runner.tracking.store import Store, close_dead_runs
from gr_runner.tracking.tracker import MlflowRun, Tracker

_SMALL_GRID = 12
_SAMPLED_JOBS = 2
_MAX_COMPARED = 50


class Sweep:
    store: Store
    dry_run: bool
    _settings: RunSettings

    def __init__(self, composer: Composer, config: DictConfig) -> None:
        if not config.hydra.sweeper._target_.endswith(".BasicSweeper"):
            raise ConfigError(
                "hydra/sweeper: only the basic sweeper is supported. List the values, as in key=a,b or range(1,5)."
            )
        self._composer, self._config = composer, config
        self.directory = Path(os.path.abspath(os.path.expanduser(config.hydra.sweep.dir)))
        config.hydra.mode, config.hydra.sweep.dir = RunMode.MULTIRUN, str(self.directory)
        apply_presets(config)
        grid = expand(composer, config)
        self._swept = swept_keys(grid)
        self._first_plan: Plan | None = None
        self._refuse_if_hopeless(grid)
        self.jobs = [
            self._checked_job(*job) for job in tqdm(list(enumerate(grid)), "Checking", leave=False, disable=None)
        ]
        if self._first_plan is None:
            raise ConfigError("\n".join(list(dict.fromkeys(str(job.error) for job in self.jobs))[:3]))
        self.store, self._settings = self._first_plan.store, self._first_plan.settings
        self.dry_run = self._settings.dry_run
        if launcher_name(config) == "SlurmLauncher" and self.store.database is not None and not self.dry_run:
            raise ConfigError(
                "hydra/launcher=submitit_slurm cannot use the SQLite store: SQLite is unsafe across nodes. "
                "Start `mlflow server` where every node can reach it, and set tracking.uri=http://HOST:PORT."
            )

    def _refuse_if_hopeless(self, grid: list[list[str]]) -> None:
        """A mistake that jobs from all over a large grid share is not worth finding thousands of times."""
        if len(grid) <= _SMALL_GRID:
            return
        errors = set()
        for number in (0, len(grid) - 1, *random.Random(0).sample(range(len(grid)), _SAMPLED_JOBS)):
            errors.add(self._checked_job(number, grid[number]).error)
            if None in errors or len(errors) > 1:
                return
        raise ConfigError(str(errors.pop()))

    def _checked_job(self, number: int, overrides: list[str]) -> SweepJob:
        name = job_name(overrides, self._swept)
        directory = self.directory / str(number)
        try:
            config = self._composer.compose([*self._config.hydra.overrides.hydra, *overrides])
            config.hydra.job.num = config.hydra.job.id = number
            directory = self.directory / str(config.hydra.sweep.subdir)
            plan = Plan(job_config(self._composer, config))
            plan.check_directory(self.directory, "hydra.sweep.dir")
        except UserError as error:
            return SweepJob(number, name, directory, error=str(error))
        self._first_plan = self._first_plan or plan
        if (plan.store, plan.settings.tracking.experiment) != (
            self._first_plan.store,
            self._first_plan.settings.tracking.experiment,
        ):
            raise ConfigError(
                "The jobs of a sweep share one output_root, tracking.uri and tracking.experiment. Do not sweep them."
            )
        earlier = plan.finished_index().find() if plan.settings.skip_finished else None
        job = SweepJob.of(number, plan, name or plan.name, earlier or directory, skipped=earlier is not None)
        job.overrides = overrides
        return job

    def execute(self) -> str:
        """Returns the id of the parent run."""
        require_writable(self._settings.output_root, "output_root")
        require_writable(self.directory, "hydra.sweep.dir")
        self.store.check()
        to_run = self._jobs_to_run()
        callbacks = Callbacks(self._config)
        callbacks.on_multirun_start(config=self._config, config_name=self._composer.config_name)
        OmegaConf.save(self._config, self.directory / "multirun.yaml")

        experiment = self._config.hydra.runtime.choices.get("experiment")
        name = self._settings.tracking.run_name or f"sweep: {experiment or ', '.join(self._swept) or self.jobs[0].name}"
        parent, tracker = (
            MlflowRun(self.store, self._settings.tracking.experiment, name, self.directory, {}),
            Tracker(console.warn),
        )
        tracker.add(parent)
        tracker.log_config({"jobs": len(self.jobs), "swept": ", ".join(self._swept)})
        self._write_index(parent.run_id)
        status, error = "killed", None
        try:
            with sigterm_raises():
                for job in to_run:
                    job.order(parent.run_id)
                Launching(self._config, HydraContext(self._composer.loader(), callbacks), self.directory).run(to_run)
                self._write_index(parent.run_id)
                self._conclude(parent, tracker)
            failed = sum(outcome_of(job).status != "finished" for job in self.jobs)
            status, error = (
                ("failed", f"{failed} of {len(self.jobs)} jobs did not finish.") if failed else ("finished", None)
            )
        except Exception as unexpected:
            status, error = "failed", describe(unexpected)
            raise
        finally:
            self._close_lost_runs(parent, to_run)
            tracker.close(status, error)
        callbacks.on_multirun_end(config=self._config, config_name=self._composer.config_name)
        return parent.run_id

    def _jobs_to_run(self) -> list[SweepJob]:
        for job in (job for job in self.jobs if job.error):
            console.warn(f"Job {job.number} ({job.name}) is refused, and the others go on: {job.error}")
        to_run = [job for job in self.jobs if not job.error and not job.skipped]
        taken = {job.directory for job in self.jobs if job.skipped}
        for job in to_run:
            while job.directory in taken:  # A named sweep folder that is used again, with the jobs in another order.
                job.directory = job.directory.with_name(f"{job.directory.name}_{job.number}")
            taken.add(job.directory)
        models = {key for job in to_run for key in job.missing_models}
        skipped = sum(job.skipped for job in self.jobs)
        console.say(f"Sweep: {len(to_run)} jobs to run, {skipped} finished already, {len(models)} models to train.")
        return to_run

    def _write_index(self, parent_run_id: str) -> None:
        jobs = [
            {"name": m.name, "directory": os.path.relpath(m.directory, self.directory), "error": m.error}
            for m in self.jobs
        ]
        write_json(
            self.directory / SWEEP_FILE,
            {"format_version": FORMAT_VERSION, "mlflow_run_id": parent_run_id, "jobs": jobs},
        )

    def _close_lost_runs(self, parent: MlflowRun, jobs: list[SweepJob]) -> None:
        try:
            close_dead_runs(parent.client, parent.experiment_id)
        except Exception:
            return  # The tracker reports a store that is down.
        for summary in map(outcome_of, jobs):
            if summary.status == "killed" and summary.mlflow_run_id:
                parent.close_other(summary.mlflow_run_id)

    def _conclude(self, parent: MlflowRun, tracker: Tracker) -> None:
        from gr_runner.report.page import write_report

        # Last first: those mostly had cached models, so their first metric is a result and not a training curve.
        outcomes = map(outcome_of, reversed(self.jobs))
        run_ids = [s.mlflow_run_id for s in outcomes if s.status == "finished" and s.mlflow_run_id]
        if not run_ids:
            return
        report = write_report([self.directory], self.directory / "report")
        console.say(f"\n{report.text}")
        tracker.log_scalars(report.metrics)
        tracker.log_files(self.directory / "report", "report")
        tracker.log_files(self.directory / SWEEP_FILE)
        query = f"runs={json.dumps(run_ids[:_MAX_COMPARED])}&experiments={json.dumps([parent.experiment_id])}"
        link = "#/compare-runs?" + query.replace(" ", "").replace('"', "%22").replace("[", "%5B").replace("]", "%5D")
        parent.describe(
            f"[Compare the jobs side by side]({link}). The report is under Artifacts.\n\n```\n{report.text}\n```"
        )
