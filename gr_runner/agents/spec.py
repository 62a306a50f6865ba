"""What decides an agent's weights, and whether that combination can be trained. Imports no torch."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from gr_runner.config.params import accepted_params
from gr_runner.config.schema import LearningSettings
from gr_runner.envs.domain import Domain
from gr_runner.envs.spaces import action_kind, has_goal, parts_of
from gr_runner.errors import ConfigError
from gr_runner.tools.files import json_digest
from gr_runner.tools.versions import LEARNING_PACKAGES, versions_of
from gr_runner.types import Goal, goal_identity, goal_label

TRAINER_VERSION = 1
"""Raise it with any change that makes the same spec give other weights."""

TABULAR_TARGET = "gr_runner.agents.tabular.QLearning"
_NO_EFFECT_ON_WEIGHTS = {"checkpoint_seconds", "vec_env", "zoo_recipe", "init_from", "goals"}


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

    @property
    def uses_dynamics(self) -> bool:
        return self.learning.curiosity.name != "none" or self.learning.guidance.alpha is not None

    @property
    def label(self) -> str:
        toward = f" toward {goal_label(self.goals[0])}" if self.goals and len(self.goals) == 1 else ""
        return f"{self.learning.algorithm.name} on {self.domain.id or self.domain.name}{toward}"

    def identity(self) -> dict[str, Any]:
        learning = self.learning
        identity = {
            "trainer": TRAINER_VERSION,
            "env": self.domain.identity(),
            "goals": self.goals and sorted(goal_identity(goal) or [] for goal in self.goals),
            "algorithm": {"class": learning.algorithm.target, "params": learning.algorithm.params},
            "train": learning.train.model_dump(mode="json", exclude=_NO_EFFECT_ON_WEIGHTS),
            "parent": self.parent and self.parent.key,
            "compute": {"device": self.device, "threads": self.threads, "processes": self.processes},
            "versions": versions_of((*LEARNING_PACKAGES, *self.domain.packages)),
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
    learning, name = spec.learning, spec.learning.algorithm.name
    train, kind = learning.train, action_kind(env.action_space)
    accepted = accepted_params(learning.algorithm.target) or {}
    tabular, off_policy = learning.algorithm.target == TABULAR_TARGET, "buffer_size" in accepted
    goal_env = has_goal(env.observation_space)
    guided, curious = learning.guidance.alpha is not None, learning.curiosity.name != "none"
    countable = all(np.dtype(part.dtype).kind in "iub" for part in parts_of(env.observation_space).values())
    others = "sac, td3 or ppo" if kind == "continuous" else "dqn, ppo or q_learning"
    her = f"train.her.strategy={train.her.strategy}"
    refusals = {
        f"algorithm={name} does not fit the action space {env.action_space}, which is {kind}. Use {others}.": (
            kind not in learning.algorithm.actions
        ),
        "algorithm=q_learning needs observations made of whole numbers, and these are continuous. Use dqn or ppo.": (
            tabular and not countable
        ),
        "algorithm=q_learning takes no train.time_feature, train.frame_stack or train.callbacks. Remove them.": (
            tabular and (train.time_feature or train.frame_stack > 1 or bool(train.callbacks))
        ),
        f"{her} needs a replay buffer, and {name} has none. Set train.her.strategy=null, or use sac, td3 or dqn.": (
            train.her.strategy and not off_policy
        ),
        f"{her} needs observations with achieved_goal and desired_goal. Set train.her.strategy=null.": (
            train.her.strategy and not goal_env
        ),
        f"{her} cannot relabel train.reward=progress or train.frame_stack. Use train.reward=sparse, and no stack.": (
            train.her.strategy and (train.reward == "progress" or train.frame_stack > 1)
        ),
        f"{her} with train.reward=simulator needs train.action_repeat=1 and an environment with compute_reward.": (
            train.her.strategy
            and train.reward == "simulator"
            and (train.action_repeat > 1 or not env.has_wrapper_attr("compute_reward"))
        ),
        f"train.reward={train.reward} needs observations with a goal. Use train.reward=simulator.": (
            train.reward != "simulator" and not goal_env
        ),
        f"train.random_actions would break {name}'s on-policy update. Set it to 0, or raise ent_coef.": (
            train.random_actions > 0 and not off_policy
        ),
        f"curiosity={learning.curiosity.name} rewards each rollout afresh, which needs ppo, a2c or trpo, not {name}.": (
            curious and "gae_lambda" not in accepted
        ),
        "guidance.alpha needs continuous actions, and observations with a goal. Set guidance.alpha=null.": (
            guided and (kind != "continuous" or not goal_env)
        ),
        "guidance.final_alpha and guidance.inverse_model have no effect without guidance.alpha. Set it.": (
            not guided and (learning.guidance.final_alpha is not None or learning.guidance.inverse_model is not None)
        ),
        f"Training over {spec.processes} processes covers ppo, sac, td3, ddpg and tqc, without target_kl, curiosity, "
        "guidance or episodic train_freq. Run it without torchrun.": spec.processes > 1
        and (
            name not in ("ppo", "sac", "td3", "ddpg", "tqc")
            or spec.uses_dynamics
            or learning.algorithm.params.get("target_kl") is not None
            or "episode" in str(learning.algorithm.params.get("train_freq"))
        ),
    }
    for message, applies in refusals.items():
        if applies:
            raise ConfigError(message)
