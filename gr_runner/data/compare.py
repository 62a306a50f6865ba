"""Where two datasets first differ."""

import itertools

import numpy as np
import pyarrow as pa

from gr_runner.data.dataset import Dataset
from gr_runner.data.row_groups import RowGroups
from gr_runner.data.tables import step_columns
from gr_runner.types import Json, Trajectory, goal_label

_NOT_OF_ONE_STEP = ("episode", "t", "terminated", "truncated")


def first_difference(recorded: Dataset, repeated: Dataset) -> str | None:
    for episode, (old, new) in enumerate(zip(recorded, repeated, strict=False)):
        if found := _first_step(old, new):
            return f"episode {episode} (goal {goal_label(old.goal)}, number {old.number}), {found}"
    for name in ("episodes", "observations", "steps"):
        was, now = (RowGroups(dataset.path_of(name), lambda table: table) for dataset in (recorded, repeated))
        for start, stop in itertools.pairwise(np.union1d(was.starts, now.starts)):
            if found := first_cell(_rows(was, start, stop), _rows(now, start, stop), f"{name}.parquet"):
                return found
    return None


def _rows(file: RowGroups[pa.Table], start: int, stop: int) -> pa.Table:
    """They lie in one row group, or beyond the file's end."""
    if start >= file.starts[-1]:
        return pa.table({})
    ((group, begin, end),) = file.pieces(start, stop)
    return group[begin:end]


def first_cell(old: pa.Table, new: pa.Table, file_name: str) -> str | None:
    """For tables with a column `episode`."""
    if old.equals(new):
        return None
    no_row: Json = {}
    for was, now in itertools.zip_longest(old.to_pylist(), new.to_pylist(), fillvalue=no_row):
        for column in {**was, **now}:
            if repr(was.get(column)) != repr(now.get(column)):  # By their text, so that NaN equals NaN.
                place = f"episode {(was or now)['episode']}" + (f", step {was['t']}" if "t" in was else "")
                return f"{place}: {column} in {file_name} was {was.get(column)} and is now {now.get(column)}"
    return None


def _first_step(old: Trajectory, new: Trajectory) -> str | None:
    before, after = step_columns(0, old), step_columns(0, new)
    shared = [column for column in before if column in after and column not in _NOT_OF_ONE_STEP]
    columns = [column for column in shared if not np.array_equal(before[column], after[column])]
    for step, column in itertools.product(range(min(len(old), len(new)) + 1), columns):
        was, now = before[column][step : step + 1], after[column][step : step + 1]
        if not np.array_equal(was, now, equal_nan=True):
            return f"step {step}: {column} was {was.tolist() or 'absent'} and is now {now.tolist() or 'absent'}"
    return None
