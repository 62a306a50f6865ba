"""Whole training steps (act, simulate, store, sample, update) against stock SB3 and SBX."""

import contextlib
import itertools
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import sb3_contrib
import stable_baselines3 as sb3
import torch
from common import Row, in_turns, plan, speed_row
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from gr_runner.agents.training.distributed import World
from gr_runner.agents.training.sb3_learner import Sb3Learner
from gr_runner.config.composing.overrides import hydra_literal
from gr_runner.tools import console

WARM_UP, BATCH, EPISODE = 400, 256, 300
PPO_STEPS = 2048  # One rollout of SB3's default length.
STOCK = {"sac": sb3.SAC, "td3": sb3.TD3, "ddpg": sb3.DDPG, "tqc": sb3_contrib.TQC}


def stock_maze(root: Path) -> gym.Env:
    """gymnasium-robotics' own PointMaze, on the default layout."""
    with console.silenced():
        import gymnasium_robotics  # noqa: F401
    walls = [[int(mark == "#") for mark in row] for row in plan(root).domain.layout]
    return gym.make("PointMaze_UMaze-v3", maze_map=walls, continuing_task=False, max_episode_steps=EPISODE)


def _settings(width: int) -> dict[str, Any]:
    network = {"net_arch": [width, width]}
    return {"learning_starts": WARM_UP, "batch_size": BATCH, "buffer_size": 20_000, "policy_kwargs": network}


def stock_steps(root: Path, algorithm: Any, width: int, steps: int) -> Callable[[], object]:
    env = VecNormalize(DummyVecEnv([lambda: stock_maze(root)]), norm_reward=False)
    model = algorithm("MultiInputPolicy", env, replay_buffer_class=sb3.HerReplayBuffer, seed=0, **_settings(width))
    model.learn(WARM_UP + 20)
    return lambda: model.learn(steps, reset_num_timesteps=False)


def our_steps(root: Path, algorithm: str, width: int, steps: int) -> Callable[[], object]:
    params = hydra_literal(_settings(width))
    settings = [
        "train.action_repeat=1",
        "train.n_envs=1",
        f"train.episode_steps={EPISODE}",
        "train.her.end_at_goal=false",
    ]
    spec = plan(root, f"algorithm={algorithm}", "recipe=null", f"algorithm.params={params}", *settings).all_specs()[0]
    learner = Sb3Learner(spec, World(), EPISODE, None)
    learner.learn(WARM_UP + 20, 10**9, lambda: True, lambda: None)
    return lambda: learner.model.learn(steps, reset_num_timesteps=False)


def product_seconds(width: int) -> float:
    """The matrix products of one SAC update, and nothing else."""
    rng, products = np.random.default_rng(0), []

    def add(networks: int, sizes: list[int], weight_gradients: int, input_gradients: int, forwards: int) -> None:
        for depth, (inputs, outputs) in enumerate(itertools.pairwise(sizes)):
            shapes = [((outputs, inputs), (inputs, BATCH))] * forwards + [
                ((outputs, BATCH), (BATCH, inputs))
            ] * weight_gradients
            shapes += [((inputs, outputs), (outputs, BATCH))] * (input_gradients if depth and outputs > 1 else 0)
            for left, right in shapes:
                operands = [rng.random((networks, *shape), np.float32) for shape in (left, right, (left[0], right[1]))]
                products.append(operands)

    add(1, [8, width, width, 4], weight_gradients=1, input_gradients=1, forwards=2)
    add(2, [10, width, width, 1], weight_gradients=1, input_gradients=2, forwards=3)
    return in_turns(lambda: [np.matmul(*operands) for operands in products * 50])[0] / 50


def step_rates(root: Path) -> Iterator[Row]:
    torch.set_flush_denormal(True)  # As in a real training; the baselines get it too.
    cases = [
        ("sac", 64, 3),
        ("td3", 64, 2),
        ("ddpg", 64, 2),
        ("tqc", 64, 2),
        ("sac", 256, 1.3),
        ("sac", 16, 1),
        ("sac", 1024, 1),
    ]
    for algorithm, width, target in cases:
        steps = 150 if width <= 64 else 10_000 // width
        stock, ours = in_turns(
            stock_steps(root, STOCK[algorithm], width, steps), our_steps(root, algorithm, width, steps)
        )
        yield speed_row(
            f"{algorithm.upper()} + HER step, [{width},{width}], against SB3", stock / steps, ours / steps, target
        )
        if algorithm == "sac" and width in (64, 256):
            floor = product_seconds(width)
            yield Row(
                "  its matrix products alone",
                f"{floor * 1e3:.2f} ms",
                "",
                f"{floor * steps / ours:.0%} of our step",
                "",
                None,
            )
    torch.set_flush_denormal(False)


def _ppo_learner(root: Path, *overrides: str) -> Callable[[], object]:
    spec = plan(root, "algorithm=ppo", *overrides).all_specs()[0]
    with spec.domain.make() as env:
        learner = Sb3Learner(spec, World(), spec.episode_steps(env), None)
    learner.learn(PPO_STEPS, 10**9, lambda: True, lambda: None)
    return lambda: learner.model.learn(PPO_STEPS, reset_num_timesteps=False)


def _stock_ppo(policy: str, env: Any) -> Callable[[], object]:
    model = sb3.PPO(policy, env, seed=0).learn(PPO_STEPS)
    return lambda: model.learn(PPO_STEPS, reset_num_timesteps=False)


def ppo_steps(root: Path) -> Iterator[Row]:
    """With SB3's default settings, and with the maze's recipe, where both sides have our simulator."""
    torch.set_flush_denormal(True)
    maze = VecNormalize(DummyVecEnv([lambda: stock_maze(root)]), norm_reward=False)
    as_stock = ["recipe=null", "train.action_repeat=1", f"train.episode_steps={EPISODE}", "train.reward=simulator"]
    cases = {
        "CartPole, against SB3": (_stock_ppo("MlpPolicy", "CartPole-v1"), ["env=gym", "env.id=CartPole-v1"]),
        "maze, against SB3": (_stock_ppo("MultiInputPolicy", maze), as_stock),
        "the maze's recipe, against train.fast_ppo=false": (_ppo_learner(root, "train.fast_ppo=false"), []),
    }
    for name, (baseline, overrides) in cases.items():
        stock, ours = in_turns(baseline, _ppo_learner(root, *overrides))
        target = 2.5 if overrides else None
        yield speed_row(f"PPO step, [64,64], {name}", stock / PPO_STEPS, ours / PPO_STEPS, target, "µs")
    torch.set_flush_denormal(False)


@contextlib.contextmanager
def one_core() -> Iterator[None]:
    """JAX has no dependable setting for one thread, so where possible the process is held to one core."""
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    if cores:
        os.sched_setaffinity(0, {min(cores)})
    yield
    if cores:
        os.sched_setaffinity(0, cores)


def against_sbx(root: Path) -> Iterator[Row]:
    with one_core():
        with console.silenced():
            import sbx
        theirs, ours = in_turns(stock_steps(root, sbx.SAC, 64, 300), our_steps(root, "sac", 64, 300))
    yield speed_row("SAC + HER step, [64,64], against SBX (compiled)", theirs / 300, ours / 300, 1)


class _Reached(Exception):
    pass


class _UntilSuccess(sb3.common.callbacks.BaseCallback):
    """Stops at 95% of 100 stock episodes. The time spent evaluating is left out, on both sides."""

    def __init__(self, every: int, build_env: Callable[[], gym.Env]) -> None:
        super().__init__()
        self.every, self.env, self.seconds = every, build_env(), 0.0

    def _on_training_start(self) -> None:
        self.started = time.perf_counter()

    def _on_step(self) -> bool:
        if self.num_timesteps % self.every == 0:
            self.seconds += time.perf_counter() - self.started
            if self._succeeds():
                raise _Reached
            self.started = time.perf_counter()
        return True

    def _succeeds(self) -> bool:
        failures = 0
        for seed in range(100):
            observation, done = self.env.reset(seed=10_000 + seed)[0], False
            while not done:
                scaled = self.model.get_vec_normalize_env().normalize_obs(observation)
                observation, _, terminated, truncated, info = self.env.step(
                    self.model.predict(scaled, deterministic=True)[0]
                )
                done = terminated or truncated
            if (failures := failures + (not info["is_success"])) > 5:
                return False
        return True


def _seconds_to_success(learn: Callable[[_UntilSuccess], object], every: int) -> tuple[float, int]:
    with console.silenced():
        callback = _UntilSuccess(every, lambda: gym.make("PandaReach-v3"))
        try:
            learn(callback)
        except _Reached:
            return callback.seconds, callback.num_timesteps
    raise RuntimeError("95% success was not reached")


def panda_race(root: Path) -> Iterator[Row]:
    """Stock PandaReach-v3: the RL Zoo's recipe on stock SB3, against ours. The median of three seeds."""
    with console.silenced():
        import panda_gym  # noqa: F401

    def zoo(seed: int) -> Callable[[_UntilSuccess], object]:
        settings = {"batch_size": 256, "gamma": 0.95, "learning_rate": 1e-3, "learning_starts": 1000, "seed": seed}
        arguments = {
            "policy_kwargs": {"net_arch": [64, 64], "n_critics": 1},
            "replay_buffer_class": sb3.HerReplayBuffer,
        }

        def learn(callback: _UntilSuccess) -> None:
            env = VecNormalize(DummyVecEnv([lambda: gym.make("PandaReach-v3")]))
            sb3_contrib.TQC("MultiInputPolicy", env, **settings, **arguments).learn(30_000, callback)

        return learn

    def ours(seed: int) -> Callable[[_UntilSuccess], object]:
        def learn(callback: _UntilSuccess) -> None:
            learner = Sb3Learner(plan(root, "experiment=panda_stock", f"seed={seed}").all_specs()[0], World(), 10, None)
            learner._user_callbacks.append(callback)
            learner.learn(30_000, 10**9, lambda: True, lambda: None)

        return learn

    results = [(_seconds_to_success(zoo(seed), 250), _seconds_to_success(ours(seed), 50)) for seed in range(3)]
    (zoo_seconds, zoo_steps), (our_seconds, our_steps) = np.median(results, axis=0)
    work = f"PandaReach to 95%, against the Zoo's recipe ({zoo_steps:.0f} and {our_steps:.0f} steps)"
    yield speed_row(work, zoo_seconds, our_seconds, 15, "s")
