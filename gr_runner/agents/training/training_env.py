"""The environment as an agent trains on it: drawn goals, random starts, held actions and a training reward."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from gr_runner.agents.policy import network_spaces
from gr_runner.agents.spec import ModelSpec
from gr_runner.config.schema import TrainSettings
from gr_runner.envs.checks.playing import needs_every_seed
from gr_runner.envs.checks.values import ValueChecks
from gr_runner.envs.domain import Domain
from gr_runner.envs.simulators.randomness import seed_globals, seed_spaces
from gr_runner.envs.spaces import blank_states, parts_of
from gr_runner.errors import UserError
from gr_runner.types import Action, Goal, State, state_parts, take_states

Step = tuple[State, float, bool, bool, dict[str, Any]]


def goal_reward(domain: Domain, train: TrainSettings, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
    """The reward for each row of goals, under `train.reward` of `sparse`, `success` or `distance`."""
    reached = domain.reached(achieved, desired)
    if train.reward == "sparse":
        return reached - np.float32(1)
    if train.reward == "success":
        return np.asarray(reached, np.float32)
    return np.where(reached, 0, -domain.goal_distance(achieved, desired)).astype(np.float32)


def _goal_sampler(spec: ModelSpec) -> Callable[[np.random.Generator], Goal]:
    if not spec.goals:
        return spec.domain.goal_sampler()
    goals = sorted(spec.goals, key=str)
    return lambda rng: goals[rng.integers(len(goals))]


class TrainingEnv(gym.Wrapper):
    """Translates unusual spaces into those that SB3 takes (see `network_spaces`). A Q-table gets the raw states."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec.domain.make())
        self._domain, self._train = spec.domain, spec.learning.train
        self.step_limit = spec.episode_steps(self.env)
        self._reports_contacts = spec.learning.curiosity.name != "none"
        # If the agent is rewarded only for exploring, ending its episode at the goal would punish it for going there.
        self._ends_at_goal = not self._reports_contacts or spec.learning.curiosity.task_weight != 0
        self._draw_goal = _goal_sampler(spec)
        self._rng = np.random.default_rng(0)
        self._checks = ValueChecks(spec.domain, self.env, " of a training episode")

        self._feeds_network = not spec.is_tabular
        plain_actions = network_spaces.plain_action_space(self.env.action_space)
        self._translates_actions = plain_actions is not self.env.action_space
        if self._translates_actions:
            self.action_space = plain_actions
        self._plain_state: network_spaces.StateTranslation | None = None
        own = self.env.observation_space
        kept_keys = parts_of(own) if spec.has_own_extractor else ()  # The user's extractor may need their names.
        if self._feeds_network and (plain := network_spaces.plain_observation_space(own, kept_keys)) is not own:
            self.observation_space, self._plain_state = plain, network_spaces.StateTranslation(own, plain)

        self._is_in_worker = self._feeds_network and self._train.vec_env == "subprocess"
        self.fault: UserError | None = None
        """In a worker process, the first error. Raising it would end the worker, so the learner fetches it instead."""
        self._blank = take_states(blank_states(self.observation_space), 0)
        self._seed_source = np.random.default_rng(0)
        self._needs_every_seed = False
        with self._fault_kept():
            goal, random_start = self._draw_goal(np.random.default_rng(0)), self._train.random_starts > 0
            self._needs_every_seed = needs_every_seed(spec.domain, self.env, goal, random_start)

    @contextlib.contextmanager
    def _fault_kept(self) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            if not self._is_in_worker:
                raise
            self.fault = self.fault or error

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[State, dict[str, Any]]:
        with self._fault_kept():
            return self._reset(seed), {}
        return self._blank, {}

    def step(self, action: Action) -> Step:
        if not self._is_in_worker:
            return self._step(action)
        if self.fault is None:
            with self._fault_kept():
                return self._step(action)
        return self._blank, 0.0, False, True, {}

    def _reset(self, seed: int | None) -> State:
        if seed is not None:
            self._seed_streams(seed)
        elif self._needs_every_seed:
            seed = int(self._seed_source.integers(2**31))
        self._goal = self._draw_goal(self._rng)
        random_start = self._rng.random() < self._train.random_starts
        observation = self._domain.reset(self.env, self._goal, seed, random_start)
        self._steps, self._simulator_steps, self._total = 0, 0, 0.0
        seen = self._as_seen(observation, is_final=False)
        self._checks.goal(observation, self._goal)
        self._distance = self._distance_of(state_parts(observation)) if self._train.reward == "progress" else 0.0
        return seen

    def _seed_streams(self, seed: int) -> None:
        self._rng, self._seed_source = np.random.default_rng([seed, 1]), np.random.default_rng([seed, 3])
        # In the main process, SB3 seeds the global generators and the action space, and they must be left to it.
        shared_with_sb3 = self._feeds_network and not self._is_in_worker
        seed_spaces(self.env, seed, actions_too=self._translates_actions or not shared_with_sb3)
        if not shared_with_sb3:
            seed_globals(self.env, seed)

    def _as_seen(self, observation: State, is_final: bool) -> State:
        """Checks an observation, and translates it for the agent."""
        self._checks.state(observation, self._simulator_steps)
        if self._feeds_network and not is_final:
            self._checks.categories(observation, self._simulator_steps)
        return observation if self._plain_state is None else self._plain_state(observation)

    def _step(self, action: Action) -> Step:
        train, total_before = self._train, self._total
        if self._translates_actions:
            action = network_spaces.own_action(self.env.action_space, action)
        for _ in range(train.action_repeat):
            observation, given_reward, terminated, truncated, info = self.env.step(action)
            self._simulator_steps += 1
            own_reward = self._checks.reward(given_reward, self._simulator_steps)
            self._total += own_reward
            success = self._domain.is_success(info, own_reward, terminated, self._total)
            if success and self._goal is not None:
                terminated = self._ends_at_goal
            if terminated or truncated:
                break
        seen = self._as_seen(observation, is_final=terminated)
        self._steps += 1
        if terminated and not success and train.failure_reward is not None:
            reward = train.failure_reward
        elif train.reward == "simulator":
            reward = self._total - total_before
        elif train.reward == "progress":
            distance = self._distance_of(observation)
            reward = self._distance - distance + (1 if success else 0)
            self._distance = distance
        else:
            reward = float(goal_reward(self._domain, train, *_goal_rows(observation))[0])
        info = dict(info) if success is None else {**info, "is_success": success}
        if self._reports_contacts:
            info["contacts"] = self._domain.contacts(self.env)
        return seen, reward, terminated, truncated or self._steps >= self.step_limit, info

    def _distance_of(self, observation: dict[str, np.ndarray]) -> float:
        return float(self._domain.goal_distance(*_goal_rows(observation))[0])


def _goal_rows(observation: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    achieved, desired = np.asarray(observation["achieved_goal"]), np.asarray(observation["desired_goal"])
    return achieved.reshape(1, -1), desired.reshape(1, -1)
