"""Reads the trials of `vr_pointing`, and turns each into the track of its cursor on a plane."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from gr_runner.benchmarks.built_in._tracks import checked_rows, reading, with_last_points_repeated
from gr_runner.errors import UserError

_ORIGIN, _DIRECTION, _TARGET = (
    [f"{name}_{axis}" for axis in "xyz"] for name in ("position", "direction", "target_pos")
)
_TRIAL = ["block_idx", "trial_idx"]
_COLUMNS = [*_TRIAL, "time_elapsed", "small_area", *_ORIGIN, *_DIRECTION, *_TARGET]
_GRIDS = {1: "dense", 0: "wide"}  # By the column small_area.
# The targets lie on this sphere. Their recorded positions are from its centre, and those of the controller are not.
_CENTRE, _RADIUS = np.array([0, 1.2, 0]), 5
_OUTLIER_DEVIATIONS = 3


def grids_of(study: Path) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
    """Each grid's name, its table of tracks and its table of goals.

    The recorded times are left out. A trial's last point is recorded at the click, which mostly comes sooner than the
    next regular point would, so the times would tell a method that a view is the whole trial.
    """
    if not (files := sorted(study.glob("user_*/[!.]*.csv"))):
        raise UserError(f"{study} holds no user_NNN/NAME.csv. Leave out --source to have the data fetched.")
    points = with_last_points_repeated(_without_outliers(pd.concat(map(_read_session, files), ignore_index=True)))
    for small_area, name in _GRIDS.items():
        on_grid = points[points["small_area"] == small_area]
        goals = on_grid.groupby("goal", as_index=False).agg(x=("goal_x", "first"), y=("goal_y", "first"))
        yield name, on_grid[["track", "subject", "goal", "t", "x", "y"]], goals


def _read_session(path: Path) -> pd.DataFrame:
    with reading(path):
        rows = pd.read_csv(path, dtype=float)[_COLUMNS]
        checked_rows(rows.to_numpy(), len(_COLUMNS))
        cursors = _on_sphere(rows[_ORIGIN].to_numpy() - _CENTRE, rows[_DIRECTION].to_numpy())
        trials = rows.groupby(_TRIAL)
        if (trials["time_elapsed"].diff() < 0).any() or trials[["small_area", *_TARGET]].nunique().max(axis=None) > 1:
            raise ValueError("each trial should have one target, and rows in the order of their times")
    first_rows, trial_numbers = trials.first().reset_index(), trials.ngroup().to_numpy()
    targets = first_rows[_TARGET].to_numpy()
    of_trial = pd.DataFrame(_on_plane(targets), columns=["goal_x", "goal_y"]).assign(
        track=[
            f"{path.parent.name}-{path.stem}-{block:.0f}-{trial:.0f}" for block, trial in first_rows[_TRIAL].to_numpy()
        ],
        subject=path.parent.name,
        goal=[_target_name(*target) for target in targets],
    )
    x, y = _on_plane(cursors).T
    points = rows.assign(x=x, y=y)
    return points.join(of_trial.take(trial_numbers).set_axis(points.index))


def _without_outliers(points: pd.DataFrame) -> pd.DataFrame:
    """The authors' rule: by a trial's duration, and by how far forward the controller ends, over all trials."""
    ends = points.groupby("track")[["time_elapsed", "position_z"]].last()
    is_outlier = ((ends - ends.mean()).abs() > _OUTLIER_DEVIATIONS * ends.std(ddof=0)).any(axis=1)
    return points[~points["track"].isin(ends.index[is_outlier])]


def _on_sphere(origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Where rays from inside the sphere meet it. Both the origins and the result are from its centre."""
    lengths, inside = np.linalg.norm(directions, axis=1), _RADIUS**2 - np.square(origins).sum(axis=1)
    if not (lengths.all() and (inside > 0).all()):
        raise ValueError(f"each ray should have a direction, and start less than {_RADIUS} m from the person")
    directions = directions / lengths[:, None]
    along = (origins * directions).sum(axis=1)
    return origins + directions * (np.sqrt(along**2 + inside) - along)[:, None]


def _on_plane(points: np.ndarray) -> np.ndarray:
    """The azimuthal equidistant projection around the point straight ahead, in metres.

    It keeps the distances on the sphere to within 2.5% out to the farthest target.
    """
    x, y, z = points.T
    distance, bearing = _RADIUS * np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)
    return np.column_stack([distance * np.cos(bearing), distance * np.sin(bearing)]).round(5)


def _target_name(x: float, y: float, z: float) -> str:
    """Its azimuth and elevation in degrees. The recorded positions of one target differ in their last digit."""
    azimuth, elevation = np.degrees([np.arctan2(x, z), np.arctan2(y, np.hypot(x, z))])
    return f"az{azimuth:+z.2f}_el{elevation:+z.2f}"
