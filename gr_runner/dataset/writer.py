"""Writing episodes as they are recorded, in memory that does not grow with their number."""

import hashlib
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gr_runner.config.schema import ObserveSettings
from gr_runner.observer.views import View, sensed_states, views_of
from gr_runner.tools.files import write_json
from gr_runner.types import States, Trajectory, goal_json

FORMAT_VERSION = 1
_BYTES_PER_ROW_GROUP = 2**22

_EPISODES = pa.schema(
    {
        "episode": pa.int64(),
        "goal": pa.string(),
        "number": pa.int64(),
        "length": pa.int64(),
        "success": pa.bool_(),
        "return": pa.float64(),
        "attempts": pa.int64(),
        "reset_seed": pa.int64(),
    }
)
_VIEWS = pa.schema(
    {"episode": pa.int64(), "mode": pa.string(), "fraction": pa.float64(), "steps": pa.list_(pa.int64())}
)


def state_columns(prefix: str, states: States) -> dict[str, np.ndarray]:
    return (
        {f"{prefix}.{key}": values for key, values in states.items()} if isinstance(states, dict) else {prefix: states}
    )


class DatasetWriter:
    """On any exit the files are valid Parquet, and the manifest says whether they are complete."""

    def __init__(self, folder: Path, manifest: dict[str, Any], observe: ObserveSettings) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._manifest, self._observe = folder, manifest, observe
        self._writers: dict[str, pq.ParquetWriter] = {}
        self._steps: list[dict[str, np.ndarray]] = []
        self._episodes: list[tuple[Any, ...]] = []
        self._views: list[tuple[int, View]] = []
        self._pending_bytes = self._count = 0
        self._digest = hashlib.sha256()

    def __enter__(self) -> Self:
        self._write_manifest(complete=False)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            self._flush()
        finally:
            for writer in self._writers.values():
                writer.close()
        self._write_manifest(complete=kind is None)

    @property
    def digest(self) -> str:
        """Of the content, so it does not change with Parquet's encoding."""
        return self._digest.hexdigest()

    def add(self, trajectory: Trajectory) -> None:
        episode, length, seed = self._count, len(trajectory), self._manifest["seed"]
        columns = {"episode": np.full(length + 1, episode), "t": np.arange(length + 1)}
        columns |= state_columns("obs", trajectory.states)
        columns |= {
            "policy_action": trajectory.policy_actions,
            "action": trajectory.actions,
            "reward": trajectory.rewards,
        }
        is_end = columns["t"] >= length - 1
        columns |= {"terminated": is_end & trajectory.terminated, "truncated": is_end & trajectory.truncated}
        if self._observe.sensor_noise:
            hidden = tuple(self._manifest["hidden_keys"])
            columns |= state_columns("sensed", sensed_states(trajectory, hidden, self._observe.sensor_noise, seed))
        facts = (episode, goal_json(trajectory.goal), trajectory.number, length, trajectory.success)
        row = (*facts, float(trajectory.rewards.sum()), trajectory.attempts, trajectory.reset_seed)
        views = views_of(trajectory, self._observe, seed)

        self._digest.update(repr((row, [view[:2] for view in views], list(columns))).encode())
        for values in (*columns.values(), *(view[2] for view in views)):
            self._digest.update(values.tobytes())
            self._pending_bytes += values.nbytes
        self._steps.append(columns)
        self._episodes.append(row)
        self._views += [(episode, view) for view in views]
        self._count += 1
        if self._pending_bytes >= _BYTES_PER_ROW_GROUP:
            self._flush()

    def _flush(self) -> None:
        if not self._steps:
            return
        steps, episodes, views = self._steps, self._episodes, self._views
        self._steps, self._episodes, self._views, self._pending_bytes = [], [], [], 0
        is_final = np.concatenate([episode["t"] == episode["t"][-1] for episode in steps])
        arrays = {name: _column(np.concatenate([episode[name] for episode in steps]), is_final) for name in steps[0]}
        self._write("steps", pa.table(arrays))
        self._write("episodes", pa.table(list(map(list, zip(*episodes, strict=True))), schema=_EPISODES))
        modes, fractions, kept = zip(*(view for _, view in views), strict=True)
        lists = pa.ListArray.from_arrays(np.cumsum([0, *map(len, kept)]), np.concatenate(kept))
        self._write("observations", pa.table([[number for number, _ in views], modes, fractions, lists], schema=_VIEWS))

    def _write(self, name: str, table: pa.Table) -> None:
        if name not in self._writers:
            self._writers[name] = pq.ParquetWriter(self._folder / f"{name}.parquet", table.schema, use_dictionary=False)
        self._writers[name].write_table(table)

    def _write_manifest(self, complete: bool) -> None:
        state = {"complete": complete, "episodes": self._count, "digest": self.digest if complete else None}
        write_json(self._folder / "manifest.json", {"format_version": FORMAT_VERSION, **self._manifest, **state})


def _column(values: np.ndarray, is_final: np.ndarray) -> pa.Array:
    """Vectors become lists. A column with no value for the final states gets nulls there."""
    missing = is_final if len(values) < len(is_final) else np.zeros_like(is_final)
    if values.ndim == 1:
        padded = np.zeros(len(missing), values.dtype)
        padded[~missing] = values
        return pa.array(padded, mask=missing)
    offsets = np.concatenate([[0], np.cumsum(~missing)]) * values[0].size
    return pa.ListArray.from_arrays(offsets, values.ravel(), mask=pa.array(missing))
