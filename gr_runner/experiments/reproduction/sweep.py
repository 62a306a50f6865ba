"""Running every job of a stored sweep again. Each job gets a line, whatever became of the others."""

import collections
import contextlib
import dataclasses
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from gr_runner.envs.inspection import close_inspection_envs, shared_inspection_envs
from gr_runner.errors import UserError, describe, shortened
from gr_runner.experiments.locating import find_run
from gr_runner.experiments.reproduction.job import Reproducer
from gr_runner.experiments.runs.sharing import SharedRecordings
from gr_runner.storage.layout import LOG_FILE
from gr_runner.storage.record import config_digest, read_record
from gr_runner.storage.summary import Summary
from gr_runner.storage.sweep_index import ListedJob, SweepIndex
from gr_runner.storage.tracking.store import Store
from gr_runner.storage.trust.gate import UntrustedCodeError
from gr_runner.tools import console


def jobs_of_sweep(folder: Path, run_ids: Sequence[str] | None, store: Store) -> list[ListedJob]:
    """For a downloaded sweep, `run_ids` are those of its finished jobs, which are matched to it by their configs."""
    folders: dict[str | None, list[Path]] = collections.defaultdict(list)
    for run_id in run_ids or ():
        with contextlib.suppress(UserError):  # The job is then reported as missing.
            run = find_run(run_id, store)
            folders[config_digest(read_record(run)["config"])].append(run)
    return [
        dataclasses.replace(job, directory=folders[job.config_digest].pop(0)) if folders[job.config_digest] else job
        for job in SweepIndex.read(folder).jobs
    ]


class SweepReproducer:
    def __init__(self, reproducer: Reproducer, folder: Path, jobs: Sequence[ListedJob]) -> None:
        self._reproducer, self._folder, self._jobs = reproducer, folder.resolve(), jobs
        self._untrusted: list[UntrustedCodeError] = []

    def execute(self) -> bool:
        """Returns whether all jobs are identical. The new folder of an identical job is deleted."""
        jobs = console.counted(len(self._jobs), "job")
        console.say(f"Repeating {jobs} in {self._reproducer.store.output_root}.")
        counts: collections.Counter[str] = collections.Counter()
        numbers_by_note = collections.defaultdict(list)
        empty_cache = self._reproducer.new_folder(f"{self._folder.name}-models")
        try:
            with shared_inspection_envs(), tempfile.TemporaryDirectory() as scratch:
                for number, job in enumerate(self._jobs):
                    status, note = self._check(number, job, empty_cache, Path(scratch))
                    counts[status] += 1
                    numbers_by_note[note].append(str(number))
                    is_elsewhere = job.directory.is_dir() and not job.directory.is_relative_to(self._folder)
                    source = f"  (read from {job.directory})" if is_elsewhere else ""
                    console.say(f"{number}  {status:14}  {shortened(job.name)}{source}")
        finally:
            close_inspection_envs()
            if not (self._reproducer.retrains and counts["different"]):
                shutil.rmtree(empty_cache, ignore_errors=True)

        for note, numbers in numbers_by_note.items():
            if note:
                console.say(f"\nJob{'s' if numbers[1:] else ''} {shortened(', '.join(numbers))}: {note}")
        if self._untrusted:
            console.say(f"\n{UntrustedCodeError.of_all(self._untrusted)}")
        if set(counts) == {"identical"}:
            console.say(f"\nIdentical: the episodes, scores and metrics of {jobs}.")
            return True
        others = "".join(f", {count} {status}" for status, count in counts.items() if status != "identical")
        console.say(f"\nNot reproduced: {counts['identical']} of {jobs} identical{others}.")
        return False

    def _check(self, number: int, job: ListedJob, empty_cache: Path, scratch: Path) -> tuple[str, str]:
        """Returns the job's status, and a note that explains it."""
        new = self._reproducer.new_folder(f"{self._folder.name}-{number}")
        try:
            with console.diverted(new / LOG_FILE):
                status, note = self._without_result(job) or self._run_again(job, new, empty_cache, scratch)
        except UntrustedCodeError as error:
            self._untrusted.append(error)
            status, note = "not checked", "Its code was not run: see below."
        except (Exception, SystemExit) as error:  # With sys.exit, one job would end all the others.
            status, note = "not checked", describe(error)
        if status != "identical" and Summary.read_if_any(new):
            return status, f"{note}\nThe new results are in {new}."
        shutil.rmtree(new, ignore_errors=True)
        return status, note

    def _without_result(self, job: ListedJob) -> tuple[str, str] | None:
        """The status and the reason, if the stored job has no result to compare with."""
        if job.error:
            return "never finished", f"The sweep refused it: {job.error}"
        summary = Summary.read_if_any(job.directory)
        if summary is None and not job.directory.is_relative_to(self._folder):
            return "missing", f"The sweep skipped it as finished elsewhere. Copy that run to {job.directory}."
        if summary is None:
            return "missing", "Its folder holds no run: it never finished, or was not copied."
        if summary.status != "finished":
            return "never finished", f"Its status is {summary.status}. {summary.error or ''}".strip()
        if job.config_digest not in (None, config_digest(read_record(job.directory)["config"])):
            return "missing", "Its folder holds a run of another config than the sweep gave it."
        return None

    def _run_again(self, job: ListedJob, new: Path, empty_cache: Path, scratch: Path) -> tuple[str, str]:
        config = self._reproducer.job_of(job.directory)
        saved_code = self._reproducer.gate.saved_copy  # Jobs share episodes only if they run the same code.
        shared = SharedRecordings(scratch / (saved_code.name if saved_code else "own"))
        comparison = self._reproducer.run_again(config, job.directory, new, empty_cache, shared)
        return "different" if comparison.difference else "identical", "\n".join(comparison.notes())
