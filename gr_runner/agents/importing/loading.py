"""From a model's files to an agent, with the inputs that it was trained on."""

import contextlib
import functools
import math
from pathlib import Path
from typing import TYPE_CHECKING

import gymnasium as gym

from gr_runner.agents.importing.agent_inputs import inputs_of
from gr_runner.agents.importing.archive import Archive
from gr_runner.agents.importing.hyperparameters import Hyperparameters
from gr_runner.agents.importing.layouts import ModelChoice, ModelFiles, find
from gr_runner.agents.importing.plain_network import plain_network
from gr_runner.agents.policy.agent import Agent, NetworkAgent, check_spaces
from gr_runner.agents.policy.inputs import Inputs
from gr_runner.agents.policy.network_spaces import plain_action_space, plain_observation_space
from gr_runner.agents.policy.table import TabularAgent
from gr_runner.agents.spec import ModelSpec, StoredModel
from gr_runner.agents.store import entry
from gr_runner.envs.spaces import parts_of, space_from_json
from gr_runner.errors import ModelError
from gr_runner.types import Json

if TYPE_CHECKING:
    from stable_baselines3.common.policies import BasePolicy


def load_stored(model: StoredModel, env: gym.Env | None = None) -> Agent:
    return load(find(Path(model.path), ModelChoice()), model.trust_pickle, env)


def load(files: ModelFiles, trusted: bool = False, env: gym.Env | None = None, spec: ModelSpec | None = None) -> Agent:
    """With `env`, the agent is checked against its spaces. The `spec` that trained it gives the user's own classes."""
    agent = _load_table(files) or _load_network(files, trusted, env, spec)
    if env is not None:
        check_spaces(agent, env.observation_space, env.action_space, str(files.weights))
    return agent


def check_fit(files: ModelFiles, trusted: bool, observation_space: gym.Space, action_space: gym.Space) -> Inputs:
    """Refuses what `load` would, without building the network. Returns the agent's inputs."""
    origin = str(files.weights)
    if (table := _load_table(files)) is not None:
        check_spaces(table, observation_space, action_space, origin)
        return Inputs()
    archive = Archive(files.weights, trusted)
    (learned, actions), inputs = archive.spaces(), inputs_of(files, archive, observation_space, None)
    agent, action_space = Agent("", learned, plain_action_space(actions)), plain_action_space(action_space)
    if inputs.transforms:
        origin += ", with its wrappers around the environment,"
    try:
        check_spaces(agent, _passed_on(observation_space, inputs), action_space, origin)
    except ModelError:  # Only now, since finding the names that torch accepts imports it.
        plain = plain_observation_space(observation_space, parts_of(learned))
        check_spaces(agent, _passed_on(plain, inputs), action_space, origin)
    return inputs


def _passed_on(space: gym.Space, inputs: Inputs) -> gym.Space:
    """A space of the shapes that reach the network, or the raw one if the inputs cannot even be applied to it."""
    if inputs.transforms:
        with contextlib.suppress(KeyError, IndexError):
            boxes = {key: gym.spaces.Box(-math.inf, math.inf, shape) for key, shape in inputs.shapes(space).items()}
            return boxes[""] if "" in boxes else gym.spaces.Dict(list(boxes.items()))
    return space


def _load_table(files: ModelFiles) -> Agent | None:
    if files.manifest is None or files.weights.name != entry.TABLE_FILE:
        return None
    observation_space = space_from_json(files.manifest["observation_space"])
    return TabularAgent.load(files.weights, observation_space, space_from_json(files.manifest["action_space"]))


def _load_network(files: ModelFiles, trusted: bool, env: gym.Env | None, spec: ModelSpec | None) -> NetworkAgent:
    archive = Archive(files.weights, trusted, spec.network_classes if spec else None)
    rebuild = functools.partial(_rebuilt_policy, archive)
    network = (plain_network(archive, rebuild) if files.manifest else None) or rebuild()
    given = None if env is None else env.observation_space
    inputs = inputs_of(files, archive, given, env.spec.id if env and env.spec else None)
    agent = NetworkAgent(files.manifest["algorithm"] if files.manifest else archive.algorithm, network, inputs)
    agent.read_hyperparameters = functools.partial(_hyperparameters, files, archive)
    return agent


def _rebuilt_policy(archive: Archive) -> "BasePolicy":
    from gr_runner.agents.importing.rebuild import rebuild_policy

    return rebuild_policy(archive)[0]


def _hyperparameters(files: ModelFiles, archive: Archive) -> Json:
    from gr_runner.agents.importing.rebuild import rebuild_policy

    return {**Hyperparameters(files, archive).with_learned(), "policy_kwargs": rebuild_policy(archive)[1]}
