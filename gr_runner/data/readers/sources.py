"""Chooses the reader for `data.path` or `data.train`, and imports other formats once into a shared dataset.

The config holds the digests of imported files. So an edited table makes a new job, all jobs of a sweep see the same
table, and a run can be reproduced from its import after the files have gone.
"""

import os
import shutil
from pathlib import Path

from filelock import FileLock

from gr_runner.data.dataset import Dataset
from gr_runner.data.readers.base import TABLE_KEYS, Reader, Source
from gr_runner.data.readers.kept_imports import KeptImportReader
from gr_runner.data.readers.minari import MinariReader
from gr_runner.data.readers.planning_problems.reader import ProblemReader
from gr_runner.data.readers.stored_runs import StoredRunReader
from gr_runner.data.readers.tables.paths import is_glob
from gr_runner.data.readers.tables.reader import TableReader
from gr_runner.errors import ConfigError, UserError, blaming, did_you_mean
from gr_runner.storage.migrations.datasets import earlier_import_name
from gr_runner.tools.files import NewerFormatError, require_writable
from gr_runner.types import Json

READERS: tuple[Reader, ...] = (KeptImportReader(), MinariReader(), ProblemReader(), TableReader(), StoredRunReader())
"""The first that matches a path reads it."""
FILE_KEYS = ("path", "train", "goals")
"""The keys under `data` that name files."""


def reader_for(path: Path) -> Reader:
    return next(reader for reader in READERS if reader.matches(path))


def content_digest(path: Path) -> str | None:
    """The digest of files that would be imported. None for a dataset of ours, and for a path that holds nothing."""
    try:
        return reader_for(path).digest(path)
    except OSError as error:
        raise ConfigError(f"{path} cannot be read ({error.strerror}). Change its permissions.") from None


def pin_files(data: Json) -> None:
    """Fills `data.digests`, and refuses a key under `data` that the episodes' readers would ignore."""
    paths = {key: Path(data[key]) for key in FILE_KEYS if data[key] is not None}
    data["digests"] = {key: digest for key, path in paths.items() if (digest := content_digest(path))}
    if (goals := paths.pop("goals", None)) and not os.path.isfile(goals):
        siblings = os.listdir(goals.parent) if os.path.isdir(goals.parent) else []
        problem = "is a folder." if os.path.isdir(goals) else f"does not exist.{did_you_mean(goals.name, siblings)}"
        raise ConfigError(f"data.goals: {goals} {problem} Give a table of goal, x and y.")
    missing = {key: path for key, path in paths.items() if key not in data["digests"] and not os.path.exists(path)}
    if glob := next((key for key, path in missing.items() if is_glob(path)), None):
        raise ConfigError(f"data.{glob}: {paths[glob]} matches no file. Check the folder and the pattern.")
    if any(path.is_absolute() for path in missing.values()):
        return  # Opening it will give the better message.
    used = {key for path in paths.values() for key in reader_for(path).keys}
    if unused := [key for key in TABLE_KEYS if data[key] and key not in used]:
        fix = "To change the candidates, use assume.goals." if unused[0] == "goals" else "Leave it out."
        raise ConfigError(f"data.{unused[0]} has no effect, as neither data.path nor data.train is a table. {fix}")


def open_episodes(source: Source) -> Dataset:
    """Imports the episodes first, if they are in another format and no job has imported them yet."""
    data = source.settings.data
    if source.key not in data.digests:
        with blaming(f"data.{source.key}"):
            return reader_for(source.path).read(source)
    if source.key == "path" and source.settings.env.get("random_goals") is not None:
        raise ConfigError("env.random_goals has no effect on imported episodes. Give their goals as data.goals.")
    if source.key == "path" and source.domain.goals is not None and data.goals is not None:
        raise ConfigError("env.goals has no effect beside data.goals. To change the candidates, use assume.goals.")
    folder = source.import_folder
    earlier = data.import_version and folder.with_name(earlier_import_name(source.inputs, data.import_version))
    if earlier and (dataset := _open_if_intact(earlier)):
        return dataset
    require_writable(locks := folder.parent / ".locks", "output_root")
    with FileLock(locks / folder.name):
        if dataset := _open_if_intact(folder):
            return dataset
        for key in filter(data.digests.get, (source.key, "goals")):
            if content_digest(path := Path(getattr(data, key))) != data.digests[key]:
                raise ConfigError(
                    f"{path} has moved or changed since this job read it, and {folder.parent} holds no copy. "
                    f"Put it back, or give its new place as data.{key}."
                )
        with blaming("data.goals"):
            _ = source.goals
        shutil.rmtree(folder, ignore_errors=True)
        with blaming(f"data.{source.key}"):
            return reader_for(source.path).read(source)


def _open_if_intact(folder: Path) -> Dataset | None:
    try:
        return Dataset(folder) if folder.exists() else None
    except NewerFormatError:
        raise
    except UserError:
        return None  # It is damaged, and will be imported again.
