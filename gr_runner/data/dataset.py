"""Reads a stored dataset, as whole episodes or as the views that an observer cuts from them."""

import copy
import functools
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from gymnasium import spaces

from gr_runner.config.base import validate
from gr_runner.config.observing import ObserveSettings
from gr_runner.config.views import STEPS_MODE, ViewKind, mode_name
from gr_runner.data import location, tables
from gr_runner.data.observer.observer import Observer, Readings, Selection
from gr_runner.data.observer.sensors import FalseReadings
from gr_runner.data.row_groups import RowReader, open_parquet
from gr_runner.data.view_cache import ViewCache
from gr_runner.envs.spaces import space_from_json
from gr_runner.errors import UserError
from gr_runner.storage.migrations.datasets import verify_dataset
from gr_runner.storage.migrations.moved_classes import with_current_targets
from gr_runner.storage.trust.gate import Gate
from gr_runner.storage.trust.stored_folder import StoredFolder
from gr_runner.tools.files import read_versioned_json
from gr_runner.types import Goal, Json, Observation, TaskTexts, Trajectory, Vocabulary, goal_of


@dataclass(frozen=True)
class Query:
    """A view with its right answer, the `goal` held at the view's last step. A recognizer sees only `observation`.

    A view of `observe.steps` has the mode `"steps"`, no `fraction`, and its number of steps as `step_limit`.
    """

    episode: int
    goal: Goal
    mode: str
    fraction: float | None
    observation: Observation
    step_limit: int | None = None

    @property
    def kind(self) -> ViewKind:
        return (self.mode, self.fraction) if self.fraction else (STEPS_MODE, self.step_limit or 0)


class Dataset:
    """A sequence of stored episodes, with the observer of the run that `path` names.

    Args:
        path: A run folder, or a dataset folder.
        verify: Whether to check the files against their digests.
        gate: Decides whether observation modes that the folder's author wrote may run.

    Attributes:
        goals: All goals that the episodes choose among.
        goal_names: The name of each goal, if they have names.
        vocabulary: The name of each action number, if actions have names.
        observation_space, action_space: Gymnasium's spaces of the states and of the actions, if there are any.
        manifest: The content of `manifest.json`.
        digest: A hash of the episodes and the stored views.

    Example:
        >>> data = gr_runner.load_dataset("outputs/maze")
        >>> lengths = [len(episode) for episode in data]
        >>> view = data.observations(mode="prefix", fraction=0.3)[0]
        >>> noisy = data.observed(sensor_noise=0.1).queries()
    """

    def __init__(self, path: str | os.PathLike[str], verify: bool = True, gate: Gate | None = None) -> None:
        given = Path(path).expanduser()
        self.folder = location.find_dataset(given)
        manifest = read_versioned_json(self.folder / tables.MANIFEST_FILE, tables.FORMAT_VERSION)
        self.manifest = manifest = with_current_targets(manifest)
        if "complete" not in manifest:
            raise UserError(f"{given} holds no dataset: its manifest describes something else, such as a model.")
        if not manifest["complete"]:
            raise UserError(f"The dataset in {self.folder} is incomplete: its run did not finish. Run the job again.")
        if verify:
            verify_dataset(self.folder, manifest)
        action_space = manifest["spaces"]["action"]
        self.observation_space: spaces.Space = space_from_json(manifest["spaces"]["observation"])
        self.action_space: spaces.Space | None = action_space and space_from_json(action_space)
        self.goals: list[Goal] = [goal_of(goal) for goal in manifest["goals"]]
        self.goal_names: dict[Goal, str] = dict(zip(self.goals, manifest.get("goal_names") or (), strict=False))
        self.vocabulary: Vocabulary | None = tuple(manifest.get("vocabulary") or ()) or None
        self.digest: str = manifest["digest"]

        link = location.read_link(given)  # A run on stored episodes has its own observer, and no views on disk.
        run = link or manifest
        settings = validate(ObserveSettings, run["observe"], "observe")
        admit = functools.partial(_admit_modes, gate or Gate(), given.absolute())
        self.observer = Observer(settings, run["seed"], manifest["hidden_keys"], admit)
        self._stored_views = None if link else RowReader(self.folder / "observations.parquet")
        self._steps = RowReader(self.folder / "steps.parquet")
        self._false_readings = FalseReadings(self)

    def __len__(self) -> int:
        return len(self.episodes)

    def __iter__(self) -> Iterator[Trajectory]:
        return map(self.trajectory, range(len(self)))

    def table(self, name: str) -> pa.Table:
        """The whole of one stored table: `"episodes"`, `"steps"` or `"observations"`."""
        with open_parquet(self.folder / f"{name}.parquet") as file:
            return file.read(use_threads=False)

    @functools.cached_property
    def episodes(self) -> list[Json]:
        """The rows of `episodes.parquet`: each episode's goal, length, success and so on."""
        return list(self.table("episodes").to_pylist())

    @functools.cached_property
    def tasks(self) -> dict[str, TaskTexts]:
        """The planning tasks of problem files, by the ids in the episodes' column `task`. Empty for other episodes."""
        rows = self.table("tasks").to_pylist() if "tasks.parquet" in self.manifest.get("files", ()) else []
        return {row["task"]: TaskTexts(row["domain"], row["problem"]) for row in rows}

    @property
    def has_problems(self) -> bool:
        """Whether each episode names the problem that it belongs to."""
        return "problem" in self.episodes[0]

    def by_problem(self) -> dict[str | None, "Dataset"]:
        """The episodes of each problem as a dataset of their own, or all under None if they name no problem.

        Each has this dataset's files, tables and digest, so a row's `episode` is its number among all the episodes.
        """
        if not self.has_problems:
            return {None: self}
        members: dict[str, list[int]] = defaultdict(list)
        for number, row in enumerate(self.episodes):
            members[row["problem"]].append(number)
        return {name: self._only(numbers) for name, numbers in sorted(members.items())}

    def _only(self, numbers: list[int]) -> "Dataset":
        part = self.seen_by(self.observer)
        part.episodes, part._first_rows = [self.episodes[number] for number in numbers], self._first_rows[numbers]
        return part

    @functools.cached_property
    def has_actions(self) -> bool:
        """False for episodes of states alone, such as imported tracks."""
        with open_parquet(self.folder / "steps.parquet") as file:
            return "action" in file.schema_arrow.names

    def trajectory(self, episode: int) -> Trajectory:
        """One whole episode, with its goal and without sensor noise. Episodes count from 0, or back from -1."""
        if not -len(self) <= episode < len(self):
            raise IndexError(f"There is no episode {episode}: this dataset has {len(self)}.")
        row, steps = self.episodes[episode], self._steps_of(episode)
        task = self.tasks[row["task"]] if self.tasks else None
        return tables.trajectory_of(row, steps, self.observation_space, self.action_space, self.vocabulary, task)

    def steps(self) -> pa.Table:
        """The rows of `steps.parquet` that belong to these episodes."""
        return pa.concat_tables(map(self._steps_of, range(len(self)))) if self.has_problems else self.table("steps")

    def _steps_of(self, episode: int) -> pa.Table:
        start = self._first_rows[episode]
        return self._steps.rows(start, start + self.episodes[episode]["length"] + 1)

    @functools.cached_property
    def _first_rows(self) -> np.ndarray:
        """Where each episode starts in `steps.parquet`."""
        return np.cumsum([0, *(row["length"] + 1 for row in self.episodes[:-1])])

    def observed(self, seed: int | None = None, **observe: object) -> "Dataset":
        """The same episodes with other views, as in `data.observed(sensor_noise=0.1, fractions=[0.2])`.

        Args:
            seed: Another seed for the observer's random choices.
            **observe: The keys of the config's `observe` section to change.
        """
        values = {**self.observer.settings.model_dump(), **observe}
        admit = None
        if "own_modes" not in observe:
            values["own_modes"] = {name: mode for name, mode in values["own_modes"].items() if name in values["modes"]}
            admit = self.observer.admit_modes
        settings, seed = validate(ObserveSettings, values, "observe"), self.observer.seed if seed is None else seed
        return self.seen_by(Observer(settings, seed, self.observer.hidden_keys, admit))

    def seen_by(self, observer: Observer) -> "Dataset":
        """The same episodes with the views of another observer."""
        if observer.settings.channels == ["actions"] and not self.has_actions:
            raise UserError(f"observe.channels=[actions] shows nothing: {self.folder} holds no actions. Use [states].")
        other = copy.copy(self)
        other.observer, other._stored_views = observer, None
        return other

    def readings(self, episode: int) -> Readings:
        """An episode's T+1 states and T actions, with the observer's sensor noise and outliers."""
        return self.observer.read(self.trajectory(episode), self._false_readings)

    def full_view(self, episode: int) -> Observation:
        """All T steps of an episode, as the observer sees them."""
        return self.observer.full_view(self.trajectory(episode), self._false_readings)

    def selections(self, episode: int) -> list[Selection]:
        """The mode, the size and the kept steps of each view of an episode."""
        if self._stored_views is None:
            return self.observer.selections(self.trajectory(episode))
        # The observer would select the same steps, but it would have to import the modes that the run's author wrote.
        count = len(self._stored_views) // len(self)
        start = range(len(self))[episode] * count
        return tables.selections_of(self._stored_views.rows(start, start + count))

    def queries(self, mode: str | None = None, fraction: float | None = None, steps: int | None = None) -> list[Query]:
        """The views with their right answers, in the order of the episodes.

        Beyond 256 MB of views, or 16 MB of pictures, the later views read their states from the files each time they
        are used. That is quickest in the list's order. `copy.copy(view)` gives a view that holds its states.

        Args:
            mode: Only the views of this mode, such as `"prefix"`.
            fraction: Only the views that keep this share of their episode, such as 0.3.
            steps: Only the views of this value of `observe.steps`, such as 5.
        """
        settings = self.observer.settings
        modes = list(dict.fromkeys(mode_name(mode) for mode, _ in settings.view_kinds))
        for name, key, value, known in (
            ("mode", "modes", mode, modes),
            ("fraction", "fractions", fraction, settings.fractions),
            ("steps", "steps", steps, settings.steps),
        ):
            if value is not None and value not in known:
                raise UserError(
                    f"{name}={value!r} was not recorded. This dataset has: {known}. "
                    f"For another, call .observed({key}=[{value!r}]) first."
                )
        queries, cache, total_bytes = [], ViewCache(self.observer, self.full_view), 0
        for episode, trajectory in enumerate(self):
            logged = self.observer.logged(trajectory, false_readings=None)
            for view in self.selections(episode):
                share, limit = (None, int(view.size)) if view.mode == STEPS_MODE else (view.size, None)
                if mode in (None, mode_name(view.mode)) and fraction in (None, share) and steps in (None, limit):
                    total_bytes += len(view.steps) * cache.step_bytes
                    cut = cache.view if total_bytes <= cache.max_bytes else cache.lazy_view
                    goal = logged.goal_at(view.steps[-1])
                    queries.append(Query(episode, goal, mode_name(view.mode), share, cut(episode, view.steps), limit))
        return queries

    def observations(
        self, mode: str | None = None, fraction: float | None = None, steps: int | None = None
    ) -> list[Observation]:
        """The views of `queries`, without their answers. This is what a recognizer's `score` takes."""
        return [query.observation for query in self.queries(mode, fraction, steps)]


def _admit_modes(gate: Gate, folder: Path, own_modes: Json) -> None:
    gate.admit(StoredFolder.of_run(folder), {"own_modes": own_modes})
