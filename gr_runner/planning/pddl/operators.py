"""A task's operators in the form that compiled code takes, and what they do to a state."""

from typing import NamedTuple

import numpy as np

from gr_runner.planning.pddl.compiling import compiled
from gr_runner.planning.pddl.task import Ragged, Task


class Operators(NamedTuple):
    """The numbers are unsigned, because Numba tests every signed index for being negative."""

    preconditions: Ragged
    adds: Ragged
    deletes: Ragged
    needed_by: Ragged  # For each fact, the operators that have it as a precondition.
    precondition_counts: np.ndarray
    unconditional: np.ndarray  # The operators without preconditions.

    @classmethod
    def of(cls, task: Task) -> "Operators":
        tables = task.preconditions, task.adds, task.deletes, transposed(task.preconditions, len(task.facts))
        preconditions, adds, deletes, needed_by = (Ragged(*(part.astype(np.uint32) for part in t)) for t in tables)
        counts = np.diff(task.preconditions.starts)
        return cls(preconditions, adds, deletes, needed_by, counts, np.flatnonzero(counts == 0).astype(np.uint32))


def row_numbers(table: Ragged) -> np.ndarray:
    """The row of each of `table.values`."""
    return np.repeat(np.arange(len(table.starts) - 1), np.diff(table.starts))


def transposed(table: Ragged, columns: int) -> Ragged:
    """For each value below `columns`, the rows that hold it."""
    order = np.argsort(table.values, kind="stable")
    return Ragged(np.searchsorted(table.values[order], np.arange(columns + 1)), row_numbers(table)[order])


@compiled
def row(table: Ragged, index: int) -> np.ndarray:
    return table.values[table.starts[index] : table.starts[index + 1]]


@compiled
def all_hold(facts: np.ndarray, state: np.ndarray) -> bool:
    for fact in facts:  # noqa: SIM110 (Numba cannot compile a generator expression.)
        if not state[fact]:
            return False
    return True


@compiled
def applicable(operators: Operators, state: np.ndarray) -> np.ndarray:
    """The operators whose preconditions hold."""
    (starts, needing), unmet = operators.needed_by, operators.precondition_counts.copy()
    for fact in range(len(state)):
        if state[fact]:
            for index in range(starts[fact], starts[fact + 1]):
                unmet[needing[index]] -= 1
    found, count = np.empty(len(unmet), np.int32), 0
    for operator in range(len(unmet)):
        if unmet[operator] == 0:
            found[count] = operator
            count += 1
    return found[:count]


@compiled
def apply(operators: Operators, operator: int, state: np.ndarray) -> None:
    """Changes `state` in place."""
    for fact in row(operators.deletes, operator):
        state[fact] = False
    for fact in row(operators.adds, operator):
        state[fact] = True


@compiled
def needed_steps(operators: Operators, state: np.ndarray, goal: np.ndarray, plan: np.ndarray) -> np.ndarray:
    """Whether each step of a plan is needed, by the action elimination of Nakhost and Müller (2010).

    A step is dropped, with the later steps that then cannot be taken, if the rest still reaches the goal.
    """
    state, is_kept = state.copy(), np.ones(len(plan), np.bool_)
    for dropped in range(len(plan)):
        if not is_kept[dropped]:
            continue
        trial_state, is_in_trial = state.copy(), is_kept.copy()
        is_in_trial[dropped] = False
        for step in range(dropped + 1, len(plan)):
            is_in_trial[step] = is_kept[step] and all_hold(row(operators.preconditions, plan[step]), trial_state)
            if is_in_trial[step]:
                apply(operators, plan[step], trial_state)
        if all_hold(goal, trial_state):
            is_kept = is_in_trial
        else:
            apply(operators, plan[dropped], state)
    return is_kept
