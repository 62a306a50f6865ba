"""The arrays of a Minari dataset. Minari's own reader may import and build the environment that a dataset names."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from gr_runner.config.track_tables import MINARI_METADATA
from gr_runner.errors import UserError, describe, missing_extra
from gr_runner.types import Json

OUR_KEY = "gr_runner"
"""In the metadata and in each episode's options of a dataset that we exported."""

_HDF5_FILE = "main_data.hdf5"
_ENDS = ("rewards", "terminations", "truncations")
_LEAST_IMAGE_SIDE = 32  # Minari stores smaller ones as plain arrays.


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
            self.metadata: Json = json.loads((folder / MINARI_METADATA).read_text(encoding="utf-8"))
            self._count = int(self.metadata["total_episodes"])
            states, actions = (json.loads(self.metadata[f"{kind}_space"]) for kind in ("observation", "action"))
            parts = states["subspaces"] if states["type"] == "Dict" else {"": states}
            shapes = {key: self._shape(part) for key, part in parts.items()}
            self._action_shape = self._shape(actions)
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise self._unreadable(error) from None
        self._shapes = {key: shape for key, shape in shapes.items() if shape is not None}
        self.left_out = [key or "observation" for key, shape in shapes.items() if shape is None]
        """Entries that are no plain arrays."""
        self.left_out += ["actions"] * (self._action_shape is None)

    def __iter__(self) -> Iterator[StoredEpisode]:
        is_hdf5 = self.metadata.get("data_format", "hdf5") == "hdf5"
        try:
            yield from self._from_hdf5() if is_hdf5 else map(self._from_arrow, range(self._count))
        except (OSError, ValueError, KeyError, TypeError, pa.ArrowException) as error:
            raise self._unreadable(error) from None

    def _unreadable(self, error: Exception) -> UserError:
        return UserError(f"{self.folder} cannot be read as a Minari dataset ({describe(error)}). Restore it.")

    def _shape(self, space: Json) -> tuple[int, ...] | None:
        match space["type"]:
            case "Discrete":
                return ()
            case "MultiDiscrete":
                return np.shape(space["nvec"])
            case "MultiBinary":
                return tuple(np.atleast_1d(space["n"]).tolist())
            case "Box":
                shape = tuple(space["shape"])
                is_image = space["dtype"] == "uint8" and len(shape) in (2, 3) and min(shape[:2]) >= _LEAST_IMAGE_SIDE
                return None if is_image and self.metadata.get("jpeg_encoding", True) else shape
        return None

    def _from_hdf5(self) -> Iterator[StoredEpisode]:
        try:
            import h5py
        except ImportError:
            raise missing_extra("A Minari dataset", "minari") from None
        is_ours = str(self.metadata.get("dataset_id")).startswith("gr-runner/")
        with h5py.File(self.folder / _HDF5_FILE, "r") as file:
            for number in range(self._count):
                group = file[f"episode_{number}"]
                seen, facts = group["observations"], dict(group.attrs)
                states = {unquote(key) if is_ours else key: (seen[key] if key else seen)[()] for key in self._shapes}
                actions = None if self._action_shape is None else group["actions"][()]
                options = {key.removeprefix("options/"): value for key, value in facts.items() if "/" in key}
                rewards, terminations, truncations = (group[name][()] for name in _ENDS)
                yield StoredEpisode(states, actions, rewards, terminations, truncations, facts.get("seed"), options)

    def _from_arrow(self, number: int) -> StoredEpisode:
        """Every column has a row for the final state too."""
        from pyarrow import dataset

        folder = self.folder / str(number)
        kind = "parquet" if self.metadata["data_format"] == "parquet" else "arrow"
        table = dataset.dataset(folder, format=kind, ignore_prefixes=["_", ".", MINARI_METADATA]).to_table()
        facts = json.loads((folder / MINARI_METADATA).read_text(encoding="utf-8"))
        seen = table["observations"].combine_chunks()
        states = {key: _array(seen.field(key) if key else seen, shape) for key, shape in self._shapes.items()}
        shape = self._action_shape
        actions = None if shape is None else _array(table["actions"].combine_chunks(), shape)[:-1]
        rewards, terminations, truncations = (table[name].to_numpy()[:-1] for name in _ENDS)
        options = facts.get("options") or {}
        return StoredEpisode(states, actions, rewards, terminations, truncations, facts.get("seed"), options)


def _array(column: pa.Array, shape: tuple[int, ...]) -> np.ndarray:
    values = column.flatten() if pa.types.is_nested(column.type) else column
    return values.to_numpy(zero_copy_only=False).reshape(len(column), *shape)
