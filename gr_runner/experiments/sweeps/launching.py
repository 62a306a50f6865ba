"""Getting every job of a sweep to its end through a Hydra launcher, in an order that keeps the workers busy."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from gr_runner.config.composer import BUILT_IN
from gr_runner.config.compositions import overrides_of
from gr_runner.config.overrides import key_of, quoted
from gr_runner.errors import describe
from gr_runner.experiments.runs.sharing import Recordings
from gr_runner.experiments.sweeps.jobs import SweepJob, Worker
from gr_runner.experiments.sweeps.progress import progress_of
from gr_runner.experiments.sweeps.submitted import SubmittedJobs
from gr_runner.storage.summary import DIED, Summary
from gr_runner.tools import console
from gr_runner.tools.processes import guard_descendants

_JOBS_PER_LAUNCH = {
    "BasicLauncher": 10,  # It keeps every job's whole config until it returns.
    "LocalLauncher": os.cpu_count() or 1,  # It starts all that it is given at once.
    "SlurmLauncher": 1000,  # Slurm's default MaxArraySize is 1001.
}
_JOBS_PER_OTHER_LAUNCH = 1000
_LOCAL_WORKERS = ("JoblibLauncher", "LocalLauncher")


def launcher_name(config: DictConfig) -> str:
    return str(config.hydra.launcher._target_).rpartition(".")[2]


def apply_presets(config: DictConfig) -> None:
    """Ours replace the plugin's defaults, and nothing that the user set."""
    launcher, typed = config.hydra.launcher, set(map(key_of, overrides_of(config, "hydra")))
    presets: Any = OmegaConf.load(BUILT_IN / "launcher_presets.yaml")
    for key, value in presets.get(launcher_name(config), {}).items():
        stock = OmegaConf.structured(OmegaConf.get_type(launcher))
        if f"hydra.launcher.{key}" not in typed and launcher[key] == stock[key]:
            launcher[key] = value


def trainers_first(jobs: Sequence[SweepJob]) -> tuple[list[SweepJob], list[SweepJob]]:
    """Jobs that can start now, those that train first; and jobs that would only wait for the models of those."""
    claimed: set[str] = set()
    trainers: list[SweepJob] = []
    ready: list[SweepJob] = []
    followers: list[SweepJob] = []
    for job in jobs:
        missing = set(job.missing_models)
        if not missing:
            ready.append(job)
        elif missing <= claimed:
            followers.append(job)
        else:
            trainers.append(job)
        claimed |= missing
    return trainers + ready, followers


def _next_batch(pending: list[SweepJob], suspects: set[int]) -> list[SweepJob]:
    for job in pending:
        if job.number in suspects:
            return [job]
    return pending


def _summaries(jobs: list[SweepJob]) -> dict[int, Summary | None]:
    return {job.number: Summary.read_if_any(job.directory) for job in jobs}


def _mark_dead(job: SweepJob, summary: Summary | None, cause: str = DIED) -> None:
    if summary and summary.status == "running":
        summary.status, summary.error = "killed", cause
        summary.write(job.directory)


def _give_up(jobs: list[SweepJob], reason: str) -> None:
    for job in jobs:
        job.error = reason
        job.withdraw()


def _overrides(job: SweepJob) -> list[str]:
    """The job's own, and those that make Hydra run it in its folder."""
    parent, name = quoted(str(job.directory.parent)), quoted(job.directory.name)
    return [*job.overrides, f"++hydra.sweep.dir={parent}", f"++hydra.sweep.subdir={name}"]


class Launching:
    def __init__(self, config: DictConfig, context: HydraContext, directory: Path) -> None:
        self._config, self._context, self._directory = config, context, directory
        self._on_slurm = launcher_name(config) == "SlurmLauncher"
        self._waiting_room = directory / ".waiting"
        # Jobs unpickle what they find there, so its name is one that nobody could have filled beforehand.
        self._recordings = Recordings(directory / ".recordings" / uuid.uuid4().hex)
        self._is_quiet = False
        folder = config.hydra.launcher.get("submitit_folder")
        self._submitted = SubmittedJobs(folder, self._on_slurm) if folder else None
        self._restores_gpus = launcher_name(config) == "LocalLauncher" and config.hydra.launcher.gpus_per_node is None

    def run(self, jobs: Sequence[SweepJob]) -> None:
        if launcher_name(self._config) in _LOCAL_WORKERS:
            guard_descendants()
        first, followers = trainers_first(jobs)
        size = _JOBS_PER_LAUNCH.get(launcher_name(self._config), _JOBS_PER_OTHER_LAUNCH)
        # On Slurm a follower would hold its allocation while it waits, so it is submitted afterwards.
        waves = [first, followers] if self._on_slurm else [first + followers]
        self._is_quiet = len(jobs) > 1 or self._submitted is not None
        self._remove_notes()  # A killed sweep's, whose jobs may have run other code.
        try:
            with progress_of(jobs) if self._is_quiet else contextlib.nullcontext():
                for wave in waves:
                    for start in range(0, len(wave), size):
                        self._until_done(wave[start : start + size])
        except BaseException:
            if self._on_slurm:  # Local workers end with this process.
                self._cancel(jobs)
            raise
        self._remove_notes()

    def _cancel(self, jobs: Sequence[SweepJob]) -> None:
        assert self._submitted is not None
        if self._submitted.cancel_on_slurm():
            for job in jobs:
                job.withdraw()  # Should one have been submitted in the very last moment, it finds nothing to do.
                _mark_dead(job, Summary.read_if_any(job.directory), "Cancelled, since the sweep was stopped.")

    def _remove_notes(self) -> None:
        for folder in (self._waiting_room, self._recordings.folder.parent):
            shutil.rmtree(folder, ignore_errors=True)

    def _until_done(self, jobs: list[SweepJob]) -> None:
        """Launch the jobs again and again, until each has ended or is given up.

        A killed joblib worker takes the whole pool down, so a launch leaves each job in one of three states:

        - Ended, well or badly: its order is gone.
        - Died: it is still ordered, and its summary has changed. It becomes a suspect. Suspects go again first and
          alone, so that only the culprit dies twice and is given up.
        - Untouched: it goes again.

        A launch that leaves every job untouched has stalled. If the launcher did not fail and workers could defer
        jobs, the models are being trained outside this sweep, so the next launch waits for them. After any other
        stall the batch is given up.
        """
        suspects: set[int] = set()
        defers = not self._on_slurm
        while pending := [job for job in jobs if job.is_ordered()]:
            batch = _next_batch(pending, suspects)
            before = _summaries(batch)
            problem = self._launch(batch, defers)
            unfinished = [job for job in batch if job.is_ordered()]
            after = _summaries(unfinished)

            died = [job for job in unfinished if after[job.number] != before[job.number]]
            for job in died:
                _mark_dead(job, after[job.number])
                # Slurm retries by itself, so a job that died there was cancelled or is out of tries.
                if job.number in suspects or self._on_slurm:
                    job.withdraw()
                suspects.add(job.number)

            stalled = len(unfinished) == len(batch) and not died
            if stalled:
                if problem or not defers:
                    _give_up(batch, problem or "The launcher returned without running it.")
                defers = False

    def _launch(self, jobs: list[SweepJob], defers: bool) -> str | None:
        shutil.rmtree(self._waiting_room, ignore_errors=True)
        self._waiting_room.mkdir(parents=True)
        worker = Worker(self._waiting_room, self._recordings, defers, self._is_quiet, self._restores_gpus)
        launcher = Plugins.instance().instantiate_launcher(
            hydra_context=self._context, task_function=worker, config=self._config
        )
        try:
            launcher.launch([_overrides(job) for job in jobs], 0)
        except Exception as error:
            if self._submitted:  # submitit's launcher raises at the first lost job, while the others still run.
                self._submitted.wait()
            problem = f"The launcher failed: {describe(error).strip()[:600]}"
            console.warn(problem.splitlines()[0])
            return problem
        return None
