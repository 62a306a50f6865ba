"""Small environments, each careless or unusual in one way. `env.id=simulators:NAME-v0` chooses one."""

import random
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from gr_runner.envs.domain import Domain, goal_space, numbers

LIMIT = 12


def registered(cls):
    gym.register(f"{cls.__name__}-v0", cls, max_episode_steps=cls.limit)
    return cls


@registered
class Drift(gym.Env):
    """The state is (position, step). Each fault that an argument names appears at `step`."""

    limit = LIMIT
    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, fault=None, step=5, dtype="float32", size=2, continuous=False, picture=None, render_mode=None):
        self.fault, self.fault_step, self.picture = fault, step, picture
        self.observation_space = spaces.Box(-50, 50, (size,), np.dtype(dtype).type)
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(2)

    def begin(self, seed):
        return self.np_random.uniform(0.1, 0.9)

    def wind(self):
        return 0.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.position = 0, (options or {}).get("start", self.begin(seed))
        return self.observe(), {}

    def has(self, fault):
        return self.fault == fault and self.time == self.fault_step

    def observe(self):
        position = np.nan if self.has("nan_state") else 1e39 if self.has("huge_state") else self.position
        return np.array([1000 if self.has("far_state") else position, self.time])

    def step(self, action):
        self.time += 1
        self.position += 0.1 * float(np.sum(action)) + self.wind()
        if self.has("crash"):
            raise KeyError("no such move")
        rewards = {"nan_reward": np.nan, "inf_reward": -np.inf, "two_rewards": np.zeros(2), "huge_reward": 3e38}
        reward = next((value for fault, value in rewards.items() if self.has(fault)), -abs(self.position))
        return self.observe(), np.array([reward]) if self.fault == "reward_array" else reward, False, False, {}

    def render(self):
        frame = np.zeros((32, 32, 4))
        frame[..., 3] = 1
        frame[:16, :, 0] = self.picture != "blank"  # Red above, black below.
        in_bytes = (255 * frame).astype(np.uint8)
        return {"rgba": in_bytes, "floats": frame[..., :3], "grey": in_bytes[..., 0]}.get(self.picture, in_bytes)


@registered
class Endless(Drift):
    limit = None


@registered
class OwnLimit(Endless):
    def step(self, action):
        observation, reward, *_ = super().step(action)
        return observation, reward, False, self.time >= 7, {}


@registered
class Shaped(Drift):
    def __init__(self, cell):
        super().__init__()
        assert isinstance(cell, tuple), "a cell is a key"
        self.cell = cell


class Explodes(gym.Wrapper):
    """Makes a MuJoCo simulator unstable at the 30th step, which is after the walks of the check."""

    def step(self, action):
        data = self.unwrapped.data
        if round(data.time / self.unwrapped.dt) == 29:
            data.qvel[0] = np.inf
        return super().step(action)


class BrokenNoise:
    def start(self, space, rng):
        return lambda step, action, scores: action * np.nan if step == 3 else action


# The API


@registered
class Seedless(Drift):
    def reset(self):
        return super().reset()[0]


@registered
class BareReset(Drift):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0]


@registered
class FourValues(Drift):
    def step(self, action):
        return (*super().step(action)[:3], {})


@registered
class NoInfo(Drift):
    def step(self, action):
        return (*super().step(action)[:4], None)


@registered
class NoOptions(Drift):
    def reset(self, seed=None):
        return super().reset(seed=seed)


# Randomness


@registered
class GlobalDraws(Drift):
    def __init__(self, render_mode=None):
        super().__init__()
        self.slope = np.random.normal(0, 0.1)

    def begin(self, seed):
        return random.random()

    def wind(self):
        return self.slope + np.random.normal(0, 0.1)


@registered
class GlobalDie(gym.Env):
    limit = LIMIT
    observation_space, action_space = spaces.Discrete(6), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.random.randint(6), {}

    def step(self, action):
        return np.random.randint(6), random.random(), False, False, {}


@registered
class SeedsGlobalsOnce(Drift):
    def __init__(self):
        super().__init__()
        np.random.seed(42)

    def begin(self, seed):
        return np.random.random()


@registered
class SamplesSpaces(Drift):
    def begin(self, seed):
        return float(self.observation_space.sample()[0]) / 50

    def wind(self):
        return 0.01 * self.action_space.sample()


@registered
class Reseeds(Drift):
    """Without a seed, from entropy."""

    def begin(self, seed):
        self.generator = np.random.default_rng(seed)
        return 0.0

    def wind(self):
        return self.generator.normal(0, 0.1)


@registered
class Entropy(Drift):
    def wind(self):
        return np.random.default_rng().normal(0, 0.1)


@registered
class Remembers(Drift):
    episodes = 0

    def begin(self, seed):
        self.episodes += 1
        return self.episodes / 100


@registered
class Arcade(gym.Env):
    """Enough of an Atari game for SB3's wrapper: a life is lost every 40 frames, and the screen shows the frame."""

    limit = None
    observation_space, action_space = spaces.Box(0, 255, (40, 40, 3), np.uint8), spaces.Discrete(2)

    def __init__(self):
        self.ale = self

    def lives(self):
        return 5 - self.frame // 40

    def get_action_meanings(self):
        return ["NOOP", "LEFT"]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.frame = 0
        return np.zeros((40, 40, 3), np.uint8), {}

    def step(self, action):
        self.frame += 1
        return np.full((40, 40, 3), self.frame, np.uint8), 1.0, self.lives() == 0, False, {}


# Spaces

OBSERVATIONS = {
    "vector": spaces.Box(-1, 1, (2,)),
    "scalar": spaces.Box(-1, 1, ()),
    "die": spaces.Discrete(6, start=1),
    "board": spaces.MultiDiscrete([[3, 2], [2, 4]], start=[[-1, 0], [5, 0]]),
    "odd_keys": spaces.Dict(
        {"arm.x": spaces.Box(-1, 1, (2,)), "arm_x": spaces.Discrete(3, start=-1), "items": spaces.Box(-1, 1, ())}
    ),
    "paths": spaces.Dict({"位置": spaces.Box(-1, 1, (1,)), "arm/θ speed": spaces.Box(-1, 1, (1,))}),
    "nested": spaces.Dict({"arm": spaces.Dict({"x": spaces.Box(-1, 1, (2,)), "open": spaces.Discrete(2)})}),
    "dozen": spaces.Tuple([spaces.Discrete(1, start=index) for index in range(12)]),
    "icon": spaces.Dict({"icon": spaces.Box(0, 255, (8, 8, 3), np.uint8), "speed": spaces.Box(-1, 1, (1,))}),
    "caption": spaces.Dict({"caption": spaces.Text(5), "speed": spaces.Box(-1, 1, (1,))}),
    "text": spaces.Text(5),
}
ACTIONS = {
    "choice": (spaces.Discrete(3), 2),
    "shifted": (spaces.Discrete(3, start=-1), -1),
    "several": (spaces.MultiDiscrete([3, 2]), [2, 0]),
    "grid": (spaces.MultiDiscrete([[2, 3], [2, 2]], start=[[1, -1], [0, 7]]), [[2, -1], [0, 8]]),
    "bits": (spaces.MultiBinary(3), [1, 0, 1]),
    "bit_grid": (spaces.MultiBinary([2, 2]), [[1, 0], [0, 1]]),
    "matrix": (spaces.Box(np.float32([[-1, -1], [0, 0]]), np.float32([[1, 1], [2, 2]])), [[1, -1], [0, 2]]),
    "scalar": (spaces.Box(-1, 1, ()), 1),
    "whole": (spaces.Box(-2, 2, (2,), np.int64), [2, -2]),
    "unbounded": (spaces.Box(np.float32([-np.inf, 3]), np.float32([np.inf, np.inf])), [0, 4]),
    "pair": (spaces.Tuple([spaces.Discrete(2), spaces.Discrete(2)]), [1, 0]),
}
"""Each with the action that is rewarded most."""


@registered
class Spaces(gym.Env):
    """Random states. It insists on actions from its own space."""

    limit = 4

    def __init__(self, observation="vector", action="choice"):
        self.observation_space, (self.action_space, self.best) = OBSERVATIONS[observation], ACTIONS[action]
        self.takes_fractions = action == "whole"

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.takes_fractions or self.action_space.contains(action), action
        return self.observation_space.sample(), -float(np.abs(np.subtract(action, self.best)).sum()), False, False, {}


@registered
class LoadedDie(gym.Env):
    """Shows a 7 on its fifth throw."""

    limit = LIMIT
    observation_space, action_space = spaces.Discrete(6, start=1), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.throws = 0
        return 1, {}

    def step(self, action):
        self.throws += 1
        return 7 if self.throws == 5 else 1, 0.0, False, False, {}


class PairAsChoices(gym.ActionWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.action_space = spaces.MultiDiscrete([2, 2])

    def action(self, action):
        return tuple(action)


class TextLength(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.observation_space = spaces.Discrete(6)

    def observation(self, observation):
        return len(observation)


# Goals


@registered
class Line(gym.Env):
    """A walk along cells 0 to 9 toward a goal. `quirk` says what is unusual."""

    limit = LIMIT

    def __init__(self, quirk=None, action="shifted"):
        self.quirk, cell = quirk, spaces.Box(0, 9, (1,), np.int64)
        self.observation_space = goal_space(spaces.Box(-9, 9, (1,), np.int64), cell)
        if quirk in ("compass", "noisy_compass", "strict_compass", "late_compass"):
            self.observation_space["compass"] = spaces.Box(-10, 10, (1,), np.float64)
        self.action_space = {"matrix": spaces.Box(-1, 1, (2, 2))}.get(action, ACTIONS[action][0])
        self.still = {"several": 1}.get(action, 0)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.own_goal, given = np.array([self.np_random.integers(6, 8)]), (options or {}).get("goal")
        self.goal = self.own_goal if given is None or self.quirk == "deaf" else np.array(given)
        if self.quirk == "mirrored":
            self.goal = 9 - self.goal
        self.cell, self.steps = 4, 0
        if self.quirk == "starts_elsewhere":
            self.cell = self.np_random.choice([cell for cell in range(10) if cell != self.goal[0]])
        return self.observe(), {}

    def observe(self):
        cell = np.array([self.cell])
        state = {"observation": cell, "achieved_goal": cell, "desired_goal": self.goal}
        noise = np.random.default_rng().normal(0, 0.05) if self.quirk == "noisy_compass" else 0.0
        is_shown = self.quirk != "late_compass" or self.steps > 7
        compass = {"compass": (self.goal - cell + noise) * is_shown}
        return state | compass if "compass" in self.observation_space.spaces else state

    def step(self, action):
        assert self.action_space.contains(action), action
        move, self.steps = np.sign(np.ravel(action)[0] - self.still), self.steps + 1
        if self.quirk == "strict_compass" and move != np.sign(self.goal[0] - self.cell):
            raise ValueError("that move leads no nearer")
        if self.quirk != "late_compass" or self.steps > 7:
            self.cell = int(np.clip(self.cell + move, 0, 9))
        if self.quirk == "forgets":
            self.goal = self.own_goal
        success = self.cell == (self.own_goal if self.quirk == "two_faced" else self.goal)[0]
        return self.observe(), float(success), bool(success), False, {"is_success": bool(success)}

    def compute_reward(self, achieved, desired, info):
        return -np.linalg.norm(achieved - desired, axis=None if self.quirk == "one_reward" else -1)


class LineDomain(Domain):
    def build_simulator(self, render):
        return Line(**self.kwargs)

    def check_goal(self, typed: Any):
        return numbers(typed, 1, "[[1]]", whole=True)

    def goal_pool(self):
        return [(cell,) for cell in range(10) if cell != 4]

    def reached(self, achieved, desired):
        return (achieved == desired).all(axis=-1)


class MirroredLineDomain(LineDomain):
    def goal_vector(self, goal):
        return 9 - np.asarray(goal)


class BlindLineDomain(LineDomain):
    def hidden_keys(self):
        return ("desired_goal", "compass")


class OptionlessDomain(LineDomain):
    def build_simulator(self, render):
        return NoOptions()


class Walker:
    """An actor for Line, which heads for the goal that it is shown."""

    def start(self, briefing):
        space = briefing.action_space

        def decide(state):
            action = np.zeros(space.shape)
            action.flat[0] = np.sign(state["desired_goal"][0] - state["achieved_goal"][0])
            action.flat[0] += isinstance(space, spaces.MultiDiscrete)
            return action

        return decide
