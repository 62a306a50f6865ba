"""One job of a sweep, as the parent and the workers know it."""

import contextlib
import dataclasses
import json
import os
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from gr_runner.agents.cache import ModelCache
from gr_runner.config.job import JobConfig
from gr_runner.envs.inspection import shared_inspection_envs
from gr_runner.errors import describe
from gr_runner.experiments.runs.job import Job, write_traceback
from gr_runner.experiments.runs.plan import Plan
from gr_runner.experiments.runs.sharing import Recordings
from gr_runner.storage.layout import LOG_FILE, RunFolder
from gr_runner.storage.summary import FORMAT_VERSION, Summary
from gr_runner.tools import console
from gr_runner.tools.files import json_digest, read_versioned_json, write_json
from gr_runner.tools.secrets import masked

ORDER_FILE = "job.json"

_VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"
_WORKERS_MOST_GROWTH = 1_500_000_000  # Bytes.


@dataclass
class SweepJob:
    number: int
    name: str
    directory: Path
    config: JobConfig | None = None
    overrides: list[str] = field(default_factory=list)
    missing_models: dict[str, str] = field(default_factory=dict)
    """The label of each model that it needs and the cache lacks, by key."""
    cached_models: int = 0
    skipped: bool = False
    error: str | None = None
    """Why it could not start."""
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, number: int, plan: Plan, name: str, directory: Path, skipped: bool) -> "SweepJob":
        specs = plan.all_specs()
        missing = {
            spec.key: f"{spec.label}, seed {spec.learning.train.seed}" for spec in specs if not plan.cache.has(spec.key)
        }
        return cls(
            number,
            name,
            directory,
            plan.job,
            [],
            {} if skipped else missing,
            len(specs) - len(missing),
            skipped,
            warnings=plan.warnings,
        )

    def is_ordered(self) -> bool:
        return (self.directory / ORDER_FILE).is_file()

    def withdraw(self) -> None:
        (self.directory / ORDER_FILE).unlink(missing_ok=True)

    def clear_folder(self) -> None:
        """Before the sweep starts. Should this job never run, an earlier sweep's results must not pass for its own."""
        if self.directory.is_dir():
            with RunFolder(self.directory).lock():
                aside = RunFolder(self.directory).set_aside()
                if aside is not None and (self.directory / LOG_FILE).is_file():
                    (self.directory / LOG_FILE).rename(aside / LOG_FILE)
                (self.directory / LOG_FILE).unlink(missing_ok=True)

    def order(self, parent_run_id: str) -> None:
        """The file stays until the job has ended, well or badly. A job that dies leaves it, and so can be retried."""
        assert self.config is not None
        self.directory.mkdir(parents=True, exist_ok=True)
        order = {"job": dataclasses.asdict(self.config), "name": self.name, "parent_run_id": parent_run_id}
        write_json(self.directory / ORDER_FILE, {"format_version": FORMAT_VERSION, **order})


@dataclass(frozen=True)
class Worker:
    """The task function that a launcher calls.

    A job whose models another worker is training is set aside, so that this worker can go on to other jobs. After
    each job, a worker takes up those set aside whose models are ready.
    """

    waiting_room: Path
    recordings: Recordings
    defers: bool
    is_quiet: bool
    """Whether what a job says goes to its log file and not to the terminal."""
    restores_gpus: bool
    """`submitit_local` hides every GPU unless some were asked for. Its jobs are to see those that the sweep sees."""
    sweeps_gpus: str | None = field(default_factory=lambda: os.environ.get(_VISIBLE_GPUS))

    def __call__(self, config: DictConfig) -> None:
        if self.restores_gpus and os.environ.get(_VISIBLE_GPUS) == "":
            del os.environ[_VISIBLE_GPUS]
            os.environ.update({} if self.sweeps_gpus is None else {_VISIBLE_GPUS: self.sweeps_gpus})
        _allow_worker_to_grow()
        with shared_inspection_envs():
            self._take(Path(HydraConfig.get().runtime.output_dir))
            while directory := self._claim_ready():
                self._take(directory)

    def _take(self, directory: Path) -> None:
        with console.diverted(directory / LOG_FILE) if self.is_quiet else contextlib.nullcontext():
            has_ended = self._attempt(directory)
        if has_ended:
            (directory / ORDER_FILE).unlink()

    def _attempt(self, directory: Path) -> bool:
        """False if the job was set aside."""
        started, order = time.perf_counter(), read_versioned_json(directory / ORDER_FILE, FORMAT_VERSION)
        job = None
        try:
            plan = Plan(JobConfig(**order["job"]))
            if self.defers and (awaited := _awaited_models(plan)):
                note = {"directory": str(directory), "output_root": str(plan.settings.output_root), "keys": awaited}
                write_json(self.waiting_room / f"{json_digest(note)}.json", note)
                return False
            job = Job(plan, RunFolder(directory), order["name"], order["parent_run_id"], started, self.recordings)
            job.execute()
        except (Exception, SystemExit) as error:  # With sys.exit, one job would end all the others.
            if job is not None and job.summary.status == "killed":
                raise
            if job is None or job.summary.status != "failed":
                Summary("failed", masked(describe(error)), order["name"]).write(directory)
                write_traceback(directory)
        return True

    def _claim_ready(self) -> Path | None:
        for path in sorted(self.waiting_room.glob("[!.]*.json")):
            with contextlib.suppress(FileNotFoundError):
                note = json.loads(path.read_text(encoding="utf-8"))
                if not any(map(ModelCache(Path(note["output_root"])).is_being_built, note["keys"])):
                    path.unlink()  # Only one worker's unlink succeeds.
                    return Path(note["directory"])
        return None


def _allow_worker_to_grow() -> None:
    """joblib replaces a worker that grows by 300 MB after its first job. Importing torch does that, and takes long."""
    if executor := sys.modules.get("joblib.externals.loky.process_executor"):
        vars(executor)["_MAX_MEMORY_LEAK_SIZE"] = _WORKERS_MOST_GROWTH


def _awaited_models(plan: Plan) -> list[str]:
    """Those in training elsewhere, if the job would have nothing to do but wait for them. Its actor's come first."""
    missing = [spec.key for spec in plan.all_specs() if not plan.cache.has(spec.key)]
    needed_next = [key for key in missing if key in plan.actor_keys] or missing
    return needed_next if all(map(plan.cache.is_being_built, needed_next)) else []
