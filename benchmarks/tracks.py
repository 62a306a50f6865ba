"""Tables of tracks: the whole command, from a CSV file to scores, figures and videos."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from common import Row, timed_job

POINTS = 100
_SIDE = 512
_GOALS = np.array([[30, 30], [480, 40], [256, 256], [40, 470], [470, 480]])


def write_scene(folder: Path, tracks: int) -> list[str]:
    """Wandering walks through a hall with pillars, which some of them graze. Returns the overrides."""
    rng, names = np.random.default_rng(0), np.array([f"door {number}" for number in range(len(_GOALS))])
    goals, share = rng.integers(len(_GOALS), size=tracks), np.linspace(0, 1, POINTS)[:, None]
    straight = rng.uniform(0, _SIDE - 1, (tracks, 1, 2)) * (1 - share) + _GOALS[goals, None] * share
    points = (straight + rng.normal(0, 1, straight.shape).cumsum(axis=1) * (1 - share)).clip(0, _SIDE - 1)
    x, y = points.reshape(-1, 2).round(3).T
    track = np.arange(tracks).repeat(POINTS)
    rows = {"track": track, "t": np.tile(np.arange(POINTS), tracks), "x": x, "y": y, "goal": names[goals[track]]}
    marks = np.full((_SIDE, _SIDE), ".")
    marks[np.ix_(*[np.arange(_SIDE) % 64 // 4 == 4] * 2)] = "#"

    folder.mkdir()
    pd.DataFrame({**rows, "subject": track % 50}).to_csv(folder / "tracks.csv", index=False)
    pd.DataFrame({"goal": names, "x": _GOALS[:, 0], "y": _GOALS[:, 1]}).to_csv(folder / "goals.csv", index=False)
    (folder / "hall.txt").write_text("\n".join(map("".join, marks)))
    return [f"data.path={folder}/tracks.csv", f"data.goals={folder}/goals.csv", f"env.map={folder}/hall.txt"]


def tracks(root: Path) -> Iterator[Row]:
    seconds = {}
    for count in (1_000, 10_000):
        overrides = [*write_scene(root / f"scene{count}", count), "recognizer=nearest_goal"]
        _, seconds[count], peak = timed_job(root, f"tracks{count}", *overrides)
        work, met = f"{count:,} tracks of {POINTS} points, imported and scored", seconds[count] < 60 and peak < 1.5e9
        yield Row(work, "", f"{seconds[count]:.1f} s", f"{peak / 1e6:.0f} MB", "< 60 s, 1.5 GB", met)
    ratio = seconds[10_000] / seconds[1_000]
    times = (f"{value:.1f} s" for value in seconds.values())
    yield Row("Ten times the tracks", *times, f"{ratio:.1f}×", "≤ 10×", ratio <= 10)
