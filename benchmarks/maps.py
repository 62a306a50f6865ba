"""Maps and large mazes."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import Row, in_turns, plan
from pipeline import timed_job
from scipy import ndimage

from gr_runner.agents.training.distributed import World
from gr_runner.agents.training.sb3_learner import Sb3Learner


def caves(folder: Path, side: int) -> Path:
    """A map of smooth, winding walls that cover a third of it."""
    height = ndimage.gaussian_filter(np.random.default_rng(0).random((side, side)), side / 60)
    marks = np.where(height > np.quantile(height, 0.67), "#", ".")
    (path := folder / f"caves{side}.txt").write_text("\n".join(map("".join, marks)))
    return path


def rooms(side: int) -> str:
    """A layout of rooms 7 cells wide, with a door in every wall."""
    marks = np.full((side, side), ".")
    marks[::8] = marks[:, ::8] = "#"
    marks[::8, 4::8] = marks[4::8, ::8] = "."
    marks[[0, -1]] = marks[:, [0, -1]] = "#"
    marks[1, 1] = "S"
    return "'" + " ".join(map("".join, marks)) + "'"


def planner(root: Path) -> Iterator[Row]:
    overrides = ["env=map", f"env.map={caves(root, 512)}", "env.random_goals=10", "rollout.episodes=100"]
    summary, seconds, peak = timed_job(root, "planner", *overrides)
    work = f"1,000 planner episodes of {summary['metrics']['rollout/mean_length']:.0f} steps on 512 × 512"
    yield Row(work, "", f"{seconds:.1f} s", f"{peak / 1e6:.0f} MB", "≤ 30 s, 1 GB", seconds <= 30 and peak < 1e9)


def shaped_reward(root: Path) -> Iterator[Row]:
    """Whole steps of SAC + HER, whose relabelling asks for most of the distances."""
    maze, steps = [f"env.layout={rooms(200)}", "env.random_goals=3", "algorithm.params.learning_starts=200"], 1000

    def learner(reward: str) -> Sb3Learner:
        spec = plan(root, *maze, f"train.reward={reward}").all_specs()[0]
        made = Sb3Learner(spec, World(), spec.learning.train.episode_steps // spec.learning.train.action_repeat, None)
        advance(made)
        return made

    def advance(one: Sb3Learner) -> None:
        one.learn(one.timesteps + steps, steps, lambda: True, lambda: None)

    sparse, distance = learner("sparse"), learner("distance")
    baseline, ours = (seconds / steps * 1e3 for seconds in in_turns(lambda: advance(sparse), lambda: advance(distance)))
    work = "A training step on a 200 × 200 maze: reward=sparse, reward=distance"
    yield Row(
        work, f"{baseline:.2f} ms", f"{ours:.2f} ms", f"{ours / baseline:.2f}×", "≤ 1.25×", ours / baseline <= 1.25
    )


def large_maze(root: Path) -> Iterator[Row]:
    for seed in range(3):
        overrides = [f"env.layout={rooms(25)}", "env.random_goals=15", f"seed={seed}", "rollout.episodes=20"]
        summary, seconds, _ = timed_job(root, f"rooms{seed}", *overrides, "video.episodes=0")
        worst = min(value for name, value in summary["metrics"].items() if name.endswith("first_attempt_success_rate"))
        work = f"Nine rooms from nothing, seed {seed}: the worst of 15 goals"
        yield Row(work, "", f"{seconds:.0f} s", f"{worst:.0%}", "≥ 95%, ≤ 300 s", worst >= 0.95 and seconds <= 300)
