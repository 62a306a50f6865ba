"""The left half of a run on `data.path`: episodes that exist, and what is known of how they were made."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path

from gr_runner.config.base import SEED_LIMIT
from gr_runner.config.inheriting import LEFT_HALF, Origin
from gr_runner.config.overrides import key_of
from gr_runner.config.own_code import make_importable, refuse_foreign_calls
from gr_runner.config.resolving import RUN_ID, acting_option
from gr_runner.config.schema import RunSettings
from gr_runner.config.track_tables import minari_folder
from gr_runner.dataset.location import find_dataset
from gr_runner.dataset.minari_episodes import our_manifest
from gr_runner.dataset.minari_files import MinariFiles
from gr_runner.dataset.reader import Dataset
from gr_runner.dataset.tracks.goals import Goals
from gr_runner.envs.domain import Domain, build_domain, build_stored_domain
from gr_runner.envs.no_simulator import NoSimulator
from gr_runner.envs.specimens import specimen
from gr_runner.errors import ConfigError, UserError
from gr_runner.recognition.setup import Scene
from gr_runner.records.layout import RunFolder
from gr_runner.records.record import RECORD_FILE, read_record
from gr_runner.records.results import verify_results
from gr_runner.records.summary import Summary
from gr_runner.runner.imports import NO_NOISE, imported
from gr_runner.tracking.store import Store
from gr_runner.types import Json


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


@contextlib.contextmanager
def _about(key: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise ConfigError(f"{key}: {error}") from None


def open_dataset(reference: str, key: str, store: Store) -> Dataset:
    with _about(key):
        return Dataset(folder_of(reference, store))


def open_training(settings: RunSettings, scene: Scene, store: Store) -> Dataset | None:
    """A table in `data.train` lies in the environment of the episodes to score, and by default has their goals."""
    if settings.data.train is None:
        return None
    if "train" not in settings.data.digests:
        return open_dataset(settings.data.train, "data.train", store)
    with _about("data.train"):
        return imported("train", settings, scene.domain, Goals(scene.goals, scene.goal_names))


def import_notes(scored: Dataset | None, training: Dataset | None) -> list[str]:
    """What was left out, changed or inferred when they were imported."""
    datasets = {"data.path": scored, "data.train": training}
    return [
        f"{key}: {note}"
        for key, dataset in datasets.items()
        if dataset is not None
        for note in dataset.manifest.get("import_notes", ())
    ]


def _import_scored(settings: RunSettings) -> Dataset:
    domain = build_domain(settings.env, "env")
    if settings.env.get("random_goals") is not None:
        raise ConfigError("env.random_goals has no effect on imported episodes. Give their goals as data.goals.")
    if domain.goals is not None and settings.data.goals is not None:
        raise ConfigError("env.goals has no effect beside data.goals. To change the candidates, use assume.goals.")
    with _about("data.path"):
        return imported("path", settings, domain, None if settings.data.goals else _goals_of(domain))


def _goals_of(domain: Domain) -> Goals | None:
    if domain.goals is not None:
        return Goals(domain.task_goals(), {})
    if not domain.tasks:
        return None
    return Goals(domain.task_goals(), {}, [f"Without data.goals, the goals are those of env.task={domain.task}."])


def verify_run(directory: Path) -> None:
    """Raises UserError unless its dataset and its results are whole."""
    Dataset(directory)
    verify_results(RunFolder.found(directory), Summary.read(directory))


def origin_of(values: Json) -> Origin:
    if "path" in values["data"]["digests"]:
        with _about("data.path"):
            return _origin_of_import(values)
    store = Store(Path(values["output_root"]), values["tracking"]["uri"])
    with _about("data.path"):
        folder = folder_of(values["data"]["path"], store)
        record = _record_beside(folder)
        config_dir = record and (record["data_config_dir"] or record["config_dir"])
        config_dir = config_dir if config_dir and Path(config_dir).is_dir() else None
        make_importable(config_dir)
        dataset = Dataset(folder, verify=False)  # The plan does that.
        if dataset.manifest["seed"] >= SEED_LIMIT:
            raise UserError("a search chose its values on these episodes, so no run may score them. Give another run.")
        known, env_option = _from_record(record) if record else _from_manifest(dataset.manifest)
        observe = dataset.observer.settings.model_dump()
        return Origin({**known, "seed": dataset.observer.seed, "observe": observe}, env_option, config_dir)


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


def _record_beside(folder: Path) -> Json | None:
    """`folder` is a run's, or the dataset folder inside one, or a dataset alone."""
    run_folder = folder.parent if folder.name == "dataset" and not (folder / RECORD_FILE).is_file() else folder
    return read_record(run_folder) if (run_folder / RECORD_FILE).is_file() else None


def _from_record(record: Json) -> tuple[Json, str]:
    config = record["config"]
    typed = [override.partition("=")[2] for override in record["overrides"] if key_of(override) == "env"]
    env_option = record["env_option"] or acting_option(config, typed[-1] if typed else config["env"]["name"])
    return {key: config[key] for key in LEFT_HALF}, env_option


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
        dataset = _import_scored(settings) if is_imported else open_dataset(reference, "data.path", store)
        self.dataset = dataset
        self.domain = self._domain(settings)
        refuse_foreign_calls([settings.noise], "start", dataset.folder)
        refuse_foreign_calls(settings.observe.own_modes.values(), "select", dataset.folder)
        self.scene = Scene(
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
        if dataset.manifest["environment"] is None and not isinstance(self.domain, NoSimulator):
            self._place_in_environment()
        if not dataset.has_actions and "actions" in settings.observe.channels:
            raise ConfigError(
                f"observe.channels={settings.observe.channels}, but the episodes in {dataset.folder} have no actions. "
                "Set observe.channels=[states]."
            )

    def _domain(self, settings: RunSettings) -> Domain:
        """The manifest's has the wrappers and arguments that a loaded model brought with it."""
        component = {**(settings.rollout.env or settings.env), **(self.dataset.manifest["environment"] or {})}
        return build_stored_domain(component, self.dataset.folder)

    def _place_in_environment(self) -> None:
        """The dataset names no environment, and the user does."""
        with specimen(self.domain) as env:
            if misfit := self.scene.simulator_misfit(env):
                raise ConfigError(
                    f"The dataset in {self.dataset.folder} does not fit env={self.domain.name}: it has {misfit} there. "
                    "Name the environment that it was made in, or leave env out."
                )
            self.scene = dataclasses.replace(self.scene, action_space=env.action_space)
        self.domain.check_goals(self.dataset.goals, "data.path")
