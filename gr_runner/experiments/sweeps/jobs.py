"""One job of a sweep.

The sweep hands a job to a worker through `job.json` in the job's folder. The worker deletes that file when the job has
ended, well or badly. So a job is pending while the file exists, also after its worker was killed.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from gr_runner.config.job import JobConfig
from gr_runner.experiments.runs.plan import Plan
from gr_runner.experiments.runs.sharing import preparation_key
from gr_runner.storage.layout import LOG_FILE, RunFolder
from gr_runner.storage.summary import FORMAT_VERSION, Summary
from gr_runner.tools.files import write_json

JOB_FILE = "job.json"

_FILES_POLLED_PER_SECOND = 200


@dataclass
class SweepJob:
    number: int
    name: str
    directory: Path
    config: JobConfig | None = None
    overrides: list[str] = field(default_factory=list)
    missing_models: dict[str, str] = field(default_factory=dict)
    """The label of each model that the job needs and the cache lacks, by key."""
    actor_keys: list[str] = field(default_factory=list)
    cached_models: int = 0
    preparation: str | None = None
    """Jobs with the same key here can share a prepared recognizer, if one process runs them in a row."""
    skipped: bool = False
    """Whether it has finished before, under `skip_finished`. Then `directory` is that earlier run's."""
    error: str | None = None
    """Why it could not start."""
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, number: int, name: str, directory: Path, plan: Plan) -> "SweepJob":
        if finished_in := plan.finished_in():
            return cls(number, name, finished_in, plan.job, skipped=True, warnings=plan.warnings)
        job = cls(number, name, directory, plan.job, actor_keys=plan.actor_keys, warnings=plan.warnings)
        job.preparation = preparation_key(plan, plan.recognition) if plan.recognition else None
        for spec in plan.all_specs():
            if plan.cache.has(spec.key):
                job.cached_models += 1
            else:
                job.missing_models[spec.key] = f"{spec.label}, seed {spec.learning.train.seed}"
        return job

    def next_models(self, is_trained: Callable[[str], bool]) -> list[str]:
        """The keys of the untrained models that the job needs first: its actor's, and after those its recognizer's."""
        untrained = [key for key in self.missing_models if not is_trained(key)]
        return [key for key in untrained if key in self.actor_keys] or untrained

    def clear_folder(self) -> None:
        """Moves an earlier sweep's results aside, so that they cannot pass for this job's if it never runs."""
        if self.directory.is_dir():
            folder, log = RunFolder(self.directory), self.directory / LOG_FILE
            with folder.lock():
                if (aside := folder.set_aside()) and log.is_file():
                    log.rename(aside / LOG_FILE)
                log.unlink(missing_ok=True)

    def enqueue(self, parent_run_id: str, mlflow_name: str) -> None:
        assert self.config is not None
        self.directory.mkdir(parents=True, exist_ok=True)
        stated = {kind: sorted(keys) for kind, keys in vars(self.config.stated).items()}
        request = {"job": {**vars(self.config), "stated": stated}, "name": self.name}
        request |= {"parent_run_id": parent_run_id, "mlflow_name": mlflow_name}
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


def seconds_between_polls(jobs: int) -> float:
    """The pause between two looks at the folders of this many jobs. The disk may be a slow one on the network."""
    return 1 + jobs / _FILES_POLLED_PER_SECOND
