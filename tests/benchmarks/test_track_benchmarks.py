"""The readers of `robot_paths`, `vr_pointing` and `pedestrians`, on made-up data in their sources' layouts."""

import itertools
import shutil
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import REPOSITORY, plan
from walks import evaluated

from gr_runner import UserError
from gr_runner.benchmarks.built_in import pedestrians, robot_paths, vr_pointing
from gr_runner.benchmarks.built_in._tracks import stored_as, with_last_points_repeated
from gr_runner.benchmarks.record import Folders
from gr_runner.evaluation.scored_queries import ScoredQueries

REAL_DATA = REPOSITORY.parent / "shared/real-data"
PLACES = np.array([[2, 3, 0], [15, 50, 0], [4, 55, 0]])  # Row, column and heading.
ROBOT_POINTS = dict(zip(itertools.permutations(range(3), 2), (2, 7, 13, 14, 20, 29), strict=True))
TARGETS = {1: [(0, 0), (1.44, 0), (-1.44, 2.88)], 0: [(18, 12), (-12, 0), (6, -12)]}  # Azimuth and elevation.
PEOPLE = ("user_001", "user_002", "user_005")
TRIAL_POINTS = (11, 15, 25)


def conditions(benchmark, source, tmp_path, part=0):
    shutil.rmtree(converted := tmp_path / "converted é", ignore_errors=True)
    converted.mkdir()
    return benchmark.read(benchmark.BENCHMARK.parts[part], Folders(source, converted, tmp_path))


def views(checked):
    """Each track, with the positions in each of its views."""
    data = checked.stored.seen_by(checked.observer)
    for number, track in enumerate(data):
        cut = [checked.observer.cut(data.full_view(number), view.steps) for view in checked.observer.selections(track)]
        yield track, [checked.domain.poses(view.states) for view in cut]


@given(st.lists(st.lists(st.integers(0, 3), min_size=1, max_size=6), min_size=1, max_size=4))
def test_each_track_gets_its_last_point_again_and_a_number_for_each_point(paths):
    tracks = [pd.DataFrame({"track": -name, "x": path}) for name, path in enumerate(paths)]
    expected = [[-name, x, t] for name, path in enumerate(paths) for t, x in enumerate([*path, path[-1]])]
    assert with_last_points_repeated(pd.concat(tracks)).to_numpy().tolist() == expected


def robot_source(folder):
    scene = folder / "Continuous/Aftershock"
    (scene / "group0").mkdir(parents=True)
    (scene.parent / "scenarios").mkdir()
    (scene.parent / "scenarios/Aftershock.txt").write_text("\n".join(["." * 60] * 19 + ["x" * 60]))
    np.save(scene / "groupPoints.npy", PLACES[None] / 51.2)
    for (start, goal), count in ROBOT_POINTS.items():
        poses = np.linspace(PLACES[start], PLACES[goal], count) / 51.2
        np.savez(scene / f"group0/stateData{start}{goal}.npz", O_Optimal=poses.T)
    return folder


def test_a_robots_views_hold_the_published_points_with_rows_before_columns(tmp_path):
    (condition,) = conditions(robot_paths, robot_source(tmp_path / "source"), tmp_path)
    checked, places = plan(*condition.overrides, f"output_root={tmp_path}"), PLACES[:, [1, 0]]
    assert condition.unit == "Aftershock" and len(checked.stored) == 6
    for track, positions in views(checked):
        start, goal = map(int, track.name.split("-"))
        path = np.linspace(places[start], places[goal], ROBOT_POINTS[start, goal])
        last_points = np.linspace(0, len(path), 8, dtype=int)[1:-1]
        for seen, last in zip(positions, last_points, strict=True):
            assert seen == pytest.approx(path[: last + 1], abs=0.006)
        assert track.goal == tuple(places[goal])
        assert set(track.candidates) == set(map(tuple, np.delete(places, start, axis=0)))


def test_the_robots_scenes_are_split_as_in_the_paper():
    parts = sorted(robot_paths.BENCHMARK.parts, key=lambda part: part.name)
    assert [part.is_tuning for part in parts] == [True] * 10 + [False] * 18


def on_sphere(azimuth, elevation):
    azimuth, elevation = np.radians(azimuth), np.radians(elevation)
    return 5 * np.stack([np.cos(elevation) * np.sin(azimuth), np.sin(elevation), np.cos(elevation) * np.cos(azimuth)]).T


def trial(rng, small_area, target, count, seconds=0.05, forward=0.1):
    """Its rows, and its cursor's places on the sphere. Rays start away from the sphere's centre."""
    cursor = on_sphere(*(np.linspace((0, -8), target, count) + rng.normal(0, 0.1, (count, 2))).T)
    origin = np.array([0.1, 0.8, forward]) + rng.uniform(-0.01, 0.01, (count, 3))
    vectors = {
        "position": origin,
        "direction": (cursor + np.array([0, 1.2, 0]) - origin) / 5,
        "target_pos": np.tile(on_sphere(*target) + rng.uniform(-1e-6, 1e-6, 3), (count, 1)),
    }
    columns = {f"{name}_{axis}": values[:, n] for name, values in vectors.items() for n, axis in enumerate("xyz")}
    times = (np.arange(count) * seconds).round(3)
    return pd.DataFrame({"small_area": small_area, "block_idx": 1, "time_elapsed": times, **columns}), cursor


def pointing_source(folder):
    """Returns the cursor of each trial that is no outlier, by its track's name."""
    rng, cursors = np.random.default_rng(0), {}
    for person, (small_area, targets) in itertools.product(PEOPLE, TARGETS.items()):
        trials = [trial(rng, small_area, *each) for each in zip(targets, TRIAL_POINTS, strict=True)]
        cursors |= {f"{person}-s{small_area}-1-{n}": cursor for n, (_, cursor) in enumerate(trials)}
        if person == PEOPLE[0]:
            trials.append(trial(rng, small_area, targets[0], 12, **({"seconds": 5} if small_area else {"forward": 2})))
            trials[0][0].loc[3, "time_elapsed"] = 0.1  # The recordings have two such repeated times.
        (folder / "data/study_1" / person).mkdir(parents=True, exist_ok=True)
        session = pd.concat([rows.assign(trial_idx=n) for n, (rows, _) in enumerate(trials)])
        session.to_csv(folder / "data/study_1" / person / f"s{small_area}.csv", index=False)
    return cursors


def test_pointing_views_hold_the_published_points_at_faithful_distances(tmp_path):
    cursors = pointing_source(tmp_path / "source")
    dense, wide = conditions(vr_pointing, tmp_path / "source", tmp_path)
    assert (dense.name, wide.name) == ("dense", "wide")
    for small_area, condition in ((1, dense), (0, wide)):
        checked = plan(*condition.overrides, f"output_root={tmp_path}", "recognizer=neighbours")
        assert [row["subject"] for row in checked.stored.episodes] == ["user_001"] * 3 + ["user_002"] * 3
        assert checked.recognition.context().training_subjects == ("user_005",) * 3 and len(checked.goals) == 3
        for track, positions in views(checked):
            cursor, target = cursors[track.name], TARGETS[small_area][int(track.name[-1])]
            assert list(map(len, positions)) == [round(Fraction(k * len(cursor), 10)) for k in range(1, 11)]
            assert checked.stored.goal_names[track.goal] == "az{:+.2f}_el{:+.2f}".format(*target)
            arcs = 5 * np.arccos(cursor @ on_sphere(*target) / 25)
            assert np.linalg.norm(positions[-1] - track.goal, axis=1) == pytest.approx(arcs, rel=0.025, abs=1e-4)
            assert (np.diff(track.times) == 1).all()  # The recorded times would show where the trial ends.
    without_training = [*wide.overrides, *wide.recognizer_overrides["nearest_goal"], f"output_root={tmp_path}"]
    assert evaluated(*without_training, "recognizer=nearest_goal").scored.credit[9::10].all()


def test_a_fold_needs_its_own_people_and_others(tmp_path):
    pointing_source(source := tmp_path / "source")
    with pytest.raises(UserError, match="by one of user_009, user_010"):
        conditions(vr_pointing, source, tmp_path, part=2)
    shutil.rmtree(source / "data/study_1/user_005")
    with pytest.raises(UserError, match="another person to learn from"):
        conditions(vr_pointing, source, tmp_path)


def pedestrian_source(folder):
    """Ten people, whose rows are ordered by frame. The odd ones walk east."""
    (site := folder / "datasets/ETH/seq_eth").mkdir(parents=True)
    rng = np.random.default_rng(0)
    rows = [
        [6 * step, person, step * (1 if person % 2 else -1), 0, 3 + rng.normal(0, 0.1), 9, 0, 9]
        for step, person in itertools.product(range(11), range(1, 11))
    ]
    np.savetxt(site / "obsmat.txt", rows, "%16.7e", newline="\r\n")
    (site / "destinations.txt").write_text(
        "  -1.0000000e+01   3.0000000e+00\n   1.0000000e+01   3.0000000e+00" + " " * 9
    )
    return folder


def test_pedestrians_are_labelled_by_their_ends_and_are_the_same_people_under_each_seed(tmp_path):
    by_seed = conditions(pedestrians, pedestrian_source(tmp_path / "source"), tmp_path)
    plans = [plan(*each.overrides, f"output_root={tmp_path}", "recognizer=neighbours") for each in by_seed]
    assert [checked.settings.seed for checked in plans] == [10, 11, 12] and len(plans[0].problems) == 5
    assert len({checked.stored.digest for checked in plans}) == 1 and {each.unit for each in by_seed} == {None}
    for track, positions in views(plans[0]):
        assert track.goal == ((10, 3) if int(track.name[-1]) % 2 else (-10, 3))
        assert list(map(len, positions)) == [3, 5, 7, 9] * 2


def with_objects(path):
    with path.open("wb") as file:
        np.savez(file, O_Optimal=np.array([{}], object))


def with_a_gap(path):
    first, second, *rest = path.read_text().split("\n")
    path.write_text("\n".join([first, second.rpartition(",")[0] + ",", *rest]))


DAMAGE = {
    "missing": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-25]),
    "another file": lambda path: path.write_text("<html>\n<p>Not found</p>"),
    "pickled objects": with_objects,
}
FILES = [
    (robot_paths, robot_source, "Continuous/scenarios/Aftershock.txt"),
    (robot_paths, robot_source, "Continuous/Aftershock/groupPoints.npy"),
    (robot_paths, robot_source, "Continuous/Aftershock/group0/stateData21.npz"),
    (pedestrians, pedestrian_source, "datasets/ETH/seq_eth/obsmat.txt"),
    (pedestrians, pedestrian_source, "datasets/ETH/seq_eth/destinations.txt"),
    (vr_pointing, pointing_source, "data/study_1/user_001/s0.csv"),
]


@pytest.mark.parametrize(("benchmark", "write", "file"), FILES, ids=[file for *_, file in FILES])
def test_a_damaged_file_is_named(benchmark, write, file, tmp_path):
    write(tmp_path / "source")
    path = tmp_path / "source" / file
    original, kinds = path.read_bytes(), dict(DAMAGE)
    if benchmark is vr_pointing:  # A person may have any number of sessions.
        kinds["missing"] = with_a_gap
    for damage in kinds.values():
        path.write_bytes(original)
        damage(path)
        with pytest.raises(UserError, match=rf"{path.name} is (missing|damaged).*--source"):
            conditions(benchmark, tmp_path / "source", tmp_path)


@pytest.mark.slow
@pytest.mark.skipif(not (REAL_DATA / "robot-paths").is_dir(), reason="needs ten scenes of the robot benchmark")
def test_on_the_robots_tuning_scenes(tmp_path):
    (condition,) = conditions(robot_paths, robot_source(tmp_path / "source"), tmp_path)
    cuts = [override for override in condition.overrides if override.startswith("observe.")]

    def scored(recognizer):
        results = []
        for scene in sorted((REAL_DATA / "robot-paths").iterdir()):
            tracks = with_last_points_repeated(pd.read_csv(scene / "tracks.csv"))
            data = [stored_as("data.path", tracks, tmp_path / "tracks.parquet"), f"data.goals={scene}/goals.csv"]
            overrides = [*data, *cuts, f"env.map={scene}/map.map", f"output_root={tmp_path}"]
            results.append(evaluated(*overrides, f"recognizer={recognizer}").scored)
        return ScoredQueries(*(np.concatenate([vars(each)[name] for each in results]) for name in ("scores", "truth")))

    assert scored("nearest_goal").credit.mean() == pytest.approx(0.407, abs=0.0005)
    assert scored("cost_difference").credit.mean() == pytest.approx(0.596, abs=0.02)
    ours = scored("inverse_planning")
    assert ours.credit.mean() >= 0.62 and ours.calibration_error <= 0.05
