"""The waiting around the work: start-up, sweeps and disk, as whole commands against the first release."""

import json
import shutil
import statistics
from collections.abc import Iterator
from pathlib import Path

from common import Row, speed_row
from released import CURRENT, measured, released_code

SMALL_JOBS = [
    "-m",
    "seed=range(20)",
    "train.seed=0",
    "recognizer=nearest_goal",
    "rollout.episodes=2",
    "video.episodes=0",
]
HUNDRED_JOBS = ["-m", "algorithm=sac,td3", "noise.jitter=0,0.01,0.02,0.05,0.1", "seed=range(10)", "dry_run=true"]
FOUR_TRAININGS = ["-m", "seed=0,1,2,3", "train.stop_at_success=null", "train.timesteps=36000", "video.episodes=0"]


def command(code: Path, output_root: Path, *arguments: str) -> float:
    """Its seconds."""
    return measured(code, ["-m", "gr_runner", f"output_root={output_root}", *arguments], output_root.parent).seconds


def both_sides(root: Path) -> dict[Path, Path]:
    """The output root of the first release's code and of ours. Each has the default model, and has run once."""
    released, ours = root / "first release", root / "current"
    sides = {released_code(root): released, CURRENT: ours}
    if not ours.exists():
        command(CURRENT, ours)
        shutil.copytree(ours / "models", released / "models")
        command(released_code(root), released)
    return sides


def in_turns(root: Path, arguments: list[str], repeats: int) -> list[float]:
    """The median seconds of the first release, and ours."""
    sides = both_sides(root).items()
    rounds = [[command(code, output_root, *arguments) for code, output_root in sides] for _ in range(repeats)]
    return [statistics.median(seconds) for seconds in zip(*rounds, strict=True)]


def require_same_results(root: Path, pattern: str) -> None:
    def results(output_root: Path) -> set[str]:
        summaries = [json.loads(path.read_text()) for path in output_root.glob(f"{pattern}/summary.json")]
        return {f"{one['dataset_digest']} {one['metrics'].get('recognition/accuracy/all')}" for one in summaries}

    released, ours = map(results, both_sides(root).values())
    if released != ours:
        raise RuntimeError(f"The two sides gave other data or scores: {released ^ ours}")


def cached_job(root: Path) -> Iterator[Row]:
    seconds = in_turns(root, [], repeats=3)
    require_same_results(root, "runs/*")
    yield speed_row("The default job with its model cached", *seconds, 2.5, "s")


def dry_run(root: Path) -> Iterator[Row]:
    yield speed_row("Checking a sweep of 100 jobs", *in_turns(root, HUNDRED_JOBS, repeats=3), 10, "s")


def small_jobs(root: Path) -> Iterator[Row]:
    stores = [output_root / "mlartifacts" for output_root in both_sides(root).values()]
    seconds = in_turns(root, SMALL_JOBS, repeats=1)
    require_same_results(root, "sweeps/*/*")
    yield speed_row("20 small cached jobs with nearest_goal, one worker", *seconds, 4, "s")
    copies = [len({path.stat().st_ino for path in store.glob("*/artifacts/model/model.zip")}) for store in stores]
    yield Row("  copies of their model in MLflow", *map(str, copies), "", "1", copies[1] == 1)


def two_workers(root: Path) -> Iterator[Row]:
    def sweep(name: str, *launcher: str) -> tuple[float, float]:
        """Seconds for the whole command, and from the start of the first training to the end of the last."""
        whole = command(CURRENT, root / name, *FOUR_TRAININGS, *launcher)
        manifests = (root / name).glob("models/*/manifest.json")
        spans = [(path.stat().st_mtime, json.loads(path.read_text())["seconds"]) for path in manifests]
        return whole, max(end for end, _ in spans) - min(end - seconds for end, seconds in spans)

    one, two = sweep("one"), sweep("two", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2")
    yield speed_row("A sweep of four trainings, two workers against one", one[0], two[0], 1.8, "s")
    yield speed_row("  from the first training's start to the last one's end", one[1], two[1], None, "s")
