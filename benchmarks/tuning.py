"""Whether 20 trials of `gr-runner tune` beat the defaults, on an environment with no recipe and on fresh seeds."""

import contextlib
import statistics
import sys
from pathlib import Path

from common import Row

import gr_runner
from gr_runner.cli.main import main

JOB = ["env=gym", "env.id=CartPole-v1", "algorithm=ppo"]
SEARCHED = [
    "algorithm.params.learning_rate=tag(log,interval(1e-4,1e-2))",
    "algorithm.params.n_steps=choice(128,256,512,1024,2048)",
    "algorithm.params.gamma=interval(0.9,0.999)",
    "algorithm.params.gae_lambda=interval(0.8,1)",
]
TRIALS = 20
FRESH_SEEDS = range(10, 20)


def tuning(root: Path) -> list[Row]:
    root /= "tuning"
    with contextlib.redirect_stdout(sys.stderr):
        assert main(["tune", *JOB, *SEARCHED, f"--trials={TRIALS}", f"output_root={root}"]) == 0
        (best,) = root.glob("searches/*/experiment/*.yaml")
        defaults, tuned = _returns(root, JOB, None), _returns(root, [f"experiment={best.stem}"], best.parents[1])
    wins = sum(ours > theirs for ours, theirs in zip(tuned, defaults, strict=True))
    work = f"Return of PPO on CartPole after {TRIALS} trials, on {len(FRESH_SEEDS)} fresh seeds"
    shown = (f"{statistics.mean(each):.0f} ({min(each):.0f} to {max(each):.0f})" for each in (defaults, tuned))
    return [Row(work, *shown, f"higher on {wins}", "a higher mean", statistics.mean(tuned) > statistics.mean(defaults))]


def _returns(root: Path, overrides: list[str], config_dir: Path | None) -> list[float]:
    common = [*overrides, f"output_root={root}", "video.episodes=0"]
    runs = (gr_runner.run([*common, f"seed={seed}"], config_dir) for seed in FRESH_SEEDS)
    return [run.metrics["rollout/mean_return"] for run in runs]
