"""Every job of a sweep, made again. Each gets a line, whatever became of the others."""

import collections
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gr_runner.envs.inspection import close_inspection_envs, shared_inspection_envs
from gr_runner.errors import describe, shortened
from gr_runner.experiments.reproduction.comparison import set_aside_note
from gr_runner.experiments.reproduction.repeating import READ_DIFFERENTLY, Repeater
from gr_runner.experiments.runs.sharing import Recordings
from gr_runner.storage.finished import config_digest
from gr_runner.storage.layout import LOG_FILE
from gr_runner.storage.record import read_record
from gr_runner.storage.summary import Summary
from gr_runner.storage.sweep_index import ListedJob
from gr_runner.storage.trust.gate import UntrustedCodeError
from gr_runner.tools import console
from gr_runner.tools.secrets import masked

IDENTICAL, DIFFERENT, UNCHECKED = "identical", "different", "not checked"
UNFINISHED, MISSING = "never finished", "missing"

_LONGEST_NAME = 60
_MOST_LISTED = 12


@dataclass(frozen=True)
class JobReproduction:
    status: str
    cause: str = ""
    kept_in: Path | None = None


class SweepRepeater:
    def __init__(self, repeater: Repeater, folder: Path, jobs: Sequence[ListedJob]) -> None:
        self._repeater, self._folder, self._jobs = repeater, folder.resolve(), jobs
        self._made: list[Path] = []
        self._untrusted: list[UntrustedCodeError] = []
        self._set_aside: set[str] = set()

    def execute(self) -> bool:
        """Whether all jobs are identical. Only the new folders that hold something to look into are kept."""
        console.say(f"Repeating {console.counted(len(self._jobs), 'job')} in {self._repeater.store.output_root}.")
        verdicts: list[JobReproduction] = []
        fresh_cache = self._new_folder("models")
        try:
            with shared_inspection_envs(), tempfile.TemporaryDirectory() as notes:
                for number, job in enumerate(self._jobs):
                    verdicts.append(self._absence(job) or self._repeated(number, job, fresh_cache, Path(notes)))
                    console.say(self._line(number, job, verdicts[-1]))
        finally:
            close_inspection_envs()
            kept = {verdict.kept_in for verdict in verdicts if verdict.kept_in}
            for folder in set(self._made) - kept - ({fresh_cache} if kept and self._repeater.retrains else set()):
                shutil.rmtree(folder, ignore_errors=True)
        self._conclude(verdicts)
        return bool(verdicts) and all(verdict.status == IDENTICAL for verdict in verdicts)

    def _new_folder(self, name: object) -> Path:
        self._made.append(self._repeater.new_folder(f"{self._folder.name}-{name}"))
        return self._made[-1]

    def _is_elsewhere(self, job: ListedJob) -> bool:
        return not job.directory.is_relative_to(self._folder)

    def _absence(self, job: ListedJob) -> JobReproduction | None:
        """Why it has no result to compare with."""
        if job.error:
            return JobReproduction(UNFINISHED, f"The sweep refused it: {job.error}")
        try:
            summary = Summary.read_if_any(job.directory)
            if summary is None and self._is_elsewhere(job):
                return JobReproduction(
                    MISSING, f"The sweep skipped it as finished elsewhere. Copy that run to {job.directory}."
                )
            if summary is None:
                return JobReproduction(MISSING, "Its folder holds no run: it never finished, or was not copied.")
            if summary.status != "finished":
                return JobReproduction(UNFINISHED, f"Its status is {summary.status}. {summary.error or ''}".strip())
            if job.config_digest not in (None, config_digest(read_record(job.directory)["config"])):
                return JobReproduction(MISSING, "Its folder holds a run of another config than the sweep gave it.")
        except Exception as error:
            return JobReproduction(UNCHECKED, describe(error))
        return None

    def _repeated(self, number: int, job: ListedJob, fresh_cache: Path, notes: Path) -> JobReproduction:
        new = self._new_folder(number)
        try:
            with console.diverted(new / LOG_FILE):
                config = self._repeater.job_of(job.directory)
                saved_copy = self._repeater.gate.saved_copy  # Jobs share episodes only if they ran the same code.
                shared = Recordings(notes / (saved_copy.name if saved_copy else "own"))
                outcome = self._repeater.repeat(job.directory, config, new, fresh_cache, shared)
        except UntrustedCodeError as error:
            self._untrusted.append(error)
            return JobReproduction(UNCHECKED)
        except (Exception, SystemExit) as error:  # With sys.exit, one job would end all the others.
            return JobReproduction(UNCHECKED, masked(describe(error)), new if Summary.read_if_any(new) else None)
        if outcome.is_identical:
            self._set_aside |= outcome.set_aside
            return JobReproduction(IDENTICAL, READ_DIFFERENTLY if outcome.is_read_differently else "")
        return JobReproduction(
            DIFFERENT, "\n".join([f"The first difference is in {outcome.finding}.", *outcome.causes]), new
        )

    def _line(self, number: int, job: ListedJob, verdict: JobReproduction) -> str:
        notes = [f"read from {job.directory}"] * (self._is_elsewhere(job) and job.directory.is_dir())
        notes += [f"new results in {verdict.kept_in}"] * bool(verdict.kept_in)
        place = f"{number:>{len(str(len(self._jobs) - 1))}}  {verdict.status:{len(UNFINISHED)}}"
        return f"{place}  {shortened(job.name, _LONGEST_NAME)}" + (f"  ({'; '.join(notes)})" if notes else "")

    def _conclude(self, verdicts: Sequence[JobReproduction]) -> None:
        jobs_by_cause = collections.defaultdict(list)
        for number, verdict in enumerate(verdicts):
            if verdict.cause or verdict.status != IDENTICAL:
                cause = verdict.cause or str(UntrustedCodeError.of_all(self._untrusted))
                jobs_by_cause[cause].append(str(number))
        for cause, numbers in jobs_by_cause.items():
            more = f" and {len(numbers) - _MOST_LISTED} more" * (len(numbers) > _MOST_LISTED)
            console.say(f"\nJob{'s' * (len(numbers) > 1)} {', '.join(numbers[:_MOST_LISTED])}{more}: {cause}")
        counts = collections.Counter(verdict.status for verdict in verdicts)
        if set(counts) == {IDENTICAL}:
            jobs, note = console.counted(len(verdicts), "job"), set_aside_note(self._set_aside)
            console.say(f"\nIdentical: the episodes, scores and metrics of {jobs}.{note}")
        else:
            rest = "".join(f", {count} {status}" for status, count in counts.items() if status != IDENTICAL)
            console.say(f"\nNot reproduced: {counts[IDENTICAL]} of {len(verdicts)} jobs identical{rest}.")
