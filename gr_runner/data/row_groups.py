"""Reads rows of a Parquet file one row group at a time, so that a dataset may be larger than memory."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gr_runner.tools.files import reading


@contextlib.contextmanager
def open_parquet(path: Path) -> Iterator[pq.ParquetFile]:
    with reading(path, "Restore it, or run again.", pa.ArrowException), pq.ParquetFile(path, pre_buffer=False) as file:
        yield file


class RowReader:
    """Keeps the row group that it read last, so reading rows in order reads each group once."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._last: tuple[int, pa.Table] | None = None

    def __len__(self) -> int:
        return int(self._starts[-1])

    def rows(self, start: int, stop: int) -> pa.Table:
        first, last = np.searchsorted(self._starts, [start, stop - 1], side="right") - 1
        groups = pa.concat_tables([self._group(number) for number in range(first, last + 1)])
        return groups.slice(start - self._starts[first], stop - start)

    @functools.cached_property
    def _starts(self) -> np.ndarray:
        """The first row of each group, followed by the number of rows in the file."""
        with open_parquet(self._path) as file:
            return np.cumsum([0, *(file.metadata.row_group(n).num_rows for n in range(file.num_row_groups))])

    def _group(self, number: int) -> pa.Table:
        last = self._last
        if last is None or last[0] != number:
            with open_parquet(self._path) as file:
                self._last = last = number, file.read_row_group(number, use_threads=False)
        return last[1]
