"""Plugs the fast updates into SB3's off-policy algorithms, and finds what rules a fast trainer out for a model."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from sb3_contrib import TQC
from stable_baselines3 import DDPG, PPO, SAC, TD3
from stable_baselines3.common.buffers import DictReplayBuffer, ReplayBuffer
from stable_baselines3.common.noise import ActionNoise
from torch import nn

from gr_runner.agents.policy.torch_network import is_flat
from gr_runner.agents.trainer_choice import obstacle_in_spaces
from gr_runner.agents.training.fast.batches import ReplayTable
from gr_runner.agents.training.fast.updates import ActorCritic, Soft, TruncatedQuantiles, TwinDelayed
from gr_runner.agents.training.hindsight import HindsightBuffer

RULES: dict[type, Callable[..., ActorCritic]] = {
    SAC: Soft,
    TD3: TwinDelayed,
    DDPG: TwinDelayed,
    TQC: TruncatedQuantiles,
}
_ADAM_VARIANTS = ("weight_decay", "amsgrad", "maximize")
_PLAIN_BUFFERS = (ReplayBuffer, DictReplayBuffer, HindsightBuffer)


def obstacle(model: Any, user_callbacks: Sequence[object]) -> str | None:
    """Why this model (a PPO, or one of the classes in RULES) must use the stock update, or None.

    The fast update works on its own views of the weights, the optimiser and the replay buffer. It would not notice a
    frozen layer or a replaced buffer, so any code of the user's that can reach into the model gets the stock update.
    """
    policy = model.policy
    actor = getattr(model, "actor", policy)
    optimizer = actor.optimizer
    if user_callbacks:
        return "callbacks"
    if model.device.type != "cpu":
        return "a GPU"
    if model.use_sde:
        return "gSDE"
    if not is_flat(model.observation_space, actor.features_extractor):
        return "images, discrete observations or a custom features extractor"
    if policy.activation_fn not in (nn.ReLU, nn.Tanh):
        return "activations other than ReLU and Tanh"
    if not type(policy).__module__.startswith(("stable_baselines3.", "sb3_contrib.")):
        return "a custom policy class"
    if type(optimizer) is not torch.optim.Adam or any(optimizer.defaults[option] for option in _ADAM_VARIANTS):
        return "optimisers other than plain Adam"
    if isinstance(model, PPO):
        return obstacle_in_spaces(model.observation_space, model.action_space)
    if model.optimize_memory_usage or type(model.replay_buffer) not in _PLAIN_BUFFERS:
        return "n-step returns or optimize_memory_usage"
    return None


class FastUpdates:
    """Mixin for the classes in RULES. It changes nothing until `accelerate` is called."""

    rule: ActorCritic | None = None
    table: ReplayTable

    def accelerate(self: Any) -> None:
        """Switches to the fast update. Call it after any weights are loaded, and before any transitions are stored."""
        algorithm = next(base for base in type(self).__mro__ if base in RULES)
        self.rule = RULES[algorithm](self)
        self.table = ReplayTable(self.replay_buffer)
        # SB3 walks every module before every step to set this flag, which no plain MLP reads.
        self.policy.set_training_mode = lambda mode: None

    def train(self: Any, gradient_steps: int, batch_size: int = 64) -> None:
        if self.rule is None:
            return super().train(gradient_steps, batch_size)  # type: ignore[misc]
        self.rule.learning_rate = float(self.lr_schedule(self._current_progress_remaining))
        for step in range(gradient_steps):
            self._n_updates += 1
            self.rule.move_targets = step % getattr(self, "target_update_interval", 1) == 0
            self.rule.update(self.table.sample(batch_size, self._vec_normalize_env))

    def _sample_action(
        self: Any, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        if self.rule is None or self.num_timesteps < learning_starts:
            return super()._sample_action(learning_starts, action_noise, n_envs)  # type: ignore[misc]
        observation = self._last_obs
        parts = [observation[key] for key in self.observation_space] if isinstance(observation, dict) else [observation]
        states = np.concatenate([part.reshape(n_envs, -1) for part in parts], axis=1, dtype=np.float32)
        scaled = self.rule.explore(states.T).T
        if action_noise is not None:
            scaled = np.clip(scaled + action_noise(), -1, 1)
        return self.policy.unscale_action(scaled), scaled

    def record_losses(self: Any) -> None:
        if self.rule is not None and self.rule.losses:
            self.logger.record("train/learning_rate", self.rule.learning_rate)
            self.logger.record("train/n_updates", self._n_updates)
            for name, loss in self.rule.losses.items():
                self.logger.record(f"train/{name}", float(loss()))

    def get_parameters(self: Any) -> dict[str, Any]:
        if self.rule is not None:
            for adam in self.rule.adams:
                adam.publish_steps()
        return super().get_parameters()  # type: ignore[misc]

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "rule", "table"]  # type: ignore[misc]
