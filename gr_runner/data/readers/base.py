"""What a reader of episodes must do, and what it is given. To add a format, list its reader in `sources.READERS`."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from gr_runner.config.observing import ObserveSettings
from gr_runner.config.schema import RunSettings
from gr_runner.data.dataset import Dataset
from gr_runner.data.episode_schema import EpisodeSchema
from gr_runner.data.observer.observer import Observer
from gr_runner.data.readers.goals import Goals
from gr_runner.data.writer import create_dataset
from gr_runner.envs.domain import Domain, build_domain, describe_domain
from gr_runner.storage.layout import IMPORTS_FOLDER
from gr_runner.storage.trust.stored_folder import StoredFolder
from gr_runner.tools.files import json_digest
from gr_runner.types import Json, Trajectory, Vocabulary

NO_NOISE = {"name": "none", "_target_": "gr_runner.actors.noise.NoNoise"}
TABLE_KEYS = ("goals", "columns", "time_format", "decimal")
"""The keys under `data` that say how a table is read."""

_IMPORT_VERSION = 2  # Raise it when the same files would give another dataset.
_STORED_VIEWS = ObserveSettings(fractions=[1.0], modes=["prefix"], channels=["states", "actions"], sensor_noise=0)
"""All jobs share an imported dataset, so it stores whole episodes. Each job cuts its own views from those."""


@dataclass(frozen=True)
class Defaults:
    """What a source says of how its episodes were made. A job on those episodes inherits it."""

    values: Json
    """`seed`, `observe`, and whichever of `env`, `actor`, `noise` and the training sections are known."""
    folder: StoredFolder
    """Where they were read. The trust gate judges the classes that they name by this folder."""
    env_option: str | None = None
    environment: Json | None = None
    """The environment as the dataset itself describes it, if that will be built too."""

    @classmethod
    def of_unknown_actor(cls, config: Json, has_actions: bool, has_states: bool = True) -> "Defaults":
        observe: Json = {"own_modes": {}}
        if not (has_states and has_actions):
            observe["channels"] = ["states" if has_states else "actions"]
        values = {"actor": {"name": "unknown"}, "noise": NO_NOISE, "seed": config["seed"], "observe": observe}
        return cls(values, StoredFolder(Path(config["data"]["path"])))


class Source:
    """The episodes that a job names under one key of `data`: `path` or `train`.

    For `train`, `scored` is the environment and the goals of the episodes that will be scored, which these must share.
    `vocabulary` then has the names of those episodes' actions.
    """

    def __init__(
        self,
        key: str,
        settings: RunSettings,
        scored: tuple[Domain, Goals] | None = None,
        vocabulary: Vocabulary | None = None,
    ) -> None:
        self.key, self.settings, self._scored, self.vocabulary = key, settings, scored, vocabulary
        self.reference: str = getattr(settings.data, key)
        self.path = Path(self.reference)

    @functools.cached_property
    def domain(self) -> Domain:
        """The environment that imported episodes are taken to be in."""
        return self._scored[0] if self._scored else build_domain(self.settings.env, "env")

    @functools.cached_property
    def goals(self) -> Goals | None:
        """The goals of `data.goals`, or else of the episodes to score, or else of the environment."""
        data, domain = self.settings.data, self.domain
        if data.goals is not None:
            from gr_runner.data.readers.tracks.goal_table import read_goals  # It imports pandas.

            return read_goals(Path(data.goals), data.columns, domain, data.decimal)
        if self._scored:
            return self._scored[1]
        if domain.goals is not None:
            return Goals(domain.task_goals(), {})
        note = f"Without data.goals, the goals are those of env.task={domain.task}."
        return Goals(domain.task_goals(), {}, [note]) if domain.tasks else None

    @functools.cached_property
    def inputs(self) -> Json:
        """Everything that the imported dataset depends on. Its digest names the import's folder."""
        data = self.settings.data
        return {
            "episodes": data.digests[self.key],
            "file": self.path.name,
            "goals": data.digests.get("goals") or (self.goals and [self.goals.by_name(), self.goals.notes]),
            "environment": describe_domain(self.domain),
            "version": _IMPORT_VERSION,
            **{key: getattr(data, key) for key in TABLE_KEYS if key != "goals"},
            **({"vocabulary": self.vocabulary} if self.vocabulary else {}),
        }

    @property
    def import_folder(self) -> Path:
        return self.settings.output_root / IMPORTS_FOLDER / json_digest(self.inputs)

    def store(
        self, episodes: Iterable[Trajectory], schema: EpisodeSchema, manifest: Callable[[], Json], mode: str = "prefix"
    ) -> Dataset:
        """Writes the imported dataset. `manifest` gives further entries, and is called after the last episode."""
        observer = Observer(_STORED_VIEWS.model_copy(update={"modes": [mode]}), 0, self.domain.hidden_keys())
        create_dataset(self.import_folder, episodes, schema, observer, manifest)
        return Dataset(self.import_folder)


class Reader(ABC):
    """One format of stored episodes."""

    keys: tuple[str, ...] = ()
    """The keys under `data` that it uses, beside `path` and `train`. Setting any other is refused."""

    def default_env(self, path: Path, data: Json) -> str | None:
        """The option under `env` for the episodes, unless the user names one. `data` is that section of the config."""
        return None

    @abstractmethod
    def matches(self, path: Path) -> bool:
        """Whether the path is in this format. It may be a glob, and need not exist."""

    @abstractmethod
    def digest(self, path: Path) -> str | None:
        """A hash of the files, by which they are imported only once. None for a dataset that is read in place."""

    @abstractmethod
    def defaults(self, config: Json) -> Defaults:
        """The settings that a job inherits from the episodes in `data.path`. The config is not yet resolved."""

    @abstractmethod
    def read(self, source: Source) -> Dataset:
        """Opens the episodes. A reader that imports them ends with `source.store`."""
