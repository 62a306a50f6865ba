"""Jobs on a table of tracks."""

import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ENVIRONMENT, REPOSITORY, cli, client, plan, queries_of, refusal, summary
from track_tables import saved

import gr_runner
from gr_runner.cli.main import main
from gr_runner.data.readers.tracks.positions import place_on_floor
from gr_runner.envs.capabilities import FreeSpace
from gr_runner.planning.grid import OccupancyGrid

EXAMPLE = REPOSITORY / "examples" / "tracks"
SHARED = REPOSITORY.parent / "shared" / "real-data"
HALL = f"env.map={EXAMPLE}/hall.map"
ODD_NAME = "=<b>R&D_$1$"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the public data are not here")


def keys(folder):
    return [f"data.path={folder}/tracks.csv", f"data.goals={folder}/goals.csv", "recognizer=nearest_goal"]


def scene(folder, tracks, goals, axes="x,y"):
    (folder / "tracks.csv").write_text(f"track,{axes}\n" + "\n".join(tracks.split()))
    (folder / "goals.csv").write_text(f"goal,{axes}\n" + "\n".join(goals.split()))
    return [*keys(folder), f"output_root={folder}/out"]


@pytest.fixture(scope="module")
def hall(tmp_path_factory):
    """The example, with an awkward name, a point in a wall, a short track and one without a goal."""
    folder = shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("tracks") / "hall é")
    more = "stub,0,2,2,desk,ana\nstray,0,10.1,6,,ana\nstray,1,20,3,,ana\n"
    for name, added in (("tracks.csv", more), ("goals.csv", "")):
        (folder / name).write_text(((folder / name).read_text() + added).replace("cafe", ODD_NAME))
    return folder


@pytest.fixture(scope="module")
def job(hall, run):
    return run(*keys(hall), HALL, "observe.fractions=[0.3,0.5,0.7,0.9,1]")


def test_a_table_gives_an_ordinary_run_that_tells_what_the_import_changed(job, hall, root):
    data = gr_runner.load_dataset(job.directory)
    first = pd.read_csv(hall / "tracks.csv").query("track == 'walk1'")[["x", "y"]].to_numpy()
    assert [episode.name for episode in data][:3] == ["stray", "walk1", "walk2"] and len(data) == 16
    assert all(np.array_equal(data.trajectory(1).states[key], first) for key in ("observation", "achieved_goal"))
    assert data.trajectory(0).states["observation"][0].tolist() == [9, 6] and data.trajectory(0).goal == (21, 2)
    assert job.metrics["recognition/accuracy/prefix/100"] == 15 / 16 > job.metrics["recognition/accuracy/prefix/30"]
    short, moved, inferred = summary(job.directory)["warnings"]
    assert "1 track of 17 as too short" in short and "1 point of 1 track" in moved and "1 track of 16" in inferred
    assert {"paths.png", "views.png", "belief.png"} <= {path.name for path in job.directory.glob("figures/*")}
    parameters = client(root).get_run(job.mlflow_run_id).data.params
    assert parameters["env.name"] == "map" and "algorithm.name" not in parameters


def test_it_is_scored_reported_and_exported_with_names_as_text(job, tmp_path):
    assert main(["score", str(job.directory), "recognizer=nearest_goal", "--out", str(tmp_path / "again")]) == 0
    assert pd.read_parquet(tmp_path / "again/queries.parquet").equals(queries_of(job))
    assert summary(tmp_path / "again")["warnings"] == summary(job.directory)["warnings"]
    assert main(["export", str(job.directory), "--format", "csv", "--out", str(tmp_path / "csv")]) == 0
    assert pd.read_csv(tmp_path / "csv/episodes.csv")["subject"].nunique() == 5
    assert main(["report", str(job.directory), "--out", str(tmp_path / "report")]) == 0
    for path in [*tmp_path.glob("report/**/*.*"), *job.directory.glob("recognition/*.csv")]:
        unsafe = {".html": ["<b>R&D"], ".tex": ["R&D", "D_$"], ".csv": [",=<b>", '"=<b>']}.get(path.suffix, [])
        assert not any(text in path.read_text() for text in unsafe), path


def test_jobs_share_one_import_and_an_edited_table_is_a_new_job(tmp_path, run, root, capsys):
    overrides = [*scene(tmp_path, "a,0,0 a,4,0 b,0,0 b,0,4", "east,5,0 north,0,5")[:-1], "skip_finished=true"]
    overrides += ["observe.fractions=[1]", "observe.modes=[prefix]", "video.episodes=0"]

    def planned(*more):
        return plan(*overrides, f"output_root={root}", *more)

    first = run(*overrides)
    folder = planned().stored.folder
    assert planned().finished_in() == first.directory
    assert planned("seed=3", "observe.sensor_noise=0.1").stored.folder == folder
    (folder / "steps.parquet").write_bytes(b"damaged")
    assert planned().stored.digest == first.dataset_digest

    scene(tmp_path, "a,0,0 a,4,0 b,0,0 b,0,4", "east,5,0 north,0,5 west,-5,0")
    assert planned().finished_in() is None
    scene(tmp_path, "a,0,1 a,4,0 b,0,0 b,0,4", "east,5,0 north,0,5")
    assert planned().finished_in() is None and planned().stored.folder != folder
    assert main(["reproduce", str(first.directory)]) == 0
    assert "has changed since this run" in capsys.readouterr().err
    assert main(["reproduce", str(first.directory), f"data.path={tmp_path}/tracks.csv"]) == 1
    shutil.rmtree(folder)
    assert main(["reproduce", str(first.directory)]) == 0
    shutil.rmtree(first.directory / "own_files/data")
    assert main(["reproduce", str(first.directory)]) == 2
    assert "has moved or changed" in capsys.readouterr().err


def test_a_run_on_folders_keeps_no_unused_column_and_is_reproduced_from_its_copy(tmp_path):
    inputs = tmp_path / "inputs"
    for name, end in {"walks/a": "4,0", "walks/b": "0,4", "more/c": "3,1", "more/d": "1,3"}.items():
        saved(inputs, f"x,y,email\n0,0,ana@example.org\n0.5,0.5,\n{end},\n", f"{name}.csv")
    saved(inputs, "goal,x,y,owner\neast,5,0,bo@example.org\nnorth,0,5,\n", "walks/goals.csv")
    overrides = [f"data.path={inputs}/walks", f"data.train={inputs}/more/*.csv", f"data.goals={inputs}/walks/goals.csv"]
    result = gr_runner.run([*overrides, "recognizer=neighbours", "video.episodes=0", f"output_root={tmp_path}/out"])
    assert [episode.name for episode in gr_runner.load_dataset(result.directory)] == ["a", "b"]
    assert not any(b"example.org" in path.read_bytes() for path in tmp_path.glob("out/**/*") if path.is_file())
    copy = shutil.copytree(result.directory, tmp_path / "elsewhere/run")
    shutil.rmtree(inputs)
    shutil.rmtree(tmp_path / "out")
    assert main(["reproduce", str(copy), f"output_root={tmp_path}/new"]) == 0
    assert len(gr_runner.load_dataset(copy)) == 2


def test_with_inferred_labels_the_default_views_leave_out_the_whole_track(tmp_path):
    overrides = scene(tmp_path, "a,0,0 a,4,0 b,0,0 b,0,4", "east,5,0 north,0,5")
    assert plan(*overrides).settings.observe.fractions == [0.3, 0.5, 0.7, 0.9]
    assert plan(*overrides, "observe.fractions=[1]").settings.observe.fractions == [1]
    assert plan(*keys(EXAMPLE), overrides[-1], "data.columns.t=null").settings.observe.fractions[-1] == 1


def test_with_inferred_labels_the_step_metrics_stop_at_the_longest_view(tmp_path):
    """Of ten steps, the first five head for the other goal, and the last five are near the track's own."""
    east = [*(f"a,0,{y}" for y in range(1, 6)), *(f"a,{x},0" for x in range(15, 21))]
    north = [*(f"b,{x},0" for x in range(1, 6)), *(f"b,0,{y}" for y in range(15, 21))]
    overrides = [*scene(tmp_path, " ".join(east + north), "east,20,0 north,0,20"), f"output_root={tmp_path}/out"]
    overrides += ["recognizer=cost_difference", "observe.commit_at=0.9999", "video.episodes=0"]

    def metrics(fractions):
        return gr_runner.run([*overrides, f"observe.fractions={fractions}"]).metrics

    half, most = metrics([0.5]), metrics([0.5, 0.8])
    assert half["recognition/ranked_first/all"] == pytest.approx(0.1)  # The first step alone is a tie.
    assert half["recognition/convergence/all"] == half["recognition/commit/rate"] == 0
    assert most["recognition/ranked_first/all"] == pytest.approx(3.5 / 8)
    assert most["recognition/convergence/all"] == pytest.approx(3 / 8)
    assert most["recognition/commit/accuracy"] == 1


def test_a_mistake_in_the_goals_is_blamed_on_their_key(tmp_path):
    assert refusal(*scene(tmp_path, "a,0,0 a,4,0", "east,5,oops north,0,5")).startswith("data.goals: ")


def test_tracks_in_a_closed_room_need_no_starts(tmp_path):
    room = [".#######....", *[".#.....#...."] * 3, ".#######....", *["............"] * 3]
    overrides = scene(tmp_path, "a,2,1 a,5,1 b,2,1 b,2,3", "east,6,1 south,3,3")
    planned = plan(*overrides, f"env.map={saved(tmp_path, chr(10).join(room), 'plan.txt')}", "observe.fractions=[1]")
    assert planned.goals == [(6, 1), (3, 3)] and not any("No way" in warning for warning in planned.warnings)


def test_a_table_can_be_learned_from_and_can_set_up_a_recognizer(tmp_path):
    overrides = scene(tmp_path, "a,0,0 a,4,0 b,0,0 b,0,4", "east,5,0 north,0,5")
    (tmp_path / "train.csv").write_text("track,x,y,goal\nc,1,1,NORTH\nc,1,4,north\nd,1,1,east\n")
    planned = plan(*overrides, f"data.train={tmp_path}/train.csv")
    assert [episode.goal for episode in planned.training] == [(0, 5)]
    assert any(warning.startswith("data.train: Left out 1 track") for warning in planned.warnings)
    assert "would know the answer" in refusal(*overrides, f"data.train={tmp_path}/tracks.csv")
    recognizer = gr_runner.load_recognizer(overrides)
    assert recognizer.goals[int(recognizer.update([0.5, 4]).argmax())] == (0, 5)


@pytest.mark.parametrize(
    ("env", "axes", "points", "places", "goals"),
    [
        ("point_maze_obstacles", "x,y", [[1.1, 1.2], [5.2, 4.9]], "a,5,5.2 b,1,5", [(5, 5), (1, 5)]),
        ("minigrid_lava", "x,y", [[1, 1], [1, 2]], "a,1,3 b,6,5", [(1, 3), (6, 5)]),
        ("parking", "x,y", [[0, 0], [-20.5, 9.25]], "a,-22,14 b,2,-13", [1, 21]),
        (
            "panda_reach",
            "x,y,z",
            [[0, 0, 0.2], [0.1, 0, 0.1]],
            "a,0.1,0,0.1 b,0,0.2,0.1",
            [(0.1, 0, 0.1), (0, 0.2, 0.1)],
        ),
    ],
)
def test_tracks_in_a_built_in_environment_keep_its_figures_coordinates(tmp_path, env, axes, points, places, goals):
    rows = " ".join("walk," + ",".join(map(str, point)) for point in points)
    planned = plan(*scene(tmp_path, rows, places, axes), f"env={env}")
    track = planned.stored.trajectory(0)
    assert list(track.states) == ["achieved_goal"] and np.allclose(planned.domain.position(track.states), points)
    assert planned.goals == goals and track.goal == goals[0]


def test_positions_stay_in_the_tables_units_where_the_map_has_others(tmp_path):
    overrides = scene(tmp_path, "a,101.1,-9.2 a,105.05,-7 a,110,-9", "in,105.6,-7.55 out,110.5,-4.5")
    planned = plan(*overrides, HALL, "env.origin=[100,-10]", "env.resolution=0.5")
    assert planned.stored.trajectory(0).states["observation"].tolist() == [[101.1, -9.2], [104.5, -7], [110, -9]]
    assert planned.goals == [(105.5, -8), (110.5, -4.5)] and "the goal 'in'" in planned.warnings[0]


@given(st.integers(0, 999))
def test_a_point_in_a_wall_goes_to_the_nearest_free_cell_and_no_other_moves(seed):
    rng = np.random.default_rng(seed)
    free = rng.random((6, 9)) < 0.7
    cells, points = np.argwhere(free.T), rng.uniform(-0.5, (8.5, 5.5), (30, 2))
    placed = place_on_floor(FreeSpace(grid=OccupancyGrid(free), reachable=cells, advice=""), cells, points)
    x, y = np.rint(points).astype(int).T
    nearest = cells[np.linalg.norm(points[:, None] - cells, axis=-1).argmin(axis=1)]
    assert np.array_equal(placed.positions, np.where(free[y, x][:, None], points, nearest))


def test_what_cannot_run_is_refused_with_its_cause(tmp_path):
    overrides = scene(tmp_path, "a,1,1 a,5,5 b,1,1 b,40,2", "one,5,5 two,1,5")
    (tmp_path / "solid.txt").write_text("\n".join(["." * 8 + "#" * 40] * 8))
    cases = {
        HALL: "line 5: the point [40.0, 2.0] lies off the map, which has x from -0.5 to 23.5",
        f"env.map={tmp_path}/solid.txt": "deep inside a wall. In all, that holds for 1 point of 1 track ('b')",
        "data.goals=null": "needs its goals",
        f"data.goals={tmp_path}/goal.csv": "Did you mean 'goals.csv'",
        f"data.path={tmp_path}/track.csv": "Did you mean 'tracks.csv'",
        f"data.path={tmp_path}/*.tsv": "matches no file",
        "data.path=null": "data.goals has no effect",
        "data.columns.trak=0": "Did you mean 'track'",
        "env.goals=[[1,1],[2,2]]": "no effect beside data.goals",
        "noise=gaussian": "use assume.noise",
        "env=parking": "lies in no parking spot",
        "recognizer=graql": "needs actions",
    }
    for override, expected in cases.items():
        others = [other for other in overrides if other.partition("=")[0] != override.partition("=")[0]]
        assert expected in refusal(*others, override)
    in_the_maze = [*scene(tmp_path, "a,1,1 a,5,5", "one,5,5 two,1,5"), "env=point_maze_obstacles"]
    assert "positions alone" in refusal(*in_the_maze, "recognizer=bayes")


@pytest.mark.slow
def test_the_example_runs_with_videos_and_without_torch(tmp_path):
    program = "import sys, gr_runner; gr_runner.run(sys.argv[1:]); sys.exit('torch' in sys.modules)"
    overrides = [*keys(EXAMPLE), HALL, f"output_root={tmp_path}", f"hydra.run.dir={tmp_path}/run"]
    status, output = cli("-c", program, *overrides, command=[sys.executable], cwd=REPOSITORY, env=ENVIRONMENT)
    assert status == 0 and "Warning" not in output, output
    assert len(list(tmp_path.glob("run/videos/*.webm"))) == 3


@pytest.mark.slow
def test_a_sweep_imports_its_table_once(hall, tmp_path):
    overrides = [*keys(hall), HALL, f"output_root={tmp_path}", f"hydra.sweep.dir={tmp_path}/sweep", "video.episodes=0"]
    assert main(["-m", *overrides, "seed=0,1", "observe.sensor_noise=0,0.5"]) == 0
    links = [json.loads(path.read_text()) for path in tmp_path.glob("sweep/*/dataset.json")]
    assert len(links) == 4 and {link["path"] for link in links} == set(map(str, tmp_path.glob("imports/[!.]*")))
    assert len({link["path"] for link in links}) == 1 and len(summary(tmp_path / "sweep/3")["warnings"]) == 3


@needs_shared
def test_the_pedestrians_are_read_as_they_are(tmp_path):
    files = [f"data.path={SHARED}/pedestrians/obsmat.txt", f"data.goals={SHARED}/pedestrians/destinations.txt"]
    columns = [f"data.columns.{name}" for name in ("t=0", "track=1", "x=2", "y=4")]
    planned = plan(*files, *columns, f"output_root={tmp_path}")
    labels = [episode.goal for episode in planned.stored]
    assert [labels.count(goal) for goal in planned.goals] == [0, 101, 44, 215]


@needs_shared
@pytest.mark.slow
def test_the_robot_scenes_are_read_as_they_are(tmp_path):
    scenes = sorted(path.parent for path in SHARED.glob("robot-paths/*/tracks.csv"))
    assert scenes
    for folder in scenes:
        planned = plan(*keys(folder), f"env.map={folder}/map.map", f"output_root={tmp_path}")
        assert len(planned.stored) == 56 and not planned.warnings
