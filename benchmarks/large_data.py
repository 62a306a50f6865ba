"""Pictures, a very long episode and many fractions, beside the first release."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

from common import Row
from released import CURRENT, measured, released_code

_WORK = Path(__file__).with_name("large_work.py")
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


def _run(code: Path, root: Path, name: str, steps: int, *overrides: str) -> Path:
    folder = root / f"{name}-{'ours' if code == CURRENT else 'released'}"
    length = [f"env.kwargs.steps={steps}", f"env.max_steps={steps}"]
    measured(code, [_WORK, "run", folder, f"output_root={root / code.name}-large", *_WANDER, *length, *overrides], root)
    return folder


def pictures(root: Path) -> Iterator[Row]:
    """The first release is not asked for all views, which scoring needs too: they would not fit into memory."""
    released, out = released_code(root), root / "out"
    export = ["-m", "gr_runner", "export", "--out", out, "--format"]
    score = ["recognizer=nearest_goal", f"output_root={out}", "video.episodes=0"]
    works = {
        "one read": lambda run: [_WORK, "read_one", run],
        "all views read": lambda run: [_WORK, "read_views", run],
        "scored": lambda run: [_WORK, "run", out / "scored", f"data.path={run}", *score],
        "compared": lambda run: [_WORK, "compare", run],
        "exported to npz": lambda run: [*export, "npz", run],
        "exported to minari": lambda run: [*export, "minari", run],
        "exported to csv": lambda run: [*export, "csv", run],
    }

    def peak(code: Path, work: str, run: Path) -> int:
        peak_bytes = measured(code, works[work](run), root).peak_bytes
        shutil.rmtree(out, ignore_errors=True)
        return peak_bytes

    for writer, source, shown in ((released, "released", list(works)[:3]), (CURRENT, "own", list(works))):
        few, many = (_filmed(writer, root, count) for count in (_FEW, _MANY))
        for work in shown:
            before = f"{peak(released, work, many) / 1e6:.0f} MB" if (writer, work) == (released, "one read") else ""
            small, large = peak(CURRENT, work, few), peak(CURRENT, work, many)
            name, growth = f"{_MANY} episodes of pictures ({source} files), {work}", large - small
            result, target = f"{growth / 1e6:+.0f} MB over {_FEW} episodes", f"< {_MOST_GROWTH / 1e6:.0f} MB"
            yield Row(name, before, f"{large / 1e6:.0f} MB", result, target, growth < _MOST_GROWTH)


def _filmed(code: Path, root: Path, episodes: int) -> Path:
    overrides = ["env.kwargs.has_camera=true", f"rollout.episodes={episodes // _GOALS}"]
    return _run(code, root, f"pictures{episodes}", _FILMED_STEPS, *overrides)


def long_episode(root: Path) -> Iterator[Row]:
    overrides = ["rollout.episodes=1", "recognizer=nearest_goal"]
    runs = [_run(code, root, "long", _LONG, *overrides) for code in (released_code(root), CURRENT)]
    before, now = (json.loads((run / "drawing.json").read_text()) for run in runs)
    work = f"Figures for an episode of {_LONG:,} steps"
    yield Row(work, f"{before:.1f} s", f"{now:.2f} s", f"{before / now:.0f}×", "< 2 s", now < 2)


def many_fractions(root: Path) -> Iterator[Row]:
    def seconds(code: Path, count: int) -> float:
        fractions = f"observe.fractions=[{','.join(str(n / count) for n in range(1, count + 1))}]"
        run = _run(code, root, f"fractions{count}", 100, "rollout.episodes=6", "recognizer=nearest_goal", fractions)
        phases = json.loads((run / "summary.json").read_text())["seconds"]
        return phases["recognition"] + phases.get("figures", 0)

    was_50, was_500, now_50, now_500 = (seconds(code, n) for code in (released_code(root), CURRENT) for n in (50, 500))
    before, now, ratio = f"{was_50:.1f} → {was_500:.1f} s", f"{now_50:.1f} → {now_500:.1f} s", now_500 / now_50
    yield Row("50 → 500 fractions, scored and drawn", before, now, f"{ratio:.1f}×", "≤ 10×", ratio <= 10)
