"""Stored episodes that give their goals away, and those that only behave as their goals demand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import plan, refusal

import gr_runner
from gr_runner import Trajectory
from gr_runner.data.leaks import describe_leak_in

GOALS = [(4.0, 0.0), (0.0, 4.0), (-3.0, -3.0)]
STEPS = 20


def random_walk(goal, rng):
    return rng.normal(0, 0.3, (STEPS + 1, 2)).cumsum(axis=0)


def noisy_way(goal, rng):
    return np.linspace(rng.normal(0, 1, 2), goal, STEPS + 1) + rng.normal(0, 0.1, (STEPS + 1, 2))


def straight_way(goal, rng):
    return np.linspace((0, 0), goal, STEPS + 1)


def slowing_way(goal, rng):
    return goal + (rng.normal(0, 1, 2) - goal) * 0.7 ** np.arange(STEPS + 1)[:, None]


def crossing(goal, rng):
    return np.linspace(np.negative(goal), goal, STEPS + 1)


def own_lane(goal, rng):
    return np.linspace((-9, goal[1]), goal, STEPS + 1)


def clean_reach(goal, rng):
    time, start = np.linspace(0, 1, STEPS + 1)[:, None], rng.normal(0, 0.03, 2)
    return start + (10 * time**3 - 15 * time**4 + 6 * time**5) * (rng.normal(goal, 0.03) - start)


def walks(way, states, actions=None, goals=GOALS, seed=0):
    """`states` and `actions` take the positions, the goal and a generator."""
    rng, episodes = np.random.default_rng(seed), []
    for goal in goals * (24 // len(goals)):
        facts = way(goal, rng), goal, rng
        episodes.append(Trajectory(states(*facts), actions=actions and actions(*facts)[:-1], goal=goal))
    return episodes


def beside(path, extra):
    return np.hstack([path, np.broadcast_to(extra, (len(path), np.shape(extra)[-1]))])


def velocity(path, *_):
    return np.diff(path, axis=0, append=2 * path[-1:] - path[-2:-1])


def leak_in(episodes):
    return describe_leak_in(episodes, ["desired_goal"], ["states", "actions"])


LEAKS = {
    "copy": lambda path, goal, rng: beside(path, goal),
    "copy first": lambda path, goal, rng: beside(path, goal)[:, ::-1],
    "entry": lambda path, goal, rng: {"achieved_goal": path, "target": beside(path, goal)[:, 2:]},
    "scaled": lambda path, goal, rng: beside(path, np.float32(goal) / 7 + 100),
    "noisy": lambda path, goal, rng: beside(path, rng.normal(goal, 0.05, path.shape)),
    "one-hot": lambda path, goal, rng: beside(path, [goal == other for other in GOALS]),
    "number": lambda path, goal, rng: beside(path, [GOALS.index(goal)]),
    "offset": lambda path, goal, rng: beside(path, goal - path),
    "scaled offset": lambda path, goal, rng: beside(path, (path - goal) / 10),
    "distance": lambda path, goal, rng: beside(path, np.linalg.norm(goal - path, axis=1, keepdims=True)),
    "scaled distance": lambda path, goal, rng: beside(path, np.linalg.norm(goal - path, axis=1, keepdims=True) / 10),
    "bearing": lambda path, goal, rng: beside(path, np.arctan2(*(goal - path).T)[:, None]),
    "late": lambda path, goal, rng: beside(path, np.outer(np.arange(len(path)) > 12, goal)),
}


@pytest.mark.parametrize("way", [random_walk, noisy_way])
@pytest.mark.parametrize("form", LEAKS)
def test_a_goal_in_the_states_is_found(form, way):
    assert "gives the goal away" in leak_in(walks(way, LEAKS[form]))


@pytest.mark.parametrize("form", ["copy", "scaled", "scaled offset"])
def test_it_is_found_where_every_episode_has_a_goal_of_its_own(form):
    scattered = [tuple(goal) for goal in np.random.default_rng(0).normal(0, 4, (24, 2)).tolist()]
    assert "of the states" in leak_in(walks(random_walk, LEAKS[form], goals=scattered))


@pytest.mark.parametrize("way", [random_walk, noisy_way])
@pytest.mark.parametrize("form", ["copy", "one-hot", "scaled"])
def test_a_goal_in_the_actions_is_found(form, way):
    episodes = walks(way, lambda path, *_: path, lambda path, *rest: LEAKS[form](velocity(path), *rest))
    assert "column 2 of the actions" in leak_in(episodes)
    assert describe_leak_in(episodes, [], ["states"]) is None


def test_a_position_that_is_measured_from_the_goal_is_found():
    assert "column 0" in leak_in(walks(random_walk, lambda path, goal, rng: goal - (path - path[0])))


@given(st.integers(0, 10**6), st.integers(1, 30), st.integers(1, 6), st.integers(0, 5), st.sampled_from([0, 1e-9, 1e9]))
def test_columns_that_ignore_the_goal_are_never_refused(seed, count, steps, width, scale):
    rng = np.random.default_rng(seed)
    goals = [GOALS[index] for index in rng.integers(3, size=count)]
    states = scale * rng.normal(size=(count, steps + 1, width))
    episodes = [
        Trajectory(each, actions=rng.normal(size=steps), goal=goal) for each, goal in zip(states, goals, strict=True)
    ]
    assert leak_in(episodes) is None


def with_heading(path, *_):
    x, y = velocity(path).T
    return np.column_stack([path, np.arctan2(y, x), np.hypot(x, y), np.arange(len(path))])


SOUND = {
    "positions": lambda path, *_: path,
    "velocity": lambda path, *_: beside(path, velocity(path)),
    "heading": with_heading,
    "entries": lambda path, *_: {"achieved_goal": path, "observation": beside(path, velocity(path) / 0.04)},
    "constants": lambda path, goal, rng: beside(path, [1, 0, rng.normal(), rng.integers(2)]),
}


@pytest.mark.parametrize("way", [random_walk, noisy_way, straight_way, slowing_way, crossing, own_lane, clean_reach])
@pytest.mark.parametrize("form", SOUND)
def test_behaviour_is_no_leak(form, way):
    for seed, goals in enumerate((GOALS, GOALS[:2], [(x, x**2 / 3) for x in range(1, 7)])):
        assert leak_in(walks(way, SOUND[form], velocity, goals, seed)) is None


def test_clean_reaches_to_near_goals_keep_their_heading_and_not_a_label():
    near = [(-1.0, 3.0), (1.0, 3.0)]
    assert leak_in(walks(clean_reach, with_heading, goals=near)) is None
    assert "column 2" in leak_in(walks(clean_reach, LEAKS["number"]))


def test_a_velocity_sensor_may_be_less_noisy_than_the_positions():
    def measured(path, goal, rng):
        return beside(rng.normal(path, 0.02), rng.normal(velocity(path), 0.002))

    assert leak_in(walks(straight_way, measured)) is None
    assert leak_in(walks(slowing_way, measured)) is None


def test_the_position_need_not_come_first():
    assert leak_in(walks(slowing_way, lambda path, *_: beside(velocity(path), path))) is None


@pytest.mark.parametrize(
    "policy", [lambda path, goal, rng: goal - path, lambda path, goal, rng: 0 * path + np.sign(goal)]
)
def test_a_policy_may_follow_from_the_goal(policy):
    assert leak_in(walks(noisy_way, SOUND["positions"], policy)) is None
    assert leak_in([Trajectory(None, actions=[goal] * 5, goal=goal) for goal in [0, 1, 2] * 8]) is None


def test_a_scene_that_is_the_same_for_all_candidates_is_no_leak():
    rng, rooms = np.random.default_rng(0), [[(0, 1), (1, 0)], [(5, 6), (6, 5)]]
    episodes = [
        Trajectory(beside(noisy_way(goal, rng), room[0]), goal=goal, candidates=room)
        for room in rooms * 6
        for goal in room
    ]
    assert leak_in(episodes) is None


def test_only_a_recognizer_that_would_see_the_leak_is_refused(tmp_path):
    data = gr_runner.write_dataset(tmp_path, walks(random_walk, LEAKS["one-hot"], velocity))
    assert "column 2 of the states" in refusal(f"data.path={tmp_path}", "recognizer=neighbours", "data.folds=3")
    blind = ["recognizer.name=constant", "recognizer._target_=plugins.Constant", "observe.channels=[actions]"]
    assert plan(f"data.path={tmp_path}", *blind).stored.digest == data.digest
