"""What decides an agent's weights, and whether that combination can be trained. Imports no torch."""

import functools
import math
from dataclasses import dataclass

import gymnasium as gym
import numpy as np

from gr_runner.config.params import accepted_params
from gr_runner.config.schema import LearningSettings
from gr_runner.envs.domain import Domain
from gr_runner.envs.spaces import action_kind, has_goal, parts_of
from gr_runner.errors import ConfigError
from gr_runner.tools.files import json_digest
from gr_runner.tools.versions import LEARNING_PACKAGES, versions_of
from gr_runner.types import Goal, Json, goal_identity, goal_label

TRAINER_VERSION = 1
"""Raise it with any change that makes the same spec give other weights."""

TABULAR_TARGET = "gr_runner.agents.tabular.QLearning"
_NO_EFFECT_ON_WEIGHTS = {"checkpoint_seconds", "vec_env", "zoo_recipe", "init_from", "goals"}
_WHOLE_NUMBER_KINDS = "iub"  # NumPy's codes for signed, unsigned and boolean.


@dataclass(frozen=True)
class StoredModel:
    """A model that training starts from or leans on. Its key, not its path, enters the cache key."""

    key: str
    path: str
    trust_pickle: bool = False


@dataclass(frozen=True, eq=False)
class ModelSpec:
    domain: Domain
    learning: LearningSettings
    goals: tuple[Goal, ...] | None = None
    """None: the domain's whole goal space."""
    parent: StoredModel | None = None
    inverse_model: StoredModel | None = None
    device: str = "cpu"
    threads: int = 1
    processes: int = 1
    versions: dict[str, str] | None = None
    """Of the libraries, if not the installed ones: a saved recognizer keeps its models through an upgrade."""

    @property
    def uses_dynamics(self) -> bool:
        return self.learning.curiosity.name != "none" or self.learning.guidance.alpha is not None

    @property
    def label(self) -> str:
        toward = f" toward {goal_label(self.goals[0])}" if self.goals and len(self.goals) == 1 else ""
        return f"{self.learning.algorithm.name} on {self.domain.id or self.domain.name}{toward}"

    def identity(self) -> Json:
        learning = self.learning
        identity = {
            "trainer": TRAINER_VERSION,
            "env": self.domain.identity(),
            "goals": self.goals and sorted(goal_identity(goal) or [] for goal in self.goals),
            "algorithm": {"class": learning.algorithm.target, "params": learning.algorithm.params},
            "train": learning.train.model_dump(mode="json", exclude=_NO_EFFECT_ON_WEIGHTS),
            "parent": self.parent and self.parent.key,
            "compute": {"device": self.device, "threads": self.threads, "processes": self.processes},
            "versions": self.versions or versions_of((*LEARNING_PACKAGES, *self.domain.packages)),
        }
        if self.uses_dynamics:
            identity |= {
                "curiosity": learning.curiosity.model_dump(),
                "dynamics": learning.dynamics.model_dump(),
                "guidance": [learning.guidance.alpha, learning.guidance.final_alpha],
                "inverse_model": self.inverse_model and self.inverse_model.key,
            }
        return identity

    @functools.cached_property
    def key(self) -> str:
        return json_digest(self.identity())

    def episode_steps(self, env: gym.Env) -> int:
        """The longest training episode, in the agent's decisions."""
        train = self.learning.train
        return math.ceil((train.episode_steps or self.domain.step_limit(env)) / train.action_repeat)


def check_trainable(spec: ModelSpec, env: gym.Env) -> None:
    learning, kind = spec.learning, action_kind(env.action_space)
    accepted = accepted_params(learning.algorithm.target) or {}
    off_policy = "buffer_size" in accepted
    _check_actions(learning, env, kind)
    if learning.algorithm.target == TABULAR_TARGET:
        _check_tabular(learning, env)
    if learning.train.her.strategy:
        _check_hindsight(learning, env, off_policy)
    _check_reward(learning, env)
    _check_exploration(learning, off_policy, has_rollouts="gae_lambda" in accepted)
    _check_guidance(learning, env, kind)
    if spec.processes > 1:
        _check_data_parallel(spec)


def _check_actions(learning: LearningSettings, env: gym.Env, kind: str) -> None:
    if kind not in learning.algorithm.actions:
        others = "sac, td3 or ppo" if kind == "continuous" else "dqn, ppo or q_learning"
        raise ConfigError(
            f"algorithm={learning.algorithm.name} does not fit the action space {env.action_space}, "
            f"which is {kind}. Use {others}."
        )


def _check_tabular(learning: LearningSettings, env: gym.Env) -> None:
    train, parts = learning.train, parts_of(env.observation_space).values()
    if not all(np.dtype(part.dtype).kind in _WHOLE_NUMBER_KINDS for part in parts):
        raise ConfigError(
            "algorithm=q_learning needs observations made of whole numbers, and these are continuous. Use dqn or ppo."
        )
    if train.time_feature or train.frame_stack > 1 or train.callbacks:
        raise ConfigError(
            "algorithm=q_learning takes no train.time_feature, train.frame_stack or train.callbacks. Remove them."
        )


def _check_hindsight(learning: LearningSettings, env: gym.Env, off_policy: bool) -> None:
    train, name = learning.train, learning.algorithm.name
    her = f"train.her.strategy={train.her.strategy}"
    if not off_policy:
        raise ConfigError(
            f"{her} needs a replay buffer, and {name} has none. Set train.her.strategy=null, or use sac, td3 or dqn."
        )
    if not has_goal(env.observation_space):
        raise ConfigError(f"{her} needs observations with achieved_goal and desired_goal. Set train.her.strategy=null.")
    if train.reward == "progress" or train.frame_stack > 1:
        raise ConfigError(
            f"{her} cannot relabel train.reward=progress or train.frame_stack. Use train.reward=sparse, and no stack."
        )
    if train.reward == "simulator" and (train.action_repeat > 1 or not env.has_wrapper_attr("compute_reward")):
        raise ConfigError(
            f"{her} with train.reward=simulator needs train.action_repeat=1 and an environment with compute_reward."
        )


def _check_reward(learning: LearningSettings, env: gym.Env) -> None:
    reward = learning.train.reward
    if reward != "simulator" and not has_goal(env.observation_space):
        raise ConfigError(f"train.reward={reward} needs observations with a goal. Use train.reward=simulator.")


def _check_exploration(learning: LearningSettings, off_policy: bool, has_rollouts: bool) -> None:
    name, curiosity = learning.algorithm.name, learning.curiosity.name
    if learning.train.random_actions > 0 and not off_policy:
        raise ConfigError(
            f"train.random_actions would break {name}'s on-policy update. Set it to 0, or raise ent_coef."
        )
    if curiosity != "none" and not has_rollouts:
        raise ConfigError(
            f"curiosity={curiosity} rewards each rollout afresh, which needs ppo, a2c or trpo, not {name}."
        )


def _check_guidance(learning: LearningSettings, env: gym.Env, kind: str) -> None:
    guidance = learning.guidance
    guided = guidance.alpha is not None
    if guided and (kind != "continuous" or not has_goal(env.observation_space)):
        raise ConfigError(
            "guidance.alpha needs continuous actions, and observations with a goal. Set guidance.alpha=null."
        )
    if not guided and (guidance.final_alpha is not None or guidance.inverse_model is not None):
        raise ConfigError(
            "guidance.final_alpha and guidance.inverse_model have no effect without guidance.alpha. Set it."
        )


def _check_data_parallel(spec: ModelSpec) -> None:
    algorithm = spec.learning.algorithm
    if (
        algorithm.name not in ("ppo", "sac", "td3", "ddpg", "tqc")
        or spec.uses_dynamics
        or algorithm.params.get("target_kl") is not None
        or "episode" in str(algorithm.params.get("train_freq"))
    ):
        raise ConfigError(
            f"Training over {spec.processes} processes covers ppo, sac, td3, ddpg and tqc, without target_kl, "
            "curiosity, guidance or episodic train_freq. Run it without torchrun."
        )
