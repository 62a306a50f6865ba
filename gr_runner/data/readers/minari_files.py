"""The arrays of a Minari dataset. Minari's own reader may import and build the environment that a dataset names."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from gr_runner.errors import UserError, describe, missing_extra
from gr_runner.types import Json

OUR_KEY = "gr_runner"
"""In the metadata and in each episode's options of a dataset that we exported."""

METADATA_FILE = "metadata.json"
_HDF5_FILE = "main_data.hdf5"
_ENDS = ("rewards", "terminations", "truncations")
_JPEG_START = b"\xff\xd8\xff\xe0"

Shape = tuple[int, ...] | None
"""Of one step's value. None if that is no plain array."""


@dataclass(frozen=True)
class StoredEpisode:
    states: dict[str, np.ndarray]
    """An observation that is no dict has the empty key."""
    actions: np.ndarray | None
    rewards: np.ndarray
    terminations: np.ndarray
    truncations: np.ndarray
    seed: int | None
    options: Json


class MinariFiles:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            self.metadata: Json = json.loads((folder / METADATA_FILE).read_text(encoding="utf-8"))
            self._is_hdf5 = self.metadata.get("data_format", "hdf5") == "hdf5"
            self._count = int(self.metadata["total_episodes"])
            shapes, self._action_shape = self._hdf5_shapes() if self._is_hdf5 else self._arrow_shapes()
        except (OSError, ValueError, KeyError, TypeError, AttributeError, pa.ArrowException) as error:
            raise self._unreadable(error) from None
        self._shapes = {key: shape for key, shape in shapes.items() if shape is not None}
        self.left_out = [key or "observation" for key, shape in shapes.items() if shape is None]
        """Entries that are no plain arrays."""
        self.left_out += ["actions"] * (self._action_shape is None)

    def __iter__(self) -> Iterator[StoredEpisode]:
        try:
            yield from self._from_hdf5() if self._is_hdf5 else map(self._from_arrow, range(self._count))
        except (OSError, ValueError, KeyError, TypeError, pa.ArrowException) as error:
            raise self._unreadable(error) from None

    def _unreadable(self, error: Exception) -> UserError:
        return UserError(f"{self.folder} cannot be read as a Minari dataset ({describe(error)}). Restore it.")

    def _hdf5_shapes(self) -> tuple[dict[str, Shape], Shape]:
        """Of the states' entries and of the actions. The first episode tells: the metadata may have no spaces."""
        with self._hdf5_file() as file:
            seen = file["episode_0/observations"]
            parts = dict(seen) if isinstance(seen, Mapping) else {"": seen}
            return {key: _hdf5_shape(part) for key, part in parts.items()}, _hdf5_shape(file["episode_0/actions"])

    def _arrow_shapes(self) -> tuple[dict[str, Shape], Shape]:
        schema = self._arrow_table(0).schema
        states, actions = (json.loads(self.metadata.get(f"{kind}_space") or "{}") for kind in ("observation", "action"))
        seen = schema.field("observations").type
        if pa.types.is_struct(seen):
            shapes = {
                part.name: _arrow_shape(part.type, states.get("subspaces", {}).get(part.name, {})) for part in seen
            }
        else:
            shapes = {"": _arrow_shape(seen, states)}
        return shapes, _arrow_shape(schema.field("actions").type, actions)

    def _hdf5_file(self) -> Any:
        try:
            import h5py
        except ImportError:
            raise missing_extra("A Minari dataset", "minari") from None
        return h5py.File(self.folder / _HDF5_FILE, "r")

    def _from_hdf5(self) -> Iterator[StoredEpisode]:
        is_ours = str(self.metadata.get("dataset_id")).startswith("gr-runner/")
        with self._hdf5_file() as file:
            for number in range(self._count):
                group = file[f"episode_{number}"]
                seen, facts = group["observations"], dict(group.attrs)
                states = {unquote(key) if is_ours else key: (seen[key] if key else seen)[()] for key in self._shapes}
                actions = None if self._action_shape is None else group["actions"][()]
                options = {key.removeprefix("options/"): value for key, value in facts.items() if "/" in key}
                rewards, terminations, truncations = (group[name][()] for name in _ENDS)
                yield StoredEpisode(states, actions, rewards, terminations, truncations, facts.get("seed"), options)

    def _arrow_table(self, number: int) -> pa.Table:
        from pyarrow import dataset

        kind = "parquet" if self.metadata["data_format"] == "parquet" else "arrow"
        folder = self.folder / str(number)
        return dataset.dataset(folder, format=kind, ignore_prefixes=["_", ".", METADATA_FILE]).to_table()

    def _from_arrow(self, number: int) -> StoredEpisode:
        """Every column has a row for the final state too."""
        table = self._arrow_table(number)
        facts = json.loads((self.folder / str(number) / METADATA_FILE).read_text(encoding="utf-8"))
        seen = table["observations"].combine_chunks()
        states = {key: _array(seen.field(key) if key else seen, shape) for key, shape in self._shapes.items()}
        shape = self._action_shape
        actions = None if shape is None else _array(table["actions"].combine_chunks(), shape)[:-1]
        rewards, terminations, truncations = (table[name].to_numpy()[:-1] for name in _ENDS)
        options = facts.get("options") or {}
        return StoredEpisode(states, actions, rewards, terminations, truncations, facts.get("seed"), options)


def _hdf5_shape(node: Any) -> Shape:
    """Minari stores pictures as JPEG, and its version 0.5.3 does so with any vector of bytes, which changes them."""
    if isinstance(node, Mapping) or node.dtype.kind not in "biuf":
        return None
    is_jpeg = node.dtype == np.uint8 and node.ndim == 2 and node[:1].tobytes().startswith(_JPEG_START)
    return None if is_jpeg else tuple(node.shape[1:])


def _arrow_shape(column: pa.DataType, space: Json) -> Shape:
    """Arrays are stored flat, so their shape is the space's, if that is known."""
    if pa.types.is_fixed_size_list(column) or pa.types.is_list(column):
        sides: list[int] | int = space["shape"] if "shape" in space else space.get("n", -1)
        return np.shape(space["nvec"]) if "nvec" in space else tuple(np.ravel(sides))
    return () if pa.types.is_integer(column) or pa.types.is_floating(column) else None


def _array(column: pa.Array, shape: tuple[int, ...]) -> np.ndarray:
    values = column.flatten() if pa.types.is_nested(column.type) else column
    return values.to_numpy(zero_copy_only=False).reshape(len(column), *shape)
