"""Builds an agent from a model's files, with the preprocessing that it was trained with."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING

import gymnasium as gym

from gr_runner.agents.importing.agent_inputs import inputs_of
from gr_runner.agents.importing.archive import Archive
from gr_runner.agents.importing.hyperparameters import SavedHyperparameters
from gr_runner.agents.importing.layouts import ModelChoice, ModelFiles, find
from gr_runner.agents.importing.plain_network import plain_network
from gr_runner.agents.policy.agent import Agent, NetworkAgent, check_spaces
from gr_runner.agents.policy.inputs import Inputs
from gr_runner.agents.policy.table import TabularAgent
from gr_runner.agents.spec import ModelSpec, StoredModel
from gr_runner.agents.store import entry
from gr_runner.envs.spaces import space_from_json
from gr_runner.types import Json

if TYPE_CHECKING:
    from stable_baselines3.common.policies import BasePolicy


def load_stored(model: StoredModel, env: gym.Env | None = None) -> Agent:
    return load(find(Path(model.path), ModelChoice()), model.trust_pickle, env)


def load(files: ModelFiles, trusted: bool = False, env: gym.Env | None = None, spec: ModelSpec | None = None) -> Agent:
    """Load an agent, and check that it fits `env` if that is given.

    With `trusted`, pickled code in the files may run. The `spec` that trained the model names the user's own network
    classes, which then need no trust.
    """
    if env is None:
        return _load(files, trusted, spec=spec)
    agent = _load(files, trusted, env.observation_space, env.spec.id if env.spec else None, spec)
    check_spaces(agent, env.observation_space, env.action_space, str(files.weights))
    return agent


def check_fit(files: ModelFiles, trusted: bool, observation_space: gym.Space, action_space: gym.Space) -> Inputs:
    """Refuse a model that cannot be loaded or does not fit these spaces. Returns the agent's preprocessing."""
    agent = _load(files, trusted, observation_space)
    check_spaces(agent, observation_space, action_space, str(files.weights))
    return agent.inputs if isinstance(agent, NetworkAgent) else Inputs()


def _load(
    files: ModelFiles,
    trusted: bool,
    env_space: gym.Space | None = None,
    env_id: str | None = None,
    spec: ModelSpec | None = None,
) -> Agent:
    if files.manifest is not None and files.weights.name == entry.TABLE_FILE:
        spaces = [space_from_json(files.manifest[name]) for name in ("observation_space", "action_space")]
        return TabularAgent.load(files.weights, *spaces)
    archive = Archive(files.weights, trusted, spec.network_classes if spec else None)
    build_policy = functools.partial(_build_policy, archive)
    network = (plain_network(archive, build_policy) if files.manifest else None) or build_policy()
    inputs = inputs_of(files, archive, env_space, env_id)
    agent = NetworkAgent(files.manifest["algorithm"] if files.manifest else archive.algorithm, network, inputs)
    agent.read_hyperparameters = functools.partial(_hyperparameters, files, archive)
    return agent


def _build_policy(archive: Archive) -> "BasePolicy":
    from gr_runner.agents.importing.rebuild import rebuild_policy  # This imports torch.

    return rebuild_policy(archive)[0]


def _hyperparameters(files: ModelFiles, archive: Archive) -> Json:
    from gr_runner.agents.importing.rebuild import rebuild_policy

    return {**SavedHyperparameters(files, archive).with_learned(), "policy_kwargs": rebuild_policy(archive)[1]}
