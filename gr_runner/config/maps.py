"""Putting a map's and a scenario file's content into the config.

Records, datasets and cache keys then hold what was read, so an edit to the file is noticed, and a move does no harm.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from gr_runner.config.map_files import parse_map, read_map
from gr_runner.config.scenario_files import read_scenarios
from gr_runner.errors import ConfigError, shortened
from gr_runner.tools import console
from gr_runner.tools.packing import packed
from gr_runner.types import Json

CONTENT_KEYS = ("map_cells", "scenario_rows")

_LARGEST_BUILT_IN_SIDE = 13


def is_large_layout(layout: object) -> bool:
    """Whether a maze or a grid is beyond what the built-in recipes were tuned on."""
    rows = layout.split() if isinstance(layout, str) else layout
    if not isinstance(rows, Sequence) or not rows:
        return False
    return max(len(rows), len(str(rows[0]))) > _LARGEST_BUILT_IN_SIDE


def with_map_content(env: Json, config_dir: str | None) -> Json:
    """`env` unchanged, unless it is a map's whose files are still unread."""
    if "map_cells" not in env or env["map_cells"] is not None:
        return env
    source, filled = env.get("map"), dict(env)
    scenarios = None
    if env.get("scenarios") is not None:
        scenarios = read_scenarios(_file("env.scenarios", env["scenarios"], config_dir))
        filled["scenarios"], source = str(scenarios.path), source or str(scenarios.map_beside())
    if source is None:
        return env
    if isinstance(source, str) and "\n" in source:
        cells, name = parse_map(source, "env.map"), "env.map"
    else:
        path = _file("env.map", source, config_dir)
        cells, name = read_map(path), str(path)
        filled["map"] = name
    if scenarios is not None:
        rows = scenarios.on(cells, name)
        filled["scenario_rows"] = packed(rows)
        if idle := len(scenarios.rows) - len(rows):
            console.warn(f"{scenarios.path}: left out {console.counted(idle, 'problem')} whose start is the goal.")
    return {**filled, "map_cells": packed(cells)}


def _file(key: str, given: object, config_dir: str | None) -> Path:
    """Relative to the current folder, or else to the config folder."""
    name = os.path.expanduser(str(given))
    for folder in filter(None, (os.getcwd(), config_dir)):
        if os.path.isfile(path := os.path.abspath(os.path.join(folder, name))):
            if not os.access(path, os.R_OK):
                raise ConfigError(f"{key}={shortened(path)} may not be read. Change its permissions.")
            return Path(path)
    raise ConfigError(f"{key}={shortened(str(given))}: there is no such file. Give its path from the current folder.")
