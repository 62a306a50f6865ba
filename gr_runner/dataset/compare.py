"""Where two datasets first differ."""

import itertools

import numpy as np

from gr_runner.dataset.reader import Dataset
from gr_runner.dataset.writer import state_columns
from gr_runner.types import Trajectory, goal_label


def first_difference(recorded: Dataset, repeated: Dataset) -> str | None:
    for episode, (old, new) in enumerate(zip(recorded, repeated, strict=False)):
        if found := _first_step(old, new):
            return f"episode {episode} (goal {goal_label(old.goal)}, number {old.number}), {found}"
    for name in ("episodes", "observations", "steps"):
        tables = recorded.table(name), repeated.table(name)
        if not tables[0].equals(tables[1]):
            for was, now in itertools.zip_longest(*(table.to_pylist() for table in tables), fillvalue={}):
                for column in (column for column in {**was, **now} if repr(was.get(column)) != repr(now.get(column))):
                    step = f", step {was['t']}" if "t" in was else ""
                    place = f"episode {(was or now)['episode']}{step}"
                    return f"{place}: {column} in {name}.parquet was {was.get(column)} and is now {now.get(column)}"
    return None


def _first_step(old: Trajectory, new: Trajectory) -> str | None:
    before, after = (
        {**state_columns("obs", t.states), "policy_action": t.policy_actions, "action": t.actions, "reward": t.rewards}
        for t in (old, new)
    )
    for step in range(min(len(old), len(new)) + 1):
        for column, values in before.items():
            was, now = values[step : step + 1], after[column][step : step + 1]
            if not np.array_equal(was, now, equal_nan=True):
                return f"step {step}: {column} was {was.tolist() or 'absent'} and is now {now.tolist() or 'absent'}"
    return None
