"""Finding the runs that a report covers, and saying why any is left out."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gr_runner.config.sections import flatten
from gr_runner.errors import UserError
from gr_runner.report.loading.runs import ExcludedRun, StoredRun
from gr_runner.storage.layout import SCORES_FOLDER, SEARCHES_FOLDER, RunFolder
from gr_runner.storage.migrations.results import digests_of_run
from gr_runner.storage.record import BUNDLE_FILE, config_digest, read_record, result_keys
from gr_runner.storage.results import verify_results
from gr_runner.storage.summary import DIED, SUMMARY_FILE, Summary
from gr_runner.storage.sweep_index import SWEEP_FILE, ListedJob, SweepIndex
from gr_runner.storage.user_code import OBJECT_TARGET
from gr_runner.tools.processes import is_dead
from gr_runner.tools.secrets import masked, masked_values
from gr_runner.types import Json

_SKIPPED_FOLDERS = ("mlartifacts", "downloads", "reproductions", SEARCHES_FOLDER)  # Copies and trials.


class FoundJobs(NamedTuple):
    sweeps: dict[Path, SweepIndex]
    alone: list[ListedJob]
    """The runs that are no job of these sweeps."""
    left_out: list[ExcludedRun]


def collect(paths: Sequence[Path], jobs_only: bool) -> tuple[list[StoredRun], list[ExcludedRun]]:
    """The finished runs in and below `paths`, and the others. With `jobs_only`, only the jobs of these sweeps."""
    sweeps, alone, left_out = find_jobs(paths, jobs_only)
    jobs = [*(job for index in sweeps.values() for job in index.jobs), *alone]
    started = {job.directory: job for job in jobs if not job.error}
    found = [*(read_job(job) for job in jobs if job.error), *left_out, *map(read_job, started.values())]
    return [run for run in found if isinstance(run, StoredRun)], [run for run in found if isinstance(run, ExcludedRun)]


def find_jobs(paths: Sequence[Path], jobs_only: bool = False) -> FoundJobs:
    folders = list(paths) if jobs_only else [folder for path in paths for folder in _folders(path)]
    sweeps = {folder.resolve(): SweepIndex.read(folder) for folder in folders if (folder / SWEEP_FILE).is_file()}
    expected = {job.directory for index in sweeps.values() for job in index.jobs if not job.error}
    named, alone, left_out = {path.resolve() for path in paths}, [], []
    for folder in (folder.resolve() for folder in folders):
        if folder in sweeps or folder in expected:
            continue
        # A sweep's folder may still hold the jobs of an earlier sweep. They count only if the user named them.
        its_run = folder.parents[1] if folder.parent.name == SCORES_FOLDER else folder
        if its_run.parent in sweeps and its_run not in expected and not {folder, its_run} & named:
            cause = f"{folder} is no job of the sweep that last used its folder."
            left_out.append(ExcludedRun(folder.name, "left out", cause))
        else:
            expected.add(folder)
            alone.append(ListedJob("", folder, None))
    if not (alone or left_out or any(index.jobs for index in sweeps.values())):
        raise UserError(f"No runs were found in {', '.join(map(str, paths))}. Give run folders or sweep folders.")
    return FoundJobs(sweeps, alone, left_out)


def _folders(root: Path) -> Iterator[Path]:
    for folder, children, files in os.walk(root):
        children[:] = sorted(child for child in children if not child.startswith(".") and child not in _SKIPPED_FOLDERS)
        if BUNDLE_FILE in files:  # Its other folders hold inputs, and the runs that a reviewer has made.
            children[:] = [child for child in children if child == SCORES_FOLDER]
        if SUMMARY_FILE in files or SWEEP_FILE in files:
            yield Path(folder)


def _mask_secrets(summary: Summary, directory: Path) -> None:
    """A record may hold secrets if an early release wrote it, and the run's messages may quote them."""
    if summary.error or summary.warnings:
        with contextlib.suppress(UserError):
            masked_values(read_record(directory)["config"])  # This teaches `masked` the secrets.
    summary.name, summary.error = masked_values(summary.name), summary.error and masked(summary.error)
    summary.warnings = list(map(masked, summary.warnings))


def read_job(job: ListedJob) -> StoredRun | ExcludedRun:
    name = job.name or job.directory.name
    if job.error:
        return ExcludedRun(job.name, "refused", job.error)
    try:
        summary = Summary.read_if_any(job.directory)
        if summary is None:
            return ExcludedRun(name, "missing", f"{job.directory} has no {SUMMARY_FILE}.")
        _mask_secrets(summary, job.directory)
        if summary.status == "running" and is_dead(summary.process):
            return ExcludedRun(job.name or summary.name or name, "killed", DIED)
        if summary.status != "finished":
            return ExcludedRun(job.name or summary.name or name, summary.status, summary.error or "It has not ended.")
        record = read_record(job.directory)
        if job.config_digest not in (None, config_digest(record["config"])):
            return ExcludedRun(name, "missing", f"{job.directory} has since been used for another config.")
        verify_results(RunFolder.found(job.directory), summary)
    except UserError as error:
        return ExcludedRun(name, "unreadable", str(error))
    record["config"] = masked_values(record["config"])
    config = flatten(result_keys(record["config"]))
    if OBJECT_TARGET.fullmatch(str(config.get("recognizer._target_"))):
        config["recognizer._target_"] = "an object"  # Its name, its keys and `made_by` tell it from other objects.
    return StoredRun(job.directory, summary, record, config, _stated_keys(record), digests_of_run(summary, record))


def _stated_keys(record: Json) -> frozenset[str]:
    """Includes the stated keys of the run whose episodes this one scored, if that run is still there."""
    keys = set(record["stated"])
    if (episodes := record["config"]["data"]["path"]) is not None:
        with contextlib.suppress(UserError, OSError):
            origin = read_record(Path(episodes))
            if origin["config"]["data"]["path"] is None:
                keys.update(origin["stated"])
    return frozenset(keys)
