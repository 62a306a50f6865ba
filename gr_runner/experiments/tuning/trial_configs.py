"""Composes the config of each trial, with seeds and episodes that no ordinary run will be scored on."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

from gr_runner.config.base import SEED_LIMIT
from gr_runner.config.composing.composer import Composer
from gr_runner.config.composing.compositions import overrides_of
from gr_runner.config.job import JobConfig
from gr_runner.data.dataset import Dataset
from gr_runner.data.location import find_dataset
from gr_runner.data.readers.base import TABLE_KEYS
from gr_runner.data.readers.stored_runs import folder_of
from gr_runner.errors import ConfigError
from gr_runner.experiments.resolving import resolve
from gr_runner.experiments.runs.plan import Plan, make_plan, settings_of
from gr_runner.experiments.tuning.conditions import Condition
from gr_runner.experiments.tuning.space import Params, as_overrides
from gr_runner.storage.record import RECORD_FILE
from gr_runner.storage.tracking.store import Store
from gr_runner.tools import console, seeding
from gr_runner.tools.stats import cluster_numbers
from gr_runner.types import Json

_FOLDS = 5
_DERIVED_SEEDS = 2**31  # `seeding.derive` stays below this, so no run's own recognizer gets a trial's training seed.


@dataclass(frozen=True)
class TrialConfigs:
    """What all trials of a search have in common in one condition."""

    composer: Composer
    condition: Condition
    fixed: list[str]
    """The typed overrides that have one value."""
    seed: int
    """The seed of the search, from which those of its trials are derived."""
    seeds: int
    """How many runs a trial averages."""
    single_attempt: bool = False
    """True if an agent is tuned for its episodes, since retrying the failed ones would hide its failures."""
    data: Json = dataclasses.field(default_factory=dict)
    """Keys of the `data` section that replace the user's in a trial."""

    def later_plans(self, values: Params) -> Iterator[Plan]:
        """The ordinary runs that the user will make with these values after the search, one for each of its seeds."""
        for job in range(len(self.condition.jobs)):
            yield make_plan(self.later_job(values, job))

    def later_job(self, values: Params, job: int = 0) -> JobConfig:
        return resolve(self.composer, self.condition.compose(self.composer, [*self.fixed, *as_overrides(values)], job))

    def job(self, values: Params, repeat: int = 0) -> JobConfig:
        """The config of one run of a trial.

        Its `seed`, which decides the episodes and views, lies above the limit for users' seeds. Its training seeds
        cannot, because libraries take only 32 bits.
        """
        training_seed = _DERIVED_SEEDS + seeding.derive(self.seed, "search", repeat)
        forced = [f"seed={training_seed}", "video.episodes=0", "dry_run=false", "skip_finished=false"]
        forced += ["rollout.require_success=false"] * self.single_attempt
        later = self.condition.compose(self.composer, [*self.fixed, *as_overrides(values)])
        config = self.composer.compose([*overrides_of(later), *self.composer.rewrite(forced)])
        # The pair's overrides are among these already, and must not be refused for contradicting the forced ones.
        config.pairs = {name: [] for name in config.pairs}
        job = resolve(self.composer, config)
        job.values["seed"] = SEED_LIMIT + training_seed
        for section in (job.values["train"], job.values["recognizer"]):
            if "seed" in section:
                section["seed"] = training_seed
        job.values["data"] |= self.data | {"judgements": None}  # People judged other episodes than a trial's.
        return job

    def without_scored_data(self, values: Params) -> "TrialConfigs":
        """Replace any stored episodes that the later run will score by new ones, or by folds of `data.train`."""
        with self.condition.named_in_errors():
            return dataclasses.replace(self, data=_unscored_data(self.later_job(values)))

    def __str__(self) -> str:
        if self.data.get("path"):
            return f"data.train alone, in {self.data['folds']} folds"
        return f"new episodes from {console.counted(self.seeds, 'reserved seed')}"


def _unscored_data(later: JobConfig) -> Json:
    settings = settings_of(later)
    if settings.data.path is None:
        return {}
    if "path" not in settings.data.digests:
        folder = find_dataset(folder_of(settings.data.path, Store(settings.output_root, settings.tracking.uri)))
        if folder.name == "dataset" and (folder.parent / RECORD_FILE).is_file():
            return {"path": None}  # Play them anew, as that run did.
    if settings.data.train is None:
        raise ConfigError(
            "A search may not look at data.path, which a later run scores, and cannot make more such episodes. "
            "Give it others as data.train, in place of any data.folds: keep each subject in only one of the two."
        )
    if (training := make_plan(later).training) is None:
        raise ConfigError("data.train has no effect without a recognizer. Add one, as in recognizer=neighbours.")
    if len(training.by_problem()) > 1:
        raise ConfigError(
            "A search may not look at data.path, and one problem in data.train may hold the episodes that another "
            "scores. Search on the episodes of one problem."
        )
    data: Json = {"path": str(training.folder), "folds": _folds(training)}
    data |= dict.fromkeys(("train", *TABLE_KEYS))
    return data | {"columns": {}, "digests": {}}


def _folds(training: Dataset) -> int:
    subjects = int(cluster_numbers([episode.get("subject") for episode in training.episodes]).max()) + 1
    if subjects < 2:
        raise ConfigError("A search cross-validates within data.train, which needs two or more subjects or episodes.")
    return min(_FOLDS, subjects)
