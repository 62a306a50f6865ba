"""Getting every job of a sweep to its end through a Hydra launcher, also when a worker dies."""

import contextlib
import os
import pickle
import shutil
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from gr_runner.config.composing.composer import BUILT_IN
from gr_runner.config.composing.compositions import overrides_of
from gr_runner.config.composing.overrides import key_of, quoted
from gr_runner.errors import describe
from gr_runner.experiments.runs.sharing import SharedRecordings
from gr_runner.experiments.sweeps.jobs import SweepJob
from gr_runner.experiments.sweeps.listing import showing_progress
from gr_runner.experiments.sweeps.ordering import JobQueue, by_preparation, in_waves
from gr_runner.experiments.sweeps.submitted import SubmittedJobs
from gr_runner.experiments.sweeps.worker import OBJECTS_FILE, Worker
from gr_runner.storage.summary import DIED, Summary
from gr_runner.tools import console
from gr_runner.tools.processes import guard_descendants

_JOBS_PER_LAUNCH = {
    "BasicLauncher": 10,  # It keeps every job's whole config until it returns.
    "LocalLauncher": os.cpu_count() or 1,  # It starts all that it is given at once.
}
_JOBS_PER_OTHER_LAUNCH = 1000  # Slurm's default MaxArraySize is 1001.


def launcher_name(config: DictConfig) -> str:
    return str(config.hydra.launcher._target_).rpartition(".")[2]


def apply_presets(config: DictConfig) -> None:
    """The values in `launcher_presets.yaml` replace the launcher plugin's defaults, but nothing that the user set."""
    launcher, typed = config.hydra.launcher, set(map(key_of, overrides_of(config, "hydra")))
    presets: Any = OmegaConf.load(BUILT_IN / "launcher_presets.yaml")
    for key, value in presets.get(launcher_name(config), {}).items():
        defaults = OmegaConf.structured(OmegaConf.get_type(launcher))
        if f"hydra.launcher.{key}" not in typed and launcher[key] == defaults[key]:
            launcher[key] = value


class Launcher:
    """Wraps the Hydra launcher that the config chooses."""

    def __init__(self, config: DictConfig, context: HydraContext, directory: Path, output_root: Path) -> None:
        self._output_root = output_root
        self._config, self._context, self._name = config, context, launcher_name(config)
        self._on_slurm = self._name == "SlurmLauncher"
        # A new folder, since a killed sweep may have left recordings here that other code made.
        self._shared = SharedRecordings(directory / ".recordings" / uuid.uuid4().hex)
        folder = config.hydra.launcher.get("submitit_folder")
        self._submitted = SubmittedJobs(folder, self._on_slurm) if folder else None
        self._logs_to_file = False

    def run(self, jobs: Sequence[SweepJob], objects: Mapping[str, object]) -> None:
        """`objects` are the user's recognizers. They go to the workers in one file, and not with every job."""
        if objects:
            self._shared.folder.mkdir(parents=True)
            (self._shared.folder / OBJECTS_FILE).write_bytes(pickle.dumps(objects))
        if self._name in ("JoblibLauncher", "LocalLauncher"):
            guard_descendants()
        waves = in_waves(jobs)
        if not self._on_slurm:  # Only a Slurm job holds an allocation while it waits, and cannot run others meanwhile.
            waves = [[job for wave in waves for job in wave]]
        if self._name == "BasicLauncher":  # Its launches are short, and a queue reorders only the jobs of one.
            waves = [[job for group in by_preparation(waves[0]) for job in group]]
        size = _JOBS_PER_LAUNCH.get(self._name, _JOBS_PER_OTHER_LAUNCH)
        self._logs_to_file = len(jobs) > 1 or self._submitted is not None
        try:
            with showing_progress(jobs) if self._logs_to_file else contextlib.nullcontext():
                for wave in waves:
                    for start in range(0, len(wave), size):
                        self._until_done(wave[start : start + size])
        except BaseException:
            if self._on_slurm and self._submitted and self._submitted.cancel_on_slurm():  # Local workers end with us.
                for job in jobs:
                    job.withdraw()  # A job that was submitted in the very last moment then finds nothing to do.
                    _mark_killed(job, "Cancelled, since the sweep was stopped.")
            raise
        finally:
            (self._shared.folder / OBJECTS_FILE).unlink(missing_ok=True)
            if self._name == "JoblibLauncher":
                _end_joblib_workers()
        shutil.rmtree(self._shared.folder.parent, ignore_errors=True)

    def _until_done(self, jobs: list[SweepJob]) -> None:
        """Launches the pending jobs again and again, until each has ended or is given up.

        A job that is still pending after a launch was never reached, or it died and so has changed its summary. A
        killed joblib worker takes the whole pool down, so each job that died is a suspect and is launched alone. Only
        the culprit then dies twice, and is given up.
        """
        suspects: set[int] = set()
        while pending := [job for job in jobs if job.is_pending()]:
            batch = next(([job] for job in pending if job.number in suspects), pending)
            before = {job.number: Summary.read_if_any(job.directory) for job in batch}
            problem = self._launch(batch)
            unfinished = [job for job in batch if job.is_pending()]

            died = [job for job in unfinished if Summary.read_if_any(job.directory) != before[job.number]]
            for job in died:
                _mark_killed(job, DIED)
                # Slurm retries by itself, so a job that died there was cancelled or is out of tries.
                if job.number in suspects or self._on_slurm:
                    job.withdraw()
                suspects.add(job.number)

            if len(unfinished) == len(batch) and not died:  # Nothing has changed, so another launch would not help.
                for job in batch:
                    job.error = problem or "The launcher returned without running it."
                    job.withdraw()

    def _launch(self, jobs: list[SweepJob]) -> str | None:
        """Returns what went wrong with the launcher itself, if anything did."""
        restores_gpus = self._name == "LocalLauncher" and self._config.hydra.launcher.gpus_per_node is None
        # submitit starts a process for every job, so a job that waits there keeps no other from running.
        has_gain = any(job.missing_models for job in jobs) or len(by_preparation(jobs)) < len(jobs)
        may_reorder = self._submitted is None and has_gain
        queue = JobQueue(jobs, self._output_root, self._shared.folder) if may_reorder else None
        worker = Worker(self._shared, queue, self._logs_to_file, restores_gpus)
        launcher = Plugins.instance().instantiate_launcher(
            hydra_context=self._context, task_function=worker, config=self._config
        )
        try:
            launcher.launch([_overrides_with_folder(job) for job in jobs], 0)
        except Exception as error:
            if self._submitted:  # submitit's launcher raises at the first lost job, while the others still run.
                self._submitted.wait()
            problem = f"The launcher failed: {describe(error).strip()[:600]}"
            console.warn(problem.splitlines()[0])
            return problem
        return None


def _end_joblib_workers() -> None:
    """joblib would keep them for a notebook's next sweep, with modules that the user has since edited and reloaded."""
    from joblib.externals.loky import get_reusable_executor

    get_reusable_executor(reuse=True).shutdown()


def _overrides_with_folder(job: SweepJob) -> list[str]:
    parent, name = quoted(str(job.directory.parent)), quoted(job.directory.name)
    return [*job.overrides, f"++hydra.sweep.dir={parent}", f"++hydra.sweep.subdir={name}"]


def _mark_killed(job: SweepJob, cause: str) -> None:
    summary = Summary.read_if_any(job.directory)
    if summary and summary.status == "running":
        summary.status, summary.error = "killed", cause
        summary.write(job.directory)
