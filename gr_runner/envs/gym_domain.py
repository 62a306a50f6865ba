"""Any Gymnasium environment, by id."""

import contextlib
import functools
import importlib
from typing import Any, ClassVar, Literal, SupportsFloat

import gymnasium as gym
import numpy as np

from gr_runner.config.base import Number, Positive, Settings
from gr_runner.envs.domain import Domain, numbers
from gr_runner.envs.repairs import repair_libraries
from gr_runner.errors import ConfigError
from gr_runner.tools import console
from gr_runner.tools.versions import versions_of
from gr_runner.types import Action, Goal, Json, State

_REGISTRARS = ("gymnasium_robotics", "panda_gym", "highway_env", "minigrid", "ale_py", "gr_envs")
_GOAL_ATTRIBUTES = ("goal", "task.goal", "desired_goal")


class SuccessRule(Settings):
    """At most one is set. With none, success is read from the usual keys of `info`."""

    info_key: str | None
    min_return: Number | None
    on_termination: bool


class GymDomain(Domain):
    success: SuccessRule
    goal_mode: Literal["simulator", "policy_only"]
    goal_attribute: str | None
    goal_radius: Positive | None

    steps_per_second: ClassVar = 30
    cell_size: ClassVar = 0.1

    def build_simulator(self, render: bool) -> gym.Env:
        if self.id is None:
            raise ConfigError("env=gym needs an id, such as env.id=Pendulum-v1.")
        rule = self.success
        if sum([rule.info_key is not None, rule.min_return is not None, rule.on_termination]) > 1:
            raise ConfigError("env.success has more than one rule set. Keep one.")
        _register(self.id)
        repair_libraries()
        arguments = dict(self.kwargs)
        if render:
            arguments["render_mode"] = "rgb_array"
        env = gym.make(self.id, max_episode_steps=self.max_steps, disable_env_checker=True, **arguments)
        return _Goals(env, self)

    def make(self, render: bool = False) -> gym.Env:
        env = super().make(render)
        if isinstance(env.observation_space, gym.spaces.Tuple):
            space = gym.spaces.Dict({str(index): part for index, part in enumerate(env.observation_space)})
            env = gym.wrappers.TransformObservation(env, lambda parts: dict(zip(space, parts, strict=True)), space)
        return env

    def step_limit(self, env: gym.Env) -> int:
        own = (env.spec and env.spec.max_episode_steps) or getattr(env.unwrapped, "max_steps", None)
        config = getattr(env.unwrapped, "config", None)
        if own is None and isinstance(config, dict) and "duration" in config:  # highway-env counts seconds.
            own = int(config["duration"] * config["policy_frequency"])
        return self.max_steps or own or super().step_limit(env)

    def identity(self) -> Json:
        simulators = ("gymnasium-robotics", "mujoco", "panda-gym", "pybullet", "highway-env", "minigrid", "box2d")
        return {**super().identity(), "simulators": versions_of(simulators)}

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
        if "step_task_completions" in info:
            return bool(info["step_task_completions"]) and not info.get("tasks_to_complete")
        return None

    def check_goal(self, typed: object) -> Goal:
        size = _goal_size(self.model_dump_json())
        return numbers(typed, size, str([[0.1] * size]).replace(" ", ""))

    def goal_pool(self) -> list[Goal]:
        return [None]

    def reached(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        if self.goal_radius is None:
            raise ConfigError("This train.reward or train.her.end_at_goal needs env.goal_radius. Set it.")
        return self.goal_distance(achieved, desired) <= self.goal_radius

    def knows_goal_region(self) -> bool:
        return self.goal_radius is not None

    def hidden_keys(self) -> tuple[str, ...]:
        return ("desired_goal", "mission")


def _register(env_id: str) -> None:
    """Simulators register their ids on import, and each worker process has to do that for itself."""
    if ":" in env_id:
        importlib.import_module(env_id.partition(":")[0])
        return
    for module in _REGISTRARS:
        if env_id in gym.registry:
            return
        with contextlib.suppress(ImportError), console.silenced():
            importlib.import_module(module)


@functools.lru_cache(maxsize=16)
def _goal_size(settings: str) -> int:
    with GymDomain.model_validate_json(settings).make() as env:
        space = env.observation_space
    if not isinstance(space, gym.spaces.Dict) or not {"achieved_goal", "desired_goal"} <= set(space.spaces):
        raise ValueError(
            "cannot be set: the observations have no achieved_goal and desired_goal. Use rollout=free, "
            "or write an adapter for this environment (docs/extending.md)."
        )
    return int(np.prod(space["desired_goal"].shape or ()))


class _Goals(gym.Wrapper):
    """Sets the goal inside the simulator and checks that it took, or shows it to the policy alone."""

    def __init__(self, env: gym.Env, domain: GymDomain) -> None:
        super().__init__(env)
        self._domain = domain
        self._goal: np.ndarray | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[State, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed)
        self._goal = None
        if options and options.get("goal") is not None:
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
