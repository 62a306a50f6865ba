"""The episode loop. Datasets, videos, evaluation and recognizers all get their episodes from here."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar, cast

import gymnasium as gym
import numpy as np

from gr_runner import seeding
from gr_runner.envs.domain import Domain
from gr_runner.errors import UserError
from gr_runner.rollout.actor import Actor, Briefing, Decision
from gr_runner.rollout.noise import Noise, NoNoise
from gr_runner.types import (
    Action,
    Goal,
    State,
    States,
    Trajectory,
    canonical,
    goal_identity,
    goal_label,
    same_state,
    state_parts,
    take_states,
)

Value = TypeVar("Value", bound=State | Action)


@dataclass(frozen=True)
class EpisodeLoop:
    """Where and how episodes are played."""

    domain: Domain
    env: gym.Env
    noise: Noise
    seed: int
    deterministic: bool = False
    max_steps: int | None = None
    candidates: Sequence[Goal] = ()

    def attempt(self, actor: Actor, goal: Goal, number: int, attempt: int = 0) -> Trajectory:
        """One episode. Its random streams depend on the seed and these arguments alone."""
        env, is_success = self.env, self.domain.is_success
        name = (goal_identity(goal), number, attempt)
        reset_seed = seeding.derive(self.seed, "reset", *name)
        perturb = self.noise.start(env.action_space, seeding.stream(self.seed, "noise", *name))
        limit = self.max_steps or self.domain.step_limit(env)

        others = tuple(other for other in self._sorted_candidates if other != goal)
        actor_rng = seeding.stream(self.seed, "policy", *name)
        decide = actor.start(Briefing(self.domain, env.action_space, goal, others, actor_rng, self.deterministic))
        observation = self.domain.reset(env, goal, reset_seed)
        states, intended, executed, rewards, goals, total = [_copy(observation)], [], [], [], [], 0.0
        for step in range(limit):
            decision = decide(observation)
            if not isinstance(decision, Decision):
                decision = Decision(decision)
            action = perturb(step, decision.action, decision.scores)
            goals.append(goal if decision.goal is None else decision.goal)
            intended.append(decision.action)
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
            step_goals=None if set(goals) == {goal} else [*goals, goal],
        )

    @functools.cached_property
    def _sorted_candidates(self) -> list[Goal]:
        return canonical(self.candidates)

    def until_success(self, actor: Actor, goal: Goal, number: int, max_attempts: int) -> Trajectory:
        """The first attempt that succeeds, or else the last."""
        for attempt in range(max_attempts):
            trajectory = self.attempt(actor, goal, number, attempt)
            if trajectory.success:
                break
        return dataclasses.replace(trajectory, attempts=attempt + 1)

    def without_noise(self, actor: Actor, episode: Trajectory, earlier: Trajectory | None) -> Trajectory:
        """The actor's best actions from the start of `episode`. An `earlier` such one serves if it started there."""
        if earlier is not None and same_state(take_states(earlier.states, 0), take_states(episode.states, 0)):
            return earlier
        quiet = dataclasses.replace(self, noise=NoNoise(), deterministic=True)
        return quiet.attempt(actor, episode.goal, episode.number, episode.attempts - 1)


def _copy(value: Value) -> Value:
    """Some simulators write into the arrays that they were given, or that they returned before."""
    if isinstance(value, np.ndarray):
        return cast(Value, value.copy())
    if isinstance(value, dict):
        return cast(Value, {key: np.array(part) for key, part in value.items()})
    return value


def _stack(states: list[State], space: gym.Space) -> States:
    if isinstance(space, gym.spaces.Dict):
        rows = [state_parts(state) for state in states]
        return {key: np.array([row[key] for row in rows], part.dtype) for key, part in space.spaces.items()}
    return np.array(states, space.dtype)
