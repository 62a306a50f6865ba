"""Probes: short evaluations of a training's early policies, which show when it learned.

A training only copies its policy. The copies are played after the model is saved, so they cannot change it.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from gr_runner.agents.spec import TABULAR_TARGET, ModelSpec
from gr_runner.agents.store.history import LEARNED, PROBE_MARK
from gr_runner.agents.store.model_store import Curve
from gr_runner.agents.training.soundness import Learner

_COPIES_PER_INTERVAL = 16  # At first. An interval is the steps between two evaluations.
_GROWTH = 1.125  # Later, each copy is this much further on than the last.
_INTERVALS = 4  # After that many, evaluations are dense enough.
_MOST_NUMBERS = 2**24  # In all copies together, since checkpoints hold them.

_MOST_EPISODES = 10
_MOST_FAILURES = 3  # A failure lasts to the step limit, and so costs most.
_SHARE = 0.06  # Of a training's work, in simulator steps. Seconds would give each run another curve.
_NETWORK_WORK = 2  # What deciding and learning add to a training step, in the steps of an evaluation.
_TABLE_WORK = 0.5  # A table is trained more quickly than it is evaluated.
_CROSSING_BONUS = 1.0  # A gap in which the success rate reaches LEARNED goes before others of its length.


class EpisodeResult(NamedTuple):
    total_reward: float
    length: int
    success: bool | None


Player = Callable[[int, int], dict[str, Iterator[EpisodeResult]]]
"""From a step count and a number of episodes to those of each of the learner's policies, played when asked for."""


def scores_of(outcomes: list[EpisodeResult]) -> dict[str, float]:
    returns, lengths, successes = zip(*outcomes, strict=True)
    scores = {"mean_return": float(np.mean(returns)), "mean_length": float(np.mean(lengths))}
    if any(success is not None for success in successes):
        scores["success_rate"] = float(np.mean([bool(success) for success in successes]))
    return scores


def curtailed(episodes: Iterator[EpisodeResult], allowance: float) -> tuple[list[EpisodeResult], int]:
    """The episodes that count, and the steps of all that were played. None count if the allowance ran out first.

    The failure that ends a probe does not count either. That makes the means unbiased (inverse sampling).
    """
    played: list[EpisodeResult] = []
    steps = 0
    for outcome in episodes:
        played.append(outcome)
        steps += outcome.length
        if sum(not other.success for other in played) == _MOST_FAILURES:
            return played if outcome.success is None else played[:-1], steps
        if steps > allowance:
            return [], steps
    return played, steps


class Probes:
    def __init__(self, spec: ModelSpec, learner: Learner, interval: int, step_limit: int) -> None:
        self._spec, self._learner, self._interval = spec, learner, interval
        self._episodes = min(_MOST_EPISODES, spec.learning.train.eval.episodes)
        self._failing_cost = min(_MOST_FAILURES, self._episodes) * step_limit
        self.copies: dict[int, dict[str, Any]] = {}
        self._is_full = False
        self._allowance = 0.0
        """The simulator steps that probes may still take."""

    def copy_if_due(self) -> None:
        step, last = self._learner.timesteps, next(reversed(self.copies), -math.inf)
        due = max(last + self._interval / _COPIES_PER_INTERVAL, last * _GROWTH)
        if due <= step < _INTERVALS * self._interval and not self._is_full:
            state = self._learner.policy_state()
            self._is_full = _numbers_in(state) * (len(self.copies) + 1) > _MOST_NUMBERS
            if not self._is_full:
                self.copies[step] = state

    def measure(self, evaluations: Curve, play: Player) -> Curve:
        """Step 0 first. Then, while the budget lasts, the middle of the gap in which the curve changes most."""
        self._allowance, name = self._budget(evaluations), _headline(evaluations[-1][1])
        if not self.copies or self._allowance < self._failing_cost:
            return []
        known = {step: scalars[name] for step, scalars in evaluations if name in scalars}
        probes: Curve = []
        final = self._learner.policy_state()
        try:
            while (step := self._most_telling(known, name)) is not None and (scalars := self._probe(step, play)):
                probes.append((step, scalars))
                known[step] = scalars.get(name, 0.0)
        finally:
            self._learner.rewind(final)
        return sorted(probes, key=lambda point: point[0])

    def _probe(self, step: int, play: Player) -> dict[str, float] | None:
        """None once the budget is spent."""
        self._learner.rewind(self.copies[step])
        scalars: dict[str, float] = {}
        for prefix, episodes in play(step, self._episodes).items():
            counted, cost = curtailed(episodes, self._allowance) if self._allowance > 0 else ([], 0)
            self._allowance -= cost
            if not counted:
                return None
            scalars |= {f"{prefix}/{figure}": value for figure, value in scores_of(counted).items()}
            scalars.setdefault(PROBE_MARK, len(counted))
        return scalars

    def _budget(self, evaluations: Curve) -> float:
        train, is_table = self._spec.learning.train, self._spec.learning.algorithm.target == TABULAR_TARGET
        work = train.action_repeat * _TABLE_WORK if is_table else train.action_repeat + _NETWORK_WORK
        evaluated = train.eval.episodes * sum(scalars["eval/mean_length"] for _, scalars in evaluations)
        return _SHARE * (self._learner.timesteps * work / self._spec.processes + evaluated)

    def _most_telling(self, known: dict[int, float], name: str) -> int | None:
        if 0 in self.copies and 0 not in known:
            return 0
        choices = []
        for start, end in itertools.pairwise(sorted(known)):
            inside = [step for step in self.copies if start < step < end]
            crosses = name.endswith("success_rate") and known[start] < LEARNED <= known[end]
            if inside and (change := abs(known[end] - known[start]) + crosses * _CROSSING_BONUS):
                middle = inside[np.abs(np.array(inside) - (start + end) / 2).argmin()]
                choices.append((change * (end - start) / end, middle))
        return max(choices)[1] if choices else None


def _headline(scalars: dict[str, float]) -> str:
    return "eval/success_rate" if "eval/success_rate" in scalars else "eval/mean_return"


def _numbers_in(state: object) -> int:
    if isinstance(state, dict):
        return sum(map(_numbers_in, state.values()))
    return state.numel() if isinstance(state, torch.Tensor) else len(state) if isinstance(state, list) else 1
