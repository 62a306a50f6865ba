"""Turns views into arrays of discrete actions, for the recognizers that learn from actions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gr_runner.types import Observation, join_views

NONE = -1
"""Stands for no action. It is also what pandas gives for a key that an index lacks."""


@dataclass(frozen=True)
class ActionSteps:
    """The concatenated steps of some views. A view may have none."""

    actions: np.ndarray
    steps: np.ndarray  # The number of each step in its episode.
    counts: np.ndarray  # The length of each view.

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.counts) - self.counts

    @property
    def places(self) -> np.ndarray:
        """How many steps of its view precede each step."""
        return np.arange(len(self.actions)) - np.repeat(self.starts, self.counts)

    def where(self, is_kept: np.ndarray) -> "ActionSteps":
        views = np.repeat(np.arange(len(self.counts)), self.counts)[is_kept]
        return ActionSteps(self.actions[is_kept], self.steps[is_kept], np.bincount(views, minlength=len(self.counts)))

    def known(self) -> "ActionSteps":
        """Leaves out the steps whose action was never seen in training, as if the observer had missed them."""
        return self.where(self.actions != NONE)

    def known_so_far(self) -> np.ndarray:
        """For each step, how many steps with a known action its view has had, counting that step too."""
        running = np.append(0, np.cumsum(self.actions != NONE))
        return running[1:] - np.repeat(running[self.starts], self.counts)

    def carried_forward(self, rows: np.ndarray) -> np.ndarray:
        """Turns a row for each known step into one for each step: that of its view's latest known step, or zeros."""
        latest = np.cumsum(self.actions != NONE) * (self.known_so_far() > 0)
        return np.vstack([np.zeros(rows.shape[1]), rows])[latest]


class KnownActions:
    """Numbers the actions of the training episodes as they first appear, so that their own numbers have no effect."""

    def __init__(self, episodes: Sequence[Observation]) -> None:
        self._index = pd.Index(pd.unique(_numbers(join_views(episodes))))

    def __len__(self) -> int:
        return len(self._index)

    def steps(self, views: Sequence[Observation]) -> ActionSteps:
        """An action that was never seen in training becomes NONE."""
        joined, counts = join_views(views), np.array([len(view) for view in views])
        return ActionSteps(self._index.get_indexer(_numbers(joined)), joined.steps, counts)


def _numbers(view: Observation) -> np.ndarray:
    return np.asarray(view.actions, np.int64).ravel()
