"""Reading a Parquet file one row group at a time, so that memory follows the episode and not the dataset."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gr_runner.errors import UserError

Held = TypeVar("Held")


@contextlib.contextmanager
def opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, pre_buffer=False) as file:
            yield file
    except (OSError, pa.ArrowException) as error:
        raise UserError(f"{path} cannot be read ({error}). Restore it, or run again.") from None


class RowGroups(Generic[Held]):
    """It holds the group that was read last, as `convert` gives it."""

    def __init__(self, path: Path, convert: Callable[[pa.Table], Held]) -> None:
        self._path, self._convert = path, convert
        self._held: tuple[int, Held] | None = None

    @functools.cached_property
    def starts(self) -> np.ndarray:
        """The first row of each group, and last the number of rows."""
        with opened(self._path) as file:
            return np.cumsum([0, *(file.metadata.row_group(n).num_rows for n in range(file.num_row_groups))])

    def pieces(self, start: int, stop: int) -> Iterator[tuple[Held, int, int]]:
        """Each group that has some of these rows, and where they start and stop in it."""
        first, last = np.searchsorted(self.starts, [start, stop - 1], side="right") - 1
        for group in range(first, last + 1):
            held = self._held
            if held is None or held[0] != group:
                with opened(self._path) as file:
                    self._held = held = group, self._convert(file.read_row_group(group, use_threads=False))
            begin, end = self.starts[group : group + 2]
            yield held[1], max(start, begin) - begin, min(stop, end) - begin
