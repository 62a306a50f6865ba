"""One stored run, made again."""

import sys
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from gr_runner.config.overrides import masked_override
from gr_runner.data.dataset import Dataset
from gr_runner.data.readers.sources import import_scored
from gr_runner.data.readers.track_tables import content_digest
from gr_runner.errors import UserError
from gr_runner.experiments.reproduction.comparison import Comparison, possible_causes
from gr_runner.experiments.reproduction.inputs import settle_inputs, stored_settings
from gr_runner.experiments.resolving import JobConfig
from gr_runner.experiments.runs.job import Job
from gr_runner.experiments.runs.plan import Plan
from gr_runner.experiments.runs.sharing import Recordings
from gr_runner.experiments.runs.stored import built_sections, open_training
from gr_runner.storage.layout import QUERIES_FILE, REPRODUCTIONS_FOLDER, RunFolder
from gr_runner.storage.record import read_record
from gr_runner.storage.summary import Summary
from gr_runner.storage.tracking.store import Store
from gr_runner.storage.trust.gate import Gate
from gr_runner.storage.trust.stored_folder import StoredFolder
from gr_runner.tools.files import require_writable, slug
from gr_runner.tools.secrets import concealed

READ_DIFFERENTLY = "Repeated on what release 0.2 imported. This release reads the data differently, or refuses it."

_LONGEST_NAME = 100


@dataclass(frozen=True)
class RunReproduction:
    is_identical: bool
    finding: str
    """What matches, or the first difference."""
    causes: list[str]
    set_aside: frozenset[str] = frozenset()
    """The metrics that could not be compared."""
    is_read_differently: bool = False
    """Whether it was repeated on an earlier release's import, which today's reader would not make."""


@dataclass(frozen=True)
class Repeater:
    store: Store
    """Its output root has the model cache, and gets the new results."""
    gate: Gate
    moved: Mapping[str, str]
    """The places of inputs, as the user typed them."""
    trusts_pickle: bool = False
    retrains: bool = False

    def job_of(self, folder: Path) -> JobConfig:
        """Refuses a run that lacks an input, or names code that may not run."""
        record = read_record(folder)
        values = concealed(record["config"], replaces=False)  # A copy. Old runs stored their secrets.
        values |= {"output_root": str(self.store.output_root), "dry_run": False, "skip_finished": False}
        values["tracking"] |= {"uri": self.store.given_uri, "mirrors": []}
        values["video"]["episodes"] = 0
        if values["data"]["path"] is not None:
            values["model"]["trust_pickle"] &= self.trusts_pickle
        elif values["model"]["trust_pickle"] and not self.trusts_pickle:
            raise UserError(
                "This run loaded a model with model.trust_pickle=true. If you trust it too, add --trust-pickle."
            )
        settle_inputs(values, folder, record, self.moved, self.store)
        used = values if values["data"]["path"] is None else built_sections(values)
        stored = StoredFolder.of_run(folder)
        self._require_unsaved_modules(stored, record.get("unsaved_files", {}))
        admitted = self.gate.admit(stored, [used, *stored_settings(values, folder, self.store)])
        folders = [*filter(None, [self.gate.config_dir]), *admitted, None, None]
        overrides, named = list(map(masked_override, record["overrides"])), record["algorithm_named"]
        return JobConfig(values, overrides, named, folders[0], folders[1], record["env_option"])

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
        return Path(tempfile.mkdtemp(prefix=f"{slug(name)[:_LONGEST_NAME]}_", dir=parent))

    def repeat(
        self, folder: Path, job: JobConfig, new_folder: Path, fresh_cache: Path, shared: Recordings | None = None
    ) -> RunReproduction:
        old, new = RunFolder.found(folder), RunFolder(new_folder)
        recorded = Dataset(folder, verify=False) if job.values["data"]["path"] is None else None
        metrics, has_scores = Summary.read(folder).metrics, job.values["recognizer"]["name"] != "none"
        if has_scores and not (old.results / QUERIES_FILE).is_file():
            raise UserError(f"{old.results} has no {QUERIES_FILE} to compare with. Restore it, or run the job again.")

        plan = Plan(job, cache_root=fresh_cache if self.retrains else None)
        digest = str(Job(plan, new, shared=shared).execute(tracked=False).dataset_digest)
        comparison = Comparison(old, new, recorded)
        if difference := comparison.first_difference:
            return RunReproduction(False, difference, possible_causes(old, new))
        count = len(Dataset(new_folder, verify=False))
        data = f"all {count} episodes match" if recorded else f"the {count} stored episodes are the same"
        rest = ", and all scores match" * has_scores + ", as do the metrics" * bool(metrics)
        finding = f"{data} (digest {digest[:16]}){rest}"
        return RunReproduction(True, finding, [], frozenset(comparison.set_aside), _is_read_differently(plan))


def _is_read_differently(plan: Plan) -> bool:
    """False where the files are gone or have changed, since there is then nothing to read."""
    data = plan.settings.data
    if data.import_version is None:
        return False
    if any(content_digest(Path(getattr(data, key))) != digest for key, digest in data.digests.items()):
        return False
    today = plan.settings.model_copy(update={"data": data.model_copy(update={"import_version": None})})
    try:
        scored = import_scored(today) if "path" in data.digests else plan.stored
        training = open_training(today, plan.facts, plan.store)
    except UserError:
        return True
    pairs = ((plan.stored, scored), (plan.training, training))
    return any(then.digest != now.digest for then, now in pairs if then and now)
