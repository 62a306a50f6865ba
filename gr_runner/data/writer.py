"""Writes episodes into a dataset as they come, holding one row group in memory."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.csv as pa_csv
import pyarrow.parquet as pq

from gr_runner.data import tables
from gr_runner.data.episode_schema import EpisodeSchema
from gr_runner.data.observer.observer import Observer, Selection
from gr_runner.data.row_groups import open_parquet
from gr_runner.errors import UserError
from gr_runner.tools.files import file_digest, require_writable, write_json
from gr_runner.tools.space import writing_to
from gr_runner.tools.versions import run_versions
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

    def __exit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        try:
            self._flush()
            self._write_episodes()
        finally:
            for writer in self._writers.values():
                writer.close()
        self._write_manifest(complete=error_type is None)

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
        self._write("steps.parquet", tables.steps_table(steps))
        self._write("observations.parquet", tables.views_table(views))

    def _write_episodes(self) -> None:
        """Written last, when it is known which optional columns some episode uses."""
        used = {name for row in self._rows for name in row}
        if columns := [(name, kind) for name, kind in _EPISODE_COLUMNS.items() if name in used]:
            self._write("episodes.parquet", pa.Table.from_pylist(self._rows, pa.schema(columns)))
        if self._tasks:
            self._write("tasks.parquet", pa.Table.from_pylist(list(self._tasks.values())))

    def _write(self, name: str, table: pa.Table) -> None:
        if name not in self._writers:
            self._writers[name] = pq.ParquetWriter(self._folder / name, table.schema, use_dictionary=False)
        self._writers[name].write_table(table)

    def _write_manifest(self, complete: bool) -> None:
        state: Json = {"complete": complete, "episodes": len(self._rows), "digest": None}
        if complete:
            files = {name: file_digest(self._folder / name) for name in self._writers}
            state |= {"digest": self._digest.hexdigest(), "files": files}
        has_problems = any("problem" in row for row in self._rows)
        version = tables.FORMAT_VERSION if has_problems else tables.VERSION_WITHOUT_PROBLEMS
        write_json(self._folder / tables.MANIFEST_FILE, {"format_version": version, **self.manifest, **state})


def write_preview(dataset_folder: Path) -> None:
    """Writes the first steps as CSV, since the MLflow UI cannot show Parquet."""
    with open_parquet(dataset_folder / "steps.parquet") as file:
        head = pa.Table.from_batches([next(file.iter_batches(_PREVIEW_ROWS, use_threads=False))])
    narrow = [name for name in head.column_names if np.size(head[name][0].as_py()) <= _WIDEST_PREVIEW_VECTOR]
    pa_csv.write_csv(tables.with_scalar_columns(head.select(narrow)), dataset_folder / "preview.csv")


def create_dataset(
    folder: Path,
    episodes: Iterable[Trajectory],
    schema: EpisodeSchema,
    observer: Observer,
    manifest: Callable[[], Json],
) -> None:
    """Writes episodes that no run recorded, such as imported ones. The folder appears only once it is complete.

    `manifest` is called after the last episode, and returns further entries for the dataset's manifest.
    """
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} exists already. Choose a new folder, or remove it.")
    require_writable(folder.parent, "The folder's parent")
    remaining = iter(episodes)
    if (first := next(remaining, None)) is None:
        raise UserError("There are no episodes to write.")
    if getattr(first, "vocabulary", None) is not None:
        rest = list(remaining)  # Actions are numbered by their sorted names, so all names must be known first.
        schema.collect_vocabulary([first, *rest])
        remaining = iter(rest)
    first = schema.checked(0, first)
    if first.actions is None or not first.has_states:
        channel, observed = "states" if first.has_states else "actions", observer.settings.channels
        if channel not in observed:
            raise UserError(f"observe.channels=[{observed[0]}] would show nothing: the episodes have {channel} alone.")
        settings = observer.settings.model_copy(update={"channels": [channel]})
        observer = Observer(settings, observer.seed, observer.hidden_keys)
    with writing_to(folder), tempfile.TemporaryDirectory(prefix=f".{folder.name}.", dir=folder.parent) as scratch:
        with DatasetWriter(Path(scratch, "dataset"), {}, observer) as writer:
            writer.add(first)
            for episode, trajectory in enumerate(remaining, start=1):
                writer.add(schema.checked(episode, trajectory))
            versions = run_versions(schema.domain.recorded_packages())
            writer.manifest |= {**schema.describe(), **manifest(), "versions": versions}
        write_preview(Path(scratch, "dataset"))
        if folder.exists():
            folder.rmdir()
        shutil.move(Path(scratch, "dataset"), folder)
