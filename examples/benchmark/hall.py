"""A benchmark of your own, on the made-up walks in ../tracks. Run: gr-runner benchmark hall --config-dir examples"""

import pandas as pd

from gr_runner.benchmarks.record import Benchmark, Condition, Folders, Part, setting

PEOPLE = {"staff": ["ana", "ben"], "visitors": ["chen", "dara", "eli"]}

BENCHMARK = Benchmark(
    title="Walks in a hall",
    protocol="Each walk is cut after 30% and 60% of its steps. A method is given no labelled walks.",
    parts=[Part("staff", is_tuning=True), Part("visitors")],
    unit="person",
)


def read(part: Part, folders: Folders) -> list[Condition]:
    data, tracks_file = folders.source / "../tracks", folders.converted / "tracks.csv"
    tracks = pd.read_csv(data / "tracks.csv")
    tracks[tracks.subject.isin(PEOPLE[part.name])].to_csv(tracks_file, index=False)
    files = [setting("data.path", tracks_file), setting("data.goals", data / "goals.csv")]
    return [Condition([*files, "observe.modes=[prefix]", "observe.fractions=[0.3,0.6]"])]
