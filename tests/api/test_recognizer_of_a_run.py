"""`load_recognizer` of a run's folder, `score`, and the belief at each step."""

import dataclasses
import shutil
import sys

import numpy as np
import pytest
from support import TESTS, cli, queries_of
from walks import DESK, DOOR, LIFT, PLACES, stored, walks

import gr_runner
from gr_runner import Observation, UserError
from gr_runner.types import goal_json

FIXTURES = TESTS / "fixtures"
LAVA = ["env=minigrid_lava", "actor=planner", "rollout.episodes=2", "observe.fractions=[0.3,0.7]"]
MINE = """
import numpy as np

class Mine:
    reads = ["states"]
    def learn_domain(self, context, goals): pass
    def adapt(self, context, goals): self.goals = np.array(goals)
    def score(self, views):
        return [-np.abs(self.goals - view.states[-1]).sum(axis=1) * {} for view in views]
"""


@pytest.fixture(scope="module")
def noisy(run):
    return run(
        *LAVA, "recognizer=inverse_planning", "observe.sensor_noise=0.4", "assume.prior=[1,2,3,4]", "env.task=L2"
    )


@pytest.fixture(scope="module")
def in_folds(run, tmp_path_factory):
    choices = {DOOR: [DOOR, DESK], DESK: [DOOR, DESK, LIFT], LIFT: [DESK, LIFT]}
    episodes = [dataclasses.replace(walk, candidates=choices[walk.goal]) for walk in walks([4, 4, 4])]
    data = stored(tmp_path_factory.mktemp("walks") / "data", episodes, PLACES)
    return run(data, "recognizer=neighbours", "data.folds=2", "observe.sensor_noise=0.5", "observe.fractions=[0.2,0.5]")


def assert_stored_scores(folder, episode=None, **options):
    recognizer = gr_runner.load_recognizer(folder, episode=episode, **options)
    table = gr_runner.load_results(folder).queries.set_index(["episode", "mode", "fraction"])
    for query in gr_runner.load_dataset(folder).queries():
        if episode in (None, query.episode):
            row = table.loc[query.episode, query.mode, query.fraction].filter(like="score.").dropna()
            scores = zip(recognizer.goals, recognizer.score(query.observation), strict=True)
            assert {f"score.{goal_json(goal)}": score for goal, score in scores} == pytest.approx(dict(row), abs=1e-5)
    return recognizer


def assert_stored_beliefs(result):
    beliefs = gr_runner.load_results(result.directory).beliefs()
    queries = queries_of(result).query("mode == 'prefix'")
    wide = beliefs.pivot(index=["episode", "steps_seen"], columns="candidate", values="score").add_prefix("score.")
    assert len(wide) == queries.groupby("episode").episode_length.first().sum()
    at_prefixes = wide.loc[list(zip(queries.episode, queries.steps_seen, strict=True))]
    assert at_prefixes.to_numpy() == pytest.approx(queries[wide.columns].to_numpy(), abs=1e-5, nan_ok=True)
    assert beliefs.groupby(["episode", "steps_seen"]).belief.sum().to_numpy() == pytest.approx(1)
    assert dict(beliefs.groupby("episode").goal.last()) == dict(queries.groupby("episode").goal.last())


def test_it_gives_the_stored_scores_and_beliefs_under_sensor_noise_and_a_prior(noisy):
    assert_stored_scores(noisy.directory)
    assert_stored_beliefs(noisy)


def test_scoring_a_view_leaves_the_followed_episode_as_it_is(noisy):
    recognizer, data = gr_runner.load_recognizer(noisy.directory), gr_runner.load_dataset(noisy.directory)
    episode, other = data.full_view(0), data.observations("subset")[-1]
    for step, action in enumerate(episode.actions[:4]):
        recognizer.score(other)
        belief = recognizer.update({key: values[step] for key, values in episode.states.items()}, action)
    beliefs = gr_runner.load_results(noisy.directory).beliefs(episodes=0)
    assert belief == pytest.approx(beliefs.query("steps_seen == 4").belief.to_numpy())


def test_each_episode_has_the_recognizer_of_its_fold_and_its_own_candidates(in_folds, tmp_path):
    with pytest.raises(UserError, match="as in episode=0"):
        gr_runner.load_recognizer(in_folds.directory)
    for episode in queries_of(in_folds).groupby(["goal", "fold"]).episode.first():
        assert_stored_scores(in_folds.directory, episode)
    assert_stored_beliefs(in_folds)
    recognizer = gr_runner.load_recognizer(in_folds.directory, episode=0)
    assert recognizer.goals == [DOOR, DESK] and recognizer.update([1.0, 1.0]).shape == (2,)
    with pytest.raises(UserError, match="one fold"):
        recognizer.save(tmp_path / "saved")
    with pytest.raises(UserError, match="from 0 to 11"):
        gr_runner.load_recognizer(in_folds.directory, episode=12)


@pytest.mark.parametrize("fixture", ["v2/linked", "v3/tracks", "v3/problems"])
def test_the_runs_of_earlier_releases(fixture, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_stored_scores(FIXTURES / fixture, episode=0)


def test_a_view_of_ones_own_may_have_gaps_and_is_checked():
    recognizer = gr_runner.load_recognizer(["env=map", "env.goals=[[10,0],[0,10]]", "recognizer=nearest_goal"])
    points = np.array([[0.0, 0.0], [7.0, 4.0]])
    assert recognizer.score(Observation(points, None, np.array([0, 9]))) == pytest.approx([-5, -np.hypot(7, 6)])
    for states in (points.tolist(), {"observation": points.tolist(), "achieved_goal": points.tolist()}):
        assert recognizer.score(Observation(states, None, [0, 9])) == pytest.approx([-5, -np.hypot(7, 6)])
    for view, advice in [
        (points, "is a gr_runner.Observation"),
        (Observation(points, None, np.array([9, 0])), "in rising order"),
        (Observation(points, None, np.array([0, 1, 2])), "a row for each"),
        (Observation(None, np.zeros(2), np.array([0, 1])), "the view has none"),
        (Observation(np.zeros((2, 3)), None, np.array([0, 1])), "of shape"),
    ]:
        with pytest.raises(UserError, match=advice):
            recognizer.score(view)


@pytest.mark.parametrize(
    ("fixture", "advice"),
    [("v3/log", "only answers the queries"), ("v1/sweep", "several runs"), ("v1/sweep/0", "had no recognizer")],
)
def test_what_has_no_recognizer_to_load_is_refused(fixture, advice):
    with pytest.raises(UserError, match=advice):
        gr_runner.load_recognizer(FIXTURES / fixture)


def test_an_edited_class_is_refused_and_the_saved_copy_runs_only_if_trusted(run, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (own := tmp_path / "own").mkdir()
    (own / "edited_later.py").write_text(MINE.format("1"))
    data = stored(tmp_path / "data", walks([1, 1, 1]))
    folder = run(data, "recognizer.name=mine", "recognizer._target_=edited_later.Mine", config_dir=own).directory
    assert_stored_scores(folder)

    (own / "edited_later.py").write_text(MINE.format("2.0"))
    del sys.modules["edited_later"]
    with pytest.raises(UserError, match="does not give the scores"):
        gr_runner.load_recognizer(folder)
    recognizer = assert_stored_scores(folder, trust_code=True)
    assert sys.modules["edited_later"].__file__ == str(own / "edited_later.py")
    recognizer.set_goals([[3, 4], [1, 1]])
    assert recognizer.score(Observation(np.zeros((1, 2)), None, np.array([0]))).tolist() == [-7, -2]

    shutil.rmtree(own)
    del sys.modules["edited_later"]
    with pytest.raises(UserError, match="trust_code=True"):
        gr_runner.load_results(folder).beliefs()


@pytest.mark.slow
def test_an_object_from_a_script_is_loaded_and_saved_in_other_processes(tmp_path):
    start = "import gr_runner, numpy as np; view = gr_runner.Observation(np.zeros((1, 2)), None, np.array([0]))\n"
    keys = [stored(tmp_path / "data", walks([1, 1, 1])), "hydra.run.dir=run", "video.episodes=0"]
    for script in [
        f"{MINE.format(3)}\ngr_runner.run({keys}, recognizer=Mine()); loaded = gr_runner.load_recognizer('run')",
        "loaded = gr_runner.load_recognizer('run', trust_code=True); loaded.save('saved')",
        "loaded = gr_runner.load_recognizer('saved', trust_code=True)",
    ]:
        (tmp_path / "script.py").write_text(f"{start}{script}\nprint(loaded.score(view).tolist())")
        assert cli("script.py", command=[sys.executable], cwd=tmp_path)[1].endswith("[-30.0, -30.0, -30.0]\n")


@pytest.mark.slow
def test_cached_agents_are_used_also_after_an_upgrade(run, root, monkeypatch):
    from gr_runner.agents import spec

    result = run(*LAVA, "recognizer=graql", "observe.sensor_noise=0.2")
    models = sorted((root / "models").iterdir())
    assert_stored_beliefs(result)
    monkeypatch.setattr(spec, "versions_of", lambda packages: dict.fromkeys(packages, "99"))
    assert_stored_scores(result.directory)
    assert sorted((root / "models").iterdir()) == models
