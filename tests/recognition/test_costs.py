"""`cost_difference`, `mirroring` and `inverse_planning`."""

import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mazes import map_file, rooms
from scipy.special import softmax
from support import plan, refusal
from trials import trial

import gr_runner
from gr_runner.types import Observation, part_of

THREE = ["cost_difference", "mirroring", "inverse_planning"]
HOOK = ["S....", "####.", "....."]


def view(points, steps=None):
    positions = np.array(points, float)
    states = {"observation": positions, "achieved_goal": positions}
    return Observation(states, None, np.arange(len(points)) if steps is None else np.array(steps))


@functools.cache
def on_the_plane(name, *goals):
    return gr_runner.load_recognizer(["env=map", f"recognizer={name}", f"env.goals={list(goals)}"])


def prepared(*overrides):
    return plan(*overrides).recognition.prepare()


def test_the_two_baselines_follow_their_formulas_around_a_wall(tmp_path):
    """The goal behind the wall is 10 from the start and 7 from the last point; the other, 1 and 2."""
    place, seen = (
        [*map_file(tmp_path, HOOK), "env.goals=[[0,2],[1,0]]"],
        view([[0, 0], [1, 0], [0, 0], [3, 0]], [0, 1, 2, 5]),
    )
    differences = prepared(*place, "recognizer=cost_difference", "recognizer.beta=0.5").scores([seen])[0]
    assert differences == pytest.approx(softmax([0.5 * 3, 0.5 * -1]))
    assert prepared(*place, "recognizer=mirroring").scores([seen])[0] == pytest.approx([10 / (5 + 7), 1 / (5 + 2)])


def test_goals_on_equally_short_paths_tie_exactly(tmp_path):
    place = [*map_file(tmp_path, ["." * 40] * 40), "env.goals=[[30,11],[37,23]]", "recognizer=cost_difference"]
    assert prepared(*place).scores([view([[0, 0], [1, 1], [2, 1], [3, 2]])]).tolist() == [[0.5, 0.5]]


@pytest.mark.parametrize("name", THREE)
@pytest.mark.parametrize("env", ["point_maze_four_rooms", "minigrid_lava", "panda_reach", "map"])
def test_all_three_obey_the_protocol_wherever_there_are_shortest_paths(env, name, tmp_path):
    place = [*map_file(tmp_path, rooms(0, 4, 3, 0.3)), "env.random_goals=4"] if env == "map" else [f"env={env}"]
    gr_runner.check_recognizer([*place, f"recognizer={name}", "observe.sensor_noise=0.01", "observe.outliers=0.1"])


def test_without_shortest_paths_straight_lines_stand_in_only_when_asked_to():
    assert "recognizer.straight_lines=true" in refusal("env=parking", "recognizer=inverse_planning")
    gr_runner.check_recognizer(["env=parking", "recognizer=inverse_planning", "recognizer.straight_lines=true"])


@pytest.fixture(scope="module")
def in_rooms(tmp_path_factory):
    place = map_file(tmp_path_factory.mktemp("rooms"), rooms(4, 7, 3, 0.5))
    return functools.cache(lambda name: prepared(*place, "env.random_goals=4", f"recognizer={name}").recognizer)


COORDINATES = st.integers(-3, 27) | st.floats(-3, 27)


@settings(max_examples=25)
@given(
    st.sampled_from(THREE),
    st.lists(st.lists(st.tuples(COORDINATES, COORDINATES), min_size=1, max_size=9), min_size=1, max_size=3),
)
def test_any_points_score_alike_whole_by_prefix_and_step_by_step(in_rooms, name, paths):
    recognizer, views = in_rooms(name), [view(path) for path in paths]
    prefixes = recognizer.score([part_of(one, slice(end + 1)) for one in views for end in range(len(one))])
    assert np.isfinite(prefixes).all() and recognizer.score_steps(views) == pytest.approx(prefixes)
    follow = recognizer.follow()
    assert np.array([follow(part_of(views[0], [row])) for row in range(len(views[0]))]) == pytest.approx(
        prefixes[: len(views[0])]
    )


def follow(recognizer, points):
    recognizer.reset()
    return np.array([recognizer.update(point) for point in points])


def test_the_belief_of_inverse_planning_does_not_depend_on_the_unit_or_on_how_often_the_path_is_sampled():
    goals, bend = np.array([[10, 2], [10, -2], [0, 9]]), np.array([[0, 0], [3, 0], [6, 1]])
    beliefs = []
    for unit, count in ((1, 30), (1000, 30), (1, 300)):
        path = np.stack([np.interp(np.linspace(0, 2, count), range(3), axis) for axis in bend.T], axis=1)
        beliefs.append(follow(on_the_plane("inverse_planning", *map(tuple, (goals * unit).tolist())), path * unit)[-1])
    assert beliefs[0] == pytest.approx(beliefs[1]) and beliefs[0] == pytest.approx(beliefs[2], abs=0.05)
    assert beliefs[0].argmax() == 0


def test_inverse_planning_follows_a_change_of_mind_sooner_than_cost_difference_and_skips_false_readings():
    goals, path = (
        ((20, 0), (0, 20)),
        np.concatenate([np.linspace((0, 0), (14, 0), 29), np.linspace((14, 0), (0, 20), 50)[1:]]),
    )
    ours, theirs = (
        follow(on_the_plane(name, *goals), path).argmax(axis=1) for name in ("inverse_planning", "cost_difference")
    )
    assert not ours[3:29].any() and ours[40:].all() and not theirs[40:48].any()
    spoiled = path[:25].copy()
    spoiled[[9, 10, 17, 24]] = [[1, 19], [3, 12], [-5, 15], [0, 20]]
    assert follow(on_the_plane("inverse_planning", *goals), spoiled)[8:, 0].min() > 0.9


def test_new_goals_in_mid_episode_see_the_whole_path_and_a_saved_one_agrees(tmp_path):
    recognizer = gr_runner.load_recognizer([*map_file(tmp_path, rooms(0, 7, 3, 1)), "recognizer=inverse_planning"])
    path = np.linspace((1.5, 2), (6.5, 6), 12)
    recognizer.set_goals([[7, 1], [1, 7]])
    follow(recognizer, path[:-1])
    assert len(recognizer._prepared) == 1  # The first update, with no action, prepared nothing anew.
    recognizer.set_goals([[1, 7], [7, 7], [7, 1]])
    belief = recognizer.update(path[-1])
    recognizer.save(tmp_path / "saved")
    (tmp_path / "floor.txt").unlink()
    assert belief.argmax() == 1 and follow(gr_runner.load_recognizer(tmp_path / "saved"), path)[-1] == pytest.approx(
        belief
    )


@pytest.mark.parametrize(
    ("actor", "sensors"),
    [
        ("actor=planner", []),
        ("actor.temperature=1", ["observe.sensor_noise=1"]),
        ("actor=planner", ["observe.outliers=0.2"]),
        ("actor=detour", []),
        ("actor=switching", []),
    ],
)
@pytest.mark.slow
def test_inverse_planning_leads_the_baselines_and_stays_calibrated(actor, sensors, run, tmp_path):
    place = [*map_file(tmp_path, rooms(21, 11, 4, 0.4)), "env.starts=random", "env.random_goals=6", "seed=21"]
    data = trial(tmp_path, *place, actor, "rollout.episodes=12").data
    ours, theirs = (
        run(f"data.path={data.folder}", f"recognizer={name}", *sensors).metrics
        for name in ("inverse_planning", "cost_difference")
    )
    accuracy = ours["recognition/accuracy/all"]
    assert accuracy > max(theirs["recognition/accuracy/all"], ours["recognition/nearest_goal/all"])
    assert ours["recognition/calibration_error"] < 0.1


def test_inverse_planning_says_when_the_goal_is_none_of_the_candidates(run, tmp_path):
    place = [*map_file(tmp_path, rooms(22, 11, 4, 0.4)), "env.starts=random", "env.random_goals=8", "seed=22"]
    kept = plan(*place).goals[::2]
    metrics = run(*place, "recognizer=inverse_planning", f"assume.goals={kept}").metrics
    assert metrics["recognition/open_set_auroc/prefix/100"] > 0.95 and metrics["recognition/open_set_auroc/all"] > 0.8


def habits(folder, shuffled=False):
    """People bound for the door first walk straight at the desk, at y = 1; those bound for the desk keep to y = −1."""
    rng, places, walks = np.random.default_rng(0), {"door": (5, 12), "desk": (20, 0)}, []
    for number in range(40):
        goal, lane = (places["door"], 1) if number % 4 else (places["desk"], -1)
        path = np.concatenate([np.linspace((0, lane), (12, lane), 12), np.linspace((13, lane), goal, 8)])
        walks.append((path + rng.normal(0, 0.1, path.shape), goal))
    labels = [walks[index][1] for index in (rng.permutation(40) if shuffled else range(40))]
    episodes = [gr_runner.Trajectory(path, goal=goal) for (path, _), goal in zip(walks, labels, strict=True)]
    return gr_runner.write_dataset(folder, episodes, places).folder


@pytest.mark.slow
def test_labelled_tracks_teach_inverse_planning_the_habits_of_a_place_and_shuffled_ones_nothing(run, tmp_path):
    def metrics(folder, *overrides):
        return run(f"data.path={folder}", "recognizer=inverse_planning", "observe.fractions=[0.5]", *overrides).metrics

    true, shuffled = habits(tmp_path / "true"), habits(tmp_path / "shuffled", shuffled=True)
    assert metrics(true)["recognition/accuracy/prefix/50"] == 0.25
    assert metrics(true, "data.folds=2")["recognition/accuracy/prefix/50"] == 1
    assert metrics(shuffled, "data.folds=2")["recognition/accuracy/all"] == pytest.approx(0.75, abs=0.08)
    gr_runner.check_recognizer([f"data.path={shuffled}", f"data.train={true}", "recognizer=inverse_planning"])
