"""A sweep: every job is checked first, one MLflow run is their parent, and a report ends it."""

import contextlib
import functools
import shlex
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import cast

from hydra.core.config_loader import ConfigLoader
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf

from gr_runner.agents.training import distributed
from gr_runner.config.composing.composer import Composer
from gr_runner.config.composing.compositions import overrides_of
from gr_runner.config.composing.hydra_internals import Callbacks, separate_hydra
from gr_runner.config.composing.overrides import GROUPS, key_of
from gr_runner.config.job import absolute
from gr_runner.envs.inspection import close_inspection_envs, shared_inspection_envs
from gr_runner.errors import ConfigError, UnfitRecognizerError, UserError
from gr_runner.experiments.inputs.saving import save_sweeps_own_files
from gr_runner.experiments.printing import print_mlflow_hint, short_path
from gr_runner.experiments.resolving import resolve
from gr_runner.experiments.runs.checks.typed_keys import TypedKeys
from gr_runner.experiments.runs.plan import Plan, make_plan
from gr_runner.experiments.sweeps.grid import Grid, JobRequest, grid_of, recognizer_of
from gr_runner.experiments.sweeps.jobs import SweepJob
from gr_runner.experiments.sweeps.launching import Launcher, apply_presets, launcher_name
from gr_runner.experiments.sweeps.listing import print_dry_run, print_failures, print_outcome
from gr_runner.experiments.sweeps.parent import ParentRun, Summarise, conclude_sweep, log_report, sweep_lock
from gr_runner.report.files import SWEEP_REPORT_FOLDER, require_replaceable_report
from gr_runner.storage.layout import require_free_for_sweep
from gr_runner.storage.record import config_digest
from gr_runner.storage.summary import Summary
from gr_runner.storage.sweep_index import BENCHMARK_FILE, SWEEP_FILE, ListedJob, SweepIndex
from gr_runner.storage.tracking.mlflow_run import MlflowRun
from gr_runner.storage.tracking.run_names import run_list_names
from gr_runner.tools import console
from gr_runner.tools.files import require_writable
from gr_runner.tools.progress import Progress, in_notebook
from gr_runner.tools.secrets import masked
from gr_runner.tools.space import writing_to

_SECTIONS_OF_CLASSES = tuple(f"{section}." for section in (*GROUPS, "assume.noise", "observe.own_modes"))


@contextlib.contextmanager
def sweeping() -> Iterator[None]:
    """A `Sweep` is made and executed inside this context."""
    if distributed.process_count() > 1:
        raise ConfigError(
            "torchrun trains one agent over several processes. For a sweep, use hydra/launcher=joblib instead."
        )
    try:
        with separate_hydra(), shared_inspection_envs():
            yield
    finally:
        close_inspection_envs()


def run_sweep(composer: Composer, config: DictConfig) -> "Sweep":
    """Checks the jobs, runs them and prints the outcome."""
    with sweeping():
        sweep = Sweep(composer, config, grid_of(composer, config))
        require_replaceable_report(sweep.directory)
        if all((sweep.directory / name).is_file() for name in (BENCHMARK_FILE, SWEEP_FILE)):
            raise ConfigError(f"{sweep.directory} holds a benchmark's results. Choose another hydra.sweep.dir.")
        if unfit := dict.fromkeys(recognizer_of(request.overrides) for request, _ in sweep.left_out):
            console.say(f"recognizer=all leaves out these where they do not fit: {', '.join(unfit)}.")
        if sweep.settings.dry_run:
            print_dry_run(sweep.jobs)
            return sweep
        run_id = sweep.execute(log_report)
    if not in_notebook():  # There, the returned results display themselves.
        print_outcome(sweep.outcomes)
    print_failures(sweep.failures(), len(sweep.jobs))
    console.say(f"\nSweep:   {short_path(sweep.directory)}")
    if (page := sweep.directory / SWEEP_REPORT_FOLDER / "report.html").is_file():
        console.say(f"Report:  {short_path(page)}")
    print_mlflow_hint(sweep.store, run_id)
    return sweep


class Sweep:
    """Making a sweep plans every job, and runs none. A job that is refused does not stop the others.

    Attributes:
        left_out: The optional jobs whose recognizer does not fit, each with the reason. They are not among `jobs`.
    """

    def __init__(self, composer: Composer, config: DictConfig, grid: Grid, name: str | None = None) -> None:
        if not config.hydra.sweeper._target_.endswith(".BasicSweeper"):
            raise ConfigError(
                "hydra/sweeper: only the basic sweeper is supported. List the values, as in key=a,b or range(1,5)."
            )
        self._composer, self._config = composer, config
        self.directory = Path(absolute(config.hydra.sweep.dir))
        config.hydra.mode, config.hydra.sweep.dir = RunMode.MULTIRUN, str(self.directory)
        apply_presets(config)
        self._swept = grid.swept
        self.jobs: list[SweepJob] = []
        self.left_out: list[tuple[JobRequest, str]] = []
        first = self._plan_jobs(grid.jobs)
        self.store, self.settings = first.store, first.settings
        require_free_for_sweep(self.directory, [job.directory for job in self.jobs if not job.error])
        if launcher_name(config) == "SlurmLauncher" and self.store.database is not None and not self.settings.dry_run:
            raise ConfigError(
                "hydra/launcher=submitit_slurm cannot use the SQLite store: SQLite is unsafe across nodes. "
                "Start `mlflow server` where every node can reach it, and set tracking.uri=http://HOST:PORT."
            )
        experiment = config.hydra.runtime.choices.get("experiment")
        subject = experiment or ", ".join(self._swept) or self.jobs[0].name
        self._name = self.settings.tracking.run_name or name or f"sweep: {subject}"

    def _plan_jobs(self, requests: Sequence[JobRequest]) -> Plan:
        """Fills `jobs`, and returns the plan of the first one that can run."""
        first, typed_keys = None, TypedKeys()
        for request in (progress := Progress(requests, "Checking")):
            number, name, overrides = len(self.jobs), request.name, request.overrides
            directory = self.directory / (request.folder_name or str(number))
            try:
                config = self._composer.compose([*overrides_of(self._config, "hydra"), *overrides])
                config.hydra.job.num = config.hydra.job.id = number
                directory = self.directory / (request.folder_name or str(config.hydra.sweep.subdir))
                plan = make_plan(resolve(self._composer, config))
                plan.check_directory(self.directory, "hydra.sweep.dir")
            except UserError as error:
                if _is_unknown_to_every_job(str(error), overrides):
                    raise
                cause = masked(str(error))
                if request.is_optional and isinstance(error, UnfitRecognizerError):
                    self.left_out.append((request, cause))
                    continue
                self.jobs.append(SweepJob(number, name, directory, error=cause))
                progress.set_postfix_str(cause.splitlines()[0], refresh=False)  # Thousands of jobs may share it.
                continue
            first = first or plan
            if plan.store != first.store or plan.settings.tracking.experiment != first.settings.tracking.experiment:
                raise ConfigError(
                    "The jobs of a sweep share one output_root, tracking.uri and tracking.experiment. Sweep other keys."
                )
            typed_keys.add(plan)
            self.jobs.append(SweepJob.of(number, name or plan.name, directory, plan))
            self.jobs[-1].overrides = overrides
        if first is None:
            causes = [str(job.error) for job in self.jobs] or [cause for _, cause in self.left_out]
            raise ConfigError("\n".join(list(dict.fromkeys(causes))[:3]))
        typed_keys.warn()
        return first

    def execute(self, summarise: Summarise, begin: Callable[[], None] = lambda: None) -> str:
        """Runs the jobs and, if any has finished, calls `summarise`. Returns the id of the parent run.

        `begin` is called before the first job, once the folder is locked and lists this sweep's jobs.
        """
        require_writable(self.settings.output_root, "output_root")
        require_writable(self.directory, "hydra.sweep.dir")
        with sweep_lock(self.directory), writing_to(self.directory):
            self.store.check()
            jobs = self._jobs_to_run()
            callbacks = Callbacks(self._config)
            callbacks.on_multirun_start(config=self._config, config_name=self._composer.config_name)
            parent = self._start_parent(jobs)
            with parent.closed_if_stopped():
                begin()
                self._run(jobs, parent, callbacks)
                save_sweeps_own_files(self.directory)
                finished = [summary for _, summary in self.outcomes if summary.status == "finished"]
                conclude_sweep(parent, self.directory, [summary.mlflow_run_id for summary in finished], summarise)
            callbacks.on_multirun_end(config=self._config, config_name=self._composer.config_name)
        if parent.has_failed(parent.run) or any(summary.upload == "incomplete" for summary in finished):
            console.warn(
                f"MLflow lacks part of this sweep. Send it with: gr-runner upload {shlex.quote(str(self.directory))}"
            )
        return parent.run.run_id

    @functools.cached_property
    def outcomes(self) -> list[tuple[SweepJob, Summary]]:
        """How each job ended, which is read once the jobs have run. In a dry run, only the refused jobs are listed."""
        return [(job, job.summary()) for job in self.jobs if job.error or not self.settings.dry_run]

    def failures(self) -> list[tuple[SweepJob, str]]:
        """Each job that did not finish, with the cause."""
        return [(job, each.error or each.status) for job, each in self.outcomes if each.status != "finished"]

    def _jobs_to_run(self) -> list[SweepJob]:
        for job in self.jobs:
            if job.error:
                console.warn(f"Job {job.number} ({job.name}) is refused, and the others go on: {job.error}")
        to_run = [job for job in self.jobs if not job.error and not job.skipped]
        taken = {job.directory for job in self.jobs if job.skipped}
        for job in to_run:
            while job.directory in taken:  # The sweep's folder is used again, with the jobs in another order.
                job.directory = job.directory.with_name(f"{job.directory.name}_{job.number}")
            taken.add(job.directory)
        models = {key for job in to_run for key in job.missing_models}
        skipped = sum(job.skipped for job in self.jobs)
        console.say(f"Sweep: {len(to_run)} jobs to run, {skipped} finished already, {len(models)} models to train.")
        return to_run

    def _start_parent(self, jobs: list[SweepJob]) -> ParentRun:
        run = MlflowRun(self.store, self.settings.tracking.experiment, self.directory)
        run.create(self._name, {})  # This closes dead runs by their summaries, so the folders are cleared after it.
        for job in jobs:
            job.clear_folder()
        OmegaConf.save(self._config, self.directory / "multirun.yaml")
        return ParentRun.of_sweep(run, self._write_index(run.run_id))

    def _run(self, jobs: list[SweepJob], parent: ParentRun, callbacks: Callbacks) -> None:
        names = run_list_names([job.name for job in self.jobs])
        for job in jobs:
            job.enqueue(parent.run.run_id, names[job.number])
        context = HydraContext(cast(ConfigLoader, self._composer.compositions()), callbacks)
        try:
            Launcher(self._config, context, self.directory, self.settings.output_root).run(jobs, self._composer.objects)
        finally:
            _close_runs_of_dead_jobs(jobs, parent)
        self._write_index(parent.run.run_id)  # Again, since the launcher may have given up some jobs.

    def _write_index(self, parent_run_id: str) -> SweepIndex:
        jobs = [
            ListedJob(job.name, job.directory, job.error, config_digest(job.config.values) if job.config else None)
            for job in self.jobs
        ]
        index = SweepIndex(jobs, parent_run_id, self._name, self._swept)
        index.write(self.directory)
        return index


def _is_unknown_to_every_job(error: str, overrides: list[str]) -> bool:
    """All jobs get the same keys. They also accept the same ones, except where a section's class defines its keys."""
    unknown = [key for key in map(key_of, overrides) if error.startswith(f"Unknown key '{key}'")]
    return any(not key.startswith(_SECTIONS_OF_CLASSES) for key in unknown)


def _close_runs_of_dead_jobs(jobs: list[SweepJob], parent: ParentRun) -> None:
    """`close_dead_runs` knows only this machine's processes. A job that died on another is known by its summary."""
    parent.attempt(parent.run, parent.run.close_dead_runs)
    for job in jobs:
        summary = job.summary()
        if summary.status == "killed" and summary.mlflow_run_id and not parent.has_failed(parent.run):
            parent.run.close_other(summary.mlflow_run_id)
