"""`gr-runner reproduce`: run a job again from its record, and compare."""

import argparse
import os
import tempfile
from pathlib import Path

from gr_runner.commands.arguments import recorded_job, run_folder, store_of
from gr_runner.config.overrides import key_of
from gr_runner.errors import UserError
from gr_runner.records.record import read_record
from gr_runner.tools import console
from gr_runner.tools.files import require_writable


def execute(arguments: argparse.Namespace) -> int:
    from gr_runner.dataset.compare import first_difference
    from gr_runner.dataset.reader import Dataset
    from gr_runner.runner.job import Job
    from gr_runner.runner.plan import Plan

    store = store_of(arguments, ("model.path",))
    folder = run_folder(arguments.run, store)
    record, recorded, job = read_record(folder), Dataset(folder), recorded_job(folder, arguments, store)
    values = job.values
    values |= {"recognizer": {"name": "none"}, "video": {"episodes": 0}}
    if values["model"]["trust_pickle"] and not arguments.trust_pickle:
        raise UserError(
            "This run loaded a model with model.trust_pickle=true. If you trust it too, add --trust-pickle."
        )
    for override in (override for override in arguments.overrides if key_of(override) == "model.path"):
        values["model"]["path"] = os.path.expanduser(override.partition("=")[2])
    require_writable(parent := Path(values["output_root"], "reproductions"), "output_root")
    directory = Path(tempfile.mkdtemp(prefix=f"{folder.name}_", dir=parent))
    plan = Plan(job)
    if arguments.retrain:
        if plan.loaded:
            raise UserError(
                "This run loaded its model with model.path, so there is nothing to retrain. Drop --retrain."
            )
        plan.cache = type(plan.cache)(directory)
    result = Job(plan, directory).execute(tracked=False)

    difference = first_difference(recorded, Dataset(directory))
    if difference is None:
        console.say(f"Identical: all {len(recorded)} episodes match (digest {str(result.dataset_digest)[:16]}).")
        return 0
    console.say(f"Different. The first difference is in {difference}.")
    old, new = record["versions"], read_record(directory)["versions"]
    changed = [
        f"{name} {old.get(name)} -> {new.get(name)}" for name in {**old, **new} if old.get(name) != new.get(name)
    ]
    console.say(f"Versions that differ: {', '.join(changed) or 'none'}.")
    if record["model_keys"] != plan.actor_keys:
        console.say(f"The model differs: {', '.join(record['model_keys'])} -> {', '.join(plan.actor_keys)}.")
    console.say(f"The new data are in {directory}.")
    return 1
