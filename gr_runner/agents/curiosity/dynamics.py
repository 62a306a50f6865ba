"""Forward and inverse models of the environment, and guidance by the inverse one."""

from pathlib import Path

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import create_mlp
from torch import nn
from torch.nn import functional

from gr_runner.agents.store import entry
from gr_runner.errors import ModelError
from gr_runner.types import (
    Action,
    ContinuousActions,
    DiscreteActions,
    Json,
    Policy,
    State,
    States,
    map_states,
    state_parts,
)

FORMAT_VERSION = 1
_MIN_SCALE = 1e-6
_STEP_QUANTILE = 0.9  # The quantile of the moves' lengths that counts as one step: long, but no outlier.


class Dynamics(nn.Module):
    """Three networks over standardised values. Continuous actions are in [-1, 1], and discrete ones are one-hot.

    `forward_model`: (state, action) -> change of state. `inverse_model`: (state, change of state) -> action.
    `goal_model` is the inverse model given only the change of `achieved_goal`, which is all that a goal specifies.
    """

    mean: torch.Tensor
    scale: torch.Tensor
    step_length: torch.Tensor

    def __init__(self, state_size: int, goal_size: int, action_size: int, discrete: bool, hidden: list[int]) -> None:
        super().__init__()
        self.sizes: Json = {
            "state_size": state_size,
            "goal_size": goal_size,
            "action_size": action_size,
            "discrete": discrete,
            "hidden": hidden,
        }
        self.forward_model = nn.Sequential(*create_mlp(state_size + action_size, state_size, hidden))
        self.inverse_model = nn.Sequential(*create_mlp(2 * state_size, action_size, hidden))
        self.goal_model = nn.Sequential(*create_mlp(state_size + goal_size, action_size, hidden))
        self.register_buffer("mean", torch.zeros(state_size))
        self.register_buffer("scale", torch.ones(2, state_size))
        self.register_buffer("step_length", torch.zeros(()))

    @property
    def calibrated(self) -> bool:
        return bool(self.step_length > 0)

    def calibrate(self, states: torch.Tensor, changes: torch.Tensor, moves: torch.Tensor) -> None:
        """Fixes the scales from the first batch. If they kept changing, so would the rewards of familiar states."""
        deviations = torch.stack([states.std(0), changes.std(0)]).nan_to_num()
        self.mean.copy_(states.mean(0))
        self.scale.copy_(torch.where(deviations > _MIN_SCALE, deviations, 1.0))
        self.step_length.fill_(max(float(moves.norm(dim=1).quantile(_STEP_QUANTILE)), _MIN_SCALE))

    def errors(
        self, states: torch.Tensor, changes: torch.Tensor, moves: torch.Tensor, actions: torch.Tensor
    ) -> dict[str, torch.Tensor]:
        """Each network's error for each transition."""
        states, changes = (states - self.mean) / self.scale[0], changes / self.scale[1]

        def action_error(predicted: torch.Tensor) -> torch.Tensor:
            if self.sizes["discrete"]:
                return functional.cross_entropy(predicted, actions, reduction="none")
            return (predicted - actions).square().mean(1)

        return {
            "forward": (self.forward_model(torch.cat([states, actions], 1)) - changes).square().mean(1),
            "inverse": action_error(self.inverse_model(torch.cat([states, changes], 1))),
            "goal": action_error(self.goal_model(torch.cat([states, moves / self.step_length], 1))),
        }

    @torch.no_grad()
    def toward(self, states: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """The action that moves by `offsets`. An offset longer than one step is shortened to that length."""
        moves = torch.as_tensor(offsets, dtype=torch.float32) / self.step_length
        moves = moves / moves.norm(dim=1, keepdim=True).clamp(min=1)
        scaled = (torch.as_tensor(states, dtype=torch.float32) - self.mean) / self.scale[0]
        return self.goal_model(torch.cat([scaled, moves], 1)).numpy()

    def save(self, folder: Path, see_goal: bool) -> None:
        content = {
            "format_version": FORMAT_VERSION,
            "sizes": self.sizes,
            "see_goal": see_goal,
            "weights": self.state_dict(),
        }
        torch.save(content, folder / entry.DYNAMICS_FILE)


def load_dynamics(folder: Path, key: str) -> tuple[Dynamics, "Features"]:
    """`key` is the config key that asked for the models, for the error message."""
    if not (folder / entry.DYNAMICS_FILE).is_file():
        raise ModelError(f"{key}: {folder} holds no inverse model. Train one with curiosity=forward or guidance.alpha.")
    content = torch.load(folder / entry.DYNAMICS_FILE, weights_only=True)
    with torch.random.fork_rng(devices=[]):
        dynamics = Dynamics(**content["sizes"])
    dynamics.load_state_dict(content["weights"])
    return dynamics, Features(content["see_goal"])


class Features:
    """What the models see of a batch of raw observations."""

    def __init__(self, see_goal: bool) -> None:
        self.see_goal = see_goal

    def states(self, observations: States) -> np.ndarray:
        if not isinstance(observations, dict):
            return _rows(observations)
        keys = ["observation"] if "observation" in observations else sorted(set(observations) - {"desired_goal"})
        if self.see_goal and "desired_goal" in observations:
            keys.append("desired_goal")
        return np.hstack([_rows(observations[key]) for key in keys])

    def achieved(self, observations: States) -> np.ndarray:
        """The achieved goals, or rows with no columns if the observations have none."""
        if isinstance(observations, dict) and "achieved_goal" in observations:
            return _rows(observations["achieved_goal"])
        return self.states(observations)[:, :0]


def _rows(values: np.ndarray) -> np.ndarray:
    return np.asarray(values, np.float32).reshape(len(values), -1)


def _batch_of_one(value: np.ndarray | Action) -> np.ndarray:
    return np.asarray(value)[None]


def blend(own: np.ndarray, advice: np.ndarray, alpha: float) -> np.ndarray:
    """Mixes actions in [-1, 1]. A mix that leaves that range is scaled back, since clipping would turn it."""
    mixed = (1 - alpha) * own + alpha * advice
    return mixed / np.maximum(np.abs(mixed).max(-1, keepdims=True), 1)


class Guide:
    """Blends a policy's actions with the inverse model's action toward the goal."""

    def __init__(self, dynamics: Dynamics, features: Features, space: spaces.Box) -> None:
        self._dynamics, self._features, self._space = dynamics, features, space
        self._half, self._middle = (space.high - space.low) / 2, (space.high + space.low) / 2

    def __call__(self, observations: States, actions: np.ndarray, alpha: float) -> np.ndarray:
        """Takes and returns a batch of actions in the environment's units. `alpha` is the inverse model's weight."""
        if alpha == 0 or not self._dynamics.calibrated:
            return actions
        offsets = _rows(state_parts(observations)["desired_goal"]) - self._features.achieved(observations)
        advice = self._dynamics.toward(self._features.states(observations), offsets)
        mixed = blend((actions - self._middle) / self._half, advice, alpha) * self._half + self._middle
        return mixed.astype(self._space.dtype).clip(self._space.low, self._space.high)


class GuidedPolicy:
    """A policy whose actions are blended with the guide's, so that the episode loop need not know of guidance."""

    def __init__(self, policy: Policy, guide: Guide, alpha: float) -> None:
        self._policy, self._guide, self._alpha = policy, guide, alpha

    def reset(self) -> None:
        self._policy.reset()

    def decide(self, observation: State, rng: np.random.Generator | None) -> tuple[Action, None]:
        action, _ = self._policy.decide(observation, rng)
        blended = self._guide(map_states(_batch_of_one, observation), _batch_of_one(action), self._alpha)
        return blended[0], None

    def action_distribution(self, observation: State | States) -> ContinuousActions | DiscreteActions:
        """The distribution of the policy alone, before the blend."""
        return self._policy.action_distribution(observation)
