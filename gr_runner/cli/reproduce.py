"""`gr-runner reproduce`: run a job or a sweep again from its records, and compare data, scores and metrics."""

import argparse
import collections
import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from gr_runner.cli.arguments import add_trust_code, gate_of, output_root_of, run_folder, store_of, written_sweep
from gr_runner.config.overrides import key_of
from gr_runner.errors import UserError
from gr_runner.experiments.reproduction.comparison import set_aside_note
from gr_runner.experiments.reproduction.inputs import MAY_HAVE_MOVED, inputs_of
from gr_runner.experiments.reproduction.repeating import READ_DIFFERENTLY, Repeater
from gr_runner.experiments.reproduction.sweeps import SweepRepeater
from gr_runner.experiments.resolving import RUN_ID
from gr_runner.storage.finished import config_digest
from gr_runner.storage.record import read_record
from gr_runner.storage.sweep_index import RUN_IDS_FILE, SWEEP_FILE, ListedJob, SweepIndex
from gr_runner.storage.tracking.store import Store
from gr_runner.tools import console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN_OR_SWEEP", help="its folder or its MLflow run id")
    parser.add_argument("--retrain", action="store_true", help="train from nothing, ignoring the model cache")
    add_trust_code(parser)
    parser.add_argument("--trust-pickle", action="store_true", help="needed if the run had model.trust_pickle=true")


def execute(arguments: argparse.Namespace) -> int:
    given = store_of(arguments, MAY_HAVE_MOVED)
    folder, jobs = _find(arguments.run, given)
    inputs = {folder: inputs_of(read_record(folder)["config"])} if jobs is None else _inputs_of_jobs(jobs)
    typed = {key_of(override): override.partition("=")[2] for override in arguments.overrides}
    moved = {key: place for key, place in typed.items() if key in MAY_HAVE_MOVED}
    _check_moved(moved, list(inputs.values()))
    if arguments.retrain and inputs and all("model.path" in each for each in inputs.values()):
        raise UserError("This run loaded its model with model.path, so there is nothing to retrain. Drop --retrain.")

    store = Store(output_root_of(next(iter(inputs), folder), arguments, given), given.given_uri)
    with contextlib.closing(gate_of(arguments)) as gate:
        repeater = Repeater(store, gate, moved, arguments.trust_pickle, arguments.retrain)
        is_identical = _repeat(repeater, folder) if jobs is None else SweepRepeater(repeater, folder, jobs).execute()
    return 0 if is_identical else 1


def _find(reference: str, store: Store) -> tuple[Path, list[ListedJob] | None]:
    """The folder, and its jobs if it is a sweep's."""
    run_id = None if Path(reference).exists() else RUN_ID.fullmatch(reference)
    if run_id and (written := written_sweep(run_id[1], store)):
        return written, SweepIndex.read(written).jobs
    folder = run_folder(reference, store)
    if not (folder / SWEEP_FILE).is_file():
        return folder, None
    jobs = SweepIndex.read(folder).jobs
    return folder, _fetched(jobs, folder, store) if run_id else jobs


def _fetched(jobs: Sequence[ListedJob], download: Path, store: Store) -> list[ListedJob]:
    """A sweep whose folder is gone, or used again, has its finished jobs in MLflow."""
    if not (download / RUN_IDS_FILE).is_file():
        raise UserError("This sweep is no longer in the folder that it wrote. Give its folder instead.")
    folders: dict[str | None, list[Path]] = collections.defaultdict(list)
    for run_id in (download / RUN_IDS_FILE).read_text(encoding="utf-8").split():
        with contextlib.suppress(UserError):  # Its line says that it is missing.
            folder = run_folder(run_id, store)
            folders[config_digest(read_record(folder)["config"])].append(folder)
    found = [folders[job.config_digest].pop(0) if folders[job.config_digest] else None for job in jobs]
    return [dataclasses.replace(job, directory=at or job.directory) for job, at in zip(jobs, found, strict=True)]


def _inputs_of_jobs(jobs: Sequence[ListedJob]) -> dict[Path, dict[str, str]]:
    inputs = {}
    for job in jobs:
        with contextlib.suppress(UserError, KeyError, TypeError):  # Its own line says what is wrong with it.
            inputs[job.directory] = inputs_of(read_record(job.directory)["config"])
    return inputs


def _check_moved(moved: Mapping[str, str], inputs: Sequence[Mapping[str, str]]) -> None:
    for key in moved:
        places = {each[key] for each in inputs if key in each}
        if not places:
            raise UserError(f"This run had no {key}, so there is none to find elsewhere. Leave it out.")
        if len(places) > 1:
            raise UserError(f"The jobs had {len(places)} values of {key}. Reproduce each job with its own new place.")


def _repeat(repeater: Repeater, folder: Path) -> bool:
    job, new = repeater.job_of(folder), repeater.new_folder(folder.name)
    try:
        outcome = repeater.repeat(folder, job, new, fresh_cache=new)
    finally:
        with contextlib.suppress(OSError):
            new.rmdir()  # If it was refused before any work.
    if outcome.is_identical:
        console.say(f"Identical: {outcome.finding}.{set_aside_note(outcome.set_aside)}")
    else:
        console.say("\n".join([f"Different. The first difference is in {outcome.finding}.", *outcome.causes]))
    if outcome.is_read_differently:
        console.say(READ_DIFFERENTLY)
    console.say(f"The new results are in {new}.")
    return outcome.is_identical
