"""The rows of `Results`: each job, whether or not it finished, with the values of the keys in which the jobs differ."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from hydra.errors import HydraException

from gr_runner.config.composing.overrides import GROUPS, key_of, masked_override, parsed_override
from gr_runner.config.sections import flatten
from gr_runner.errors import UserError
from gr_runner.report.analysis.grouping import labelled_runs_and_keys
from gr_runner.report.loading.collecting import find_jobs, read_job
from gr_runner.report.loading.runs import SEEDS, ExcludedRun, StoredRun
from gr_runner.storage.record import config_digest, read_record
from gr_runner.storage.sweep_index import BENCHMARK_FILE, ListedJob, SweepIndex
from gr_runner.storage.user_code import OBJECT_TARGET
from gr_runner.tools import console
from gr_runner.tools.secrets import masked_values
from gr_runner.types import Json

_NO_EFFECT_ON_RESULTS = ("hydra", "output_root", "tracking", "video", "dry_run", "skip_finished", "pairs")


class ResultRow(NamedTuple):
    folder: Path
    run: StoredRun | ExcludedRun
    keys: Json
    """The value of each key that varies."""


class _Job(NamedTuple):
    folder: Path
    run: StoredRun | ExcludedRun
    typed: Json
    config: Json
    """By dotted keys. Empty if the job left no record."""

    def value(self, key: str) -> object:
        if key == "recognizer" and OBJECT_TARGET.fullmatch(str(self.config.get("recognizer._target_"))):
            return self.config["recognizer.name"]  # An object's option is only a simplified form of its name.
        value = self.typed.get(key, self.config.get(f"{key}.name" if key in GROUPS else key))
        return json.dumps(value) if isinstance(value, list | dict) else value  # pandas cannot group by a list.


def result_rows(paths: Sequence[Path]) -> list[ResultRow]:
    """A row for each job in and below `paths`. A run that several sweeps share under `skip_finished` has one row."""
    sweeps, alone, left_out = find_jobs(paths)
    for run in left_out:
        console.warn(f"{run.cause} It is left out.")
    listed = [each for folder, index in sweeps.items() for each in _jobs_with_swept_values(folder, index)]
    jobs = [_read(job, swept) for job, swept in [*listed, *((job, {}) for job in alone)]]
    finished = sorted((job.run for job in jobs if isinstance(job.run, StoredRun)), key=lambda run: run.started)
    labelled, report_keys = labelled_runs_and_keys(finished, []) if finished else ([], [])
    versions = {run.directory: _versions(run, report_keys) for run in labelled}

    # Besides those that were typed, keys may differ through an experiment's file or an option's file.
    candidates = [key for job in jobs for key in job.typed]
    candidates += [key.removesuffix(".name") if key.removesuffix(".name") in GROUPS else key for key in report_keys]
    candidates += [key for key in SEEDS if key == "seed" or any(key in run.stated for run in finished)]
    swept_keys = dict.fromkeys(key for _, swept in listed for key in swept)
    keys = [key for key in dict.fromkeys(candidates) if len({job.value(key) for job in jobs if job.config}) > 1]
    rows = {}
    for job in jobs:
        values = {key: job.value(key) for key in [*swept_keys, *keys]}
        if len(set(versions.values())) > 1:
            values["version"] = versions.get(job.folder)
        rows[job.folder, *values.values()] = ResultRow(job.folder, job.run, values)
    return list(rows.values())


def _jobs_with_swept_values(folder: Path, index: SweepIndex) -> Iterator[tuple[ListedJob, Json]]:
    """The values come from the sweep's own list, since a job that was refused has no record."""
    if (folder / BENCHMARK_FILE).is_file():
        from gr_runner.benchmarks.index import BenchmarkIndex  # Slow to import, and only benchmarks need it.

        for job, entry in zip(index.jobs, BenchmarkIndex.read(folder).entries, strict=True):
            name = re.sub(r" \([\w./]+=.*\)$", "", entry.recognizer)  # These keys have columns of their own.
            seed = {} if entry.recognizer_seed is None else {"recognizer.seed": entry.recognizer_seed}
            yield job, {"part": entry.part, "condition": entry.condition, "recognizer": name, **seed}
        return
    before_a_key = re.compile(" (?={})".format("|".join(re.escape(f"{key}=") for key in index.swept)))
    for job in index.jobs:
        yield job, _values([each for each in before_a_key.split(job.name) if key_of(each) in index.swept])


def _read(job: ListedJob, swept: Json) -> _Job:
    run = read_job(job)
    record = run.record if isinstance(run, StoredRun) else _record_of_unfinished(job)
    if record is None:
        return _Job(job.directory, run, swept, {})
    config = masked_values(record["config"])
    of_pair = (config.get("pairs") or {}).get(config.get("pair"), [])
    return _Job(job.directory, run, _values([*of_pair, *record["overrides"]]) | swept, flatten(config))


def _record_of_unfinished(job: ListedJob) -> Json | None:
    """None if the job wrote no record, or if its folder holds another job's."""
    with contextlib.suppress(UserError):
        record = read_record(job.directory)
        if not job.error and job.config_digest in (None, config_digest(record["config"])):
            return record
    return None


def _values(overrides: Sequence[str]) -> Json:
    texts = {key_of(override): masked_override(override).partition("=")[2] for override in overrides}
    return {
        key: _value(key, text) for key, text in texts.items() if re.split("[./]", key)[0] not in _NO_EFFECT_ON_RESULTS
    }


def _value(key: str, text: str) -> object:
    """A number, a boolean or null as such, and anything else as the text that was typed."""
    if key not in (*GROUPS, "pair"):
        with contextlib.suppress(HydraException):
            if isinstance(value := parsed_override(f"key={text}").value(), int | float | str | None):
                return value
    return text.strip("'")


def _versions(run: StoredRun, keys: Sequence[str]) -> str:
    """The labels by which a report tells apart runs whose code, files or software differ."""
    return "; ".join(run.text(key) for key in keys if key in run.version_notes or key in run.labels.keys() - run.config)
