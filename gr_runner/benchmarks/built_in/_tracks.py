"""Shared by the readers of the benchmarks whose episodes are tracks."""

import contextlib
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from gr_runner.benchmarks.record import setting
from gr_runner.errors import UserError, describe


@contextlib.contextmanager
def reading(path: Path) -> Iterator[Path]:
    """Turns a failure to read a file of the source into a message that names the file."""
    try:
        yield path
    except (OSError, EOFError, ValueError, LookupError, zipfile.BadZipFile, zlib.error) as error:
        cause = "is missing" if isinstance(error, FileNotFoundError) else f"is damaged ({describe(error).strip()})"
        raise UserError(f"{path} {cause}. Restore it, or leave out --source to have the data fetched.") from None


def checked_rows(values: np.ndarray, columns: int) -> np.ndarray:
    """For use inside `reading`."""
    if values.ndim != 2 or not len(values) or values.shape[1] != columns or not np.isfinite(values.astype(float)).all():
        raise ValueError(f"it should hold rows of {columns} numbers")
    return values


def with_last_points_repeated(points: pd.DataFrame) -> pd.DataFrame:
    """A track of N points has N - 1 steps. With its last point repeated it has N, so fractions are of its points.

    The result numbers each track's points in the column `t`.
    """
    points = points.reset_index(drop=True)
    points = pd.concat([points, points.groupby("track").tail(1)]).sort_index(kind="stable", ignore_index=True)
    return points.assign(t=points.groupby("track").cumcount())


def stored_as(key: str, table: pd.DataFrame, path: Path) -> str:
    """Writes a table, and returns the override that sets a key to its file."""
    table.to_parquet(path, index=False)
    return setting(key, path)
