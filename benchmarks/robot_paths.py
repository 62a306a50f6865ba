"""The continuous benchmark of github.com/douglasat/GRPS, by its published protocol.

    python benchmarks/robot_paths.py convert CHECKOUT FOLDER    # a folder of our files for each scene
    python benchmarks/robot_paths.py score FOLDER/*

It accompanies the paper "Online Goal Recognition using Path Signature and Dynamic Time Warping". A scene is a
512 × 512 map with 8 places, and a robot's path for each ordered pair of them.
"""

import argparse
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from common import plan

from gr_runner.data.dataset import Dataset
from gr_runner.evaluation.checks import allowed_goals
from gr_runner.evaluation.scored_queries import ScoredQueries
from gr_runner.tools import console
from gr_runner.types import Observation, take_states

RECOGNIZERS = ("nearest_goal", "mirroring", "cost_difference", "inverse_planning")
CELLS_PER_UNIT = 51.2
PARTS = 7


def convert(checkout: Path, out: Path) -> None:
    maps = sorted((checkout / "Continuous/scenarios").glob("*.txt"))
    scenes = [path for path in maps if (checkout / "Continuous" / path.stem / "groupPoints.npy").is_file()]
    if not scenes:
        raise SystemExit(f"{checkout} holds no Continuous/scenarios/NAME.txt with a Continuous/NAME/groupPoints.npy.")
    for path in scenes:
        source, scene = checkout / "Continuous" / path.stem, out / path.stem
        scene.mkdir(parents=True, exist_ok=True)
        rows = path.read_text().split()
        header = ["type octile", f"height {len(rows)}", f"width {len(rows[0])}", "map"]
        (scene / "map.map").write_text("\n".join([*header, *rows]).replace("x", "@") + "\n")
        places = in_cells(np.load(source / "groupPoints.npy")[0])
        names = [f"g{number}" for number in range(len(places))]
        places.assign(goal=names).to_csv(scene / "goals.csv", index=False, columns=["goal", "x", "y"])
        tracks = []
        for start, goal in itertools.permutations(range(len(places)), 2):
            with np.load(source / f"group0/stateData{start}{goal}.npz") as arrays:
                points = in_cells(arrays["O_Optimal"].T)
            others = " ".join(name for name in names if name != names[start])
            tracks.append(points.assign(track=f"{start}-{goal}", t=points.index, goal=names[goal], candidates=others))
        pd.concat(tracks).to_csv(
            scene / "tracks.csv", index=False, columns=["track", "t", "x", "y", "goal", "candidates"]
        )
        print(f"{scene}: {len(tracks)} tracks")


def in_cells(rows: np.ndarray) -> pd.DataFrame:
    """The first coordinate is the map's row."""
    return pd.DataFrame({"x": rows[:, 1] * CELLS_PER_UNIT, "y": rows[:, 0] * CELLS_PER_UNIT}).round(2)


def scene_overrides(scene: Path) -> list[str]:
    return [f"data.path={scene / 'tracks.csv'}", f"data.goals={scene / 'goals.csv'}", f"env.map={scene / 'map.map'}"]


def published_views(data: Dataset) -> Iterator[tuple[Observation, int, np.ndarray]]:
    """A path of N points is cut after floor(k × N / 7) + 1 of them, for k = 1 to 6. With its goal and candidates."""
    for track, allowed in zip(data, allowed_goals(data, data.goals), strict=True):
        for part in range(1, PARTS):
            steps = np.arange(part * (len(track) + 1) // PARTS + 1)
            yield Observation(take_states(track.states, steps), None, steps), data.goals.index(track.goal), allowed


def verdicts_on(scenes: list[Path], recognizer: str, root: Path) -> tuple[ScoredQueries, bool]:
    """Over all their queries, six for each track; and whether the scores are probabilities."""
    scores, truths = [], []
    for scene in scenes:
        checked = plan(root, *scene_overrides(scene), f"recognizer={recognizer}")
        views, truth, allowed = zip(*published_views(checked.stored), strict=True)
        prepared = checked.recognition.prepare()
        scores.append(prepared.scores(views, np.array(allowed)))
        truths += truth
    return ScoredQueries(np.concatenate(scores), np.array(truths)), prepared.gives_probabilities


def score(scenes: list[Path]) -> None:
    rows = []
    for recognizer in RECOGNIZERS:
        with tempfile.TemporaryDirectory() as root, console.silenced():
            verdicts, are_probabilities = verdicts_on(scenes, recognizer, Path(root))
        by_part = verdicts.credit.reshape(-1, PARTS - 1).mean(axis=0)
        error = f"{verdicts.calibration_error:.3f}" if are_probabilities else "-"
        rows.append([recognizer, *(f"{value:.2f}" for value in by_part), f"{by_part.mean():.3f}", error])
    print(f"Scenes: {', '.join(scene.name for scene in scenes)}")
    print(console.table(["recognizer", *(f"{part}/{PARTS}" for part in range(1, PARTS)), "mean", "calibration"], rows))
    print("Published, as means over 18 of its 28 scenes: 0.387 (baseline), 0.421 (recompute), 0.480 (vector")
    print("inference), 0.507 (path signatures) and 0.536 (with time warping).")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["convert", "score"])
    parser.add_argument("folders", nargs="+", type=Path)
    arguments = parser.parse_args()
    if arguments.action == "score":
        score(arguments.folders)
    elif len(arguments.folders) == 2:
        convert(*arguments.folders)
    else:
        parser.error("convert takes the checkout, and the folder to write")


if __name__ == "__main__":
    main()
