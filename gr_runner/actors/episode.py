"""The episode loop. Datasets, videos, evaluation and recognizers all get their episodes from here."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar, cast

import gymnasium as gym
import numpy as np

from gr_runner.actors.episode_checks import keeps_positions, refuse_false_success
from gr_runner.actors.noise import Noise, NoNoise, Perturbation
from gr_runner.actors.protocol import Actor, Briefing, Decide, Decision
from gr_runner.envs.checks.values import ValueChecks, format_value
from gr_runner.envs.domain import Domain
from gr_runner.envs.simulators.randomness import independent_episode, seed_spaces
from gr_runner.envs.spaces import has_whole_numbers
from gr_runner.errors import UserError
from gr_runner.tools import seeding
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
    within_training: bool = False
    """An evaluation goes on with the global generators, which its training seeds, and with an Atari game's lives."""

    def attempt(self, actor: Actor, goal: Goal, number: int, attempt: int = 0) -> Trajectory:
        """One episode. Its random streams depend on the seed and these arguments alone."""
        name = (goal_identity(goal), number, attempt)
        reset_seed = seeding.derive(self.seed, "reset", *name)
        if self.within_training:
            seed_spaces(self.env, reset_seed)
        with contextlib.nullcontext() if self.within_training else independent_episode(self.env, reset_seed):
            space = self.env.action_space
            perturb = self.noise.start(space, seeding.stream(self.seed, "noise", *name))
            others = tuple(other for other in self._sorted_candidates if other != goal)
            actor_rng = seeding.stream(self.seed, "policy", *name)
            executed: list[Action] = []
            decide = actor.start(Briefing(self.domain, space, goal, others, actor_rng, self.deterministic, executed))
            episode = self._play(decide, perturb, executed, goal, number, reset_seed)
        if not self.domain.wrappers or keeps_positions(self.env):
            refuse_false_success(episode, self.domain)
        return episode

    def _play(
        self, decide: Decide, perturb: Perturbation, executed: list[Action], goal: Goal, number: int, reset_seed: int
    ) -> Trajectory:
        env, is_success, checks = self.env, self.domain.is_success, self._checks
        limit = self.max_steps or self.domain.step_limit(env)
        # A network gives fractions even where actions are whole numbers. What is stored must be what was executed.
        rounds = isinstance(env.action_space, gym.spaces.Box) and has_whole_numbers(env.action_space)
        observation = self.domain.reset(env, goal, reset_seed)
        checks.state(observation, 0)
        checks.goal(observation, goal)
        states, intended, rewards, goals, total = [_copy(observation)], [], [], [], 0.0
        try:
            for step in range(limit):
                decision = decide(observation)
                if not isinstance(decision, Decision):
                    decision = Decision(decision)
                chosen = np.rint(decision.action).astype(env.action_space.dtype) if rounds else decision.action
                action = perturb(step, chosen, decision.scores)
                goals.append(goal if decision.goal is None else decision.goal)
                intended.append(chosen)
                executed.append(action)
                observation, reward, terminated, truncated, info = env.step(_copy(action))
                states.append(_copy(observation))
                rewards.append(reward := checks.reward(reward, step + 1))
                total += reward
                success = is_success(info, reward, terminated, total)
                terminated = terminated or (bool(success) and goal is not None)
                if terminated or truncated:
                    break
        except Exception as error:
            self._checked(states, executed, goal)  # An earlier bad value is the likely cause.
            if isinstance(error, RuntimeError):  # As torch raises for a category that it has no input for.
                checks.categories(states[-1], len(states) - 1)
            raise
        stacked, actions = self._checked(states, executed, goal)
        return Trajectory(
            states=stacked,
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

    def _checked(self, states: list[State], executed: list[Action], goal: Goal) -> tuple[States, np.ndarray]:
        """All at once, since a check at each step would cost as much as the step of a maze."""
        actions = np.array(executed, dtype=self.env.action_space.dtype)
        if (finite := np.isfinite(actions)).all():
            return self._checks.stacked(states), actions
        step = int(np.argwhere(~finite)[0, 0])
        self._checks.stacked(states[: step + 1])  # A NaN in the state leads to one in the action.
        raise UserError(
            f"The action at step {step} toward {goal_label(goal)} is {format_value(actions[step])}, although the "
            "state is finite. The agent's weights or the noise are broken. Use another model, or noise=none."
        )

    @functools.cached_property
    def _checks(self) -> ValueChecks:
        return ValueChecks(self.domain, self.env)

    @functools.cached_property
    def _sorted_candidates(self) -> list[Goal]:
        return canonical(self.candidates)

    def until_success(
        self,
        actor: Actor,
        goal: Goal,
        number: int,
        max_attempts: int,
        on_attempt: Callable[[Trajectory], None] = lambda attempt: None,
    ) -> Trajectory:
        """The first attempt that succeeds, or else the last."""
        for attempt in range(max_attempts):
            trajectory = self.attempt(actor, goal, number, attempt)
            on_attempt(trajectory)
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
