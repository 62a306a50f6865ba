"""Whatever a callback does to the model, the result is stock SB3's."""

import numpy as np
import pytest
from support import job_config, plan, same_weights, tiny, train, train_with_interruption, weights

from gr_runner.agents.training.distributed import World
from gr_runner.agents.training.sb3_learner import Sb3Learner
from gr_runner.experiments.runs.plan import make_plan


def meddling(how, path=None):
    return f"train.callbacks=[{{_target_:training_plugins.Meddles,how:{how},path:'{path}'}}]"


def first_layer(model):
    return next(values for name, values in weights(model).items() if name.endswith(".0.weight"))


@pytest.mark.parametrize("algorithm", ["sac", "td3", "tqc"])
def test_a_frozen_layer_stays_as_it_is(algorithm, tmp_path):
    assert (first_layer(train(tmp_path, *tiny("gym", algorithm), meddling("freezes"))) == 0.25).all()


def test_weight_decay_acts_on_ppo(tmp_path):
    overrides = [*tiny("gym", "ppo"), "env.id=CartPole-v1", "algorithm.params.learning_rate=0.1"]
    decayed, plain = (train(tmp_path, *overrides, meddling(how)) for how in ("decays", "nothing"))
    assert np.abs(first_layer(decayed)).mean() < 0.5 * np.abs(first_layer(plain)).mean()


@pytest.mark.parametrize(
    "overrides",
    [
        tiny("gym", "sac"),
        tiny("point_maze_obstacles", "sac"),
        [*tiny("bit_flipping", "dqn"), "train.reward=simulator", "train.her.strategy=random"],
    ],
)
def test_training_draws_from_a_loaded_replay_buffer(overrides, tmp_path):
    train(tmp_path, *overrides, "train.timesteps=96", meddling("saves", tmp_path / "buffer.pkl"))
    learner = Sb3Learner(plan(*overrides, meddling("loads", tmp_path / "buffer.pkl")).all_specs()[0], World(), 10, None)
    learner.learn(32, 10**9, lambda: True, lambda: None)
    assert learner.model.replay_buffer.size() >= 96 + 32
    assert getattr(learner.model, "rule", None) is None and learner.model._n_updates > 0


@pytest.mark.parametrize(("algorithm", "switch"), [("sac", "fast"), ("ppo", "fast_ppo")])
def test_callbacks_give_the_stock_trainers_record_and_cache_key(algorithm, switch):
    overrides = [*tiny("gym", algorithm), meddling("freezes")]
    job = job_config(*overrides)
    assert job.values["train"][switch] is False
    assert make_plan(job).actor_keys == plan(*overrides, f"train.{switch}=false").actor_keys


def test_a_callback_that_sets_weights_does_not_undo_a_resumed_training(tmp_path):
    overrides = [*tiny("gym", "sac"), "train.timesteps=96", "train.eval.every=32", "train.checkpoint_seconds=0"]
    overrides.append(meddling("sets_weights"))
    resumed = train_with_interruption(tmp_path, *overrides, at_step=96)
    assert resumed.source == "resumed" and same_weights(resumed, train(tmp_path / "unbroken", *overrides))
