"""The likelihood of gapless prefixes in a continuous world with one start, where the actions determine the states."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from gymnasium import spaces
from scipy.special import ndtr

from gr_runner.actors.noise import Epsilon, Gaussian, Noise, RandomOptimalism
from gr_runner.actors.planner import Planner
from gr_runner.actors.protocol import Briefing
from gr_runner.agents.policy.agent import NetworkAgent
from gr_runner.types import Observation, State

_ROUNDING = 2.0**-24  # Actions are float32, so one stands for all that lie within this share of the bound.
_REACH = 9  # A normal distribution has less than 1e-18 of its mass beyond this many standard deviations.
_SATURATION = 10  # Beyond this, tanh is 1 in float32.
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(256)

Kernel = Callable[[np.ndarray], np.ndarray]
"""From intended actions to the likelihood of the executed ones, for each component."""


@dataclass(frozen=True)
class Replay:
    """The episodes toward one goal, of which all are kept. Every component of an action lies in [-bound, bound]."""

    player: Planner | NetworkAgent
    briefing: Briefing
    noise: Noise
    warmup_steps: int

    def likelihoods(self, views: Sequence[Observation], horizon: int) -> tuple[np.ndarray, np.ndarray]:
        """See `Episodes.likelihoods`. The warm-up's actions are as likely under every goal, and so are left out."""
        domain, (ends, continues) = self.briefing.domain, np.full((2, len(views), horizon), -np.inf)
        with domain.make() as env:
            for row, view in enumerate(views):
                assert view.actions is not None
                states, is_over = [domain.reset(env, self.briefing.goal, seed=0)], False
                for action in view.actions:
                    state, reward, terminated, truncated, info = env.step(action.copy())
                    is_over = terminated or truncated or len(states) == domain.step_limit(env)
                    is_over = is_over or bool(domain.is_success(info, float(reward), terminated, 0))
                    states.append(state)
                    if is_over:
                        break
                count = len(states) - 1
                factors = np.log(self.action_likelihoods(states[:count], view.actions[:count].astype(float)))
                factors[: self.warmup_steps] = 0
                continues[row, :count] = factors.cumsum()
                if is_over:
                    ends[row, count - 1], continues[row, count - 1] = continues[row, count - 1], -np.inf
        return ends, continues

    def action_likelihoods(self, states: list[State], actions: np.ndarray) -> np.ndarray:
        player, space = self.player, self.briefing.action_space
        assert isinstance(space, spaces.Box)
        bound = float(space.high[0])
        # The noise is symmetric, so each component is mirrored to be positive.
        signs, executed = np.where(actions < 0, -1, 1), np.abs(actions) / bound
        low, high, kernel = _noise_kernel(self.noise, executed)
        if isinstance(player, Planner):
            steer = player.steering(self.briefing)
            by_component = kernel(signs * [steer(state, self.briefing.goal).action for state in states] / bound)
        elif self.briefing.deterministic or player.outputs(states[0])[1] is None:
            by_component = kernel(signs * [player.act(state) for state in states] / bound)
        else:
            means, stds = np.array([player.outputs(state) for state in states], float).swapaxes(0, 1)
            is_squashed = player.network.kind == "squashed"
            unit = 1 if is_squashed else bound
            by_component = _convolved(signs * means / unit, stds / unit, is_squashed, low, high, kernel)
        if not isinstance(self.noise, Epsilon):
            return by_component.prod(axis=1)
        by_chance = ((np.minimum(high, 1) - low) / 2).prod(axis=1)
        return (1 - self.noise.epsilon) * by_component.prod(axis=1) + self.noise.epsilon * by_chance


def _noise_kernel(noise: Noise, executed: np.ndarray) -> tuple[np.ndarray, np.ndarray, Kernel]:
    """The least and the greatest intended action that can give each executed one, and the kernel.

    Actions are shares of their bound. Clipping gives the bound a probability, where any other value has a density.
    Factors that all goals share are left out.
    """
    is_clipped, low, high = executed >= 1, executed - _ROUNDING, executed + _ROUNDING
    if isinstance(noise, Gaussian) and (std := noise.std) > _ROUNDING:

        def blurred(intended: np.ndarray) -> np.ndarray:
            return np.where(is_clipped, ndtr((intended - 1) / std), np.exp(-(((executed - intended) / std) ** 2) / 2))

        return executed - _REACH * std, executed + _REACH * std, blurred
    jitter = noise.jitter if isinstance(noise, RandomOptimalism) else 0
    low, high = low / (1 + jitter), high / max(1 - jitter, _ROUNDING)

    def scaled(intended: np.ndarray) -> np.ndarray:
        size = np.maximum(intended, _ROUNDING)
        weight = np.where(is_clipped, 1 + jitter - (1 - _ROUNDING) / size, 1 / size) if jitter else 1.0
        return weight * ((low <= intended) & (intended <= high))

    return low, high, scaled


def _convolved(
    mean: np.ndarray, std: np.ndarray, is_squashed: bool, low: np.ndarray, high: np.ndarray, kernel: Kernel
) -> np.ndarray:
    """The kernel's mean over a policy's normal sample, after tanh or clipping. Quadrature covers `low` to `high`."""
    edge, (low, high) = _SATURATION if is_squashed else 1, np.clip([low, high], -1, 1)
    limits = np.clip(np.arctanh([low, high]) if is_squashed else [low, high], -edge, edge)
    first, last = ((limits - mean) / std).clip(-_REACH, _REACH)
    deviations = first + (last - first) * (_NODES[:, None, None] + 1) / 2
    samples = mean + std * deviations
    integrand = np.exp(-(deviations**2) / 2) / np.sqrt(2 * np.pi) * kernel(np.tanh(samples) if is_squashed else samples)
    at_bounds = sum(ndtr((side * mean - edge) / std) * kernel(np.full_like(mean, side)) for side in (-1, 1))
    return np.tensordot(_WEIGHTS, integrand, 1) * (last - first) / 2 + at_bounds
