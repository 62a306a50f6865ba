"""Splits episodes into folds, for `data.folds` and for a learner's own validation."""

from collections.abc import Sequence

import numpy as np

from gr_runner.errors import ConfigError
from gr_runner.recognition.duplicates.copies import fold_groups
from gr_runner.tools import console, seeding


def draw_folds(
    goals: np.ndarray, subjects: Sequence[str | None], count: int, seed: int, copies: Sequence[int] | None = None
) -> np.ndarray:
    """Returns the fold of each episode, given the number of its goal, its subject and its group of copies.

    A subject's episodes and their copies form a group, which stays whole. From the largest group down, each goes to
    the fold that so far holds the smallest share of that group's goals. No fold is left empty.
    """
    groups = fold_groups(subjects, copies or ())
    require_enough(count, int(groups.max()) + 1)
    members = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
    shuffled = [members[group] for group in seeding.stream(seed, "folds").permutation(len(members))]
    totals = np.bincount(goals)
    held, sizes, folds = np.zeros((count, len(totals)), int), np.zeros(count, int), np.empty(len(goals), int)
    # Sizes within a factor of two count as equal, which leaves the seed something to decide.
    for episodes in sorted(shuffled, key=lambda episodes: -len(episodes).bit_length()):
        its_goals = goals[episodes]
        crowding = (held[:, its_goals] / totals[its_goals]).sum(axis=1)
        folds[episodes] = fold = np.lexsort((sizes, crowding))[0]
        np.add.at(held[fold], its_goals, 1)
        sizes[fold] += len(episodes)
    return folds


def require_enough(folds: int, groups: int) -> None:
    """Refuses more folds than there are groups of episodes to fill them."""
    if folds > groups:
        fix = f"Set data.folds={groups} or fewer." if groups > 1 else "Give the episodes to learn from as data.train."
        raise ConfigError(
            f"data.folds={folds}, but the episodes form only {console.counted(groups, 'group')}, and each fold needs "
            f"one. A group is one episode, or all the episodes of a subject, with any copies of them. {fix}"
        )
