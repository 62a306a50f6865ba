"""What `neighbours`, `lstm` and `ranker` have in common."""

import dataclasses
import subprocess
import sys

import numpy as np
import pytest
from support import ENVIRONMENT, EXAMPLES, REPOSITORY, plan, refusal, summary
from walks import DESK, DOOR, LIFT, PLACES, evaluated, measured, stored, walks

import gr_runner
from gr_runner.types import part_of

QUICK = {
    "neighbours": ["recognizer=neighbours"],
    "lstm": ["recognizer=lstm", "recognizer.networks=2", "recognizer.updates=75", "recognizer.hidden_size=16"],
    "ranker": ["recognizer=ranker", "recognizer.networks=2", "recognizer.updates=75"],
}
each_learner = pytest.mark.parametrize("learner", QUICK.values(), ids=QUICK)
PEDESTRIANS = REPOSITORY.parent / "shared/real-data/pedestrians"
WITH_AN_UNCHOSEN = {**PLACES, "roof": (0.0, -10.0)}


def to_learn_from(folder, episodes):
    return stored(folder, episodes, WITH_AN_UNCHOSEN).replace("data.path", "data.train")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("walks")
    scored = stored(folder / "scored", walks([6, 6, 6], seed=1), WITH_AN_UNCHOSEN)
    return [scored, to_learn_from(folder / "training", walks([24, 10, 5], subjects=12))]


@each_learner
def test_a_learner_learns_from_uneven_counts_in_every_mode(learner, data):
    longer = [override.replace("updates=75", "updates=200") for override in learner]
    metrics = measured(*data, *longer, "observe.modes=[prefix,subset,window]")
    assert metrics["nearest_goal/prefix/30"] == 0
    assert min(metrics[f"accuracy/{mode}/30"] for mode in ("prefix", "subset", "window")) >= 0.85
    assert metrics["log_loss/all"] < 0.2 and metrics["convergence/all"] > 0.75


@each_learner
def test_a_learner_obeys_the_protocol(learner, data):
    assert gr_runner.check_recognizer([*data, *learner]) is None


@each_learner
def test_a_learner_follows_an_episode_and_is_the_same_when_loaded(learner, data, tmp_path):
    checked, recognizer = plan(*data, *learner), gr_runner.load_recognizer([*data, *learner])
    recognizer.save(tmp_path / "saved")
    whole = checked.stored.seen_by(checked.observer).full_view(7)
    expected = checked.recognition.prepare().scores([part_of(whole, slice(step + 1)) for step in range(len(whole))])
    for each in (recognizer, gr_runner.load_recognizer(tmp_path / "saved")):
        assert np.array([each.update(state) for state in whole.states]) == pytest.approx(expected)
    # `ranker` can recognize a goal without examples, so it keeps more belief in one than the other learners do.
    most = 0.1 if "recognizer=ranker" in learner else 0.05
    assert 0 < expected[:, 3].max() < most and recognizer.goals[expected[-1].argmax()] == DESK


@each_learner
def test_with_shuffled_labels_it_falls_to_the_majority_rate(learner, tmp_path):
    episodes = list(walks([54, 24, 12]))
    labels = np.random.default_rng(0).permutation(len(episodes))
    shuffled = [dataclasses.replace(each, goal=episodes[n].goal) for each, n in zip(episodes, labels, strict=True)]
    metrics = measured(stored(tmp_path / "data", shuffled), *learner, "data.folds=2")
    assert metrics["majority/all"] == pytest.approx(0.6) and metrics["accuracy/all"] == pytest.approx(0.6, abs=0.05)


def test_an_assumed_prior_takes_the_place_of_the_learned_one(tmp_path):
    """All episodes are one path, so nothing but the prior is left."""
    path = next(walks([1]))
    alike = [dataclasses.replace(path, goal=goal, name=None) for goal in [DOOR] * 30 + [DESK] * 10]
    overrides = [stored(tmp_path / "scored", walks([1], seed=1)), to_learn_from(tmp_path / "training", alike)]
    overrides += ["recognizer=neighbours", "recognizer.voters=1000", "assume.goals=[desk,door]"]
    for prior, door in {"uniform": 0.75, "training": 0.75, "[1,1]": 0.5, "[9,1]": 0.1}.items():
        assert evaluated(*overrides, f"assume.prior={prior}").scored.scores[:, 1] == pytest.approx(door, abs=0.02)


@pytest.mark.slow
@each_learner
def test_one_episode_for_each_goal_is_enough(learner, data, tmp_path):
    metrics = measured(data[0], to_learn_from(tmp_path / "three", walks([1, 1, 1])), *learner)
    assert metrics["accuracy/prefix/70"] == 1


def test_without_labels_or_a_simulator_it_names_the_fix(data):
    assert "Add data.folds=5" in refusal(data[0], "recognizer=lstm")
    assert "needs states" in refusal("env=minigrid_lava", "recognizer=neighbours", "observe.channels=[actions]")


def test_a_table_to_learn_from_gives_its_goals_to_a_loaded_recognizer(tmp_path):
    folder = REPOSITORY / "examples/tracks"
    overrides = [f"data.train={folder}/tracks.csv", f"data.goals={folder}/goals.csv", f"output_root={tmp_path}"]
    recognizer = gr_runner.load_recognizer(
        [*overrides, "env=map", "recognizer=neighbours", "observe.channels=[states]"]
    )
    walk = next(iter(plan(*(o.replace("data.train", "data.path") for o in overrides)).stored))
    beliefs = [recognizer.update(position) for position in walk.states["achieved_goal"]]
    assert recognizer.goals[beliefs[-1].argmax()] == walk.goal


def test_a_fold_without_an_example_is_refused(tmp_path):
    overrides = [stored(tmp_path / "data", walks([3, 1])), "recognizer=neighbours", "data.folds=2"]
    with pytest.raises(gr_runner.UserError, match="no episode toward any of the candidates"):
        evaluated(*overrides, f"assume.goals=[{list(DESK)},{list(LIFT)}]")


def test_neighbours_simulates_with_the_planner_and_without_torch(tmp_path):
    (tmp_path / "hall.txt").write_text("#########\n#.......#\n#.#####.#\n#...S...#\n#########\n")
    script = f"""
import sys, gr_runner
overrides = ["env=map", "env.map={tmp_path}/hall.txt", "env.goals=[[2,1],[6,1]]", "recognizer=neighbours", "noise=none"]
recognizer = gr_runner.load_recognizer(overrides)
assert [recognizer.update(dict(observation=[x, 3], achieved_goal=[x, 3])) for x in (4, 5, 6)][-1][1] > 0.8
assert "torch" not in sys.modules
"""
    environment = {**ENVIRONMENT, "PYTHONPATH": str(REPOSITORY)}
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, timeout=300).returncode == 0


def test_a_learner_trains_an_agent_only_where_there_is_no_planner():
    assert plan("recognizer=lstm").recognizer_specs == []
    assert plan("env=puck", "recognizer=lstm", config_dir=EXAMPLES).recognizer_specs


@pytest.mark.slow
@pytest.mark.parametrize("name", QUICK)
@pytest.mark.parametrize("env", ["point_maze_obstacles", "minigrid_lava", "panda_reach", "puck"])
def test_a_learner_learns_from_its_own_simulations(name, env, run):
    actor = "agent" if env == "puck" else "planner"
    result = run(f"env={env}", f"actor={actor}", f"recognizer={name}", config_dir=EXAMPLES)
    assert result.metrics["recognition/accuracy/prefix/100"] >= 0.9
    assert result.metrics["recognition/accuracy/all"] >= result.metrics["recognition/nearest_goal/all"]
    assert summary(result.directory)["warnings"] == []


@pytest.mark.slow
@pytest.mark.skipif(not PEDESTRIANS.is_dir(), reason="needs the ETH Walking Pedestrians")
def test_neighbours_beats_the_plain_nearest_neighbours_on_pedestrians(tmp_path):
    overrides = [f"data.path={PEDESTRIANS}/obsmat.txt", f"data.goals={PEDESTRIANS}/destinations.txt"]
    overrides += [f"data.columns.{name}" for name in ("t=0", "track=1", "x=2", "y=4")]
    overrides += [f"output_root={tmp_path}", "recognizer=neighbours", "data.folds=5"]
    results = [measured(*overrides, f"seed={seed}") for seed in range(3)]
    assert np.mean([metrics["accuracy/prefix/30"] for metrics in results]) > 0.87
    assert np.mean([metrics["accuracy/prefix/50"] for metrics in results]) > 0.92
