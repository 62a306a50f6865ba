"""What a stored model tells of its training."""

import json

import pytest
from support import TESTS, client, summary, tiny

from gr_runner.agents.store.model_store import ModelRecord, steps_to_learn
from gr_runner.storage.migrations.results import redefined_metrics
from gr_runner.storage.record import read_record


def test_the_learning_curve_reaches_mlflow_and_the_run_folder(default_run, root):
    history = client(root).get_metric_history(default_run.mlflow_run_id, "eval/success_rate")
    curve = sorted((point.step, point.value) for point in history)
    assert curve == [(12_000, 1), (24_000, 1)] and default_run.metrics["model/steps_to_90"] == 12_000
    stored = json.loads((default_run.directory / "curves.json").read_text())[default_run.models[0].key]
    assert [(step, scalars["eval/success_rate"]) for step, scalars in stored] == curve


@pytest.mark.parametrize(
    ("rates", "step"),
    [([0, 1, 0.5, 0.9, 1, 0.2], 3), ([0, 0.5, 0.9], 2), ([1, 1], 0), ([0, 1, 0.8], None), ([], None)],
)
def test_one_lucky_point_is_not_learning(rates, step):
    assert steps_to_learn([(index, {"rate": rate}) for index, rate in enumerate(rates)], "rate") == step


def test_a_trainings_warning_reaches_every_summary_and_is_shown_once(run, tmp_path, capsys):
    idle = [*tiny("gym", "sac"), "algorithm.params.learning_starts=99", "rollout.episodes=1", f"output_root={tmp_path}"]
    for source in ("trained", "cache"):
        result = run(*idle)
        assert result.models[0].source == source and capsys.readouterr().err.count("learns nothing") == 1
        assert sum("learns nothing" in warning for warning in summary(result.directory)["warnings"]) == 1


@pytest.mark.slow
def test_a_warning_about_a_recognizers_agents_reaches_the_summary(run):
    agent = ["recognizer=draco", "recognizer.agent.train.timesteps=20", "recognizer.agent.train.eval.episodes=1"]
    (warning,) = summary(run("actor=planner", "rollout.episodes=1", "rollout.require_success=false", *agent).directory)[
        "warnings"
    ]
    assert warning.startswith("In the recognizer's training") and "learns nothing" in warning


def test_a_model_of_release_0_1_has_no_warnings():
    for key in ("958734c15632faa9", "cd0713e95e909f8a"):
        assert ModelRecord(key, TESTS / "fixtures/v1/models" / key, 0, "cache").warnings() == []


def test_steps_to_90_of_release_0_2_rested_on_probes_and_is_not_compared():
    assert "steps_to_90" in redefined_metrics(read_record(TESTS / "fixtures/v2/linked"), {})
