"""What differs in the datasets and the imports of releases 0.1 and 0.2."""

import hashlib
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gr_runner.errors import UserError
from gr_runner.tools.files import json_digest, require_digests
from gr_runner.types import Json


def verify_dataset(folder: Path, manifest: Json) -> None:
    """Raises UserError unless the files hold what was written. Format 1 has a digest of its values alone."""
    if manifest["format_version"] > 1:
        require_digests(folder, manifest["files"])
        return
    try:
        is_intact = manifest["digest"] in _format_1_digests(folder)
    except (OSError, ValueError, KeyError, TypeError, pa.ArrowException):
        is_intact = False
    if not is_intact:
        raise UserError(
            f"The dataset in {folder} is damaged: it does not match its digest. Restore it, or run the job again."
        )


def _format_1_digests(folder: Path) -> list[str]:
    """Format 1 hashed the text of `success` as the environment gave it: Python's bool or NumPy's, for either value."""
    episodes = pq.ParquetFile(folder / "episodes.parquet").read(use_threads=False).to_pylist()
    view_count = pq.read_metadata(folder / "observations.parquet").num_rows // max(len(episodes), 1)
    steps = _consecutive_rows(folder / "steps.parquet", [row["length"] + 1 for row in episodes])
    views = _consecutive_rows(folder / "observations.parquet", [view_count] * len(episodes))
    spellings = [{True: yes, False: no} for yes, no in itertools.product((True, np.True_), (False, np.False_))]
    hashes = [hashlib.sha256() for _ in spellings]
    for row, own_steps, own_views in zip(episodes, steps, views, strict=True):
        kinds = [(view["mode"], view["fraction"]) for view in own_views.to_pylist()]
        content = b"".join(map(_bytes_of, (*own_steps.columns, own_views["steps"])))
        for digest, spelled in zip(hashes, spellings, strict=True):
            facts = tuple({**row, "success": spelled.get(row["success"])}.values())
            digest.update(repr((facts, kinds, own_steps.column_names)).encode() + content)
    return [digest.hexdigest() for digest in hashes]


def _consecutive_rows(path: Path, counts: Iterable[int]) -> Iterator[pa.Table]:
    """A table of each number of rows in turn. One row group is read at a time, as the file may not fit in memory."""
    with pq.ParquetFile(path, pre_buffer=False) as file:
        held, groups = file.schema_arrow.empty_table(), list(range(file.num_row_groups))
        for count in counts:
            while len(held) < count and groups:
                held = pa.concat_tables([held, file.read_row_group(groups.pop(0), use_threads=False)])
            yield held.slice(0, count)
            held = held.slice(count)


def _bytes_of(column: pa.ChunkedArray) -> bytes:
    values = column.combine_chunks().drop_null()
    return (values.flatten() if pa.types.is_list(values.type) else values).to_numpy(zero_copy_only=False).tobytes()


def was_checked_when_recorded(manifest: Json) -> bool:
    """Whether the run that recorded a dataset looked for leaks and false successes. Those runs also write warnings."""
    return "rollout" in manifest and "warnings" in manifest


def earlier_import_name(inputs: Json, version: int) -> str:
    """The folder under `imports/` that release 0.2 made from these inputs. Its name left out the notation."""
    return json_digest(
        {key: inputs[key] for key in ("episodes", "goals", "columns", "environment")} | {"version": version}
    )
