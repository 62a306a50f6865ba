"""The function that a Hydra launcher calls, usually in another process, to run one job of a sweep."""

import contextlib
import os
import pickle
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
from gr_runner.experiments.runs.plan import make_plan
from gr_runner.experiments.runs.sharing import SharedRecordings
from gr_runner.experiments.sweeps.jobs import JOB_FILE
from gr_runner.experiments.sweeps.ordering import JobQueue
from gr_runner.storage.layout import LOG_FILE, RunFolder
from gr_runner.storage.summary import FORMAT_VERSION, Summary
from gr_runner.tools import console
from gr_runner.tools.files import read_versioned_json
from gr_runner.tools.secrets import masked

OBJECTS_FILE = "recognizers.pickle"
"""It lies in a folder that the running sweep has just made under a random name, so it is never a stranger's."""

_VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"
_ALLOWED_WORKER_GROWTH = 1_500_000_000  # In bytes.


@dataclass(frozen=True)
class Worker:
    shared: SharedRecordings
    queue: JobQueue | None
    """The launch's jobs, if the worker may run others while its own would wait for a model."""
    logs_to_file: bool
    restores_gpus: bool
    """`submitit_local` hides every GPU unless some were asked for. Its jobs should see those that the sweep sees."""
    gpus_of_sweep: str | None = field(default_factory=lambda: os.environ.get(_VISIBLE_GPUS))
    is_quiet: bool = field(default_factory=console.is_silenced)

    def __call__(self, config: DictConfig) -> None:
        if self.restores_gpus and os.environ.get(_VISIBLE_GPUS) == "":
            del os.environ[_VISIBLE_GPUS]
            if self.gpus_of_sweep is not None:
                os.environ[_VISIBLE_GPUS] = self.gpus_of_sweep
        # joblib replaces a worker that grows by 300 MB after its first job, as it does by importing torch.
        if executor := sys.modules.get("joblib.externals.loky.process_executor"):
            vars(executor)["_MAX_MEMORY_LEAK_SIZE"] = _ALLOWED_WORKER_GROWTH
        if (objects := self.shared.folder / OBJECTS_FILE).is_file():
            pickle.loads(objects.read_bytes())  # Each registers itself under the name that its jobs' configs hold.
        directory = Path(HydraConfig.get().runtime.output_dir)
        if self.queue:
            self.queue.work_until_taken(directory, self._run_with_log)
        else:
            self._run_with_log(directory)

    def _run_with_log(self, directory: Path) -> None:
        log = console.diverted(directory / LOG_FILE) if self.logs_to_file else contextlib.nullcontext()
        with console.quiet(self.is_quiet), shared_inspection_envs(), log:
            self._run(directory)

    def _run(self, directory: Path) -> None:
        started, request = time.perf_counter(), read_versioned_json(directory / JOB_FILE, FORMAT_VERSION)
        job = None
        try:
            stated = StatedKeys(**{kind: set(keys) for kind, keys in request["job"].pop("stated").items()})
            plan = make_plan(JobConfig(**request["job"], stated=stated))
            job = Job(plan, RunFolder(directory), request["name"], request["parent_run_id"], started, self.shared)
            job.execute(mlflow_name=request["mlflow_name"])
        except (Exception, SystemExit) as error:  # With sys.exit, one job would end all the others.
            if job is not None and job.summary.status == "killed":
                raise
            if job is None or job.summary.status != "failed":  # The job has not recorded this failure itself.
                Summary("failed", masked(describe(error)), request["name"]).write(directory)
                write_traceback(directory)
        (directory / JOB_FILE).unlink()
