"""Finds where two datasets first differ, for `reproduce`."""

import itertools
from collections.abc import Iterator

import pyarrow as pa

from gr_runner.data.dataset import Dataset
from gr_runner.data.row_groups import RowReader
from gr_runner.types import Json


def first_difference(recorded: Dataset, repeated: Dataset) -> str | None:
    """Describes the first stored value that differs, or returns None."""
    for (name, old), (_, new) in zip(_rows_by_episode(recorded), _rows_by_episode(repeated), strict=False):
        if found := first_cell(old, new, name):
            return found
    return first_cell(recorded.table("episodes"), repeated.table("episodes"), "episodes.parquet")


def _rows_by_episode(dataset: Dataset) -> Iterator[tuple[str, pa.Table]]:
    steps, views = (RowReader(dataset.folder / name) for name in ("steps.parquet", "observations.parquet"))
    start, view_count = 0, len(views) // len(dataset)
    for episode, row in enumerate(dataset.episodes):
        yield "steps.parquet", steps.rows(start, start := start + row["length"] + 1)
        yield "observations.parquet", views.rows(episode * view_count, (episode + 1) * view_count)


def first_cell(old: pa.Table, new: pa.Table, file_name: str) -> str | None:
    """Describes the first cell in which two tables differ. Both have a column `episode`."""
    if old.equals(new):
        return None
    no_row: Json = {}
    for was, now in itertools.zip_longest(old.to_pylist(), new.to_pylist(), fillvalue=no_row):
        for column in {**was, **now}:
            if repr(was.get(column)) != repr(now.get(column)):  # Compared as text, so that NaN equals NaN.
                place = f"episode {(was or now)['episode']}" + (f", step {was['t']}" if "t" in was else "")
                return f"{place}: {column} in {file_name} was {was.get(column)} and is now {now.get(column)}"
    return None
