"""A trained agent, ready to act on raw observations."""

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from gymnasium import spaces

from gr_runner.agents.policy.inputs import Inputs, shapes_of
from gr_runner.agents.policy.network_spaces import plain_action_space, plain_observation_space
from gr_runner.agents.policy.numpy_network import Network, NumpyForwardPass, clip
from gr_runner.envs.spaces import Choices, parts_of
from gr_runner.errors import ModelError
from gr_runner.types import (
    Action,
    ContinuousActions,
    DiscreteActions,
    State,
    States,
    count_states,
    state_parts,
    take_states,
)

if TYPE_CHECKING:
    from stable_baselines3.common.policies import BasePolicy

    from gr_runner.agents.policy.torch_network import TorchForwardPass

DETERMINISTIC_STD = 0.1
"""The standard deviation reported for a deterministic policy, as a share of half the action range."""

# Gauss-Hermite quadrature gives the standard deviation of a normal sample after tanh or clipping.
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(24)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()
_MIN_VARIANCE = 1e-12


class Agent:
    """A trained agent, as `gr_runner.load_agent` returns it. It takes the environment's raw observations.

    Attributes:
        algorithm: The name of the algorithm that trained it, such as "sac".
        observation_space, action_space: The spaces that it acts in.

    Example:
        agent = gr_runner.load_agent("outputs/models/KEY")
        agent.reset()
        action = agent.act(observation)
    """

    remembers = False
    """Whether its action depends on earlier steps: a recurrent policy, stacked frames or a time feature."""
    is_greedy = False
    """Whether it takes the best discrete action even when it is asked to sample, as DQN does."""

    def __init__(self, algorithm: str, observation_space: spaces.Space, action_space: spaces.Space) -> None:
        self.algorithm, self.observation_space, self.action_space = algorithm, observation_space, action_space

    def reset(self) -> None:
        """Forget the episode so far. Call this between episodes if the agent `remembers`."""

    def decide(self, observation: State, rng: np.random.Generator | None) -> tuple[Action, np.ndarray | None]:
        """The action (sampled with `rng`, the mode without), and a score for each action if they are discrete."""
        raise NotImplementedError

    def action_distribution(self, observation: State | States) -> ContinuousActions | DiscreteActions:
        """The distribution of the action, for one observation or a batch.

        Returns:
            `mean` and `std` in the environment's units for continuous actions, or `probabilities` for discrete ones.
            TD3 and DDPG do not sample, so their `std` is a nominal tenth of half the action range. DQN and QR-DQN
            act greedily, and their `probabilities` are the softmax of the Q-values.
        """
        raise NotImplementedError

    def act(self, observation: State, rng: np.random.Generator | None = None) -> Action:
        """The most likely action, or with `rng` a sampled one. A batch of observations gives a batch of actions."""
        if self.is_batch(observation):
            return np.array([self.act(take_states(observation, row), rng) for row in range(count_states(observation))])
        return self.decide(observation, rng)[0]

    def is_batch(self, observation: State | States) -> bool:
        parts, given = parts_of(self.observation_space), state_parts(observation)
        if "" in parts:
            given = {"": next(iter(given.values()))}
        elif any(key not in given for key in parts if key != "image"):
            raise ModelError(
                f"This agent takes a dict with {sorted(parts)}; it got {sorted(filter(None, given))}. "
                "An observer's view has no desired_goal, so put in the goal that you are asking about."
            )
        key = next(key for key in given if key in parts)
        return np.ndim(given[key]) > len(parts[key].shape or ())


class NetworkAgent(Agent):
    """Acts with a neural network, in the spaces that the network was trained on (see `network_spaces`)."""

    guide: Callable[[State, np.ndarray], np.ndarray] | None = None
    """Blends its continuous actions with an inverse model's. `action_distribution` stays that of the network alone."""

    def __init__(self, algorithm: str, network: "Network | BasePolicy", inputs: Inputs) -> None:
        self._forward: NumpyForwardPass | TorchForwardPass
        if not isinstance(network, Network):
            from gr_runner.agents.policy import torch_network

            self._forward = torch_network.TorchForwardPass(network)  # It is replaced below if the network is an MLP.
            network = torch_network.network_of(network)
        space = network.action_space
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) and np.any(space.start):
            raise ModelError(
                f"This agent was trained on {space} by SB3, which ignores `start` and so gave actions outside that "
                "space. Train it again, with gr-runner and no model.path."
            )
        super().__init__(algorithm, network.observation_space, plain_action_space(space))
        self.network, self.inputs, self._kind = network, inputs, network.kind
        self.is_greedy = self._kind == "values"
        # If normalisation is the only preprocessing, the NumPy forward pass does it in fewer operations.
        self._preprocesses = network.mlp is None or bool(inputs.transforms)
        if network.mlp is not None:
            normalization = None if self._preprocesses else inputs.normalization
            self._forward = NumpyForwardPass(network.mlp, network.observation_space, normalization)
        self._last_action: np.ndarray | None = None
        self._choices = Choices.of(self.action_space) if self._kind == "choices" else None
        self.remembers = self._forward.remembers or any(transform.remembers for transform in inputs.transforms)
        if isinstance(space := self.action_space, spaces.Box):
            self._low, self._high = space.low, space.high
            self._half_range, self._middle = (space.high - space.low) / 2, (space.high + space.low) / 2
            self._has_unit_range = bool(np.all(self._half_range == 1) and np.all(self._middle == 0))

    def reset(self) -> None:
        self._forward.memory = None
        self._last_action = None
        for transform in self.inputs.transforms:
            transform.reset()

    def decide(self, observation: State, rng: np.random.Generator | None) -> tuple[Action, np.ndarray | None]:
        location, scale = self.outputs(observation)
        if self._kind in ("logits", "values", "choices"):
            # With Gumbel noise, the argmax is a sample of the softmax.
            drawn = location if rng is None or self.is_greedy else location + rng.gumbel(size=len(location))
            if self._choices is None:
                return drawn.argmax(), location
            return self._choices.value(self._choices.padded(drawn).argmax(axis=1)), location
        if rng is not None and scale is not None:
            location = location + scale * rng.standard_normal(len(location), np.float32)
        self._last_action = action = self._to_action(location)
        return (self.guide(observation, action) if self.guide else action), None

    def note_executed(self, action: Action) -> None:
        """Tell the agent which action was executed after noise, since a `History` input must hold that one."""
        self._last_action = np.array(action)

    def outputs(self, observation: State) -> tuple[np.ndarray, np.ndarray | None]:
        """The mean and the deviation before any squashing or clipping, or the scores of discrete actions and None."""
        return self._forward(self.inputs(observation, self._last_action) if self._preprocesses else observation)

    def _to_action(self, location: np.ndarray) -> np.ndarray:
        if self._kind == "squashed":
            location = np.tanh(location)
            if self._has_unit_range:  # The usual case needs no scaling, and keeps the action in float32.
                return location
            location = location * self._half_range + self._middle
        return clip(location, self._low, self._high)

    def action_distribution(self, observation: State | States) -> ContinuousActions | DiscreteActions:
        """An agent with a memory takes a batch as consecutive steps, and its memory is left as it was."""
        from scipy.special import softmax

        batch = self.is_batch(observation)
        if self.inputs.transforms or self.remembers:
            location, scale = self._outputs_keeping_memory(observation, batch)
        else:
            location, scale = self.outputs(observation)
        if self._choices is not None:
            return DiscreteActions(softmax(self._choices.padded(location), axis=-1))
        if self._kind in ("logits", "values"):
            return DiscreteActions(softmax(location.astype(np.float64), axis=-1))
        mean = self._to_action(location)
        if scale is None:
            return ContinuousActions(mean, np.broadcast_to(DETERMINISTIC_STD * self._half_range, mean.shape).copy())
        return ContinuousActions(mean, self._action_std(location, scale, mean))

    def _action_std(self, location: np.ndarray, scale: np.ndarray, mean: np.ndarray) -> np.ndarray:
        nodes = _NODES.astype(np.float32).reshape(-1, *[1] * location.ndim)
        offsets = (self._to_action(location + scale * nodes) - mean).reshape(len(nodes), -1)
        weights = _WEIGHTS.astype(np.float32)
        variance = weights @ offsets**2 - (weights @ offsets) ** 2
        return np.sqrt(np.maximum(variance, _MIN_VARIANCE)).reshape(mean.shape)

    def _outputs_keeping_memory(self, observation: State, batch: bool) -> tuple[np.ndarray, np.ndarray | None]:
        saved = (self.inputs, self._forward.memory)
        self.inputs = copy.deepcopy(self.inputs)
        try:
            if not batch:
                return self.outputs(observation)
            rows = [self.outputs(take_states(observation, row)) for row in range(count_states(observation))]
            locations, scales = zip(*rows, strict=True)
            return np.stack(locations), None if scales[0] is None else np.stack(scales)
        finally:
            self.inputs, self._forward.memory = saved


def check_spaces(agent: Agent, observation_space: spaces.Space, action_space: spaces.Space, origin: str) -> None:
    """Raise ModelError unless the agent fits these spaces. `origin` names the agent's files in the message.

    The bounds of observations are not compared, because they differ between versions of an environment.
    """
    inputs, seen, actions = Inputs(), observation_space, action_space
    if isinstance(agent, NetworkAgent):
        inputs, actions = agent.inputs, plain_action_space(action_space)
        seen = plain_observation_space(observation_space, parts_of(agent.observation_space))
    try:
        given = inputs.shapes(seen)
    except (KeyError, IndexError, ValueError):  # The preprocessing cannot even be applied to these observations.
        given = shapes_of(seen)
    wanted = shapes_of(agent.observation_space)
    channels_first = {key: (shape[2], *shape[:2]) if len(shape) == 3 else shape for key, shape in given.items()}
    if wanted not in (given, channels_first) or not _same_actions(actions, agent.action_space):
        wrapped = f" (as the policy's wrappers pass it on: {given})" if inputs.transforms else ""
        raise ModelError(
            f"The agent from {origin} does not fit this environment.\n"
            f"  agent:       observations {agent.observation_space}, actions {agent.action_space}\n"
            f"  environment: observations {observation_space}{wrapped}, actions {action_space}\n"
            "Choose the env, env.id, env.kwargs and env.wrappers that it was trained on."
        )


def _same_actions(first: spaces.Space, second: spaces.Space) -> bool:
    if type(first) is not type(second) or shapes_of(first) != shapes_of(second):
        return False
    if isinstance(first, spaces.Box) and isinstance(second, spaces.Box):
        return np.allclose([first.low, first.high], [second.low, second.high])
    one, other = Choices.of(first), Choices.of(second)
    return np.array_equal([one.counts, one.starts], [other.counts, other.starts])
