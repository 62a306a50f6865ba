"""Finding the labels in a table that has no column headed `goal`."""

import re
from collections.abc import Callable

import numpy as np

from gr_runner.data.readers.tracks.columns import other_columns, usual_rank
from gr_runner.data.readers.tracks.goals import Goals
from gr_runner.data.readers.tracks.names import distinct_texts, listed
from gr_runner.data.readers.tracks.table import MISSING, Table, folded, is_number, spellings
from gr_runner.errors import UserError
from gr_runner.types import Goal

_VAGUE_HEADINGS = {"label", "target"}  # They may also say what was tracked, or how large a target was.
_NO_LABELS = re.compile(r"(?<![a-z])(orig|start|from|source|src|entr|predict|pred\b|guess)")


def label_column(table: Table, track_of_row: np.ndarray, goals: Goals, nearest: Callable[[int], Goal]) -> str | None:
    """The key of the column that holds the goals' names. `nearest` gives the goal nearest a track's last point.

    A heading such as `destination` is enough. Any other column may hold the places that the tracks
    start from or pass, so there the names must also agree with where most tracks end.
    """
    usual, agreeing, doubtful = [], [], []
    for heading, key in other_columns(table.columns).items():
        if _NO_LABELS.search(folded(heading)):
            continue
        labels, rank = _labels(table, key, track_of_row, goals), usual_rank(heading, "goal")
        is_plainly_labels = not spellings(heading) & _VAGUE_HEADINGS and not table.is_missing(key).all()
        if rank is not None and (labels or is_plainly_labels):
            usual.append((not labels, rank, key))
        elif not labels:
            continue
        elif 2 * sum(goal == nearest(track) for track, goal in labels.items()) > len(labels):
            are_numbers = all(is_number(goals.label(goal)) for goal in labels.values())
            if not are_numbers or len(set(labels.values())) > 1:  # A constant 1 is a session as much as a goal.
                agreeing.append(heading)
        elif not all(is_number(goals.label(goal)) for goal in labels.values()):
            doubtful.append(heading)
    if usual:
        return min(usual)[-1]
    if len(agreeing) == 1:
        return other_columns(table.columns)[agreeing[0]]
    if headings := agreeing or doubtful:
        raise UserError(
            f"{table.sources[0].path} has no column 'goal', and it is unclear whether the goals' "
            f"names under {listed(headings)} are the labels. Name the column, as in data.columns.goal={headings[0]!r}, "
            "or say data.columns.goal=null to label each track by its last point."
        )
    return None


def _labels(table: Table, key: str, track_of_row: np.ndarray, goals: Goals) -> dict[int, Goal]:
    """By track. Empty unless most filled cells name goals, and most tracks have a single one."""
    if len(table.columns[key].unique()) > 2 * len(goals.goals) + track_of_row.max() + len(MISSING):
        return {}
    texts, text_of_row = distinct_texts(table.columns[key])
    found = [goals.find(text) for text in texts]
    is_goal = np.array([goal is not None for goal in found])[text_of_row]
    if 2 * is_goal.sum() <= (~table.is_missing(key)).sum():
        return {}
    pairs = np.unique(track_of_row[is_goal] * len(texts) + text_of_row[is_goal]).tolist()
    named = {(pair // len(texts), found[pair % len(texts)]) for pair in pairs}
    labels = dict(sorted(named, key=repr))
    return labels if 2 * len(named) < 3 * len(labels) else {}
