"""A simulated robot's paths on 28 maps, from the repository douglasat/GRPS."""

import itertools
from pathlib import Path

import numpy as np

from gr_runner.benchmarks.record import Benchmark, Condition, Folders, Part, Published, Repository, setting

_TUNING_SCENES = (
    *("Aftershock", "Archipelago", "BigGameHunters", "Caldera", "Circle", "CrescentMoon", "Desolation", "EbonLakes"),
    *("Entanglement", "Eruption"),
)
_TEST_SCENES = (
    *("HotZone", "Isolation", "Legacy", "OrbitalGully", "Predators", "Ramparts", "RedCanyons", "Rosewood", "Sanctuary"),
    *("ShroudPlatform", "SpaceAtoll", "SpaceDebris", "SteppingStones", "Triskelion", "WarpGates", "WatersEdge"),
    *("WaypointJunction", "WinterConquest"),
)
_PAPER = (
    "Tesch, Gavenski, Amado, Rodrigues and Meneguzzi, Online Goal Recognition using Path Signature and Dynamic Time "
    "Warping, arXiv:2605.07736, 2026"
)
_PUBLISHED_ACCURACY = {
    "Path signatures with time warping": 0.536,
    "Path signatures": 0.507,
    "Vector inference": 0.480,
    "Recompute": 0.421,
    "Baseline": 0.387,
}
_VIEWS = ("observe.modes=[prefix]", "observe.fractions=[1/7,2/7,3/7,4/7,5/7,6/7]", "observe.rounding=above")
_CELLS_PER_UNIT = 51.2  # The authors' coordinates run from 0 to 10, over 512 cells.
_POSE_SIZE = 3  # The map's row, its column and the robot's heading.


def _paths(scene: str) -> tuple[str, str, str]:
    """The map, the places and the folder of the robot's paths."""
    return f"Continuous/scenarios/{scene}.txt", f"Continuous/{scene}/groupPoints.npy", f"Continuous/{scene}/group0"


BENCHMARK = Benchmark(
    title="Robot paths",
    protocol=(
        "A scene is a 512 × 512 map with 8 places, and a robot's path for each ordered pair of them. The candidates "
        "are the 7 places other than the start. A path of N points is cut after floor(k × N / 7) + 1 of them, for "
        "k = 1 to 6. A method is given the map and no labelled path. As in the paper, the whole is the 18 test scenes."
    ),
    parts=[Part(scene, _paths(scene), scene in _TUNING_SCENES) for scene in (*_TUNING_SCENES, *_TEST_SCENES)],
    citation=_PAPER,
    licence="None stated",
    repository=Repository("https://github.com/douglasat/GRPS", "dbbaaaddc99c67a409d849b2bcccf9d705f482d3"),
    unit="scene",
    whole_is_test=True,
    recognizers=("inverse_planning", "nearest_goal"),
    published=[
        Published(
            method,
            f"{_PAPER}; PPV_total in the authors' Continuous/continuous_methods_table_results.csv",
            {"all": {"accuracy": accuracy}, "test": {"accuracy": accuracy}},
            "The figure is the share of right goals among those returned. It equals accuracy but for ties, and these "
            "methods return at most 1.006 goals a query on average.",
        )
        for method, accuracy in _PUBLISHED_ACCURACY.items()
    ],
)


def read(part: Part, folders: Folders) -> list[Condition]:
    import pandas as pd

    from gr_runner.benchmarks.built_in._tracks import checked_rows, reading, stored_as, with_last_points_repeated

    map_file, places_file, paths_folder = (folders.source / path for path in _paths(part.name))
    with reading(map_file):
        _convert_map(map_file, folders.converted / "scene.map")
    with reading(places_file):
        places = checked_rows(np.load(places_file)[0], _POSE_SIZE)
    names = [f"g{number}" for number in range(len(places))]
    tracks = []
    for start, goal in itertools.permutations(range(len(places)), 2):
        with reading(paths_folder / f"stateData{start}{goal}.npz") as path, path.open("rb") as file:
            poses = checked_rows(np.load(file)["O_Optimal"].T, _POSE_SIZE)
        others = " ".join(name for name in names if name != names[start])
        labels = {"track": f"{start}-{goal}", "goal": names[goal], "candidates": others}
        tracks.append(pd.DataFrame({**labels, **_in_cells(poses)}))
    data = [
        stored_as("data.path", with_last_points_repeated(pd.concat(tracks)), folders.converted / "tracks.parquet"),
        stored_as(
            "data.goals", pd.DataFrame({"goal": names, **_in_cells(places)}), folders.converted / "goals.parquet"
        ),
        setting("env.map", folders.converted / "scene.map"),
    ]
    return [Condition([*data, *_VIEWS], unit=part.name)]


def _convert_map(source: Path, target: Path) -> None:
    """The authors' maps are in Moving AI's format without its header, and one of them marks its walls with x."""
    rows = source.read_text(encoding="utf-8-sig").replace("x", "@").split()
    if len({len(row) for row in rows}) != 1 or set("".join(rows)) - set(".@T"):
        raise ValueError("it should hold rows of one length, of the characters '.', '@', 'T' and 'x'")
    header = ["type octile", f"height {len(rows)}", f"width {len(rows[0])}", "map"]
    target.write_text("\n".join([*header, *rows, ""]), encoding="utf-8")


def _in_cells(poses: np.ndarray) -> dict[str, np.ndarray]:
    rows, columns = (poses[:, :2] * _CELLS_PER_UNIT).round(2).T
    return {"x": columns, "y": rows}
