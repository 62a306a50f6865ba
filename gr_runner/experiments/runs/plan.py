"""Planning: from a job's resolved config to the checked objects that it names.

Most mistakes are refused here, before anything is trained or recorded. `make_plan` lists the steps.
"""

import dataclasses
import functools
from pathlib import Path
from typing import TYPE_CHECKING

from gr_runner.agents.cache import ModelCache
from gr_runner.agents.spec import ModelSpec
from gr_runner.config.base import validate
from gr_runner.config.composing.composer import make_importable
from gr_runner.config.job import JobConfig
from gr_runner.config.schema import RunSettings
from gr_runner.data.dataset import Dataset
from gr_runner.data.observer.observer import Observer
from gr_runner.data.readers.base import TABLE_KEYS
from gr_runner.errors import ConfigError, UserError
from gr_runner.evaluation.checks import (
    in_problem,
    refuse_overlap,
    require_answers,
    require_memory_for_scores,
    require_problems_in_both,
)
from gr_runner.evaluation.dataset_problems import problems_of
from gr_runner.evaluation.outside.base import OutsideMethod, outside_method
from gr_runner.evaluation.outside.questions import require_small_states
from gr_runner.evaluation.problem import Problem
from gr_runner.experiments.runs.checks.agents import check_models
from gr_runner.experiments.runs.identifying import identity_of
from gr_runner.experiments.runs.recording import Recording
from gr_runner.experiments.runs.stored import StoredEpisodes, import_notes, open_training, require_one_unit, verify_run
from gr_runner.recognition.folds import require_enough
from gr_runner.recognition.plan import RecognizerPlan
from gr_runner.recognition.setup import LabelledEpisodes, ProblemSetup
from gr_runner.storage.finished import FinishedIndex
from gr_runner.storage.migrations.added_keys import without_added_defaults
from gr_runner.storage.provenance.identity import Identity
from gr_runner.storage.provenance.listed_files import listed_files
from gr_runner.storage.provenance.opened_files import watch
from gr_runner.storage.provenance.own_sources import Source, own_sources
from gr_runner.storage.record import result_keys
from gr_runner.storage.results import is_oracle
from gr_runner.storage.tracking import mirrors
from gr_runner.storage.tracking.store import Store
from gr_runner.storage.user_code import passed_object
from gr_runner.tools import console

if TYPE_CHECKING:
    from gr_runner.evaluation.outside.judgements import Judgements

_IMPORT_KEYS = ("path", *TABLE_KEYS, "digests", "import_version")
"""The keys under `data` that say how a table is imported."""


def settings_of(job: JobConfig) -> RunSettings:
    """The config as typed settings. This also makes the user's own classes importable."""
    make_importable(job.config_dir, job.data_config_dir)
    if own_sources(job.values):
        watch([job.config_dir, job.data_config_dir], job.values)
    return validate(RunSettings, job.values)


class Plan:
    """What a job will use. `make_plan` gives it the episodes, and then adds the recognizer and checks the whole."""

    def __init__(
        self, job: JobConfig, settings: RunSettings, cache: ModelCache, episodes: Recording | StoredEpisodes
    ) -> None:
        self.job, self.settings, self.cache, self.episodes = job, settings, cache, episodes
        self.facts, self.domain, self.goals = episodes.facts, episodes.facts.domain, episodes.facts.goals
        self.is_oracle = is_oracle(job.values)
        self.store = Store(settings.output_root, settings.tracking.uri)
        self.listed_files = listed_files(settings.recognizer, [job.config_dir, job.data_config_dir])
        """The files in `recognizer.files`."""
        self.agents = episodes.agents if isinstance(episodes, Recording) else None
        """The actor's agents, if the job records episodes with any."""
        self.actor_keys = self.agents.keys if self.agents else []
        self.stored = episodes.dataset if isinstance(episodes, StoredEpisodes) else None
        """The episodes in `data.path`."""
        hidden_keys = [*self.domain.hidden_keys(), *(self.stored.observer.hidden_keys if self.stored else ())]
        self.observer = Observer(settings.observe, settings.seed, dict.fromkeys(hidden_keys))
        self.training: Dataset | None = None
        """The episodes in `data.train`."""
        self.recognition: RecognizerPlan | None = None
        self.outside_method: OutsideMethod | None = None
        self.judgements: Judgements | None = None
        self.problems: list[Problem] = []
        """What the recognizer will answer. Empty if the episodes have yet to be recorded."""
        self.recognizer_specs: list[ModelSpec] = []

    @property
    def warnings(self) -> list[str]:
        """About the environments, and about what was imported."""
        recorded = self.episodes.warnings if isinstance(self.episodes, Recording) else []
        imported = import_notes(self.stored, self.training)
        simulated = self.recognition.warnings if self.recognition else []
        passed = passed_object(self.settings.recognizer.get("_target_"))
        unsaved = [passed.warning] if passed and passed.warning else []
        return list(dict.fromkeys([*recorded, *imported, *simulated, *unsaved]))

    @property
    def name(self) -> str:
        settings = self.settings
        recognizer = f"-{self.recognition.name}" if self.recognition else ""
        place = self.domain.id if self.domain.name == "gym" else self.domain.name
        return settings.tracking.run_name or f"{place}-{self.episodes.actor_name}{recognizer}-seed{settings.seed}"

    @property
    def recognizer_keys(self) -> list[str]:
        return [spec.key for spec in self.recognizer_specs]

    def dataset_in(self, folder: Path) -> Dataset:
        """The job's episodes, without a run. Unless they are stored ones, they are recorded into `folder`."""
        if isinstance(self.episodes, StoredEpisodes):
            return self.episodes.dataset
        models = self.agents.obtain(self.cache) if self.agents else {}
        self.episodes.record(self.episodes.actor_plan.actor(models), models, self.observer, folder)
        return Dataset(folder)

    def problems_in(self, recorded: Dataset) -> list[Problem]:
        """What the recognizer will answer, once the job's episodes have been recorded."""
        assert self.recognition is not None
        if self.training is not None:
            refuse_overlap(recorded, self.training)
        return problems_of(recorded, self.recognition.setup, self.settings.data.folds, self.settings.seed)

    def all_specs(self) -> list[ModelSpec]:
        actors = self.agents.specs.values() if self.agents else ()
        return list({spec.key: spec for spec in (*actors, *self.recognizer_specs)}.values())

    @functools.cached_property
    def own_sources(self) -> list[Source]:
        return own_sources({key: value for key, value in result_keys(self.job.values).items() if key != "data"})

    @functools.cached_property
    def identity(self) -> Identity:
        inputs = self.agents.stored_inputs() if self.agents else {}
        if self.judgements:
            inputs = inputs | {"data.judgements": {"its content": self.judgements.digest}}
        datasets = {"data.path": self.stored, "data.train": self.training}
        return identity_of(self.job, self.domain, inputs, datasets, self.listed_files)

    def finished_index(self) -> FinishedIndex:
        keys = [*self.actor_keys, *self.recognizer_keys]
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
        """Refuses an output folder that holds this run's input, since a used folder's content is moved aside."""
        for dataset in filter(None, (self.stored, self.training)):
            folder = dataset.folder.resolve()
            at_risk = folder.parents[:2] if key == "hydra.sweep.dir" else (folder, folder.parent)
            if directory.resolve() in at_risk and (folder.name == "dataset" or directory.resolve() == folder):
                raise ConfigError(f"{key}={directory} holds the episodes that this run reads. Choose another folder.")


def make_plan(job: JobConfig, cache: ModelCache | None = None) -> Plan:
    """Raises UserError for a job that cannot run. A `cache` replaces the one in the job's output root."""
    settings = settings_of(job)
    mirrors.check_installed(list(settings.tracking.mirrors))
    cache = cache or ModelCache(settings.output_root)
    # This step may download a model or a run, or import a table.
    episodes = Recording(job, settings, cache) if settings.data.path is None else StoredEpisodes(settings)
    plan = Plan(job, settings, cache, episodes)
    plan.observer.check()
    if settings.recognizer["name"] == "none":
        _refuse_keys_for_a_recognizer(plan)
    else:
        _plan_recognizer(plan)
    check_models(plan.agents, plan.all_specs(), plan.facts, cache, settings.model.trust_pickle)
    return plan


def _refuse_keys_for_a_recognizer(plan: Plan) -> None:
    changed, is_imported = without_added_defaults(plan.job.values), "path" in plan.settings.data.digests
    for section in ("data", "assume"):
        for key in changed.get(section, ()):
            if not (is_imported and section == "data" and key in _IMPORT_KEYS):
                raise ConfigError(
                    f"{section}.{key} has no effect without a recognizer. Add one, as in recognizer=bayes."
                )


def _plan_recognizer(plan: Plan) -> None:
    """This opens or imports `data.train`. In the checks, the first fold stands for the other folds."""
    settings, stored, folds = plan.settings, plan.stored, plan.settings.data.folds
    if plan.is_oracle:
        from gr_runner.experiments.runs.checks.oracle import require_exact  # It imports the domains that it models.

        require_exact(settings, plan.episodes)
    if settings.data.train is not None and folds is not None:
        raise ConfigError("data.folds and data.train each say what the recognizer learns from. Give only one.")
    plan.training = training = open_training(settings, plan.facts)
    if training:
        require_problems_in_both(stored, training)
    episodes = len(stored) if stored else settings.rollout.episodes * len(plan.goals)
    facts = plan.facts if training is None else plan.facts.with_goals_of_log(training.goals)
    setup = ProblemSetup(facts, settings.observe, settings.assume, training)
    if stored is not None:
        plan.problems = problems_of(stored.seen_by(plan.observer), setup, folds, settings.seed)
        setup = plan.problems[0].setup
    elif folds is not None:
        require_enough(folds, episodes)
        setup = dataclasses.replace(setup, other_folds=LabelledEpisodes())
    plan.recognition = recognition = RecognizerPlan(settings.recognizer, setup, plan.cache, rollout=settings.rollout)
    with in_problem(plan.problems[0].name if plan.problems else None):
        plan.recognizer_specs = recognition.check()
    for problem in plan.problems[1:]:
        if not problem.fold:
            with in_problem(problem.name):
                dataclasses.replace(recognition, setup=problem.setup).check()
    if not (stored and stored.tasks):
        require_answers(setup.candidates, plan.goals, stored)
    require_memory_for_scores(recognition, episodes, stored, plan.problems)
    if stored and training:
        require_one_unit(stored, training)
        refuse_overlap(stored, training)
    plan.outside_method = outside_method(recognition)
    if plan.outside_method:
        require_small_states(setup, plan.outside_method.declared)
        plan.outside_method.check(plan.problems)
    if settings.data.judgements is not None:
        from gr_runner.evaluation.outside.judgements import Judgements  # It imports pandas.

        plan.judgements = Judgements(Path(settings.data.judgements))
        if plan.problems:
            plan.judgements.of(plan.problems)
