"""The keys for episodes that must be imported. The config holds the digests of their files.

So an edited table makes a new job, all jobs of a sweep see the same table, and a run is reproduced from what it read.
"""

import os
from collections.abc import Mapping
from pathlib import Path

from gr_runner.errors import ConfigError, did_you_mean
from gr_runner.tools.files import file_digest, json_digest
from gr_runner.types import Json

Columns = Mapping[str, str | int]
"""`data.columns`: for a column of ours, the heading or the number that it has in the user's table."""

COLUMN_NAMES = {
    "track": ("track",),
    "x": ("x",),
    "y": ("y",),
    "z": ("z",),
    "t": ("t", "time", "frame"),
    "goal": ("goal",),
    "subject": ("subject",),
    "candidates": ("candidates",),
}
FILE_KEYS = ("path", "train", "goals")
"""Under `data`."""
MINARI_METADATA = "metadata.json"
_NO_TABLES = (".json", ".yaml")  # Such as the files in a run's folder.


def own_column_names(given: Columns) -> dict[str, str | int]:
    """For the schema. `data.columns.frame` is `data.columns.t`."""
    ours = {spelling: name for name, spellings in COLUMN_NAMES.items() for spelling in spellings}
    columns: dict[str, str | int] = {}
    for typed, column in given.items():
        if typed.lower() not in ours:
            raise ValueError(f"there is no column {typed!r}.{did_you_mean(typed, ours)} They are {', '.join(ours)}")
        if columns.setdefault(ours[typed.lower()], column) != column:
            raise ValueError(f"the column {ours[typed.lower()]} is given twice. Keep one")
    return columns


def minari_folder(path: Path) -> Path | None:
    """The one with the files, if `path` is a Minari dataset."""
    return next((folder for folder in (path / "data", path) if os.path.isfile(folder / MINARI_METADATA)), None)


def content_digest(path: Path) -> str | None:
    """Of a table or a Minari dataset. None for anything else."""
    try:
        if os.path.isfile(path) and path.suffix not in _NO_TABLES:
            return json_digest(file_digest(path))
        if not os.path.exists(path / "summary.json") and (folder := minari_folder(path)):
            return json_digest([file_digest(file) for file in sorted(folder.rglob("*")) if file.is_file()])
    except OSError as error:
        raise ConfigError(f"{path} cannot be read ({error.strerror}). Change its permissions.") from None
    return None


def pin_files(data: Json) -> None:
    """Fills `data.digests`, and refuses the keys for tables where there is none."""
    paths = {key: Path(data[key]) for key in FILE_KEYS if data[key] is not None}
    data["digests"] = {key: digest for key, path in paths.items() if (digest := content_digest(path))}
    if (goals := paths.get("goals")) and not os.path.isfile(goals):
        siblings = os.listdir(goals.parent) if os.path.isdir(goals.parent) else []
        problem = "is a folder." if os.path.isdir(goals) else f"does not exist.{did_you_mean(goals.name, siblings)}"
        raise ConfigError(f"data.goals: {goals} {problem} Give a table of goal, x and y.")
    episodes = [key for key in ("path", "train") if key in paths]
    if any(not os.path.exists(paths[key]) and paths[key].is_absolute() for key in episodes):
        return  # Opening it says more.
    if data["goals"] is not None and not data["digests"].keys() & episodes:
        raise ConfigError(
            "data.goals has no effect, as neither data.path nor data.train is a table of tracks. "
            "To change the candidates, use assume.goals."
        )
    if data["columns"] and not any(os.path.isfile(paths[key]) for key in episodes):
        raise ConfigError("data.columns has no effect, as neither data.path nor data.train is a table. Leave it out.")
