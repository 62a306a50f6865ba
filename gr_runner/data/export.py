"""Exports a dataset as CSV, NPZ, Minari or problem files, with the views and the sensor readings of its observer."""

import csv
import json
import os
import tempfile
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from gymnasium import spaces

from gr_runner.config.views import metric_suffix, mode_name
from gr_runner.data import tables
from gr_runner.data.dataset import Dataset
from gr_runner.data.readers.minari_files import OUR_KEY
from gr_runner.data.readers.planning_problems import files
from gr_runner.errors import UserError, missing_extra
from gr_runner.planning.pddl.definitions import canonical_domain, canonical_template
from gr_runner.storage.layout import EXPORTED_LOG
from gr_runner.tools.files import json_digest, slug, spreadsheet_text, write_json
from gr_runner.tools.space import writing_to
from gr_runner.types import Goal, TaskTexts, canonical, goal_from_json, goal_json, goal_label

_MANIFEST_KEYS_FOR_MINARI = (
    "goals",
    "goal_names",
    "environment",
    "env_option",
    "actor",
    "noise",
    "model_keys",
    "revealing_keys",
    "warnings",
    "import_notes",
)
"""These go into Minari's metadata, so that `data.path` can read the export as the run that it came from."""


def export(dataset: Dataset, kind: str, out: Path, candidates: Sequence[Goal] | None = None) -> str:
    """Returns a line that says what was written. Nothing appears in `out` until all of it is whole.

    `candidates` are the goals that the run's recognizer chose among, which problem files list.
    """
    log = [EXPORTED_LOG] if dataset.vocabulary else []
    modes = [slug(mode_name(mode)) for mode, _ in dataset.observer.settings.view_kinds]
    writer, names = {
        "csv": (_write_csv, [*log, "episodes.csv", "steps.csv", "observations.csv", tables.MANIFEST_FILE]),
        "npz": (_write_npz, ["dataset.npz", tables.MANIFEST_FILE]),
        "minari": (_write_minari, [_minari_id(dataset)]),
        "pddl": (lambda dataset, out: _write_problems(dataset, out, candidates), modes),
    }[kind]
    if taken := [name for name in names if (out / name).exists()]:
        raise UserError(f"{out / taken[0]} exists already. Choose another --out, or remove it.")
    out.mkdir(parents=True, exist_ok=True)
    with writing_to(out), tempfile.TemporaryDirectory(prefix=".exporting.", dir=out) as scratch:
        writer(dataset, Path(scratch))
        for file in [path.relative_to(scratch) for path in Path(scratch).rglob("*") if path.is_file()]:
            (out / file).parent.mkdir(parents=True, exist_ok=True)
            if not (out / file).exists():  # Minari's note on its namespace may be there from another export.
                Path(scratch, file).rename(out / file)
    if kind == "minari":
        return f"Wrote the episodes. With MINARI_DATASETS_PATH={out.resolve()}, call minari.load_dataset({names[0]!r})."
    if kind == "pddl":
        return f"Wrote each view to {out}, as MODE/PERCENT/ID.tar.bz2."
    return f"Wrote {', '.join(names[:-1])} and {names[-1]} to {out}."


def _step_columns(dataset: Dataset, episode: int) -> tables.Columns:
    trajectory, observe = dataset.trajectory(episode), dataset.observer.settings
    columns = tables.step_columns(episode, trajectory)
    if "goals_held" in dataset.episodes[episode]:
        columns["goal"] = np.array([_goal_cell(trajectory.goal_at(t)) for t in columns["t"]])
    if observe.sensor_noise or observe.outliers:
        readings = dataset.readings(episode)
        columns |= tables.state_columns("sensed", readings.states)
        if observe.outliers and readings.actions is not None:
            columns["sensed_action"] = readings.actions
    if dataset.vocabulary:
        for name in columns.keys() & {"policy_action", "action", "sensed_action"}:
            columns[name] = np.array([dataset.vocabulary[number] for number in columns[name].tolist()])
    return columns


def _goal_cell(goal: Goal) -> str:
    return goal if isinstance(goal, str) else goal_json(goal)


def _episodes_table(dataset: Dataset) -> pa.Table:
    table, goals = dataset.table("episodes"), [_goal_cell(goal_from_json(row["goal"])) for row in dataset.episodes]
    return table.set_column(table.column_names.index("goal"), "goal", pa.array(goals))


def _write_manifest(dataset: Dataset, out: Path) -> None:
    write_json(out / tables.MANIFEST_FILE, {**dataset.manifest, "observe": dataset.observer.settings.model_dump()})


def _write_csv(dataset: Dataset, out: Path) -> None:
    import pyarrow.compute as pc

    if dataset.vocabulary:
        _write_log(dataset, out / EXPORTED_LOG)
    tables.write_csv(_episodes_table(dataset), out / "episodes.csv")
    with (out / "steps.csv").open("wb") as steps_file, (out / "observations.csv").open("wb") as views_file:
        for episode in range(len(dataset)):
            steps = tables.with_scalar_columns(tables.steps_table([_step_columns(dataset, episode)]))
            tables.write_csv(steps, steps_file, has_header=episode == 0)
            views = tables.views_table([(episode, view) for view in dataset.selections(episode)])
            kept = pc.binary_join(pc.cast(views["steps"], pa.list_(pa.string())), " ")
            views = views.drop_columns("steps").append_column("steps", kept)
            tables.write_csv(views, views_file, has_header=episode == 0)
    _write_manifest(dataset, out)


def _write_log(dataset: Dataset, path: Path) -> None:
    """Writes the events as they were logged, with any noise, in a table that `data.path` reads as an event log."""
    names = [row.get("name") for row in dataset.episodes]
    if None in names or len(set(names)) < len(names):
        names = list(map(str, range(len(dataset))))
    optional = ["problem"] if dataset.has_problems else []
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(["case", "action", "goal", "subject", "candidates", *optional, "time", "position"])
        for episode, (name, row) in enumerate(zip(names, dataset.episodes, strict=True)):
            view, goal = dataset.full_view(episode), goal_label(goal_from_json(row["goal"]))
            candidates = "".join(f"{goal_label(each)}|" for each in tables.candidates_of(row) or ())
            times = [""] * len(view) if view.times is None else view.times.tolist()
            for step, action in enumerate(view.action_names or ()):
                texts = (name, action, goal, row.get("subject") or "", candidates, *(row[key] for key in optional))
                writer.writerow([*(text and spreadsheet_text(text) for text in texts), times[step], step])


def _write_npz(dataset: Dataset, out: Path) -> None:
    """Writes what `np.savez_compressed` would, without holding all the arrays at once."""
    with zipfile.ZipFile(out / "dataset.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, values in _named_arrays(dataset):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, values, allow_pickle=False)
    _write_manifest(dataset, out)


def _named_arrays(dataset: Dataset) -> Iterator[tuple[str, np.ndarray]]:
    for name, values in _episodes_table(dataset).to_pydict().items():
        if name in tables.OPTIONAL_EPISODE_COLUMNS:
            values = [value or "" for value in values]
        if None not in values:
            yield name, np.array(values)
    for episode in range(len(dataset)):
        columns = _step_columns(dataset, episode)
        if dataset.observer.settings.has_event_noise:  # The views then number these, and not the true actions.
            view = dataset.full_view(episode)
            columns["logged_action"] = np.array(view.action_names or view.actions)
        columns |= {end: np.array(columns[end][-1]) for end in ("terminated", "truncated")}
        yield from ((f"{episode}/{name}", array) for name, array in columns.items() if name not in ("episode", "t"))
        for mode, size, steps in dataset.selections(episode):
            yield f"{episode}/view/{mode_name(mode)}/{size}", steps


def _env_name(dataset: Dataset) -> str:
    return str((dataset.manifest.get("environment") or {"name": "none"})["name"])


def _minari_id(dataset: Dataset) -> str:
    return f"gr-runner/{slug(_env_name(dataset)).replace('.', '_')}-v0"


def _write_minari(dataset: Dataset, out: Path) -> None:
    from unittest import mock  # Slow to import.

    try:
        import minari
    except ImportError:
        raise missing_extra("--format minari", "minari") from None
    first = dataset.trajectory(0)  # All episodes have the same fields.
    if first.actions is None or first.rewards is None or not first.has_states:
        raise UserError(f"Minari needs actions, rewards and states, and {dataset.folder} lacks some. Use csv or npz.")
    space = dataset.observation_space
    if isinstance(space, spaces.Dict):
        space = spaces.Dict([(_hdf5_name(key), part) for key, part in space.spaces.items()])
    # Minari takes the folder to write to from an environment variable alone.
    with mock.patch.dict(os.environ, MINARI_DATASETS_PATH=str(out.resolve())), warnings.catch_warnings(action="ignore"):
        created = minari.create_dataset_from_buffers(
            _minari_id(dataset),
            _minari_episodes(dataset),
            observation_space=space,
            action_space=dataset.action_space,
            description=f"gr_runner episodes on {_env_name(dataset)}",
            jpeg_encoding=False,
        )
        noted = {key: dataset.manifest.get(key) for key in _MANIFEST_KEYS_FOR_MINARI}
        observer = {"seed": dataset.observer.seed, "observe": dataset.observer.settings.model_dump()}
        created.storage.update_metadata({OUR_KEY: noted | observer})


def _minari_episodes(dataset: Dataset) -> Any:
    """Minari's signature asks for a list, but it goes through the episodes once, so a generator saves memory."""
    from minari.data_collector import EpisodeBuffer

    for row, trajectory in zip(dataset.episodes, dataset, strict=True):
        states = trajectory.states
        if isinstance(states, dict):
            states = {_hdf5_name(key): values for key, values in states.items()}
        is_last = np.arange(len(trajectory)) == len(trajectory) - 1
        yield EpisodeBuffer(
            seed=trajectory.reset_seed,
            options={"goal": goal_json(trajectory.goal), OUR_KEY: json.dumps(row)},
            observations=states,
            actions=trajectory.actions,
            rewards=trajectory.rewards,
            terminations=is_last & trajectory.terminated,
            truncations=is_last & trajectory.truncated,
            infos={},
        )


def _hdf5_name(key: str) -> str:
    """HDF5 takes a name for a path, so slashes are escaped as in a URL. `unquote` gives the key back."""
    if "/" not in key and key != ".":
        return key
    return "%2E" if key == "." else key.replace("%", "%25").replace("/", "%2F")


def _write_problems(dataset: Dataset, out: Path, candidates: Sequence[Goal] | None) -> None:
    """Writes each view as MODE/PERCENT/ID.tar.bz2, or as steps/N/ID.tar.bz2 if it is one of `observe.steps`.

    Episodes are in the order of their goals, so the ids are hashes, and the files are written in the ids' order.
    """
    environment = dataset.manifest["environment"] or {}
    shared_task = TaskTexts(environment.get("domain_text", ""), environment.get("problem_text", ""))
    if not (dataset.tasks or shared_task.domain):
        raise UserError("--format pddl is for runs on env=pddl or on problem files. Use csv or npz for this one.")
    if "actions" not in dataset.observer.settings.channels:
        raise UserError(
            "Problem files hold actions, and this run observed none. Run with 'observe.channels=[actions]'."
        )
    queries = {json_digest([dataset.digest, each.episode, *each.kind]): each for each in dataset.queries()}
    for name, query in sorted(queries.items()):
        row = dataset.episodes[query.episode]
        task = dataset.tasks[row["task"]] if dataset.tasks else shared_task
        goals = canonical(tables.candidates_of(row) or candidates or dataset.goals)
        texts = {
            files.DOMAIN: canonical_domain(task.domain),
            files.TEMPLATE: canonical_template(task.problem),
            files.CANDIDATES: "".join(f"{goal}\n" for goal in goals),
            files.GOAL: f"{query.goal}\n",
            files.OBSERVATIONS: "".join(f"{action}\n" for action in query.observation.action_names or ()),
        }
        size = metric_suffix(query.kind).rpartition("/")[2]
        files.write_archive(out / slug(query.mode) / size / f"{name}{files.SUFFIX}", texts)
