import pickle

import numpy as np
import plugins
import pytest
from support import EXAMPLES, FEINT, plan, plugin, queries_of, refusal

TRUE_NOISE = ["noise.jitter=0.4321", "noise.warmup_steps=3", "observe.sensor_noise=0.0765", "observe.outliers=0.0987"]


def test_told_of_no_noise_a_recognizer_holds_no_trace_of_it(run):
    assumed = ["assume.noise=none", "assume.sensor_noise=0", "assume.outliers=0"]
    asks = ["recognizer.noise=${noise}", "recognizer.sensors=${observe.sensor_noise}"]
    run(*FEINT, *plugin("Spy"), *asks, *TRUE_NOISE, *assumed, config_dir=EXAMPLES)
    everything = pickle.dumps(vars(plugins.Spy.last))
    assert b"NoNoise" in everything and b"ptimalism" not in everything
    assert not any(np.array(value, ">f8").tobytes() in everything for value in (0.4321, 0.0765, 0.0987))

    run(*FEINT, *plugin("Spy"), *TRUE_NOISE, config_dir=EXAMPLES)
    everything = pickle.dumps(vars(plugins.Spy.last))
    assert all(np.array(value, ">f8").tobytes() in everything for value in (0.4321, 0.0765, 0.0987))


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["assume.noise.name=gaussian", "assume.noise.std=0.3"], {"name": "gaussian", "std": 0.3}),
        (["assume.noise=gaussian", "assume.noise.std=0.3"], {"name": "gaussian", "std": 0.3}),
        (["assume.noise.warmup_steps=9"], {"name": "random_optimalism", "warmup_steps": 9, "jitter": 0.4321}),
        (["assume.noise=random_optimalism"], {"name": "random_optimalism", "warmup_steps": 4, "jitter": 0.01}),
    ],
)
def test_the_assumed_noise_is_an_option_or_a_change_to_the_true_one(overrides, expected):
    assert plan("recognizer=nearest_goal", *TRUE_NOISE, *overrides).recognition.context().noise.model_dump() == expected


def test_graql_skips_only_the_warm_up_that_it_is_told_of():
    graql = ["env=minigrid_lava", "recognizer=graql"]
    assert [plan(*graql, *told).settings.recognizer["from_step"] for told in ([], ["assume.noise=none"])] == [4, 0]


def test_a_recognizer_simulates_under_the_assumptions_and_the_data_stay_the_same(run, lava):
    bayes = ["env=minigrid_lava", "recognizer=bayes", "recognizer.agents=2"]
    told, misled = run(*bayes), run(*bayes, "assume.noise=none")
    assert told.dataset_digest == misled.dataset_digest == lava.dataset_digest
    assert misled.metrics["recognition/calibration_error"] > told.metrics["recognition/calibration_error"]


def test_a_supervised_recognizer_learns_from_data_train_and_trains_no_agent(run, feints):
    other = run(*FEINT, "seed=1", "env.goals=[[0.8,0.8],[-0.8,0.5],[0.2,-0.8],[-0.8,-0.8]]", config_dir=EXAMPLES)
    overrides = [f"data.path={feints.directory}", f"data.train={other.directory}", "recognizer=vote"]
    assert plan(*overrides, config_dir=EXAMPLES).all_specs() == []
    assert run(*overrides, config_dir=EXAMPLES).metrics["recognition/accuracy/prefix/100"] == 1
    assumed = ["assume.prior=training", "assume.goals=[[0.8,0.8],[0,0.5],[-0.8,-0.8]]"]
    table = queries_of(run(*overrides[:2], *plugin("Spy"), *assumed))
    assert table.filter(like="score.").iloc[0].tolist() == [0.5, 0, 0.5]


def test_a_scored_episode_is_never_among_those_to_learn_from(run, feints, lava):
    training = [f"data.train={feints.directory}", "recognizer=vote"]
    assert "would know the answer" in refusal(f"data.path={feints.directory}", *training, config_dir=EXAMPLES)
    with pytest.raises(Exception, match="would know the answer"):
        run(*FEINT, "rollout.episodes=1", *training, config_dir=EXAMPLES)
    assert "do not fit those of data.train" in refusal(f"data.path={lava.directory}", *training, config_dir=EXAMPLES)
