"""PPO's policy and update rule. Gradients are written out; tests hold them to stock SB3's weights."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch

from gr_runner.agents.training.fast.network import Adam, Networks, linears

_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
_ADVANTAGE_EPSILON = 1e-8
_NORM_EPSILON = 1e-6  # As in torch's clip_grad_norm_.
_KL_ALLOWANCE = 1.5  # SB3 stops a round of updates at this multiple of target_kl.


class Minibatch(NamedTuple):
    """A row for each feature, and a column for each step."""

    inputs: np.ndarray
    """The states, above a row of ones."""
    actions: np.ndarray
    values: np.ndarray
    log_probs: np.ndarray
    advantages: np.ndarray
    returns: np.ndarray


class Losses(NamedTuple):
    """The losses of one minibatch, under the names that SB3 logs."""

    policy_gradient_loss: float
    value_loss: float
    entropy_loss: float
    clip_fraction: float
    approx_kl: float


class Gaussian:
    """Continuous actions: the network gives their mean, and the log deviation is a parameter of its own."""

    def __init__(self, log_std: torch.Tensor, environments: int) -> None:
        self._log_std = log_std.detach().numpy()[:, None]
        self._noise = torch.empty(environments, len(log_std))
        self.gradient = np.zeros(len(log_std), np.float32)

    def sample(self, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """An action for each environment, and its log probability. The same seed gives SB3 the same actions."""
        noise, log_std = self._noise.normal_().numpy(), self._log_std.T
        return means.T + noise * np.exp(log_std), (-0.5 * noise * noise - (log_std + _HALF_LOG_TWO_PI)).sum(1)

    def evaluate(self, means: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, float]:
        """The log probability of each action, and the mean entropy."""
        precision = np.exp(-self._log_std)
        deviates = (actions - means) * precision
        self._by_mean, self._squares = deviates * precision, deviates * deviates
        spread = float(self._log_std.sum()) + len(means) * _HALF_LOG_TWO_PI
        return -0.5 * self._squares.sum(0) - spread, spread + 0.5 * len(means)

    def slope(self, weights: np.ndarray, entropy_weight: float) -> np.ndarray:
        """The derivative of Σ weights × log π − entropy_weight × mean entropy by the means of the last `evaluate`."""
        self.gradient[:] = (self._squares - 1) @ weights - entropy_weight
        return self._by_mean * weights


class Categorical:
    """Discrete actions: the network gives their logits. The methods are those of `Gaussian`."""

    def __init__(self, count: int, environments: int) -> None:
        self._options = np.arange(count, dtype=np.float32)[:, None]
        self._noise, self._columns = torch.empty(environments, count), np.arange(environments)

    def sample(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logs = _log_softmax(logits)
        actions = (np.exp(logs.T) / self._noise.exponential_().numpy()).argmax(1)  # As torch.multinomial draws.
        return actions, logs[actions, self._columns]

    def evaluate(self, logits: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, float]:
        self._logs, self._chosen = _log_softmax(logits), self._options == actions
        self._probabilities = np.exp(self._logs)
        self._entropies = -(self._probabilities * self._logs).sum(0)
        return (self._logs * self._chosen).sum(0), _mean(self._entropies)

    def slope(self, weights: np.ndarray, entropy_weight: float) -> np.ndarray:
        slope = (self._chosen - self._probabilities) * weights
        if entropy_weight:
            slope += (entropy_weight / len(weights)) * self._probabilities * (self._logs + self._entropies)
        return slope


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(0)
    return shifted - np.log(np.exp(shifted).sum(0))


def _mean(values: np.ndarray) -> float:
    return float(values.sum()) / len(values)  # A third of the time of `values.mean()`.


class ClippedSurrogate:
    """The actor and the critic of an SB3 PPO model, and one update of both."""

    def __init__(self, model: Any) -> None:
        self._model, policy = model, model.policy
        hidden, optimizer = policy.mlp_extractor, policy.optimizer
        self.actor = Networks([linears([*hidden.policy_net, policy.action_net])], policy.activation_fn)
        self.critic = Networks([linears([*hidden.value_net, policy.value_net])], policy.activation_fn)
        self.adams = [Adam(optimizer, network.parameters, network.allocate) for network in (self.actor, self.critic)]
        self._gradients = [self.actor.gradient, self.critic.gradient]
        self.distribution: Gaussian | Categorical
        if hasattr(policy, "log_std"):
            self.distribution = Gaussian(policy.log_std, model.n_envs)
            self.adams.append(Adam.of_one(optimizer, policy.log_std))
            self._gradients.append(self.distribution.gradient)
        else:
            self.distribution = Categorical(policy.action_net.out_features, model.n_envs)

    def act(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.distribution.sample(self.actor.forward(inputs)[0])

    def values(self, inputs: np.ndarray) -> np.ndarray:
        return self.critic.forward(inputs)[0, 0]

    def differentiate(self, batch: Minibatch, clip: float, value_clip: float | None) -> Losses:
        """Fills the gradients of L = policy loss + ent_coef × entropy loss + vf_coef × value loss."""
        model, size, advantages = self._model, len(batch.returns), batch.advantages
        if model.normalize_advantage and size > 1:
            advantages = advantages - _mean(advantages)
            advantages /= math.sqrt(advantages @ advantages / (size - 1)) + _ADVANTAGE_EPSILON

        # Policy loss = −mean min(r A, clip(r) A), with r = π(a|s) / π_old(a|s)
        log_probs, entropy = self.distribution.evaluate(self.actor.forward(batch.inputs)[0], batch.actions)
        log_ratios = log_probs - batch.log_probs
        ratios = np.exp(log_ratios)
        held = np.minimum(np.maximum(ratios, 1 - clip), 1 + clip)
        free_gains, held_gains = ratios * advantages, held * advantages
        weights = free_gains * (free_gains <= held_gains) / -size
        self.actor.backward(self.distribution.slope(weights, model.ent_coef)[None])

        # Value loss = mean (V − return)², where V may move only `value_clip` from its old value
        values = self.values(batch.inputs)
        if value_clip is None:
            errors = moving_errors = values - batch.returns
        else:
            changes = values - batch.values
            errors = batch.values + changes.clip(-value_clip, value_clip) - batch.returns
            moving_errors = errors * (np.abs(changes) <= value_clip)
        self.critic.backward((moving_errors * (2 * model.vf_coef / size))[None, None])

        return Losses(
            policy_gradient_loss=-_mean(np.minimum(free_gains, held_gains)),
            value_loss=float(errors @ errors) / size,
            entropy_loss=-entropy,
            clip_fraction=int(np.count_nonzero(held != ratios)) / size,
            approx_kl=_mean(ratios - 1 - log_ratios),
        )

    def exceeds_target_kl(self, losses: Losses) -> bool:
        target = self._model.target_kl
        return target is not None and losses.approx_kl > _KL_ALLOWANCE * target

    def step(self, learning_rate: float) -> None:
        norm = math.sqrt(sum(float(gradient @ gradient) for gradient in self._gradients))
        shrinkage = self._model.max_grad_norm / (norm + _NORM_EPSILON)
        for adam, gradient in zip(self.adams, self._gradients, strict=True):
            if shrinkage < 1:
                gradient *= shrinkage
            adam.step(gradient, learning_rate)
