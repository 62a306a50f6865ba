"""A Stable-Baselines3 policy as a function from observations to the parameters of its action distribution."""

from typing import Any, Literal

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import nn

from gr_runner.agents.policy.inputs import Normalization
from gr_runner.envs.spaces import parts_of
from gr_runner.types import State

Kind = Literal["squashed", "clipped", "logits", "values", "choices"]
"""tanh of a normal sample; a normal sample clipped to the space; a softmax; the best of Q-values; several softmaxes."""

Family = Literal["actor_critic", "recurrent", "stochastic_actor", "deterministic_actor", "q", "quantile_q", "ars"]
"""Which networks a policy has. No SB3 base class declares them, so code that reaches into a policy takes `Any`."""

LOG_STD_RANGE = (-20.0, 2.0)


def family(policy: BasePolicy) -> Family:
    if hasattr(policy, "mlp_extractor"):
        return "recurrent" if hasattr(policy, "lstm_actor") else "actor_critic"
    if hasattr(policy, "actor"):
        return "stochastic_actor" if hasattr(policy.actor, "latent_pi") else "deterministic_actor"
    if hasattr(policy, "q_net"):
        return "q"
    return "quantile_q" if hasattr(policy, "quantile_net") else "ars"


def kind_of(policy: BasePolicy) -> Kind:
    if isinstance(policy.action_space, spaces.Discrete):
        return "logits" if family(policy) in ("actor_critic", "recurrent") else "values"
    if isinstance(policy.action_space, spaces.MultiDiscrete | spaces.MultiBinary):
        return "choices"
    return "squashed" if policy.squash_output else "clipped"


def is_flat(space: spaces.Space, extractor: nn.Module) -> bool:
    """Whether the network's input is just the observation's numbers, side by side."""
    parts = parts_of(space).values()
    plain = all(isinstance(part, spaces.Box | spaces.MultiBinary) and not is_image_space(part) for part in parts)
    return plain and type(extractor) in (FlattenExtractor, CombinedExtractor)


def flat_statistics(space: spaces.Space, normalization: Normalization | None) -> np.ndarray:
    """Rows of mean, 1 / deviation and clip range over the flat input. Entries without statistics pass unchanged."""
    columns = []
    for key, part in parts_of(space).items():
        ones = np.ones(int(np.prod(part.shape or ())))
        if normalization is not None and key in normalization.mean:
            scale = 1 / np.sqrt(normalization.var[key].ravel() + normalization.epsilon)
            columns.append([normalization.mean[key].ravel(), scale, normalization.clip * ones])
        else:
            columns.append([0 * ones, ones, np.inf * ones])
    return np.concatenate(columns, axis=1)


class TorchHead:
    """Serves every policy. Returns the mean before any squashing (or the scores), and the deviation or None."""

    def __init__(self, policy: Any) -> None:
        policy.set_training_mode(False)
        self._policy, self._family = policy, family(policy)
        self.remembers = self._family == "recurrent"
        self.memory: tuple[torch.Tensor, ...] | None = None

    @torch.no_grad()
    def __call__(self, observation: State) -> tuple[np.ndarray, np.ndarray | None]:
        tensor, batched = self._policy.obs_to_tensor(observation)
        location, scale = self._outputs(tensor)
        rows = slice(None) if batched else 0
        return location.cpu().numpy()[rows], None if scale is None else scale.cpu().numpy()[rows]

    def _outputs(self, observation: PyTorchObs) -> tuple[torch.Tensor, torch.Tensor | None]:
        policy = self._policy
        match self._family:
            case "q":
                return policy.q_net(observation), None
            case "quantile_q":
                return policy.quantile_net(observation).mean(dim=1), None
            case "deterministic_actor":
                features = policy.actor.extract_features(observation, policy.actor.features_extractor)
                before_tanh = policy.actor.mu[:-1]
                return before_tanh(features), None
            case "ars":
                network = policy.action_net[:-1] if policy.squash_output else policy.action_net
                return network(policy.extract_features(observation, policy.features_extractor)), None
            case "stochastic_actor":
                mean, log_std, extra = policy.actor.get_action_dist_params(observation)
                distribution = policy.actor.action_dist.proba_distribution(mean, log_std, **extra)
            case "recurrent":
                blank = torch.zeros(policy.lstm_hidden_state_shape, device=policy.device)
                starts = torch.zeros(1, device=policy.device)
                distribution, self.memory = policy.get_distribution(observation, self.memory or (blank, blank), starts)
            case _:
                distribution = policy.get_distribution(observation)
        inner = distribution.distribution
        if isinstance(inner, list):  # One for each choice of a MultiDiscrete.
            return torch.cat([choice.logits for choice in inner], dim=1), None
        if isinstance(inner, torch.distributions.Bernoulli):  # A bit's logit is that of 1 against 0.
            return torch.stack([torch.zeros_like(inner.logits), inner.logits], dim=2).flatten(1), None
        return (inner.logits, None) if hasattr(inner, "logits") else (inner.mean, inner.stddev)


_Layer = tuple[np.ndarray, np.ndarray, Literal["relu", "tanh"] | None, np.ndarray]
"""Weight, bias, activation, and the zeros for a ReLU: NumPy compares with an array more quickly than with 0."""


class NumpyHead:
    """The same for plain MLPs, without torch's cost for each call. It folds the normalisation in."""

    remembers = False
    memory = None

    def __init__(self, policy: Any, modules: list[nn.Module], normalization: Normalization | None) -> None:
        space = policy.observation_space
        self._keys = list(parts_of(space))
        self._normalizes = normalization is not None
        self._mean, self._scale, self._high = flat_statistics(space, normalization)
        self._low = -self._high
        self._layers = _layers(modules)
        weight, bias, *_ = self._layers[-1]
        self._outputs = len(bias)
        self._learned_std = family(policy) == "stochastic_actor"
        self._fixed_std = np.exp(_array(policy.log_std)) if hasattr(policy, "log_std") else None
        self._log_std_range = [np.full(self._outputs, bound, np.float32) for bound in LOG_STD_RANGE]
        if self._learned_std:  # One product gives the mean and the log deviation side by side.
            log_std = policy.actor.log_std
            weight, bias = np.hstack([weight, _array(log_std.weight.T)]), np.hstack([bias, _array(log_std.bias)])
            self._layers[-1] = (weight, bias, None, np.zeros_like(bias))

    @classmethod
    def of(cls, policy: Any, normalization: Normalization | None) -> "NumpyHead | None":
        if isinstance(policy.action_space, spaces.MultiBinary):
            return None
        match family(policy):
            case "actor_critic" if not policy.use_sde:
                owner, modules = policy, [*policy.mlp_extractor.policy_net, policy.action_net]
            case "stochastic_actor" if not policy.actor.use_sde:
                owner, modules = policy.actor, [*policy.actor.latent_pi, policy.actor.mu]
            case "deterministic_actor":
                owner, modules = policy.actor, list(policy.actor.mu)[:-1]
            case "q":
                owner, modules = policy.q_net, list(policy.q_net.q_net)
            case _:
                return None
        space = policy.observation_space
        vectors = all(len(part.shape or ()) == 1 for part in parts_of(space).values())
        plain = all(type(module) in (nn.Linear, nn.ReLU, nn.Tanh) for module in modules)
        if plain and vectors and is_flat(space, owner.features_extractor):
            return cls(policy, modules, normalization)
        return None

    def __call__(self, observation: State) -> tuple[np.ndarray, np.ndarray | None]:
        if isinstance(observation, dict):
            x = np.concatenate([observation[key] for key in self._keys], -1)
        else:
            x = np.asarray(observation)
        if self._normalizes:
            x = np.minimum(np.maximum((x - self._mean) * self._scale, self._low), self._high)
        x = x.astype(np.float32)
        for weight, bias, activation, zeros in self._layers:
            x = x.dot(weight)
            x += bias
            if activation == "tanh":
                np.tanh(x, out=x)
            elif activation == "relu":
                np.maximum(x, zeros, out=x)
        if not self._learned_std:
            return x, self._fixed_std
        lowest, highest = self._log_std_range
        return x[..., : self._outputs], np.exp(np.minimum(np.maximum(x[..., self._outputs :], lowest), highest))


def _layers(modules: list[nn.Module]) -> list[_Layer]:
    layers: list[_Layer] = []
    for module in modules:
        if isinstance(module, nn.Linear):
            bias = _array(module.bias)
            layers.append((_array(module.weight.T), bias, None, np.zeros_like(bias)))
        else:
            weight, bias, _, zeros = layers[-1]
            layers[-1] = (weight, bias, "relu" if isinstance(module, nn.ReLU) else "tanh", zeros)
    return layers


def _array(tensor: torch.Tensor) -> np.ndarray:
    return np.array(tensor.detach().cpu().numpy(), order="C")
