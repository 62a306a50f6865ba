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
from gr_runner.actors.noise import Noise, Perturbation
from gr_runner.actors.protocol import Actor, Briefing, DeadEndError, Decide, Decision
from gr_runner.envs.checks.values import ValueChecks, format_value
from gr_runner.envs.domain import Domain
from gr_runner.envs.simulators.randomness import independent_episode, seed_spaces
from gr_runner.envs.spaces import has_whole_numbers
from gr_runner.errors import UserError
from gr_runner.tools import seeding
from gr_runner.types import Action, Goal, State, States, Trajectory, canonical, goal_identity, goal_label

Value = TypeVar("Value", bound=State | Action)


@dataclass(frozen=True)
class EpisodeLoop:
    """Plays episodes in one simulator, with one kind of noise.

    Example:
        with domain.make() as env:
            loop = EpisodeLoop(domain, env, NoNoise(), seed=0)
            trajectory = loop.attempt(Planner(temperature=0), goal=(1, 9), number=0)
    """

    domain: Domain
    env: gym.Env
    noise: Noise
    seed: int
    deterministic: bool = False
    """Whether actors are asked for their best action instead of a sample."""
    max_steps: int | None = None
    """None means the domain's step limit."""
    candidates: Sequence[Goal] = ()
    """All goals of the run. An actor is told which others there are."""
    within_training: bool = False
    """True for a training's evaluations, which must not reseed the global generators or reset an Atari game's lives."""

    def attempt(self, actor: Actor, goal: Goal, number: int, attempt: int = 0) -> Trajectory:
        """Play episode `number` toward `goal` once. Its randomness depends only on the seed and these arguments."""
        stream_key = (goal_identity(goal), number, attempt)
        reset_seed = seeding.derive(self.seed, "reset", *stream_key)
        if self.within_training:
            seed_spaces(self.env, reset_seed)
        with contextlib.nullcontext() if self.within_training else independent_episode(self.env, reset_seed):
            space = self.domain.applicable_actions(self.env)
            perturb = self.noise.start(space, seeding.stream(self.seed, "noise", *stream_key))
            others = tuple(other for other in self._sorted_candidates if other != goal)
            actor_rng = seeding.stream(self.seed, "policy", *stream_key)
            executed: list[Action] = []
            decide = actor.start(Briefing(self.domain, space, goal, others, actor_rng, self.deterministic, executed))
            episode = self._play(decide, perturb, executed, goal, number, reset_seed)
        if not self.domain.wrappers or keeps_positions(self.env):
            refuse_false_success(episode, self.domain)
        return episode

    def until_success(
        self,
        actor: Actor,
        goal: Goal,
        number: int,
        max_attempts: int,
        on_attempt: Callable[[Trajectory], None] = lambda attempt: None,
    ) -> Trajectory:
        """Return the first attempt that succeeds, or else the last. `on_attempt` is shown every attempt."""
        for attempt in range(max_attempts):
            trajectory = self.attempt(actor, goal, number, attempt)
            on_attempt(trajectory)
            if trajectory.success:
                break
        return dataclasses.replace(trajectory, attempts=attempt + 1)

    def _play(
        self, decide: Decide, perturb: Perturbation, executed: list[Action], goal: Goal, number: int, reset_seed: int
    ) -> Trajectory:
        env, checks = self.env, self._checks
        limit = self.max_steps or self.domain.step_limit(env)
        # A network gives fractions even where actions are whole numbers. What is stored must be what was executed.
        rounds_actions = isinstance(env.action_space, gym.spaces.Box) and has_whole_numbers(env.action_space)
        observation = self.domain.reset(env, goal, reset_seed)
        checks.state(observation, 0)
        checks.goal(observation, goal)
        states, intended, rewards, step_goals = [_copy(observation)], [], [], []
        episode_return = 0.0
        try:
            for step in range(limit):
                decision = decide(observation)
                if not isinstance(decision, Decision):
                    decision = Decision(decision)
                chosen = decision.action
                if rounds_actions:
                    chosen = np.rint(chosen).astype(env.action_space.dtype)
                action = perturb(step, chosen, decision.scores)
                step_goals.append(goal if decision.goal is None else decision.goal)
                intended.append(chosen)
                executed.append(action)
                observation, reward, terminated, truncated, info = env.step(_copy(action))
                states.append(_copy(observation))
                rewards.append(reward := checks.reward(reward, step + 1))
                episode_return += reward
                success = self.domain.is_success(info, reward, terminated, episode_return)
                terminated = terminated or (bool(success) and goal is not None)
                if terminated or truncated:
                    break
        except DeadEndError:
            pass  # The episode ends here, as one that was cut off.
        except Exception as error:
            # A crash is often caused by an earlier NaN, or by a state outside its space. Report that cause instead.
            self._checked_arrays(states, executed, goal)
            if isinstance(error, RuntimeError):  # What torch raises for a category outside the space.
                checks.categories(states[-1], len(states) - 1)
            raise
        stacked, actions = self._checked_arrays(states, executed, goal)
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
            step_goals=None if set(step_goals) == {goal} else [*step_goals, goal],
            vocabulary=self.domain.vocabulary(),
        )

    def _checked_arrays(self, states: list[State], executed: list[Action], goal: Goal) -> tuple[States, np.ndarray]:
        """Stack and check the states and actions. Checking at each step would cost as much as a maze's step."""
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


def _copy(value: Value) -> Value:
    """Copy arrays, because some simulators overwrite those that they were given or returned before."""
    if isinstance(value, np.ndarray):
        return cast(Value, value.copy())
    if isinstance(value, dict):
        return cast(Value, {key: np.array(part) for key, part in value.items()})
    return value
