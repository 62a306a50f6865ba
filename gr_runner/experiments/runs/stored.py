"""The episodes of a run on `data.path`: what the job inherits from them, and the checks that they must pass."""

import dataclasses
import re
from pathlib import Path

from gr_runner.config.composer import Composer
from gr_runner.config.inheriting import Origin
from gr_runner.config.job import JobConfig
from gr_runner.config.schema import RunSettings
from gr_runner.data.dataset import Dataset
from gr_runner.data.readers.base import Source
from gr_runner.data.readers.goals import Goals
from gr_runner.data.readers.sources import blaming, open_episodes, reader_for
from gr_runner.envs.domain import Domain, build_domain
from gr_runner.envs.inspection import inspection_env
from gr_runner.errors import ConfigError, UserError
from gr_runner.experiments.runs.checks.stored_episodes import check_episodes
from gr_runner.recognition.facts import EpisodeFacts
from gr_runner.storage.layout import RunFolder
from gr_runner.storage.results import verify_results
from gr_runner.storage.summary import Summary
from gr_runner.storage.trust.gate import Gate
from gr_runner.storage.trust.named_code import Named, named_code
from gr_runner.storage.trust.own_paths import remember, remember_modules
from gr_runner.types import Json

_BUILT_SECTIONS = ("env", "rollout", "noise", "algorithm", "observe", "assume", "recognizer")
_OPTION = re.compile(r"\w[\w -]*([./]\w[\w -]*)*")
"""The name of a file in a config folder, which does not lead out of that folder."""


def open_training(settings: RunSettings, facts: EpisodeFacts) -> Dataset | None:
    """The episodes of `data.train`. Imported ones are in the environment of those to score, and share their goals."""
    if settings.data.train is None:
        return None
    return open_episodes(Source("train", settings, (facts.domain, Goals(facts.goals, facts.goal_names))))


def default_fractions(settings: RunSettings) -> list[float]:
    """Leaves out the whole track if labels were inferred from the tracks' ends, since it would show the answer."""
    has_inferred = open_episodes(Source("path", settings)).manifest.get("inferred_labels")
    return [fraction for fraction in settings.observe.fractions if fraction < 1 or not has_inferred]


def require_one_unit(scored: Dataset, training: Dataset) -> None:
    """Each table keeps its own unit where the goals name none."""
    units = [dataset.manifest.get("unit") for dataset in (scored, training)]
    if all(units) and units[0] != units[1]:
        raise ConfigError(
            f"data.path is in {units[0]}, and data.train in {units[1]}. Name the unit in the headings of data.goals, "
            f"as in x ({units[0]}), and tables are converted to it."
        )


def import_notes(scored: Dataset | None, training: Dataset | None) -> list[str]:
    """What was doubtful when they were recorded, and what was left out, changed or inferred on import."""
    datasets = {"data.path": scored, "data.train": training}
    return [
        f"{key}: {note}"
        for key, dataset in datasets.items()
        if dataset is not None
        for note in (*dataset.manifest.get("warnings", ()), *dataset.manifest.get("import_notes", ()))
    ]


def verify_run(directory: Path) -> None:
    """Raises UserError unless its dataset and its results are whole."""
    Dataset(directory)
    verify_results(RunFolder.found(directory), Summary.read(directory))


class Origins:
    """Finds out how the episodes in one job's `data.path` were made. What they name passes the gate first."""

    def __init__(self, composer: Composer) -> None:
        self._gate = Gate(composer.config_dir, composer.trusts_code)
        self._inherited: list[Named] = []

    def of(self, values: Json, stated: set[str]) -> Origin:
        with blaming("data.path"):
            defaults = reader_for(Path(values["data"]["path"])).defaults(values)
            inherited, env_option = defaults.values, defaults.env_option
            if "env" in inherited and "_target_" not in inherited["env"] and not _OPTION.fullmatch(str(env_option)):
                raise UserError(
                    f"{defaults.folder.path} names the environment {env_option!r}, which is no option under env."
                )
            observe = inherited["observe"]  # A stored mode that the user has left out is not built.
            has_own_modes = {"observe", "observe.modes"} & stated or "modes" not in observe
            modes = (values["observe"] if has_own_modes else observe)["modes"]
            own_modes = {name: mode for name, mode in observe["own_modes"].items() if name in modes}
            used = built_sections(inherited) | {
                "observe": {"own_modes": own_modes},
                "environment": defaults.environment,
            }
            config_dirs = self._gate.admit(defaults.folder, used)
        self._inherited = list(named_code(used))
        return Origin(inherited, env_option, config_dirs[0] if config_dirs else None)

    def remember_own_code(self, job: JobConfig) -> None:
        """So that this job's results can be opened again unasked. A name that it inherited is not the user's own."""
        if job.config_dir is not None:
            remember(Path(job.config_dir))
        if uri := job.values["tracking"]["uri"]:
            remember(str(uri))
        inherited = {named.name for named in self._inherited}
        used = job.values if job.values["data"]["path"] is None else built_sections(job.values)
        remember_modules(named for named in named_code(used) if named.name not in inherited)


def built_sections(config: Json) -> Json:
    """Of a run on stored episodes. The other sections only describe the actor, so their classes are never imported."""
    return {name: config[name] for name in _BUILT_SECTIONS if name in config}


class StoredEpisodes:
    """Refuses what cannot run when it is made, before any work."""

    actor_name = "data"

    def __init__(self, settings: RunSettings) -> None:
        self.dataset = dataset = open_episodes(Source("path", settings))
        self.domain = self._domain(settings)
        self.facts = EpisodeFacts(
            self.domain,
            dataset.observation_space,
            dataset.action_space,
            settings.noise,
            dataset.goals,
            dataset.goal_names,
            dataset.has_actions,
            frozenset(dataset.manifest["model_keys"].values()),
            dataset.manifest.get("revealing_keys"),
        )
        if dataset.manifest["environment"] is None and not self.domain.is_placeholder:
            self._place_in_environment()
        if not dataset.has_actions and "actions" in settings.observe.channels:
            raise ConfigError(
                f"observe.channels={settings.observe.channels}, but the episodes in {dataset.folder} have no actions. "
                "Set observe.channels=[states]."
            )
        check_episodes(dataset, self.domain, settings)

    def _domain(self, settings: RunSettings) -> Domain:
        """The manifest's has the wrappers and arguments that a loaded model brought with it.

        That of an import only repeats the settings, and has not passed the gate.
        """
        stored = None if "path" in settings.data.digests else self.dataset.manifest["environment"]
        return build_domain({**(settings.rollout.env or settings.env), **(stored or {})}, "env")

    def _place_in_environment(self) -> None:
        """The dataset names no environment, and the user does."""
        with inspection_env(self.domain) as env:
            if misfit := self.facts.simulator_misfit(env):
                raise ConfigError(
                    f"The dataset in {self.dataset.folder} does not fit env={self.domain.name}: it has {misfit} there. "
                    "Name the environment that it was made in, or leave env out."
                )
            self.facts = dataclasses.replace(self.facts, action_space=env.action_space)
        self.domain.check_goals(self.dataset.goals, "data.path")
