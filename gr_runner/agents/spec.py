"""`ModelSpec`: everything that decides an agent's weights, and the cache key that follows from it. Imports no torch."""

import contextlib
import functools
import math
from dataclasses import dataclass, field
from typing import NamedTuple

import gymnasium as gym

from gr_runner.agents.class_names import own_classes
from gr_runner.agents.trainer_choice import PPO_TARGETS, obstacle_in_parameters, obstacle_in_spaces
from gr_runner.config.algorithms import AlgorithmClass, algorithm_class
from gr_runner.config.schema import LearningSettings
from gr_runner.envs.domain import Domain
from gr_runner.envs.simulators.randomness import independent_episode
from gr_runner.storage.provenance.opened_files import MISSING, as_they_are_now, files_read_by
from gr_runner.storage.provenance.own_sources import Source, digest_of, own_sources
from gr_runner.tools.files import json_digest
from gr_runner.tools.versions import LEARNING_PACKAGES, versions_of
from gr_runner.types import Goal, Json, goal_label, goal_numbers

TRAINER_VERSION = 1
"""Raise it with any change that makes the same spec give other weights."""

TASK_GOALS = "task"
"""The value of `train.goals` that stands for the goals of the run, or for a recognizer's candidates."""

TABULAR_TARGET = "gr_runner.agents.tabular.QLearning"

CHANGED_BY_TRAINING = ("buffer_size", "max_grad_norm", "action_noise")
"""Parameters whose configured value a saved model does not hold, because training reduces, replaces or drops it."""

FIXED_BY_PARENT = ("policy", "policy_kwargs", "use_sde")
"""Parameters that shape the network, so that a child must have its parent's."""

SB3_BUFFER_SIZE = 1_000_000

_SPARE_EPISODES = 4  # The room for each environment that a replay buffer has beyond the length of its training.
_NO_EFFECT_ON_WEIGHTS = {"checkpoint_seconds", "vec_env"}
_KEYED_ELSEWHERE = {"zoo_recipe", "init_from", "goals", "fast_ppo"}  # What they lead to is in the key instead.


@dataclass(frozen=True)
class StoredModel:
    """A parent that a training starts from, or an inverse model that guides it. Its path is not in the cache key."""

    key: str
    path: str
    trust_pickle: bool = False
    inherited_params: Json = field(default_factory=dict, hash=False)
    """The algorithm parameters that a child takes from this parent, as far as they are known before training."""
    keyed_params: Json = field(default_factory=dict, hash=False)
    """Those of the inherited parameters that enter the child's cache key. `migrations.model_keys` says why."""
    ppo_obstacle: str | None = None
    """What in this parent's network keeps a child from the fast PPO trainer."""


@dataclass(frozen=True, eq=False)
class ModelSpec:
    """One model to train. Specs with equal `key` give the same weights, bit for bit."""

    domain: Domain
    learning: LearningSettings
    goals: tuple[Goal, ...] | None = None
    """The goals to train on, or None for the domain's whole goal space."""
    parent: StoredModel | None = None
    inverse_model: StoredModel | None = None
    device: str = "cpu"
    threads: int = 1
    processes: int = 1
    versions: dict[str, str] | None = None
    """Library versions to use in the key in place of the installed ones, so that saved recognizers survive upgrades."""
    edited_files: tuple[dict[str, str], ...] = ()
    """The digests of files that were edited after a cached training read them. See `ModelCache.with_final_key`."""

    @property
    def algorithm(self) -> AlgorithmClass:
        return algorithm_class(self.learning.algorithm.target)

    @property
    def is_tabular(self) -> bool:
        return self.learning.algorithm.target == TABULAR_TARGET

    @functools.cached_property
    def own_sources(self) -> list[Source]:
        """The user's code that the training runs: environment, wrappers, algorithm, network parts and callbacks."""
        algorithm = self.learning.algorithm
        return own_sources([self.domain.identity(), algorithm.target, algorithm.params, self.learning.train.callbacks])

    @property
    def network_classes(self) -> dict[str, str]:
        """The user's classes that the config puts into the network. With a parent, the config has no say in that."""
        return {} if self.parent else own_classes(self.learning.algorithm.params)

    @property
    def has_own_extractor(self) -> bool:
        """Whether something other than SB3's default features extractor may read the observations."""
        params = self.learning.algorithm.params
        return "features_extractor_class" in (params.get("policy_kwargs") or {}) or "." in str(params.get("policy"))

    @property
    def uses_dynamics(self) -> bool:
        return self.learning.curiosity.name != "none" or self.learning.guidance.alpha is not None

    @property
    def label(self) -> str:
        toward = f" toward {goal_label(self.goals[0])}" if self.goals and len(self.goals) == 1 else ""
        return f"{self.learning.algorithm.name} on {self.domain.id or self.domain.name}{toward}"

    @property
    def params(self) -> Json:
        """The algorithm's parameters: the config's, or else the parent's. SB3's own defaults are not included."""
        defaults = {} if self.algorithm.is_stock else self.algorithm.defaults
        inherited = self.parent.inherited_params if self.parent else {}
        fixed = {name: inherited.get(name) for name in FIXED_BY_PARENT} if inherited else {}
        return {**defaults, **inherited, **self.learning.algorithm.params, **fixed}

    @property
    def is_ppo(self) -> bool:
        """Whether the algorithm is SB3's PPO itself, and not a subclass."""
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
        return not (obstacle or _simulator_facts(self.domain, self.own_sources).ppo_obstacle)

    def identity(self) -> Json:
        """What `key` is the hash of. Optional entries are left out when unused, so that existing keys stay valid."""
        learning = self.learning
        identity: Json = {
            "trainer": TRAINER_VERSION,
            "env": self.domain.identity(),
            "goals": self.goals and sorted(goal_numbers(goal) for goal in self.goals),
            "algorithm": {"class": learning.algorithm.target, "params": learning.algorithm.params},
            "train": learning.train.model_dump(mode="json", exclude=_NO_EFFECT_ON_WEIGHTS | _KEYED_ELSEWHERE),
            "parent": self.parent and self.parent.key,
            "compute": {"device": self.device, "threads": self.threads, "processes": self.processes},
            "versions": self.versions or versions_of((*LEARNING_PACKAGES, *self.domain.packages)),
        }
        if not learning.train.waves:
            del identity["train"]["waves"]
        if self.is_fast_ppo:
            identity["train"]["fast_ppo"] = True
        if self.own_sources:
            identity["own_code"] = digest_of(self.own_sources)
        read = _simulator_facts(self.domain, self.own_sources).files if self.own_sources else {}
        present = {name: digest for name, digest in read.items() if digest != MISSING}
        if files := [*filter(None, [present]), *self.edited_files]:
            identity["own_files"] = files
        if self.parent and self.parent.keyed_params:
            identity["inherited"] = self.parent.keyed_params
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
        """The replay buffer size that this training can never fill. Any more would waste memory and start-up time."""
        train = self.learning.train
        return math.ceil(train.timesteps / self.processes) + _SPARE_EPISODES * episode_steps * train.n_envs

    def as_parent(self, path: str, child_timesteps: int) -> StoredModel:
        """This model, trained or not, as the parent of a child with the same algorithm settings.

        The buffer's size enters the child's key if the child needs more room than this model's buffer is cut to.
        """
        inherits_size = self.algorithm.is_off_policy and "buffer_size" not in self.learning.algorithm.params
        size = self.params.get("buffer_size", SB3_BUFFER_SIZE)
        if inherits_size and size and child_timesteps > self.learning.train.timesteps:
            with self.domain.make() as env:
                if self.largest_buffer(self.episode_steps(env)) < min(size, child_timesteps):
                    return StoredModel(self.key, path, keyed_params={"buffer_size": size})
        return StoredModel(self.key, path)


class _SimulatorFacts(NamedTuple):
    """The parts of a cache key that can only be found by building the training simulator."""

    ppo_obstacle: str | None
    """What in the simulator's spaces keeps a PPO from the fast trainer."""
    files: dict[str, str]
    """The digests of the files that the user's code read on import, to build the simulator, or in its first step."""


_known: dict[str, _SimulatorFacts] = {}
"""Remembered because a job may have a spec for each goal, and building a simulator is slow."""


def _simulator_facts(domain: Domain, sources: list[Source]) -> _SimulatorFacts:
    key = json_digest([domain.identity(), [str(source.path) for source in sources], digest_of(sources)])
    if key in _known and as_they_are_now(_known[key].files, sources) == _known[key].files:
        return _known[key]
    obstacle = None
    # A failure is ignored here, because the checks of the environment run later and explain it.
    with contextlib.suppress(Exception), domain.make() as env:
        obstacle = obstacle_in_spaces(env.observation_space, env.action_space)
        if sources:
            with independent_episode(env, 0):
                domain.reset(env, domain.goal_pool()[0], 0)
                env.step(env.action_space.sample())
    _known[key] = _SimulatorFacts(obstacle, files_read_by(sources, ("import", "training")))
    return _known[key]
