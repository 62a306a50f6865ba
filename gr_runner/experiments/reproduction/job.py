"""Running one stored job again from its record."""

import contextlib
import sys
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from gr_runner.agents.cache import ModelCache
from gr_runner.config.composing.overrides import masked_override
from gr_runner.config.job import JobConfig
from gr_runner.config.stated_keys import StatedKeys
from gr_runner.data.dataset import Dataset
from gr_runner.errors import UserError
from gr_runner.experiments.inheriting import built_sections
from gr_runner.experiments.reproduction.comparison import Comparison
from gr_runner.experiments.reproduction.inputs import locate_inputs, settings_in_datasets
from gr_runner.experiments.runs.job import Job
from gr_runner.experiments.runs.plan import make_plan
from gr_runner.experiments.runs.sharing import SharedRecordings
from gr_runner.storage.layout import QUERIES_FILE, REPRODUCTIONS_FOLDER, RunFolder
from gr_runner.storage.provenance.command_files import with_saved_files
from gr_runner.storage.record import read_record
from gr_runner.storage.summary import Summary
from gr_runner.storage.tracking.store import Store
from gr_runner.storage.trust.gate import Gate
from gr_runner.storage.trust.stored_folder import StoredFolder
from gr_runner.tools import console
from gr_runner.tools.files import require_writable, slug
from gr_runner.tools.secrets import concealed

_LONGEST_FOLDER_NAME = 100


@dataclass(frozen=True)
class Reproducer:
    store: Store
    """Its output root has the model cache, and gets the new results."""
    gate: Gate
    new_places: Mapping[str, str]
    """Where the user says that inputs have moved to, by their config keys."""
    trusts_pickle: bool = False
    retrains: bool = False

    def job_of(self, folder: Path) -> JobConfig:
        """The config to run again. Refuses a run that lacks an input, or names code that may not run."""
        record = read_record(folder)
        values = concealed(record["config"], replaces=False)  # A copy, with any stored secret hidden.
        values |= {"output_root": str(self.store.output_root), "dry_run": False, "skip_finished": False}
        values["tracking"] |= {"uri": self.store.given_uri, "mirrors": []}
        values["video"]["episodes"] = 0
        if values["data"]["path"] is not None:
            values["model"]["trust_pickle"] &= self.trusts_pickle
        elif values["model"]["trust_pickle"] and not self.trusts_pickle:
            raise UserError(
                "This run loaded a model with model.trust_pickle=true. If you trust it too, add --trust-pickle "
                "(in Python, trust_code=True)."
            )
        locate_inputs(values, folder, record, self.new_places, self.store)
        used = values if values["data"]["path"] is None else built_sections(values)
        stored = StoredFolder.of_run(folder)
        in_place = {name for name, path in record["listed_from"].items() if Path(path).is_file()}
        self._require_unsaved_modules(stored, [name for name in record["unsaved_files"] if name not in in_place])
        admitted = self.gate.admit(stored, [used, *settings_in_datasets(values, folder, self.store)])
        if self.gate.trusts_code:  # Otherwise a command must run exactly as the gate has admitted it.
            copies = [folder for folder in (self.gate.config_dir, self.gate.saved_copy) if folder]
            values["recognizer"] = with_saved_files(values["recognizer"], record["listed_from"], copies)
        config_dir, data_config_dir, *_ = [*filter(None, [self.gate.config_dir]), *admitted, None, None]
        overrides, named = list(map(masked_override, record["overrides"])), record["algorithm_named"]
        stated = StatedKeys(recorded=set(record["stated"]))
        return JobConfig(values, overrides, named, config_dir, data_config_dir, record["env_option"], stated=stated)

    def _require_unsaved_modules(self, stored: StoredFolder, unsaved: Iterable[str]) -> None:
        folders = [*filter(None, [self.gate.config_dir]), *map(str, stored.existing_config_dirs()), *sys.path]
        for name in unsaved:
            if name.endswith(".py") and not any(Path(folder, name).is_file() for folder in folders):
                raise UserError(
                    f"This run needs {name}, and did not save it because it holds a secret. "
                    "Give the folder with that file as --config-dir."
                )

    def new_folder(self, name: str) -> Path:
        require_writable(parent := self.store.output_root / REPRODUCTIONS_FOLDER, "output_root")
        return Path(tempfile.mkdtemp(prefix=f"{slug(name)[:_LONGEST_FOLDER_NAME]}_", dir=parent))

    def run_again(
        self, job: JobConfig, old: Path, new: Path, empty_cache: Path, shared: SharedRecordings | None = None
    ) -> Comparison:
        """Runs the job into the folder `new`. With `retrains`, its models go to `empty_cache`."""
        original = RunFolder.found(old)
        if job.values["recognizer"]["name"] != "none" and not (original.results / QUERIES_FILE).is_file():
            raise UserError(f"{original.results} has no {QUERIES_FILE} to compare with. Restore it, or run it again.")
        has_episodes = job.values["data"]["path"] is None and not read_record(old)["bundle"]
        recorded = Dataset(old, verify=False) if has_episodes else None
        summary = Summary.read(old)
        keys = [model["key"] for model in (*summary.models, *summary.recognizer_models)]
        plan = make_plan(job, ModelCache(empty_cache if self.retrains else self.store.output_root, keys))
        Job(plan, RunFolder(new), shared=shared).execute(tracked=False)
        return Comparison(original, RunFolder(new), recorded)


def reproduce_run(reproducer: Reproducer, folder: Path) -> bool:
    """Prints the verdict, and returns whether the new run is identical."""
    job = reproducer.job_of(folder)
    if reproducer.retrains and job.values["model"]["path"] and not job.values["data"]["path"]:
        raise UserError("This run loaded its model with model.path, so there is nothing to retrain. Drop --retrain.")
    new = reproducer.new_folder(folder.name)
    try:
        comparison = reproducer.run_again(job, folder, new, empty_cache=new)
    finally:
        with contextlib.suppress(OSError):
            new.rmdir()  # It is empty if the job was refused before any work.
    verdict = "Different." if comparison.difference else f"Identical: {comparison.what_matches()}."
    console.say("\n".join([verdict, *comparison.notes(), f"The new results are in {new}."]))
    return comparison.difference is None
