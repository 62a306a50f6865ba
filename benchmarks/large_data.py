"""Memory and time on large data: pictures, a very long episode and many fractions."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from common import Row, measured, timed_job

_WORK = Path(__file__).with_name("large_work.py")
_CONFIG_DIR = f"--config-dir={_WORK.parent}"
_WANDER = [
    "env=gym",
    "env.id=large_work:Wander-v0",
    "env.goals=[[0.5,0.5],[-0.5,0.5],[-0.5,0],[-0.5,-0.5],[0,-0.5]]",
    "env.goal_attribute=goal",
    "rollout=goal_conditioned",
    "rollout.require_success=false",
    "noise=none",
    "video.episodes=0",
    "algorithm=ppo",
    "algorithm.params.n_steps=16",
    "algorithm.params.batch_size=16",
    "algorithm.params.policy_kwargs.net_arch=[8]",
    "train.timesteps=16",
    "train.n_envs=1",
    "train.eval.episodes=1",
    "train.eval.max_steps=5",
]
_GOALS = 5
_FEW, _MANY = 25, 100
_FILMED_STEPS = 95  # The many episodes then hold 203 MB.
_MOST_GROWTH = 30e6  # Bytes: a fifth of what the further episodes hold.
_LONG = 100_000


def _run(root: Path, name: str, steps: int, *overrides: str) -> dict[str, float]:
    """Records into `root / name`, and returns the seconds of the run's phases."""
    length = [f"env.kwargs.steps={steps}", f"env.max_steps={steps}"]
    return timed_job(root, name, *_WANDER, *length, *overrides, _CONFIG_DIR)[0]["seconds"]


def pictures(root: Path) -> Iterator[Row]:
    out = root / "out"
    export = ["-m", "gr_runner", "export", _CONFIG_DIR, "--out", out, "--format"]
    works = {
        "one read": [_WORK, "read_one"],
        "all views read": [_WORK, "read_views"],
        "scored": ["-m", "gr_runner", "score", _CONFIG_DIR, "--out", out, "recognizer=nearest_goal"],
        "compared": [_WORK, "compare"],
        **{f"exported to {name}": [*export, name] for name in ("npz", "minari", "csv")},
    }
    for count in (_FEW, _MANY):
        overrides = ["env.kwargs.has_camera=true", f"rollout.episodes={count // _GOALS}"]
        _run(root, f"pictures{count}", _FILMED_STEPS, *overrides)
    for work, arguments in works.items():
        peaks = []
        for count in (_FEW, _MANY):
            peaks.append(measured([*arguments, root / f"pictures{count}"], root).peak_bytes)
            shutil.rmtree(out, ignore_errors=True)
        growth = peaks[1] - peaks[0]
        yield Row(
            f"Peak memory for {_FEW} and {_MANY} episodes of pictures, {work}",
            *(f"{peak / 1e6:.0f} MB" for peak in peaks),
            f"{growth / 1e6:+.0f} MB",
            f"< {_MOST_GROWTH / 1e6:.0f} MB",
            growth < _MOST_GROWTH,
        )


def long_episode(root: Path) -> Iterator[Row]:
    seconds = _run(root, "long", _LONG, "rollout.episodes=1", "recognizer=nearest_goal")["figures"]
    yield Row(f"Figures for an episode of {_LONG:,} steps", "", f"{seconds:.2f} s", "", "< 2 s", seconds < 2)


def many_fractions(root: Path) -> Iterator[Row]:
    def seconds(count: int) -> float:
        fractions = f"observe.fractions=[{','.join(str(n / count) for n in range(1, count + 1))}]"
        phases = _run(root, f"fractions{count}", 100, "rollout.episodes=6", "recognizer=nearest_goal", fractions)
        return phases["recognition"] + phases["figures"]

    few, many = seconds(50), seconds(500)
    work = "50 and 500 fractions, scored and drawn"
    yield Row(work, f"{few:.1f} s", f"{many:.1f} s", f"{many / few:.1f}×", "≤ 10×", many / few <= 10)
