"""The episode loop. Datasets, videos, evaluation and recognizers all get their episodes from here."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from gr_runner import seeding
from gr_runner.envs.domain import Domain
from gr_runner.errors import UserError
from gr_runner.rollout.noise import Noise, NoNoise
from gr_runner.types import Goal, Policy, States, Trajectory, goal_identity, goal_label, same_state, take_states


@dataclass(frozen=True)
class EpisodeLoop:
    """Where and how episodes are played."""

    domain: Domain
    env: gym.Env
    noise: Noise
    seed: int
    deterministic: bool = False
    max_steps: int | None = None

    def attempt(self, policy: Policy, goal: Goal, number: int, attempt: int = 0) -> Trajectory:
        """One episode. Its random streams depend on the seed and these arguments alone."""
        env, is_success = self.env, self.domain.is_success
        name = (goal_identity(goal), number, attempt)
        reset_seed = seeding.derive(self.seed, "reset", *name)
        policy_rng = None if self.deterministic else seeding.stream(self.seed, "policy", *name)
        perturb = self.noise.start(env.action_space, seeding.stream(self.seed, "noise", *name))
        limit = self.max_steps or self.domain.step_limit(env)

        policy.reset()
        observation = self.domain.reset(env, goal, reset_seed)
        states, intended, executed, rewards, total = [_copy(observation)], [], [], [], 0.0
        for step in range(limit):
            policy_action, scores = policy.decide(observation, policy_rng)
            action = perturb(step, policy_action, scores)
            intended.append(policy_action)
            executed.append(action)
            observation, reward, terminated, truncated, info = env.step(_copy(action))
            states.append(_copy(observation))
            rewards.append(reward := float(reward))
            total += reward
            success = is_success(info, reward, terminated, total)
            terminated = terminated or (bool(success) and goal is not None)
            if terminated or truncated:
                break

        actions = np.array(executed, dtype=env.action_space.dtype)
        if not np.isfinite(actions).all():
            raise UserError(
                f"The agent gave a NaN or infinite action toward {goal_label(goal)}: its training diverged. "
                "Lower algorithm.params.learning_rate, or set train.normalize.observations=true."
            )
        return Trajectory(
            states=_stack(states, env.observation_space),
            policy_actions=np.array(intended, dtype=actions.dtype),
            actions=actions,
            rewards=np.array(rewards),
            terminated=bool(terminated),
            truncated=bool(truncated or not terminated),
            success=success,
            goal=goal,
            reset_seed=reset_seed,
            number=number,
        )

    def until_success(self, policy: Policy, goal: Goal, number: int, max_attempts: int) -> Trajectory:
        """The first attempt that succeeds, or else the last."""
        for attempt in range(max_attempts):
            trajectory = self.attempt(policy, goal, number, attempt)
            if trajectory.success:
                break
        return dataclasses.replace(trajectory, attempts=attempt + 1)

    def without_noise(self, policy: Policy, episode: Trajectory, earlier: Trajectory | None) -> Trajectory:
        """The policy's mode from the start of `episode`. An `earlier` such episode serves if it started there too."""
        if earlier is not None and same_state(take_states(earlier.states, 0), take_states(episode.states, 0)):
            return earlier
        quiet = dataclasses.replace(self, noise=NoNoise(), deterministic=True)
        return quiet.attempt(policy, episode.goal, episode.number, episode.attempts - 1)


def _copy(value: Any) -> Any:
    """Some simulators write into the arrays that they were given, or that they returned before."""
    if isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, dict):
        return {key: np.array(part) for key, part in value.items()}
    return value


def _stack(states: list[Any], space: gym.Space) -> States:
    if isinstance(space, gym.spaces.Dict):
        return {key: np.array([state[key] for state in states], part.dtype) for key, part in space.spaces.items()}
    return np.array(states, space.dtype)
