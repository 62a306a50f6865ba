"""A sweep: every job is checked first, one MLflow run is their parent, and a report ends it."""

import os
import shlex
from pathlib import Path
from typing import cast

from hydra.core.config_loader import ConfigLoader
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf
from tqdm import tqdm

from gr_runner.agents.training import distributed
from gr_runner.config.composer import Composer
from gr_runner.config.compositions import overrides_of
from gr_runner.config.hydra_internals import Callbacks, separate_hydra
from gr_runner.config.overrides import GROUPS, key_of
from gr_runner.config.schema import RunSettings
from gr_runner.envs.inspection import close_inspection_envs, shared_inspection_envs
from gr_runner.errors import ConfigError, Killed, UserError, describe
from gr_runner.experiments.printing import print_mlflow_hint, short_path
from gr_runner.experiments.runs.checks.typed_keys import TypedKeys
from gr_runner.experiments.runs.plan import Plan, job_config
from gr_runner.experiments.runs.process import sigterm_raises
from gr_runner.experiments.sweeps.grid import expand, job_name, swept_keys
from gr_runner.experiments.sweeps.jobs import SweepJob
from gr_runner.experiments.sweeps.launching import Launching, apply_presets, launcher_name
from gr_runner.experiments.sweeps.listing import outcome_of, print_dry_run, print_outcome
from gr_runner.experiments.sweeps.parent import Parent, sweep_lock
from gr_runner.report.files import require_replaceable_report
from gr_runner.storage.finished import config_digest
from gr_runner.storage.reuse import require_free_for_sweep
from gr_runner.storage.summary import Summary
from gr_runner.storage.sweep_index import ListedJob, SweepIndex
from gr_runner.storage.tracking.mlflow_run import MlflowRun
from gr_runner.storage.tracking.store import Store
from gr_runner.tools import console
from gr_runner.tools.files import require_writable
from gr_runner.tools.secrets import masked
from gr_runner.tools.space import writing_to

_SECTIONS_OF_CLASSES = tuple(f"{section}." for section in (*GROUPS, "assume.noise", "observe.own_modes"))


@separate_hydra()
def run_sweep(composer: Composer, config: DictConfig) -> bool:
    """Checks the jobs, runs them and prints the outcome. Returns whether every job finished."""
    if distributed.process_count() > 1:
        raise ConfigError(
            "torchrun trains one agent over several processes. For a sweep, use hydra/launcher=joblib instead."
        )
    try:
        with shared_inspection_envs():
            sweep = Sweep(composer, config)
            if sweep.dry_run:
                print_dry_run(sweep.jobs)
                return not any(job.error for job in sweep.jobs)
            run_id = sweep.execute()
    finally:
        close_inspection_envs()
    failures = print_outcome(sweep.jobs)
    console.say(f"\nSweep:   {short_path(sweep.directory)}")
    if (page := sweep.directory / "report" / "report.html").is_file():
        console.say(f"Report:  {short_path(page)}")
    print_mlflow_hint(sweep.store, run_id)
    return not failures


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
        self._typed_keys = TypedKeys()
        self.jobs = self._checked_jobs(grid)
        if self._first_plan is None:
            raise ConfigError("\n".join(list(dict.fromkeys(str(job.error) for job in self.jobs))[:3]))
        require_free_for_sweep(self.directory, [job.directory for job in self.jobs if not job.error])
        require_replaceable_report(self.directory)
        self._typed_keys.warn()
        self.store, self._settings = self._first_plan.store, self._first_plan.settings
        self.dry_run = self._settings.dry_run
        if launcher_name(config) == "SlurmLauncher" and self.store.database is not None and not self.dry_run:
            raise ConfigError(
                "hydra/launcher=submitit_slurm cannot use the SQLite store: SQLite is unsafe across nodes. "
                "Start `mlflow server` where every node can reach it, and set tracking.uri=http://HOST:PORT."
            )

    def _checked_jobs(self, grid: list[list[str]]) -> list[SweepJob]:
        jobs = []
        with tqdm(grid, "Checking", leave=False, disable=None) as progress:
            for number, overrides in enumerate(progress):
                jobs.append(job := self._checked_job(number, overrides))
                if job.error and _is_unknown_to_every_job(job.error, overrides):
                    raise ConfigError(job.error)
                if job.error:  # A mistake that thousands of jobs share can then be seen before all are checked.
                    progress.set_postfix_str(job.error.splitlines()[0], refresh=False)
        return jobs

    def _checked_job(self, number: int, overrides: list[str]) -> SweepJob:
        name = job_name(overrides, self._swept)
        directory = self.directory / str(number)
        try:
            config = self._composer.compose([*overrides_of(self._config, "hydra"), *overrides])
            config.hydra.job.num = config.hydra.job.id = number
            directory = self.directory / str(config.hydra.sweep.subdir)
            plan = Plan(job_config(self._composer, config))
            plan.check_directory(self.directory, "hydra.sweep.dir")
        except UserError as error:
            return SweepJob(number, name, directory, error=masked(str(error)))
        self._first_plan = self._first_plan or plan
        self._typed_keys.add(plan)
        if (plan.store, plan.settings.tracking.experiment) != (
            self._first_plan.store,
            self._first_plan.settings.tracking.experiment,
        ):
            raise ConfigError(
                "The jobs of a sweep share one output_root, tracking.uri and tracking.experiment. Do not sweep them."
            )
        earlier = plan.finished_in()
        job = SweepJob.of(number, plan, name or plan.name, earlier or directory, skipped=earlier is not None)
        job.overrides = overrides
        return job

    def execute(self) -> str:
        """Returns the id of the parent run."""
        require_writable(self._settings.output_root, "output_root")
        require_writable(self.directory, "hydra.sweep.dir")
        with sweep_lock(self.directory), writing_to(self.directory):
            self.store.check()
            to_run = self._jobs_to_run()
            callbacks = Callbacks(self._config)
            callbacks.on_multirun_start(config=self._config, config_name=self._composer.config_name)
            run = MlflowRun(self.store, self._settings.tracking.experiment, self.directory)
            with self.store.explained():
                run.close_dead_runs()  # While their summaries are still in their folders.
            for job in to_run:
                job.clear_folder()
            run.create(self._name, {})
            OmegaConf.save(self._config, self.directory / "multirun.yaml")
            parent = Parent(run, self.directory, self._write_index(run.run_id))
            try:
                with sigterm_raises():
                    self._run(to_run, parent, callbacks)
            except BaseException as error:
                self._close_lost_runs(parent, to_run)
                stopped = isinstance(error, KeyboardInterrupt | Killed)
                parent.tracker.close(*(("killed", None) if stopped else ("failed", masked(describe(error)))))
                raise
            self._close_lost_runs(parent, to_run)
            parent.close(sum(outcome_of(job).status == "finished" for job in self.jobs))
            callbacks.on_multirun_end(config=self._config, config_name=self._composer.config_name)
        if parent.tracker.has_failed(run) or any(_lacks_upload(outcome_of(job)) for job in self.jobs):
            console.warn(
                f"MLflow lacks part of this sweep. Send it with: gr-runner upload {shlex.quote(str(self.directory))}"
            )
        return run.run_id

    @property
    def _name(self) -> str:
        experiment = self._config.hydra.runtime.choices.get("experiment")
        return self._settings.tracking.run_name or f"sweep: {experiment or ', '.join(self._swept) or self.jobs[0].name}"

    def _run(self, jobs: list[SweepJob], parent: Parent, callbacks: Callbacks) -> None:
        for job in jobs:
            job.order(parent.run.run_id)
        context = HydraContext(cast(ConfigLoader, self._composer.compositions()), callbacks)
        Launching(self._config, context, self.directory).run(jobs)
        self._write_index(parent.run.run_id)
        finished = [summary for summary in map(outcome_of, self.jobs) if summary.status == "finished"]
        if finished:
            parent.report([summary.mlflow_run_id for summary in finished if summary.mlflow_run_id])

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

    def _write_index(self, parent_run_id: str) -> SweepIndex:
        jobs = [
            ListedJob(job.name, job.directory, job.error, config_digest(job.config.values) if job.config else None)
            for job in self.jobs
        ]
        index = SweepIndex(jobs, parent_run_id, self._name, self._swept)
        index.write(self.directory)
        return index

    def _close_lost_runs(self, parent: Parent, jobs: list[SweepJob]) -> None:
        parent.tracker.attempt(parent.run, parent.run.close_dead_runs)
        for summary in map(outcome_of, jobs):
            if summary.status == "killed" and summary.mlflow_run_id and not parent.tracker.has_failed(parent.run):
                parent.run.close_other(summary.mlflow_run_id)


def _is_unknown_to_every_job(error: str, overrides: list[str]) -> bool:
    """All jobs are given the same keys, and outside the sections that a class defines, all know the same keys."""
    keys = [key for key in map(key_of, overrides) if error.startswith(f"Unknown key '{key}'")]
    return any(not key.startswith(_SECTIONS_OF_CLASSES) for key in keys)


def _lacks_upload(summary: Summary) -> bool:
    return summary.status == "finished" and summary.upload == "incomplete"
