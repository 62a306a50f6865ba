"""Lets a network agent act in an environment whose spaces are not plain (see `network_spaces`)."""

import numpy as np
from gymnasium import spaces

from gr_runner.agents.policy.agent import Agent, NetworkAgent
from gr_runner.agents.policy.network_spaces import StateTranslation, own_action, plain_action_space
from gr_runner.envs.spaces import space_from_json
from gr_runner.types import Action, ContinuousActions, DiscreteActions, Json, State, States


class TranslatedAgent(Agent):
    """Translates each observation for a network agent, and translates its action back."""

    def __init__(self, agent: NetworkAgent, observation_space: spaces.Space, action_space: spaces.Space) -> None:
        super().__init__(agent.algorithm, observation_space, action_space)
        self._agent, self.remembers = agent, agent.remembers
        self._plain_state = StateTranslation(observation_space, agent.observation_space)
        self.is_needed = self._plain_state.is_needed or plain_action_space(action_space) is not action_space

    def reset(self) -> None:
        self._agent.reset()

    def decide(self, observation: State, rng: np.random.Generator | None) -> tuple[Action, np.ndarray | None]:
        action, scores = self._agent.decide(self._plain_state(observation), rng)
        return own_action(self.action_space, action), scores

    def note_executed(self, action: Action) -> None:
        self._agent.note_executed(np.ravel(action))

    def action_distribution(self, observation: State | States) -> ContinuousActions | DiscreteActions:
        plain = self._agent.action_distribution(self._plain_state(observation))
        if isinstance(plain, DiscreteActions):
            return plain
        shape = (*plain.mean.shape[:-1], *(self.action_space.shape or ()))
        return ContinuousActions(plain.mean.reshape(shape), plain.std.reshape(shape))


def acting_in(agent: Agent, observation_space: spaces.Space, action_space: spaces.Space) -> Agent:
    """The agent, with any translation that an environment with these spaces needs."""
    if not isinstance(agent, NetworkAgent):
        return agent
    translated = TranslatedAgent(agent, observation_space, action_space)
    return translated if translated.is_needed else agent


def in_its_own_spaces(agent: Agent, manifest: Json | None) -> Agent:
    """As `acting_in`, with the spaces of the training. Only our own models have a manifest that records them."""
    if manifest is not None:
        return acting_in(agent, *(space_from_json(manifest[name]) for name in ("observation_space", "action_space")))
    actions = agent.network.action_space if isinstance(agent, NetworkAgent) else agent.action_space
    return acting_in(agent, agent.observation_space, actions)
