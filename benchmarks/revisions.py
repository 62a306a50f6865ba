"""This checkout against earlier git revisions: whole commands, and training.

Each figure is the median ratio over pairs of runs. The two runs of a pair follow each other, and the side that goes
first alternates, so that a machine which speeds up or slows down favours neither.
"""

import json
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from common import CHECKOUT, Row, measured

RELEASE_1, RELEASE_2 = "7403c00", "9d33b81"
PAIRS = 4

SMALL_JOBS = "-m seed=range(20) train.seed=0 recognizer=nearest_goal rollout.episodes=2 video.episodes=0"
DRY_RUN = "-m algorithm=sac,td3 noise.jitter=0,0.01,0.02,0.05,0.1 seed=range(10) dry_run=true"
SAC_ON_PENDULUM = (
    "env=gym env.id=Pendulum-v1 algorithm=sac algorithm.params.policy_kwargs.net_arch=[64,64] train.timesteps=20000 "
    "train.eval.every=20000 train.eval.episodes=1 rollout.episodes=1 video.episodes=0"
)


def cached_job(root: Path) -> Iterator[Row]:
    yield _compare_command(root, "The default job with its model cached", "", limit=2)


def small_jobs(root: Path) -> Iterator[Row]:
    yield _compare_command(root, "20 small cached jobs with nearest_goal", SMALL_JOBS, limit=1.5)


def dry_run(root: Path) -> Iterator[Row]:
    yield _compare_command(root, "A dry run of 100 jobs", DRY_RUN, limit=3)


def sac_training(root: Path) -> Iterator[Row]:
    def training_seconds(code: Path) -> float:
        output_root = Path(tempfile.mkdtemp(dir=root))
        _command(code, output_root, SAC_ON_PENDULUM)
        (manifest,) = output_root.glob("models/*/manifest.json")
        return json.loads(manifest.read_text())["seconds"]

    for revision in (RELEASE_1, RELEASE_2):
        yield _compare(root, "Training SAC [64,64] on Pendulum", revision, training_seconds, limit=1)


def _compare(root: Path, work: str, revision: str, seconds_of: Callable[[Path], float], limit: float) -> Row:
    """`seconds_of` does the work with the code in the folder that it is given."""
    sides, pairs = [_code_of(revision, root), CHECKOUT], []
    for number in range(PAIRS):
        seconds = {code: seconds_of(code) for code in (reversed(sides) if number % 2 else sides)}
        pairs.append([seconds[code] for code in sides])
    ratios = [ours / theirs for theirs, ours in pairs]
    times = [f"{statistics.median(side):.1f} s" for side in zip(*pairs, strict=True)]
    ratio = statistics.median(ratios)
    result = f"{ratio:.2f}× as long ({min(ratios):.2f} to {max(ratios):.2f})"
    return Row(f"{work}, against {revision}", *times, result, f"≤ {limit}×", ratio <= limit)


def _compare_command(root: Path, work: str, arguments: str, limit: float) -> Row:
    """Before the timing, each side runs the default job once. That caches its model, its bytecode and its store."""
    old_code = _code_of(RELEASE_2, root)
    output_roots = {old_code: root / "outputs of the revision", CHECKOUT: root / "outputs of the checkout"}
    if not output_roots[old_code].exists():
        _command(old_code, output_roots[old_code], "")
        shutil.copytree(output_roots[old_code] / "models", output_roots[CHECKOUT] / "models")
        _command(CHECKOUT, output_roots[CHECKOUT], "")
    row = _compare(root, work, RELEASE_2, lambda code: _command(code, output_roots[code], arguments), limit)
    theirs, ours = map(_results, output_roots.values())
    if theirs != ours:
        raise RuntimeError(f"The two sides gave other data or scores: {theirs ^ ours}")
    return row


def _results(output_root: Path) -> set[tuple[str, float]]:
    paths = [*output_root.glob("runs/*/summary.json"), *output_root.glob("sweeps/*/*/summary.json")]
    summaries = [json.loads(path.read_text()) for path in paths]
    return {(one["dataset_digest"], round(one["metrics"].get("recognition/accuracy/all", 0), 9)) for one in summaries}


def _code_of(revision: str, root: Path) -> Path:
    """A folder with the revision's files, out of this clone's history."""
    folder, archive = root / revision, root / f"{revision}.zip"
    if not folder.is_dir():
        subprocess.run(["git", "-C", CHECKOUT, "archive", "--output", archive, revision], check=True)
        shutil.unpack_archive(archive, folder)
    return folder


def _command(code: Path, output_root: Path, arguments: str) -> float:
    """Returns the command's seconds."""
    words = ["-m", "gr_runner", *arguments.split(), f"output_root={output_root}"]
    return measured(words, output_root.parent, code).seconds
