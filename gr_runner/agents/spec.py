"""What decides an agent's weights, and whether that combination can be trained. Imports no torch."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import gymnasium as gym
import numpy as np

from gr_runner.agents.checks import combinations
from gr_runner.agents.checks.fast_ppo import PPO_TARGETS, obstacle_in_parameters
from gr_runner.agents.checks.network import check_network, own_classes
from gr_runner.agents.checks.simulator import simulator_facts
from gr_runner.agents.checks.sizes import check_model_size
from gr_runner.config.algorithms import SB3_PACKAGES, algorithm_constructor
from gr_runner.config.params import is_episodic
from gr_runner.config.schema import LearningSettings
from gr_runner.envs.domain import Domain
from gr_runner.envs.spaces import action_kind, has_goal, parts_of
from gr_runner.errors import ConfigError
from gr_runner.storage.provenance.opened_files import MISSING
from gr_runner.storage.provenance.own_sources import Source, digest_of, own_sources
from gr_runner.tools.files import json_digest
from gr_runner.tools.versions import LEARNING_PACKAGES, versions_of
from gr_runner.types import Goal, Json, goal_identity, goal_label

TRAINER_VERSION = 1
"""Raise it with any change that makes the same spec give other weights."""

TASK_GOALS = "task"
"""In `train.goals`: the goals of the run, or a recognizer's candidates."""

TABULAR_TARGET = "gr_runner.agents.tabular.QLearning"
CHANGED_BY_TRAINING = ("buffer_size", "max_grad_norm", "action_noise")
"""Parameters that our zips do not hold as they were asked for: cut to size, taken over, or left out."""

FIXED_BY_PARENT = ("policy", "policy_kwargs", "use_sde")
"""Parameters that shape the network, so that a child must have its parent's."""

_SPARE_EPISODES = 4  # Of each environment, in a replay buffer that is cut to the length of its training.
_NO_EFFECT_ON_WEIGHTS = {"checkpoint_seconds", "vec_env", "zoo_recipe", "init_from", "goals"}
_KEYED_ONLY_WHERE_IT_ACTS = {"fast_ppo"}
_WHOLE_NUMBER_KINDS = "iub"  # NumPy's codes for signed, unsigned and boolean.


@dataclass(frozen=True)
class StoredModel:
    """A model that training starts from or leans on. Its key, not its path, enters the cache key."""

    key: str
    path: str
    trust_pickle: bool = False
    lent: Json = field(default_factory=dict, hash=False)
    """The parameters that it lends to a child whose config leaves them open, as far as they are known in advance."""
    corrections: Json = field(default_factory=dict, hash=False)
    """Those of them that the first release dropped or misread. They enter the key, so its children are not served."""
    ppo_obstacle: str | None = None
    """What in its network keeps a child from the fast PPO trainer."""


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
    edited_files: tuple[dict[str, str], ...] = ()
    """Files that only the training itself reads, if they changed after a model was cached. See `ModelCache.settled`."""
    is_probed: bool = True
    """Whether its early policies are measured too. No run shows the curves of a recognizer's agents."""

    @functools.cached_property
    def own_sources(self) -> list[Source]:
        """The user's code that the training runs: environment, wrappers, algorithm, network parts and callbacks."""
        algorithm = self.learning.algorithm
        return own_sources([self.domain.identity(), algorithm.target, algorithm.params, self.learning.train.callbacks])

    @property
    def network_classes(self) -> dict[str, str]:
        """Those of the user's that the config puts into the network. A parent's network is fixed by its own file."""
        return {} if self.parent else own_classes(self.learning.algorithm.params)

    @property
    def files(self) -> dict[str, str]:
        """The digests of the files that the user's code reads before any training."""
        read = simulator_facts(self.domain, self.own_sources).files if self.own_sources else {}
        return {name: digest for name, digest in read.items() if digest != MISSING}

    @property
    def uses_dynamics(self) -> bool:
        return self.learning.curiosity.name != "none" or self.learning.guidance.alpha is not None

    @property
    def label(self) -> str:
        toward = f" toward {goal_label(self.goals[0])}" if self.goals and len(self.goals) == 1 else ""
        return f"{self.learning.algorithm.name} on {self.domain.id or self.domain.name}{toward}"

    @property
    def params(self) -> Json:
        """All of the algorithm's parameters: the config's, or else the parent's, or else the defaults."""
        algorithm, lent = self.learning.algorithm, self.parent.lent if self.parent else {}
        params = {**algorithm_constructor(algorithm.target).defaults, **lent, **algorithm.params}
        return params | {name: lent.get(name) for name in FIXED_BY_PARENT if self.parent and lent and name in params}

    @property
    def is_ppo(self) -> bool:
        """SB3's own class, and no subclass."""
        return self.learning.algorithm.target in PPO_TARGETS

    @property
    def ppo_obstacle(self) -> str | None:
        """What, in these settings, keeps a PPO from the fast trainer. The spaces and a parent's network may too."""
        if not self.is_ppo:
            return None
        if self.device != "cpu":
            return "a GPU"
        return "several processes" if self.processes > 1 else obstacle_in_parameters(self.params)

    @property
    def is_fast_ppo(self) -> bool:
        train = self.learning.train
        if not (self.is_ppo and train.fast and train.fast_ppo):
            return False
        obstacle = self.ppo_obstacle or (self.parent and self.parent.ppo_obstacle)
        return not (obstacle or simulator_facts(self.domain, self.own_sources).ppo_obstacle)

    def identity(self) -> Json:
        learning = self.learning
        identity: Json = {
            "trainer": TRAINER_VERSION,
            "env": self.domain.identity(),
            "goals": self.goals and sorted(goal_identity(goal) or [] for goal in self.goals),
            "algorithm": {"class": learning.algorithm.target, "params": learning.algorithm.params},
            "train": learning.train.model_dump(mode="json", exclude=_NO_EFFECT_ON_WEIGHTS | _KEYED_ONLY_WHERE_IT_ACTS),
            "parent": self.parent and self.parent.key,
            "compute": {"device": self.device, "threads": self.threads, "processes": self.processes},
            "versions": self.versions or versions_of((*LEARNING_PACKAGES, *self.domain.packages)),
        }
        if not learning.train.waves:  # The first release had no such key.
            del identity["train"]["waves"]
        if self.is_fast_ppo:
            identity["train"]["fast_ppo"] = True
        if self.own_sources:
            identity["own_code"] = digest_of(self.own_sources)
        if files := [*filter(None, [self.files]), *self.edited_files]:
            identity["own_files"] = files
        if self.parent and self.parent.corrections:
            identity["inherited"] = self.parent.corrections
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

    def largest_buffer(self, episode_steps: int) -> int:
        """A replay buffer that can never fill costs memory and start-up time for nothing."""
        train = self.learning.train
        return math.ceil(train.timesteps / self.processes) + _SPARE_EPISODES * episode_steps * train.n_envs

    def as_parent(self, path: str, child_timesteps: int) -> StoredModel:
        """For a child with the same settings, before this model is trained."""
        size, is_inherited = self.params.get("buffer_size"), "buffer_size" not in self.learning.algorithm.params
        if size and is_inherited and child_timesteps > self.learning.train.timesteps:
            with self.domain.make() as env:
                if self.largest_buffer(self.episode_steps(env)) < min(size, child_timesteps):
                    return StoredModel(self.key, path, corrections={"buffer_size": size})
        return StoredModel(self.key, path)


def check_trainable(spec: ModelSpec, env: gym.Env) -> None:
    learning, kind = spec.learning, action_kind(env.action_space)
    constructor = algorithm_constructor(learning.algorithm.target)
    off_policy = constructor.is_off_policy
    _check_actions(learning, env, kind)
    if learning.algorithm.target == TABULAR_TARGET:
        _check_tabular(spec, env)
    if learning.train.her.strategy:
        _check_hindsight(learning, env, off_policy)
    check_waves(spec, learning.train.waves)
    _check_reward(learning, env)
    _check_exploration(learning, off_policy, has_rollouts=constructor.is_on_policy)
    _check_guidance(learning, env, kind)
    if spec.processes > 1:
        _check_data_parallel(spec)
    if constructor.family is not None:
        _check_parameters(spec, env)


def _check_parameters(spec: ModelSpec, env: gym.Env) -> None:
    train, target, params = spec.learning.train, spec.learning.algorithm.target, spec.params
    algorithm, observations, actions = algorithm_constructor(target), env.observation_space, env.action_space
    if spec.parent is None:
        if target.startswith(tuple(f"{package}." for package in SB3_PACKAGES)):
            check_network(algorithm, params, observations)
        check_model_size(algorithm, params, observations, actions)
        combinations.check_inputs(train, params, observations, actions)
    if algorithm.is_off_policy:
        combinations.check_replay(train, params, observations, spec.episode_steps(env))
        if spec.parent is None:
            combinations.check_stacked_replay(
                train.frame_stack, train.normalize.observations or train.normalize.rewards
            )
    else:
        combinations.check_rollouts(algorithm, train, params)


def _check_actions(learning: LearningSettings, env: gym.Env, kind: str) -> None:
    if kind not in learning.algorithm.actions:
        others = "sac, td3 or ppo" if kind == "continuous" else "dqn, ppo or q_learning"
        raise ConfigError(
            f"algorithm={learning.algorithm.name} does not fit the action space {env.action_space}, "
            f"which is {kind}. Use {others}."
        )


def check_waves(spec: ModelSpec, waves: Sequence[float]) -> None:
    """They may be a parent's."""
    if waves and (spec.learning.train.her.strategy or spec.uses_dynamics):
        raise ConfigError(
            "An agent with train.waves cannot train with HER, curiosity or guidance. Set train.her.strategy=null "
            "curiosity=none guidance.alpha=null, or train one from nothing with train.waves=[]."
        )


def _check_tabular(spec: ModelSpec, env: gym.Env) -> None:
    train, parts = spec.learning.train, parts_of(env.observation_space).values()
    if not spec.domain.has_whole_states() and not all(
        np.dtype(part.dtype).kind in _WHOLE_NUMBER_KINDS for part in parts
    ):
        raise ConfigError(
            "algorithm=q_learning needs observations made of whole numbers, and these are continuous. Use dqn or ppo."
        )
    if train.time_feature or train.frame_stack > 1 or train.waves or train.callbacks:
        raise ConfigError(
            "algorithm=q_learning takes no train.time_feature, train.frame_stack, train.waves or train.callbacks. "
            "Remove them."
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
        or spec.params.get("target_kl") is not None
        or is_episodic(spec.params.get("train_freq"))
    ):
        raise ConfigError(
            f"Training over {spec.processes} processes covers ppo, sac, td3, ddpg and tqc, without target_kl, "
            "curiosity, guidance or episodic train_freq. Run it without torchrun."
        )
