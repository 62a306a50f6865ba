"""A saved recognizer keeps its models, whatever keys they would be given today."""

import numpy as np
import pytest

import gr_runner
from gr_runner.agents import spec

ROOM = ["env=map", 'env.map="S....\n.....\n....."', "env.goals=[[4,0],[4,2],[0,2]]", "noise=none"]
GRAML = ["recognizer=graml", "recognizer.pairs=200", "recognizer.base_goals=2", "recognizer.base_episodes=2"]


def beliefs_of(recognizer):
    return [recognizer.update([x, 0], 0) for x in range(3)]


@pytest.mark.slow
@pytest.mark.parametrize("method", [["recognizer=graql", "recognizer.agent.rollout=per_goal"], GRAML])
def test_other_rules_for_keys_train_nothing_and_change_no_belief(method, tmp_path, monkeypatch, capsys):
    recognizer = gr_runner.load_recognizer([*ROOM, *method, f"output_root={tmp_path}/out"])
    expected = beliefs_of(recognizer)
    recognizer.save(tmp_path / "saved")
    saved = {path.read_bytes() for path in (tmp_path / "saved").glob("models/*/manifest.json")}
    assert len(saved) > 1
    capsys.readouterr()

    monkeypatch.setattr(spec, "TRAINER_VERSION", spec.TRAINER_VERSION + 1)
    loaded = gr_runner.load_recognizer(tmp_path / "saved")
    assert np.array_equal(beliefs_of(loaded), expected)
    loaded.save(tmp_path / "again")
    assert {path.read_bytes() for path in (tmp_path / "again").glob("models/*/manifest.json")} <= saved
    assert np.array_equal(beliefs_of(gr_runner.load_recognizer(tmp_path / "again")), expected)
    assert "Training" not in capsys.readouterr().out
