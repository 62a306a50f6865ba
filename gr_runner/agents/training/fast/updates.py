"""The update rules of the off-policy algorithms. Gradients are written out; tests hold them to stock SB3's weights."""

import math
from collections.abc import Callable
from typing import Any, SupportsFloat

import numpy as np
import torch

from gr_runner.agents.policy.numpy_network import LOG_STD_RANGE
from gr_runner.agents.training.fast.batches import Batch
from gr_runner.agents.training.fast.network import Adam, Networks, linears

_SQUASH_EPSILON = 1e-6


def _inputs(*blocks: np.ndarray) -> np.ndarray:
    return np.concatenate([*blocks, np.ones((1, blocks[0].shape[1]), np.float32)])


def _normal(like: np.ndarray) -> np.ndarray:
    """Standard normal noise, drawn in SB3's order so that the same seed gives SB3 the same noise."""
    return torch.randn(like.shape[::-1]).numpy().T


class ActorCritic:
    """What the four algorithms share: critics regress on a target, and the actor climbs the critics."""

    def __init__(self, model: Any, actor: Networks) -> None:
        self.model, self.actor = model, actor
        self.critics, self.target_critics = (
            Networks([linears(network) for network in critic.q_networks], model.policy.activation_fn)
            for critic in (model.critic, model.critic_target)
        )
        self.target_critics.borrow_workspaces(self.critics)
        self.actor_adam = Adam(model.actor.optimizer, actor.parameters, actor.allocate)
        self.critic_adam = Adam(model.critic.optimizer, self.critics.parameters, self.critics.allocate)
        self.adams = [self.actor_adam, self.critic_adam]
        self.combine: Callable[[np.ndarray], np.ndarray] = lambda gradient: gradient
        """Averages a gradient over processes in data-parallel training."""
        self.learning_rate = 0.0
        self.losses: dict[str, Callable[[], SupportsFloat]] = {}
        """The losses of the last update, as functions, since they are computed only when they are logged."""

    def update(self, batch: Batch) -> None:
        raise NotImplementedError

    def explore(self, states: np.ndarray) -> np.ndarray:
        """Actions in [-1, 1] for (features, environments) normalised states."""
        raise NotImplementedError

    def critic_slope(self, values: np.ndarray, target: np.ndarray, weight: float) -> np.ndarray:
        """The derivative by Q of L = weight × Σ_critics mean (Q − y)²."""
        error = values - target
        self.losses["critic_loss"] = lambda: weight * np.square(error).mean(-1).sum()
        return error * (2 * weight / error.shape[-1])

    def train_critics(self, batch: Batch, next_value: np.ndarray, weight: float) -> None:
        target = batch.rewards + self.model.gamma * (1 - batch.dones) * next_value
        values = self.critics.forward(_inputs(batch.states, batch.actions))
        self.critics.backward(self.critic_slope(values, target, weight))
        self.critic_adam.step(self.combine(self.critics.gradient), self.learning_rate)

    def train_actor(self, slope: np.ndarray) -> None:
        self.actor.backward(slope[None])
        self.actor_adam.step(self.combine(self.actor.gradient), self.learning_rate)


class TwinDelayed(ActorCritic):
    """TD3. DDPG is the case of one critic, no delay and no target noise."""

    def __init__(self, model: Any) -> None:
        super().__init__(model, Networks([linears(model.actor.mu)], model.policy.activation_fn))
        self.target_actor = Networks([linears(model.actor_target.mu)], model.policy.activation_fn)
        self.target_actor.borrow_workspaces(self.actor)

    def explore(self, states: np.ndarray) -> np.ndarray:
        return np.tanh(self.actor.forward(_inputs(states))[0])

    def update(self, batch: Batch) -> None:
        model = self.model
        # y = r + γ min Q'(s', clip(π'(s') + clipped noise))
        noise = np.clip(
            _normal(batch.actions) * model.target_policy_noise, -model.target_noise_clip, model.target_noise_clip
        )
        next_actions = np.clip(np.tanh(self.target_actor.forward(_inputs(batch.next_states))[0]) + noise, -1, 1)
        next_value = self.target_critics.forward(_inputs(batch.next_states, next_actions)).min(0)
        self.train_critics(batch, next_value, weight=1)
        if model._n_updates % model.policy_delay:
            return
        # L = −mean Q₁(s, π(s))
        actions = self.explore(batch.states)
        values = self.critics.forward(_inputs(batch.states, actions), count=1)
        slope = self.critics.input_slope(np.full_like(values, -1 / values.size), slice(len(batch.states), -1))
        self.train_actor(slope * (1 - actions**2))
        self.losses["actor_loss"] = lambda: -values.mean()
        self.target_critics.follow(self.critics, model.tau)
        self.target_actor.follow(self.actor, model.tau)


class Soft(ActorCritic):
    """SAC."""

    def __init__(self, model: Any) -> None:
        layers = [*linears(model.actor.latent_pi), [model.actor.mu, model.actor.log_std]]
        super().__init__(model, Networks([layers], model.policy.activation_fn))
        self.entropy_adam = None
        self.move_targets = True
        if model.ent_coef_optimizer is not None:
            self.log_alpha = model.log_ent_coef.detach().numpy()
            self.entropy_adam = Adam.of_one(model.ent_coef_optimizer, model.log_ent_coef)
            self.adams.append(self.entropy_adam)

    def _gaussian(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mean, the log deviation, and the log deviation before clamping."""
        outputs = self.actor.forward(_inputs(states))[0]
        mean, raw = outputs[: len(outputs) // 2], outputs[len(outputs) // 2 :]
        return mean, np.minimum(np.maximum(raw, LOG_STD_RANGE[0]), LOG_STD_RANGE[1]), raw

    def explore(self, states: np.ndarray) -> np.ndarray:
        mean, log_std, _ = self._gaussian(states)
        return np.tanh(mean + np.exp(log_std) * _normal(mean))

    def _sample(self, states: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, ...]:
        """a = tanh(μ + σε) and log π(a), followed by the terms that their gradients need."""
        mean, log_std, raw = self._gaussian(states)
        spread = np.exp(log_std) * noise
        actions = np.tanh(mean + spread)
        tanh_slope = 1 - actions**2
        log_prob = -(0.5 * noise**2 + log_std + np.log(tanh_slope + _SQUASH_EPSILON)).sum(0)
        return actions, log_prob - len(mean) * 0.5 * math.log(2 * math.pi), tanh_slope, spread, log_std == raw

    def next_value(self, values: np.ndarray) -> np.ndarray:
        return values.min(0)

    def objective_weights(self, values: np.ndarray) -> np.ndarray:
        """The actor's objective is Σ weights × values. SAC weights only the smallest critic."""
        return (np.arange(len(values))[:, None, None] == values.argmin(0)).astype(np.float32)

    def update(self, batch: Batch) -> None:
        model, size = self.model, len(batch.rewards)
        alpha = math.exp(self.log_alpha[0]) if self.entropy_adam else float(model.ent_coef_tensor)
        noise, next_noise = _normal(batch.actions), _normal(batch.actions)

        # y = r + γ (Q'(s', a') − α log π(a'|s'))
        next_actions, next_log_prob, *_ = self._sample(batch.next_states, next_noise)
        next_value = self.next_value(self.target_critics.forward(_inputs(batch.next_states, next_actions)))
        self.train_critics(batch, next_value - alpha * next_log_prob, weight=0.5)

        # L = mean (α log π(a|s) − Q(s, a)), differentiated through u = μ + σε and a = tanh u
        actions, log_prob, tanh_slope, spread, unclamped = self._sample(batch.states, noise)
        values = self.critics.forward(_inputs(batch.states, actions))
        weights = self.objective_weights(values)
        value_slope = self.critics.input_slope(weights, slice(len(batch.states), -1))
        by_mean = (2 * alpha * actions / (tanh_slope + _SQUASH_EPSILON) - value_slope) * tanh_slope
        by_log_std = (by_mean * spread - alpha) * unclamped
        self.train_actor(np.concatenate([by_mean, by_log_std]) / size)
        self.losses["actor_loss"] = lambda: alpha * log_prob.mean() - (weights * values).sum() / size
        self.losses["ent_coef"] = lambda: alpha

        # L = −log α × mean (log π + target entropy)
        if self.entropy_adam:
            gradient = -(log_prob.sum(keepdims=True) / size + model.target_entropy)
            self.entropy_adam.step(self.combine(gradient), self.learning_rate)
        if self.move_targets:
            self.target_critics.follow(self.critics, model.tau)


class TruncatedQuantiles(Soft):
    """TQC: each critic gives quantiles, and the highest are dropped from the target."""

    def next_value(self, values: np.ndarray) -> np.ndarray:
        kept = len(values) * (values.shape[1] - self.model.top_quantiles_to_drop_per_net)
        return np.sort(values.reshape(-1, values.shape[-1]).T.copy())[:, :kept].T.copy()

    def objective_weights(self, values: np.ndarray) -> np.ndarray:
        return np.full_like(values, 1 / (values.shape[0] * values.shape[1]))

    def critic_slope(self, values: np.ndarray, target: np.ndarray, weight: float) -> np.ndarray:
        """The derivative by Q of L = mean |τ − [δ < 0]| huber(δ), with δ = y − Q for every pair of quantiles."""
        tau = (np.arange(values.shape[1], dtype=np.float32)[:, None] + 0.5) / values.shape[1]
        signed, absolute, huber_slope = np.zeros_like(values), np.zeros_like(values), np.empty_like(values)
        for quantile in target:  # One at a time, so that the arrays stay in the processor's cache.
            np.subtract(quantile, values, out=huber_slope).clip(-1, 1, out=huber_slope)
            signed += huber_slope
            absolute += np.abs(huber_slope, out=huber_slope)

        def loss() -> float:
            delta = target[:, None, None] - values
            huber = np.where(np.abs(delta) > 1, np.abs(delta) - 0.5, 0.5 * delta**2)
            return float((np.abs(tau - (delta < 0)) * huber).mean())

        self.losses["critic_loss"] = loss
        return (0.5 * signed + (tau - 0.5) * absolute) / -(values.size * len(target))
