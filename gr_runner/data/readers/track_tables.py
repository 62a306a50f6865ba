"""The keys for episodes that must be imported. The config holds the digests of their files.

So an edited table makes a new job, all jobs of a sweep see the same table, and a run is reproduced from what it read.
"""

import os
from collections.abc import Mapping
from pathlib import Path

from gr_runner.data.readers.tracks.paths import is_glob, table_files
from gr_runner.errors import ConfigError, did_you_mean
from gr_runner.tools.files import file_digest, json_digest
from gr_runner.types import Json

Columns = Mapping[str, str | int | None]
"""`data.columns`: for a column of ours, its heading or number in the user's table. None says that there is none."""

COLUMN_NAMES = {
    "track": ("track",),
    "x": ("x",),
    "y": ("y",),
    "z": ("z",),
    "lon": ("lon", "lng", "longitude"),
    "lat": ("lat", "latitude"),
    "t": ("t", "time", "frame"),
    "goal": ("goal",),
    "subject": ("subject",),
    "candidates": ("candidates",),
}
FILE_KEYS = ("path", "train", "goals")
"""Under `data`."""
NOTATION_KEYS = ("time_format", "decimal")
"""Under `data`. With `columns`, they say how a table is to be read."""
MINARI_METADATA = "metadata.json"
_OPTIONAL_COLUMNS = ("track", "t", "goal", "subject", "candidates")


def own_column_names(given: Columns) -> dict[str, str | int | None]:
    """For the schema. `data.columns.frame` is `data.columns.t`."""
    ours = {spelling: name for name, spellings in COLUMN_NAMES.items() for spelling in spellings}
    columns: dict[str, str | int | None] = {}
    for typed, column in given.items():
        if typed.lower() not in ours:
            raise ValueError(f"there is no column {typed!r}.{did_you_mean(typed, ours)} They are {', '.join(ours)}")
        if column is None and ours[typed.lower()] not in _OPTIONAL_COLUMNS:
            raise ValueError(f"{typed} cannot be null: only {', '.join(_OPTIONAL_COLUMNS)} can. Leave the key out")
        if columns.setdefault(ours[typed.lower()], column) != column:
            raise ValueError(f"the column {ours[typed.lower()]} is given twice. Keep one")
    return columns


def minari_folder(path: Path) -> Path | None:
    """The one with the files, if `path` is a Minari dataset."""
    return next((folder for folder in (path / "data", path) if os.path.isfile(folder / MINARI_METADATA)), None)


def is_table(path: Path) -> bool:
    """Whether `path` stands for one or more tables."""
    return minari_folder(path) is None and bool(table_files(path))


def content_digest(path: Path) -> str | None:
    """Of a table, of the tables of a folder or a glob, or of a Minari dataset. None for anything else."""
    try:
        if not os.path.exists(path / "summary.json") and (folder := minari_folder(path)):
            return json_digest([file_digest(file) for file in sorted(folder.rglob("*")) if file.is_file()])
        if digests := {name: file_digest(file) for name, file in table_files(path).items()}:
            return json_digest(digests[path.name] if os.path.isfile(path) else digests)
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
    for name in episodes:
        if name not in data["digests"] and is_glob(paths[name]):
            raise ConfigError(f"data.{name}: {paths[name]} matches no file. Check the folder and the pattern.")
    if any(key not in data["digests"] and paths[key].is_absolute() and not paths[key].exists() for key in episodes):
        return  # Opening it says more.
    if data["goals"] is not None and not data["digests"].keys() & episodes:
        raise ConfigError(
            "data.goals has no effect, as neither data.path nor data.train is a table of tracks or a folder of "
            "tables. To change the candidates, use assume.goals."
        )
    for key in ("columns", *NOTATION_KEYS):
        if data[key] and not any(is_table(paths[name]) for name in episodes):
            raise ConfigError(
                f"data.{key} has no effect, as neither data.path nor data.train is a table. Leave it out."
            )
