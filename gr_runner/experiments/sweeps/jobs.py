"""One job of a sweep, and the function that a launcher's worker calls to run it.

The sweep hands a job to a worker through `job.json` in the job's folder. The worker deletes that file when the job has
ended, well or badly. So a job is pending while the file exists, also after its worker was killed.
"""

import contextlib
import os
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from gr_runner.config.job import JobConfig
from gr_runner.config.stated_keys import StatedKeys
from gr_runner.envs.inspection import shared_inspection_envs
from gr_runner.errors import describe
from gr_runner.experiments.runs.job import Job, write_traceback
from gr_runner.experiments.runs.plan import Plan, make_plan
from gr_runner.experiments.runs.sharing import SharedRecordings
from gr_runner.storage.layout import LOG_FILE, RunFolder
from gr_runner.storage.summary import FORMAT_VERSION, Summary
from gr_runner.tools import console
from gr_runner.tools.files import read_versioned_json, write_json
from gr_runner.tools.secrets import masked

JOB_FILE = "job.json"

_VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"
_ALLOWED_WORKER_GROWTH = 1_500_000_000  # In bytes.


@dataclass
class SweepJob:
    number: int
    name: str
    directory: Path
    config: JobConfig | None = None
    overrides: list[str] = field(default_factory=list)
    missing_models: dict[str, str] = field(default_factory=dict)
    """The label of each model that the job needs and the cache lacks, by key."""
    cached_models: int = 0
    skipped: bool = False
    """Whether it has finished before, under `skip_finished`. Then `directory` is that earlier run's."""
    error: str | None = None
    """Why it could not start."""
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, number: int, name: str, directory: Path, plan: Plan) -> "SweepJob":
        if finished_in := plan.finished_in():
            return cls(number, name, finished_in, plan.job, skipped=True, warnings=plan.warnings)
        job = cls(number, name, directory, plan.job, warnings=plan.warnings)
        for spec in plan.all_specs():
            if plan.cache.has(spec.key):
                job.cached_models += 1
            else:
                job.missing_models[spec.key] = f"{spec.label}, seed {spec.learning.train.seed}"
        return job

    def clear_folder(self) -> None:
        """Moves an earlier sweep's results aside, so that they cannot pass for this job's if it never runs."""
        if self.directory.is_dir():
            folder, log = RunFolder(self.directory), self.directory / LOG_FILE
            with folder.lock():
                if (aside := folder.set_aside()) and log.is_file():
                    log.rename(aside / LOG_FILE)
                log.unlink(missing_ok=True)

    def enqueue(self, parent_run_id: str) -> None:
        assert self.config is not None
        self.directory.mkdir(parents=True, exist_ok=True)
        stated = {kind: sorted(keys) for kind, keys in vars(self.config.stated).items()}
        request = {"job": {**vars(self.config), "stated": stated}, "name": self.name, "parent_run_id": parent_run_id}
        write_json(self.directory / JOB_FILE, {"format_version": FORMAT_VERSION, **request})

    def is_pending(self) -> bool:
        return (self.directory / JOB_FILE).is_file()

    def withdraw(self) -> None:
        (self.directory / JOB_FILE).unlink(missing_ok=True)

    def summary(self) -> Summary:
        """How it ended. A job that never ran has no summary file, and gets one that says why."""
        if self.error:
            return Summary("failed", self.error)
        return Summary.read_if_any(self.directory) or Summary("killed", "It never started.")


@dataclass(frozen=True)
class Worker:
    """The task function that a Hydra launcher calls for each job."""

    shared: SharedRecordings
    logs_to_file: bool
    restores_gpus: bool
    """`submitit_local` hides every GPU unless some were asked for. Its jobs should see those that the sweep sees."""
    gpus_of_sweep: str | None = field(default_factory=lambda: os.environ.get(_VISIBLE_GPUS))

    def __call__(self, config: DictConfig) -> None:
        if self.restores_gpus and os.environ.get(_VISIBLE_GPUS) == "":
            del os.environ[_VISIBLE_GPUS]
            if self.gpus_of_sweep is not None:
                os.environ[_VISIBLE_GPUS] = self.gpus_of_sweep
        # joblib replaces a worker that grows by 300 MB after its first job, as it does by importing torch.
        if executor := sys.modules.get("joblib.externals.loky.process_executor"):
            vars(executor)["_MAX_MEMORY_LEAK_SIZE"] = _ALLOWED_WORKER_GROWTH
        directory = Path(HydraConfig.get().runtime.output_dir)
        log = console.diverted(directory / LOG_FILE) if self.logs_to_file else contextlib.nullcontext()
        with shared_inspection_envs(), log:
            self._run(directory)

    def _run(self, directory: Path) -> None:
        started, request = time.perf_counter(), read_versioned_json(directory / JOB_FILE, FORMAT_VERSION)
        job = None
        try:
            stated = StatedKeys(**{kind: set(keys) for kind, keys in request["job"].pop("stated").items()})
            plan = make_plan(JobConfig(**request["job"], stated=stated))
            job = Job(plan, RunFolder(directory), request["name"], request["parent_run_id"], started, self.shared)
            job.execute()
        except (Exception, SystemExit) as error:  # With sys.exit, one job would end all the others.
            if job is not None and job.summary.status == "killed":
                raise
            if job is None or job.summary.status != "failed":  # The job has not recorded this failure itself.
                Summary("failed", masked(describe(error)), request["name"]).write(directory)
                write_traceback(directory)
        (directory / JOB_FILE).unlink()
