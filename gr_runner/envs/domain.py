"""What a run needs to know about an environment. Subclass `Domain` to add one."""

import functools
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Self

import gymnasium as gym
import numpy as np
from pydantic import Field

from gr_runner.config.base import EpisodeSteps, Settings, build
from gr_runner.config.goal_limit import check_goal_count
from gr_runner.config.tuples import Arguments
from gr_runner.envs.building import assemble
from gr_runner.envs.capabilities import Drawing, Motion, Positions
from gr_runner.envs.goals import numbers as numbers  # Users' domains import it from here.
from gr_runner.envs.goals import read_goal_text
from gr_runner.envs.simulators.randomness import built_repeatably, independent_episode
from gr_runner.errors import ConfigError, shortened
from gr_runner.types import (
    Goal,
    Json,
    State,
    States,
    Trajectory,
    Vocabulary,
    count_states,
    goal_identity,
    goal_json,
    same_state,
    take_states,
)

DEFAULT_STEP_LIMIT = 10_000
"""For an environment that declares no limit, and so might never end an episode."""


class Domain(Settings, Positions, Motion, Drawing):
    """An environment and its goals. The fields of a subclass are its keys under `env`.

    A subclass defines `build_simulator`, `check_goal` and `goal_pool`. The defaults of the other methods suit a
    simulator whose observations hold `achieved_goal` and `desired_goal`, that takes its goal from
    `reset(options={"goal": ...})`, and that reports `info["is_success"]`. The optional methods for positions, motion
    and drawing are in `gr_runner.envs.capabilities`.

    Example:
        class Puck(Domain):
            radius: float  # The key env.radius.

            def build_simulator(self, render):
                return PuckSimulator(self.radius)

            def check_goal(self, typed):
                return numbers(typed, 2, "[[0.8,0.8]]")

            def goal_pool(self):
                return [(x, y) for x in (-0.8, 0.8) for y in (-0.8, 0.8)]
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
    """How many goals to draw. It is left out of dumps, since datasets and cache keys hold the drawn goals."""

    packages: ClassVar[tuple[str, ...]] = ()
    """The distributions whose versions shape the simulation. They enter the cache keys of models."""
    is_placeholder: ClassVar[bool] = False
    """Whether no environment was named at all, as for episodes that were made elsewhere."""

    # The simulator

    def build_simulator(self, render: bool) -> gym.Env:
        """Return the Gymnasium environment, without `env.wrappers`. If `render` is set, it must render RGB arrays."""
        raise NotImplementedError

    def make(self, render: bool = False) -> gym.Env:
        """Return a new environment to play in: the simulator inside the user's wrappers."""
        refusal = f"env={self.name} cannot be built from env.id={self.id} and env.kwargs={self.kwargs}"
        simulator = functools.partial(self.build_simulator, render)
        return built_repeatably(lambda: assemble(simulator, self.kwargs, self.wrappers, refusal))

    def has_simulator(self) -> bool:
        """Whether `make` can be called."""
        return not self.is_placeholder

    def is_built_in(self) -> bool:
        """Whether the simulator is gr_runner's own and has no wrappers, so that its states and actions are known."""
        return type(self).__module__.startswith("gr_runner.") and not self.wrappers

    def step_limit(self, env: gym.Env) -> int:
        """The number of steps after which an episode is cut off."""
        return self.max_steps or DEFAULT_STEP_LIMIT

    def reset(self, env: gym.Env, goal: Goal, seed: int | None, random_start: bool = False) -> State:
        """Start an episode toward `goal`, and return its first state.

        Training may ask for a `random_start`, which a simulator is free to ignore.
        """
        return env.reset(seed=seed, options={"goal": goal, "random_start": random_start})[0]

    def is_success(self, info: dict[str, Any], reward: float, terminated: bool, total: float) -> bool | None:
        """Whether this step reached the goal; None where that has no meaning. `total` is the return so far."""
        return bool(info["is_success"])

    def hidden_keys(self) -> tuple[str, ...]:
        """The entries of an observation that give the goal away, and that no observer may see."""
        return ("desired_goal",)

    def how_to_hide(self, entries: Sequence[str]) -> str:
        """For a message about a leak: what adds these entries to `hidden_keys`."""
        return f"return it from {type(self).__name__}.hidden_keys"

    def vocabulary(self) -> Vocabulary | None:
        """The name of each of the simulator's discrete actions. None if they have no names."""
        return None

    def canonical_action(self, name: str) -> str:
        """An action's name as the user typed it, in the spelling of `vocabulary`."""
        return name

    def frames(self, trajectory: Trajectory) -> Iterator[tuple[int, np.ndarray]]:
        """Yield (step, image) for a video of the episode. The default replays its actions and renders the simulator."""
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

    def identity(self) -> Json:
        """The settings that an agent trained here depends on. They enter the cache keys of models."""
        settings = self.model_dump(mode="json", exclude={"name", "task", "goals", "tasks"})
        return {"class": f"{type(self).__module__}.{type(self).__qualname__}", **settings}

    def recorded_packages(self) -> tuple[str, ...]:
        """The distributions whose versions a run records."""
        return self.packages

    # One goal

    def check_goal(self, typed: Any) -> Goal:
        """Return the typed goal as a number or a tuple, or raise ValueError.

        The error's text continues the words "the goal [1, 2]", as in "lies off the table."
        """
        raise NotImplementedError

    def goal_vector(self, goal: Goal) -> np.ndarray:
        """The goal as the simulator shows it in `desired_goal`."""
        return np.asarray(goal, dtype=np.float64)

    def goal_position(self, goal: Goal) -> np.ndarray:
        """The goal in the coordinates of `position`."""
        return self.position({"achieved_goal": self.goal_vector(goal)[None]})[0]

    def goal_at_position(self, position: list[float]) -> Goal:
        """The inverse of `goal_position`, for a table of goals. It raises ValueError as `check_goal` does."""
        return self.check_goal(position)

    def reached(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        """Success for each row of two (n, goal size) arrays. Hindsight replay uses it."""
        return np.all(achieved == desired, axis=-1)

    def knows_goal_region(self) -> bool:
        """Whether `reached` can be called. It cannot if the user has not said how near to a goal is near enough."""
        return True

    def goal_distance(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        """How far there is to go, for each row of two (n, goal size) arrays. Shaped training rewards use it."""
        return np.linalg.norm(achieved - desired, axis=-1)

    def with_goal(self, states: States, goal: Goal) -> States:
        """The states as an agent that pursues `goal` would see them."""
        if not isinstance(states, dict):
            return states
        vector = self.goal_vector(goal)
        return {**states, "desired_goal": np.broadcast_to(vector, (count_states(states), *vector.shape))}

    # Sets of goals

    def goal_pool(self) -> list[Goal]:
        """Goals that cover the whole goal space, whatever the task. Training and evaluation draw on them."""
        raise NotImplementedError

    def goal_sampler(self) -> Callable[[np.random.Generator], Goal]:
        """A function from a random generator to a training goal."""
        pool = self.goal_pool()
        return lambda rng: pool[rng.integers(len(pool))]

    def draw_random_goals(self, count: int, rng: np.random.Generator) -> list[Goal]:
        """Distinct goals for `env.random_goals`; fewer than `count` if there are no more."""
        pool = [goal for goal in self.goal_pool() if goal is not None]
        return [pool[index] for index in rng.permutation(len(pool))[:count]]

    def task_goals(self) -> list[Goal]:
        """The goals of this run: those in `env.goals`, or else those of `env.task`."""
        if self.goals is not None:
            return self.check_goals(self.goals, "env.goals")
        tasks = {name.lower(): goals for name, goals in self.tasks.items()}
        if not tasks:
            raise ConfigError(f"env={self.name} has no goals of its own. Give env.goals, or use rollout=free.")
        if str(self.task).lower() not in tasks:
            raise ConfigError(f"env.task={self.task} is not a task here. Choose from: {', '.join(self.tasks)}.")
        return self.check_goals(tasks[str(self.task).lower()], f"env.task={self.task}")

    def check_goals(self, typed: object, key: str) -> list[Goal]:
        """Return the goals that were typed for the config key `key`, or raise a ConfigError that names it."""
        entries = read_goal_text(typed, key)
        return self.distinct_goals(entries if isinstance(entries, list) else [entries], key)

    def distinct_goals(self, entries: list[Any], key: str) -> list[Goal]:
        """Like `check_goals`, for a list that has exactly one entry for each goal."""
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

    def without_goals(self) -> Self:
        """The copy that a recognizer gets. It lacks the goals, since their order is that of the dataset's episodes."""
        return self.model_copy(update={"goals": None, "random_goals": None, "task": None, "tasks": {}})


def goal_space(state: gym.Space, goal: gym.Space) -> gym.spaces.Dict:
    """The usual observation space of a simulator with goals: `observation`, `achieved_goal` and `desired_goal`."""
    return gym.spaces.Dict({"observation": state, "achieved_goal": goal, "desired_goal": goal})


def build_domain(component: Json, key: str) -> Domain:
    """Build the domain that the config holds under `key`."""
    domain = build(component, key)
    if not isinstance(domain, Domain):
        raise ConfigError(f"{key}._target_={component['_target_']} must be a subclass of gr_runner.envs.domain.Domain.")
    return domain


def describe_domain(domain: Domain) -> Json:
    """The config from which `build_domain` makes this domain again, but for `goals` and `tasks`."""
    target = f"{type(domain).__module__}.{type(domain).__qualname__}"
    return {"_target_": target, **domain.model_dump(mode="json", exclude={"tasks", "goals"})}


def refuse_id(domain: Domain) -> None:
    """For a domain that builds its own simulator, and so would ignore `env.id`."""
    if domain.id is not None:
        raise ConfigError(f"env.id={domain.id} has no effect on env={domain.name}. Add env=gym to use that id.")
