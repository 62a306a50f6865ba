"""Any Gymnasium environment, by id."""

import copy
import functools
import shlex
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, SupportsFloat

import gymnasium as gym
import numpy as np
from pydantic import Field

from gr_runner.config.base import MAX_EPISODE_STEPS, Number, Positive, Settings
from gr_runner.config.composing.overrides import hydra_literal
from gr_runner.config.tuples import Arguments
from gr_runner.envs.domain import DEFAULT_STEP_LIMIT, Domain, numbers
from gr_runner.envs.simulators.importing import distributions_behind, import_by_id
from gr_runner.envs.simulators.randomness import independent_episode
from gr_runner.envs.simulators.repairs import repair_libraries
from gr_runner.envs.spaces import has_goal, parts_of
from gr_runner.errors import ConfigError, did_you_mean
from gr_runner.tools.versions import versions_of
from gr_runner.types import Action, Goal, Json, State, state_parts

_GOAL_ATTRIBUTES = ("goal", "task.goal", "desired_goal")
_RESETS_PER_GOAL = 20
_GOAL_DECIMALS = 3


class SuccessRule(Settings):
    """The keys under `env.success`. At most one is set; with none, success is read from the usual keys of `info`."""

    info_key: str | None
    min_return: Number | None
    on_termination: bool


class GymDomain(Domain):
    """`env=gym`. Its keys are explained in docs/environments.md."""

    success: SuccessRule
    goal_mode: Literal["simulator", "policy_only"]
    goal_attribute: str | None
    goal_radius: Positive | None
    reset_options: Arguments = Field(default_factory=dict)
    hidden: list[str] = Field(default_factory=list)
    """Entries of the observation that observers must not see, besides the usual ones."""

    steps_per_second: ClassVar = 30
    cell_size: ClassVar = 0.1

    def build_simulator(self, render: bool) -> gym.Env:
        if self.id is None:
            raise ConfigError("env=gym needs an id, such as env.id=Pendulum-v1.")
        rule = self.success
        if sum([rule.info_key is not None, rule.min_return is not None, rule.on_termination]) > 1:
            raise ConfigError("env.success has more than one rule set. Keep one.")
        import_by_id(self.id)  # This imports the simulator's libraries, which must be repaired before it is built.
        repair_libraries()
        arguments = {**self.kwargs, "max_episode_steps": self._given_limit()}
        if render:
            arguments["render_mode"] = "rgb_array"
        env = gym.make(self.id, **{"disable_env_checker": True, **arguments})
        return _GoalSetter(env, self)

    def _given_limit(self) -> int | None:
        """The step limit that the user set, by either of its two keys."""
        limit = self.kwargs.get("max_episode_steps")
        if limit is None:
            return self.max_steps
        if type(limit) is not int or not 1 <= limit <= MAX_EPISODE_STEPS:
            raise ConfigError(
                f"env.kwargs.max_episode_steps={limit!r}: should be a whole number from 1 to {MAX_EPISODE_STEPS:,}."
            )
        if self.max_steps not in (None, limit):
            raise ConfigError(
                f"env.max_steps={self.max_steps} and env.kwargs.max_episode_steps={limit} disagree. "
                "Set env.max_steps=null."
            )
        return limit

    def make(self, render: bool = False) -> gym.Env:
        env = super().make(render)
        self._check_hidden(env.observation_space)
        return env if self._declared_limit(env) else _DefaultLimit(env, DEFAULT_STEP_LIMIT)

    def _check_hidden(self, space: gym.Space) -> None:
        entries = list(filter(None, parts_of(space)))
        if unknown := [key for key in self.hidden if key not in entries]:
            hint = did_you_mean(unknown[0], entries) or " Leave it out."
            raise ConfigError(f"env.hidden: the observations of {self.id} have no entry '{unknown[0]}'.{hint}")
        if self.hidden and set(entries) <= set(self.hidden_keys()):
            raise ConfigError("env.hidden hides every entry. Set env.hidden=[] observe.channels=[actions] instead.")

    def step_limit(self, env: gym.Env) -> int:
        return self._declared_limit(env) or DEFAULT_STEP_LIMIT

    def _declared_limit(self, env: gym.Env) -> int | None:
        """The user's step limit, or else the environment's own."""
        own = (env.spec and env.spec.max_episode_steps) or getattr(env.unwrapped, "max_steps", None)
        config = getattr(env.unwrapped, "config", None)
        if own is None and isinstance(config, dict) and {"duration", "policy_frequency"} <= set(config):
            own = int(config["duration"] * config["policy_frequency"])  # highway-env counts seconds.
        return self._given_limit() or own

    def identity(self) -> Json:
        simulators = ("gymnasium-robotics", "mujoco", "panda-gym", "pybullet", "highway-env", "minigrid", "box2d")
        identity = {**super().identity(), "simulators": versions_of(simulators)}
        del identity["hidden"]  # An agent sees everything.
        if not self.reset_options:  # Keeping the empty entry would change every model's cache key.
            del identity["reset_options"]
        return identity

    def is_built_in(self) -> bool:
        return False

    def recorded_packages(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.packages, *distributions_behind(str(self.id))]))

    def reset(self, env: gym.Env, goal: Goal, seed: int | None, random_start: bool = False) -> State:
        return env.reset(seed=seed, options=None if goal is None else {"goal": goal})[0]

    def is_success(self, info: dict[str, Any], reward: float, terminated: bool, total: float) -> bool | None:
        rule = self.success
        if rule.info_key is not None:
            if rule.info_key not in info:
                raise ConfigError(f"env.success.info_key={rule.info_key} is not in info, which holds: {list(info)}.")
            return bool(info[rule.info_key])
        if rule.min_return is not None:
            return total >= rule.min_return and (terminated or info["is_last_step"])
        if rule.on_termination:
            return terminated
        for key in ("is_success", "success"):
            if key in info:
                return bool(info[key])
        if "step_task_completions" in info:  # Franka Kitchen.
            return bool(info["step_task_completions"]) and not info.get("tasks_to_complete")
        return None

    def check_goal(self, typed: object) -> Goal:
        size = _goal_size(self.model_dump_json())
        return numbers(typed, size, str([[0.1] * size]).replace(" ", ""))

    def goal_pool(self) -> list[Goal]:
        return [None]

    def draw_random_goals(self, count: int, rng: np.random.Generator) -> list[Goal]:
        """Reset the simulator many times, and collect the goals that it sets itself."""
        goals: dict[Goal, None] = {}
        with self.make() as env:
            if not has_goal(env.observation_space):
                return []
            for seed in rng.integers(2**31, size=_RESETS_PER_GOAL * count).tolist():
                with independent_episode(env, seed):
                    desired = np.ravel(state_parts(self.reset(env, None, seed))["desired_goal"])
                goal = desired.astype(float).round(_GOAL_DECIMALS) if desired.dtype.kind == "f" else desired.astype(int)
                goals[tuple(goal.tolist())] = None
                if len(goals) == count:
                    break
        return list(goals)

    def reached(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        if self.goal_radius is None:
            raise ConfigError("This train.reward or train.her.end_at_goal needs env.goal_radius. Set it.")
        return self.goal_distance(achieved, desired) <= self.goal_radius

    def knows_goal_region(self) -> bool:
        return self.goal_radius is not None

    def hidden_keys(self) -> tuple[str, ...]:
        return ("desired_goal", "mission", *self.hidden)

    def how_to_hide(self, entries: Sequence[str]) -> str:
        listed = hydra_literal([*self.hidden, *entries]).replace("'", '"')
        return f"record the episodes with {shlex.quote(f'env.hidden={listed}')}"


@functools.lru_cache(maxsize=16)
def _goal_size(settings: str) -> int:
    with GymDomain.model_validate_json(settings).make() as env:
        space = env.observation_space
    if not has_goal(space):
        raise ValueError(
            "cannot be set: the observations have no achieved_goal and desired_goal. Use rollout=free, "
            "or write an adapter for this environment (docs/extending.md)."
        )
    return int(np.prod(parts_of(space)["desired_goal"].shape or ()))


class _DefaultLimit(gym.wrappers.TimeLimit):
    """The step limit of an environment that has none. It lies outside the user's wrappers, which may bring one."""

    keeps_positions = True  # It leaves the units of `achieved_goal` and `desired_goal` as they are.

    def step(self, action: Action) -> tuple[State, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = super().step(action)
        return observation, reward, terminated, truncated, {**info, "is_last_step": truncated}


class _GoalSetter(gym.Wrapper):
    """Sets the goal inside the simulator, and checks that it stays set.

    With `env.goal_mode=policy_only` it shows the goal to the policy alone, and rewards 0 at the goal and -1 elsewhere.
    """

    keeps_positions = True  # It leaves the units of `achieved_goal` and `desired_goal` as they are.

    def __init__(self, env: gym.Env, domain: GymDomain) -> None:
        super().__init__(env)
        self._domain = domain
        self._goal: np.ndarray | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[State, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=copy.deepcopy(self._domain.reset_options) or None)
        self._goal = None
        if options and options.get("goal") is not None:
            if isinstance(observation["desired_goal"], dict | tuple):
                raise ConfigError(
                    f"The goals of {self._domain.id} are nested, and cannot be chosen. Set rollout=free env.goals=null."
                )
            shown = np.asarray(observation["desired_goal"])
            self._goal = np.asarray(options["goal"], dtype=shown.dtype).reshape(shown.shape)
            if self._domain.goal_mode == "simulator":
                self._set_inside(shown)
            elif self._domain.goal_radius is None:
                raise ConfigError("env.goal_mode=policy_only judges success by distance. Set env.goal_radius.")
            observation = {**observation, "desired_goal": self._goal.copy()}
        return observation, info

    def _set_inside(self, shown: np.ndarray) -> None:
        paths = (self._domain.goal_attribute,) if self._domain.goal_attribute else _GOAL_ATTRIBUTES
        for path in paths:
            *parents, name = path.split(".")
            owner: object = self.unwrapped
            for parent in parents:
                owner = getattr(owner, parent, None)
            current = getattr(owner, name, None)
            if isinstance(current, np.ndarray) and current.shape == shown.shape and np.allclose(current, shown):
                setattr(owner, name, np.asarray(self._goal, dtype=current.dtype))
                self._move_marker()
                return
        raise self._cannot_set()

    def _move_marker(self) -> None:
        """Move the goal's marker too, so that videos show the goal that was set."""
        simulator: Any = self.unwrapped
        if hasattr(simulator, "update_target_site_pos"):  # gymnasium-robotics' mazes
            simulator.update_target_site_pos()
        elif "target" in getattr(getattr(simulator, "sim", None), "_bodies_idx", ()):  # panda-gym
            simulator.sim.set_base_pose("target", self._goal, np.array([0.0, 0.0, 0.0, 1.0]))

    def _cannot_set(self) -> ConfigError:
        return ConfigError(
            f"A goal cannot be set inside {self._domain.id}. Name the attribute that holds it with "
            "env.goal_attribute=..., or show the goal to the policy alone and judge success by distance with "
            "env.goal_mode=policy_only env.goal_radius=DISTANCE."
        )

    def step(self, action: Action) -> tuple[State, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if self._goal is not None and self._domain.goal_mode == "policy_only":
            observation = {**observation, "desired_goal": self._goal.copy()}
            success = bool(self._domain.reached(np.ravel(observation["achieved_goal"]), self._goal.ravel()))
            # The simulator's reward is about its own goal, so it would be a wrong number here.
            reward, info = float(success) - 1, {**info, "is_success": success}
        elif self._goal is not None and not np.allclose(observation["desired_goal"], self._goal):
            raise self._cannot_set()
        return observation, reward, terminated, truncated, {**info, "is_last_step": truncated}
