"""Reading a dataset back as trajectories, and as views through an observer."""

import copy
import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from gymnasium import spaces

from gr_runner.config.base import validate
from gr_runner.config.schema import ObserveSettings
from gr_runner.data import location, tables
from gr_runner.data.integrity import StoredEpisode, has_digest
from gr_runner.data.observer.modes import Mode
from gr_runner.data.observer.observer import Observer, Readings, Selection
from gr_runner.data.observer.sensors import FalseReadings
from gr_runner.data.row_groups import RowGroups, opened
from gr_runner.data.view_cache import ViewCache
from gr_runner.envs.spaces import space_from_json
from gr_runner.errors import UserError
from gr_runner.storage.migrations.moved_classes import with_current_targets
from gr_runner.storage.trust.gate import Gate
from gr_runner.storage.trust.stored_folder import StoredFolder
from gr_runner.tools.files import read_versioned_json, require_digests
from gr_runner.types import Goal, Json, Observation, States, Trajectory, goal_of


@dataclass(frozen=True)
class Query:
    """A view with its answer. A recognizer is given the view alone."""

    episode: int
    goal: Goal
    """The goal held at the view's last step."""
    mode: str
    fraction: float
    observation: Observation


class _StoredObserver(Observer):
    """Its modes were named by a stored folder. Most readers never build them, so they pass the gate only then."""

    def __init__(
        self, settings: ObserveSettings, seed: int, hidden_keys: Iterable[str], path: Path, gate: Gate
    ) -> None:
        super().__init__(settings, seed, hidden_keys)
        self._path, self._gate = path, gate

    @functools.cached_property
    def modes(self) -> dict[str, Mode]:
        if self.settings.own_modes:
            self._gate.admit(StoredFolder.of_run(self._path), {"own_modes": self.settings.own_modes})
        return super().modes


class Dataset:
    """Its views are those of the run that `path` names, until `observed` asks for others."""

    def __init__(self, path: str | os.PathLike[str], verify: bool = True, gate: Gate | None = None) -> None:
        given = Path(path).expanduser()
        self.folder = location.find_dataset(given)
        manifest = read_versioned_json(self.folder / tables.MANIFEST_FILE, tables.FORMAT_VERSION)
        self.manifest = manifest = with_current_targets(manifest)
        if "complete" not in manifest:
            raise UserError(
                f"{given} holds no dataset: its {tables.MANIFEST_FILE} is of something else, such as a model."
            )
        if not manifest["complete"]:
            raise UserError(
                f"The dataset in {self.folder} is incomplete, because its run did not finish. Run the job again."
            )
        action_space = manifest["spaces"]["action"]
        self.observation_space: spaces.Space = space_from_json(manifest["spaces"]["observation"])
        self.action_space: spaces.Space | None = action_space and space_from_json(action_space)
        self.goals: list[Goal] = [goal_of(goal) for goal in manifest["goals"]]
        self.goal_names: dict[Goal, str] = dict(zip(self.goals, manifest.get("goal_names") or (), strict=False))
        self.digest: str = manifest["digest"]

        link = location.read_link(given)
        seen_as = link or manifest
        settings = validate(ObserveSettings, seen_as["observe"], "observe")
        self._stored_observer = functools.partial(_StoredObserver, path=given.absolute(), gate=gate or Gate())
        self.observer: Observer = self._stored_observer(settings, seen_as["seed"], manifest["hidden_keys"])
        self._has_stored_views = link is None
        self._false_readings = FalseReadings(self)
        self._steps = RowGroups(self.path_of("steps"), tables.StepArrays)
        self._views = RowGroups(self.path_of("observations"), tables.selections_of)
        if verify:
            self.verify()

    def __len__(self) -> int:
        return len(self.episodes)

    def __iter__(self) -> Iterator[Trajectory]:
        return map(self.trajectory, range(len(self)))

    # The episodes

    def path_of(self, name: str) -> Path:
        return self.folder / f"{name}.parquet"

    def table(self, name: str) -> pa.Table:
        """All of `episodes`, `steps` or `observations`, as stored."""
        with opened(self.path_of(name)) as file:
            return file.read(use_threads=False)

    @functools.cached_property
    def episodes(self) -> list[Json]:
        """The rows of `episodes.parquet`."""
        return list(self.table("episodes").to_pylist())

    @functools.cached_property
    def has_actions(self) -> bool:
        with opened(self.path_of("steps")) as file:
            return "action" in file.schema_arrow.names

    def trajectory(self, episode: int) -> Trajectory:
        episode = self._checked(episode)
        steps = self._step_rows(*self._first_rows[episode : episode + 2])
        return tables.trajectory_of(self.episodes[episode], steps, self.observation_space, self.action_space)

    def verify(self) -> None:
        """Raises UserError unless the files hold what was written."""
        if self.manifest["format_version"] > 1:
            require_digests(self.folder, self.manifest["files"])
            return
        try:
            is_whole = has_digest(map(self._as_stored, range(len(self))), self.digest)
        except (ValueError, KeyError, IndexError, TypeError, pa.ArrowException):
            is_whole = False
        if not is_whole:
            raise UserError(
                f"The dataset in {self.folder} is damaged: it does not match its digest. "
                "Restore it, or run the job again."
            )

    def _as_stored(self, episode: int) -> StoredEpisode:
        columns = self._step_rows(*self._first_rows[episode : episode + 2])
        return self.episodes[episode], columns, self._stored_selections(episode)

    def _checked(self, episode: int) -> int:
        if not -len(self) <= episode < len(self):
            raise IndexError(f"There is no episode {episode}: this dataset has {len(self)}.")
        return episode % len(self)

    @functools.cached_property
    def _first_rows(self) -> np.ndarray:
        return np.cumsum([0, *(episode["length"] + 1 for episode in self.episodes)])

    def _step_rows(self, start: int, stop: int) -> tables.Columns:
        pieces = [arrays.rows(begin, end) for arrays, begin, end in self._steps.pieces(start, stop)]
        if len(pieces) == 1:
            return pieces[0]
        return {name: np.concatenate([piece[name] for piece in pieces if name in piece]) for name in pieces[0]}

    # What the observer sees of them

    def observed(self, seed: int | None = None, **observe: object) -> "Dataset":
        """The same episodes, with these keys of `observe` changed: `data.observed(sensor_noise=0.1)`."""
        values = {**self.observer.settings.model_dump(), **observe}
        if "own_modes" not in observe:
            values["own_modes"] = {name: mode for name, mode in values["own_modes"].items() if name in values["modes"]}
        settings = validate(ObserveSettings, values, "observe")
        are_modes_stored = "own_modes" not in observe and isinstance(self.observer, _StoredObserver)
        observer = self._stored_observer if are_modes_stored else Observer
        return self.seen_by(observer(settings, self.observer.seed if seed is None else seed, self.observer.hidden_keys))

    def seen_by(self, observer: Observer) -> "Dataset":
        if observer.settings.channels == ["actions"] and not self.has_actions:
            raise UserError(f"observe.channels=[actions] shows nothing: {self.folder} holds no actions. Use [states].")
        other = copy.copy(self)
        other.observer, other._has_stored_views = observer, False
        return other

    def readings(self, episode: int) -> Readings:
        return self.observer.read(self.trajectory(episode), self._false_readings)

    def sensed_states(self, episode: int) -> States:
        """All T+1 states as the observer's sensors report them."""
        return self.readings(episode).states

    def full_view(self, episode: int) -> Observation:
        """All T steps as the observer sees them."""
        return self.observer.full_view(self.trajectory(episode), self._false_readings)

    def observation(self, episode: int, steps: Sequence[int] | np.ndarray) -> Observation:
        """What the observer sees of these steps."""
        return self.observer.cut(self.full_view(episode), np.asarray(steps))

    def selections(self, episode: int) -> list[Selection]:
        """The steps that each view keeps."""
        return self._selections(self._checked(episode), self.trajectory(episode))

    def _selections(self, episode: int, trajectory: Trajectory) -> list[Selection]:
        # The stored ones are the same, and need no class of the user's to be importable.
        return self._stored_selections(episode) if self._has_stored_views else self.observer.selections(trajectory)

    def _stored_selections(self, episode: int) -> list[Selection]:
        count = self._views.starts[-1] // len(self)
        pieces = self._views.pieces(episode * count, (episode + 1) * count)
        return [view._replace(steps=view.steps.copy()) for views, begin, end in pieces for view in views[begin:end]]

    def each_watched(self, watched: ViewCache) -> Iterator[Trajectory]:
        """The episodes in turn. `watched` gets each one as it passes, which spares reading it twice."""
        for episode, trajectory in enumerate(self):
            watched.keep(episode, self.observer.full_view(trajectory, self._false_readings))
            yield trajectory

    def queries(self, mode: str | None = None, fraction: float | None = None) -> list[Query]:
        """Where the views would fill memory, the later ones read their states from the files when they are used."""
        settings = self.observer.settings
        for name, value, known in (("mode", mode, settings.modes), ("fraction", fraction, settings.fractions)):
            if value is not None and value not in known:
                raise UserError(
                    f"{name}={value!r} was not recorded. This dataset has: {known}. "
                    f"For another, call .observed({name}s=[{value!r}]) first."
                )
        queries, watched, held_bytes = [], ViewCache(self.observer, self.full_view), 0
        for episode, trajectory in enumerate(self.each_watched(watched)):
            for view in self._selections(episode, trajectory):
                if mode in (None, view.mode) and fraction in (None, view.fraction):
                    held_bytes += len(view.steps) * watched.step_bytes
                    seen = (watched.view if held_bytes <= watched.max_bytes else watched.unread_view)(
                        episode, view.steps
                    )
                    queries.append(Query(episode, trajectory.goal_at(view.steps[-1]), view.mode, view.fraction, seen))
        return queries

    def observations(self, mode: str | None = None, fraction: float | None = None) -> list[Observation]:
        """In the order of the episodes. They carry no goal; `queries` pairs each with its answer."""
        return [query.observation for query in self.queries(mode, fraction)]
