"""A job's config, checked and turned into the objects that it names. Most refusals come from here, before any work."""

import dataclasses
import functools
from pathlib import Path

from omegaconf import DictConfig

from gr_runner.agents.cache import ModelCache
from gr_runner.agents.spec import ModelSpec
from gr_runner.config.base import validate
from gr_runner.config.composer import Composer, make_importable
from gr_runner.config.job import JobConfig
from gr_runner.config.overrides import PATH_KEYS
from gr_runner.config.schema import RunSettings, StatedSeed
from gr_runner.config.sections import section_of
from gr_runner.data.dataset import Dataset
from gr_runner.data.observer.observer import Observer
from gr_runner.data.readers.base import NOTATION_KEYS
from gr_runner.envs.size_recipes import fit_to_layout
from gr_runner.errors import ConfigError, UserError
from gr_runner.evaluation.checks import refuse_overlap, require_answers, require_memory_for_scores
from gr_runner.experiments.resolving import resolve
from gr_runner.experiments.runs.checks.agents import check_models
from gr_runner.experiments.runs.identifying import identity_of
from gr_runner.experiments.runs.recording import Recording
from gr_runner.experiments.runs.stored import (
    Origins,
    StoredEpisodes,
    default_fractions,
    import_notes,
    open_training,
    require_one_unit,
    verify_run,
)
from gr_runner.recognition.folds import require_enough
from gr_runner.recognition.plan import LabelledEpisodes, RecognizerPlan
from gr_runner.storage.finished import FinishedIndex
from gr_runner.storage.holds import hold
from gr_runner.storage.migrations.added_keys import without_added_defaults
from gr_runner.storage.provenance.identity import Identity
from gr_runner.storage.provenance.listed_files import listed_files
from gr_runner.storage.provenance.opened_files import watch
from gr_runner.storage.provenance.own_sources import Source, own_sources
from gr_runner.storage.record import result_keys
from gr_runner.storage.tracking import mirrors
from gr_runner.storage.tracking.store import Store
from gr_runner.tools import console

_OF_THE_IMPORT = [f"data.{key}" for key in ("path", "goals", "columns", *NOTATION_KEYS, "digests", "import_version")]


def job_config(composer: Composer, config: DictConfig) -> JobConfig:
    if composer.config_dir:  # Resolving may already import the user's environment.
        watch([composer.config_dir])
    origins = Origins(composer)
    job = resolve(composer, config, origins.of, fit_to_layout)
    origins.remember_own_code(job)
    validate(StatedSeed, {"seed": job.values["seed"]})
    inputs = (section_of(job.values, key) for key in PATH_KEYS if key != "output_root")
    hold(Path(str(job.values["output_root"])), (section[name] for section, name in inputs if section.get(name)))
    if "path" in job.values["data"]["digests"] and not {"observe", "observe.fractions"} & job.stated.explicit:
        job.values["observe"]["fractions"] = default_fractions(settings_of(job))
    return job


def settings_of(job: JobConfig) -> RunSettings:
    make_importable(job.config_dir, job.data_config_dir)
    if own_sources(job.values):
        watch([job.config_dir, job.data_config_dir], job.values)
    return validate(RunSettings, job.values)


class Plan:
    def __init__(self, job: JobConfig, cache_root: Path | None = None) -> None:
        self.job, self.settings = job, settings_of(job)
        settings = self.settings
        self.cache = ModelCache(cache_root or settings.output_root)
        self.store = Store(settings.output_root, settings.tracking.uri)
        mirrors.check_installed(list(settings.tracking.mirrors))
        self.listed_files = listed_files(settings.recognizer, [job.config_dir, job.data_config_dir])

        # The left half: where the episodes come from.
        path = settings.data.path
        self.episodes = Recording(job, settings) if path is None else StoredEpisodes(settings)
        self.facts = self.episodes.facts
        self.domain, self.goals = self.facts.domain, self.facts.goals
        self.agents = self.episodes.agents if isinstance(self.episodes, Recording) else None
        self.stored = self.episodes.dataset if isinstance(self.episodes, StoredEpisodes) else None

        # The right half: who looks at them.
        hidden_keys = [*self.domain.hidden_keys(), *(self.stored.observer.hidden_keys if self.stored else ())]
        self.observer = Observer(settings.observe, settings.seed, dict.fromkeys(hidden_keys))
        self.observer.check()
        self.folds = settings.data.folds
        self.recognition = self._recognition()
        self.recognizer_specs = self.recognition.check() if self.recognition else []
        check_models(self.agents, self.all_specs(), self.facts, self.cache, settings.model.trust_pickle)
        if self.recognition:
            require_answers(self.recognition.candidates, self.goals, self.stored)
            episodes = len(self.stored) if self.stored else settings.rollout.episodes * len(self.goals)
            require_memory_for_scores(self.recognition, episodes, self.stored)
        if self.stored and self.training:
            require_one_unit(self.stored, self.training)
            refuse_overlap(self.stored, self.training)

    def _recognition(self) -> RecognizerPlan | None:
        settings = self.settings
        if settings.recognizer["name"] != "none":
            if settings.data.train is not None and settings.data.folds is not None:
                raise ConfigError("data.folds and data.train each say what the recognizer learns from. Give only one.")
            training = open_training(settings, self.facts)
            setup = RecognizerPlan(
                settings.recognizer, self.facts, settings.observe, settings.assume, self.cache, training
            )
            setup = dataclasses.replace(setup, rollout=settings.rollout)
            return setup if settings.data.folds is None else self._first_fold(setup, settings.data.folds)
        changed = without_added_defaults(self.job.values)
        keys = [f"{section}.{key}" for section in ("data", "assume") for key in changed.get(section, ())]
        if idle := [key for key in keys if key not in _OF_THE_IMPORT or "path" not in settings.data.digests]:
            raise ConfigError(f"{idle[0]} has no effect without a recognizer. Add one, as in recognizer=bayes.")
        return None

    def _first_fold(self, setup: RecognizerPlan, folds: int) -> RecognizerPlan:
        """It stands for all folds in the checks."""
        if self.stored is not None:
            return setup.in_folds(self.stored, folds, self.settings.seed)[1][0]
        episodes = self.settings.rollout.episodes * len(self.goals)
        require_enough(folds, episodes, subjects=episodes)
        return dataclasses.replace(setup, other_folds=LabelledEpisodes())

    @property
    def warnings(self) -> list[str]:
        """About the environments, and about what was imported."""
        recorded = self.episodes.warnings if isinstance(self.episodes, Recording) else []
        imported = import_notes(self.stored, self.training)
        simulated = self.recognition.warnings if self.recognition else []
        return list(dict.fromkeys([*recorded, *imported, *simulated]))

    @property
    def training(self) -> Dataset | None:
        return self.recognition.training if self.recognition else None

    @property
    def name(self) -> str:
        settings = self.settings
        recognizer = f"-{self.recognition.name}" if self.recognition else ""
        place = self.domain.short_name()
        return settings.tracking.run_name or f"{place}-{self.episodes.actor_name}{recognizer}-seed{settings.seed}"

    @property
    def actor_keys(self) -> list[str]:
        """Of the models that this run's own actor uses."""
        return self.agents.keys if self.agents else []

    def all_specs(self) -> list[ModelSpec]:
        actors = self.agents.specs.values() if self.agents else ()
        return list({spec.key: spec for spec in (*actors, *self.recognizer_specs)}.values())

    @functools.cached_property
    def own_sources(self) -> list[Source]:
        return own_sources({key: value for key, value in result_keys(self.job.values).items() if key != "data"})

    @functools.cached_property
    def identity(self) -> Identity:
        inputs = self.agents.stored_inputs() if self.agents else {}
        datasets = {"data.path": self.stored, "data.train": self.training}
        return identity_of(self.job, self.domain, inputs, datasets, self.listed_files)

    def finished_index(self) -> FinishedIndex:
        keys = [*self.actor_keys, *(spec.key for spec in self.recognizer_specs)]
        return FinishedIndex(self.settings.output_root, self.job.values, keys, self.identity)

    def finished_in(self) -> Path | None:
        """Under `skip_finished`, the folder in which this very job has finished, if it is still whole."""
        directory = self.finished_index().find() if self.settings.skip_finished else None
        if directory is not None:
            try:
                verify_run(directory)
            except UserError as error:
                console.warn(f"This job had finished, but is run again: {error}")
                return None
        return directory

    def check_directory(self, directory: Path, key: str) -> None:
        """A folder that is used again has its content set aside, which must not befall this run's own input."""
        for dataset in filter(None, (self.stored, self.training)):
            folder = dataset.folder.resolve()
            at_risk = folder.parents[:2] if key == "hydra.sweep.dir" else (folder, folder.parent)
            if directory.resolve() in at_risk and (folder.name == "dataset" or directory.resolve() == folder):
                raise ConfigError(f"{key}={directory} holds the episodes that this run reads. Choose another folder.")
