"""Lets a network agent act in an environment whose spaces are not plain (see `network_spaces`)."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from gr_runner.agents.policy.agent import Agent, NetworkAgent
from gr_runner.agents.policy.network_spaces import StateTranslation, own_action, plain_action_space
from gr_runner.envs.spaces import space_from_json
from gr_runner.types import Action, ContinuousActions, DiscreteActions, Json, Policy, State, States


class TranslatedAgent(Agent):
    """Translates each observation for a network agent, and translates its action back."""

    def __init__(
        self, network: NetworkAgent, policy: Policy, observation_space: spaces.Space, action_space: spaces.Space
    ) -> None:
        """`policy` is the `network` agent itself, or that agent under an inverse model's guidance."""
        super().__init__(network.algorithm, observation_space, action_space)
        self.network, self._policy = network, policy
        self.remembers, self.read_hyperparameters = network.remembers, network.read_hyperparameters
        self._plain_state = StateTranslation(observation_space, network.observation_space)
        self.is_needed = self._plain_state.is_needed or plain_action_space(action_space) is not action_space

    def reset(self) -> None:
        self._policy.reset()

    def decide(self, observation: State, rng: np.random.Generator | None) -> tuple[Action, np.ndarray | None]:
        action, scores = self._policy.decide(self._plain_state(observation), rng)
        return own_action(self.action_space, action), scores

    def note_executed(self, action: Action) -> None:
        self.network.note_executed(np.ravel(action))

    def action_distribution(self, observation: State | States) -> ContinuousActions | DiscreteActions:
        plain = self._policy.action_distribution(self._plain_state(observation))
        if isinstance(plain, DiscreteActions):
            return plain
        shape = (*plain.mean.shape[:-1], *(self.action_space.shape or ()))
        return ContinuousActions(plain.mean.reshape(shape), plain.std.reshape(shape))


def acting_in(env: gym.Env, agent: Policy, guided: Policy | None = None) -> Policy:
    """The agent, or its `guided` form if that is given, with any translation that `env` needs."""
    policy = guided or agent
    if not isinstance(agent, NetworkAgent):
        return policy
    translated = TranslatedAgent(agent, policy, env.observation_space, env.action_space)
    return translated if translated.is_needed else policy


def in_its_own_spaces(agent: Agent, manifest: Json | None) -> Agent:
    """As `acting_in` without a simulator: the spaces are those that the manifest records of the training."""
    if not isinstance(agent, NetworkAgent):
        return agent
    own = [agent.observation_space, agent.network.action_space]
    if manifest is not None:
        own = [space_from_json(manifest[name]) for name in ("observation_space", "action_space")]
    translated = TranslatedAgent(agent, agent, *own)
    return translated if translated.is_needed else agent
