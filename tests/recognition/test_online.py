"""`gr_runner.load_recognizer`."""

import json
import pickle
import shutil

import numpy as np
import pytest
from support import EXAMPLES, GRAML, queries_of

import gr_runner
from gr_runner import UserError
from gr_runner.recognition.nearest_goal import NearestGoal
from gr_runner.tools import versions
from gr_runner.types import take_states

CASES = {
    "bayes": ["env=minigrid_lava", "recognizer=bayes", "recognizer.agents=2"],
    "graql": ["env=minigrid_lava", "recognizer=graql"],
    "draco": ["env=puck", "recognizer=draco"],
    "aura": ["env=puck", "recognizer=aura", "recognizer.region=0.3", "recognizer.fine_tune_steps=1000"],
    "graml": ["env=puck", *GRAML],
    "nearest_goal": ["env=puck", "recognizer=nearest_goal"],
    "heading": ["env=puck", "recognizer=heading"],
    "vote": ["env=puck", "recognizer=vote"],
}


@pytest.fixture
def load(root):
    return lambda *overrides: gr_runner.load_recognizer([f"output_root={root}", *overrides], EXAMPLES)


def follow(recognizer, episode, steps=slice(None), actions=True):
    return [
        recognizer.update(take_states(episode.states, step), episode.actions[step] if actions else None)
        for step in range(len(episode))[steps]
    ]


@pytest.mark.parametrize("case", CASES)
def test_every_recognizer_follows_an_episode_and_comes_back_from_a_folder(
    case, load, feints, lava, tmp_path, monkeypatch, capsys
):
    recognizer = load(*CASES[case])
    episode = gr_runner.load_dataset((feints if "env=puck" in CASES[case] else lava).directory).trajectory(13)
    beliefs = follow(recognizer, episode)
    assert np.sum(beliefs, axis=1) == pytest.approx(1) and recognizer.goals[beliefs[-1].argmax()] == episode.goal
    recognizer.reset()
    assert np.array_equal(follow(recognizer, episode, slice(3)), beliefs[:3])

    recognizer.save(tmp_path / "saved")
    (tmp_path / "saved").rename(tmp_path / "moved")
    capsys.readouterr()
    monkeypatch.setattr(pickle, "loads", None)
    monkeypatch.setattr(versions, "_version", lambda package: "99")  # As after an upgrade.
    assert np.array_equal(follow(gr_runner.load_recognizer(tmp_path / "moved"), episode), beliefs)
    assert "Training" not in capsys.readouterr().out


@pytest.mark.parametrize("channels", ["[states,actions]", "[states]"])
def test_the_belief_is_that_of_the_prefix_in_a_run(channels, load, run, lava):
    table = queries_of(run(*CASES["bayes"], f"observe.channels={channels}")).query("episode == 13 and mode == 'prefix'")
    data = gr_runner.load_dataset(lava.directory)
    beliefs = follow(load(*CASES["bayes"]), data.trajectory(13), actions="actions" in channels)
    ends = [view.steps[-1] for view in data.selections(13) if view.mode == "prefix"]
    np.testing.assert_allclose(np.array(beliefs)[ends], table.filter(like="score."), rtol=1e-9)


def test_goals_change_in_mid_episode_and_a_refused_change_leaves_the_old_ones(load, lava):
    episode, recognizer = gr_runner.load_dataset(lava.directory).trajectory(13), load(*CASES["bayes"])
    follow(recognizer, episode, slice(5))
    recognizer.set_goals(np.array([[4, 7], [6, 5]]), prior=[3, 1])
    with pytest.raises(UserError, match="on lava"):
        recognizer.set_goals([[2, 1], [6, 5]])
    fresh = load(*CASES["bayes"], "assume.goals=[[4,7],[6,5]]", "assume.prior=[3,1]")
    assert recognizer.goals == [(4, 7), (6, 5)]
    assert np.array_equal(follow(recognizer, episode, slice(5, None)), follow(fresh, episode)[5:])


def test_a_bad_step_is_refused_and_leaves_no_trace(load, lava):
    episode, recognizer = gr_runner.load_dataset(lava.directory).trajectory(0), load(*CASES["graql"])
    state = take_states(episode.states, 0)
    for arguments, expected in [
        ((state,), "Give every update its action"),
        ((state, 9), "not in Discrete"),
        (([3, 1], 0), "a dict with"),
        (({**state, "observation": [3, np.nan, 0]}, 0), "finite numbers of shape"),
    ]:
        with pytest.raises(UserError, match=expected):
            recognizer.update(*arguments)
    assert np.array_equal(follow(recognizer, episode), follow(load(*CASES["graql"]), episode))


class CountsActions(NearestGoal):
    def score(self, observations):
        return super().score(observations) + len(observations[0].actions)


def test_a_step_on_which_the_recognizer_fails_leaves_the_earlier_actions(load, lava):
    episode = gr_runner.load_dataset(lava.directory).trajectory(0)
    recognizer = load("env=minigrid_lava", "recognizer.name=mine", f"recognizer._target_={__name__}.CountsActions")
    follow(recognizer, episode, slice(2))
    with pytest.raises(TypeError):
        recognizer.update(take_states(episode.states, 2))
    assert follow(recognizer, episode, slice(2, None))


def test_saving_loses_nothing_and_loading_trusts_nothing(load, tmp_path):
    recognizer = load(*CASES["graql"])
    (tmp_path / "notes.txt").touch()
    with pytest.raises(UserError, match="holds something else"):
        recognizer.save(tmp_path)
    with pytest.raises(UserError, match="no saved recognizer"):
        gr_runner.load_recognizer(tmp_path)
    load(*CASES["nearest_goal"]).save(folder := tmp_path / "saved")
    recognizer.save(folder)
    assert gr_runner.load_recognizer(folder / ".earlier/1").goals[0] == (0.8, 0.8)

    saved = json.loads((folder / "recognizer.json").read_text())
    shutil.rmtree(folder / "models" / saved["models"][0])
    with pytest.raises(UserError, match="damaged"):
        gr_runner.load_recognizer(folder)
    saved["recognizer"] = {"_target_": "os.mkdir", "path": str(tmp_path / "marker")}
    (folder / "recognizer.json").write_text(json.dumps(saved))
    with pytest.raises(UserError, match="not run unasked"):
        gr_runner.load_recognizer(folder)
