"""Writes episodes into a dataset as they come, holding one row group in memory."""

import hashlib
import json
from pathlib import Path
from types import TracebackType
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.csv as pa_csv
import pyarrow.parquet as pq

from gr_runner.data import tables
from gr_runner.data.observer.observer import Observer, Selection
from gr_runner.data.row_groups import open_parquet
from gr_runner.tools.files import file_digest, write_json
from gr_runner.types import Json, Trajectory

_BYTES_PER_ROW_GROUP = 2**22
_PREVIEW_ROWS = 200
_WIDEST_PREVIEW_VECTOR = 60
_EPISODE_COLUMNS = {**tables.EPISODE_COLUMNS, **tables.OPTIONAL_EPISODE_COLUMNS}


class DatasetWriter:
    """A context manager. However it is left, the files are valid, and the manifest says whether they are complete.

    The observer's views and noisy states are stored too, for those who read the Parquet files themselves.
    """

    def __init__(self, folder: Path, manifest: Json, observer: Observer) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.manifest = {
            **manifest,
            "seed": observer.seed,
            "observe": observer.settings.model_dump(),
            "hidden_keys": list(observer.hidden_keys),
        }
        self._folder, self._observer = folder, observer
        self._writers: dict[str, pq.ParquetWriter] = {}
        self._steps: list[tables.Columns] = []
        self._rows: list[Json] = []
        self._views: list[tuple[int, Selection]] = []
        self._tasks: dict[str, Json] = {}
        self._pending_bytes = 0
        self._digest = hashlib.sha256()

    def __enter__(self) -> Self:
        self._write_manifest(complete=False)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            self._flush()
            self._write_episodes()
        finally:
            for writer in self._writers.values():
                writer.close()
        self._write_manifest(complete=kind is None)

    def add(self, trajectory: Trajectory) -> None:
        episode = len(self._rows)
        row, columns = tables.episode_row(episode, trajectory), tables.step_columns(episode, trajectory)
        if self._observer.settings.sensor_noise:
            columns |= tables.state_columns("sensed", self._observer.read(trajectory, false_readings=None).states)
        views = self._observer.selections(trajectory)

        # The digest is of the values, so that it does not change with Parquet's encoding.
        if episode == 0 and trajectory.vocabulary is not None:
            self.manifest["vocabulary"] = list(trajectory.vocabulary)
            self._digest.update(json.dumps(trajectory.vocabulary).encode())
        if trajectory.task and row["task"] not in self._tasks:
            self._tasks[row["task"]] = {"task": row["task"], **trajectory.task._asdict()}
            self._digest.update(json.dumps(trajectory.task).encode())
        facts = tuple(value if name in tables.EPISODE_COLUMNS else (name, value) for name, value in row.items())
        self._digest.update(repr((facts, [(view.mode, view.size) for view in views], list(columns))).encode())
        for values in (*columns.values(), *(view.steps for view in views)):
            self._digest.update(values.tobytes())
            self._pending_bytes += values.nbytes
        self._steps.append(columns)
        self._rows.append(row)
        self._views += [(episode, view) for view in views]
        if self._pending_bytes >= _BYTES_PER_ROW_GROUP:
            self._flush()

    def _flush(self) -> None:
        if not self._steps:
            return
        steps, views = self._steps, self._views
        self._steps, self._views, self._pending_bytes = [], [], 0
        self._write("steps", tables.steps_table(steps))
        self._write("observations", tables.views_table(views))

    def _write_episodes(self) -> None:
        """Written last, when it is known which optional columns some episode uses."""
        used = {name for row in self._rows for name in row}
        if columns := [(name, kind) for name, kind in _EPISODE_COLUMNS.items() if name in used]:
            self._write("episodes", pa.Table.from_pylist(self._rows, pa.schema(columns)))
        if self._tasks:
            self._write("tasks", pa.Table.from_pylist(list(self._tasks.values())))

    def _write(self, name: str, table: pa.Table) -> None:
        if name not in self._writers:
            self._writers[name] = pq.ParquetWriter(self._folder / f"{name}.parquet", table.schema, use_dictionary=False)
        self._writers[name].write_table(table)

    def _write_manifest(self, complete: bool) -> None:
        state: Json = {"complete": complete, "episodes": len(self._rows), "digest": None}
        if complete:
            names = ["episodes.parquet", "steps.parquet", "observations.parquet"]
            names += ["tasks.parquet"] if self._tasks else []
            state |= {"digest": self._digest.hexdigest(), "files": {n: file_digest(self._folder / n) for n in names}}
        has_problems = any("problem" in row for row in self._rows)
        version = tables.FORMAT_VERSION if has_problems else tables.VERSION_WITHOUT_PROBLEMS
        content = {"format_version": version, **self.manifest, **state}
        write_json(self._folder / tables.MANIFEST_FILE, content)


def write_preview(dataset_folder: Path) -> None:
    """Writes the first steps as CSV, since the MLflow UI cannot show Parquet."""
    with open_parquet(dataset_folder / "steps.parquet") as file:
        head = pa.Table.from_batches([next(file.iter_batches(_PREVIEW_ROWS, use_threads=False))])
    narrow = [name for name in head.column_names if np.size(head[name][0].as_py()) <= _WIDEST_PREVIEW_VECTOR]
    pa_csv.write_csv(tables.with_scalar_columns(head.select(narrow)), dataset_folder / "preview.csv")
