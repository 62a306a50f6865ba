"""The forward pass of any Stable-Baselines3 policy, and the extraction of a plain MLP's weights for NumPy."""

from typing import Any, Literal

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import nn

from gr_runner.agents.policy.numpy_network import Layer, Mlp, Network, distribution_kind, suits_mlp
from gr_runner.envs.spaces import parts_of
from gr_runner.types import State

Family = Literal["actor_critic", "recurrent", "stochastic_actor", "deterministic_actor", "q", "quantile_q", "ars"]
"""Which networks a policy has. No SB3 base class declares them, so code that reaches into a policy takes `Any`."""


def _family_of(policy: BasePolicy) -> Family:
    if hasattr(policy, "mlp_extractor"):
        return "recurrent" if hasattr(policy, "lstm_actor") else "actor_critic"
    if hasattr(policy, "actor"):
        return "stochastic_actor" if hasattr(policy.actor, "latent_pi") else "deterministic_actor"
    if hasattr(policy, "q_net"):
        return "q"
    return "quantile_q" if hasattr(policy, "quantile_net") else "ars"


def network_of(policy: BasePolicy) -> Network:
    is_actor_critic = _family_of(policy) in ("actor_critic", "recurrent")
    kind = distribution_kind(policy.action_space, is_actor_critic, policy.squash_output)
    return Network(policy.observation_space, policy.action_space, kind, _mlp_of(policy))


def is_flat(space: spaces.Space, extractor: nn.Module) -> bool:
    """Whether the network's input is just the observation's numbers, side by side."""
    parts = parts_of(space).values()
    plain = all(isinstance(part, spaces.Box | spaces.MultiBinary) and not is_image_space(part) for part in parts)
    # With `normalized_image`, a CombinedExtractor puts a CNN on entries of floats too.
    has_weights = any(True for _ in extractor.parameters())
    return plain and type(extractor) in (FlattenExtractor, CombinedExtractor) and not has_weights


class TorchForwardPass:
    """Maps an observation or a batch to the parameters of the action distribution.

    These are the mean before any squashing and the standard deviation, or the scores of discrete actions and None.
    """

    def __init__(self, policy: Any) -> None:
        policy.set_training_mode(False)
        self._policy, self._family = policy, _family_of(policy)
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
        if isinstance(inner, list):  # A MultiDiscrete space has a distribution for each component.
            return torch.cat([choice.logits for choice in inner], dim=1), None
        if isinstance(inner, torch.distributions.Bernoulli):  # A bit's logit is that of 1 against 0.
            return torch.stack([torch.zeros_like(inner.logits), inner.logits], dim=2).flatten(1), None
        return (inner.logits, None) if hasattr(inner, "logits") else (inner.mean, inner.stddev)


def _mlp_of(policy: Any) -> Mlp | None:
    """The layers that the policy acts with, or None unless they form a plain MLP on vectors."""
    log_std: Layer | np.ndarray | None = _array(policy.log_std) if hasattr(policy, "log_std") else None
    match _family_of(policy):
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
    is_plain = all(type(module) in (nn.Linear, nn.ReLU, nn.Tanh) for module in modules)
    if not (is_plain and suits_mlp(space, policy.action_space) and is_flat(space, owner.features_extractor)):
        return None
    if _family_of(policy) == "stochastic_actor":
        (log_std,) = _layers([policy.actor.log_std])
    return Mlp(_layers(modules), log_std)


def _layers(modules: list[nn.Module]) -> list[Layer]:
    layers: list[Layer] = []
    for module in modules:
        if isinstance(module, nn.Linear):
            layers.append(Layer(_array(module.weight.T), _array(module.bias)))
        else:
            layers[-1] = layers[-1]._replace(activation="relu" if isinstance(module, nn.ReLU) else "tanh")
    return layers


def _array(tensor: torch.Tensor) -> np.ndarray:
    return np.array(tensor.detach().cpu().numpy(), order="C")
