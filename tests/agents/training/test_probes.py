"""Early points of the learning curve, and the warnings that a model keeps."""

import dataclasses
import itertools
import json
import shutil

import numpy as np
import pytest
import training_plugins
from support import TESTS, client, plan, summary, tiny, train, weights

from gr_runner.agents.cache import ModelCache
from gr_runner.agents.store.history import (
    PROBE_MARK,
    learning_curve,
    steps_to_learn,
    training_warnings,
)
from gr_runner.agents.store.model_store import ModelRecord
from gr_runner.agents.training import probes
from gr_runner.agents.training.evaluation import EpisodeResult, summarize
from gr_runner.agents.training.probes import until_enough_failures
from gr_runner.agents.training.training_env import TrainingEnv
from gr_runner.storage.tracking.mirrors import TensorBoard

LONGER = ["train.timesteps=192", "train.eval.every=64", "train.stop_at_success=null", "train.eval.max_steps=3"]
LAVA = ["env=minigrid_lava"]
COUNTING = [*tiny("gym", "dqn"), "env.id=training_plugins:Counting-v0"]


def test_the_default_curve_shows_learning(default_run, root):
    history = client(root).get_metric_history(default_run.mlflow_run_id, "eval/success_rate")
    curve = sorted((point.step, point.value) for point in history)
    assert curve[0] == (0, 0) and curve[-1] == (24_000, 1) and len(dict(curve)) == len(curve) > 5
    assert 2000 < default_run.metrics["model/steps_to_90"] < 8000  # Updates begin at 2,000 steps.
    stored = json.loads((default_run.directory / "curves.json").read_text())[default_run.models[0].key]
    assert [(step, scalars["eval/success_rate"]) for step, scalars in stored] == curve


def content(record):
    """Of the final model and the best."""
    arrays = {}
    for folder in (record.path, record.path / "best"):
        found = [dict(np.load(path)) for path in sorted(folder.glob("*.npz"))]
        networks = [weights(dataclasses.replace(record, path=folder))] if (folder / "model.zip").exists() else []
        arrays[folder == record.path] = found + networks
    return arrays


@pytest.mark.parametrize(
    "overrides",
    [
        LAVA,
        [*tiny("point_maze_obstacles", "sac"), *LONGER],
        [*tiny("point_maze_obstacles", "ppo"), *LONGER, "guidance.alpha=0.5", "guidance.final_alpha=0"],
        [*COUNTING, *LONGER],
    ],
)
def test_probes_change_nothing_else(overrides, tmp_path):
    spec, records = plan(*overrides).all_specs()[0], []
    TrainingEnv(spec).close()  # A process's first one tries the simulator out.
    for is_probed in (True, False):
        training_plugins.Counting.calls = 0
        records += ModelCache(tmp_path / str(is_probed)).obtain([dataclasses.replace(spec, is_probed=is_probed)])
    probed, plain = records
    np.testing.assert_equal(content(probed), content(plain))
    evaluations = [point for point in learning_curve(probed) if PROBE_MARK not in point[1]]
    assert probed.key == plain.key and evaluations == probed.curve() == learning_curve(plain)
    step, first = learning_curve(probed)[0]
    assert step == 0 and PROBE_MARK in first and ("eval_guided/success_rate" in first) == spec.uses_dynamics


def test_a_probe_plays_the_policy_of_its_step(tmp_path, monkeypatch):
    overrides = [*tiny("gym", "ppo"), *LONGER]
    played, probe = {}, probes.Probes._probe

    def watched(self, step):
        scalars = probe(self, step)
        played[step] = {name: values.copy() for name, values in self._learner.weights().items()}
        return scalars

    with monkeypatch.context() as patched:
        patched.setattr(probes.Probes, "_probe", watched)
        patched.setattr(probes, "_SHARE", 10)
        train(tmp_path, *overrides)
    step = max(played)
    assert 0 < step < 192
    np.testing.assert_equal(played[step], weights(train(tmp_path, *overrides, f"train.timesteps={step}")))


def test_a_tables_probes_survive_a_kill(tmp_path):
    specs = plan(*LAVA, "train.eval.every=10000", "train.checkpoint_seconds=0").all_specs()[:1]

    def interrupt(spec, curve):
        if len(curve) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ModelCache(tmp_path).obtain(specs, interrupt)
    resumed, unbroken = (ModelCache(root).obtain(specs)[0] for root in (tmp_path, tmp_path / "unbroken"))
    assert resumed.source == "resumed" and learning_curve(resumed) == learning_curve(unbroken)
    assert 0 < steps_to_learn(learning_curve(resumed), "eval/success_rate") < 10_000


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.85])
def test_a_probe_that_ends_early_is_unbiased(rate):
    expected = 0.0
    for successes in itertools.product([True, False], repeat=10):
        counted, _ = until_enough_failures((EpisodeResult(0, 1, success) for success in successes), allowance=10)
        expected += np.where(successes, rate, 1 - rate).prod() * summarize("eval", counted)["eval/success_rate"]
    assert expected == pytest.approx(rate)


@pytest.mark.parametrize(
    ("rates", "step"),
    [([0, 1, 0.5, 0.9, 1, 0.2], 3), ([0, 0.5, 0.9], 2), ([1, 1], 0), ([0, 1, 0.8], None), ([], None)],
)
def test_one_lucky_point_is_not_learning(rates, step):
    assert steps_to_learn([(index, {"rate": rate}) for index, rate in enumerate(rates)], "rate") == step


@pytest.mark.slow
def test_tensorboard_is_given_the_evaluations_again_after_an_earlier_probe(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    mirror = TensorBoard(tmp_path)
    mirror.scalars([("rate", 0.5, 10), ("rate", 1.0, 20), ("rate", 0.0, 0), ("rate", 0.75, 15)])
    mirror.close("finished", None, True)
    assert [event.step for event in EventAccumulator(str(tmp_path)).Reload().Scalars("rate")] == [
        10,
        20,
        0,
        10,
        20,
        15,
        20,
    ]


def test_a_failing_probe_does_not_cost_the_model(tmp_path, monkeypatch):
    monkeypatch.setattr(probes, "until_enough_failures", lambda *arguments: 1 / 0)
    trained, cached = (train(tmp_path, *LAVA) for _ in range(2))
    assert "has no early points" in training_warnings(trained)[0] and training_warnings(cached) == []
    assert learning_curve(cached) == cached.curve() != []


def test_a_trainings_warning_reaches_every_summary_and_is_shown_once(run, tmp_path, capsys):
    idle = [*tiny("gym", "sac"), "algorithm.params.learning_starts=99", "rollout.episodes=1", f"output_root={tmp_path}"]
    for source in ("trained", "cache"):
        result = run(*idle)
        assert result.models[0].source == source and capsys.readouterr().err.count("learns nothing") == 1
        assert sum("learns nothing" in warning for warning in summary(result.directory)["warnings"]) == 1


@pytest.mark.slow
def test_so_does_one_about_a_recognizers_agents(run):
    agent = ["recognizer=draco", "recognizer.agent.train.timesteps=20", "recognizer.agent.train.eval.episodes=1"]
    (warning,) = summary(run("actor=planner", "rollout.episodes=1", "rollout.require_success=false", *agent).directory)[
        "warnings"
    ]
    assert warning.startswith("In the recognizer's training") and "learns nothing" in warning


def test_a_model_of_the_first_release_has_no_warnings_or_probes(tmp_path):
    models = shutil.copytree(TESTS / "fixtures/v1/models", tmp_path / "models")
    table, network = (ModelRecord(key, models / key, 0, "cache") for key in ("958734c15632faa9", "cd0713e95e909f8a"))
    assert training_warnings(table) == training_warnings(network) == [] and learning_curve(network) == network.curve()
