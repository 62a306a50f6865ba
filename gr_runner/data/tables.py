"""Converts an episode to rows of a dataset's Parquet tables, and back."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.csv as pa_csv
from gymnasium import spaces

from gr_runner.data.observer.observer import Selection
from gr_runner.envs.spaces import parts_of
from gr_runner.storage.view_columns import view_columns, view_kinds
from gr_runner.tools.files import json_digest, spreadsheet_text
from gr_runner.types import (
    Goal,
    Json,
    States,
    TaskTexts,
    Trajectory,
    Vocabulary,
    goal_changes,
    goal_from_json,
    goal_json,
    goal_of,
    state_parts,
)

FORMAT_VERSION = 4
VERSION_WITHOUT_PROBLEMS = 3
"""Format 4 adds only the column `problem`, which a reader must not ignore. A dataset without it stays in format 3."""
MANIFEST_FILE = "manifest.json"

EPISODE_COLUMNS = {
    "episode": pa.int64(),
    "goal": pa.string(),
    "number": pa.int64(),
    "length": pa.int64(),
    "success": pa.bool_(),
    "return": pa.float64(),
    "attempts": pa.int64(),
    "reset_seed": pa.int64(),
}
OPTIONAL_EPISODE_COLUMNS = dict.fromkeys(
    ("name", "subject", "candidates", "goals_held", "task", "problem"), pa.string()
)
"""Each is in the file only if some episode has it."""

Columns = dict[str, np.ndarray]


def state_columns(prefix: str, states: States) -> Columns:
    return {_column_name(prefix, key): values for key, values in state_parts(states).items() if values.size}


def _column_name(prefix: str, key: str) -> str:
    return f"{prefix}.{key}" if key else prefix


def step_columns(episode: int, trajectory: Trajectory) -> Columns:
    """An episode's columns of `steps`. States have T+1 values, and actions and rewards have T."""
    t = np.arange(len(trajectory) + 1)
    is_end = t >= len(trajectory) - 1
    columns = {
        "episode": np.full(len(t), episode),
        "t": t,
        "time": trajectory.times,
        **state_columns("obs", trajectory.states),
        "policy_action": trajectory.policy_actions,
        "action": trajectory.actions,
        "reward": trajectory.rewards,
        "terminated": is_end & trajectory.terminated,
        "truncated": is_end & trajectory.truncated,
    }
    return {name: values for name, values in columns.items() if values is not None}


def episode_row(episode: int, trajectory: Trajectory) -> Json:
    row = {
        "episode": episode,
        "goal": goal_json(trajectory.goal),
        "number": trajectory.number,
        "length": len(trajectory),
        "success": trajectory.success,
        "return": trajectory.total_reward,
        "attempts": trajectory.attempts,
        "reset_seed": trajectory.reset_seed,
    }
    optional = {
        "name": trajectory.name,
        "subject": trajectory.subject,
        "candidates": None if trajectory.candidates is None else json.dumps(list(trajectory.candidates)),
        "goals_held": None if trajectory.step_goals is None else json.dumps(goal_changes(trajectory.step_goals)),
        "task": trajectory.task and json_digest(trajectory.task),
        "problem": trajectory.problem,
    }
    return row | {name: value for name, value in optional.items() if value is not None}


def goals_held(row: Json) -> list[tuple[int, Goal]]:
    """The goals of a row of `episodes`, each with the step from which it is held."""
    if row.get("goals_held") is None:
        return [(0, goal_from_json(row["goal"]))]
    return [(step, goal_of(goal)) for step, goal in json.loads(row["goals_held"])]


def step_goals_of(row: Json, states: int) -> list[Goal] | None:
    if row.get("goals_held") is None:
        return None
    step_goals: list[Goal] = []
    for first_step, goal in goals_held(row):
        step_goals[first_step:] = [goal] * (states - first_step)
    return step_goals


def candidates_of(row: Json) -> list[Goal] | None:
    return None if row.get("candidates") is None else [goal_of(goal) for goal in json.loads(row["candidates"])]


def trajectory_of(
    row: Json,
    step_rows: pa.Table,
    observation_space: spaces.Space,
    action_space: spaces.Space | None,
    vocabulary: Vocabulary | None,
    task: TaskTexts | None,
) -> Trajectory:
    """Rebuilds an episode from its row of `episodes` and its rows of `steps`."""
    steps = dict(zip(step_rows.column_names, map(_array, step_rows.columns), strict=True))

    def actions(name: str) -> np.ndarray | None:
        flat = steps.get(name)
        return flat if flat is None or action_space is None else flat.reshape(len(flat), *(action_space.shape or ()))

    states = {  # Episodes without states have no column for them.
        key: steps.get(_column_name("obs", key), np.empty(0)).reshape(len(steps["t"]), *(space.shape or ()))
        for key, space in parts_of(observation_space).items()
    }
    return Trajectory(
        states=states.get("", states),
        policy_actions=actions("policy_action"),
        actions=actions("action"),
        rewards=steps.get("reward"),
        terminated=bool(steps["terminated"][-1]),
        truncated=bool(steps["truncated"][-1]),
        goal=goal_from_json(row["goal"]),
        times=steps.get("time"),
        candidates=candidates_of(row),
        step_goals=step_goals_of(row, len(steps["t"])),
        **{name: row.get(name) for name in ("success", "reset_seed", "name", "subject", "problem")},
        number=row["number"],
        attempts=row["attempts"],
        vocabulary=vocabulary,
        task=task,
    )


def _array(column: pa.ChunkedArray) -> np.ndarray:
    """One episode's values, read-only. Only the final state's row can be null, and it is left out."""
    present = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    present = present[: len(present) - present.null_count]
    if pa.types.is_list(present.type):
        values = present.flatten().to_numpy(zero_copy_only=False).reshape(len(present), -1)
    else:
        values = present.to_numpy(zero_copy_only=False)
    values.flags.writeable = False
    return values


def steps_table(episodes: Sequence[Columns]) -> pa.Table:
    is_final = np.concatenate([episode["t"] == episode["t"][-1] for episode in episodes])
    joined = {name: np.concatenate([episode[name] for episode in episodes]) for name in episodes[0]}
    return pa.table({name: _column(values, is_final) for name, values in joined.items()})


def views_table(views: Sequence[tuple[int, Selection]]) -> pa.Table:
    """Rows of `observations`, from pairs of an episode's number and one of its views."""
    kinds, kept = [view[:2] for _, view in views], [view.steps for _, view in views]
    lists = pa.ListArray.from_arrays(np.cumsum([0, *map(len, kept)]), np.concatenate(kept))
    return pa.table({"episode": [episode for episode, _ in views], **view_columns(kinds), "steps": lists})


def selections_of(views: pa.Table) -> list[Selection]:
    """Undoes `views_table`."""
    kept = (steps.values.to_numpy().copy() for steps in views["steps"])
    return [Selection(*kind, steps) for kind, steps in zip(view_kinds(views), kept, strict=True)]


def write_csv(table: pa.Table, file: Path | IO[bytes], has_header: bool = True) -> None:
    """Writes a table that holds users' text, so that a spreadsheet runs none of it as a formula."""
    for index, column in enumerate(table.columns):
        if pa.types.is_string(column.type):
            texts = [text and spreadsheet_text(text) for text in column.to_pylist()]
            table = table.set_column(index, table.column_names[index], pa.array(texts, pa.string()))
    pa_csv.write_csv(table, file, pa_csv.WriteOptions(include_header=has_header))


def _column(values: np.ndarray, is_final: np.ndarray) -> pa.Array:
    """Vectors become lists. A column with no value for the final states gets nulls there."""
    missing = is_final if len(values) < len(is_final) else np.zeros_like(is_final)
    if values.ndim == 1:
        padded = np.zeros(len(missing), values.dtype)
        padded[~missing] = values
        return pa.array(padded, mask=missing)
    offsets = np.concatenate([[0], np.cumsum(~missing)]) * values[0].size
    return pa.ListArray.from_arrays(offsets, values.ravel(), mask=pa.array(missing))


def with_scalar_columns(table: pa.Table) -> pa.Table:
    """Gives each component of a vector its own column, as a CSV file needs."""
    import pyarrow.compute as pc  # Slow to import, and checking a config does without it.

    columns, names = {}, table.column_names
    for name in names:
        column = table[name].combine_chunks()
        if not pa.types.is_list(column.type):
            columns[name] = column
            continue
        for index in range(pc.max(pc.list_value_length(column)).as_py() or 0):
            component = f"{name}.{index}"
            while component in names:  # An entry of the states may itself be named like this.
                component += "_"
            columns[component] = pc.list_element(column, index)
    return pa.table(columns)
