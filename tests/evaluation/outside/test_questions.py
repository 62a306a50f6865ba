"""Questions as JSON, their ids, and the materials of a problem."""

import collections
import json
import re

import numpy as np
import pytest
from evaluation.outside.question_folders import json_lines
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from support import REPOSITORY, plan
from walks import DESK, DOOR, LIFT, PLACES, stored, track, walks

import gr_runner
from gr_runner.errors import ConfigError
from gr_runner.evaluation.outside.materials import write_materials
from gr_runner.evaluation.outside.question_folder import assign_views
from gr_runner.evaluation.outside.questions import json_numbers, question_ids, questions_of
from gr_runner.evaluation.scoring import answer_problems

ANY_METHOD = ["recognizer.name=any", "recognizer._target_=gr_runner.evaluation.outside.base.OutsideMethod"]


def problems(*overrides):
    return plan(*overrides, *ANY_METHOD).problems


@pytest.fixture(scope="module")
def tracks(tmp_path_factory):
    return stored(tmp_path_factory.mktemp("walks") / "data", walks([4, 4, 3], subjects=6))


@given(arrays.arrays(st.sampled_from(["f2", "f4", "f8", "i8", "u1", "?"]), arrays.array_shapes()))
def test_finite_numbers_survive_strict_json_exactly_and_others_become_null(values):
    read = np.array(json.loads(json.dumps(json_numbers(values), allow_nan=False)), object)
    is_finite = np.isfinite(values)
    assert read[is_finite].tolist() == values[is_finite].tolist()
    assert all(value is None for value in read[~is_finite])


def test_the_questions_give_the_scores_of_nearest_goal_exactly(tracks):
    checked = plan(tracks, "recognizer=nearest_goal", "observe.sensor_noise=0.3")
    (answers,) = answer_problems(checked.recognition, checked.problems)
    columns = [list(PLACES).index(name) for name in sorted(PLACES)]
    asked = [(row, json.loads(json.dumps(question))) for row, question in questions_of(answers.problem)]
    assert sorted(row for row, _ in asked) == list(range(110))
    for row, question in asked:
        assert list(question) == ["id", "problem", "candidates", "goal_positions", "steps", "positions", "states"]
        distances = np.linalg.norm(np.subtract(question["positions"][-1], question["goal_positions"]), axis=1)
        assert (-distances).tolist() == answers.scores[row, columns].tolist()


def test_ids_follow_the_data_the_views_and_the_seed_and_nothing_else(tracks, tmp_path):
    def ids(*overrides):
        return {each for problem in problems(*overrides) for each in question_ids(problem)}

    usual = ids(tracks)
    assert len(usual) == 110  # The two modes give the same view of a whole episode, under two ids.
    assert all(re.fullmatch("q[a-z2-7]{4}-[a-z2-7]{12}", each) for each in usual)
    assert ids(tracks, "data.folds=3", "assume.goals=[desk,door]", "observe.modes=[subset,prefix]") == usual
    other_data = stored(tmp_path / "other", walks([4, 4, 3], seed=1))
    others = [ids(tracks, "seed=1"), ids(tracks, "observe.step_numbers=false"), ids(other_data)]
    others.append(ids(tracks, "observe.rounding=up"))
    assert len({each[:5] for group in (usual, *others) for each in group}) == 5


def test_a_question_has_its_episodes_own_candidates_and_hides_what_the_observer_hides(tmp_path):
    times = np.array([5.0, 6.5, 7, 9])
    episodes = [
        track([(0, 0), (1, 0), (2, 1)], DOOR, candidates=[DOOR, DESK], times=times),
        track([(0, 1), (-1, 0), (-3, 1)], LIFT, candidates=[LIFT, DOOR], times=times),
    ]
    whole = [stored(tmp_path / "data", episodes), "observe.modes=[prefix]", "observe.fractions=[1]"]
    asked = dict(questions_of(*problems(*whole)))
    assert [asked[row]["candidates"] for row in (0, 1)] == [["desk", "door"], ["door", "lift"]]
    assert asked[1]["goal_positions"] == [list(DOOR), list(LIFT)]
    assert (asked[1]["positions"], asked[1]["times"]) == ([[0, 1], [-1, 0], [-3, 1]], [0, 1.5, 2])
    assert "times" not in dict(questions_of(*problems(*whole, "observe.step_numbers=false")))[0]


def test_states_that_are_no_positions_are_given_whole_and_images_are_refused(tmp_path):
    def made_up(folder, shape):
        rng = np.random.default_rng(0)
        episodes = [gr_runner.Trajectory(rng.random((3, *shape)), actions=np.array([1, 0]), goal=goal) for goal in "ab"]
        gr_runner.write_dataset(tmp_path / folder, episodes)
        return f"data.path={tmp_path / folder}", episodes[0].states

    path, states = made_up("small", (2, 3))
    question = dict(questions_of(*problems(path, "observe.modes=[prefix]", "observe.fractions=[1]")))[0]
    assert (question["states"], question["actions"]) == (states[:2].tolist(), [1, 0])
    assert not {"positions", "goal_positions"} & set(question)

    path, _ = made_up("large", (101, 100))
    with pytest.raises(ConfigError, match=r"10,100 numbers.*observe.channels=\[actions\]"):
        problems(path)
    assert "states" not in next(questions_of(*problems(path, "observe.channels=[actions]")))[1]


def test_the_materials_of_a_fold_hold_the_prior_the_assumed_errors_and_only_the_other_folds(tracks, tmp_path):
    told = ["assume.prior={door:2,desk:1,lift:5}", "assume.sensor_noise=0", "data.folds=3"]
    for problem in problems(tracks, *told, "observe.modes=[prefix]", "observe.fractions=[1]"):
        write_materials(problem, folder := tmp_path / str(problem.fold))
        (description,), training = json_lines(folder / "problem.json"), json_lines(folder / "training.jsonl")
        assert (description["candidates"], description["prior"]) == (["desk", "door", "lift"], [1 / 8, 2 / 8, 5 / 8])
        asked = [question["positions"] for _, question in questions_of(problem)]
        assert len(training) + len(asked) == 11 and not any(episode["positions"] in asked for episode in training)
        for episode in training:
            assert np.linalg.norm(np.subtract(episode["positions"][-1], PLACES[episode["goal"]])) < 3
        subjects = problem.setup.labelled.subjects
        assert len({(each["group"], who) for each, who in zip(training, subjects, strict=True)}) == len(set(subjects))


def test_the_map_in_the_materials_is_in_the_units_of_the_positions(tmp_path):
    (tmp_path / "tracks.csv").write_text("track,x,y,goal\na,10,20,east\na,11,20,east\nb,10,20,south\nb,10,21,south\n")
    (tmp_path / "goals.csv").write_text("goal,x,y\neast,12,20\nsouth,10,22\n")
    (tmp_path / "room.txt").write_text("...\n.##\n..#\n")
    files = [f"data.path={tmp_path}/tracks.csv", f"data.goals={tmp_path}/goals.csv", f"env.map={tmp_path}/room.txt"]
    write_materials(*problems(*files, "env.origin=[10,20]", f"output_root={tmp_path}"), tmp_path / "out")
    (description,) = json_lines(tmp_path / "out/problem.json")
    assert description["map"] == {"origin": [10, 20], "cell_size": 1, "rows": ["...", ".##", "..#"]}
    assert str(tmp_path) not in str(description) and str(REPOSITORY) not in str(description)


def test_participants_see_each_episode_once_and_the_kinds_of_view_are_balanced(tracks):
    folds = problems(tracks, "data.folds=2")
    views = {
        each: (problem.queries.numbers[episode], kind)
        for problem in folds
        for each, episode, kind in zip(
            question_ids(problem), problem.queries.episodes, problem.queries.kinds, strict=True
        )
    }
    for count in (1, 3, 10, 23):
        ids_of = assign_views(folds, count)
        assert len(ids_of) == count
        for own in ids_of.values():
            episodes, kinds = zip(*map(views.get, own), strict=True)
            assert sorted(episodes) == list(range(11))
            assert sorted(collections.Counter(kinds).values()) == [1] * 9 + [2]
        asked = collections.Counter(each for own in ids_of.values() for each in own)
        assert {asked[each] for each in views} <= {count // 10, -(-count // 10)}
