"""Getting every job of a sweep to its end through a Hydra launcher, in an order that keeps the workers busy."""

import os
import shutil
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from gr_runner.config.composer import BUILT_IN
from gr_runner.config.overrides import key_of, quoted
from gr_runner.errors import describe
from gr_runner.records.summary import Summary
from gr_runner.sweep.jobs import SweepJob, Worker
from gr_runner.tools import console

_JOBS_PER_LAUNCH = {
    "BasicLauncher": 10,  # It keeps every job's whole config until it returns.
    "LocalLauncher": os.cpu_count() or 1,  # It starts all that it is given at once.
    "SlurmLauncher": 1000,  # Slurm's default MaxArraySize is 1001.
}


def launcher_name(config: DictConfig) -> str:
    return str(config.hydra.launcher._target_).rpartition(".")[2]


def apply_presets(config: DictConfig) -> None:
    """Ours replace the plugin's defaults, and nothing that the user set."""
    launcher, typed = config.hydra.launcher, set(map(key_of, config.hydra.overrides.hydra))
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
        (trainers if missing - claimed else followers if missing else ready).append(job)
        claimed |= missing
    return trainers + ready, followers


class Launching:
    def __init__(self, config: DictConfig, context: HydraContext, directory: Path) -> None:
        self._config, self._context, self._directory = config, context, directory
        self._on_slurm = launcher_name(config) == "SlurmLauncher"
        self._waiting_room = directory / ".waiting"

    def run(self, jobs: Sequence[SweepJob]) -> None:
        first, followers = trainers_first(jobs)
        size = _JOBS_PER_LAUNCH.get(launcher_name(self._config), 1000)
        # On Slurm a follower would hold its allocation while it waits, so it is submitted afterwards.
        for wave in (first, followers) if self._on_slurm else (first + followers,):
            for start in range(0, len(wave), size):
                self._until_done(wave[start : start + size])
        shutil.rmtree(self._waiting_room, ignore_errors=True)

    def _until_done(self, jobs: list[SweepJob]) -> None:
        """A killed joblib worker takes the whole pool down, so what is left is launched again."""
        suspects: set[int] = set()
        defers = not self._on_slurm
        while pending := [job for job in jobs if job.is_ordered()]:
            # Jobs that were running at a death go again one at a time, so that only the culprit is given up.
            batch = [job for job in pending if job.number in suspects][:1] or pending
            before = {job.number: Summary.read_if_any(job.directory) for job in batch}
            problem = self._launch(batch, defers)
            left = {m.number: (m, Summary.read_if_any(m.directory)) for m in batch if m.is_ordered()}
            died = {number: pair for number, pair in left.items() if pair[1] != before[number]}
            for number, (job, summary) in died.items():
                if summary and summary.status == "running":
                    summary.mark_dead(job.directory)
                if (
                    number in suspects or self._on_slurm
                ):  # There, a job that ends for good was cancelled or is out of tries.
                    job.withdraw()
                suspects.add(number)
            if len(left) == len(batch) and not died:
                if problem or not defers:
                    for job in batch:
                        job.error = problem or "The launcher returned without running it."
                        job.withdraw()
                defers = False  # Their models are being trained outside this sweep, so there is nothing to do but wait.

    def _launch(self, jobs: list[SweepJob], defers: bool) -> str | None:
        shutil.rmtree(self._waiting_room, ignore_errors=True)
        self._waiting_room.mkdir(parents=True)
        worker = Worker(self._waiting_room, defers)
        launcher = Plugins.instance().instantiate_launcher(
            hydra_context=self._context, task_function=worker, config=self._config
        )
        places = (
            [f"hydra.sweep.dir={quoted(str(m.directory.parent))}", f"hydra.sweep.subdir={quoted(m.directory.name)}"]
            for m in jobs
        )
        try:
            launcher.launch([[*job.overrides, *place] for job, place in zip(jobs, places, strict=True)], 0)
        except Exception as error:
            self._wait_for_submitit()
            problem = f"The launcher failed: {describe(error).strip()[:600]}"
            console.warn(problem.splitlines()[0])
            return problem
        return None

    def _wait_for_submitit(self) -> None:
        """Its launcher raises at the first lost job, while the others are still running."""
        submitted = {
            path.name.removesuffix("_submitted.pkl") for path in self._directory.glob(".submitit/*/*_submitted.pkl")
        }
        while submitted and submitted & self._alive():
            time.sleep(2)

    def _alive(self) -> set[str]:
        if self._on_slurm:
            return set(
                subprocess.run(["squeue", "-h", "-r", "-o", "%i"], capture_output=True, text=True).stdout.split()
            )
        running = (
            process for process in psutil.process_iter(["status"]) if process.info["status"] != psutil.STATUS_ZOMBIE
        )
        return {str(process.pid) for process in running}
