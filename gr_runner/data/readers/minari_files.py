"""Reads the arrays of a Minari dataset. Minari's own loader may import and build the environment that one names."""

import json
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from gr_runner.errors import missing_extra
from gr_runner.tools.files import reading
from gr_runner.types import Json

METADATA_FILE = "metadata.json"
OUR_KEY = "gr_runner"
"""Under this key, an export keeps what Minari has no place for: in the metadata, and in each episode's options."""

_STEP_RESULTS = ("rewards", "terminations", "truncations")
_JPEG_START = b"\xff\xd8\xff\xe0"


class MinariEpisode(NamedTuple):
    """What is not stored as a plain array is None. An observation that is no dict is under the empty key."""

    observations: dict[str, np.ndarray | None]
    actions: np.ndarray | None
    seed: int | None
    options: Json
    rewards: np.ndarray
    terminations: np.ndarray
    truncations: np.ndarray


class MinariFiles:
    """The episodes in a Minari folder. `left_out` names the entries that are no plain arrays in the first episode."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with self._explaining_errors():
            self.metadata: Json = json.loads((folder / METADATA_FILE).read_text(encoding="utf-8"))
            first = next(iter(self))
        entries = {**first.observations, "actions": first.actions}
        self.left_out = [key or "observation" for key, values in entries.items() if values is None]

    def __iter__(self) -> Iterator[MinariEpisode]:
        with self._explaining_errors():
            numbers = range(self.metadata["total_episodes"])
            is_hdf5 = self.metadata.get("data_format", "hdf5") == "hdf5"
            yield from self._from_hdf5(numbers) if is_hdf5 else map(self._from_arrow, numbers)

    def _explaining_errors(self) -> AbstractContextManager[None]:
        errors = KeyError, TypeError, AttributeError, StopIteration, pa.ArrowException
        return reading(self.folder, "Restore it.", *errors, form="a Minari dataset")

    def _from_hdf5(self, numbers: range) -> Iterator[MinariEpisode]:
        try:
            import h5py
        except ImportError:
            raise missing_extra("A Minari dataset", "minari") from None
        is_ours = str(self.metadata.get("dataset_id")).startswith("gr-runner/")
        with h5py.File(self.folder / "main_data.hdf5", "r") as file:
            for group in (file[f"episode_{number}"] for number in numbers):
                stored, attributes = group["observations"], dict(group.attrs)
                parts = stored if isinstance(stored, Mapping) else {"": stored}
                observations = {unquote(key) if is_ours else key: _hdf5_array(part) for key, part in parts.items()}
                options = {key.removeprefix("options/"): value for key, value in attributes.items() if "/" in key}
                results = (group[name][()] for name in _STEP_RESULTS)
                yield MinariEpisode(
                    observations, _hdf5_array(group["actions"]), attributes.get("seed"), options, *results
                )

    def _from_arrow(self, number: int) -> MinariEpisode:
        """Every column has a row for the final state too."""
        from pyarrow import dataset

        folder, kind = self.folder / str(number), "parquet" if self.metadata["data_format"] == "parquet" else "arrow"
        table = dataset.dataset(folder, format=kind, ignore_prefixes=["_", ".", METADATA_FILE]).to_table()
        attributes = json.loads((folder / METADATA_FILE).read_text(encoding="utf-8"))
        space, action_space = (json.loads(self.metadata.get(f"{of}_space") or "{}") for of in ("observation", "action"))
        if pa.types.is_struct((stored := table["observations"].combine_chunks()).type):
            spaces = space.get("subspaces", {})
            observations = {f.name: _arrow_array(stored.field(f.name), spaces.get(f.name, {})) for f in stored.type}
        else:
            observations = {"": _arrow_array(stored, space)}
        actions = _arrow_array(table["actions"].combine_chunks()[:-1], action_space)
        results = (table[name].to_numpy()[:-1] for name in _STEP_RESULTS)
        return MinariEpisode(observations, actions, attributes.get("seed"), attributes.get("options") or {}, *results)


def _hdf5_array(node: Any) -> np.ndarray | None:
    """Minari stores pictures as JPEG, and its version 0.5.3 does so with any vector of bytes, which changes them."""
    if isinstance(node, Mapping) or node.dtype.kind not in "biuf":
        return None
    is_jpeg = node.dtype == np.uint8 and node.ndim == 2 and node[:1].tobytes().startswith(_JPEG_START)
    return None if is_jpeg else np.asarray(node)


def _arrow_array(column: pa.Array, space: Json) -> np.ndarray | None:
    """Arrays are stored flat, so their shape comes from their space, if that is known."""
    if pa.types.is_fixed_size_list(column.type) or pa.types.is_list(column.type):
        sides: list[int] | int = space["shape"] if "shape" in space else space.get("n", -1)
        shape = np.shape(space["nvec"]) if "nvec" in space else np.ravel(sides)
        return column.flatten().to_numpy(zero_copy_only=False).reshape(len(column), *shape)
    is_numeric = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    return column.to_numpy(zero_copy_only=False) if is_numeric else None
