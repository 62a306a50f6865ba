"""People who walk through two public places, from the repository crowdbotp/OpenTraj.

Two more of its sequences list destinations, but those give no sensible labels. In seq_hotel the street's two ends lie
over 150 km away, so most who walk past the hotel, in either direction, end nearest its door. In zara01 the tracks
are in other coordinates than the destinations, and all end nearest the same one.
"""

import numpy as np

from gr_runner.benchmarks.record import Benchmark, Condition, Folders, Part, Repository

_FOLDERS = {"seq_eth": "datasets/ETH/seq_eth", "zara02": "datasets/UCY/zara02"}
_POINTS, _DESTINATIONS = "obsmat.txt", "destinations.txt"
_ROW_SIZE = 8  # The frame, the person, the position as x, z and y, and the velocity.
_SEEDS = (10, 11, 12)
# A view of the whole track would show the end that gave the track its label.
_VIEWS = ("observe.modes=[prefix,subset]", "observe.fractions=[0.3,0.5,0.7,0.9]")

BENCHMARK = Benchmark(
    title="Pedestrians",
    protocol=(
        "A part is one site: an entrance of ETH Zurich, or a street in front of a shop. The data have no labels, so "
        "each track gets the destination nearest its last point. Views are prefixes and random subsets of 30, 50, 70 "
        "and 90% of a track's steps. A method learns from the other four of five folds at the same site. Each of "
        "three seeds draws other folds and subsets, and a person counts as one unit under all three."
    ),
    parts=[
        Part(name, [f"{folder}/{_POINTS}", f"{folder}/{_DESTINATIONS}"], is_tuning=name == "seq_eth")
        for name, folder in _FOLDERS.items()
    ],
    citation=(
        "seq_eth: Pellegrini, Ess, Schindler and Van Gool, You'll never walk alone: Modeling social behavior for "
        "multi-target tracking, ICCV 2009. zara02: Lerner, Chrysanthou and Lischinski, Crowds by example, Computer "
        "Graphics Forum 26(3), 2007. Both as kept in OpenTraj, by Amirian and others"
    ),
    licence="seq_eth: none stated. zara02: free to use, with credit to its authors",
    repository=Repository("https://github.com/crowdbotp/OpenTraj", "97ec1d5e1b579f26febeaa9083705952deac338a"),
    unit="person",
    recognizers=("ranker", "neighbours", "nearest_goal"),
)


def read(part: Part, folders: Folders) -> list[Condition]:
    import pandas as pd

    from gr_runner.benchmarks.built_in._tracks import checked_rows, reading, stored_as

    def numbers(file: str, columns: int) -> np.ndarray:
        with reading(folders.source / _FOLDERS[part.name] / file) as path:
            return checked_rows(pd.read_csv(path, sep=r"\s+", header=None, dtype=float).to_numpy(), columns)

    frames, people, x, _, y, *_ = numbers(_POINTS, _ROW_SIZE).T
    places = numbers(_DESTINATIONS, 2)
    tracks = pd.DataFrame({"track": [f"{part.name}-{person:.0f}" for person in people], "t": frames, "x": x, "y": y})
    goals = pd.DataFrame(places, columns=["x", "y"]).assign(goal=[f"g{number}" for number in range(len(places))])
    data = [
        stored_as("data.path", tracks, folders.converted / "tracks.parquet"),
        stored_as("data.goals", goals, folders.converted / "goals.parquet"),
    ]
    return [Condition([*data, *_VIEWS, "data.folds=5", f"seed={seed}"], f"seed {seed}") for seed in _SEEDS]
