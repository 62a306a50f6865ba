"""Probes: short evaluations of a training's early policies, which give the learning curve its early points.

Many agents learn their task before the first evaluation, so evaluations alone would show a flat curve. During the
training, the policy is only copied. The copies are played after the model is saved, so they cannot change it.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import torch

from gr_runner.agents.spec import ModelSpec
from gr_runner.agents.store.history import LEARNED, PROBE_MARK
from gr_runner.agents.store.model_store import Curve
from gr_runner.agents.training.evaluation import MEAN_LENGTH, MEAN_RETURN, SUCCESS_RATE, EpisodeResult, play, summarize
from gr_runner.agents.training.learner import Learner
from gr_runner.tools import seeding

_COPIES_PER_INTERVAL = 16  # An interval is the steps between two evaluations.
_GROWTH = 1.125  # A copy's step is at least this multiple of the previous copy's, so later copies thin out.
_INTERVALS = 4  # No copies are made after this many evaluations.
_MOST_NUMBERS = 2**24  # The limit on the weights in all copies together, since every checkpoint holds them.

_MOST_EPISODES = 10
_MOST_FAILURES = 3  # A failed episode lasts until the step limit, and so costs most.
_SHARE = 0.06  # The share of a training's work that probes may add. Work is counted in steps, to be repeatable.
_NETWORK_WORK = 2  # What deciding and learning add to a training step, counted in evaluation steps.
_TABLE_WORK = 0.5  # The work of a Q-table's training step, counted in evaluation steps.


def until_enough_failures(episodes: Iterator[EpisodeResult], allowance: float) -> tuple[list[EpisodeResult], int]:
    """The episodes that count, and the steps that were played. No episode counts if the steps pass `allowance`.

    The failure that ends a probe is left out, which makes the means unbiased (inverse binomial sampling).
    """
    played: list[EpisodeResult] = []
    steps = 0
    for episode in episodes:
        played.append(episode)
        steps += episode.length
        if sum(not other.success for other in played) == _MOST_FAILURES:
            return played if episode.success is None else played[:-1], steps
        if steps > allowance:
            return [], steps
    return played, steps


class Probes:
    def __init__(self, spec: ModelSpec, env: gym.Env, learner: Learner, interval: int) -> None:
        self._spec, self._env, self._learner, self._interval = spec, env, learner, interval
        self._episodes = min(_MOST_EPISODES, spec.learning.train.eval.episodes)
        self.copies: dict[int, dict[str, Any]] = {}
        """The learner's `policy_state` at each step where it was copied."""
        self._next_copy = 0.0
        self._allowance = 0.0
        """The simulator steps that probes may still take."""

    def copy_if_due(self) -> None:
        step = self._learner.timesteps
        if not self._next_copy <= step < _INTERVALS * self._interval:
            return
        last = next(reversed(self.copies), -math.inf)
        self._next_copy = max(last + self._interval / _COPIES_PER_INTERVAL, last * _GROWTH)
        if self._next_copy <= step:
            state = self._learner.policy_state()
            if _numbers_in(state) * (len(self.copies) + 1) <= _MOST_NUMBERS:
                self.copies[step] = state
            else:
                self._next_copy = math.inf

    def measure(self, evaluations: Curve) -> Curve:
        """Probes the most informative copies until the allowance is spent. Leaves the learner with an early policy."""
        self._allowance = self._total_allowance(evaluations)
        step_limit = self._spec.learning.train.eval.max_steps or self._spec.domain.step_limit(self._env)
        if self._allowance < min(_MOST_FAILURES, self._episodes) * step_limit:
            return []
        name = SUCCESS_RATE if SUCCESS_RATE in evaluations[-1][1] else MEAN_RETURN
        known = {step: scalars[name] for step, scalars in evaluations if name in scalars}
        probes: Curve = []
        while (step := self._next_step(known, name)) is not None and (scalars := self._probe(step)):
            probes.append((step, scalars))
            known[step] = scalars.get(name, 0.0)
        return sorted(probes, key=lambda point: point[0])

    def _total_allowance(self, evaluations: Curve) -> float:
        train = self._spec.learning.train
        work = train.action_repeat * _TABLE_WORK if self._spec.is_tabular else train.action_repeat + _NETWORK_WORK
        evaluated = train.eval.episodes * sum(scalars[MEAN_LENGTH] for _, scalars in evaluations)
        return _SHARE * (self._learner.timesteps * work / self._spec.processes + evaluated)

    def _next_step(self, known: dict[int, float], name: str) -> int | None:
        """Step 0 first, and then the copy in the middle of the gap over which the curve changes most."""
        if 0 in self.copies and 0 not in known:
            return 0
        choices = []
        for start, end in itertools.pairwise(sorted(known)):
            distances = [(abs(step - (start + end) / 2), step) for step in self.copies if start < step < end]
            # The gap in which the agent has learned its task decides `steps_to_90`, so it gets a bonus of 1.
            learns_here = name == SUCCESS_RATE and known[start] < LEARNED <= known[end]
            if distances and (change := abs(known[end] - known[start]) + learns_here):
                choices.append((change * (end - start) / end, min(distances)[1]))
        return max(choices)[1] if choices else None

    def _probe(self, step: int) -> dict[str, float] | None:
        """The scalars of the policy that was copied at this step, or None if the allowance runs out."""
        self._learner.load_policy_state(self.copies[step])
        seed = seeding.derive(self._spec.learning.train.seed, "probe", step)
        scalars: dict[str, float] = {}
        for prefix, episodes in play(self._spec, self._env, self._learner.policies(), seed, self._episodes).items():
            counted, cost = until_enough_failures(episodes, self._allowance) if self._allowance > 0 else ([], 0)
            self._allowance -= cost
            if not counted:
                return None
            scalars |= summarize(prefix, counted)
            scalars.setdefault(PROBE_MARK, len(counted))
        return scalars


def _numbers_in(state: object) -> int:
    if isinstance(state, dict):
        return sum(map(_numbers_in, state.values()))
    return state.numel() if isinstance(state, torch.Tensor) else len(state) if isinstance(state, list) else 1
