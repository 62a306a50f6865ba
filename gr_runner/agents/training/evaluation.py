"""Plays a learner's current policies during training, and sums up the episodes as points of the learning curve."""

import math
from collections.abc import Iterator
from typing import NamedTuple, cast

import gymnasium as gym
import numpy as np

from gr_runner.actors.episode import EpisodeLoop
from gr_runner.actors.noise import RandomOptimalism
from gr_runner.actors.protocol import PolicyActor
from gr_runner.agents.policy.translated import acting_in
from gr_runner.agents.spec import ModelSpec
from gr_runner.tools import seeding
from gr_runner.types import Policy

SUCCESS_RATE, MEAN_RETURN, MEAN_LENGTH = "eval/success_rate", "eval/mean_return", "eval/mean_length"


class EpisodeResult(NamedTuple):
    total_reward: float
    length: int
    success: bool | None


def play(
    spec: ModelSpec, env: gym.Env, policies: dict[str, Policy], seed: int, count: int
) -> dict[str, Iterator[EpisodeResult]]:
    """For each policy, `count` episodes that are played one by one as they are asked for.

    The goals and seeds are the training's own, and never those of a run's task or dataset.
    """
    settings = spec.learning.train.eval
    goals = sorted(spec.goals, key=str) if spec.goals else spec.domain.goal_pool()
    order = np.resize(seeding.stream(seed, "goals").permutation(len(goals)), count)
    noise = RandomOptimalism(warmup_steps=settings.warmup_steps, jitter=0)
    loop = EpisodeLoop(spec.domain, env, noise, seed, max_steps=settings.max_steps, within_training=True)

    def episodes(policy: Policy) -> Iterator[EpisodeResult]:
        actor = PolicyActor(acting_in(env, policies["eval"], policy))
        for number, index in enumerate(order):
            episode = loop.attempt(actor, goals[index], number)
            yield EpisodeResult(cast(float, episode.total_reward), len(episode), episode.success)

    return {prefix: episodes(policy) for prefix, policy in policies.items()}


def summarize(prefix: str, episodes: list[EpisodeResult]) -> dict[str, float]:
    """The mean return and length, and the success rate if the environment defines success."""
    returns, lengths, successes = zip(*episodes, strict=True)
    means = {"mean_return": np.mean(returns), "mean_length": np.mean(lengths)}
    if any(success is not None for success in successes):
        means["success_rate"] = np.mean([bool(success) for success in successes])
    return {f"{prefix}/{name}": float(mean) for name, mean in means.items() if np.isfinite(mean)}


def quality(scalars: dict[str, float]) -> tuple[float, float]:
    """Orders evaluations by success, and then by short episodes. A dense reward would favour an agent that lingers."""
    if SUCCESS_RATE in scalars:
        return scalars[SUCCESS_RATE], -scalars[MEAN_LENGTH]
    return 0.0, scalars.get(MEAN_RETURN, -math.inf)


def in_words(scalars: dict[str, float]) -> str:
    if SUCCESS_RATE in scalars:
        return f"success {scalars[SUCCESS_RATE]:.0%}, mean length {scalars[MEAN_LENGTH]:.0f}"
    return f"mean return {scalars.get(MEAN_RETURN, math.nan):.1f}"
