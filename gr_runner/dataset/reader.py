"""Reading a dataset back as trajectories and partial observations."""

import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gr_runner.dataset.writer import FORMAT_VERSION
from gr_runner.envs.spaces import parts_of, space_from_json
from gr_runner.errors import UserError
from gr_runner.observer.views import observe
from gr_runner.tools.files import read_versioned_json
from gr_runner.types import Goal, Observation, States, Trajectory, goal_from_json, goal_of


@dataclass(frozen=True)
class Query:
    """An observation with its answer. A recognizer is given the observation alone."""

    episode: int
    goal: Goal
    mode: str
    fraction: float
    observation: Observation


class Dataset:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        folder = Path(path).expanduser()
        self.folder = folder / "dataset" if (folder / "dataset").is_dir() else folder
        if not (self.folder / "manifest.json").is_file():
            raise UserError(f"{folder} holds no dataset. Give a run folder, or the dataset folder inside one.")
        self.manifest = read_versioned_json(self.folder / "manifest.json", FORMAT_VERSION)
        if not self.manifest["complete"]:
            raise UserError(
                f"The dataset in {self.folder} is incomplete, because its run did not finish. Run the job again; "
                "the Parquet files hold what was recorded until then."
            )
        self.observation_space = space_from_json(self.manifest["spaces"]["observation"])
        self.action_space = space_from_json(self.manifest["spaces"]["action"])
        self.goals: list[Goal] = list(map(goal_of, self.manifest["goals"]))

    def __len__(self) -> int:
        return len(self.episodes)

    def __iter__(self) -> Iterator[Trajectory]:
        return map(self.trajectory, range(len(self)))

    def table(self, name: str) -> pa.Table:
        """`episodes`, `steps` or `observations`, as stored."""
        try:
            with pq.ParquetFile(self.folder / f"{name}.parquet") as file:
                return file.read(use_threads=False)
        except (OSError, pa.ArrowInvalid) as error:
            raise UserError(
                f"{self.folder / name}.parquet cannot be read ({error}). Restore it, or run again."
            ) from None

    @functools.cached_property
    def episodes(self) -> list[dict[str, Any]]:
        return list(self.table("episodes").to_pylist())

    @functools.cached_property
    def _steps(self) -> dict[str, np.ndarray]:
        table = self.table("steps")
        return {name: _array(table[name].combine_chunks()) for name in table.column_names}

    @functools.cached_property
    def _first_steps(self) -> np.ndarray:
        return np.cumsum([0, *(episode["length"] for episode in self.episodes)])

    def _states(self, prefix: str, episode: int, without: tuple[str, ...] = ()) -> States:
        rows = slice(self._first_steps[episode] + episode, self._first_steps[episode + 1] + episode + 1)
        parts = {
            key: self._steps[f"{prefix}.{key}" if key else prefix][rows].reshape(-1, *(space.shape or ()))
            for key, space in parts_of(self.observation_space).items()
            if key not in without
        }
        return parts.get("", parts)

    def trajectory(self, episode: int) -> Trajectory:
        facts, steps = self.episodes[episode], self._steps
        moves = slice(self._first_steps[episode], self._first_steps[episode + 1])
        last_row = moves.stop + episode
        return Trajectory(
            states=self._states("obs", episode),
            policy_actions=steps["policy_action"][moves],
            actions=steps["action"][moves],
            rewards=steps["reward"][moves],
            terminated=bool(steps["terminated"][last_row]),
            truncated=bool(steps["truncated"][last_row]),
            goal=goal_from_json(facts["goal"]),
            **{name: facts[name] for name in ("success", "reset_seed", "number", "attempts")},
        )

    def sensed_states(self, episode: int) -> States:
        """All T+1 states as the observer's sensors report them."""
        prefix = "sensed" if self.manifest["observe"]["sensor_noise"] else "obs"
        return self._states(prefix, episode, self.manifest["hidden_keys"])

    def observation(self, episode: int, steps: np.ndarray) -> Observation:
        """What the observer sees of these steps."""
        actions = self._steps["action"][self._first_steps[episode] : self._first_steps[episode + 1]]
        return observe(self.sensed_states(episode), actions, steps, self.manifest["observe"]["channels"])

    def queries(self, mode: str | None = None, fraction: float | None = None) -> list[Query]:
        settings = self.manifest["observe"]
        for name, value in (("mode", mode), ("fraction", fraction)):
            if value is not None and value not in settings[f"{name}s"]:
                raise UserError(f"{name}={value!r} was not recorded. This dataset has: {settings[f'{name}s']}.")
        goals = [goal_from_json(episode["goal"]) for episode in self.episodes]
        return [
            Query(at, goals[at], view["mode"], view["fraction"], self.observation(at, np.array(view["steps"])))
            for view in self.table("observations").to_pylist()
            if mode in (None, view["mode"]) and fraction in (None, view["fraction"])
            for at in [view["episode"]]
        ]

    def observations(self, mode: str | None = None, fraction: float | None = None) -> list[Observation]:
        """In the order of the episodes. They carry no goal; `queries` pairs each with its answer."""
        return [query.observation for query in self.queries(mode, fraction)]


def _array(column: pa.Array) -> np.ndarray:
    present = column.drop_null()
    if pa.types.is_list(column.type):
        return present.flatten().to_numpy(zero_copy_only=False).reshape(len(present), -1)
    return present.to_numpy(zero_copy_only=False)
