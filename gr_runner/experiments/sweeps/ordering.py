"""The order in which a sweep's jobs run, so that no worker waits for a model while it could run another job."""

import contextlib
import dataclasses
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from filelock import FileLock, Timeout

from gr_runner.agents.store.model_store import ModelStore
from gr_runner.experiments.sweeps.jobs import SweepJob, seconds_between_polls
from gr_runner.tools.files import is_locked


def in_waves(jobs: Sequence[SweepJob]) -> list[list[SweepJob]]:
    """Groups the jobs so that none starts by waiting for a model from its own wave. Those that train go first."""
    waves, trained = [], set[str]()
    while jobs:
        trainers, others, later = [], [], []
        in_training: set[str] = set()
        for job in jobs:
            if not (needed := job.next_models(trained.__contains__)):
                others.append(job)
            elif in_training.issuperset(needed):
                later.append(job)
            else:
                trainers.append(job)
                in_training.update(job.missing_models)
        waves.append(trainers + others)
        jobs, trained = later, trained | in_training
    return waves


def by_preparation(jobs: Sequence[SweepJob]) -> list[list[SweepJob]]:
    """Groups the jobs that can share a prepared recognizer. Each group takes the place of its first job."""
    groups: dict[str | int, list[SweepJob]] = {}
    for job in jobs:
        groups.setdefault(job.preparation or job.number, []).append(job)
    return list(groups.values())


class JobQueue:
    """The jobs of one launch. A worker whose own job would only wait for a model runs others of them meanwhile.

    A worker that has prepared a recognizer goes on with the jobs that can share it.
    """

    def __init__(self, jobs: Sequence[SweepJob], output_root: Path, claims_folder: Path) -> None:
        # The launcher pickles the queue for every job, so the configs are left out.
        self._jobs = [dataclasses.replace(job, config=None, overrides=[], warnings=[]) for job in jobs]
        self._trainers = {key: job for job in reversed(self._jobs) for key in job.missing_models}
        self._models, self._claims_folder = ModelStore(output_root), claims_folder

    def work_until_taken(self, directory: Path, run: Callable[[Path], None]) -> None:
        """Returns when this worker has run the job in `directory`, or another worker has taken it."""
        own = next(job for job in self._jobs if os.path.abspath(job.directory) == str(directory))
        while own.is_pending() and self._would_wait(own):
            if not (others := [job for job in self._jobs if job is not own and job.is_pending()]):
                break
            if not any(self._run_if_free(job, run) for job in others if not self._would_wait(job)):
                time.sleep(seconds_between_polls(len(self._jobs)))
        self._run_if_free(own, run)

    def _would_wait(self, job: SweepJob) -> bool:
        """Whether other processes train all that the job needs next. Of several models, it can take the free ones."""
        needed = job.next_models(self._models.has)
        if len(needed) == 1 and (trainer := self._trainers[needed[0]]) is not job and trainer.is_pending():
            return True  # That job may still be starting, and so not hold the model's lock yet.
        return bool(needed) and all(is_locked(self._models.lock_file(key)) for key in needed)

    def _run_if_free(self, job: SweepJob, run: Callable[[Path], None]) -> bool:
        """Returns False if another worker is running the job."""
        was_pending = job.is_pending()
        if not self._claim_and_run(job, run):
            return False
        for other in self._jobs if was_pending and job.preparation else ():
            if other.preparation == job.preparation and other.is_pending() and not self._would_wait(other):
                self._claim_and_run(other, run)
        return True

    def _claim_and_run(self, job: SweepJob, run: Callable[[Path], None]) -> bool:
        with contextlib.ExitStack() as claim:
            try:
                claim.enter_context(FileLock(self._claims_folder / f"{job.number}.lock").acquire(blocking=False))
            except Timeout:
                return False
            if job.is_pending():
                run(job.directory)
        return True
