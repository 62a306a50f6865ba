"""What a run needs to know about an environment. Subclass `Domain` to add one."""

import functools
import importlib
import json
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Self

import gymnasium as gym
import numpy as np
from pydantic import Field

from gr_runner.config.base import EpisodeSteps, Settings, build
from gr_runner.config.goal_count import check_goal_count
from gr_runner.config.tuples import Arguments
from gr_runner.envs.backdrop import Backdrop
from gr_runner.envs.building import assemble
from gr_runner.envs.goals import numbers as numbers  # Users' domains import it from here.
from gr_runner.envs.goals import read_goal_text
from gr_runner.envs.maps.ground import Ground
from gr_runner.envs.maps.world import MapWorld
from gr_runner.envs.simulators.randomness import built_repeatably, independent_episode
from gr_runner.envs.simulators.repairs import repair_libraries
from gr_runner.envs.wrappers import reset_with_options
from gr_runner.errors import ConfigError, missing_extra, shortened
from gr_runner.planning.geometry import Geometry
from gr_runner.tools import console
from gr_runner.types import (
    Action,
    Goal,
    Json,
    State,
    States,
    Trajectory,
    count_states,
    goal_identity,
    goal_json,
    same_state,
    state_matrix,
    take_states,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DEFAULT_STEP_LIMIT = 10_000
"""For an environment that declares none, and so might never end an episode."""


class Domain(Settings):
    """The fields are the keys under `env`.

    The defaults suit a simulator whose observations hold `achieved_goal` and `desired_goal`, that takes its goal
    from `reset(options={"goal": ...})`, and that reports `info["is_success"]`.
    """

    name: str
    id: str | None
    kwargs: Arguments
    wrappers: list[Any]
    max_steps: EpisodeSteps | None
    task: str | None
    goals: Any
    tasks: dict[str, list[Any]]
    random_goals: Any = Field(default=None, exclude=True)

    packages: ClassVar[tuple[str, ...]] = ()
    """Distributions whose versions shape the simulation."""
    steps_per_second: ClassVar[float] = 10
    cell_size: ClassVar[float] = 1
    """Side of the squares in which visits are counted, in the units of `position`."""

    is_placeholder: ClassVar[bool] = False
    state_is_position: ClassVar[bool] = False

    def has_simulator(self) -> bool:
        return not self.is_placeholder

    def is_built_in(self) -> bool:
        return type(self).__module__.startswith("gr_runner.") and not self.wrappers

    def short_name(self) -> str:
        return self.name

    def motion_model(self) -> str | None:
        return None

    def occupancy_map(self) -> MapWorld | None:
        return None

    # The simulator

    def build_simulator(self, render: bool) -> gym.Env:
        raise NotImplementedError

    def make(self, render: bool = False) -> gym.Env:
        """The environment that episodes are recorded on."""
        refusal = f"env={self.name} cannot be built from env.id={self.id} and env.kwargs={self.kwargs}"
        simulator = functools.partial(self.build_simulator, render)
        return built_repeatably(lambda: assemble(simulator, self.kwargs, self.wrappers, refusal))

    def step_limit(self, env: gym.Env) -> int:
        return self.max_steps or DEFAULT_STEP_LIMIT

    def reset(self, env: gym.Env, goal: Goal, seed: int | None, random_start: bool = False) -> State:
        """Start an episode toward `goal`. Random starts are for training, and may be ignored."""
        return reset_with_options(env, seed, {"goal": goal, "random_start": random_start})[0]

    def is_success(self, info: dict[str, Any], reward: float, terminated: bool, total: float) -> bool | None:
        """Whether this step reached the goal; None where that has no meaning. `total` is the return so far."""
        return bool(info["is_success"])

    def has_whole_states(self) -> bool:
        """Whether states are whole numbers although their space is one of floats, so that a table can hold them."""
        return False

    def identity(self) -> Json:
        """All that an agent trained here depends on."""
        settings = self.model_dump(mode="json", exclude={"name", "task", "goals", "tasks"})
        return {"class": f"{type(self).__module__}.{type(self).__qualname__}", **settings}

    def recorded_packages(self) -> tuple[str, ...]:
        """The distributions whose versions a run records. Only `packages` enter cache keys."""
        return self.packages

    # Goals

    def check_goal(self, typed: Any) -> Goal:
        """The goal as a number or a tuple. Raise ValueError, saying why, if it is no goal here."""
        raise NotImplementedError

    def goal_pool(self) -> list[Goal]:
        """Goals that cover the whole goal space, whatever the task. Training draws on them."""
        raise NotImplementedError

    def goal_sampler(self) -> Callable[[np.random.Generator], Goal]:
        """A function from a random generator to a training goal."""
        pool = self.goal_pool()
        return lambda rng: pool[rng.integers(len(pool))]

    def draw_random_goals(self, count: int, rng: np.random.Generator) -> list[Goal]:
        """Distinct ones, for `env.random_goals`; fewer if there are no more."""
        pool = [goal for goal in self.goal_pool() if goal is not None]
        return [pool[index] for index in rng.permutation(len(pool))[:count]]

    def goal_vector(self, goal: Goal) -> np.ndarray:
        """The goal as the simulator shows it in `desired_goal`."""
        return np.asarray(goal, dtype=np.float64)

    def reached(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        """Success for each row of two (n, goal size) arrays."""
        return np.all(achieved == desired, axis=-1)

    def knows_goal_region(self) -> bool:
        """Whether `reached` can be called."""
        return True

    def goal_distance(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        """How far there is to go, for each row. Shaped training rewards use it."""
        return np.linalg.norm(achieved - desired, axis=-1)

    def with_goal(self, states: States, goal: Goal) -> States:
        """The states as an agent that is after `goal` would see them."""
        if not isinstance(states, dict):
            return states
        vector = self.goal_vector(goal)
        return {**states, "desired_goal": np.broadcast_to(vector, (count_states(states), *vector.shape))}

    def task_goals(self) -> list[Goal]:
        """The goals of this run: the user's own, or else the task's."""
        if self.goals is not None:
            return self.check_goals(self.goals, "env.goals")
        tasks = {name.lower(): goals for name, goals in self.tasks.items()}
        if not tasks:
            raise ConfigError(f"env={self.name} has no goals of its own. Give env.goals, or use rollout=free.")
        if str(self.task).lower() not in tasks:
            raise ConfigError(f"env.task={self.task} is not a task here. Choose from: {', '.join(self.tasks)}.")
        return self.check_goals(tasks[str(self.task).lower()], f"env.task={self.task}")

    def without_goals(self) -> Self:
        """As a recognizer may know it. The goals would be in the dataset's order."""
        return self.model_copy(update={"goals": None, "random_goals": None, "task": None, "tasks": {}})

    def check_goals(self, typed: object, key: str) -> list[Goal]:
        entries = read_goal_text(typed, key)
        if not isinstance(entries, list):
            entries = [entries]
        check_goal_count(len(entries), key)
        goals: dict[str, Goal] = {}
        for entry in entries:
            try:
                goal = self.check_goal(entry)
            except ValueError as error:
                raise ConfigError(f"{key}: the goal {shortened(json.dumps(entry, default=str))} {error}") from None
            if (identity := str(goal_identity(goal))) in goals:
                raise ConfigError(f"{key}: the goal {goal_json(goal)} is repeated. List each goal once.")
            goals[identity] = goal
        return list(goals.values())

    # Ways

    def way_geometry(self) -> Geometry:
        """How lengths are measured, in the units of `position`."""
        return Geometry(is_shortest=False)

    def way_points(self, states: States) -> np.ndarray:
        """(steps, 2 or more): the states as `way_geometry` takes them."""
        return self.position(states)

    def braking_action(self, state: State) -> Action | None:
        """For an agent that is sent elsewhere at speed, which it never met in training. None once it is slow enough."""
        return None

    # Tables of tracks, which are in the units of `position`

    def position_size(self) -> int | None:
        """How many coordinates a position has. None leaves that to the table of goals."""
        return None

    def states_at_positions(self, positions: np.ndarray) -> States:
        """States of which `position` gives these back."""
        return {"achieved_goal": positions}

    def goal_at_position(self, position: list[float]) -> Goal:
        """Undoes `goal_position`. Raise ValueError, as `check_goal` does."""
        return self.check_goal(position)

    def ground(self) -> Ground | None:
        """None where a track may lie anywhere."""
        return None

    # Observers and pictures

    def hidden_keys(self) -> tuple[str, ...]:
        """Entries of the observation that give the goal away."""
        return ("desired_goal",)

    def position(self, states: States) -> np.ndarray:
        """(steps, 2 or more) coordinates, in the units of `goal_position`."""
        if isinstance(states, dict) and "achieved_goal" in states:
            return state_matrix(states["achieved_goal"]).astype(np.float64)
        return state_matrix(states).astype(np.float64)

    def goal_position(self, goal: Goal) -> np.ndarray:
        return self.position({"achieved_goal": self.goal_vector(goal)[None]})[0]

    def plane(self, positions: np.ndarray) -> np.ndarray:
        """Positions as the two coordinates that figures show."""
        return positions[..., :2] if positions.shape[-1] > 1 else np.concatenate([positions, 0 * positions], -1)

    def figure_backdrop(self) -> Backdrop:
        """What lies under the paths."""
        return Backdrop()

    def draw_map(self, axes: "Axes") -> None:
        """Draw what lies under the paths with matplotlib. Figures call it if it is overridden, which is slower."""
        self.figure_backdrop().draw(axes)

    def contacts(self, env: gym.Env) -> dict[str, bool]:
        """What the agent touches now. Curiosity runs log how often."""
        return {}

    def frames(self, trajectory: Trajectory) -> Iterator[tuple[int, np.ndarray]]:
        """(step, RGB image) from the first state to the last, by replaying the recorded actions."""
        assert trajectory.actions is not None and trajectory.reset_seed is not None, "only recorded episodes replay"
        with self.make(render=True) as env, independent_episode(env, trajectory.reset_seed):
            observation = self.reset(env, trajectory.goal, trajectory.reset_seed)
            shown = set(self.shown_steps(trajectory))
            for step in range(len(trajectory) + 1):
                if step:
                    observation = env.step(trajectory.actions[step - 1])[0]
                if not same_state(observation, take_states(trajectory.states, step)):
                    raise RuntimeError(f"the simulator does not repeat the episode from its seed (step {step})")
                if step in shown:
                    yield step, np.asarray(env.render())

    def frame_stride(self) -> int:
        return max(1, int(self.steps_per_second // 25))

    def shown_steps(self, trajectory: Trajectory) -> list[int]:
        return [*range(0, len(trajectory), self.frame_stride()), len(trajectory)]


def import_simulator(module: str, env_name: str, extra: str) -> None:
    try:
        with console.silenced():
            importlib.import_module(module)
            repair_libraries()
    except ImportError:
        raise missing_extra(f"env={env_name}", extra) from None


def build_domain(component: Json, key: str) -> Domain:
    domain = build(component, key)
    if not isinstance(domain, Domain):
        raise ConfigError(f"{key}._target_={component['_target_']} must be a subclass of gr_runner.envs.domain.Domain.")
    return domain


def describe_domain(domain: Domain) -> Json:
    """What `build_domain` takes, without the goals."""
    target = f"{type(domain).__module__}.{type(domain).__qualname__}"
    return {"_target_": target, **domain.model_dump(mode="json", exclude={"tasks", "goals"})}


def refuse_id(domain: Domain) -> None:
    if domain.id is not None:
        raise ConfigError(f"env.id={domain.id} has no effect on env={domain.name}. Add env=gym to use that id.")


def goal_space(state: gym.Space, goal: gym.Space) -> gym.spaces.Dict:
    return gym.spaces.Dict({"observation": state, "achieved_goal": goal, "desired_goal": goal})
