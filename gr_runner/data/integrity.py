"""A dataset's digest, and whether its files still hold what was written."""

import hashlib
import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from gr_runner.data import tables
from gr_runner.data.observer.observer import Selection
from gr_runner.types import Json

TABLE_FILES = ("episodes.parquet", "steps.parquet", "observations.parquet")

StoredEpisode = tuple[Json, tables.Columns, Sequence[Selection]]
"""Its row of `episodes`, its columns of `steps`, and its views."""


class ContentDigest:
    """Of the values, so it does not change with Parquet's encoding."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256()

    def add(self, row: Json, columns: tables.Columns, views: Sequence[Selection]) -> None:
        facts = tuple(value if name in tables.EPISODE_COLUMNS else (name, value) for name, value in row.items())
        self._hash.update(repr((facts, [(view.mode, view.fraction) for view in views], list(columns))).encode())
        for values in (*columns.values(), *(view.steps for view in views)):
            self._hash.update(values.tobytes())

    def __str__(self) -> str:
        return self._hash.hexdigest()


def has_digest(episodes: Iterable[StoredEpisode], digest: str) -> bool:
    """For format version 1, which has no digests of its files.

    It hashed `success` as the environment gave it, so either value may have been spelled as NumPy's.
    """
    spellings = [
        {True: yes, False: no, None: None} for yes, no in itertools.product((True, np.True_), (False, np.False_))
    ]
    candidates = [ContentDigest() for _ in spellings]
    for row, columns, views in episodes:
        for candidate, spelled in zip(candidates, spellings, strict=True):
            candidate.add({**row, "success": spelled[row["success"]]}, columns, views)
    return digest in map(str, candidates)
