"""Fitting the step limit and the recipe to a layout that is larger than the built-in ones."""

import math

import yaml

from gr_runner.config.base import MAX_EPISODE_STEPS
from gr_runner.config.composing.composer import BUILT_IN
from gr_runner.config.sections import flatten, section_of
from gr_runner.envs.domain import build_domain
from gr_runner.envs.maps.resolving import is_large_layout
from gr_runner.types import Json

_MAZE, _GRID, _MAP = (f"gr_runner.envs.{name}" for name in ("point_maze.PointMaze", "minigrid.MiniGrid", "map.Map"))
_METHOD_KEYS = {"recipe", "train.reward", "train.her", "train.her.strategy", "train.zoo_recipe"}
"""A user who sets one of these keys has a training method in mind, which the recipes here would not suit."""

_BALL_STEPS_PER_CELL, _GRID_STEPS_PER_CELL = 25, 2
_ROOM_FOR_DETOURS = 3  # The step limit, as a multiple of the steps along the longest path.
_TRAINING_STEPS_PER_CELL = 1_000  # At most: a training stops once it succeeds.
_MIN_TRAINING_STEPS = 100_000
_SHORTEST_WAVE = 3  # The shortest wavelength in `train.waves`, in cells.


def fit_to_layout(values: Json, stated: set[str]) -> None:
    """Change `env`, `algorithm`, `train` and `recipe` in `values`. The keys that the user `stated` are left alone."""
    env, target = values["env"], values["env"].get("_target_")
    # A map always counts as large, since it has no other recipe.
    is_large_map = target == _MAP and env.get("map_cells")
    if not (is_large_map or (target in (_MAZE, _GRID) and is_large_layout(env.get("layout")))):
        return
    starts = build_domain(env, "env").start_cells()
    if starts is None or ("recipe" in stated and values["recipe"] is not None):  # A chosen recipe is used unchanged.
        return

    def set_defaults(changes: Json) -> None:
        for key, value in flatten(changes).items():
            if not any(f"{key}.".startswith(f"{own}.") for own in stated if "." in own):
                section, name = section_of(values, key)
                section[name] = value

    longest_steps = math.ceil(starts.longest_path) * (_BALL_STEPS_PER_CELL if target == _MAZE else _GRID_STEPS_PER_CELL)
    if env["max_steps"] is not None:
        with_detours = max(env["max_steps"], _ROOM_FOR_DETOURS * longest_steps)
        set_defaults({"env.max_steps": min(with_detours, MAX_EPISODE_STEPS)})
    name = f"{'large_maze' if target == _MAZE else 'large_grid'}/{values['algorithm'].get('name')}"
    recipe = yaml.safe_load((BUILT_IN / "size_recipes.yaml").read_text(encoding="utf-8")).get(name)
    explores = values["curiosity"].get("name") != "none" or values["guidance"].get("alpha") is not None
    if recipe and not explores and not _METHOD_KEYS & stated:
        timesteps = max(_MIN_TRAINING_STEPS, _TRAINING_STEPS_PER_CELL * len(starts.reachable))
        set_defaults({**recipe, "recipe": name, "train.timesteps": timesteps})
        if target == _MAZE:
            set_defaults(_maze_settings(max(starts.grid.free.shape), longest_steps, values["rollout"]))
        else:
            set_defaults({"train.episode_steps": min(2 * longest_steps, MAX_EPISODE_STEPS)})
    if target == _MAZE and values["train"].get("reward") in ("distance", "progress"):
        set_defaults({"env.distance_points": 1})


def _maze_settings(side: int, longest_steps: int, rollout: Json) -> Json:
    """Episodes that are long enough to cross the maze, and wavelengths that double up to its side."""
    doublings = round(math.log2(side / _SHORTEST_WAVE))
    is_goal_conditioned = not rollout["per_goal"] and rollout.get("name") not in ("free", "transfer")
    return {
        "train.goals": "task" if is_goal_conditioned else None,
        "train.episode_steps": longest_steps,
        "train.eval.max_steps": min(2 * longest_steps, MAX_EPISODE_STEPS),
        "train.waves": [_SHORTEST_WAVE * 2**count for count in range(doublings + 1)],
    }
