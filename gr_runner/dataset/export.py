"""The dataset as CSV, NPZ or Minari."""

import os
import shutil
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pa_csv
import pyarrow.parquet as pq

from gr_runner.dataset.reader import Dataset
from gr_runner.dataset.writer import state_columns
from gr_runner.errors import UserError, missing_extra
from gr_runner.tools.files import slug
from gr_runner.types import goal_json

_MAX_PREVIEW_COLUMNS = 60


def _spread(table: pa.Table) -> pa.Table:
    """A column for each component of a vector."""
    columns = {}
    for name in table.column_names:
        column = table[name].combine_chunks()
        if pa.types.is_list(column.type):
            for index in range(pc.max(pc.list_value_length(column)).as_py() or 0):
                columns[f"{name}.{index}"] = pc.list_element(column, index)
        else:
            columns[name] = column
    return pa.table(columns)


def write_preview(dataset_folder: Path, rows: int = 200) -> None:
    """The MLflow UI cannot show Parquet."""
    with pq.ParquetFile(dataset_folder / "steps.parquet") as file:
        head = pa.Table.from_batches([next(file.iter_batches(rows, use_threads=False))])
    narrow = [name for name in head.column_names if len(np.atleast_1d(head[name][0].as_py())) <= _MAX_PREVIEW_COLUMNS]
    pa_csv.write_csv(_spread(head.select(narrow)), dataset_folder / "preview.csv")


def export(dataset: Dataset, kind: str, out: Path) -> str:
    """Returns a line that says what was written."""
    return {"csv": _csv, "npz": _npz, "minari": _minari}[kind](dataset, out)


def _claim(out: Path, *names: str) -> None:
    if taken := [name for name in names if (out / name).exists()]:
        raise UserError(f"{out / taken[0]} exists already. Choose another --out, or remove it.")


def _csv(dataset: Dataset, out: Path) -> str:
    _claim(out, "episodes.csv", "steps.csv", "observations.csv", "manifest.json")
    views = dataset.table("observations")
    kept = pc.binary_join(pc.cast(views["steps"], pa.list_(pa.string())), " ")
    pa_csv.write_csv(dataset.table("episodes"), out / "episodes.csv")
    pa_csv.write_csv(_spread(dataset.table("steps")), out / "steps.csv")
    pa_csv.write_csv(views.set_column(3, "steps", kept), out / "observations.csv")
    shutil.copy(dataset.folder / "manifest.json", out)
    return f"Wrote episodes.csv, steps.csv, observations.csv and manifest.json to {out}."


def _npz(dataset: Dataset, out: Path) -> str:
    _claim(out, "dataset.npz", "manifest.json")
    arrays: dict[str, Any] = {}
    for name in dataset.episodes[0]:
        values = [episode[name] for episode in dataset.episodes]
        if None not in values:
            arrays[name] = np.array(values)
    for episode, trajectory in enumerate(dataset):
        parts = state_columns("obs", trajectory.states)
        parts |= {
            "policy_action": trajectory.policy_actions,
            "action": trajectory.actions,
            "reward": trajectory.rewards,
        }
        parts |= {"terminated": np.array(trajectory.terminated), "truncated": np.array(trajectory.truncated)}
        if dataset.manifest["observe"]["sensor_noise"]:
            parts |= state_columns("sensed", dataset.sensed_states(episode))
        arrays |= {f"{episode}/{name}": values for name, values in parts.items()}
    for view in dataset.table("observations").to_pylist():
        arrays[f"{view['episode']}/view/{view['mode']}/{view['fraction']}"] = np.array(view["steps"])
    np.savez_compressed(out / "dataset.npz", **arrays)
    shutil.copy(dataset.folder / "manifest.json", out)
    return f"Wrote dataset.npz and manifest.json to {out}."


def _minari(dataset: Dataset, out: Path) -> str:
    try:
        import minari
        from minari.data_collector import EpisodeBuffer
    except ImportError:
        raise missing_extra("--format minari", "minari") from None
    environment = dataset.manifest["environment"]
    dataset_id = f"gr-runner/{slug(environment['name']).replace('.', '_')}-v0"
    _claim(out, dataset_id)
    episodes = []
    for trajectory in dataset:
        is_last = np.arange(len(trajectory)) == len(trajectory) - 1
        episodes.append(
            EpisodeBuffer(
                seed=trajectory.reset_seed,
                options={"goal": goal_json(trajectory.goal)},
                observations=trajectory.states,
                actions=trajectory.actions,
                rewards=trajectory.rewards,
                terminations=is_last & trajectory.terminated,
                truncations=is_last & trajectory.truncated,
                infos={},
            )
        )
    earlier = os.environ.get("MINARI_DATASETS_PATH")
    os.environ["MINARI_DATASETS_PATH"] = str(out.resolve())  # Minari takes its folder from nowhere else.
    try:
        with warnings.catch_warnings(action="ignore"):
            spaces: dict[str, Any] = {
                "observation_space": dataset.observation_space,
                "action_space": dataset.action_space,
            }
            description = f"gr_runner episodes on {environment['name']}"
            minari.create_dataset_from_buffers(
                dataset_id, episodes, description=description, jpeg_encoding=False, **spaces
            )
    finally:
        os.environ.pop("MINARI_DATASETS_PATH")
        os.environ.update({"MINARI_DATASETS_PATH": earlier} if earlier else {})
    return f"Wrote the episodes. With MINARI_DATASETS_PATH={out.resolve()}, call minari.load_dataset({dataset_id!r})."
