"""Forward and inverse models of the environment, and guidance by the inverse one."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import create_mlp
from torch import nn
from torch.nn import functional

from gr_runner.agents.store import entry
from gr_runner.errors import ModelError
from gr_runner.types import Json, State, States, count_states, map_states, state_matrix, state_parts

FORMAT_VERSION = 1
_MIN_SCALE = 1e-6
_STEP_QUANTILE = 0.9  # The quantile of the moves' lengths that counts as one step: long, but no outlier.


def model_states(observations: States, see_goal: bool) -> np.ndarray:
    """What the models see of a batch of raw observations."""
    parts = state_parts(observations)
    goals = [_rows(parts["desired_goal"])] if see_goal and "desired_goal" in parts else []
    return np.hstack([_rows(state_matrix(observations)), *goals])


def achieved_goals(observations: States) -> np.ndarray:
    """Rows with no columns if the observations have no goals."""
    return _rows(state_parts(observations).get("achieved_goal", np.empty((count_states(observations), 0))))


def _rows(values: np.ndarray) -> np.ndarray:
    return np.asarray(values, np.float32).reshape(len(values), -1)


class Dynamics(nn.Module):
    """Three networks over standardised values. Continuous actions are in [-1, 1], and discrete ones are one-hot.

    `forward_model`: (state, action) -> change of state. `inverse_model`: (state, change of state) -> action.
    `goal_model` is the inverse model given only the change of `achieved_goal`, which is all that a goal specifies.
    """

    mean: torch.Tensor
    scale: torch.Tensor
    step_length: torch.Tensor

    def __init__(self, sizes: Json, see_goal: bool) -> None:
        """`sizes` has the `state_size`, `goal_size`, `action_size`, `hidden` widths, and the flag `discrete`."""
        super().__init__()
        self.sizes, self.see_goal = sizes, see_goal
        state_size, action_size, hidden = sizes["state_size"], sizes["action_size"], sizes["hidden"]
        self.forward_model = nn.Sequential(*create_mlp(state_size + action_size, state_size, hidden))
        self.inverse_model = nn.Sequential(*create_mlp(2 * state_size, action_size, hidden))
        self.goal_model = nn.Sequential(*create_mlp(state_size + sizes["goal_size"], action_size, hidden))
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
    def toward_goal(self, observations: States) -> np.ndarray:
        """The action that moves to `desired_goal`. A move longer than one step is shortened to that length."""
        offsets = _rows(state_parts(observations)["desired_goal"]) - achieved_goals(observations)
        moves = torch.as_tensor(offsets) / self.step_length
        moves = moves / moves.norm(dim=1, keepdim=True).clamp(min=1)
        scaled = (torch.as_tensor(model_states(observations, self.see_goal)) - self.mean) / self.scale[0]
        return self.goal_model(torch.cat([scaled, moves], 1)).numpy()

    def save(self, folder: Path) -> None:
        content = {"sizes": self.sizes, "see_goal": self.see_goal, "weights": self.state_dict()}
        torch.save({"format_version": FORMAT_VERSION, **content}, folder / entry.DYNAMICS_FILE)


def load_dynamics(folder: Path, key: str) -> Dynamics:
    """`key` is the config key that asked for the models, for the error message."""
    if not (folder / entry.DYNAMICS_FILE).is_file():
        raise ModelError(f"{key}: {folder} holds no inverse model. Train one with curiosity=forward or guidance.alpha.")
    content = torch.load(folder / entry.DYNAMICS_FILE, weights_only=True)
    with torch.random.fork_rng(devices=[]):
        dynamics = Dynamics(content["sizes"], content["see_goal"])
    dynamics.load_state_dict(content["weights"])
    return dynamics


def blend(own: np.ndarray, advice: np.ndarray, alpha: float) -> np.ndarray:
    """Mixes actions in [-1, 1]. A mix that leaves that range is scaled back, since clipping would turn it."""
    mixed = (1 - alpha) * own + alpha * advice
    return mixed / np.maximum(np.abs(mixed).max(-1, keepdims=True), 1)


@dataclass(frozen=True)
class Guide:
    """Blends a policy's actions with the inverse model's action toward the goal, which has the weight `alpha`."""

    dynamics: Dynamics
    space: spaces.Box
    alpha: float

    def __call__(self, observation: State, action: np.ndarray) -> np.ndarray:
        return self.for_batch(map_states(lambda part: np.asarray(part)[None], observation), action[None])[0]

    def for_batch(self, observations: States, actions: np.ndarray) -> np.ndarray:
        """Takes and returns actions in the environment's units."""
        if self.alpha == 0 or not self.dynamics.calibrated:
            return actions
        low, high = self.space.low, self.space.high
        half, middle = (high - low) / 2, (high + low) / 2
        mixed = blend((actions - middle) / half, self.dynamics.toward_goal(observations), self.alpha) * half + middle
        return mixed.astype(self.space.dtype).clip(low, high)
