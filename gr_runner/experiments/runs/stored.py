"""The left half of a run on `data.path`: episodes that exist, and what is known of how they were made."""

import contextlib
import dataclasses
import re
from pathlib import Path

from gr_runner.config.base import SEED_LIMIT
from gr_runner.config.composer import Composer
from gr_runner.config.inheriting import RECORDING_KEYS, Origin
from gr_runner.config.job import RUN_ID, JobConfig
from gr_runner.config.schema import RunSettings
from gr_runner.data.dataset import Dataset
from gr_runner.data.location import find_dataset
from gr_runner.data.readers.minari import our_manifest
from gr_runner.data.readers.minari_files import MinariFiles
from gr_runner.data.readers.sources import NO_NOISE, about, import_scored, imported
from gr_runner.data.readers.track_tables import minari_folder
from gr_runner.data.readers.tracks.goals import Goals
from gr_runner.envs.domain import Domain, build_domain
from gr_runner.envs.inspection import inspection_env
from gr_runner.errors import ConfigError, UserError
from gr_runner.experiments.runs.checks.stored_episodes import check_episodes
from gr_runner.recognition.facts import EpisodeFacts
from gr_runner.storage.layout import RunFolder
from gr_runner.storage.record import RECORD_FILE, read_record
from gr_runner.storage.results import verify_results
from gr_runner.storage.summary import Summary
from gr_runner.storage.tracking.store import Store
from gr_runner.storage.trust.gate import Gate
from gr_runner.storage.trust.named_code import Named, named_code
from gr_runner.storage.trust.own_paths import remember, remember_modules
from gr_runner.storage.trust.stored_folder import StoredFolder
from gr_runner.types import Json

_BUILT_SECTIONS = ("env", "rollout", "noise", "algorithm", "observe", "assume", "recognizer")
_OPTION = re.compile(r"\w[\w -]*([./]\w[\w -]*)*")
"""The name of a file in a config folder, which does not lead out of that folder."""


def folder_of(reference: str, store: Store) -> Path:
    """A run id leads to the folder that the run wrote, or else to a download of its artifacts."""
    path, run_id = Path(reference).expanduser().absolute(), RUN_ID.fullmatch(reference)
    if run_id is None or path.exists():
        return path
    store.check()
    with contextlib.suppress(UserError):
        written = store.directory_of(run_id[1])
        if written is not None and Summary.read(written).mlflow_run_id == run_id[1]:
            find_dataset(written)
            return written
    return store.download(run_id[1], "")


def open_dataset(reference: str, key: str, store: Store) -> Dataset:
    with about(key):
        return Dataset(folder_of(reference, store))


def open_training(settings: RunSettings, facts: EpisodeFacts, store: Store) -> Dataset | None:
    """A table in `data.train` lies in the environment of the episodes to score, and by default has their goals."""
    if settings.data.train is None:
        return None
    if "train" not in settings.data.digests:
        return open_dataset(settings.data.train, "data.train", store)
    return imported("train", settings, facts.domain, Goals(facts.goals, facts.goal_names))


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
        self._stated: set[str] = set()
        self._inherited: list[Named] = []

    def of(self, values: Json, stated: set[str]) -> Origin:
        self._stated = stated
        with about("data.path"):
            if "path" in values["data"]["digests"]:
                return self._admitted(_origin_of_import(values), StoredFolder(Path(values["data"]["path"])), values)
            folder = folder_of(values["data"]["path"], Store(Path(values["output_root"]), values["tracking"]["uri"]))
            dataset, stored = Dataset(folder, verify=False), StoredFolder.of_run(folder)  # The plan verifies it.
            if dataset.manifest["seed"] >= SEED_LIMIT:
                raise UserError(
                    "a search chose its values on these episodes, so no run may score them. Give another run."
                )
            record = read_record(stored.path) if (stored.path / RECORD_FILE).is_file() else None
            known, env_option = _from_record(record) if record else _from_manifest(dataset.manifest)
            known |= {"seed": dataset.observer.seed, "observe": dataset.observer.settings.model_dump()}
            return self._admitted(Origin(known, env_option, None), stored, values, dataset.manifest["environment"])

    def _admitted(self, origin: Origin, folder: StoredFolder, own: Json, environment: Json | None = None) -> Origin:
        takes_class_from_option = "env" in origin.values and "_target_" not in origin.values["env"]
        if takes_class_from_option and not _OPTION.fullmatch(str(origin.env_option)):
            raise UserError(f"{folder.path} names the environment {origin.env_option!r}, which is no option under env.")
        observe = origin.values["observe"]  # A stored mode that the user has left out is not built.
        states_modes = {"observe", "observe.modes"} & self._stated or "modes" not in observe
        modes = (own["observe"] if states_modes else observe)["modes"]
        own_modes = {name: mode for name, mode in observe["own_modes"].items() if name in modes}
        used = {**built_sections(origin.values), "observe": {"own_modes": own_modes}, "environment": environment}
        config_dirs = self._gate.admit(folder, used)
        self._inherited = list(named_code(used))
        return dataclasses.replace(origin, config_dir=config_dirs[0] if config_dirs else None)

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


def _origin_of_import(values: Json) -> Origin:
    """Nothing is known of who made the episodes, unless they are our own export."""
    folder = minari_folder(Path(values["data"]["path"]))
    files = folder and MinariFiles(folder)
    if files and (ours := our_manifest(files)):
        known, env_option = _from_manifest(ours)
        modes = [mode for mode in ours["observe"]["modes"] if mode not in ours["observe"]["own_modes"]]
        observe = {**ours["observe"], "modes": modes or values["observe"]["modes"], "own_modes": {}}
        return Origin({**known, "seed": ours["seed"], "observe": observe}, env_option, None)
    if files and values["env"]["goals"] is not None:
        raise ConfigError("env.goals has no effect on a Minari dataset. Use data.goals, or assume.goals.")
    observe = (
        {"own_modes": {}} if files and "actions" not in files.left_out else {"own_modes": {}, "channels": ["states"]}
    )
    known = {"actor": {"name": "unknown"}, "noise": NO_NOISE, "seed": values["seed"], "observe": observe}
    return Origin(known, None, None)


def _from_record(record: Json) -> tuple[Json, str]:
    return {key: record["config"][key] for key in RECORDING_KEYS}, record["env_option"]


def _from_manifest(manifest: Json) -> tuple[Json, str | None]:
    actor = manifest.get("actor") or {"name": "agent" if manifest["model_keys"] else "unknown"}
    known = {"actor": actor, "noise": manifest["noise"] or NO_NOISE}
    environment = manifest["environment"]
    if environment is None:
        return known, None
    known["env"] = {**environment, "goals": None, "tasks": {}}
    return known, manifest.get("env_option") or environment["name"]


class StoredEpisodes:
    """Refuses what cannot run when it is made, before any work."""

    actor_name = "data"

    def __init__(self, reference: str, settings: RunSettings, store: Store) -> None:
        is_imported = "path" in settings.data.digests
        dataset = import_scored(settings) if is_imported else open_dataset(reference, "data.path", store)
        self.dataset = dataset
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
