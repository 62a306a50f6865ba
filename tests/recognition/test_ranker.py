"""What is particular to `ranker`. `test_learners` has what it shares with the other learners."""

import dataclasses

import numpy as np
import pytest
from support import REPOSITORY, plan, refusal
from walks import DESK, DOOR, LIFT, PLACES, evaluated, measured, stored, track, walks

import gr_runner
from gr_runner.types import Observation

RANKER = ["recognizer=ranker", "recognizer.networks=1", "recognizer.hidden_size=16", "observe.modes=[prefix]"]
PEDESTRIANS = REPOSITORY.parent / "shared/real-data/pedestrians"


def overrides_for(folder, scored, training, goals=PLACES, training_goals=None):
    learnt = stored(folder / "training", training, training_goals or goals).replace("data.path", "data.train")
    return [stored(folder / "scored", scored, goals), learnt, *RANKER]


def lines(goals, seed, **fields):
    """A straight, shaky track from near the origin to each of the goals."""
    rng = np.random.default_rng(seed)
    for goal in goals:
        points = np.linspace(rng.normal(0, 0.5, len(goal)), goal, 12)
        yield track(points + rng.normal(0, 0.05, points.shape), goal, **fields)


def test_neither_the_units_nor_the_origin_change_the_answers(tmp_path):
    def scores(folder, scale, origin):
        def moved(goal):
            return tuple((np.array(goal) * scale + origin).tolist())

        def converted(episodes):
            for each in episodes:
                times = origin + np.arange(len(each.states)) / scale
                yield dataclasses.replace(each, states=each.states * scale + origin, goal=moved(each.goal), times=times)

        goals = {name: moved(goal) for name, goal in PLACES.items()}
        data = overrides_for(folder, converted(walks([2, 2, 2], seed=1)), converted(walks([6, 6, 6])), goals)
        return evaluated(*data, "recognizer.updates=30").scored.scores

    assert scores(tmp_path / "millimetres", 1000, 5000) == pytest.approx(scores(tmp_path / "metres", 1, 0), abs=0.01)


def test_it_reads_speed_from_times_or_else_from_steps(tmp_path):
    """All tracks have the same points. Those toward the door take a third of the time."""

    def timed(count, seed):
        for number, each in enumerate(lines([(5.0, 5.0)] * count, seed)):
            goal, seconds = [(DOOR, 1.0), (DESK, 3.0), (DESK, 3.0)][number % 3]
            yield dataclasses.replace(each, goal=goal, times=100 * number + seconds * np.arange(len(each.states)))

    overrides = overrides_for(tmp_path, timed(6, seed=1), timed(30, seed=0))
    prepared, states = plan(*overrides).recognition.prepare(), np.linspace([0, 0], [5, 5], 12)[:6]
    views = [Observation(states, None, np.arange(6), times) for times in (np.arange(6.0), 3 * np.arange(6.0), None)]
    fast, slow, without_times = prepared.scores(views)
    assert fast[0] > 0.8 and slow[1] > 0.8 and without_times == pytest.approx(slow)


def test_it_recognizes_candidates_without_examples_in_three_dimensions(tmp_path):
    """There are more goals than one training view is ranked among."""
    directions = np.random.default_rng(0).normal(size=(40, 3))
    places = [tuple(row) for row in (10 * directions / np.linalg.norm(directions, axis=1, keepdims=True)).tolist()]
    goals = {f"g{number}": place for number, place in enumerate(places)}
    scored, training = lines(places[34:], seed=1), lines(places[:34], seed=0)
    overrides = overrides_for(tmp_path, scored, training, goals, dict(list(goals.items())[:34]))
    assert measured(*overrides, "recognizer.updates=30")["accuracy/prefix/70"] == 1


def test_a_goal_is_not_held_to_be_unpopular_where_it_was_no_candidate(tmp_path):
    """All tracks are alike. The desk was chosen in 3 of 4 cases that had it, and the lift in none."""
    path = next(walks([1]))
    cases = [(DOOR, (DOOR, LIFT))] * 40 + [(DESK, (DOOR, DESK))] * 30 + [(DOOR, (DOOR, DESK))] * 10
    training = [dataclasses.replace(path, goal=goal, candidates=own, name=None) for goal, own in cases]
    overrides = overrides_for(tmp_path, walks([1], seed=1), training)
    door, desk, lift = (
        plan(*overrides).recognition.prepare().scores([Observation(path.states[:6], None, np.arange(6))])[0]
    )
    assert desk / (desk + door) == pytest.approx(0.75, abs=0.1) and lift < 0.1 * door


def test_an_assumed_prior_takes_the_place_of_the_learned_one(tmp_path):
    """All episodes are one path, so nothing but the prior is left."""
    path = next(walks([1]))
    alike = [dataclasses.replace(path, goal=goal, name=None) for goal in [DOOR] * 30 + [DESK] * 10]
    overrides = [*overrides_for(tmp_path, walks([1], seed=1), alike), "assume.goals=[desk,door]"]
    for prior, door in {"uniform": 0.75, "[9,1]": 0.1}.items():
        assert evaluated(*overrides, f"assume.prior={prior}").scored.scores[:, 1] == pytest.approx(door, abs=0.1)


def test_a_far_candidate_a_track_that_stands_still_and_one_of_a_single_point_do_no_harm(tmp_path):
    odd = [track([[1, 1]] * 5, DOOR), track([[2, 0]], DOOR)]
    goals = {**PLACES, "north": (0.0, 1e9)}
    overrides = overrides_for(tmp_path, lines([DOOR, DESK], seed=1), [*odd, *lines([DOOR, DESK] * 3, seed=0)], goals)
    assert measured(*overrides, "recognizer.updates=30")["accuracy/prefix/70"] == 1


def test_on_a_map_it_simulates_and_follows_shortest_paths(tmp_path):
    """The way to the first goal begins by leading away from it."""
    (tmp_path / "hall.txt").write_text("#########\n#.......#\n#.#######\n#...S...#\n#########\n")
    overrides = ["env=map", f"env.map={tmp_path}/hall.txt", "env.goals=[[7,1],[7,3]]", "noise=none"]
    recognizer = gr_runner.load_recognizer([*overrides, *RANKER, "recognizer.episodes=5", "observe.channels=[states]"])
    assert [recognizer.update([x, 3]) for x in (4, 3, 2)][-1][0] > 0.9


def test_episodes_without_positions_are_refused():
    events = f"data.path={REPOSITORY}/examples/events/kitchen.csv"
    assert "recognizer=ranker needs states" in refusal(events, "recognizer=ranker", "data.folds=2")


@pytest.mark.slow
@pytest.mark.skipif(not PEDESTRIANS.is_dir(), reason="needs the ETH Walking Pedestrians")
def test_it_is_accurate_and_calibrated_on_pedestrians(tmp_path):
    overrides = [f"data.path={PEDESTRIANS}/obsmat.txt", f"data.goals={PEDESTRIANS}/destinations.txt"]
    overrides += [f"data.columns.{name}" for name in ("t=0", "track=1", "x=2", "y=4")]
    overrides += [f"output_root={tmp_path}", "observe.fractions=[0.3,0.5,0.7,0.9]", "data.folds=5", "seed=11"]
    metrics = measured(*overrides, "recognizer=ranker")
    assert metrics["accuracy/partial"] > 0.936 and metrics["calibration_error"] < 0.03
