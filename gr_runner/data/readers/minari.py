"""The reader for Minari datasets, which finds each episode's goal in its options or its `desired_goal`."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gr_runner.config.goal_limit import MAX_GOALS
from gr_runner.data import tables
from gr_runner.data.dataset import Dataset
from gr_runner.data.episode_schema import EpisodeSchema
from gr_runner.data.readers.base import NO_NOISE, Defaults, Reader, Source
from gr_runner.data.readers.goals import Goals
from gr_runner.data.readers.minari_files import METADATA_FILE, OUR_KEY, MinariEpisode, MinariFiles
from gr_runner.data.readers.stored_runs import settings_in_manifest
from gr_runner.envs.domain import Domain
from gr_runner.errors import ConfigError, UserError, shortened
from gr_runner.storage.migrations.moved_classes import with_current_targets
from gr_runner.storage.trust.stored_folder import StoredFolder
from gr_runner.tools.console import counted
from gr_runner.tools.files import file_digest, json_digest
from gr_runner.types import Goal, Json, Trajectory, goal_from_json, goal_of

_DESIRED = "desired_goal"
_FEW_EPISODES_A_GOAL = 2  # With fewer on average, the goals probably scatter, and a note says so.
_NEAR = 0.4  # How far from a listed goal a desired_goal may lie, as a share of the way to the next listed one.


class MinariReader(Reader):
    keys = ("goals",)

    def matches(self, path: Path) -> bool:
        return os.path.isfile(_files_folder(path) / METADATA_FILE) and not os.path.exists(path / "summary.json")

    def digest(self, path: Path) -> str:
        return json_digest([file_digest(file) for file in sorted(_files_folder(path).rglob("*")) if file.is_file()])

    def defaults(self, config: Json) -> Defaults:
        files = MinariFiles(_files_folder(path := Path(config["data"]["path"])))
        if (run := _exported_manifest(files)) is None:
            if config["env"]["goals"] is not None:
                raise ConfigError("env.goals has no effect on a Minari dataset. Use data.goals, or assume.goals.")
            return Defaults.of_unknown_actor(config, has_actions="actions" not in files.left_out)
        values, env_option = settings_in_manifest(run)
        modes = [mode for mode in run["observe"]["modes"] if mode not in run["observe"]["own_modes"]]
        observe = {**run["observe"], "modes": modes or config["observe"]["modes"], "own_modes": {}}
        return Defaults({**values, "seed": run["seed"], "observe": observe}, StoredFolder(path), env_option)

    def read(self, source: Source) -> Dataset:
        listed = source.goals if source.settings.data.goals else None
        episodes = _Episodes(MinariFiles(_files_folder(source.path)), source.domain, listed)
        return source.store(episodes, EpisodeSchema(source.domain, episodes.goals), episodes.manifest)


def _files_folder(path: Path) -> Path:
    """The user may give a dataset's folder, or the folder `data` inside it."""
    return path / "data" if os.path.isfile(path / "data" / METADATA_FILE) else path


class _UnusableError(Exception):
    """An episode is left out. The text is the reason, as it follows "Left out 2 episodes of 9"."""


def _exported_manifest(files: MinariFiles) -> Json | None:
    """What `gr-runner export` noted of its run. The file may be a stranger's, so only built-in classes are kept."""
    noted = with_current_targets(files.metadata.get(OUR_KEY))
    if not isinstance(noted, dict):
        return None
    environment, noise = noted["environment"], noted["noise"]
    if environment and not (
        environment["_target_"].startswith("gr_runner.envs.")
        and not environment["wrappers"]
        and ":" not in str(environment["id"])  # Gymnasium would import the part before it.
    ):
        environment = None
    if noise and not noise["_target_"].startswith("gr_runner.actors.noise."):
        noise = None
    return {**noted, "environment": environment, "noise": noise}


class _Episodes:
    """Turns Minari's episodes into trajectories, and notes what it leaves out.

    `listed` has the places of `data.goals`, if that is given. Each `desired_goal` then counts as the nearest of them.
    """

    def __init__(self, files: MinariFiles, domain: Domain, listed: Goals | None) -> None:
        self._files, self._domain, self._listed = files, domain, listed
        self._places = np.array([domain.goal_position(goal) for goal in listed.goals]) if listed else None
        self._exported = _exported_manifest(files)
        # A stored goal, such as a maze's cell, has a place among the states only in the environment that it is from.
        self._uses_stored_goals = listed is None and (
            not domain.is_placeholder or bool(self._exported and not files.metadata[OUR_KEY]["environment"])
        )
        self._goals: dict[bytes, Goal] = {}
        self._left_out: dict[str, list[str]] = {}
        """For each reason to leave an episode out, the numbers of the episodes that it applied to."""
        self._farthest, self._count, self._stale_goals = 0.0, 0, 0

    @property
    def goals(self) -> list[Goal] | dict[str, Goal] | None:
        """As `EpisodeSchema` takes them."""
        if self._listed is not None:
            return self._listed.by_name()
        if self._exported is None or not self._uses_stored_goals:
            return None
        goals = [goal_of(goal) for goal in self._exported["goals"]]
        return dict(zip(self._exported["goal_names"], goals, strict=True)) if self._exported["goal_names"] else goals

    def __iter__(self) -> Iterator[Trajectory]:
        for number, stored in enumerate(self._files):
            try:
                trajectory = self._trajectory(stored)
            except _UnusableError as reason:
                self._left_out.setdefault(str(reason), []).append(str(number))
            except ValueError as error:
                raise UserError(f"{self._files.folder}, episode {number}: {error}") from None
            else:
                self._count += 1
                yield trajectory
        if self._left_out and not self._count:
            raise UserError(f"{self._files.folder} has no episode that can be used. {' '.join(self._omissions())}")

    def _omissions(self) -> list[str]:
        total = self._count + sum(map(len, self._left_out.values()))
        return [
            f"Left out {counted(len(numbers), 'episode')} of {total} {reason}: {shortened(', '.join(numbers))}."
            for reason, numbers in self._left_out.items()
        ]

    def _trajectory(self, stored: MinariEpisode) -> Trajectory:
        row = json.loads(stored.options.get(OUR_KEY, "{}"))
        states = {key: values for key, values in stored.observations.items() if values is not None}
        count = len(stored.rewards) + 1
        _require_complete(stored, list(states.values()))
        has_option = isinstance(stored.options.get("goal"), str)
        if has_option and (self._uses_stored_goals or (_DESIRED not in states and self._listed is None)):
            candidates = tables.candidates_of(row)
            step_goals = tables.step_goals_of(row, count) or [goal_from_json(stored.options["goal"])] * count
        elif _DESIRED in states:
            candidates, step_goals = None, self._goals_held(states[_DESIRED])
        elif _DESIRED in self._files.left_out:
            raise ValueError(f"its {_DESIRED} is stored as JPEG, as text or nested. Store it as an array of floats.")
        else:
            raise ValueError(
                f"it has no goal: its observations lack an array '{_DESIRED}'. Use a goal-conditioned dataset, "
                "or give the episodes and their goals to gr_runner.write_dataset."
            )
        can_be_replayed = row and self._exported and self._exported["environment"] and stored.seed is not None
        return Trajectory(
            states=states.get("", states),
            actions=stored.actions,
            rewards=stored.rewards,
            terminated=bool(stored.terminations[-1:].any()),
            truncated=bool(stored.truncations[-1:].any()),
            success=row.get("success"),
            goal=step_goals[-1],
            reset_seed=int(stored.seed or 0) if can_be_replayed else None,
            attempts=row.get("attempts", 1),
            name=row.get("name"),
            subject=row.get("subject"),
            problem=row.get("problem"),
            candidates=candidates,
            step_goals=step_goals if len(set(step_goals)) > 1 else None,
        )

    def _goals_held(self, desired: np.ndarray) -> list[Goal]:
        """A simulator may still show the last episode's goal in the first state, and the next goal in the final one."""
        inner = [self._goal(each) for each in (desired[1:-1] if len(desired) > 2 else desired[:1])]
        self._stale_goals += len(desired) > 2 and not np.array_equal(desired[0], desired[1])
        return [inner[0], *inner, inner[-1]][-len(desired) :]

    def _goal(self, desired: np.ndarray) -> Goal:
        if (key := desired.tobytes()) not in self._goals:
            self._goals[key] = self._goal_at(self._domain.position({"achieved_goal": desired[None]})[0])
        if self._listed is None and len(self._goals) > MAX_GOALS:
            raise ValueError(f"there are over {MAX_GOALS:,} goals. Give the places that they stand for as data.goals.")
        return self._goals[key]

    def _goal_at(self, place: np.ndarray) -> Goal:
        if self._listed is None or self._places is None:
            try:
                return self._domain.goal_at_position(place.tolist())
            except ValueError as error:
                raise ValueError(f"its goal at {place.tolist()} {error}") from None
        if self._places.shape[1:] != place.shape:
            raise ValueError(f"its goal has {len(place)} coordinates, and the candidates {self._places.shape[1]}.")
        distances = np.linalg.norm(self._places - place, axis=1)
        nearest = int(distances.argmin())
        gaps = np.linalg.norm(self._places - self._places[nearest], axis=1)
        if distances[nearest] > _NEAR * gaps.min(initial=np.inf, where=gaps > 0):
            raise _UnusableError(f"with a {_DESIRED} far from every place in data.goals")
        self._farthest = max(self._farthest, float(distances[nearest]))
        return self._listed.goals[nearest]

    def manifest(self) -> Json:
        """Entries for the imported dataset's manifest. They are complete once all episodes have been read."""
        notes = [*(self._listed.notes if self._listed else ()), *self._omissions()]
        if self._files.left_out:
            notes.append(f"Left out, as they are stored as JPEG, as text or nested: {', '.join(self._files.left_out)}.")
        if self._farthest:
            notes.append(f"Each {_DESIRED} counts as the nearest candidate, which is up to {self._farthest:.3g} away.")
        if self._listed is None and (goals := len(set(self._goals.values()))) * _FEW_EPISODES_A_GOAL > self._count:
            notes.append(
                f"The {self._count} episodes have {goals} different goals, and each is a candidate. "
                "If they scatter around a few places, give those as data.goals."
            )
        if self._stale_goals:
            notes.append(
                f"In {counted(self._stale_goals, 'episode')}, only the first state shows another {_DESIRED}. It is "
                "taken for the goal of the episode before, and not for a change of mind."
            )
        if self._exported is None:
            return {"noise": NO_NOISE, "import_notes": notes}
        inherited = {key: self._exported[key] for key in ("actor", "model_keys", "env_option", "revealing_keys")}
        warnings = [*(self._exported.get("warnings") or ()), *(self._exported.get("import_notes") or ())]
        return {"noise": self._exported["noise"] or NO_NOISE, "import_notes": notes, "warnings": warnings, **inherited}


def _require_complete(stored: MinariEpisode, states: list[np.ndarray]) -> None:
    steps = len(stored.rewards)
    actions = [] if stored.actions is None else [stored.actions]
    has_all_states = all(len(values) == steps + 1 for values in states)
    if not steps or not has_all_states or any(len(values) != steps for values in actions):
        raise _UnusableError("without an action and a reward between every two observations")
    if not all(np.isfinite(values).all() for values in (*states, *actions, stored.rewards)):
        raise _UnusableError("with a number that is NaN or infinite")
