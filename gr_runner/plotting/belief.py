"""What a recognizer believed over the course of one episode."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gr_runner.plotting.fonts import legible_names
from gr_runner.types import Goal


@dataclass(frozen=True)
class TrueGoal:
    """A goal that the actor held, from `first_step` on."""

    first_step: int
    index: int | None
    """The goal's index among the candidates, or None if it is not one."""
    label: str


@dataclass(frozen=True)
class Belief:
    """`weights` is (len(steps), candidates): the belief once the recognizer has seen up to each of `steps`."""

    steps: np.ndarray
    weights: np.ndarray
    labels: list[str]
    truths: list[TrueGoal]
    """There are several only if the actor changes its goal."""
    goals: Sequence[Goal] = ()
    """The candidates, for pictures that show where they are."""

    @functools.cached_property
    def names(self) -> list[str]:
        """The candidates' names, in letters that can be drawn."""
        return legible_names(self.labels, self.goals or range(len(self.labels)))

    def true_at(self, step: int) -> TrueGoal:
        return [truth for truth in self.truths if truth.first_step <= step][-1]

    def leading(self, count: int) -> list[int]:
        """The true candidates and their strongest rivals, `count` in all, in the order of the candidates."""
        strength = self.weights.sum(axis=0)
        strength[[truth.index for truth in self.truths if truth.index is not None]] = np.inf
        return sorted(np.argsort(-strength, kind="stable")[:count].tolist())
