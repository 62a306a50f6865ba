"""Putting a map's and a scenario file's content into the config.

Records, datasets and cache keys then hold what was read, so an edit to the file is noticed, and a move does no harm.
"""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gr_runner.envs.maps.files import parse_map, read_map, require_free_cells
from gr_runner.envs.maps.images import RosMap, is_ros_map
from gr_runner.envs.maps.scenarios import read_scenarios
from gr_runner.errors import ConfigError, shortened
from gr_runner.tools.packing import packed
from gr_runner.types import Json

_LARGEST_BUILT_IN_SIDE = 13
_DEFAULT_PLACEMENT: Json = {"origin": [0, 0], "resolution": 1}


def is_large_layout(layout: object) -> bool:
    """Whether a maze or a grid is larger than those that the built-in recipes were tuned on."""
    rows = layout.split() if isinstance(layout, str) else layout
    if not isinstance(rows, Sequence) or not rows:
        return False
    return max(len(rows), len(str(rows[0]))) > _LARGEST_BUILT_IN_SIDE


def with_map_content(env: Json) -> Json:
    """Return `env` with `map_cells` and `scenario_rows` filled in, if it is a map whose files are still unread."""
    if "map_cells" not in env or env["map_cells"] is not None:
        return env
    source, filled = env.get("map"), dict(env)
    scenarios = None
    if env.get("scenarios") is not None:
        scenarios = read_scenarios(readable_file("env.scenarios", env["scenarios"]))
        filled["scenarios"], source = str(scenarios.path), source or str(scenarios.map_beside())
    if source is None:
        return env
    if isinstance(source, str) and "\n" in source:
        cells, name = parse_map(source.splitlines(), "env.map"), "env.map"
    else:
        path = readable_file("env.map", source)
        filled["map"] = name = str(path)
        if is_ros_map(name):
            cells, placement = _read_ros_map(path, env)
            filled |= placement
        else:
            _refuse_ros_numbers(path, env)
            cells = read_map(path)
    if scenarios is not None:
        filled["scenario_rows"] = packed(scenarios.rows_for(cells, name))
    return {**filled, "map_cells": packed(cells)}


def _read_ros_map(path: Path, env: Json) -> tuple[np.ndarray, Json]:
    """The cells of a ROS map, and the `origin` and `resolution` that place them."""
    if env.get("scenarios") is not None:
        raise ConfigError("env.scenarios counts rows from the top, and a ROS map has y up. Give its image as env.map.")
    ros_map = RosMap.read(path)
    free, origin = ros_map.grid(path)
    placement = {"origin": origin, "resolution": ros_map.resolution}
    for key, value in placement.items():
        if env.get(key) not in (_DEFAULT_PLACEMENT[key], value):
            raise ConfigError(f"env.{key} has no effect on a ROS map, since {path} sets it. Leave it out.")
    return require_free_cells(free.astype(np.uint8), str(path)), placement


def _refuse_ros_numbers(image: Path, env: Json) -> None:
    """With the numbers of its YAML file typed in, a ROS map's image would lie upside down."""
    description = image.with_suffix(".yaml")
    typed = {key: env.get(key) for key in _DEFAULT_PLACEMENT}
    if typed == _DEFAULT_PLACEMENT or not description.is_file():
        return
    try:
        ros_map = RosMap.read(description)
    except ConfigError:
        return  # The file is something else, such as an experiment.
    if typed == {"origin": list(ros_map.origin[:2]), "resolution": ros_map.resolution}:
        raise ConfigError(
            f"env.origin and env.resolution are those of {description}, where y points up. In a bare image y points "
            f"down, so the map would be mirrored. Leave both out, and give env.map={description}."
        )


def readable_file(key: str, given: object) -> Path:
    path = os.path.abspath(os.path.expanduser(str(given)))
    if not os.path.isfile(path):
        raise ConfigError(
            f"{key}={shortened(str(given))}: there is no such file. Give its path from the current folder."
        )
    if not os.access(path, os.R_OK):
        raise ConfigError(f"{key}={shortened(path)} may not be read. Change its permissions.")
    return Path(path)
