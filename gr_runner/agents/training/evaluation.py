"""Plays a learner's current policies during training, and sums up the episodes as points of the learning curve."""

import math

import gymnasium as gym
import numpy as np

from gr_runner.actors.episode import EpisodeLoop
from gr_runner.actors.noise import RandomOptimalism
from gr_runner.actors.protocol import PolicyActor
from gr_runner.agents.policy.agent import Agent
from gr_runner.agents.policy.translated import acting_in
from gr_runner.agents.spec import ModelSpec
from gr_runner.tools import seeding

SUCCESS_RATE, MEAN_RETURN, MEAN_LENGTH = "eval/success_rate", "eval/mean_return", "eval/mean_length"


def evaluate(spec: ModelSpec, env: gym.Env, policies: dict[str, Agent], step: int) -> dict[str, float]:
    """Each policy's mean return and episode length, and its success rate if the environment defines success.

    The goals and seeds are the training's own, and never those of a run's task or dataset.
    """
    settings, seed = spec.learning.train.eval, seeding.derive(spec.learning.train.seed, "evaluation", step)
    goals = sorted(spec.goals, key=str) if spec.goals else spec.domain.goal_pool()
    order = np.resize(seeding.stream(seed, "goals").permutation(len(goals)), settings.episodes)
    noise = RandomOptimalism(warmup_steps=settings.warmup_steps, jitter=0)
    loop = EpisodeLoop(spec.domain, env, noise, seed, max_steps=settings.max_steps, within_training=True)
    scalars = {}
    for prefix, policy in policies.items():
        actor = PolicyActor(acting_in(policy, env.observation_space, env.action_space))
        episodes = (loop.attempt(actor, goals[index], number) for number, index in enumerate(order))
        returns, lengths, successes = zip(*((one.total_reward, len(one), one.success) for one in episodes), strict=True)
        scalars[f"{prefix}/mean_return"] = float(np.mean(returns))
        scalars[f"{prefix}/mean_length"] = float(np.mean(lengths))
        if any(success is not None for success in successes):
            scalars[f"{prefix}/success_rate"] = float(np.mean([bool(success) for success in successes]))
    return scalars


def quality(scalars: dict[str, float]) -> tuple[float, float]:
    """Orders evaluations by success, and then by short episodes. A dense reward would favour an agent that lingers."""
    if SUCCESS_RATE in scalars:
        return scalars[SUCCESS_RATE], -scalars[MEAN_LENGTH]
    return 0.0, scalars.get(MEAN_RETURN, -math.inf)


def in_words(scalars: dict[str, float]) -> str:
    if SUCCESS_RATE in scalars:
        return f"success {scalars[SUCCESS_RATE]:.0%}, mean length {scalars[MEAN_LENGTH]:.0f}"
    return f"mean return {scalars.get(MEAN_RETURN, math.nan):.1f}"
