"""The episodes of a Minari dataset, each with its goal."""

import json
from collections.abc import Iterator

import numpy as np

from gr_runner.config.goal_count import MAX_GOALS
from gr_runner.dataset import tables
from gr_runner.dataset.minari_files import OUR_KEY, MinariFiles, StoredEpisode
from gr_runner.dataset.tracks.goals import Goals
from gr_runner.envs.domain import Domain
from gr_runner.envs.no_simulator import NoSimulator
from gr_runner.errors import UserError
from gr_runner.types import Goal, Json, Trajectory, goal_from_json, goal_of

_DESIRED = "desired_goal"
_FEW_EPISODES_A_GOAL = 2


def our_manifest(files: MinariFiles) -> Json | None:
    """What `export` noted of the run. The file may be a stranger's, so only our own classes are taken from it."""
    noted = files.metadata.get(OUR_KEY)
    if not isinstance(noted, dict):
        return None
    environment, noise = noted["environment"], noted["noise"]
    if environment and not (
        environment["_target_"].startswith("gr_runner.envs.")
        and not environment["wrappers"]
        and ":" not in str(environment["id"])  # Gymnasium would import the part before it.
    ):
        environment = None
    if noise and not noise["_target_"].startswith("gr_runner.rollout.noise."):
        noise = None
    return {**noted, "environment": environment, "noise": noise}


class MinariEpisodes:
    """With `listed`, each `desired_goal` counts as the nearest of those. The rest is known once all were read."""

    def __init__(self, files: MinariFiles, domain: Domain, listed: Goals | None) -> None:
        self._files, self._domain, self._listed = files, domain, listed
        self._places = np.array([domain.goal_position(goal) for goal in listed.goals]) if listed else None
        self._ours = our_manifest(files)
        # Without its environment, a goal such as a maze's cell is no point among the states.
        self._takes_options = listed is None and (
            not isinstance(domain, NoSimulator) or bool(self._ours and not files.metadata[OUR_KEY]["environment"])
        )
        self._goals: dict[bytes, Goal] = {}
        self._wanted: list[np.ndarray] = []
        self._copies: dict[str, np.ndarray] = {}
        self._farthest, self._count = 0.0, 0

    @property
    def goals(self) -> list[Goal] | dict[str, Goal] | None:
        """As `Form` takes them."""
        if self._listed is not None:
            return self._listed.by_name()
        if self._ours is None or not self._takes_options:
            return None
        goals = [goal_of(goal) for goal in self._ours["goals"]]
        return dict(zip(self._ours["goal_names"], goals, strict=True)) if self._ours["goal_names"] else goals

    def __iter__(self) -> Iterator[Trajectory]:
        for number, stored in enumerate(self._files):
            try:
                yield self._trajectory(stored)
            except ValueError as error:
                raise UserError(f"{self._files.folder}, episode {number}: {error}") from None
            self._count += 1

    def _trajectory(self, stored: StoredEpisode) -> Trajectory:
        row = json.loads(stored.options.get(OUR_KEY, "{}"))
        states = len(stored.rewards) + 1
        if _DESIRED in stored.states:
            self._look_for_copies(stored.states)
        has_option = isinstance(stored.options.get("goal"), str)
        if has_option and (self._takes_options or (_DESIRED not in stored.states and self._listed is None)):
            candidates = tables.candidates_of(row)
            step_goals = tables.step_goals_of(row, states) or [goal_from_json(stored.options["goal"])] * states
        elif _DESIRED in stored.states:
            # A simulator may show the next goal as soon as this one is reached, so the last state's does not count.
            candidates, step_goals = None, [self._goal(desired) for desired in stored.states[_DESIRED][:-1]]
            step_goals += step_goals[-1:]
        else:
            raise ValueError(
                f"it has no goal: its observations lack an array '{_DESIRED}'. Use a goal-conditioned dataset, "
                "or give the episodes and their goals to gr_runner.write_dataset."
            )
        can_be_replayed = row and self._ours and self._ours["environment"] and stored.seed is not None
        return Trajectory(
            states=stored.states.get("", stored.states),
            actions=stored.actions,
            rewards=stored.rewards,
            terminated=bool(stored.terminations[-1:].any()),
            truncated=bool(stored.truncations[-1:].any()),
            success=row.get("success"),
            goal=step_goals[-1] if step_goals else None,
            reset_seed=int(stored.seed or 0) if can_be_replayed else None,
            attempts=row.get("attempts", 1),
            name=row.get("name"),
            subject=row.get("subject"),
            candidates=candidates,
            step_goals=step_goals if len(set(step_goals)) > 1 else None,
        )

    def _goal(self, desired: np.ndarray) -> Goal:
        if (key := desired.tobytes()) not in self._goals:
            self._wanted.append(desired.ravel())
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
        self._farthest = max(self._farthest, float(distances.min()))
        return self._listed.goals[int(distances.argmin())]

    def _look_for_copies(self, states: dict[str, np.ndarray]) -> None:
        """Keeps, for each entry, which of its components have so far always equalled which of the goal's."""
        desired = states[_DESIRED].reshape(len(states[_DESIRED]), 1, -1)
        for key, values in states.items():
            if key != _DESIRED and values.ndim <= 2:
                same = np.isclose(values.reshape(len(values), -1, 1), desired).all(axis=0)
                self._copies[key] = np.logical_and(same, self._copies.get(key, True))

    def findings(self) -> Json:
        """For the manifest."""
        notes = list(self._listed.notes) if self._listed else []
        if self._files.left_out:
            notes.append(f"Left out, as they are no plain arrays: {', '.join(self._files.left_out)}.")
        if self._farthest:
            notes.append(f"Each {_DESIRED} counts as the nearest candidate, which is up to {self._farthest:.3g} away.")
        if self._listed is None and (goals := len(set(self._goals.values()))) * _FEW_EPISODES_A_GOAL > self._count:
            notes.append(
                f"The {self._count} episodes have {goals} different goals, and each is a candidate. "
                "If they scatter around a few places, give those as data.goals."
            )
        revealing = self._ours["revealing_keys"] if self._ours else None
        if self._wanted and not revealing:
            varies = np.ptp(np.array(self._wanted, np.float64), axis=0) > 0
            revealing = [key for key, same in self._copies.items() if same[:, varies].any()]
        actors = {key: self._ours[key] for key in ("actor", "model_keys", "env_option")} if self._ours else {}
        return {"import_notes": notes, "revealing_keys": revealing, **actors}
