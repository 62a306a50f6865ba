"""Plugs the fast rollouts and updates into SB3's PPO."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import explained_variance
from stable_baselines3.common.vec_env import VecEnv

from gr_runner.agents.training.fast.ppo_update import ClippedSurrogate, Losses, Minibatch
from gr_runner.envs.spaces import parts_of
from gr_runner.types import States, state_parts


class _Inputs:
    """The networks' input for a fixed number of states: a column for each state, which ends in a one for the bias."""

    def __init__(self, space: spaces.Space, count: int) -> None:
        sizes = {key: spaces.flatdim(part) for key, part in parts_of(space).items()}
        rows = np.ones((count, sum(sizes.values()) + 1), np.float32)
        self._blocks = dict(zip(sizes, np.split(rows, np.cumsum(list(sizes.values())), axis=1), strict=False))
        self._inputs = rows.T

    def of(self, states: States) -> np.ndarray:
        """The input for these states. The next call overwrites it."""
        parts = state_parts(states)
        for key, block in self._blocks.items():
            block[:] = np.reshape(parts[key], block.shape)
        return self._inputs


class FastPpo:
    """Mixin for PPO. It changes nothing until `accelerate` is called."""

    rule: ClippedSurrogate | None = None

    def accelerate(self: Any) -> None:
        """Switches to the fast trainer. Call it after any weights are loaded."""
        self.rule = ClippedSurrogate(self)
        counts = (1, self.n_envs, self.n_envs * self.n_steps)
        self._inputs = {count: _Inputs(self.observation_space, count) for count in counts}

    def collect_rollouts(
        self: Any, env: VecEnv, callback: BaseCallback, rollout_buffer: RolloutBuffer, n_rollout_steps: int
    ) -> bool:
        """Only gr_runner's own callbacks run here. They read the local variables, so these have SB3's names."""
        if self.rule is None:
            return super().collect_rollouts(env, callback, rollout_buffer, n_rollout_steps)  # type: ignore[misc]
        rollout_buffer.reset()
        callback.on_rollout_start()
        rule, current, space = self.rule, self._inputs[self.n_envs], self.action_space
        stored = state_parts(rollout_buffer.observations)
        for n_steps in range(n_rollout_steps):
            inputs = current.of(self._last_obs)
            actions, log_probs = rule.act(inputs)
            rollout_buffer.log_probs[n_steps] = log_probs
            is_continuous = actions.ndim > 1
            clipped_actions = np.minimum(np.maximum(actions, space.low), space.high) if is_continuous else actions
            new_obs, rewards, dones, infos = env.step(clipped_actions)
            self.num_timesteps += env.num_envs
            callback.update_locals(locals())
            if not callback.on_step():
                return False
            self._update_info_buffer(infos, dones)
            for index in dones.nonzero()[0]:
                last = infos[index].get("terminal_observation")
                if last is not None and infos[index].get("TimeLimit.truncated"):  # The episode would have gone on.
                    rewards[index] += self.gamma * rule.values(self._inputs[1].of(last))[0]

            for key, part in state_parts(self._last_obs).items():
                stored[key][n_steps] = part
            rollout_buffer.actions[n_steps] = actions if is_continuous else actions[:, None]
            rollout_buffer.rewards[n_steps] = rewards
            rollout_buffer.episode_starts[n_steps] = self._last_episode_starts
            rollout_buffer.pos += 1
            self._last_obs, self._last_episode_starts = new_obs, dones

        n_steps, rollout_buffer.full = n_rollout_steps, True
        rollout_buffer.values[:] = rule.values(self._stored_inputs()).reshape(n_steps, -1)
        values = torch.from_numpy(rule.values(current.of(self._last_obs))[:, None])
        rollout_buffer.compute_returns_and_advantage(last_values=values, dones=self._last_episode_starts)
        callback.update_locals(locals())
        callback.on_rollout_end()
        return True

    def _stored_inputs(self: Any) -> np.ndarray:
        return self._inputs[self.n_envs * self.n_steps].of(self.rollout_buffer.observations)

    def train(self: Any) -> None:
        if self.rule is None:
            return super().train()  # type: ignore[misc]
        self._update_learning_rate(self.policy.optimizer)
        rule, learning_rate = self.rule, float(self.policy.optimizer.param_groups[0]["lr"])
        clip = float(self.clip_range(self._current_progress_remaining))
        value_clip = self.clip_range_vf and float(self.clip_range_vf(self._current_progress_remaining))
        table = self._table()
        losses: list[Losses] = []
        with np.errstate(all="ignore"):  # Divergence is reported below, once.
            for _ in range(self.n_epochs):
                self._n_updates += 1
                epoch_start = len(losses)
                for batch in self._minibatches(table):
                    losses.append(rule.differentiate(batch, clip, value_clip))
                    if rule.exceeds_target_kl(losses[-1]):
                        break
                    rule.step(learning_rate)
                if rule.exceeds_target_kl(losses[-1]):
                    break
            for adam in rule.adams:
                adam.publish_steps()
            if not all(np.isfinite(network.parameters).all() for network in (rule.actor, rule.critic)):
                raise ValueError("The update gave weights that are not finite.")
            self._record(losses, epoch_start, clip, value_clip)

    def _table(self: Any) -> np.ndarray:
        """A row for each step, with the fields of a Minibatch. As in SB3, rows are grouped by environment."""
        buffer, shape = self.rollout_buffer, (self.n_steps, self.n_envs, -1)
        fields = (buffer.actions, buffer.values, buffer.log_probs, buffer.advantages, buffer.returns)
        parts = [part.reshape(shape) for part in (self._stored_inputs().T, *fields)]
        return np.concatenate(parts, axis=2, dtype=np.float32).swapaxes(0, 1).reshape(self.n_steps * self.n_envs, -1)

    def _minibatches(self: Any, table: np.ndarray) -> Iterator[Minibatch]:
        order = np.random.permutation(len(table))
        scalars = table.shape[1] - len(Minibatch._fields[2:])
        actions = scalars - self.rollout_buffer.action_dim
        for start in range(0, len(table), self.batch_size):
            block = table.take(order[start : start + self.batch_size], axis=0).T.copy()
            yield Minibatch(block[:actions], block[actions:scalars], *block[scalars:])

    def _record(self: Any, losses: list[Losses], epoch_start: int, clip: float, value_clip: float | None) -> None:
        buffer, last = self.rollout_buffer, losses[-1]
        scalars = dict(zip(Losses._fields, np.mean(losses, axis=0), strict=True)) | {
            "approx_kl": np.mean([batch.approx_kl for batch in losses[epoch_start:]]),
            "loss": last.policy_gradient_loss + self.ent_coef * last.entropy_loss + self.vf_coef * last.value_loss,
            "explained_variance": explained_variance(buffer.values.ravel(), buffer.returns.ravel()),
            "n_updates": self._n_updates,
            "clip_range": clip,
        }
        if value_clip is not None:
            scalars["clip_range_vf"] = value_clip
        if hasattr(self.policy, "log_std"):
            scalars["std"] = self.policy.log_std.exp().mean().item()
        for name, value in scalars.items():
            self.logger.record(f"train/{name}", value)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "rule", "_inputs"]  # type: ignore[misc]
