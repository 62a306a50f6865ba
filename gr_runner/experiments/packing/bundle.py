"""Gathers a bundle in a temporary folder, checks every file of it for the author's traces, and only then zips it."""

import dataclasses
import tempfile
import zipfile
from collections.abc import Collection, Mapping
from importlib import resources
from pathlib import Path

import jinja2

from gr_runner.data.tables import MANIFEST_FILE
from gr_runner.errors import UserError
from gr_runner.experiments.inputs.saving import newest_first, write_index
from gr_runner.experiments.packing.anonymity import MASK, Anonymity
from gr_runner.experiments.packing.commands import another_seed, command_line, launch_command
from gr_runner.experiments.packing.config_folder import ConfigFolder, is_config_file
from gr_runner.experiments.packing.runs import RunWriter
from gr_runner.experiments.tuning import trial
from gr_runner.experiments.tuning.lookup import searches_behind
from gr_runner.report.loading.collecting import read_job
from gr_runner.report.loading.runs import ExcludedRun, StoredRun
from gr_runner.storage.layout import OWN_FOLDER
from gr_runner.storage.record import BUNDLE_FILE, BUNDLE_VERSION, RECORD_FILE
from gr_runner.storage.summary import Summary
from gr_runner.storage.sweep_index import BENCHMARK_FILE, SWEEP_FILE, ListedJob, SweepIndex
from gr_runner.tools import console
from gr_runner.tools.files import read_versioned_json, require_writable, write_json
from gr_runner.tools.ownership import WrittenFiles
from gr_runner.tools.secrets import mapped_texts
from gr_runner.types import Json

_MOST_FINDINGS = 20
_UNFINISHED = ("failed", "killed")


def pack(source: Path, out: Path, hidden: Collection[str] = (), allowed: Collection[str] = ()) -> None:
    """Writes the run, sweep or benchmark in `source` as the zip `out`. See `Anonymity` for the other two."""
    if out.suffix != ".zip" or not all(hidden):
        raise UserError("A bundle's name must end in .zip, as in --out bundle.zip, and a text to hide cannot be empty.")
    written = WrittenFiles(out.parent, "pack")
    written.require_replaceable([out.name])
    with tempfile.TemporaryDirectory() as scratch:
        bundle = _Bundle(source.resolve(), Path(scratch), hidden, allowed)
        bundle.gather()
        paths = sorted(filter(Path.is_file, Path(scratch).rglob("*")))
        files = {path.relative_to(scratch).as_posix(): path for path in paths}
        _refuse_traces(files, bundle.anonymity)
        require_writable(out.parent, "--out")
        with written.replacing() as folder, zipfile.ZipFile(folder / out.name, "w") as archive:
            for name, path in files.items():
                entry = zipfile.ZipInfo(name)  # Its date is always 1980, so equal files give an equal zip.
                entry.external_attr = (0o100755 if path.stat().st_mode & 0o100 else 0o100644) << 16
                archive.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED)
    for place, reason in bundle.missing.items():
        console.warn(f"The bundle lacks {place}, and its README says so. {reason}")
    counts = f"{console.counted(len(bundle.runs), 'run')}, {out.stat().st_size / 1e6:.2f} MB"
    console.say(f"Bundle: {out} ({counts})")


def _refuse_traces(files: Mapping[str, Path], anonymity: Anonymity) -> None:
    if found := [line for name, path in files.items() for line in anonymity.findings(name, path.read_bytes())]:
        lines = found[:_MOST_FINDINGS] + [f"and {len(found) - _MOST_FINDINGS} more"] * (len(found) > _MOST_FINDINGS)
        raise UserError(
            "\n  ".join(["No bundle was written, since these places may reveal who made it:", *lines])
            + f"\nEdit the original and run again. Or give --hide TEXT, which replaces it with {MASK} in the bundle's "
            "code and configs, or --allow TEXT if it is harmless (in Python, hide=[...] and allow=[...])."
        )


class _Bundle:
    """A run's bundle is a run's folder, and a sweep's is a sweep's folder, so every command opens it."""

    def __init__(self, source: Path, root: Path, hidden: Collection[str], allowed: Collection[str]) -> None:
        if (source / BUNDLE_FILE).is_file() or not any((source / name).is_file() for name in (SWEEP_FILE, RECORD_FILE)):
            raise UserError(f"{source} cannot be packed. Give the original folder of one run, sweep or benchmark.")
        self._source, self._root = source, root
        self._index = SweepIndex.read(source) if (source / SWEEP_FILE).is_file() else None
        listed = self._index.jobs if self._index else [ListedJob("", source, None)]
        self._jobs = [
            (job, ExcludedRun(job.name, "refused", job.error) if job.error else read_job(job)) for job in listed
        ]
        started = [job.directory for job, run in self._jobs if isinstance(run, StoredRun) or run.status in _UNFINISHED]
        self._records = newest_first(started)  # The experiment also names the files of the jobs that failed.
        finished = [job.directory for job, run in self._jobs if isinstance(run, StoredRun)]
        self.runs = {run: self._records[run] for run in finished}
        for _, run in self._jobs:
            if isinstance(run, ExcludedRun) and (run.status in ("running", "unreadable") or not self.runs):
                raise UserError(f"{source} cannot be packed, since the job {run.name} is {run.status}: {run.cause}")
        hosts = {Summary.read(run).process.partition(" ")[0] for run in self._records}
        self.anonymity = Anonymity(self._records.values(), hosts, hidden, allowed)
        self.missing: dict[str, str] = {}
        self._edited: list[str] = []
        self._spelled: list[str] = []

    def gather(self) -> None:
        writer, places = self._config_folder(self._root, self._records)
        jobs = []
        for number, (job, run) in enumerate(self._jobs):
            target = self._root / "runs" / str(number) if self._index else self._root
            if isinstance(run, StoredRun):
                writer.write_summary(run.summary, target)
                writer.write_run(job.directory, self.runs[job.directory], places[job.directory], target)
            elif run.status in _UNFINISHED:
                writer.write_summary(Summary("failed" if run.status == "failed" else "killed", run.cause), target)
            jobs.append(ListedJob(writer.message(job.name), target, job.error and writer.message(job.error)))
        if self._index:
            SweepIndex(jobs, "", writer.message(self._index.name), self._index.swept).write(self._root)
        benchmark = None
        if (path := self._source / BENCHMARK_FILE).is_file():
            benchmark = mapped_texts(read_versioned_json(path, 1), "", lambda text, _: writer.text(text))
            write_json(self._root / BENCHMARK_FILE, benchmark)
        command = launch_command(self._source, self.runs.values(), writer, self._spelled)
        dated = [run for run, record in self.runs.items() if record["started"]]  # Release 0.1 stored no time.
        searches = dict(map(self._add_search, searches_behind(dated)))
        write_json(self._root / BUNDLE_FILE, {"format_version": BUNDLE_VERSION, "missing": sorted(self.missing)})
        self._write_readme(command=command, searches=searches, benchmark=benchmark)

    def _config_folder(self, above: Path, runs: Mapping[Path, Json]) -> tuple[RunWriter, dict[Path, dict[str, str]]]:
        """Writes the runs' `own_files`. Also returns the places of each run's inputs there."""
        files = ConfigFolder(above / OWN_FOLDER)
        files.path.mkdir(parents=True)
        writer = RunWriter(files, self.anonymity)
        places = {run: files.add(run, record, Summary.read(run)) for run, record in runs.items()}
        files.renamed[str(self._source)] = "outputs/results"
        write_index(files.path, {self.anonymity.hide(typed): entry for typed, entry in files.index.items()})
        listed = {name for record in runs.values() for name in record["listed_files"]}
        for path in sorted(filter(Path.is_file, files.path.rglob("*"))):
            name = path.relative_to(files.path).as_posix()
            if name.startswith("inputs/") and path.name == MANIFEST_FILE:
                writer.clean_manifest(path)
            elif b"\0" not in (content := path.read_bytes()):
                text = original = content.decode(errors="surrogateescape")
                if is_config_file(name, listed):
                    self._spelled.append(text)
                    text = writer.text(text)
                text = self.anonymity.hide(self.anonymity.without_revealing_comments(text, path.suffix))
                if text != original:
                    path.chmod(path.stat().st_mode | 0o200)
                    path.write_bytes(text.encode(errors="surrogateescape"))
                    self._edited.append(path.relative_to(self._root).as_posix())
        for target, run in files.stored_runs.items():
            writer.write_stored_run(run, target)
        self.missing |= {
            (files.path / name).relative_to(self._root).as_posix(): why for name, why in files.missing.items()
        }
        return writer, places

    def _add_search(self, search: Path) -> tuple[str, str]:
        """Writes its trials, and the files that one of them used. Returns its folder and its command."""
        facts, trials = read_versioned_json(search / trial.SEARCH_FILE, trial.FORMAT_VERSION), trial.read_trials(search)
        best = next(each for each in trials if each.state == "finished")
        runs = [path.parent for path in sorted(search.glob(f"{best.number}/**/{RECORD_FILE}"))]
        folder = f"tuning/{search.name}"
        writer, _ = self._config_folder(self._root / folder, newest_first(runs))
        content = {
            name: facts.get(name)
            for name in ("format_version", "searched", "objective", "judged_on", "conditions", "best_trials")
        }
        overrides = writer.overrides(facts["overrides"])
        content |= {"overrides": overrides, "trials": list(map(dataclasses.asdict, trials))}
        write_json(
            self._root / folder / trial.SEARCH_FILE, mapped_texts(content, "", lambda text, _: writer.message(text))
        )
        searched = [f"{key}={values}" for key, values in facts["searched"].items()]
        flags = ["--config-dir", f"{folder}/{OWN_FOLDER}", "--trials", str(len(trials))]
        options = facts.get("options", {})
        flags += [f"--{name}={options[name]}" for name in ("seeds", "metric", "direction") if options.get(name)]
        flags += ["--no-pruning"] * (options.get("prunes") is False)
        return folder, command_line(["tune", *flags, *overrides, *searched])

    def _write_readme(self, **values: object) -> None:
        records = self.runs.values()
        names = [name for record in self._records.values() for name in record["own_files"]]
        template = resources.files(__package__).joinpath("readme.md.jinja").read_text(encoding="utf-8")
        text = jinja2.Template(template, trim_blocks=True, keep_trailing_newline=True).render(
            values,
            is_sweep=self._index is not None,
            changes=another_seed(records),
            finished=len(self.runs),
            jobs=len(self._jobs),
            versions=sorted({pair for record in records for pair in record["versions"].items()}),
            has_code=not all(name.endswith((".yaml", ".yml")) for name in names)
            or any("command" in record["config"]["recognizer"] for record in records),
            has_pickle=any(record["config"]["model"]["trust_pickle"] for record in records),
            missing=self.missing,
            edited=self._edited,
        )
        (self._root / "README.md").write_text(text, encoding="utf-8")
