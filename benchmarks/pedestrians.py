"""The learning recognizers on the ETH Walking Pedestrians (Pellegrini, Ess, Schindler and Van Gool, ICCV 2009).

    python benchmarks/pedestrians.py FOLDER [SEED ...]

FOLDER holds obsmat.txt and destinations.txt of the sequence seq_eth, as kept in crowdbotp/OpenTraj. Each seed draws
other folds. The data have no goal labels, so each track is labelled with the destination nearest its last point.
"""

import argparse
import dataclasses
import sys
import tempfile
from pathlib import Path

import numpy as np

import gr_runner
from gr_runner.tools import console

SEEDS = (10, 11, 12)
LEARNERS = ("neighbours", "lstm")
_COLUMNS = {"t": 0, "track": 1, "x": 2, "y": 4}
_METRICS = {
    "prefix 30%": "accuracy/prefix/30",
    "prefix 50%": "accuracy/prefix/50",
    "partial views": "accuracy/partial",
    "majority": "majority/partial",
    "log loss": "log_loss/partial",
    "calibration error": "calibration_error",
}


def cross_validate(root: Path, data: list[str], recognizer: str, seed: int) -> gr_runner.Result:
    settings = [f"output_root={root}", "video.episodes=0", "data.folds=5", f"seed={seed}"]
    settings.append("observe.fractions=[0.3,0.5,0.7,0.9]")  # A whole track would show the end that gave its label.
    with console.silenced():
        return gr_runner.run([*data, f"recognizer={recognizer}", *settings])


def shuffled(source: Path, folder: Path) -> list[str]:
    """The same tracks with their labels shuffled. A recognizer that beats the majority rate there has a leak."""
    dataset = gr_runner.load_dataset(source)
    tracks = list(dataset)
    goals = [tracks[index].goal for index in np.random.default_rng(0).permutation(len(tracks))]
    relabelled = [dataclasses.replace(track, goal=goal) for track, goal in zip(tracks, goals, strict=True)]
    gr_runner.write_dataset(folder, relabelled, dataset.goals)
    return [f"data.path={folder}"]


def row(label: str, results: list[gr_runner.Result]) -> list[str]:
    """Means over the seeds, with their range."""
    cells = [label]
    for name in _METRICS.values():
        values = [result.metrics.get(f"recognition/{name}", np.nan) for result in results]
        spread = f" ({min(values):.3f} to {max(values):.3f})" if np.ptp(values) > 0 else ""
        cells.append("-" if np.isnan(values).any() else f"{np.mean(values):.3f}{spread}")
    print(" | ".join(cells), file=sys.stderr, flush=True)
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("seeds", type=int, nargs="*", default=SEEDS)
    arguments = parser.parse_args()
    files = {"data.path": arguments.folder / "obsmat.txt", "data.goals": arguments.folder / "destinations.txt"}
    if missing := [path.name for path in files.values() if not path.is_file()]:
        parser.error(f"{arguments.folder} has no {missing[0]}. Give the folder of the sequence seq_eth.")
    data = [f"{key}={path}" for key, path in files.items()]
    data += [f"data.columns.{name}={number}" for name, number in _COLUMNS.items()]
    with tempfile.TemporaryDirectory() as name:
        root, seeds = Path(name), arguments.seeds
        baseline = cross_validate(root, data, "nearest_goal", seeds[0])
        rows = [row("nearest_goal", [baseline])]
        rows += [row(each, [cross_validate(root, data, each, seed) for seed in seeds]) for each in LEARNERS]
        control = shuffled(baseline.directory, root / "shuffled")
        rows += [row(f"{each}, shuffled", [cross_validate(root, control, each, seeds[0])]) for each in LEARNERS]
    print(console.table(["recognizer", *_METRICS], rows))


if __name__ == "__main__":
    main()
