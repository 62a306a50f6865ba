"""Bad numbers that come too late for the conformance check, in training and in rollouts."""

import numpy as np
import pytest
from support import refusal, train
from trials import DQN, PPO, SAC, advice, simulator, slow, trial

import gr_runner

IDLE = ["actor.name=idle", "actor._target_=plugins.Scripted", "actor.action=0", "rollout.episodes=1"]


def late(fault, **kwargs):
    return [*simulator("Drift", fault=fault, step=28, **kwargs), "env.max_steps=30"]


def files_in(root):
    return [path for path in (root / "models").rglob("*") if path.is_file() and ".locks" not in path.parts]


@pytest.mark.parametrize(
    ("fault", "value"), [("nan_reward", "the reward nan"), ("nan_state", r"the observation \[nan, 28.\]")]
)
@pytest.mark.parametrize(("learner", "continuous"), [(DQN, False), slow(PPO, True), slow(SAC, True), (IDLE, False)])
def test_the_error_names_the_step_and_the_value_and_nothing_is_cached(fault, value, learner, continuous, tmp_path):
    with pytest.raises(gr_runner.UserError, match=f"gave {value} at step 28"):
        trial(tmp_path, *late(fault, continuous=continuous), *learner)
    assert files_in(tmp_path) == []


@pytest.mark.slow
def test_the_error_comes_back_from_a_worker_process(tmp_path):
    with pytest.raises(gr_runner.UserError, match="gave the reward nan at step 28 of a training episode"):
        train(tmp_path, *late("nan_reward"), *PPO, "train.vec_env=subprocess")
    assert files_in(tmp_path) == []


@pytest.mark.slow
def test_a_corrected_environment_trains_from_the_start(tmp_path, monkeypatch):
    short = ["train.eval.every=16", "train.eval.max_steps=2", "train.checkpoint_seconds=0", "train.timesteps=64"]
    overrides = [*simulator("Drift"), *DQN, *short]
    rewards = iter([*[0.0] * 45, np.nan])
    train(tmp_path / "warm", *overrides)  # So that the checks have been made, and take no more steps.
    with monkeypatch.context() as patch, pytest.raises(gr_runner.UserError, match="the reward nan"):
        patch.setattr("simulators.Drift.step", lambda env, action: (env.observe(), next(rewards), False, False, {}))
        train(tmp_path, *overrides)
    assert train(tmp_path, *overrides).source == "trained"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("learner", [PPO, slow(SAC)])
def test_weights_that_diverge_are_an_error_and_a_lower_rate_helps(learner, tmp_path):
    overrides = [*simulator("Drift", continuous=True), *learner, "train.timesteps=96"]
    with pytest.raises(gr_runner.UserError, match=r"diverged: by step \d+, .*Lower algorithm"):
        train(tmp_path, *overrides, "algorithm.params.learning_rate=1e30")
    assert files_in(tmp_path) == []
    assert train(tmp_path, *overrides, "algorithm.params.learning_rate=1e-3").timesteps == 96


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_normalising_helps_against_huge_rewards(tmp_path):
    overrides = [*simulator("Drift", fault="huge_reward", continuous=True), *PPO]
    with pytest.raises(gr_runner.UserError, match="diverged") as caught:
        train(tmp_path, *overrides)
    assert train(tmp_path, *overrides, *advice(str(caught.value), "are huge, set")).timesteps == 32


@pytest.mark.slow
def test_an_action_that_is_no_number_is_named_with_its_step(tmp_path):
    overrides = [*simulator("Drift", continuous=True), *PPO]
    with pytest.raises(gr_runner.UserError, match=r"The action at step 3 toward free is \[nan\]") as caught:
        trial(tmp_path, *overrides, "noise=none", "noise._target_=simulators.BrokenNoise")
    assert len(trial(tmp_path, *overrides, *advice(str(caught.value), "another model, or")).data) == 2


def test_a_reward_may_be_an_array_of_one_number(tmp_path):
    episode = trial(tmp_path, *simulator("Drift", fault="reward_array"), *PPO).data.trajectory(0)
    assert episode.rewards == pytest.approx(-np.abs(episode.states[1:, 0]))


@pytest.mark.slow
def test_her_needs_a_reward_for_each_row(tmp_path):
    overrides = [*simulator("Line", quirk="one_reward", action="choice"), *DQN, "train.her.strategy=future"]
    message = refusal(*overrides)
    assert "For 5 rows it gave the shape ()" in message
    assert train(tmp_path, *overrides, *advice(message, "or set")).timesteps == 32
