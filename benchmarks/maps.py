"""Maps and large mazes."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from common import Row, in_turns, plan, timed_job
from scipy import ndimage

import gr_runner
from gr_runner.agents.training.distributed import World
from gr_runner.agents.training.sb3_learner import Sb3Learner
from gr_runner.envs.maps.occupancy_map import load_occupancy_map
from gr_runner.evaluation.measures.metrics import problem_metrics

ONLINE = ("cost_difference", "mirroring", "inverse_planning")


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


def problem_measures(root: Path) -> Iterator[Row]:
    """In CPU time, with no field cached. In a run, the planner or the recognizer has usually made the fields."""
    overrides = ["env=map", f"env.map={caves(root, 512)}", "env.random_goals=20", "video.episodes=0"]
    timed_job(root, "measures", *overrides)
    dataset, domain = gr_runner.load_dataset(root / "measures"), plan(root, *overrides).domain
    load_occupancy_map.cache_clear()
    started = time.process_time()
    metrics = problem_metrics(dataset, domain, dataset.goals)
    seconds = time.process_time() - started
    work = f"The problem's measures: 20 goals and {len(dataset)} random starts on 512 × 512"
    yield Row(work, "", f"{seconds:.1f} s", "", "< 5 s", seconds < 5 and len(metrics) == 2)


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


def online(root: Path) -> Iterator[Row]:
    """The mean of the first hundred updates, and of a hundred from step 10,000, along a winding walk."""
    for name, side, goals, most in [(n, *c) for n in ONLINE for c in ((512, 10, 1e-3), (128, 1000, 5e-3))]:
        overrides = ["env=map", f"env.map={caves(root, side)}", f"env.random_goals={goals}", f"recognizer={name}"]
        recognizer = gr_runner.load_recognizer([f"output_root={root}", *overrides])
        angles = np.arange(10_100) / side * 4
        walk = side * (0.5 + 0.4 * np.stack([np.sin(angles), np.sin(1.3 * angles)], axis=1))

        def seconds_of(points: np.ndarray, update: Callable = recognizer.update) -> float:
            started = time.perf_counter()
            for point in points:
                update(point)
            return (time.perf_counter() - started) / len(points)

        early, _, late = (seconds_of(part) for part in np.split(walk, [100, 10_000]))
        work = f"`update` of {name}, {goals:,} goals on {side} × {side}: early, and at step 10,000"
        times = (f"{seconds * 1e3:.2f} ms" for seconds in (early, late))
        yield Row(work, *times, f"{late / early:.2f}×", f"≤ {most * 1e3:.0f} ms", max(early, late) <= most)
