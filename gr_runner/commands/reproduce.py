"""`gr-runner reproduce`: run a job again from its record, and compare its data and its scores."""

import argparse
import copy
import tempfile
from collections.abc import Collection
from pathlib import Path

from gr_runner.commands.arguments import add_run, output_root_of, run_folder, store_of
from gr_runner.config.composer import Composer
from gr_runner.config.overrides import key_of
from gr_runner.config.resolving import JobConfig, absolute
from gr_runner.config.sections import section_of
from gr_runner.config.track_tables import FILE_KEYS, content_digest
from gr_runner.dataset.compare import first_cell, first_difference
from gr_runner.dataset.location import find_dataset
from gr_runner.dataset.reader import Dataset
from gr_runner.errors import UserError
from gr_runner.records.layout import QUERIES_FILE, RunFolder
from gr_runner.records.record import read_record
from gr_runner.records.results import read_queries
from gr_runner.records.summary import Summary
from gr_runner.runner.job import Job
from gr_runner.runner.plan import Plan
from gr_runner.runner.stored import verify_run
from gr_runner.tools import console
from gr_runner.tools.files import require_writable
from gr_runner.tracking.store import Store
from gr_runner.types import Json

_MAY_HAVE_MOVED = ("model.path", "data.path", "data.train", "data.goals")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--retrain", action="store_true", help="train from nothing, ignoring the model cache")
    parser.add_argument("--trust-pickle", action="store_true", help="needed if the run had model.trust_pickle=true")


def execute(arguments: argparse.Namespace) -> int:
    store = store_of(arguments, _MAY_HAVE_MOVED)
    old = RunFolder.found(run_folder(arguments.run, store))
    record = read_record(old.path)
    job = _job(record, old.path, arguments, store)
    recorded = Dataset(old.path, verify=False) if job.values["data"]["path"] is None else None
    has_scores = job.values["recognizer"]["name"] != "none"
    if has_scores and not (old.results / QUERIES_FILE).is_file():
        raise UserError(f"{old.results} has no {QUERIES_FILE} to compare with. Restore it, or run the job again.")
    if arguments.retrain and recorded and job.values["model"]["path"]:
        raise UserError("This run loaded its model with model.path, so there is nothing to retrain. Drop --retrain.")

    require_writable(parent := Path(job.values["output_root"], "reproductions"), "output_root")
    new = RunFolder(Path(tempfile.mkdtemp(prefix=f"{old.path.name}_", dir=parent)))
    plan = Plan(job, cache_root=new.path if arguments.retrain else None)
    digest = str(Job(plan, new).execute(tracked=False).dataset_digest)

    repeated = Dataset(new.path)
    difference = _data_difference(old, recorded, repeated) or (_score_difference(old, new) if has_scores else None)
    if difference is None:
        data = (
            f"all {len(repeated)} episodes match" if recorded else f"the {len(repeated)} stored episodes are the same"
        )
        console.say(f"Identical: {data} (digest {digest[:16]}){', and all scores match' if has_scores else ''}.")
        return 0
    console.say(f"Different. The first difference is in {difference}.")
    try:
        verify_run(old.path)
    except UserError as error:
        console.say(str(error))
    _print_causes(record, read_record(new.path))
    console.say(f"The new results are in {new.path}.")
    return 1


def _job(record: Json, folder: Path, arguments: argparse.Namespace, store: Store) -> JobConfig:
    values = copy.deepcopy(record["config"])
    values |= {"output_root": str(output_root_of(folder, arguments, store)), "dry_run": False, "skip_finished": False}
    values["tracking"] |= {"uri": store.given_uri, "mirrors": []}
    values["video"]["episodes"] = 0
    if values["model"]["trust_pickle"] and values["data"]["path"] is None and not arguments.trust_pickle:
        raise UserError(
            "This run loaded a model with model.trust_pickle=true. If you trust it too, add --trust-pickle."
        )
    moved = {key_of(override): override.partition("=")[2] for override in arguments.overrides}
    if values["data"]["path"] is not None and "data.path" not in moved and "path" not in values["data"]["digests"]:
        values["data"]["path"] = str(find_dataset(folder))
    for key in (key for key in _MAY_HAVE_MOVED if key in moved):
        section, name = section_of(values, key)
        if section[name] is None:
            raise UserError(f"This run had no {key}, so there is none to find elsewhere. Leave it out.")
        section[name] = absolute(moved[key], may_be_run_id=key != "model.path")
    _settle_imports(values["data"], moved.keys())
    config_dir = Composer.of(arguments.config_dir).config_dir or record["config_dir"]
    return JobConfig(
        values,
        record["overrides"],
        record["algorithm_named"],
        config_dir,
        record["data_config_dir"],
        record["env_option"],
    )


def _settle_imports(data: Json, moved: Collection[str]) -> None:
    """A file that is typed is read. For any other, the run's digest leads to the copy that it imported."""
    for key in [key for key in FILE_KEYS if data[key] is not None]:
        recorded, digest = data["digests"].get(key), content_digest(Path(data[key]))
        if f"data.{key}" not in moved:
            if recorded and digest not in (None, recorded):
                console.warn(f"{data[key]} has changed since this run. It is repeated on what it imported then.")
        elif digest is not None:
            data["digests"][key] = digest
        elif key == "goals":
            raise UserError(f"data.goals={data[key]} is no file. Give the table of goals.")
        else:
            data["digests"].pop(key, None)


def _data_difference(old: RunFolder, recorded: Dataset | None, repeated: Dataset) -> str | None:
    if recorded is not None:
        return first_difference(recorded, repeated)
    digest = Summary.read(old.path).dataset_digest
    return None if digest == repeated.digest else f"the stored episodes: {repeated.folder} holds others"


def _score_difference(old: RunFolder, new: RunFolder) -> str | None:
    return first_cell(read_queries(old), read_queries(new), QUERIES_FILE)


def _print_causes(old: Json, new: Json) -> None:
    was, now = old["versions"], new["versions"]
    changed = [
        f"{name} {was.get(name)} -> {now.get(name)}" for name in {**was, **now} if was.get(name) != now.get(name)
    ]
    console.say(f"Versions that differ: {', '.join(changed) or 'none'}.")
    if old["model_keys"] != new["model_keys"]:
        console.say(f"The model differs: {', '.join(old['model_keys'])} -> {', '.join(new['model_keys'])}.")
